"""Rendezvous on a SciPy matrix, against each baseline at its loosest sufficient tolerance."""

from argparse import Namespace
from dataclasses import dataclass, field
from functools import partial
from statistics import geometric_mean, median

import numpy as np

import gssl_graph as gssl
from benchmarks import baselines, families
from benchmarks.measure import Measurement, measure_call, print_header, print_row

MAX_ERROR = 1e-6
GSSL, GSSL_PGP = "gssl", "gssl PGP"


@dataclass(frozen=True)
class Case:
    family: str
    labeled_fraction: float
    node_count: int = 0
    class_count: int = 0
    first_baseline: str = "SciPy cg"
    """The baseline that runs first. Its time determines the timeout of the others."""

    def create_problem(self, seed: int) -> families.Problem:
        if self.node_count:
            return families.GENERATORS[self.family](self.node_count, self.class_count, seed)
        return families.load_shared_graph(self.family)


CASES = [
    Case("heavy-tailed", 0.001, 1_000_000, 10),
    Case("heavy-tailed", 0.1, 400_000, 2),
    Case("neighbours-2d", 0.0001, 350_000, 10, "SciPy splu"),
    Case("neighbours-2d", 0.01, 350_000, 2, "SciPy splu"),
    Case("neighbours-2d", 0.1, 150_000, 45, "SciPy splu"),
    Case("neighbours-10d", 0.001, 250_000, 10),
    Case("neighbours-10d", 0.01, 80_000, 45),
    Case("wordnet", 0.01),
    Case("wordnet", 0.1),
    Case("com-dblp-top20", 0.01),
    Case("ncbi-taxonomy", 0.0001, first_baseline="SciPy splu"),
    Case("ncbi-taxonomy", 0.1, first_baseline="SciPy splu"),
    Case("citations", 0.01, 800_000, 10, "SciPy bicgstab"),
    Case("web", 0.01, 600_000, 10, "SciPy bicgstab"),
    Case("web", 0.1, 600_000, 2, "SciPy bicgstab"),
    Case("band", 0.0001, 200_000, 2, "SciPy splu"),
    Case("ladder", 0.0001, 200_000, 10, "SciPy splu"),
    Case("strip", 0.0001, 200_000, 10, "SciPy splu"),
    Case("mesh", 0.0001, 200_000, 10, "SciPy splu"),
    Case("streets", 0.0001, 200_000, 10, "SciPy splu"),
]


@dataclass
class Comparison:
    title: str
    family: str
    runs: dict[str, list[Measurement]] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    """The reason why a baseline has no entry in `runs`."""

    def get_median_seconds(self, name: str) -> float:
        return median(measurement.seconds for measurement in self.runs[name])

    def find_fastest_baseline(self) -> str | None:
        return min(
            self.runs.keys() & baselines.EXACT_SOLVERS, key=self.get_median_seconds, default=None
        )


def run_benchmark(options: Namespace) -> None:
    print_header(
        "Graph, classes, labeled", "gssl", "Its error", "Quickest exact baseline", "Ratio",
        "Memory, MB: gssl / baseline", "PGP / Rendezvous", "Other baselines",
    )  # fmt: skip
    comparisons = []
    for case in CASES:
        if not options.only or case.family in options.only:
            comparisons.append(_compare_solvers(case, options))
            _print_comparison(comparisons[-1])
    ratios: dict[str, list[float]] = {}
    for comparison in comparisons:
        if baseline := comparison.find_fastest_baseline():
            ratio = comparison.get_median_seconds(baseline) / comparison.get_median_seconds(GSSL)
            ratios.setdefault(comparison.family, []).append(ratio)
    means = {family: geometric_mean(values) for family, values in ratios.items()}
    print("\nGeometric means:", ", ".join(f"{name} {mean:.1f}x" for name, mean in means.items()))
    print(f"Over the families: {geometric_mean(means.values()):.1f}x")
    _save_chart(comparisons, options.chart)


