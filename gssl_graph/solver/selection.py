"""`select_solver` decides which solvers run on a chain, and in which order."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from math import sqrt
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from gssl_graph.solver.base.chain import Chain
from gssl_graph.solver.base.refinement import InnerSolver, Operator
from gssl_graph.solver.base.threads import use_thread_pool
from gssl_graph.solver.transition_matrix import TransitionMatrix
lazy from gssl_graph.solver.compiled.assembly import transpose_matrix
lazy from gssl_graph.solver.compiled.banded import factorize_banded_matrix
lazy from gssl_graph.solver.compiled.multifrontal import analyze_multifrontal
lazy from gssl_graph.solver.compiled.operator import CompiledOperator
lazy from gssl_graph.solver.compiled.reduction import reduce_chain
lazy from gssl_graph.solver.compiled.search import BreadthFirstSearch
lazy from gssl_graph.solver.scipy_operator import FreeRows, SciPyOperator

if TYPE_CHECKING:  # A dataclass evaluates its annotations, so a lazy import would load numba.
    from gssl_graph.solver.compiled.banded import BandedSolver
    from gssl_graph.solver.compiled.multifrontal import MultifrontalSolver
    from gssl_graph.solver.compiled.reduction import Reduction

# The fractions of `tol` that the rounding error of a direct solver or of a reduction may take.
_DIRECT_TOL_FRACTION = 0.45
_REDUCTION_TOL_FRACTION = 0.25
# A BFS layer of a mesh-like graph has at most this multiple of √node_count nodes.
_MAX_LAYER_SIZE_FACTOR = 10
# The cost of refinement per node, in updates of one entry of a banded factor: a base cost, a cost
# per step of distance to the labels, and the maximum, which is that of multigrid.
_MIN_REFINEMENT_WORK = 150
_WORK_PER_STEP = 8
_MAX_REFINEMENT_WORK = 800
# A damped walk needs more passes as its mass decays: this cost per unit of depth × √damping.
_WORK_PER_DECAY = 30
# The cost of nested dissection per node, and how many multiplications in a frontal matrix cost as
# much as one update.
_DISSECTION_WORK = 100
_MULTIPLICATIONS_PER_UPDATE = 100
# Banded elimination has an unlimited exponent range. Nested dissection needs one more pass for
# every this many passes of refinement.
_REFINEMENT_PASSES_PER_DISSECTION = 30
# Directed edges slow refinement by this factor more than they slow nested dissection.
_DIRECTED_WORK_FACTOR = 5
# An iteration without multigrid propagates the labels by only one step, so multigrid is faster if
# the mean distance to a label exceeds this.
_MAX_KRYLOV_DEPTH = 8


class Stage(Enum):
    """A way to solve a chain. A stage runs only if the previous one has failed."""

    BANDED_ELIMINATION = auto()
    NESTED_DISSECTION = auto()
    REFINEMENT = auto()
    """Iterative refinement. After a direct solver, `select_solver` is called again to plan it."""
    TRAP_REMOVAL = auto()
    """Eliminate the small, weakly attached clusters, and call `select_solver` again."""
    EXACT_ELIMINATION = auto()


@dataclass(frozen=True)
class DirectPlan:
    """The elimination of every node by `solver`."""

    stages: tuple[Stage, ...]
    solver: BandedSolver | MultifrontalSolver

    @property
    def rounding_error(self) -> float:
        return self.solver.error


@dataclass(frozen=True)
class RefinementPlan:
    """The `stages` solve `core`, which is the chain that remains after `reduction`."""

    stages: tuple[Stage, ...]
    inner_solvers: tuple[InnerSolver, ...]
    """The methods of `operator`. It switches to the next when one converges too slowly."""
    operator: Operator
    core: Chain
    reduction: Reduction | None = None

    @property
    def rounding_error(self) -> float:
        return self.reduction.error if self.reduction else 0.0

    @property
    def free_count(self) -> int:
        return int(np.count_nonzero(self.operator.free))

    @property
    def has_dead_ends(self) -> bool:
        """Whether `core` is directed and has nodes that reach no absorbing node."""
        core = self.core
        return not core.is_symmetric and self.free_count + len(core.absorbing) < core.node_count

    @property
    def max_passes(self) -> int:
        """The refinement passes after which exact elimination, if available, would be faster."""
        nodes_per_pass = 50 if Stage.EXACT_ELIMINATION in self.stages else 1
        return 16 + self.free_count // nodes_per_pass


class DistributedMatrix(Protocol):
    """A `TransitionMatrix` whose `can_eliminate` is False."""

    def create_operator(self, chain: Chain, damping: float) -> Operator:
        """An operator that uses only matrix products."""


def select_solver(
    transitions: TransitionMatrix,
    chain: Chain,
    damping: float,
    tol: float,
    *,
    is_retry: bool = False,
    traps: NDArray[np.bool_] | None = None,
) -> DirectPlan | RefinementPlan:
    """Select and prepare the solvers for `chain`, which was built from `transitions`.

    The rounding error of the preparation is below `tol / 2`. `is_retry` excludes the direct
    solvers, after a stage has failed. The nodes in the mask `traps` are eliminated first.
    """
    if not transitions.can_eliminate:
        operator = cast(DistributedMatrix, transitions).create_operator(chain, damping)
        return RefinementPlan((Stage.REFINEMENT,), (InnerSolver.KRYLOV,), operator, chain)

    stages: tuple[Stage, ...] = (Stage.REFINEMENT, Stage.EXACT_ELIMINATION)
    inner_solvers: tuple[InnerSolver, ...]
    if not transitions.is_compiled:
        rows = FreeRows(chain)
        inner_solvers = (InnerSolver.SPARSE_LU,)
        if rows.estimate_max_iterations(column_count=1):
            inner_solvers = (InnerSolver.KRYLOV, *inner_solvers)
        return RefinementPlan(stages, inner_solvers, SciPyOperator(rows, inner_solvers), chain)

    with use_thread_pool():
        if chain.is_symmetric and not is_retry and (plan := _plan_direct(chain, damping, tol)):
            return plan
        reduction = reduce_chain(chain, _REDUCTION_TOL_FRACTION * tol, traps)
        core = reduction.core if reduction else chain
        # For a directed graph the reduction comes first: removing the acyclic part is the fastest.
        tries_direct = not (
            chain.is_symmetric or is_retry or 2 * core.node_count < chain.node_count
        )
        if tries_direct and (plan := _plan_direct(chain, damping, tol)):
            return plan
        search = BreadthFirstSearch(core)
        reachability = search.search_from_absorbing()

    inner_solvers = (InnerSolver.MULTIGRID_KRYLOV,)
    if reachability.mean_depth <= _MAX_KRYLOV_DEPTH:
        first_solver = InnerSolver.KRYLOV if core.is_symmetric else InnerSolver.GAUSS_SEIDEL_KRYLOV
        inner_solvers = (first_solver, *inner_solvers)

    stages = (Stage.REFINEMENT,)
    if chain.is_symmetric and not damping and traps is None:
        stages = (*stages, Stage.TRAP_REMOVAL)
    # Per node, elimination costs the square of the layer size, and refinement the layer count.
    layer_size = np.count_nonzero(reachability.free) / max(reachability.depth, 1)
    if reachability.depth > 100 + 30 * layer_size**2:
        stages = (Stage.EXACT_ELIMINATION, *stages)
    else:
        stages = (*stages, Stage.EXACT_ELIMINATION)
    operator = CompiledOperator(core, damping, search, reachability.free, inner_solvers)
    return RefinementPlan(stages, inner_solvers, operator, core, reduction)


def _plan_direct(chain: Chain, damping: float, tol: float) -> DirectPlan | None:
    """None if refinement would be faster, or if the rounding error would be too large for `tol`."""
    max_error = _DIRECT_TOL_FRACTION * tol
    max_layer_size = int(_MAX_LAYER_SIZE_FACTOR * sqrt(chain.node_count))
    # A search along the stored edges rejects most graphs before any transpose is computed.
    pattern = replace(chain, is_symmetric=True)
    order = BreadthFirstSearch(pattern).order_by_layers(chain.get_transient_mask(), max_layer_size)
    if order is None:
        return None
    reachability = BreadthFirstSearch(chain).search_from_absorbing()
    free = reachability.free
    decay_work = _WORK_PER_DECAY * reachability.depth * sqrt(damping)
    distance_work = _MIN_REFINEMENT_WORK + _WORK_PER_STEP * reachability.mean_depth
    refinement_work = min(distance_work, _MAX_REFINEMENT_WORK) + decay_work

    def plan_banded_elimination(nodes: NDArray[np.uint32], max_work: float) -> DirectPlan | None:
        solver = factorize_banded_matrix(chain, free, nodes, max_work, max_error)
        return DirectPlan((Stage.BANDED_ELIMINATION,), solver) if solver else None

    def plan_dissection(nodes: NDArray[np.uint32], max_work: float) -> DirectPlan | None:
        multiplications = (max_work - _DISSECTION_WORK) * _MULTIPLICATIONS_PER_UPDATE * len(nodes)
        solver = analyze_multifrontal(pattern, chain, free, nodes, multiplications, max_error)
        return DirectPlan((Stage.NESTED_DISSECTION, Stage.REFINEMENT), solver) if solver else None

    if not chain.is_symmetric:
        pattern = replace(pattern, matrix=transpose_matrix(chain.matrix, is_undirected=True))
        order = BreadthFirstSearch(pattern).order_by_layers(free, max_layer_size)
        if order is None:
            return None
        return plan_dissection(order, refinement_work * _DIRECTED_WORK_FACTOR)
    order = order[free[order]]
    return (
        plan_banded_elimination(
            order, _DISSECTION_WORK + decay_work / _REFINEMENT_PASSES_PER_DISSECTION
        )
        or plan_dissection(order, refinement_work)
        or plan_banded_elimination(order, refinement_work)
    )
