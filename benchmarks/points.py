"""`GraphClassifier` on many points, against scikit-learn's `LabelSpreading`."""

from argparse import Namespace
from functools import partial
from statistics import median

import numpy as np
from sklearn.semi_supervised import LabelSpreading

from benchmarks.measure import measure_call, print_header, print_row
from gssl_graph.sklearn import GraphClassifier

DIMENSION_COUNT, CLASS_COUNT = 64, 10


def _generate_embeddings(point_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Three overlapping blobs per class in 10 dimensions, mapped nonlinearly to 64, plus noise."""
    rng = np.random.default_rng(seed)
    blobs = rng.integers(3 * CLASS_COUNT, size=point_count)
    latent = 1.3 * rng.normal(size=(3 * CLASS_COUNT, 10))[blobs] + rng.normal(
        size=(point_count, 10)
    )
    points = np.tanh(latent @ rng.normal(size=(10, DIMENSION_COUNT)) / 5)
    return points + 0.1 * rng.normal(size=points.shape), blobs % CLASS_COUNT


def _measure_fit(create_estimator, point_count: int, seed: int):
    points, y_true = _generate_embeddings(point_count, seed)
    y_partial = np.where(np.arange(point_count) < point_count // 100, y_true, -1)
    # The fit runs in a fork, where OpenMP works only if this process has never used it.
    return measure_call(
        lambda: create_estimator().fit(points, y_partial),
        lambda model: (model.transduction_ == y_true)[y_partial < 0].mean(),
    )


def run_benchmark(options: Namespace) -> None:
    print_header("64 dimensions, 1% labeled", "Points", "Seconds", "Accuracy", "Peak MB")
    gssl_estimators = {"`GraphClassifier()`": GraphClassifier}
    baselines = {'`LabelSpreading(kernel="knn")`': partial(LabelSpreading, kernel="knn")}
    _measure_fit(GraphClassifier, 25_000, options.seed)  # Compiles the kernels.
    for point_count, estimators, repeats in (
        (100_000, gssl_estimators | baselines, options.repeats),
        (1_000_000, gssl_estimators, 1),
    ):
        rounds = [
            [
                _measure_fit(create_estimator, point_count, options.seed)
                for create_estimator in estimators.values()
            ]
            for _ in range(repeats)
        ]
        for name, runs in zip(estimators, zip(*rounds, strict=True), strict=True):
            seconds = f"{median(measurement.seconds for measurement in runs):.1f}"
            print_row(
                name,
                f"{point_count:,}",
                seconds,
                f"{runs[0].output:.1%}",
                f"{runs[0].megabytes:,.0f}",
            )
