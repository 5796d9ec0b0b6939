"""An absorbing random walk that is prepared once and solved for any labels."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import ConvergenceError, InputError
from gssl_graph.solver.base.chain import ROUNDOFF, Chain
from gssl_graph.solver.base.extended import SUM_ROUNDINGS, ExtendedFloat
from gssl_graph.solver.base.krylov import Block
from gssl_graph.solver.base.refinement import MASS, Estimate, StagnationError, refine_estimate
from gssl_graph.solver.base.threads import map_row_blocks, use_thread_pool
from gssl_graph.solver.elimination import FillInLimitError, solve_by_elimination
from gssl_graph.solver.selection import DirectPlan, RefinementPlan, Stage, select_solver
from gssl_graph.solver.transition_matrix import TransitionMatrix
from gssl_graph.utils.parameter_names import format_parameter
lazy from gssl_graph.solver.compiled.reduction import find_traps
lazy from gssl_graph.solver.compiled.rescaling import rescale_rows

# Refinement starts from the masses of the labels in float64, which limits their range.
_MAX_MASS_RANGE_BITS = 800
# A removed node's probabilities are an average of the core's, weighted by mass. Weights with a
# relative error of δ change an average of numbers in [0, 1] by at most δ / (1 + √(1 − δ²)). That is
# below 0.6 δ for δ up to 0.74, and adds to the error δ of the probabilities themselves.
_EXPANSION_GROWTH = 1.6
# Below these limits a solved certificate is faster overall than the looser closed form.
_MIN_CLOSED_FORM_DAMPING = 0.005
_MIN_CLOSED_FORM_RESIDUAL = 1e-6


@dataclass(frozen=True)
class Absorption:
    """The absorption probabilities of the walk from each node.

    Each probability p is within `absolute_error + relative_error * p` of the exact value, and each
    mass has a relative error of at most `absolute_error + relative_error`.
    """

    probabilities: NDArray[np.float64]
    """Each class's fraction of the node's mass. A row sums to 1, or to 0 if it is unreached."""
    mass: ExtendedFloat
    """The expected mass of the label at which the walk is absorbed, counting 0 if it never is."""
    absolute_error: float
    relative_error: float
    solver: str
    iterations: int

    @property
    def reached(self) -> NDArray[np.bool_]:
        return self.mass.mantissa > 0


class Walk:
    """A walk that ends at the `absorbing` nodes, or with probability `damping` at each step.

    `tol` limits the rounding error of the preparation. `plan` is the result of `select_solver`,
    and is replaced when a stage fails.
    """

    def __init__(
        self, transitions: TransitionMatrix, absorbing: NDArray[np.intp], damping: float, tol: float
    ) -> None:
        self._transitions = transitions
        self._chain = _build_chain(transitions, absorbing, damping)
        self._damping = damping
        self._tol = tol
        self.plan = select_solver(transitions, self._chain, damping, tol)

    @property
    def rounding(self) -> float:
        """The part of every `relative_error` that is due to preparation; at most `0.9 * tol`."""
        # A probability is a ratio of two values that each have the plan's error.
        return 2 * self.plan.rounding_error

    def solve_absorption(
        self, labels: Any, tol: float, mass: ExtendedFloat | None = None
    ) -> Absorption:
        """Solve for the class fractions `labels` (CSR) and the `mass` (default 1) of each label.

        The result's `absolute_error` is at most `tol`.
        """
        is_weighted = mass is not None
        mass = mass or ExtendedFloat.from_floats(np.ones(labels.shape[0]))
        with use_thread_pool():
            plan = self.plan
            if isinstance(plan, DirectPlan):
                if absorption := self._solve_directly(plan, labels, mass):
                    return absorption
                plan = self._replace_plan()
            is_substochastic = self._damping > 0 or plan.has_dead_ends or is_weighted
            plan, core = self._solve_core(plan, labels, mass, is_substochastic, tol)
            if plan.reduction is None:
                return core
            probabilities, mass = plan.reduction.expand_solution(core.probabilities, core.mass)
        return Absorption(
            probabilities,
            mass,
            core.absolute_error * (_EXPANSION_GROWTH if is_substochastic else 1),
            # Σ mass × probability / Σ mass has three factors with the core's relative error.
            3 * core.relative_error + self.rounding,
            f"numba: reduction, {core.solver.removeprefix('numba: ')}",
            core.iterations,
        )

    def find_reaching_nodes(self) -> NDArray[np.bool_]:
        """The mask of the nodes that are not absorbing and reach an absorbing node."""
        plan = self.plan
        if isinstance(plan, DirectPlan):
            return plan.solver.free
        free = plan.operator.free
        if plan.reduction:
            core_mass = ExtendedFloat.from_floats(free | ~plan.core.get_transient_mask())
            _, mass = plan.reduction.expand_solution(np.zeros((len(free), 1)), core_mass)
            free = mass.mantissa > 0
        return free & self._chain.get_transient_mask()

    def rescale_rows(
        self, probabilities: NDArray[np.float64], factors: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Multiply the columns by `factors` and normalize the rows in place; return the sums."""
        if self._transitions.is_compiled:
            with use_thread_pool():
                return rescale_rows(probabilities, factors)
        probabilities *= factors
        sums = probabilities @ np.ones(len(factors))
        probabilities /= np.where(sums, sums, 1)[:, None]
        return sums

    def _replace_plan(self, traps: NDArray[np.bool_] | None = None) -> RefinementPlan:
        plan = select_solver(
            self._transitions, self._chain, self._damping, self._tol, is_retry=True, traps=traps
        )
        assert isinstance(plan, RefinementPlan), "a retry never selects a direct solver"
        self.plan = plan
        return plan

    def _solve_directly(
        self, plan: DirectPlan, labels: Any, label_mass: ExtendedFloat
    ) -> Absorption | None:
        """The solution, or None if the direct solver cannot stay within its tolerance."""
        chain = self._chain
        solver = plan.solver
        class_count = labels.shape[1]
        probabilities = np.zeros((chain.node_count, class_count))
        probabilities[chain.absorbing] = labels.toarray()
        mass = ExtendedFloat.zeros(chain.node_count)
        mass[chain.absorbing] = label_mass
        error = solver.solve_in_place(probabilities, mass)
        if error is None:
            return None
        # Includes the second-order term, and the sums over the classes that give a row's mass.
        relative_error = 2 * error * (1 + 2 * error) + 2 * (class_count + 8) * ROUNDOFF
        return Absorption(
            probabilities, mass, solver.truncation_error, relative_error, solver.name, 0
        )

    def _solve_core(
        self,
        plan: RefinementPlan,
        labels: Any,
        mass: ExtendedFloat,
        is_substochastic: bool,
        tol: float,
    ) -> tuple[RefinementPlan, Absorption]:
        """Run `plan.stages` in order. Returns the plan that succeeded and its core's solution."""
        core_tol = tol / _EXPANSION_GROWTH if is_substochastic and plan.reduction else tol
        cause = "the class volumes differ by too many orders of magnitude"
        fits_float64 = np.ptp(mass.exponent) <= _MAX_MASS_RANGE_BITS
        for stage in plan.stages:
            try:
                if stage is Stage.EXACT_ELIMINATION:
                    return plan, self._solve_by_elimination(plan, labels, mass)
                if stage is Stage.REFINEMENT and fits_float64:
                    return plan, self._solve_by_refinement(
                        plan, labels, mass, is_substochastic, core_tol
                    )
            except StagnationError as error:
                cause = str(error)
            except FillInLimitError:
                pass
            if stage is Stage.TRAP_REMOVAL and fits_float64:
                if (traps := find_traps(self._chain)) is not None:
                    plan = self._replace_plan(traps)
                    return self._solve_core(plan, labels, mass, is_substochastic, tol)
                # There are no traps, so later solves skip the search.
                stages = tuple(other for other in plan.stages if other is not stage)
                self.plan = plan = replace(plan, stages=stages)
        raise ConvergenceError(
            f"the probabilities cannot be proven to lie within tol: {cause}, and exact elimination "
            f"does not support a graph that is {self._transitions.obstacle_to_elimination}. Raise "
            "tol, narrow the range of the weights, label a node in each weakly attached cluster, "
            "or use PGP with a larger alpha."
        )

    def _solve_by_refinement(
        self,
        plan: RefinementPlan,
        labels: Any,
        mass: ExtendedFloat,
        is_substochastic: bool,
        tol: float,
    ) -> Absorption:
        operator = plan.operator
        core = plan.core
        class_count = labels.shape[1]
        unit_exponent = int(mass.exponent.max()) - 1
        label_mass = mass.to_floats(unit_exponent)
        first_class_column = MASS + 1 if is_substochastic else MASS
        classes_per_block = operator.max_columns - first_class_column
        previous_iterations = operator.iterations
        probabilities = np.empty((core.node_count, class_count))
        # Normalizing the rows adds to the error, and more so with many blocks of columns. This
        # tolerance leaves a margin for that, and is tightened below if the margin is too small.
        block_tol = 0.9 * tol / np.sqrt(ceil(class_count / classes_per_block))
        while True:
            bound = 0.0
            for start in range(0, class_count, classes_per_block):
                classes = slice(start, start + classes_per_block)
                block_labels = labels[:, classes].toarray()
                columns = slice(first_class_column, first_class_column + block_labels.shape[1])
                values = operator.allocate_block(columns.stop)
                values[core.absorbing, MASS] = label_mass
                values[core.absorbing, columns] = block_labels * label_mass[:, None]
                exponents = np.zeros(len(values), dtype=np.int64)
                decay_rate = self._get_decay_rate(block_tol)
                estimate = Estimate(values, is_substochastic, exponents, decay_rate)
                if plan.free_count:
                    block_bound = refine_estimate(operator, estimate, block_tol, plan.max_passes)
                    bound = max(bound, block_bound)
                row_mass = (
                    values[:, MASS]
                    if is_substochastic
                    else operator.free | ~core.get_transient_mask()
                )
                divisor = np.where(row_mass, row_mass, 1)[:, None]
                _divide_rows(values[:, columns], divisor, probabilities[:, classes])
            sums = np.where(row_mass, self.rescale_rows(probabilities, np.ones(class_count)), 1)
            bound += float(np.abs(sums - 1).max())
            if bound <= tol:
                break
            block_tol /= 16
        # Two sums over the classes, and fewer than 16 single products and divisions.
        relative_error = 2 * (class_count + 8) * ROUNDOFF
        core_mass = ExtendedFloat.from_floats(row_mass, estimate.exponents + unit_exponent)
        iterations = operator.iterations - previous_iterations
        return Absorption(
            probabilities, core_mass, bound, relative_error, operator.name, iterations
        )

    def _get_decay_rate(self, tol: float) -> float:
        """`Estimate.decay_rate` if the closed-form certificate saves a pass, and otherwise 0."""
        damping = self._damping
        transitions = self._transitions
        is_loose = (
            damping >= _MIN_CLOSED_FORM_DAMPING and damping * tol >= _MIN_CLOSED_FORM_RESIDUAL
        )
        is_supported = transitions.is_compiled and transitions.can_eliminate
        if not (is_loose and is_supported and transitions.is_symmetric):
            return 0.0
        # Every row's killing probability is at least `damping`, also after a reduction. The factor
        # 0.99 covers its rounding error.
        return float(-np.log1p(-0.99 * damping))

    def _solve_by_elimination(
        self, plan: RefinementPlan, labels: Any, mass: ExtendedFloat
    ) -> Absorption:
        boundary = ExtendedFloat.from_floats(labels.toarray()) * mass[:, None]
        values, error = solve_by_elimination(plan.core, plan.operator.free, boundary, self._tol)
        sums = values.sum_rows()
        # A probability is a ratio of two values, each within a factor of 1 + error and rounded once
        # in `boundary`. The sum and the division follow.
        relative_error = error * (2 + error) + (2 + SUM_ROUNDINGS + 1) * ROUNDOFF
        probabilities = (values / sums).to_floats()
        return Absorption(probabilities, sums[:, 0], 1e-300, relative_error, "elimination", 0)


def _divide_rows(block: Block, divisor: Block, out: Block) -> None:
    def divide_block(rows: slice) -> None:
        np.divide(block[rows], divisor[rows], out=out[rows])

    map_row_blocks(divide_block, *block.shape)


def _build_chain(
    transitions: TransitionMatrix, absorbing: NDArray[np.intp], damping: float
) -> Chain:
    with np.errstate(over="ignore"):
        killing_weights = transitions.row_sums * (damping / (1 - damping))
        totals = transitions.row_sums + killing_weights
    if damping and not (totals.max() < 1e308 and (killing_weights >= 1e-307)[totals > 0].all()):
        raise InputError(
            f"{format_parameter('alpha')} is {damping:g}, which scales these edge weights beyond "
            "the range of float64. Narrow their range, or choose an alpha further from 0 and 1."
        )
    return Chain(transitions.matrix, killing_weights, totals, absorbing, transitions.is_symmetric)
