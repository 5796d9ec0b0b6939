"""Results on a Dask cluster of worker processes match those on one machine."""

import os
import signal
from itertools import count

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import gssl_graph as gssl
from gssl_dask import pieces
from gssl_graph.cli import main
from gssl_graph.cluster import rows, transition_matrix
from gssl_graph.errors import DistributedGraphError
from gssl_graph.solver.compiled.vectors import WIDTHS
from shared_data import get_shared_path

pytestmark = pytest.mark.filterwarnings("ignore::gssl_graph.InputWarning")


# Dask's monitoring uses CPU time even while the cluster is idle.
DASK_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "2s",
}


def compile_worker_kernels():
    """Fill numba's disk cache, so that the workers do not each compile the same kernels."""
    entries = {"row": [0, 1], "column": [1, 0], "weight": [1.0, 1.0]}
    shard = rows.assemble_shard(entries, slice(0, 2), 2)
    normalized_shard = rows.normalize_rows(shard, 0.0, np.ones(2))
    free = np.ones(2, bool)
    rows.find_next_layer(shard, free)
    for width in WIDTHS:
        rows.multiply_block(normalized_shard, np.zeros((2, width), np.float32))
        rows.compute_residual(shard, free, 0.0, np.zeros((2, width)), None, False, 0)


def disable_message_batching(client):
    """Dask delays each message by up to 10 ms, which dominates an iteration on a small graph."""
    scheduler = client.cluster.scheduler
    streams = *scheduler.client_comms.values(), *scheduler.stream_comms.values()
    for stream in (client.scheduler_comm, *streams):
        stream.interval = 0


@pytest.fixture(scope="module")
def client():
    compile_worker_kernels()
    with (
        dask.config.set(DASK_CONFIG),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=50,
        ) as cluster,
        Client(cluster) as client,
    ):
        disable_message_batching(client)
        yield client


def load_shared_graph(name, labeled_fraction=0.1):
    edges, nodes = (
        pd.read_parquet(get_shared_path(f"graphs/{name}/{n}.parquet")) for n in ("edges", "nodes")
    )
    is_unlabeled = np.random.default_rng(0).random(len(nodes)) > labeled_fraction
    return edges, nodes[["id", "label"]].assign(label=nodes["label"].mask(is_unlabeled))


def assert_cluster_matches_local(edges, labels="label", partition_count=5, **options):
    local_result = gssl.classify(edges, labels, **options)
    cluster_result = gssl.classify(
        dd.from_pandas(edges, npartitions=partition_count), labels, **options
    )
    assert cluster_result.info.solver.startswith("cluster")
    assert_results_close(local_result, cluster_result)
    return cluster_result


def assert_results_close(local_result, cluster_result):
    assert (list(cluster_result.nodes), cluster_result.classes) == (
        list(local_result.nodes),
        local_result.classes,
    )
    tolerance = local_result.info.error_bound + cluster_result.info.error_bound
    assert cluster_result.info.error_bound <= cluster_result.info.tol
    np.testing.assert_allclose(
        cluster_result.probabilities, local_result.probabilities, rtol=0, atol=tolerance
    )


