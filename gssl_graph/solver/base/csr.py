"""Index arithmetic for CSR matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def get_entry_rows(matrix: Any) -> NDArray[np.int32]:
    """The row of each stored entry of a CSR matrix."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
