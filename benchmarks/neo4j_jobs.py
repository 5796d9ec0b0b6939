"""The `gssl.*.write` procedures against a NetworkX script and OpenGDS, on a server. Linux."""

import os
import re
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter, sleep

import networkx as nx
import numpy as np
from neo4j import Session
from networkx.algorithms.node_classification import harmonic_function
from scipy import sparse

from benchmarks import families
from benchmarks.measure import measure_call, print_header, print_row
from gssl_neo4j.sandbox import LTS, Sandbox, maven

NODE_COUNT = 200_000
SMALL_NODE_COUNT = 1_000
CACHED_NODE_COUNT = 300_000
_IDLE_SECONDS = 30
_CLASS_COUNT = 10
_BATCH_SIZE = 10_000
_MAX_ROUNDS = 2  # The NetworkX script takes almost a minute per round.
_SMALL_CALL_COUNT = 10
_SCRIPT = "The usual script: label"

_GDS_VERSION = "2.13.9"
_GDS_SETTINGS = {"dbms.security.procedures.unrestricted": "gds.*"}
_GDS_ARTIFACTS = ("proc", "opengds-extension", "open-write-services")
# The server provides these libraries, and a plugin's copy would shadow them.
_PROVIDED_ARTIFACTS = (
    "caffeine,commons-lang3,commons-text,eclipse-collections,eclipse-collections-api,"
    "jackson-annotations,jackson-core,jackson-databind,javassist,slf4j-api"
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    stages: tuple[float, ...]
    """The seconds to read, to solve and to write."""
    megabytes: float | None = None


def run_benchmark(options: Namespace) -> None:
    with (
        Sandbox(LTS, heap="3g", plugins=_fetch_gds_jars(), settings=_GDS_SETTINGS) as server,
        server.driver() as driver,
        driver.session(notifications_min_severity="OFF") as session,
        run_worker(server) as worker,
    ):
        _load_graph(session, "Small", SMALL_NODE_COUNT, options.seed)
        _call_procedure(session, worker, "Small")
        small_seconds = [
            _call_procedure(session, worker, "Small").seconds for _ in range(_SMALL_CALL_COUNT)
        ]

        y_true, relationship_count = _load_graph(session, "Large", NODE_COUNT, options.seed)
        call = partial(_call_procedure, session, worker, "Large")
        call("rendezvous.stats")  # Loads the solver and warms the server's caches.
        _call_procedure(session, worker, "Small", "classify.stats")  # Loads auto.
        candidates = {
            "Rendezvous: label and confidence": partial(call, topK=0),
            _SCRIPT: partial(_measure_script, server),
            "Rendezvous: every probability": call,
            "PGP: label and confidence": partial(call, "pgp.write", topK=0),
            "Auto, the default: label and confidence": partial(call, "classify.write", topK=0),
            "OpenGDS `labelPropagation`: label": partial(_run_label_propagation, session),
        }
        timings: dict[str, list[Timing]] = {name: [] for name in candidates}
        accuracy = {}
        for _ in range(min(options.repeats, _MAX_ROUNDS)):
            for name, run_candidate in candidates.items():
                timings[name].append(run_candidate())
                accuracy[name] = _score_and_clear_results(session, y_true)

    print(
        f"\n{NODE_COUNT:,} nodes, {relationship_count:,} relationships, {_CLASS_COUNT} classes, 1% "
        "labeled"
    )
    _print_table(timings, accuracy)
    print(
        f"\nA call on {SMALL_NODE_COUNT:,} nodes takes {1000 * median(small_seconds):,.0f} ms "
        f"(median of {len(small_seconds)}; at most {1000 * max(small_seconds):,.0f} ms)."
    )
    time_cached_queries(options.seed)


def time_cached_queries(seed: int) -> None:
    """Time `fromJob` queries from CALL to last row, after the worker has precomputed."""
    explain = "MATCH (n:Kept {k: $k}) CALL gssl.explain(n, $config) YIELD parts RETURN count(*)"
    queries = {
        "`explain`": (explain, {}),
        "`suggest`": ("CALL gssl.suggest($config)", {}),
        "`suspects`": ("CALL gssl.suspects($config)", {}),
        "`explain` with `influences`": (explain, {"influences": True}),
    }
    with (
        Sandbox(LTS, heap="3g") as server,
        server.driver() as driver,
        driver.session(notifications_min_severity="OFF") as session,
        run_worker(server) as worker,
    ):
        _, relationship_count = _load_graph(session, "Kept", CACHED_NODE_COUNT, seed)
        fresh_seconds = _call_procedure(
            session, worker, "Kept", "classify.stats", jobId="kept"
        ).seconds
        print(
            f"\n{CACHED_NODE_COUNT:,} nodes, {relationship_count:,} relationships; auto takes "
            f"{fresh_seconds:.1f} s"
        )
        sleep(_IDLE_SECONDS)
        print_header("Question", "First call", "Median of the next four")
        for name, (query, settings) in queries.items():
            seconds = []
            for k in np.random.default_rng(seed).integers(CACHED_NODE_COUNT, size=5).tolist():
                started = perf_counter()
                list(session.run(query, k=k, config=settings | {"fromJob": "kept"}))
                seconds.append(perf_counter() - started)
            print_row(name, f"{seconds[0]:.2f} s", f"{median(seconds[1:]):.2f} s")


def _print_table(timings: dict[str, list[Timing]], accuracy: dict[str, float]) -> None:
    print_header(
        "Run", "Read", "Solve", "Write", "End to end", "Over the script", "Peak memory", "Accuracy"
    )
    script_seconds = median(timing.seconds for timing in timings[_SCRIPT])
    for name, runs in timings.items():
        seconds = median(timing.seconds for timing in runs)
        stages = np.median([timing.stages for timing in runs], axis=0)
        peaks = [timing.megabytes for timing in runs if timing.megabytes]
        print_row(
            name,
            *(f"{duration:.2f} s" for duration in (*stages, seconds)),
            f"{script_seconds / seconds:.1f}x",
            f"{max(peaks):,.0f} MB" if peaks else "in the server",
            f"{accuracy[name]:.1%}",
        )


@contextmanager
def run_worker(server: Sandbox) -> Iterator[int]:
    """Start a worker, wait until it is ready, and yield its process id."""
    command = [sys.executable, "-m", "gssl_graph", "neo4j", "worker"]
    with subprocess.Popen(command, env=os.environ | server.env, stderr=subprocess.PIPE) as worker:
        try:
            worker.stderr.readline()
            yield worker.pid
        finally:
            worker.terminate()


def _run_in_batches(session: Session, query: str, rows: list) -> list:
    batches = (rows[start : start + _BATCH_SIZE] for start in range(0, len(rows), _BATCH_SIZE))
    return [value for batch in batches for value in session.run(query, rows=batch).value()]


def _load_graph(session: Session, label: str, node_count: int, seed: int) -> tuple[np.ndarray, int]:
    """Create a graph under `label`. Return the true classes and the relationship count."""
    problem = families.generate_heavy_tailed(node_count, _CLASS_COUNT, seed)
    labels, edges = problem.draw_labels(0.01, seed), sparse.triu(problem.matrix).tocoo()
    session.run(f"CREATE CONSTRAINT FOR (n:{label}) REQUIRE n.k IS UNIQUE").consume()
    ids = create_nodes(
        session, label, [{"k": k, "class": labels.get(k)} for k in range(node_count)]
    )
    create_relationships(session, "LINK", ids[np.column_stack(edges.coords)])
    return problem.y_true, edges.nnz


def create_nodes(session: Session, label: str, properties: list[dict]) -> np.ndarray:
    """Create a node per element of `properties`, and return the node ids."""
    create = f"UNWIND $rows AS row CREATE (n:{label}) SET n = row RETURN id(n)"
    return np.array(_run_in_batches(session, create, properties))


def create_relationships(session: Session, relationship_type: str, endpoints: np.ndarray) -> None:
    create = f"""UNWIND $rows AS row MATCH (a) WHERE id(a) = row[0] MATCH (b) WHERE id(b) = row[1]
        CREATE (a)-[:{relationship_type}]->(b)"""
    _run_in_batches(session, create, endpoints.tolist())


def _score_and_clear_results(session: Session, y_true: np.ndarray) -> float:
    """Return the accuracy on unlabeled nodes, and remove the results so each run creates them."""
    ((keys, labels),) = session.run("""MATCH (n:Large) WHERE n.class IS NULL
        RETURN collect(n.k), collect(coalesce(n.gssl_label, n.predicted, -1))""")
    session.run("""MATCH (n:Large)
        CALL (n) { SET n = n {.k, .class} } IN TRANSACTIONS OF 10000 ROWS""").consume()
    return float(np.mean(y_true[keys] == labels))


def _call_procedure(
    session: Session, worker: int, label: str, procedure: str = "rendezvous.write", **settings
) -> Timing:
    settings |= {"nodeLabels": [label], "relationshipTypes": ["LINK"], "targetProperty": "class"}
    Path(f"/proc/{worker}/clear_refs").write_text("5")  # Resets the peak RSS.
    started = perf_counter()
    row = session.run(f"CALL gssl.{procedure}($settings)", settings=settings).single()
    seconds = perf_counter() - started
    stages = (row[f"{stage}Millis"] / 1000 for stage in ("preProcessing", "compute", "write"))
    kilobytes = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{worker}/status").read_text())[1]
    return Timing(seconds, tuple(stages), int(kilobytes) / 1024)


def _measure_script(server: Sandbox) -> Timing:
    """Time the script. Unlike the worker's, its memory excludes the interpreter and libraries."""
    measurement = measure_call(
        partial(_run_networkx_script, server), evaluate=lambda stages: stages
    )
    return Timing(measurement.seconds, measurement.output, measurement.megabytes)


def _run_networkx_script(server: Sandbox) -> tuple[float, ...]:
    with server.driver() as driver, driver.session() as session:
        started, graph = perf_counter(), nx.Graph()
        for key, label in session.run("MATCH (n:Large) RETURN n.k, n.class"):
            graph.add_node(key, **({} if label is None else {"label": label}))
        for source, target in session.run("MATCH (a:Large)-[:LINK]->(b:Large) RETURN a.k, b.k"):
            graph.add_edge(source, target)
        read_end = perf_counter()
        labels = harmonic_function(graph)
        solve_end = perf_counter()
        write_query = "UNWIND $rows AS row MATCH (n:Large {k: row[0]}) SET n.predicted = row[1]"
        _run_in_batches(session, write_query, list(zip(graph, labels, strict=True)))
        return read_end - started, solve_end - read_end, perf_counter() - solve_end


def _fetch_gds_jars() -> list[Path]:
    dependencies = "".join(
        f"<dependency><groupId>org.neo4j.gds</groupId><artifactId>{artifact}</artifactId>"
        f"<version>{_GDS_VERSION}</version></dependency>"
        for artifact in _GDS_ARTIFACTS
    )
    pom = (
        "<project><modelVersion>4.0.0</modelVersion><groupId>gssl</groupId><artifactId>peer"
        f"</artifactId><version>1</version><dependencies>{dependencies}</dependencies></project>"
    )
    directory = maven.build_cached_artifact(
        f"opengds-{_GDS_VERSION}",
        "fetch OpenGDS",
        {"pom.xml": pom.encode()},
        [
            "-DincludeScope=runtime",
            f"-DexcludeArtifactIds={_PROVIDED_ARTIFACTS}",
            "dependency:copy-dependencies",
        ],
        "target/dependency",
    )
    return sorted(directory.glob("*.jar"))


def _run_label_propagation(session: Session) -> Timing:
    started = perf_counter()
    session.run("""CALL gds.graph.project('large', {Large: {properties: 'class'}},
        {LINK: {orientation: 'UNDIRECTED'}})""").consume()
    projected = perf_counter()
    row = session.run("""CALL gds.labelPropagation.write('large',
        {seedProperty: 'class', writeProperty: 'predicted'})""").single()
    seconds = perf_counter() - started
    session.run("CALL gds.graph.drop('large') YIELD graphName").consume()
    return Timing(
        seconds, (projected - started, row["computeMillis"] / 1000, row["writeMillis"] / 1000)
    )
