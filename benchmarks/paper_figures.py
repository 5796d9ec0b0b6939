"""The Rendezvous paper's two synthetic experiments. It states no radii or covariances."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import gssl_graph as gssl

DRAW_COUNT = 100
RING_SIZES, RING_LABEL_COUNTS = (20, 100, 230), (1, 5, 10)
NOISE_LEVELS = np.arange(1, 8) * 0.06
GAUSSIANS = [
    stats.multivariate_normal(center, covariance)
    for center, covariance in [
        ((0, 3.4), ((4, 0), (0, 0.15))),
        ((-2.9, -0.4), ((0.15, 0), (0, 2))),
        ((0, 0), ((0.6, 0), (0, 0.6))),
        ((3, -0.8), ((0.6, 0.7), (0.7, 1.2))),
    ]
]
MIXTURE_SIZES = (40, 440, 840, 1240, 1640)
COLORS = np.array([(0.84, 0.15, 0.16), (0.17, 0.63, 0.17), (0.12, 0.4, 0.85), (0.95, 0.65, 0.1)])


def save_figures(directory: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    rings = _plot_experiment(
        _generate_rings, NOISE_LEVELS.round(2), rng, "Noise, as a share of the gap between rings"
    )
    rings.savefig(directory / "rings.png", dpi=80)
    mixture = _plot_experiment(_generate_mixture, MIXTURE_SIZES, rng, "Points")
    points, y_true, _ = _generate_mixture(100_000, rng)
    bayes_error = (
        100 * (np.argmax([gaussian.pdf(points) for gaussian in GAUSSIANS], axis=0) != y_true).mean()
    )
    mixture.axes[-1].axhline(
        bayes_error, linestyle=":", color="black", label=f"Bayes error, {bayes_error:.1f}%"
    )
    mixture.axes[-1].legend()
    mixture.savefig(directory / "gaussians.png", dpi=80)


def _generate_rings(noise: float, rng: np.random.Generator):
    y_true = np.repeat(range(3), RING_SIZES)
    angles = rng.uniform(0, 2 * np.pi, len(y_true))
    points = y_true[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    ring_offsets = np.cumsum([0, *RING_SIZES[:-1]])
    labeled_nodes = np.concatenate(
        [
            offset + np.arange(label_count)
            for offset, label_count in zip(ring_offsets, RING_LABEL_COUNTS, strict=True)
        ]
    )
    return points + noise * rng.normal(size=points.shape), y_true, labeled_nodes


def _generate_mixture(point_count: int, rng: np.random.Generator):
    points = np.array([gaussian.rvs(point_count // 4, random_state=rng) for gaussian in GAUSSIANS])
    points[:, 0] = [gaussian.mean for gaussian in GAUSSIANS]
    return (
        points.reshape(-1, 2),
        np.repeat(range(4), point_count // 4),
        np.arange(4) * (point_count // 4),
    )


def _predict_probabilities(points, y_true, labeled_nodes) -> np.ndarray:
    labels = dict(zip(labeled_nodes.tolist(), y_true[labeled_nodes].tolist(), strict=True))
    graph = gssl.knn_graph(points, recipe="rendezvous", labelled=labels)
    return gssl.classify(graph, labels, method="rendezvous", tol=1e-3).probabilities


def _compute_error_percent(points, y_true, labeled_nodes) -> float:
    return (
        100
        * np.delete(
            _predict_probabilities(points, y_true, labeled_nodes).argmax(axis=1) != y_true,
            labeled_nodes,
        ).mean()
    )


def _plot_experiment(generate, settings, rng: np.random.Generator, setting_name: str) -> Figure:
    figure = Figure((12, 3.8), layout="constrained")
    *examples, boxes = figure.subplots(1, 3)
    for axes, setting in zip(examples, (settings[1], settings[-2]), strict=True):
        points, y_true, labeled_nodes = generate(setting, rng)
        probabilities = _predict_probabilities(points, y_true, labeled_nodes)
        axes.scatter(
            *points.T, s=12, c=np.clip(probabilities @ COLORS[: probabilities.shape[1]], 0, 1)
        )
        axes.scatter(
            *points[labeled_nodes].T, s=70, marker="s", facecolors="none", edgecolors="black"
        )
        axes.set(
            title=f"{setting_name.split(',')[0]}: {setting}", aspect="equal", xticks=[], yticks=[]
        )
    errors = [
        [_compute_error_percent(*generate(setting, rng)) for _ in range(DRAW_COUNT)]
        for setting in settings
    ]
    boxes.boxplot(errors, tick_labels=list(map(str, settings)), flierprops={"markersize": 3})
    boxes.set(xlabel=setting_name, ylabel=f"Error in percent, over {DRAW_COUNT} draws")
    return figure
