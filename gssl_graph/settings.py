"""The settings of a run. They are validated once, before the graph is read."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from inspect import Parameter, cleandoc, signature
from math import inf
from typing import Any, Literal

from gssl_graph.errors import InputError
from gssl_graph.feature_extraction.types import (
    DECIMAL_MARKS,
    DECLARABLE_TYPES,
    DateOrder,
    ParseOptions,
)
from gssl_graph.feature_extraction.vectors import get_feature_names
from gssl_graph.graph import Request
from gssl_graph.methods import DEFAULT_METHOD, METHODS, Auto, Method, make_method
from gssl_graph.points import KNN
from gssl_graph.problem.classes import get_missing_tokens
from gssl_graph.problem.labels import list_result_markers
from gssl_graph.problem.weights import DIRECTIONS, Direction
from gssl_graph.setting_specs import (
    SettingSpec,
    Switch,
    declare_setting,
    get_setting_specs,
    require_choice,
    require_number,
    require_type,
    require_value,
    validate_settings,
)
from gssl_graph.utils.parameter_names import format_parameter


class _DefaultName(str):
    """A property name that the user did not pass, so a graph without that property is valid."""


DEFAULT_WEIGHT: str = _DefaultName("weight")

_check_node_property_name = require_type(str, "the name of a node property")
_check_edge_property_name = require_type(str, "the name of an edge property, or None")


@dataclass(frozen=True, eq=False)
class Settings:
    """The settings of `classify` and `evaluate`. They are validated on creation, and immutable.

    Parameters
    ----------
    labels
        The name of a node property, or a mapping from node to a class, to
        `{class: probability}`, or to a list or set of classes (multi-label). None, NaN, the
        empty string and an empty list mean "no label". In `classify` and `evaluate`, it may
        instead be a `Settings`, whose fields any other keywords override.
    class_relation
        In place of `labels`: the relation whose edges run from a node to its class, such as
        `"IN_GENRE"`. Those edges are excluded from the walk.
    targets
        The nodes to label, score, suggest and write: a collection of nodes, or property values
        such as `{"kind": "Movie"}`. Walks still pass through all nodes.
    names
        A node property to show beside the ids. It also names the classes of a `class_relation`.
    nodes
        With a file or a table of edges: a table of the nodes' properties, by `id` or by its index.
    method
        `"auto"`, `"pgp"` or `"rendezvous"`; or `Auto(...)` or `PGP(...)` to choose the settings.
        `evaluate` also takes a list of methods, to compare.
    weight
        The edge property that holds the weights, or None to ignore them.
    default_weight
        The weight of an edge that has none. It defaults to 1, as in NetworkX. For other graph
        sources it is required if 1 would outweigh all the other edges of the relation.
    direction
        `"both"` ignores the direction of edges, `"out"` follows it, and `"in"` reverses it.
    edge_type
        The edge property that names each edge's relation. Neo4j's relationship types need none.
    relation_weights
        A factor for the edges of each relation; 1 for the relations that it omits. Without it,
        auto learns the factors.
    features
        For auto: the names of node properties, which may hold text, categories, lists of tags,
        booleans, dates, numbers or vectors; True for all usable properties; a DataFrame by node;
        or an array or sparse matrix with a row per node.
    feature_types
        The type of some features, in place of the inferred one: a mapping from a property's name
        to `"number"`, `"date"`, `"category"`, `"text"`, `"tags"`, `"vector"` or `"ignore"`.
    decimal, date_order
        For ambiguous text: the decimal mark, `"."` or `","`, of a number such as 1,250, and the
        order, `"dmy"`, `"mdy"` or `"ymd"`, of a date such as 03/04/2021.
    knn
        A node property that holds a vector, or a `KNN`: also link each node to those whose vectors
        are nearest.
    missing
        A value, or a list of them, that also means "no label", such as -1. `""` declares that
        there is no such value.
    exact_classes
        Whether to accept the classes unchanged, even if they differ only in case, spaces, quotes
        or Unicode form, or look like the values of a continuous quantity.
    keep_leaks
        Whether to skip the masking of target leakage: the relations, properties and values that
        the labeled nodes have, and the other targets lack.
    time, group
        A node property, if the targets are later than the labels, or in other groups. Auto's fit,
        `evaluate` and `accept` then hold out the latest labels, or whole groups.
    audit_property
        A node property that is set, and not false or 0, on the labeled nodes that are a random
        sample of the targets. No method is fitted on them, and `evaluate` and `accept` use them.
    by
        Whether an ambiguous integer is an igraph vertex's `"name"` or its `"index"`.
    tol
        The maximum error of any probability. For auto, this applies only to the walks that it
        solves.
    """

    labels: str | Mapping[Any, Any] = declare_setting(
        "label",
        "the node property with the known classes",
        value_type=str,
        flag="--label",
        job_key="targetProperty",
        metavar="NAME",
    )
    _: KW_ONLY
    class_relation: Hashable = declare_setting(
        None,
        "in place of --label: the relation that links a node to its class",
        value_type=str,
        job_key="classRelationshipType",
        metavar="TYPE",
        excludes="labels",
    )
    # Each graph source has its own flag and job key for the targets.
    targets: Collection[Hashable] | Mapping[str, Any] | None = declare_setting(
        None,
        validator=require_value(
            lambda value: isinstance(value, Collection) and not isinstance(value, str),
            "a collection of nodes, or property values such as {'kind': 'Movie'}",
        ),
        flag=False,
        job_key=False,
    )
    names: str | None = declare_setting(
        None,
        "a node property to show beside the ids",
        validator=_check_node_property_name,
        job_key="nameProperty",
        metavar="NAME",
    )
    nodes: object = None
    # The interfaces build a method from its name and the settings that its class declares.
    method: str | Method | Sequence[str | Method] = DEFAULT_METHOD
    weight: str | None = declare_setting(
        DEFAULT_WEIGHT,
        "the edge property with the weights (default: weight, if there is one)",
        validator=_check_edge_property_name,
        job_key="relationshipWeightProperty",
        metavar="NAME",
        switch=Switch("--no-weight", None, "give every edge the weight 1"),
    )
    default_weight: float | None = declare_setting(
        None,
        "the weight of an edge that has none",
        validator=require_number(lambda value: 0 <= value < inf, "a finite number of at least 0"),
        metavar="W",
    )
    direction: Direction = declare_setting(
        "both",
        "both ignores the direction of edges, out follows it, in reverses it",
        validator=require_choice(DIRECTIONS),
        job_key="orientation",
    )
    edge_type: str | None = declare_setting(
        None,
        "the edge property that names each edge's relation",
        validator=_check_edge_property_name,
        job_key=False,
        metavar="NAME",
    )
    relation_weights: Mapping[Any, float] | None = declare_setting(
        None,
        "a factor for one relation's edges, such as CITES=0.5; may be repeated",
        flag="--relation-weight",
        job_key="relationshipTypeWeights",
        metavar="TYPE=WEIGHT",
    )
    features: object = declare_setting(
        None,
        "node properties of any type, for auto to use along with the graph",
        value_type=list[str],
        job_key="featureProperties",
        metavar="NAME",
        switch=Switch(
            "--all-features", True, "use every node property but ids, earlier results and the label"
        ),
    )
    feature_types: Mapping[str, str] | None = declare_setting(
        None,
        f"a feature's type, in place of the inferred one: {', '.join(DECLARABLE_TYPES)}",
        validator=require_value(
            lambda value: (
                isinstance(value, Mapping)
                and all(feature_type in DECLARABLE_TYPES for feature_type in value.values())
            ),
            f"a mapping from a property's name to one of {', '.join(DECLARABLE_TYPES)}",
        ),
        flag="--feature-type",
        metavar="NAME=TYPE",
    )
    decimal: str | None = declare_setting(
        None, "the decimal mark of numbers such as 1,250", choices=DECIMAL_MARKS, metavar="CHAR"
    )
    date_order: DateOrder | None = declare_setting(None, "the order of dates such as 03/04/2021")
    # The interfaces build a `KNN` from the settings that its class declares.
    knn: KNN | str | None = declare_setting(
        None,
        validator=require_type(KNN | str, "the name of a vector property, or a gssl.KNN"),
        flag=False,
        job_key=False,
    )
    missing: object = declare_setting(
        None,
        "a value that means missing, such as NA or -1; '' if there is none",
        value_type=str,
        metavar="TEXT",
        is_repeatable=True,
    )
    exact_classes: bool = declare_setting(
        False, "accept the classes unchanged, even if they look like misspellings or a quantity"
    )
    keep_leaks: bool = declare_setting(
        False, "also use the relations and properties that have target leakage"
    )
    time: str | None = declare_setting(
        None,
        "fit and evaluate for nodes that are later, by this property",
        validator=_check_node_property_name,
        job_key="timeProperty",
        metavar="NAME",
    )
    group: str | None = declare_setting(
        None,
        "fit and evaluate for nodes in other groups, by this property",
        validator=_check_node_property_name,
        job_key="groupProperty",
        metavar="NAME",
        excludes="time",
    )
    audit_property: str | None = declare_setting(
        None,
        "the node property that marks the labels that are a random sample of the targets",
        validator=_check_node_property_name,
        metavar="NAME",
    )
    by: Literal["name", "index"] | None = declare_setting(None, flag=False, job_key=False)
    tol: float = declare_setting(
        1e-6,
        "the maximum error of any probability",
        validator=require_number(
            lambda value: 0 < value < 1, "a number between 0 and 1, such as 1e-6"
        ),
        job_key="tolerance",
    )

    def __post_init__(self) -> None:
        if self.features is False:
            object.__setattr__(self, "features", None)
        validate_settings(self)
        if self.feature_types and self.features is None:
            raise InputError(
                f"{format_parameter('feature_types')} requires {format_parameter('features')}, "
                "which is not set."
            )
        if not self.methods:
            raise InputError(
                f"{format_parameter('method')} is an empty list; expected at least one method."
            )
        has_auto = any(isinstance(method, Auto) for method in self.methods)
        if self.features is not None and not has_auto:
            raise InputError(
                f"{self.methods[0].name} uses no features. Omit {format_parameter('features')}, "
                f"or set {format_parameter('method')} to auto."
            )
        if isinstance(self.labels, str) and self.labels in self._feature_names:
            raise InputError(
                f"the property {self.labels!r} holds the labels, so it cannot be a feature too. "
                f"Remove it from {format_parameter('features')} and {format_parameter('knn')}."
            )

        if self.audit_property is not None and self.audit_property in self._feature_names:
            raise InputError(
                f"the property {self.audit_property!r} marks the audit, so it cannot be a feature "
                f"too. Remove it from {format_parameter('features')}."
            )

    @staticmethod
    def from_arguments(labels: str | Mapping[Any, Any] | Settings, **keywords: Any) -> Settings:
        """Create the settings from the arguments of `classify`."""
        if not isinstance(labels, Settings):
            return Settings(labels, **keywords)
        return replace(labels, **keywords) if keywords else labels

    of = from_arguments  # The name in release 0.2.0.

    @property
    def compares_methods(self) -> bool:
        return isinstance(self.method, list | tuple)

    @cached_property
    def methods(self) -> tuple[Method, ...]:
        methods: Any = self.method if self.compares_methods else [self.method]
        return tuple(
            method if isinstance(method, Method) else make_method(method) for method in methods
        )

    @property
    def chosen_method(self) -> Method:
        return self.methods[0]

    @property
    def chosen_knn(self) -> KNN | None:
        return KNN(self.knn) if isinstance(self.knn, str) else self.knn

    @property
    def parse_options(self) -> ParseOptions:
        missing = None if self.missing is None else tuple(get_missing_tokens(self.missing))
        return ParseOptions(missing, self.decimal, self.date_order)

    @property
    def request(self) -> Request:
        """The properties that a run with these settings reads from the graph source."""
        label = (
            self.labels if isinstance(self.labels, str) and self.class_relation is None else None
        )
        node_columns = ([] if label is None else [label]) + self._feature_names
        single_names = self.names, self.time, self.group, self.audit_property
        node_columns += [name for name in single_names if name is not None]
        if isinstance(self.targets, Mapping):
            node_columns += self.targets
        marker_columns = [name for name in list_result_markers(label) if name not in node_columns]
        edge_columns = [str(name) for name in (self.weight, self.edge_type) if name is not None]
        optional_columns = set(marker_columns)
        if self.weight is DEFAULT_WEIGHT:
            optional_columns.add(str(self.weight))
        return Request(
            node_columns=tuple(dict.fromkeys(node_columns + marker_columns)),
            edge_columns=tuple(edge_columns),
            optional=frozenset(optional_columns),
            label=label,
            every_node_column=self.features is True,
            edge_type=self.edge_type,
            missing=self.parse_options.missing,
            decimal=self.decimal,
            default_weight=self.default_weight,
            nodes=self.nodes,
            class_relation=self.class_relation,
            needs_edges=self.features is None and self.knn is None,
        )

    @property
    def _feature_names(self) -> list[str]:
        vectors = self.chosen_knn.vectors if self.chosen_knn else None
        return [*get_feature_names(self.features), *get_feature_names(vectors)]


def list_setting_specs() -> list[SettingSpec]:
    """List the declared settings of `Settings`, of each method and of `KNN`."""
    specs = list(get_setting_specs(Settings))
    method_classes: list[type] = list(METHODS.values())
    for method_class in method_classes:
        specs += get_setting_specs(method_class)
    return [*specs, *get_setting_specs(KNN, prefix="knn_")]


def accept_settings[Function: Callable[..., Any]](function: Function) -> Function:
    """Expand `**settings` in the signature and the docstring of `function`, for `help`."""
    original_signature = signature(function)
    parameters = [
        parameter
        for parameter in original_signature.parameters.values()
        if parameter.kind is not Parameter.VAR_KEYWORD
    ]
    parameters += [
        parameter
        for parameter in signature(Settings).parameters.values()
        if parameter.name not in original_signature.parameters
    ]
    expanded_signature = original_signature.replace(parameters=parameters)
    function.__signature__ = expanded_signature  # type: ignore[attr-defined]
    parameter_docs = cleandoc(Settings.__doc__ or "").partition("----------\n")[2]
    function.__doc__ = cleandoc(function.__doc__ or "").replace("**settings", parameter_docs)
    return function


def request_for(
    labels: Any,
    weight: str | None,
    edge_type: str | None = None,
    features: object = None,
    knn: KNN | str | None = None,
) -> Request:
    """The properties that `classify` reads from a graph source, given these arguments."""
    return Settings(labels, weight=weight, edge_type=edge_type, features=features, knn=knn).request
