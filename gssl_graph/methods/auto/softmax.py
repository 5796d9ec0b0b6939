"""Softmax and sigmoid links. Importing SciPy's would add a tenth to a small script's run time."""

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Array

_MAX_EXPONENT = 80  # exp() of more overflows float32.
_MIN_PROBABILITY = 1e-16


def softmax(scores: Array) -> NDArray[np.float64]:
    """Along the last axis."""
    powers: NDArray[np.float64] = np.exp(scores - scores.max(axis=-1, keepdims=True))
    powers /= (powers @ np.ones(scores.shape[-1]))[..., None]  # Faster than sum() on short rows.
    return powers


def log_softmax(scores: Array) -> NDArray[np.float64]:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def to_probabilities(scores: Array, multi_label: bool) -> NDArray[np.float64]:
    """The sigmoid of each score if `multi_label`, and otherwise the softmax of each row."""
    if multi_label:
        return np.asarray(1 / (1 + np.exp(np.minimum(-scores, _MAX_EXPONENT))))
    return softmax(scores)


def to_scores(probabilities: Array, multi_label: bool) -> NDArray[np.float64]:
    """The inverse of `to_probabilities`. A probability of 0 or 1 gives a finite score."""
    scores = np.log(np.maximum(probabilities, _MIN_PROBABILITY))
    if multi_label:
        scores -= np.log(np.maximum(1 - probabilities, _MIN_PROBABILITY))
    return np.asarray(scores)


def compute_log_loss(scores: Array, y_true: Array, multi_label: bool) -> float:
    """The cross-entropy in nats, summed over the rows."""
    if multi_label:
        losses = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores))) - y_true * scores
    else:
        losses = -y_true * log_softmax(scores)
    return float(losses.sum(dtype=float))
