"""The class colors of the figure and of the HTML report."""

import numpy as np
from numpy.typing import NDArray

# Gray is reserved for unreached nodes.
CLASS_COLORS = (
    *("#2470b8", "#f07c10", "#239a4a", "#d62f3a", "#8d55c7", "#10b0c0"),
    *("#e055b0", "#b5ad10", "#96562f", "#23308a", "#7ac830", "#8a1050"),
)
OTHER_CLASS_COLOR = "#33414a"


def assign_class_colors(ranked_classes: NDArray[np.intp]) -> dict[int, str]:
    """Map the first of `ranked_classes` to `CLASS_COLORS`.

    Colors are assigned by class index, so that they do not change when the ranks do.
    """
    class_indices = sorted(ranked_classes[: len(CLASS_COLORS)].tolist())
    return dict(zip(class_indices, CLASS_COLORS, strict=False))