def test_multiple_class_blocks_match_local_result(client):
    edges, nodes = load_shared_graph("wordnet", 0.8)
    edges = edges.iloc[:: len(edges) // 10_000]
    nodes = nodes[nodes["id"].isin(edges["source"]) | nodes["id"].isin(edges["target"])]
    # A block has at most 15 class columns, so 16 classes take two solves.
    nodes = nodes[nodes["label"].isin(nodes["label"].value_counts().index[:16])]
    assert nodes["label"].nunique() == 16
    assert assert_cluster_matches_local(edges, nodes=nodes, method="rendezvous").unreached


@pytest.mark.parametrize("method", ["rendezvous", "pgp"])
@pytest.mark.parametrize("direction", ["both", "out", "in"])
def test_directed_graph_matches_local_result(client, method, direction, monkeypatch):
    monkeypatch.setattr(transition_matrix, "_MAX_SHARD_ENTRIES", 6000)
    edges, nodes = load_shared_graph("cora-ml", 0.6)
    assert assert_cluster_matches_local(
        edges, partition_count=2, nodes=nodes, method=method, direction=direction
    ).unreached


def generate_small_edge_table():
    rng = np.random.default_rng(1)
    endpoints = rng.integers(60, size=(2, 400))
    relations = np.where(np.arange(400) < 30, "rare", "usual")
    edges = pd.DataFrame(
        {"From": endpoints[0], "To": endpoints[1], "w": rng.random(400), "kind": relations}
    )
    return edges.assign(Type=rng.choice(["Directed", "Undirected"], 400))


def test_relation_weights_on_mixed_graph_match_local_result(client):
    options = {"weight": "w", "edge_type": "kind", "relation_weights": {"rare": 9}}
    assert_cluster_matches_local(
        generate_small_edge_table(), {0: "A", 1: "B"}, method="pgp", direction="out", **options
    )


@pytest.mark.parametrize("types", [("mutual", "follows"), ("", "Undirected", "Directed")])
def test_edge_direction_is_inferred_from_all_partitions(client, types):
    column = np.repeat(types, [120, 280] if len(types) == 2 else [40, 80, 280])
    edges = generate_small_edge_table().assign(Type=pd.array(column, "string"))
    assert_cluster_matches_local(edges, {0: "A", 1: "B"}, method="rendezvous", direction="out")


def test_integer_relation_names_keep_their_type(client):
    edges = generate_small_edge_table().assign(kind=np.arange(400) // 200)
    assert_cluster_matches_local(
        edges, {0: "A", 1: "B"}, method="pgp", edge_type="kind", relation_weights={1: 3}
    )


def test_partition_with_only_missing_weights_requires_default_weight(client):
    edges = generate_small_edge_table().assign(weight=np.repeat([np.nan, 5], [80, 320]))
    with pytest.raises(gssl.InputError, match="default_weight"):
        gssl.classify(dd.from_pandas(edges, npartitions=5), {0: "A", 1: "B"}, method="pgp")
    assert_cluster_matches_local(edges, {0: "A", 1: "B"}, method="pgp", default_weight=2)


def test_underflowing_masses_match_local_result(client):
    chain = pd.DataFrame({"source": range(40), "target": range(1, 41)})
    result = assert_cluster_matches_local(
        chain, {0: "A", 1: "B"}, method=gssl.PGP(alpha=1 - 1e-9), tol=1e-3
    )
    assert result[40]["B"] == pytest.approx(1)


def test_auto_matches_local_result(client):
    edges, nodes = load_shared_graph("amazon-photo", 0.004)
    options = {"nodes": nodes.dropna().drop_duplicates("label"), "tol": 1e-4}
    local_result = gssl.classify(edges, **options)
    cluster_result = gssl.classify(dd.from_pandas(edges, npartitions=3), **options)
    np.testing.assert_allclose(cluster_result.probabilities, local_result.probabilities, atol=0.01)


def test_result_is_unchanged_after_workers_are_killed(client):
    edges, nodes = load_shared_graph("cora")
    calls, killed_pids, original_pids = count(), [], list(client.run(os.getpid).values())

    def kill_worker(stage, fraction):
        if stage == "solving" and next(calls) in (25, 45):
            client.wait_for_workers(2)
            # Kill only the original workers: Dask does not replace a worker killed during its
            # startup.
            killed_pids.append(original_pids.pop())
            os.kill(killed_pids[-1], signal.SIGKILL)

    with gssl.on_progress(kill_worker):
        cluster_result = gssl.classify(
            dd.from_pandas(edges, npartitions=4), nodes=nodes, method="rendezvous"
        )
    assert len(killed_pids) == 2
    assert_results_close(gssl.classify(edges, nodes=nodes, method="rendezvous"), cluster_result)
    client.wait_for_workers(2)


def test_unsupported_operations_raise_input_error(client, tmp_path):
    edges, labels = (
        dd.from_pandas(generate_small_edge_table(), npartitions=3),
        {0: "A", 1: "B", 2: "B"},
    )
    result = gssl.classify(edges, labels, method="rendezvous")
    operations = {
        "explain needs": lambda: gssl.explain(result, 5),
        "suggest needs": lambda: gssl.suggest(result),
        "plot needs": lambda: gssl.plot(result),
        "report needs": lambda: gssl.report(result, tmp_path / "run.html"),
        "knn needs": lambda: gssl.classify(edges, labels, knn=gssl.KNN(np.eye(60))),
        "cannot learn relation": lambda: gssl.classify(edges, labels, edge_type="kind"),
        "cannot be changed in place": lambda: result.write(edges),
        "no edge property 'v'": lambda: gssl.classify(edges, labels, weight="v"),
        r"edge \('\d+', '\d+'\) has weight -": lambda: gssl.classify(
            edges.assign(weight=-1), labels
        ),
        "partition 1: row 2 of": lambda: gssl.classify(
            dd.from_pandas(pd.DataFrame({"source": [0, 1, 2, None], "target": 3}), 2), labels
        ),
        "Rescale": lambda: gssl.classify(edges.assign(weight=1e200), labels),
        "no header names": lambda: gssl.classify(edges[["From", "w"]], labels),
    }
    for message, operation in operations.items():
        with pytest.raises(gssl.InputError, match=message):
            operation()
    assert gssl.update(result, {5: "A"})[5] == {"A": 1, "B": 0}


def test_read_leaves_edges_on_cluster(client):
    nodes = pd.DataFrame({"id": [99, 1, 0], "topic": ["A", "B", "A"]})
    graph = gssl.read(dd.from_pandas(generate_small_edge_table(), npartitions=3), nodes)
    assert (graph.edge_count, graph.linked().tolist()) == (400, [False] + [True] * 60)
    with pytest.raises(DistributedGraphError):
        graph.edge(0)
    with pytest.warns(gssl.InputWarning, match="on no edge: 1, such as 99"):
        cluster_result = gssl.classify(graph, "topic", method="pgp", weight="w")
    assert_results_close(
        gssl.classify(generate_small_edge_table(), "topic", nodes=nodes, method="pgp", weight="w"),
        cluster_result,
    )


@pytest.mark.parametrize("changed_row", ["u,b,9", "a,b,3"])
def test_edges_that_change_between_reads_are_rejected(client, tmp_path, changed_row):
    (path := tmp_path / "edges.csv").write_text("source,target,weight\na,u,1\nu,b,3\n")
    graph = gssl.read(dd.read_csv(path))
    path.write_text(f"source,target,weight\na,u,1\n{changed_row}\n")
    with pytest.raises(gssl.InputError, match="changed while they were read"):
        gssl.classify(graph, {"a": "A", "b": "B"}, method="pgp")


def test_id_with_two_types_in_different_partitions_is_rejected(client):
    edges = pd.DataFrame({"source": [1, 2], "target": [2, 3]})
    edges = dd.from_pandas(edges.assign(source_type="Person", target_type="Club"), npartitions=2)
    with pytest.raises(gssl.InputError, match=r"id '2' has both.*typed_ids=False"):
        gssl.read(edges)
    assert gssl.read(edges, typed_ids=False).nodes == [1, 2, 3]


def test_unreadable_partition_raises_gssl_error(client, tmp_path):
    (tmp_path / "0.csv").write_text("source,target\n0,1\n")
    (tmp_path / "1.csv").write_text("source,target\n1,2\n2,3,4,5\n")
    with pytest.raises(gssl.GsslError, match="failed on the cluster with ParserError"):
        gssl.classify(dd.read_csv(tmp_path / "*.csv"), {0: "A"})


def test_update_fails_without_workers_or_client(monkeypatch):
    monkeypatch.setattr(pieces, "_WORKER_TIMEOUT_SECONDS", 0.2)
    cluster_options = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": "127.0.0.1:0",
    }
    with Client(
        n_workers=1, processes=False, silence_logs=50, **cluster_options
    ) as single_worker_client:
        result = gssl.classify(
            dd.from_pandas(generate_small_edge_table(), 2), {0: "A", 1: "B"}, method="pgp"
        )
        single_worker_client.sync(single_worker_client.cluster.workers[0].close)
        with pytest.raises(gssl.GsslError, match="no workers"):
            gssl.update(result, {5: "A"})
    with pytest.raises(gssl.GsslError, match="client is closed"):
        gssl.update(result, {5: "A"})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([":END_ID,:START_ID\n", "1,2\n2,3\n"], "stands alone"),
        ([":START_ID(A),:END_ID(A)\n1,2\n", ":START_ID(B),:END_ID(B)\n1,2\n"], "id spaces"),
    ],
)
def test_interdependent_files_are_rejected(client, tmp_path, capsys, files, message):
    for index, text in enumerate(files):
        (tmp_path / f"{index}.csv").write_text(text)
    flags = ["--label", "topic", "--scheduler", client.scheduler.address]
    assert main(["classify", str(tmp_path), *flags]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_command_with_scheduler_matches_local_output(
    client, tmp_path, monkeypatch, capsys, file_format
):
    monkeypatch.chdir(tmp_path)
    edges = (
        generate_small_edge_table()[["From", "To", "w"]]
        .astype({"From": str, "To": str})
        .replace("7", "007")
    )
    getattr(dd.from_pandas(edges, npartitions=3), f"to_{file_format}")(
        str(tmp_path / ("edges/*.csv" if file_format == "csv" else "edges"))
    )
    (tmp_path / "nodes.csv").write_text("id,topic\n007,A\n1,B\nalone,\n")
    flags = "edges --nodes nodes.csv --label topic --weight w --method pgp -o"
    assert main(["classify", *flags.split(), "out", "--scheduler", client.scheduler.address]) == 0
    assert "61 nodes, 400 edges" in capsys.readouterr().out
    partition_path = str(min((tmp_path / "edges").iterdir()))
    assert (
        main(["classify", *flags.split(), partition_path, "--scheduler", client.scheduler.address])
        == 1
    )
    assert "is an input" in capsys.readouterr().err
    assert main(["classify", *flags.split(), "here.parquet"]) == 0
    cluster_table, local_table = (
        pd.read_parquet(name).set_index("id") for name in ("out", "here.parquet")
    )
    pd.testing.assert_frame_equal(cluster_table, local_table, atol=2e-6)
    (tmp_path / "nodes.csv").write_text("id,race\n007,A\n1,B\n")
    other_target = [*flags.replace("topic", "race").split(), "out"]
    assert main(["classify", *other_target, "--scheduler", client.scheduler.address]) == 1
    assert "target 'topic', and this result is for the target 'race'" in capsys.readouterr().err
