"""The time to classify a NetworkX or igraph graph, including conversion, and to `write`."""

from argparse import Namespace
from statistics import median
from time import perf_counter

import igraph
import networkx as nx
import numpy as np
from networkx.algorithms.node_classification import harmonic_function
from scipy import sparse

import gssl_graph as gssl
from benchmarks import families
from benchmarks.measure import print_header, print_row

GRAPHS = [
    ("heavy-tailed", 1_100),
    ("neighbours-2d", 1_500),
    ("cora", 0),
    ("heavy-tailed", 4_000),
    ("lastfm-asia", 0),
    ("amazon-photo", 0),
    ("pubmed", 0),
    ("heavy-tailed", 20_000),
    ("neighbours-2d", 20_000),
    ("wordnet", 0),
    ("heavy-tailed", 100_000),
    ("neighbours-2d", 100_000),
]


def run_benchmark(options: Namespace) -> None:
    print_header(
        "Graph", "NetworkX: gssl", "`harmonic_function`", "Its labels off", "Ratio", "`write`",
        "igraph: gssl", "Over matrix call plus export", "`write`",
    )  # fmt: skip
    for name, node_count in GRAPHS:
        if not options.only or name in options.only:
            problem = (
                families.GENERATORS[name](node_count, 10, options.seed)
                if node_count
                else families.load_shared_graph(name)
            )
            _compare_libraries(name, problem, options)


def _compare_libraries(name: str, problem: families.Problem, options: Namespace) -> None:
    labels = problem.draw_labels(0.01, options.seed)
    node_count, edges = len(problem.y_true), sparse.triu(problem.matrix).tocoo()
    pairs = list(zip(edges.row.tolist(), edges.col.tolist(), strict=True))
    networkx_graph, igraph_graph = nx.empty_graph(node_count), igraph.Graph(node_count, pairs)
    networkx_graph.add_edges_from(pairs)
    nx.set_node_attributes(networkx_graph, labels, "label")
    igraph_graph.vs["label"] = [labels.get(node) for node in range(node_count)]
    if is_weighted := (edges.data != 1).any():
        nx.set_edge_attributes(
            networkx_graph, dict(zip(pairs, edges.data.tolist(), strict=True)), "weight"
        )
        igraph_graph.es["weight"] = edges.data.tolist()

    result = gssl.classify(problem.matrix, labels, method="rendezvous")
    seconds = _time_interleaved(
        options.repeats if node_count > 30_000 else 5 * options.repeats,
        networkx=lambda: gssl.classify(networkx_graph, method="rendezvous"),
        harmonic=lambda: harmonic_function(networkx_graph),
        igraph=lambda: gssl.classify(igraph_graph, method="rendezvous"),
        matrix=lambda: gssl.classify(problem.matrix, labels, method="rendezvous"),
        export=lambda: (igraph_graph.get_edgelist(), is_weighted and igraph_graph.es["weight"]),
    )
    baseline_classes = np.searchsorted(result.classes, harmonic_function(networkx_graph))
    is_mismatch = (
        result.probabilities[range(node_count), baseline_classes]
        < result.probabilities.max(axis=1) - 1e-6
    )
    networkx_result, igraph_result = (
        gssl.classify(graph, method="rendezvous") for graph in (networkx_graph, igraph_graph)
    )
    write_seconds = _time_interleaved(
        options.repeats,
        networkx=lambda: networkx_result.write(networkx_graph),
        igraph=lambda: igraph_result.write(igraph_graph),
    )
    print_row(
        f"{name} {node_count:,}",
        _format_milliseconds(seconds["networkx"]),
        _format_milliseconds(seconds["harmonic"]),
        f"{is_mismatch.mean():.0%}",
        f"{seconds['harmonic'] / seconds['networkx']:.1f}x",
        _format_milliseconds(write_seconds["networkx"]),
        _format_milliseconds(seconds["igraph"]),
        f"{seconds['igraph'] / (seconds['matrix'] + seconds['export']):.2f}",
        _format_milliseconds(write_seconds["igraph"]),
    )


def _time_interleaved(repeats: int, **calls) -> dict[str, float]:
    """Return each call's median time. No fork is used: copy-on-write would inflate the times."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            started = perf_counter()
            call()
            times[name].append(perf_counter() - started)
    return {name: median(durations) for name, durations in times.items()}


def _format_milliseconds(seconds: float) -> str:
    """Format `seconds` in milliseconds, with a decimal only below 10 ms."""
    decimals = 1 if seconds < 0.01 else 0
    return f"{1000 * seconds:,.{decimals}f} ms"
