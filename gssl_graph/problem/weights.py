"""Validation of edge weights, and their conversion to a transition matrix."""

from decimal import Decimal
from itertools import repeat
from math import frexp
from numbers import Real
from operator import is_
from typing import Any, Literal, NoReturn, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.errors import InputError
from gssl_graph.graph import Graph
from gssl_graph.problem.relations import Relations
from gssl_graph.solver import TransitionMatrix
from gssl_graph.utils.parameter_names import format_parameter

Direction = Literal["both", "out", "in"]
DIRECTIONS: tuple[Direction, ...] = get_args(Direction)

MAX_UNSCALED_WEIGHT = 1e100
_MAX_EXPONENT_RANGE = 2036
"""The 2,046 binary exponents of normal float64 values, minus a margin."""


def read_edge_weights(
    graph: Graph, name: str | None, default: float | None = None, edge_type: str | None = None
) -> NDArray[np.float64]:
    """`read_validated_weights`, scaled if necessary to keep their sums within float64."""
    weights, min_weight, max_weight = read_validated_weights(graph, name, default, edge_type)
    if min_weight > 1 / MAX_UNSCALED_WEIGHT and max_weight < MAX_UNSCALED_WEIGHT:
        return weights
    return _center_exponents(weights, max_weight)


def read_validated_weights(
    graph: Graph, name: str | None, default: float | None, edge_type: str | None
) -> tuple[NDArray[np.float64], float, float]:
    """Each edge's weight (its property `name`, or else `default`), and a lower and upper bound."""
    if name is None:
        return np.broadcast_to(1.0, len(graph.targets)), 1.0, 1.0
    column = graph.edge_column(name)
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf" and column.ndim == 1:
        # A view is copied, because it could share memory with the user's table.
        weights = np.require(column, float, ["C", "OWNDATA"])
    else:
        weights = _convert_object_weights(graph, name, default, edge_type)
    min_weight, max_weight = float(weights.min(initial=1)), float(weights.max(initial=0))
    if not (min_weight >= 0 and max_weight < np.inf):
        _raise_invalid_weight(graph, name, int(np.argmin(np.isfinite(weights) & (weights >= 0))))
    return weights, min_weight, max_weight


def multiply_weights(
    weights: NDArray[np.float64], factors: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Each edge's weight times its factor, up to a common factor."""
    products = weights * (factors / (factors.max(initial=0) or 1))
    if (underflows := (products < np.finfo(float).tiny) & (weights > 0) & (factors > 0)).any():
        edge = underflows.argmax()
        raise InputError(
            f"the edge weight {weights[edge]:g} times the relation weight {factors[edge]:g} is too "
            f"small for float64, relative to the largest relation weight, {factors.max():g}. "
            f"Narrow the range of the edge weights or of {format_parameter('relation_weights')}."
        )
    return products


def _convert_object_weights(
    graph: Graph, name: str, default: float | None, edge_type: str | None
) -> NDArray[np.float64]:
    column: Any = graph.edge_column(name)
    value_types = set(map(type, column))
    numeric_types = (Real, Decimal, np.bool_, type(None))
    if not all(issubclass(value_type, numeric_types) for value_type in value_types):
        _raise_invalid_weight(
            graph,
            name,
            next(
                index
                for index, weight in enumerate(column)
                if not isinstance(weight, numeric_types)
            ),
        )
    is_missing = np.zeros(len(column), bool)
    if type(None) in value_types:
        is_missing = np.fromiter(map(is_, column, repeat(None)), bool, len(column))
        column = [0 if weight is None else weight for weight in column]
    try:
        weights = np.fromiter(column, float, len(column))
    except OverflowError:
        _raise_invalid_weight(
            graph, name, max(range(len(column)), key=lambda index: abs(column[index]))
        )
    default = graph.default_weight if default is None else default
    if default is None and is_missing.any():
        _check_implicit_default_weight(graph, name, weights, is_missing, edge_type)
    weights[is_missing] = 1 if default is None else default
    return weights


def _check_implicit_default_weight(
    graph: Graph,
    name: str,
    weights: NDArray[np.float64],
    is_missing: NDArray[np.bool_],
    edge_type: str | None,
) -> None:
    """Raise `InputError` if a default of 1 would exceed all weights of the edge's relation."""
    codes = Relations.from_optional_column(graph, edge_type).codes
    max_weights = np.zeros(codes.max() + 1)
    np.fmax.at(max_weights, codes, weights)
    if (is_ambiguous := is_missing & ((max_weights > 0) & (max_weights < 1))[codes]).any():
        edge = int(is_ambiguous.argmax())
        raise InputError(
            f"edge {graph.edge(edge)!r} has no {name!r}, and the other edges of its relation weigh "
            f"at most {max_weights[codes[edge]]:g}. Set {format_parameter('default_weight')}, or "
            f"pass {format_parameter('weight', None)} to ignore the weights."
        )


def _raise_invalid_weight(graph: Graph, name: str, edge: int) -> NoReturn:
    weight = graph.edge_column(name)[edge]
    value = weight.item() if isinstance(weight, np.generic) else weight
    raise InputError(
        f"edge {graph.edge(edge)!r} has weight {value!r}; weights must be numbers, finite and "
        f"not negative. Pass {format_parameter('weight', None)} to ignore them."
    )


def to_directed_edges(graph: Graph, symmetrize: bool, *values: NDArray[Any]) -> list[NDArray[Any]]:
    """The sources, targets and `values` of the edges, with a reversed copy of each undirected edge.

    With `symmetrize`, directed edges get a reversed copy too.
    """
    reversed_edges: Any
    if symmetrize or not graph.directed:
        reversed_edges = slice(None)
    else:
        reversed_edges = slice(0) if graph.two_way is None else graph.two_way
    return [
        np.append(graph.sources, graph.targets[reversed_edges]),
        np.append(graph.targets, graph.sources[reversed_edges]),
        *(np.append(column, column[reversed_edges]) for column in values),
    ]


def build_transition_matrix(
    graph: Graph, weights: NDArray[np.float64], direction: Direction
) -> TransitionMatrix:
    """Sum the `weights` of parallel edges, and drop self-loops and zero weights."""
    node_count = len(graph.nodes)
    direction = direction if graph.directed else "both"
    if graph.row_starts is None:
        return TransitionMatrix.from_edges(
            node_count, graph.sources, graph.targets, weights, direction
        )
    indptr = graph.row_starts.astype(np.int32 if len(weights) < 2**31 else np.int64, copy=False)
    matrix = sparse.csr_array((weights, graph.targets, indptr), (node_count, node_count))
    return TransitionMatrix.from_matrix(matrix, direction)


def _center_exponents(weights: NDArray[np.float64], max_weight: float) -> NDArray[np.float64]:
    """Scale `weights` by a power of two to avoid overflow and underflow. Ratios are unchanged."""
    min_weight = float(weights.min(initial=max_weight, where=weights > 0))
    min_exponent = frexp(min_weight)[1]
    max_exponent = (
        frexp(max_weight)[1] + len(weights).bit_length()
    )  # Bounds the sum of all weights.
    if max_exponent - min_exponent > _MAX_EXPONENT_RANGE:
        raise InputError(
            f"the edge weights range from {min_weight:g} to {max_weight:g}, and float64 cannot "
            "represent both their sum and the smallest. Narrow their range."
        )
    return np.ldexp(weights, -(min_exponent + max_exponent) // 2)
