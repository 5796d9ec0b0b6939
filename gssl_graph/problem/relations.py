"""The relations, or edge types, of a graph."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import InputError
from gssl_graph.graph import Graph
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.text import get_local_name
from gssl_graph.utils.values import is_missing, sort_mixed_values


@dataclass(frozen=True)
class Relations:
    names: tuple[Hashable, ...]
    """None represents the edges that have no type."""
    codes: NDArray[np.int32]
    """Each edge's index in `names`."""

    @classmethod
    def from_optional_column(cls, graph: Graph, edge_type: str | None) -> Self:
        """Like `from_graph`, but with one relation if the edge property `edge_type` is absent."""
        if edge_type is None or edge_type not in graph.edge_columns:
            return cls((None,), np.zeros(graph.edge_count, np.int32))
        return cls.from_graph(graph, edge_type)

    @classmethod
    def from_graph(cls, graph: Graph, edge_type: str) -> Self:
        column = graph.edge_column(edge_type)
        values = column.tolist() if isinstance(column, np.ndarray) else column
        try:
            distinct_values = dict.fromkeys(values)
        except TypeError:
            edge = next(
                index for index, value in enumerate(values) if not isinstance(value, Hashable)
            )
            raise InputError(
                f"edge {graph.edge(edge)!r} has the type {values[edge]!r} in {edge_type!r}; "
                f"{format_parameter('edge_type')} must name a property with one type per edge."
            ) from None
        names = sort_mixed_values(value for value in distinct_values if not is_missing(value))
        has_untyped_edges = len(names) < len(distinct_values)
        codes_by_value = dict.fromkeys(distinct_values, len(names))
        codes_by_value.update({name: code for code, name in enumerate(names)})
        codes = np.fromiter(map(codes_by_value.__getitem__, values), np.int32, len(values))
        return cls((*names, None) if has_untyped_edges else names, codes)

    def compute_factors(self, weights: Mapping[Any, float]) -> NDArray[np.float64]:
        """The entry of `weights` for each relation, with a default of 1."""
        if not isinstance(weights, Mapping):
            raise InputError(
                f"{format_parameter('relation_weights')} is {weights!r}; give a mapping from "
                "relation to weight."
            )
        factors = np.ones(len(self.names))
        for name, weight in weights.items():
            index = self.get_index(name)
            if not (isinstance(weight, Real) and 0 <= float(weight) < inf):
                raise InputError(
                    f"relation {name!r} has the weight {weight!r} in "
                    f"{format_parameter('relation_weights')}; give a number from 0 up."
                )
            factors[index] = weight
        return factors

    def get_index(self, name: object) -> int:
        """The index of the relation `name`. An IRI also matches its local name."""
        if name in self.names:
            return self.names.index(name)
        matches = [
            relation
            for relation in self.names
            if isinstance(relation, str) and get_local_name(relation) == name
        ]
        if len(matches) > 1:
            raise InputError(f"the relation {name!r} could be any of {matches}. Use the full IRI.")
        if not matches:
            raise InputError.from_unknown_name("relation", name, self.names)
        return self.names.index(matches[0])
