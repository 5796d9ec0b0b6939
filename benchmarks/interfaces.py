"""Times every feature in every interface, on graph families that the other suites omit."""

import compileall
import subprocess
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from uuid import uuid4

import igraph
import networkx as nx
import numpy as np
import pandas as pd
from neo4j import Session
from scipy import sparse

import gssl_files
import gssl_graph as gssl
import gssl_neo4j
import gssl_networkx
from benchmarks import families
from benchmarks.measure import measure_command, print_header, print_row
from benchmarks.neo4j_jobs import create_nodes, create_relationships, run_worker
from gssl_neo4j.sandbox import LTS, Sandbox

_GRAPHS = {"small": (families.generate_teams, 3_000), "large": (families.generate_teams, 100_000)}
_OPTIONAL_GRAPHS = {"deep": (families.generate_streets, 100_000)}
_WARM_UP_NODE_COUNT = 20_000
_INTERFACES = {"Matrix", "NetworkX", "igraph", "pandas", "Command", "Cypher"}
_METHODS = "rendezvous", "pgp", "auto"
_FEATURES = (
    *_METHODS, "with properties", "with relations", "knn", "write", "evaluate", "rank", "accept",
    "explain", "suggest", "suspects", "update", "update from the graph", "save", "load", "report",
)  # fmt: skip
_PROPERTIES = ["a", "b", "c", "d"]
_CLASS_COUNT, _PRECISION = 6, 0.9
_YIELDS = {"explain": "share", "suggest": "rank", "suspects": "rank"}

_SCRIPT = """
import networkx as nx
graph = {graph}
nx.set_node_attributes(graph, {{node: node * 2 // len(graph) for node in {labeled_nodes}}}, "label")
{call}
"""
_LARGE_SCRIPT = """
import gssl_graph, networkx
gssl_graph.classify(networkx.grid_2d_graph(150, 150), {(0, 0): 0, (149, 149): 1})
"""
_GSSL_CALL = "import gssl_graph as gssl; gssl.classify(graph, method={!r}).write(graph)"

Calls = Iterator[tuple[str, Callable[[], object]]]
"""Yields each feature's name and call. Code that runs between two yields is not timed."""


def run_benchmark(options: Namespace) -> None:
    """`--only` accepts "scripts", graph names and interface names."""
    warnings.simplefilter("ignore")
    only = set(options.only or ())
    sections = only - _INTERFACES or {"scripts", *_GRAPHS}
    interfaces = only & _INTERFACES or _INTERFACES
    for package in (gssl, gssl_files, gssl_neo4j, gssl_networkx):  # As pip does at install.
        compileall.compile_dir(package.__path__[0], quiet=1)
    if "scripts" in sections:
        _time_scripts()
    if not (
        graphs := [
            entry for name, entry in (_GRAPHS | _OPTIONAL_GRAPHS).items() if name in sections
        ]
    ):
        return
    with ExitStack() as stack:
        directory, session = Path(stack.enter_context(TemporaryDirectory())), None
        if "Cypher" in interfaces:
            server = stack.enter_context(Sandbox(LTS, heap="3g"))
            driver = stack.enter_context(server.driver())
            session = stack.enter_context(driver.session(notifications_min_severity="OFF"))
            stack.enter_context(run_worker(server))
        # Warm up, so that import and compilation times are excluded, except in the CLI.
        warm_up_case = _Case.from_problem(
            families.generate_teams(_WARM_UP_NODE_COUNT, _CLASS_COUNT, options.seed), options.seed
        )
        _time_features(warm_up_case, directory, session, {"Matrix", "pandas", "Cypher"})
        for family, node_count in graphs:
            case = _Case.from_problem(family(node_count, _CLASS_COUNT, options.seed), options.seed)
            _print_table(case, _time_features(case, directory, session, interfaces))


def _time_scripts() -> None:
    print_header("Whole script", "`harmonic_function`", *_METHODS)
    graphs = {
        "34 nodes": ("nx.karate_club_graph()", (0, 33)),
        "1,000 nodes": (
            "nx.connected_watts_strogatz_graph(1000, 6, 0.1, seed=1)",
            range(0, 1000, 20),
        ),
    }
    calls = "nx.node_classification.harmonic_function(graph)", *map(_GSSL_CALL.format, _METHODS)
    for name, (graph, labeled_nodes) in graphs.items():
        scripts = [
            _SCRIPT.format(graph=graph, labeled_nodes=labeled_nodes, call=call) for call in calls
        ]
        rounds = [
            [measure_command(sys.executable, "-c", script).seconds for script in scripts]
            for _ in range(9)
        ]
        baseline_seconds, *method_seconds = np.median(rounds, axis=0)
        print_row(
            name,
            f"{baseline_seconds:.2f} s",
            *(f"{value / baseline_seconds:.2f}x" for value in method_seconds),
        )
    with TemporaryDirectory() as cache:
        command = partial(
            measure_command, "env", f"NUMBA_CACHE_DIR={cache}", sys.executable, "-c", _LARGE_SCRIPT
        )
        first_seconds, second_seconds = command().seconds, command().seconds
    print(
        f"\nA first large script takes {first_seconds:.1f} s, and the next {second_seconds:.1f} s."
    )


