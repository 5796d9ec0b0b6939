"""The setting `features`, resolved to encoded properties."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from gssl_graph.errors import InputError
from gssl_graph.feature_extraction.association import LabelSet, is_associated
from gssl_graph.feature_extraction.columns import TypedColumn
from gssl_graph.feature_extraction.encoders import encode_absence, encode_matrix
from gssl_graph.feature_extraction.features import FeatureBlock, Features
from gssl_graph.feature_extraction.identifiers import (
    is_key_copy,
    is_label_copy,
    is_uninformative_identifier,
)
from gssl_graph.feature_extraction.keyed_inputs import (
    align_columns,
    is_categorical,
    is_keyed_by_node,
)
from gssl_graph.feature_extraction.properties import encode_property, parse_property
from gssl_graph.feature_extraction.types import AmbiguousValueError, FeatureType, ParseOptions
from gssl_graph.feature_extraction.vectors import get_feature_names, read_vectors
from gssl_graph.graph import Graph, RawColumn, find_result_names
from gssl_graph.graph.provenance import normalize_name
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.text import get_local_name
from gssl_graph.utils.values import is_dataframe

_DATA_NAME = "features"
"""The property name of features that are passed as an array, a Series or a mapping."""


@dataclass
class FeatureExtractor:
    """Extracts the features of one graph, and records their types in `fitted_types`."""

    graph: Graph
    labels: LabelSet
    options: ParseOptions
    declared_types: Mapping[str, str]
    """The setting `feature_types`."""
    previous_types: Mapping[str, FeatureType]
    """The `fitted_types` of the run that is being updated."""
    fitted_types: dict[str, FeatureType] = field(default_factory=dict)
    _blocks: list[FeatureBlock] = field(default_factory=list)
    _descriptions: dict[str, str] = field(default_factory=dict)

    def extract_features(self, features: Any, label_name: str | None) -> Features:
        """Encode the properties that `features` selects. `label_name` is the label's property."""
        if features is True:
            self._add_all_properties(label_name)
        elif names := get_feature_names(features):
            self._add_properties({name: self.graph.get_raw_column(name) for name in names})
        elif is_keyed_by_node(features) and not self._is_numeric_frame(features):
            self._add_properties(align_columns(self.graph, features, _DATA_NAME))
        else:
            matrix = read_vectors(self.graph, features).matrix
            self._add_blocks(_DATA_NAME, list(encode_matrix(_DATA_NAME, matrix)))
        return Features(tuple(self._blocks), self._descriptions)

    def _is_numeric_frame(self, features: Any) -> bool:
        return (
            is_dataframe(features)
            and not self.declared_types
            and all(dtype.kind in "biuf" for dtype in features.dtypes)
        )

    def _add_properties(self, columns: Mapping[str, RawColumn]) -> None:
        declared_types = self._resolve_declared_types(columns)
        for name, raw in columns.items():
            if declared_types.get(name) != "ignore":
                self._add_column(*self._parse_column(name, raw, declared_types.get(name)))

    def _add_all_properties(self, label_name: str | None) -> None:
        result_names = {*self.graph.result_names, *find_result_names(self.graph.columns)}
        declared_types = self._resolve_declared_types(self.graph.columns)
        for name in sorted(self.graph.columns, key=str):
            if label_name is not None and _normalize_property_name(
                name
            ) == _normalize_property_name(label_name):
                continue
            try:
                if name in result_names:
                    reason: str | None = "an earlier result"
                elif declared_types.get(name) == "ignore":
                    reason = "ignored on request"
                else:
                    reason = self._add_property_unless_excluded(
                        name, declared_types.get(name), result_names
                    )
            except AmbiguousValueError:
                raise
            except InputError as error:
                if name in self.previous_types:  # `update` must not drop a feature silently.
                    raise InputError(
                        f"{error} To update without it, pass "
                        f"{format_parameter('feature_types', {name: 'ignore'})}."
                    ) from None
                reason = str(error)
            if reason is not None:
                self._descriptions[name] = f"left out: {reason}"

    def _add_property_unless_excluded(
        self, name: str, declared_type: str | None, result_names: Collection[str]
    ) -> str | None:
        """Add the property `name`, or return the reason for excluding it."""
        raw = self.graph.get_raw_column(name)
        # A property that the user declared, or that the run has used, is never excluded.
        may_exclude = declared_type is None and name not in self.previous_types
        if may_exclude and is_key_copy(str(name), raw.values, self.graph):
            return "an id"
        column, feature_type = self._parse_column(name, raw, declared_type)
        if not column.has_value.any():
            return "no node has a value"
        if may_exclude and is_label_copy(raw.values, column, self.labels):
            return "a copy of the label"
        if may_exclude and is_uninformative_identifier(column, self.labels):
            return "an id"
        if feature_type.list_type == "tags":
            column.lists = list(_remove_predicted_tags(column.lists, result_names))
        self._add_column(column, feature_type)
        return None

    def _parse_column(
        self, name: str, raw: RawColumn, declared_type: str | None
    ) -> tuple[TypedColumn, FeatureType]:
        raw = raw._replace(is_categorical=raw.is_categorical or is_categorical(raw.values))
        previous = self.previous_types.get(name)
        return parse_property(name, self.graph.nodes, raw, self.options, declared_type, previous)

    def _add_column(self, column: TypedColumn, feature_type: FeatureType) -> None:
        blocks = list(encode_property(column, feature_type))
        if blocks and self._is_absence_informative(column):
            blocks.append(encode_absence(column.name, blocks[0].feature_type, column.has_value))
            feature_type = replace(feature_type, encodes_absence=True)
        if blocks:
            self.fitted_types[column.name] = feature_type
        self._add_blocks(column.name, blocks)

    def _is_absence_informative(self, column: TypedColumn) -> bool:
        is_present = column.has_value[self.labels.nodes]
        if len(self.labels.classes) == 1:  # `rank` contrasts its positives with all other nodes.
            is_positive = np.bincount(self.labels.nodes, minlength=len(self.graph.nodes))
            presence = sparse.csr_array(np.eye(2)[column.has_value.astype(np.intp)])
            return is_associated(is_positive, presence)
        if is_present.all() or not is_present.any():
            return False
        previous = self.previous_types.get(column.name)
        is_flag = column.texts is not None and len(column.texts.values) == 1
        return (
            (previous is not None and previous.encodes_absence)
            or (is_flag and column.numbers is None and column.timestamps is None)
            or is_associated(is_present.astype(np.intp), self.labels.matrix)
        )

    def _add_blocks(self, name: str, blocks: Sequence[FeatureBlock]) -> None:
        self._blocks += blocks
        type_names = " and ".join(dict.fromkeys(block.feature_type for block in blocks))
        self._descriptions[name] = type_names or "left out: it tells no nodes apart, or links none"

    def _resolve_declared_types(self, names: Collection[str]) -> dict[str, str]:
        """`declared_types`, keyed by the entries of `names` that they refer to."""
        by_normalized_name = {_normalize_property_name(name): name for name in names}
        resolved = {}
        for name, declared_type in self.declared_types.items():
            match = (
                name
                if name in list(names)
                else by_normalized_name.get(_normalize_property_name(name))
            )
            if match is None:
                raise InputError.from_unknown_name(
                    f"feature for {format_parameter('feature_types')} named", name, names
                )
            resolved[match] = declared_type
        return resolved


def _remove_predicted_tags(lists: Sequence[Any], result_names: Collection[str]) -> Iterator[Any]:
    """An export of Neo4j lists predicted classes, as `<prefix>_is_<class>`, among the labels."""
    prefixes = tuple(
        f"{name.removesuffix('_label')}_is_" for name in result_names if name.endswith("_label")
    )
    for tags in lists:
        if tags is None or not prefixes:
            yield tags
        else:
            yield [tag for tag in tags if not (isinstance(tag, str) and tag.startswith(prefixes))]


def _normalize_property_name(name: object) -> str:
    """`normalize_name` of the local name, by which a file's properties are looked up."""
    return normalize_name(get_local_name(str(name)))
