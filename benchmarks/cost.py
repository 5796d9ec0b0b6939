"""The cost of auto against PGP and a regression, of its analyses, and of concurrent runs."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import gssl_graph as gssl
from benchmarks import accuracy, families, tasks
from benchmarks.measure import Measurement, measure_call, print_header, print_row


def run_benchmark(options: Namespace) -> None:
    """`--only` accepts "graphs", "classes" and "together"."""
    for name, print_table in {
        "graphs": _compare_with_pgp,
        "classes": _compare_with_regression,
        "together": _measure_concurrent_runs,
    }.items():
        if not options.only or name in options.only:
            print_table(options)


def _measure_interleaved(calls, repeats: int, evaluate=lambda _: None) -> list[Measurement]:
    """Return each call's median time, with the memory and output of its first run."""
    rounds = [[measure_call(call, evaluate) for call in calls] for _ in range(repeats)]
    return [
        Measurement(
            median(measurement.seconds for measurement in runs), runs[0].megabytes, runs[0].output
        )
        for runs in zip(*rounds, strict=True)
    ]


def _generate_cases(seed: int):
    for name, fraction in (("cora", 0.1), ("wordnet", 0.01)):
        data = accuracy.load_dataset(name)
        yield name, data.graph, data.draw_labels(fraction, seed), None
    yield "wordnet with relations", data.graph, data.draw_labels(fraction, seed), data.edge_type
    for name, problem, fraction in (
        ("com-dblp-top20", families.load_shared_graph("com-dblp-top20"), 0.01),
        ("ncbi-taxonomy", families.load_shared_graph("ncbi-taxonomy"), 0.01),
        ("neighbours-2d", families.generate_knn_2d(300_000, 10, seed), 0.01),
        ("heavy-tailed", families.generate_heavy_tailed(500_000, 10, seed), 0.001),
        ("teams", families.generate_teams(300_000, 6, seed), 0.02),
        ("band", families.generate_band(200_000, 2, seed), 0.0001),
        ("streets", families.generate_streets(200_000, 10, seed), 0.001),
    ):
        yield name, problem.matrix, problem.draw_labels(fraction, seed), None


def _compare_with_pgp(options: Namespace) -> None:
    print_header(
        "Graph and nodes", "auto", "PGP", "Ratio", "Peak MB, auto / PGP",
        "`evaluate` over auto", "`suspects`", "`report`",
    )  # fmt: skip
    for name, graph, labels, edge_type in _generate_cases(options.seed):
        call = partial(gssl.classify, graph, labels, edge_type=edge_type)
        with TemporaryDirectory() as directory:
            report = partial(gssl.report, path=Path(directory, "report.html"))
            report(call())  # Loads the kernels before any fork.
            call(method="pgp")
            result = call()
            calls = (
                call,
                partial(call, method="pgp"),
                partial(gssl.evaluate, graph, labels, edge_type=edge_type),
                partial(gssl.suspects, result),
                partial(report, result),
            )
            auto, pgp, *analyses = _measure_interleaved(calls, options.repeats)
        print_row(
            f"{name} {len(result):,}",
            f"{auto.seconds:.2f} s",
            f"{pgp.seconds:.2f} s",
            f"{auto.seconds / pgp.seconds:.1f}x",
            f"{auto.megabytes:.0f} / {pgp.megabytes:.0f}",
            *(f"{measurement.seconds / auto.seconds:.1f}x" for measurement in analyses),
        )


def _compare_with_regression(options: Namespace) -> None:
    """Compare auto with logistic regression on the TF-IDF of each node's neighbors."""
    print_header("Graph, classes", "auto", "Regression", "Score of each")
    problem = families.generate_heavy_tailed(20_000, 500, options.seed)
    edges, train = problem.matrix.tocoo(), list(problem.draw_labels(0.25, options.seed))
    is_upper_triangle = edges.row < edges.col
    graph = gssl.Graph(range(20_000), edges.row[is_upper_triangle], edges.col[is_upper_triangle])
    nodes = pd.DataFrame({"label": problem.y_true, "split0": "test"})
    nodes.loc[train, "split0"] = "train"
    for task in (
        tasks.Task("heavy-tailed", nodes, graph, None),
        tasks.Task.from_name("wikidata-types"),
    ):
        train, test = next(task.iterate_splits(1))
        class_count = len(gssl.classify(task.graph, task.get_labels(train)).classes)
        calls = (
            partial(score_model, task, train, test)
            for score_model in (_score_auto, tasks.score_regression)
        )
        auto_measurement, regression_measurement = _measure_interleaved(
            list(calls), min(options.repeats, 2), lambda score: score
        )
        print_row(
            f"{task.name} {len(task.nodes):,}, {class_count}",
            *(
                f"{measurement.seconds:.1f} s"
                for measurement in (auto_measurement, regression_measurement)
            ),
            f"{auto_measurement.output:.1f}, {regression_measurement.output:.1f}",
        )


def _score_auto(task: tasks.Task, train: np.ndarray, test: np.ndarray) -> float:
    result = gssl.classify(task.graph, task.get_labels(train))
    return task.compute_score(result.classes, result.probabilities[test], test)


def _measure_concurrent_runs(options: Namespace) -> None:
    print_header("Run", "Alone", "Beside a copy of itself", "Ratio")
    calls = {}
    for name in ("cora", "amazon-photo"):
        task = tasks.Task.from_name(name)
        labels = task.get_labels(next(task.iterate_splits(1))[0])
        calls[f"{name} with features"] = partial(
            gssl.classify, task.graph, labels, features=task.features
        )
    problem = families.generate_heavy_tailed(300_000, 10, options.seed)
    classify_large = partial(gssl.classify, problem.matrix, problem.draw_labels(0.01, options.seed))
    calls |= {
        "heavy-tailed 300,000": classify_large,
        "The same with PGP": partial(classify_large, method="pgp"),
    }
    for name, call in calls.items():
        call()
        rounds = []
        for _ in range(options.repeats):
            with ThreadPoolExecutor(2) as pool:
                concurrent_seconds = max(
                    measurement.seconds for measurement in pool.map(measure_call, [call, call])
                )
            rounds.append((measure_call(call).seconds, concurrent_seconds))
        single_seconds, concurrent_seconds = np.median(rounds, axis=0)
        print_row(
            name,
            f"{single_seconds:.2f} s",
            f"{concurrent_seconds:.2f} s",
            f"{concurrent_seconds / single_seconds:.1f}x",
        )
