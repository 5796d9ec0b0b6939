"""The time and memory of each method as a function of the graph size."""

from argparse import Namespace
from functools import partial
from statistics import median

import gssl_graph as gssl
from benchmarks import families
from benchmarks.measure import measure_call, print_header, print_row

# For each family: the labeled fraction of the nodes, and the node counts.
SIZES = {
    "heavy-tailed": (0.001, (100_000, 1_000_000, 10_000_000)),
    "neighbours-2d": (0.001, (30_000, 300_000, 3_000_000)),
    **dict.fromkeys(("band", "ladder", "strip", "mesh", "streets"), (0.0001, (100_000, 1_000_000))),
}
METHODS = "rendezvous", "pgp", "auto"


def run_benchmark(options: Namespace) -> None:
    print_header("Graph", "Edges", "Rendezvous", "PGP", "auto", "MB beyond the input, for each")
    for family, (labeled_fraction, node_counts) in SIZES.items():
        if not options.only or family in options.only:
            _measure_scaling(family, labeled_fraction, node_counts, options)


def _measure_scaling(
    family: str, labeled_fraction: float, node_counts: tuple[int, ...], options: Namespace
) -> None:
    previous_seconds = {}
    for node_count in node_counts:
        problem = families.GENERATORS[family](node_count, 10, options.seed)
        labels, cells, memory = problem.draw_labels(labeled_fraction, options.seed), [], []
        for method in METHODS:
            call = partial(gssl.classify, problem.matrix, labels, method=method)
            if node_count <= 1_000_000:
                call()  # Loads the kernels before any fork.
            runs = [
                measure_call(call) for _ in range(options.repeats if node_count <= 1_000_000 else 1)
            ]
            seconds = median(measurement.seconds for measurement in runs)
            growth = (
                f" ({seconds / previous_seconds[method]:.0f}x)"
                if method in previous_seconds
                else ""
            )
            cells.append(f"{seconds:.2f} s{growth}")
            memory.append(f"{runs[0].megabytes:,.0f}")
            previous_seconds[method] = seconds
        edges = f"{problem.matrix.nnz / 2e6:.1f}M"
        print_row(f"{family} {node_count:,}", edges, *cells, " / ".join(memory))