@dataclass(frozen=True)
class _Case:
    """A graph with four noisy properties per node, and random edges as a second relation."""

    problem: families.Problem
    labels: dict[int, int]
    nodes: pd.DataFrame
    edges: pd.DataFrame
    noise: pd.DataFrame
    node: int
    """An unlabeled node, for `explain` and `update`."""

    @classmethod
    def from_problem(cls, problem: families.Problem, seed: int) -> _Case:
        node_count, labels = len(problem.y_true), problem.draw_labels(0.02, seed)
        rng, upper = np.random.default_rng(seed), sparse.triu(problem.matrix).tocoo()
        vectors = rng.normal(size=(node_count, len(_PROPERTIES))) + problem.y_true[:, None]
        nodes = pd.DataFrame(vectors, columns=_PROPERTIES).assign(
            id=range(node_count),
            label=pd.Series(labels, dtype="Int64"),
            positive=pd.Series({k: 1 for k in labels if labels[k] == 0}, dtype="Int64"),
        )
        edges = pd.DataFrame({"source": upper.row, "target": upper.col})
        noise = pd.DataFrame(rng.integers(node_count, size=(node_count, 2)), columns=edges.columns)
        node = next(int(row) for row in upper.row if row not in labels)
        return cls(problem, labels, nodes, edges, noise, node)

    @property
    def typed_edges(self) -> pd.DataFrame:
        parts = self.edges.assign(kind="LINK"), self.noise.assign(kind="NOISE")
        return pd.concat(parts, ignore_index=True)

    @property
    def records(self) -> list[dict]:
        return self.nodes.drop(columns="id").to_dict("records")


def _time_features(
    case: _Case, directory: Path, session: Session | None, only: Collection[str]
) -> dict:
    """Return the seconds by interface and feature. Each call runs once."""
    interfaces: dict[str, Callable[[], Calls]] = {
        "Matrix": partial(_generate_matrix_calls, case, directory),
        "NetworkX": partial(_generate_library_calls, case, _build_networkx_graph),
        "igraph": partial(_generate_library_calls, case, _build_igraph_graph),
        "pandas": partial(_generate_table_calls, case, directory),
        "Command": partial(_generate_cli_calls, case, directory),
        **({"Cypher": partial(_generate_cypher_calls, case, session)} if session else {}),
    }
    return {name: _time_calls(calls()) for name, calls in interfaces.items() if name in only}


def _time_calls(calls: Calls) -> dict[str, float]:
    seconds = {}
    for name, call in calls:
        started = perf_counter()
        call()
        seconds[name] = perf_counter() - started
    return seconds


def _print_table(case: _Case, seconds: dict[str, dict[str, float]]) -> None:
    print_header(f"{len(case.nodes):,} nodes, {len(case.edges):,} edges; seconds", *seconds)
    for feature in _FEATURES:
        cells = (
            f"{timings[feature]:.2f}" if feature in timings else "" for timings in seconds.values()
        )
        print_row(feature, *cells)


def _generate_python_calls(
    graph, typed_graph, target, positives="positive", features=_PROPERTIES, **settings
) -> Calls:
    """Yield the calls that read `graph` or write to `target`."""
    classify, results = partial(gssl.classify, graph, **settings), []
    for method in _METHODS:
        yield method, lambda method=method: results.append(classify(method=method))
    yield "with properties", partial(classify, features=features)
    if typed_graph is not None:
        yield "with relations", partial(gssl.classify, typed_graph, edge_type="kind", **settings)
    yield "evaluate", partial(gssl.evaluate, graph, **settings)
    yield "rank", partial(gssl.rank, graph, **settings | {"labels": positives})
    yield "update from the graph", partial(gssl.update, results[-1], graph=graph)
    yield "knn", partial(classify, method="pgp", knn=gssl.KNN(features))
    if target is not None:
        yield "write", partial(results[-1].write, target)


def _generate_matrix_calls(case: _Case, directory: Path) -> Calls:
    matrix, vectors = case.problem.matrix, case.nodes[_PROPERTIES].to_numpy()
    positives = np.flatnonzero(case.nodes["positive"].notna()).tolist()
    yield from _generate_python_calls(matrix, None, None, positives, vectors, labels=case.labels)
    analyses = {  # These do not read the graph source again.
        "accept": lambda result: result.accept(_PRECISION),
        "explain": lambda result: gssl.explain(result, case.node),
        "suggest": gssl.suggest,
        "suspects": gssl.suspects,
        "update": lambda result: gssl.update(result, {case.node: 0}),
        "report": lambda result: gssl.report(result, directory / "report.html"),
        "save": lambda result: result.save(directory / "run.gssl"),
    }
    for name, analyze in analyses.items():  # Each needs a new result, with an empty cache.
        yield name, partial(analyze, gssl.classify(matrix, case.labels))
    yield "load", partial(gssl.load, directory / "run.gssl")


