"""Fits the boosted trees with XGBoost, and keeps them only if they improve on held-out rows."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import xgboost

from gssl_graph.methods.arrays import Array, Float32Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.aggregates import compute_aggregates, select_aggregates
from gssl_graph.methods.auto.learners.stacking import StackingModel
from gssl_graph.methods.auto.learners.trees import BoostedTrees, build_out_of_fold_inputs
from gssl_graph.methods.auto.out_of_fold import OutOfFoldSet
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.splitters import Folds
from gssl_graph.solver import parallel_map


def fit_trees(
    rows: OutOfFoldSet, stacking: StackingModel, graph: AttributedGraph, labels: TrainingLabels
) -> BoostedTrees | None:
    """None unless the trees lower the held-out log loss significantly."""
    term_scores = stacking.split_scores(rows.select_rows(slice(hp.SAMPLE_SIZE)))
    strongest_terms = np.argsort(-term_scores.std(axis=(0, 1)), kind="stable")
    term_indices = tuple(sorted(strongest_terms[: hp.MAX_SELECTED_INPUTS].tolist()))
    aggregates = select_aggregates(graph, labels)
    candidates, inputs = build_out_of_fold_inputs(
        rows, stacking, term_indices, compute_aggregates(graph, aggregates)
    )
    y_true = rows.y_true[candidates.rows, candidates.classes] > 0.5
    booster_count = hp.BAG_COUNT if inputs.size < hp.MAX_BAGGED_ENTRIES else 1
    folds = islice(Folds.from_shuffled_rows(len(rows), hp.INNER_FOLD_COUNT), booster_count)
    masks = [is_held_out[candidates.rows] for is_held_out in folds]
    if min(np.bincount(y_true[~mask], minlength=2).min() for mask in masks) < hp.MIN_SAMPLE_COUNT:
        return None
    # Constant columns would dilute the column subsampling.
    columns = np.flatnonzero(np.fmin.reduce(inputs) < np.fmax.reduce(inputs))
    train_booster = partial(_train_booster, inputs[:, columns], candidates.log_odds, y_true)
    boosters = parallel_map(lambda index: train_booster(masks[index]), len(masks))
    corrections = np.zeros(len(y_true))
    for booster, is_held_out in zip(boosters, masks, strict=True):
        trees = BoostedTrees(term_indices, aggregates, *_convert_boosters([booster], columns))
        corrections[is_held_out] = trees.predict(inputs[is_held_out])
    is_tested = np.any(masks, axis=0)
    if not _lowers_log_loss(
        candidates.log_odds[is_tested], corrections[is_tested], y_true[is_tested]
    ):
        return None
    return BoostedTrees(term_indices, aggregates, *_convert_boosters(boosters, columns))


def _train_booster(
    inputs: Float32Array, log_odds: Array, y_true: NDArray[np.bool_], is_held_out: NDArray[np.bool_]
) -> Any:
    """Boost from `log_odds`, and stop early on the held-out rows."""
    # With one thread, OpenMP is safe after a fork, and the sums have a fixed order.
    train, validation = (
        xgboost.DMatrix(inputs[mask], y_true[mask], base_margin=log_odds[mask], nthread=1)
        for mask in (~is_held_out, is_held_out)
    )
    parameters = {"objective": "binary:logistic", "grow_policy": "lossguide", "max_depth": 0}
    with xgboost.config_context(nthread=1):
        return xgboost.train(
            parameters | {"nthread": 1} | hp.BOOSTING_PARAMETERS,
            train,
            hp.MAX_BOOSTING_ROUNDS,
            evals=[(validation, "validation")],
            callbacks=[
                xgboost.callback.EarlyStopping(rounds=hp.EARLY_STOPPING_ROUNDS, save_best=True)
            ],
            verbose_eval=False,
        )


def _lowers_log_loss(log_odds: Array, corrections: Array, y_true: NDArray[np.bool_]) -> bool:
    """A paired z-test on the losses with and without the `corrections`."""
    signs = np.where(y_true, -1, 1)
    gains = np.logaddexp(0, signs * log_odds) - np.logaddexp(0, signs * (log_odds + corrections))
    return bool(gains.sum() > hp.MIN_TREE_Z_SCORE * gains.std() * len(gains) ** 0.5)


def _convert_boosters(
    boosters: Sequence[Any], columns: NDArray[np.intp]
) -> tuple[Array, Array, Array, Array, Array]:
    """The arrays of `BoostedTrees` for the mean of `boosters`, from XGBoost's JSON model format."""
    learners = (json.loads(booster.save_raw("json"))["learner"] for booster in boosters)
    trees = [tree for learner in learners for tree in learner["gradient_booster"]["model"]["trees"]]

    def read_field(name: str) -> Array:
        return np.concatenate([tree[name] for tree in trees])

    sizes = [len(tree["left_children"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    is_split = read_field("left_children") >= 0
    left, right = (
        read_field(f"{side}_children") + np.repeat(roots, sizes) for side in ("left", "right")
    )
    children = np.column_stack([left, right, np.where(read_field("default_left"), left, right)])
    split_columns = np.where(is_split, columns[read_field("split_indices")], -1)
    # "split_conditions" holds the threshold of a split, and the value of a leaf.
    values, hessians = read_field("split_conditions"), read_field("sum_hessian")
    thresholds = values.astype(np.float32)
    values /= len(boosters)
    for node in np.flatnonzero(is_split)[::-1]:
        pair = children[node, :2]
        values[node] = values[pair] @ hessians[pair] / hessians[pair].sum()
    return roots, split_columns.astype(np.int32), thresholds, children.astype(np.int32), values
