"""Types and memory layout of the node-by-class arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.problem.attributed_graph import AttributedGraph

Array = NDArray[Any]
Float32Array = NDArray[np.float32]
Rows = slice | NDArray[np.intp]


def copy_column_major(array: Array, rows: Rows) -> Array:
    """A column-major copy of `array[rows]`. NumPy is many times slower along short rows."""
    return np.array(array[rows], order="F")


def get_float_type(graph: AttributedGraph) -> type[np.floating[Any]]:
    """float32 on a large graph, where propagation is bound by memory bandwidth."""
    return np.float32 if graph.transitions.is_compiled else np.float64