def _build_networkx_graph(case: _Case, edges: pd.DataFrame) -> nx.Graph:
    graph = nx.Graph()
    graph.add_nodes_from(enumerate(case.records))
    endpoints = edges["source"].tolist(), edges["target"].tolist()
    edge_records = [[{"kind": edge_type} for edge_type in edges["kind"]]] if "kind" in edges else []
    graph.add_edges_from(zip(*endpoints, *edge_records, strict=True))
    return graph


def _build_igraph_graph(case: _Case, edges: pd.DataFrame) -> igraph.Graph:
    graph, records = igraph.Graph(len(case.nodes), edges.iloc[:, :2].to_numpy()), case.records
    for name in records[0]:
        graph.vs[name] = [record[name] for record in records]
    if "kind" in edges:
        graph.es["kind"] = edges["kind"].tolist()
    return graph


def _generate_library_calls(case: _Case, build: Callable[[_Case, pd.DataFrame], object]) -> Calls:
    graph = build(case, case.edges)
    return _generate_python_calls(graph, build(case, case.typed_edges), graph)


def _generate_table_calls(case: _Case, directory: Path) -> Calls:
    return _generate_python_calls(
        case.edges, case.typed_edges, directory / "out.parquet", nodes=case.nodes
    )


def _generate_cli_calls(case: _Case, directory: Path) -> Calls:
    for name, table in {
        "edges": case.edges,
        "typed": case.typed_edges,
        "nodes": case.nodes,
    }.items():
        table.to_csv(directory / f"{name}.csv", index=False)
    graph, properties = "edges.csv --nodes nodes.csv --label label", " ".join(_PROPERTIES)
    classify = f"classify {graph} -o out.csv"
    commands = {
        **{method: f"{classify} --method {method}" for method in _METHODS},
        "with properties": f"{classify} --features {properties}",
        "with relations": f"{classify.replace('edges', 'typed')} --edge-type kind",
        "evaluate": f"evaluate {graph}",
        "rank": "rank edges.csv --nodes nodes.csv --label positive -o out.csv",
        "knn": f"{classify} --method pgp --knn {properties}",
        "save": f"{classify} --save run.gssl",
        "load": "classify run.gssl -o out.csv",
        "accept": f"classify run.gssl -o out.csv --precision {_PRECISION}",
        "explain": f"explain run.gssl --node {case.node}",
        "suggest": "suggest run.gssl",
        "suspects": "suspects run.gssl",
        "report": "report run.gssl -o report.html",
        "update": f"classify run.gssl -o out.csv --relabel {case.node}=0",
    }
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for name, command in commands.items():
        arguments = [sys.executable, "-m", "gssl_graph", *command.split()]
        yield name, partial(subprocess.run, arguments, cwd=directory, check=True, **quiet)


def _generate_cypher_calls(case: _Case, session: Session) -> Calls:
    label, job = f"Node{uuid4().hex}", str(uuid4())
    ids = create_nodes(session, label, case.records)
    create_relationships(session, "LINK", ids[case.edges.to_numpy()])
    create_relationships(session, "NOISE", ids[case.noise.to_numpy()])
    graph = {"nodeLabels": [label], "relationshipTypes": ["LINK"], "targetProperty": "label"}

    def create_call(
        procedure: str, leading_arguments: str = "", **settings
    ) -> Callable[[], object]:
        column = _YIELDS.get(procedure, "jobId")
        query = f"""MATCH (n) WHERE id(n) = $node
            CALL gssl.{procedure}({leading_arguments}$settings) YIELD {column} RETURN {column}"""
        settings = settings if "fromJob" in settings else graph | settings
        return lambda: session.run(query, node=int(ids[case.node]), settings=settings).consume()

    yield "rendezvous", create_call("rendezvous.stats")
    yield "pgp", create_call("pgp.stats")
    yield "with properties", create_call("classify.stats", featureProperties=_PROPERTIES)
    yield "with relations", create_call("classify.stats", relationshipTypes=["LINK", "NOISE"])
    yield "evaluate", create_call("evaluate")
    yield "rank", create_call("rank.stats", targetProperty="positive")
    yield "knn", create_call("pgp.stats", knnProperties=_PROPERTIES)
    yield "accept", create_call("classify.stats", precision=_PRECISION)
    yield "write", create_call("classify.write")
    yield "auto", create_call("classify.stats", jobId=job)
    yield "explain", create_call("explain", "n, ", fromJob=job)
    yield "suggest", create_call("suggest", fromJob=job)
    yield "suspects", create_call("suspects", fromJob=job)
