"""The values of the `time` or `group` property, which select the splitter of a run."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import InputError
from gssl_graph.feature_extraction.types import ParseOptions
from gssl_graph.graph import Graph
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.values import is_missing
lazy from gssl_graph.feature_extraction.time_order import compute_time_keys


@dataclass(frozen=True)
class SplitKeys:
    parameter: Literal["time", "group"]
    property_name: str
    values: NDArray[np.float64]
    """Each node's time, or the index of its group; NaN if it has none."""
    uncertainties: NDArray[np.float64]
    """By how much an unknown time zone can move each of `values`."""

    @classmethod
    def from_times(
        cls, graph: Graph, name: str, labeled_nodes: NDArray[np.intp], options: ParseOptions
    ) -> Self:
        column = graph.get_raw_column(name)
        return cls(
            "time", name, *compute_time_keys(name, graph.nodes, column, labeled_nodes, options)
        )

    @classmethod
    def from_groups(cls, graph: Graph, name: str) -> Self:
        groups = [None if is_missing(value) else str(value) for value in graph.text(name)]
        names = sorted({group for group in groups if group is not None})
        indices = {None: np.nan} | {group: index for index, group in enumerate(names)}
        values = np.fromiter(map(indices.__getitem__, groups), float, len(groups))
        return cls("group", name, values, np.zeros(len(values)))

    def select_nodes(self, nodes: NDArray[np.intp]) -> Self:
        return replace(self, values=self.values[nodes], uncertainties=self.uncertainties[nodes])

    def compute_ranks(self, nodes: NDArray[np.intp]) -> NDArray[np.intp]:
        """For each of `nodes`, the index of its value among their distinct, sorted values."""
        return np.unique(self.values[nodes], return_inverse=True)[1]

    def check_labeled_nodes(self, graph: Graph, nodes: NDArray[np.intp]) -> None:
        """Raise `InputError` unless the values at `nodes` can split them."""
        parameter = format_parameter(self.parameter)
        for node in nodes[np.isnan(self.values[nodes])].tolist():
            raise InputError(
                f"{parameter} requires a value on every labeled node; node "
                f"{graph.nodes[node]!r} has no {self.property_name!r}."
            )
        if not self.compute_ranks(nodes).any():
            raise InputError(
                f"{parameter} requires at least 2 distinct values; all {len(nodes):,} labeled "
                f"nodes have the same {self.property_name!r}."
            )

    def check_time_zones(self, nodes: NDArray[np.intp], is_latest: NDArray[np.bool_]) -> None:
        """Raise `InputError` if an unknown time zone decides which of `nodes` are the latest."""
        times, uncertainties = self.values[nodes], self.uncertainties[nodes]
        # Times without a zone are taken to share one, whose offset could have either sign.
        for shifted in (times - uncertainties, times + uncertainties):
            if shifted[~is_latest].max() >= shifted[is_latest].min():
                raise InputError(
                    f"only some values of {self.property_name!r} have a time zone, and the zone "
                    f"of the others decides which labels {format_parameter('time')} holds out. "
                    "Give all a zone, or none."
                )