def _compare_solvers(case: Case, options: Namespace) -> Comparison:
    problem = case.create_problem(options.seed)
    labels = problem.draw_labels(case.labeled_fraction, options.seed)
    direction = "out" if problem.directed else "both"
    classify = partial(gssl.classify, problem.matrix, labels, direction=direction)
    # The exact baselines validate this reference: each must agree with it within 1e-6.
    reference = classify(method="rendezvous", tol=1e-8).probabilities
    classify(method="pgp")
    labeled_nodes = np.array(list(labels))
    unlabeled_nodes = np.setdiff1d(np.flatnonzero(~np.isnan(reference[:, 0])), labeled_nodes)
    task = baselines.Task(
        problem.matrix,
        problem.directed,
        labeled_nodes,
        problem.y_true[labeled_nodes],
        unlabeled_nodes,
    )

    def compute_max_error(probabilities: np.ndarray) -> float:
        return float(
            np.nan_to_num(
                np.abs(probabilities[unlabeled_nodes] - reference[unlabeled_nodes]), nan=1
            ).max()
        )

    def compute_mismatch_rate(probabilities: np.ndarray) -> float:
        predicted_probabilities = reference[
            unlabeled_nodes, probabilities[unlabeled_nodes].argmax(axis=1)
        ]
        return float(
            (predicted_probabilities < reference[unlabeled_nodes].max(axis=1) - MAX_ERROR).mean()
        )

    node_count, class_count = reference.shape
    percent = case.labeled_fraction * 100
    title = f"{case.family} {node_count / 1000:,.0f}k, {class_count}, {percent:g}%"
    comparison = Comparison(title, case.family, {GSSL: [], GSSL_PGP: []})
    calls = {
        GSSL: lambda: classify(method="rendezvous").probabilities,
        GSSL_PGP: lambda: classify(method="pgp").probabilities,
    }
    for name in sorted(baselines.EXACT_SOLVERS, key=lambda name: name != case.first_baseline):
        if problem.directed and name in baselines.SYMMETRIC_ONLY:
            continue
        best = comparison.find_fastest_baseline()
        timeout = options.timeout_factor * comparison.get_median_seconds(best) if best else 60
        attempt = _find_loosest_tolerance(
            partial(baselines.EXACT_SOLVERS[name], task), compute_max_error, timeout
        )
        if isinstance(attempt, str):
            comparison.notes[name] = attempt
        else:
            calls[name], measurement = attempt
            comparison.runs[name] = [measurement]
    for name, baseline in baselines.APPROXIMATE_SOLVERS.items():
        measurement = measure_call(partial(baseline, task, 0), compute_mismatch_rate)
        comparison.notes[name] = f"{measurement.seconds:.2f} s, {measurement.output:.0%} off"

    finalists = [GSSL, GSSL_PGP, *filter(None, [comparison.find_fastest_baseline()])]
    for repeat in range(1, options.repeats + 1):
        for name in finalists:
            if len(comparison.runs[name]) < repeat:
                comparison.runs[name].append(measure_call(calls[name], compute_max_error))
    return comparison


def _find_loosest_tolerance(
    baseline, compute_max_error, timeout: float
) -> tuple[partial, Measurement] | str:
    """Search the powers of ten for the loosest tolerance with a true error within `MAX_ERROR`.

    Return the call and its measurement, or the reason why there is none.
    """
    digits, insufficient_digits, best = 6, 0, None
    while insufficient_digits < digits <= 16 and (best is None or digits < best[0]):
        call = partial(baseline, 10.0**-digits)
        attempt = measure_call(call, compute_max_error, timeout)
        if attempt is None:
            return f"over {timeout:.1f} s" if best is None else best[1]
        spare_digits = np.log10(MAX_ERROR / max(attempt.output, 1e-300))
        if spare_digits < 0:
            insufficient_digits, digits = digits, digits + min(int(np.ceil(-spare_digits)), 4)
        elif baseline.func is baselines.EXACT_SOLVERS["SciPy splu"]:  # It has no tolerance.
            return call, attempt
        else:
            best = digits, (call, attempt)
            digits = max(insufficient_digits + 1, digits - int(spare_digits + 0.3))
    return "never exact" if best is None else best[1]


def _print_comparison(comparison: Comparison) -> None:
    gssl_seconds, baseline = comparison.get_median_seconds(GSSL), comparison.find_fastest_baseline()
    others = {
        name: f"{comparison.get_median_seconds(name):.2f} s"
        for name in comparison.runs.keys() & baselines.EXACT_SOLVERS
    }
    others = sorted((others | comparison.notes).items())
    print_row(
        comparison.title,
        f"{gssl_seconds:.3f} s",
        f"{comparison.runs[GSSL][0].output:.0e}",
        f"{baseline} {comparison.get_median_seconds(baseline):.2f} s" if baseline else "none",
        f"{comparison.get_median_seconds(baseline) / gssl_seconds:.1f}x" if baseline else "",
        " / ".join(
            f"{comparison.runs[name][0].megabytes:.0f}" for name in (GSSL, baseline) if name
        ),
        f"{comparison.get_median_seconds(GSSL_PGP) / gssl_seconds:.1f}",
        "; ".join(f"{name} {text}" for name, text in others if name != baseline),
    )


def _save_chart(comparisons: list[Comparison], path: str) -> None:
    from matplotlib.figure import Figure

    comparisons = [comparison for comparison in comparisons if comparison.find_fastest_baseline()]
    figure = Figure((8, 1.2 + 0.32 * len(comparisons)), layout="constrained")
    axes = figure.subplots()
    ratios = [
        comparison.get_median_seconds(comparison.find_fastest_baseline())
        / comparison.get_median_seconds(GSSL)
        for comparison in comparisons
    ]
    bars = axes.barh([comparison.title for comparison in comparisons], ratios, color="#2b6cb0")
    texts = [
        f"{ratio:.1f}x {comparison.find_fastest_baseline()}"
        for ratio, comparison in zip(ratios, comparisons, strict=True)
    ]
    axes.bar_label(bars, texts, padding=4, fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlim=(0, 1.35 * max(ratios)), xlabel="Times quicker than the quickest exact baseline")
    axes.set_title("Rendezvous to 1e-6 (graph and nodes, classes, fraction labeled)", fontsize=10)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
