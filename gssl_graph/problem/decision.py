"""The decision rule that converts class probabilities to predicted classes."""

import numpy as np
from numpy.typing import NDArray

# The lower limit covers rounding errors. The upper limit keeps a large `tol` from tying classes
# whose probabilities clearly differ.
_MIN_TIE_TOLERANCE = 1e-12
_MAX_TIE_TOLERANCE = 2e-6


def argmax_with_tolerance(
    probabilities: NDArray[np.float64], error: float | None = 0.0
) -> NDArray[np.intp]:
    """The index of each row's largest probability; -1 for a row of NaN.

    Classes within twice `error` of the largest are tied, and the lowest index is returned. `error`
    bounds the error of each probability, and is None for estimates that have no bound.
    """
    if error is None:
        tolerance = _MAX_TIE_TOLERANCE
    else:
        tolerance = min(max(2 * error, _MIN_TIE_TOLERANCE), _MAX_TIE_TOLERANCE)
    row_maxima = probabilities[np.arange(len(probabilities)), probabilities.argmax(axis=1)]
    is_tied_with_maximum = probabilities >= (row_maxima - tolerance)[:, None]
    return np.where(np.isnan(row_maxima), -1, is_tied_with_maximum.argmax(axis=1))


def compute_predicted_mask(
    probabilities: NDArray[np.float64], class_indices: NDArray[np.intp], multi_label: bool
) -> NDArray[np.bool_]:
    """The mask of `class_indices` and, with `multi_label`, of all probabilities over 0.5."""
    mask: NDArray[np.bool_] = class_indices[:, None] == np.arange(probabilities.shape[1])
    return mask | (probabilities > 0.5) if multi_label else mask
