"""Solvers for absorbing random walks on arrays, with a proven bound on the error."""

from gssl_graph.solver.absorption_weights import compute_absorption_weights
from gssl_graph.solver.base.csr import get_entry_rows
from gssl_graph.solver.base.extended import ExtendedFloat
from gssl_graph.solver.base.threads import (
    call_with_openmp,
    map_row_blocks,
    parallel_map,
    set_threads,
    thread_count,
    use_thread_pool,
)
from gssl_graph.solver.transition_matrix import TransitionMatrix
from gssl_graph.solver.walk import Absorption, Walk

__all__ = [
    "Absorption",
    "ExtendedFloat",
    "TransitionMatrix",
    "Walk",
    "call_with_openmp",
    "compute_absorption_weights",
    "get_entry_rows",
    "map_row_blocks",
    "parallel_map",
    "set_threads",
    "thread_count",
    "use_thread_pool",
]
