"""Fits the coefficients with which auto predicts its accuracy where few labels can be held out."""

from argparse import Namespace
from unittest.mock import patch

import numpy as np
from scipy import optimize, special

from benchmarks import accuracy, layouts, tasks
from benchmarks.measure import print_header, print_row
from benchmarks.relation_types import make_planted_dataset
from gssl_graph.methods.auto.calibration import AccuracyPredictors, Calibration

PLANTED_CLASS_COUNTS, PLANTED_WEIGHT = (2, 3, 4, 6), 0.6
"""Planted graphs keep the confidence high where the classes are well separated."""
LAYOUT_OVERCONFIDENCE_COST = 8
"""Relative to underconfidence. Biased labels should rather give too low a confidence."""
L2_PENALTY, SMOOTHING = 0.02, 0.03


def _list_cases(seeds: range):
    """The dataset, settings, labeled nodes, weight, and relative cost of overconfidence."""
    task_names = [name for name in layouts.FEW_LABEL_TASKS if name in tasks.TUNING]
    datasets = [
        *((*layouts.load_with_settings(name, False), 1) for name in accuracy.TUNING),
        *((*layouts.load_with_settings(name, True), 1) for name in task_names),
        *((make_planted_dataset(1200, k), {}, PLANTED_WEIGHT) for k in PLANTED_CLASS_COUNTS),
    ]
    for seed in seeds:
        for data, settings, weight in datasets:
            for count in layouts.LABELS_PER_CLASS:
                yield data, settings, layouts.draw_per_class(data.y_true, count, seed), weight, 1
        for data in map(accuracy.load_dataset, layouts.TUNING):
            for nodes in layouts.draw_layouts(data, seed).values():
                yield data, {}, nodes, 1, LAYOUT_OVERCONFIDENCE_COST


def _record_runs(seeds: range) -> np.ndarray:
    """A row per run that has a calibration, which is recorded and not applied."""
    rows, inputs = [], []

    def record_inputs(calibration: Calibration, sample) -> float:
        chance, predictors = calibration.compute_predictors(sample)
        inputs.extend((calibration.weight, chance, *predictors))
        return 1.0

    with patch.object(Calibration, "compute_inverse_temperature", record_inputs):
        for data, settings, nodes, *weights in _list_cases(seeds):
            inputs.clear()
            scores = np.array(layouts.score_labeled_nodes(data, nodes, **settings)) / 100
            if inputs:
                rows.append((*weights, *scores, *inputs))
    return np.array(rows)


def run_benchmark(options: Namespace) -> None:
    columns = _record_runs(range(options.seed, options.seed + options.repeats)).T
    weights, costs, accuracies, confidences, calibration_weights, chances, *predictors = columns

    def compute_cost(coefficients: np.ndarray) -> float:
        predicted = chances + (1 - chances) * special.expit(coefficients @ predictors)
        gaps = confidences + calibration_weights * (predicted - confidences) - accuracies
        losses = np.hypot(gaps * np.where(gaps > 0, costs, 1), SMOOTHING)
        return weights @ losses + L2_PENALTY * coefficients[1:] @ coefficients[1:]

    coefficients = optimize.minimize(compute_cost, np.zeros(len(predictors))).x
    print_header("Predictor", "Coefficient")
    for name, coefficient in zip(AccuracyPredictors._fields, coefficients, strict=True):
        print_row(name, f"{coefficient:.1f}")
