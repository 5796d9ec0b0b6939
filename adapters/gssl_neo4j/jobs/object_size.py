"""An estimate of the memory that an object and its referents occupy."""

import gc
import sys
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_REFERENT_SAMPLE_SIZE = 200


def estimate_size_bytes(root: object) -> int:
    """Estimate the deep size of `root`. Long containers are sampled at a fixed stride."""
    total_bytes = 0.0
    visited_ids = set()
    stack = [(root, 1.0)]
    while stack:
        value, weight = stack.pop()
        if id(value) in visited_ids or isinstance(value, type | ModuleType | FunctionType):
            continue
        visited_ids.add(id(value))
        total_bytes += weight * sys.getsizeof(value)
        referents, stride = _sample_referents(value)
        stack += [(referent, weight * stride) for referent in referents]
    return round(total_bytes)


def _sample_referents(value: object) -> tuple[Any, int]:
    """Return every `stride`-th object that `value` references, and `stride`."""
    referents: Any = value if isinstance(value, list) else gc.get_referents(value)
    if isinstance(value, np.ndarray):
        owns_objects = value.dtype == object and value.base is None
        referents = value.ravel() if owns_objects else [value.base]
    stride = len(referents) // _REFERENT_SAMPLE_SIZE
    if stride % 2 == 0:  # A dict's keys and values alternate, so only an odd stride samples both.
        stride += 1
    return referents[::stride], stride
