"""Reading the graph source once, and validating the inputs of a run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.errors import InputError
from gssl_graph.feature_extraction.types import FeatureType, ParseOptions
from gssl_graph.graph import Graph, Request, adapter_for
from gssl_graph.points import EDGE_TYPE, KNN, add_knn_edges
from gssl_graph.problem.attributed_graph import AttributedGraph, build_attributed_graph
from gssl_graph.problem.audit_labels import (
    apply_audit_edits,
    check_audit_is_complete,
    read_audit_marks,
    split_audit_labels,
)
from gssl_graph.problem.labels import TrainingLabels, read_input_labels, read_training_labels
from gssl_graph.problem.leakage import have_equal_inputs, remove_leaking_inputs
from gssl_graph.problem.split_keys import SplitKeys
from gssl_graph.problem.targets import ClassRelation, get_node_name, read_targets
from gssl_graph.problem.weights import read_edge_weights
from gssl_graph.settings import DEFAULT_WEIGHT, Settings
from gssl_graph.utils.memory import check_memory
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.progress import report_progress
lazy from gssl_graph.feature_extraction.association import LabelSet
lazy from gssl_graph.feature_extraction.extraction import FeatureExtractor


@dataclass(frozen=True)
class Problem:
    graph: Graph
    """The graph as it was read. That of `attributed_graph` can also have kNN edges."""
    attributed_graph: AttributedGraph
    training_labels: TrainingLabels
    """The labels that a method sees: all but `audit_labels`."""
    weight: str | None
    """The edge property that gave the weights, if any did."""
    settings: Settings
    read_seconds: float
    class_relation: ClassRelation | None = None
    leaks: tuple[str, ...] = ()
    edits: Mapping[int, Any] = field(default_factory=dict)
    """The labels that `update` gave or removed, by node index. They override a new read."""
    unfiltered_graph: AttributedGraph | None = None
    """`attributed_graph` before masking, if any. Runs that release 0.2.0 saved lack it."""
    fitted_types: Mapping[str, FeatureType] = field(default_factory=dict)
    """The type that was inferred for each feature. `update` applies it to the changed graph."""
    audit_labels: TrainingLabels | None = None
    audit_marks: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    """The nodes that are marked as an audit, with or without a label."""
    audit_edits: Mapping[int, bool] = field(default_factory=dict)
    """The marks that `update` set or cleared, by node index. They override a new read."""

    @cached_property
    def known_labels(self) -> TrainingLabels:
        """The training labels and the audit labels."""
        labels = self.training_labels
        return labels.with_labels(self.audit_labels) if self.audit_labels else labels

    @cached_property
    def targets(self) -> NDArray[np.bool_] | None:
        """The mask of the nodes to predict; None for all. It excludes the nodes of classes."""
        if self.attributed_graph.targets is not None or self.class_relation is None:
            return self.attributed_graph.targets
        is_target = np.ones(len(self.graph.nodes), bool)
        is_target[list(self.class_relation.nodes.values())] = False
        return is_target

    def with_labels(self, labels: TrainingLabels, audit_edits: Mapping[int, bool]) -> Problem:
        """A copy with `labels` as its known labels, and with the leakage of those removed."""
        marks = apply_audit_edits(self.audit_marks, audit_edits)
        check_audit_is_complete(self.graph, labels, marks)
        graph = self.unfiltered_graph or self.attributed_graph
        training_labels, audit_labels = split_audit_labels(graph, labels, marks)
        if graph.split_keys:
            graph.split_keys.check_labeled_nodes(self.graph, training_labels.nodes)
        return remove_leaks(
            replace(
                self,
                training_labels=training_labels,
                audit_labels=audit_labels,
                audit_marks=marks,
                audit_edits={**self.audit_edits, **audit_edits},
            )
        )

    def get_node_name(self, index: int) -> str | None:
        return get_node_name(self.graph, self.settings.names, index)


def load_problem(source: object, settings: Settings) -> Problem:
    graph, read_seconds = read_graph_source(source, settings)
    return build_problem(graph, settings, read_seconds, {})


def read_graph_source(source: object, settings: Settings) -> tuple[Graph, float]:
    """The graph, and the seconds that reading it took."""
    report_progress("reading", 0.0)
    start_time = perf_counter()
    return _read_graph(source, settings.request).keyed_by(settings.by), perf_counter() - start_time


def build_problem(
    graph: Graph,
    settings: Settings,
    read_seconds: float,
    edits: Mapping[int, Any],
    previous_types: Mapping[str, FeatureType] = frozendict(),
    audit_edits: Mapping[int, bool] = frozendict(),
) -> Problem:
    weight, knn = settings.weight, settings.chosen_knn
    relation_weights = settings.relation_weights
    if weight is DEFAULT_WEIGHT:
        weight = str(weight) if weight in graph.edge_columns else None
    edge_type = graph.relation if settings.edge_type is None else settings.edge_type
    if edge_type is not None:
        graph.edge_column(edge_type)  # Raises if the property does not exist.
    if settings.names is not None:
        graph.text(settings.names)
    targets = read_targets(graph, settings.targets)
    labels = settings.labels
    class_relation = None
    if settings.class_relation is not None:
        class_relation = ClassRelation.from_graph(
            graph, edge_type, settings.class_relation, targets, settings.names
        )
        labels = class_relation.labels
    missing = "" if class_relation and settings.missing is None else settings.missing
    if edits:
        labels = _apply_edits(graph, labels, edits)
    has_exact_classes = settings.exact_classes or bool(class_relation)
    training_labels = read_training_labels(graph, labels, missing, has_exact_classes)
    node_count, class_count = len(graph.nodes), len(training_labels.classes)
    probability_bytes = np.dtype(np.float64).itemsize * node_count * class_count
    check_memory(probability_bytes, node_count, class_count)
    features = None
    fitted_types = {}
    if settings.features is not None:
        extractor = FeatureExtractor(
            graph,
            LabelSet(training_labels.nodes, training_labels.label_matrix, training_labels.classes),
            settings.parse_options,
            _get_declared_types(settings),
            previous_types,
        )
        features = extractor.extract_features(settings.features, settings.request.label)
        fitted_types = extractor.fitted_types
    if relation_weights is not None and edge_type is None and knn is None:
        raise InputError(
            f"{format_parameter('relation_weights')} needs {format_parameter('edge_type')}, the "
            "edge property with the relations, which is not set."
        )
    if weight is not None:
        graph.edge_column(weight)
    walk_graph = graph
    if class_relation:
        walk_graph = _remove_edges(graph, class_relation.edges, (weight, edge_type))
    attributed_graph = build_attributed_graph(
        walk_graph, weight, settings.default_weight, settings.direction, edge_type, features
    )
    audit_marks = read_audit_marks(graph, settings.audit_property)
    split_keys = _read_split_keys(graph, settings, training_labels)
    attributed_graph = replace(attributed_graph, targets=targets, split_keys=split_keys)
    if knn is not None:
        attributed_graph = _add_neighbor_edges(
            attributed_graph, knn, training_labels, settings.parse_options
        )
    if relation_weights is not None:
        attributed_graph = attributed_graph.with_relation_weights(relation_weights)
    problem = Problem(
        graph,
        attributed_graph,
        training_labels,
        weight,
        settings,
        read_seconds,
        class_relation,
        edits=edits,
        fitted_types=fitted_types,
        audit_marks=audit_marks,
    )
    return problem.with_labels(training_labels, audit_edits)


def _get_declared_types(settings: Settings) -> Mapping[str, str]:
    """`feature_types`, extended so that `features=True` omits the audit property."""
    declared_types = dict(settings.feature_types or {})
    if settings.features is True and settings.audit_property is not None:
        declared_types[settings.audit_property] = "ignore"
    return declared_types


def _read_split_keys(graph: Graph, settings: Settings, labels: TrainingLabels) -> SplitKeys | None:
    if settings.time is not None:
        return SplitKeys.from_times(graph, settings.time, labels.nodes, settings.parse_options)
    return None if settings.group is None else SplitKeys.from_groups(graph, settings.group)


def remove_leaks(problem: Problem) -> Problem:
    """`problem` with the edges and feature values that leak its current labels masked."""
    if problem.settings.keep_leaks:
        return problem
    unfiltered_graph = problem.unfiltered_graph or problem.attributed_graph
    attributed_graph, leaks = remove_leaking_inputs(
        unfiltered_graph,
        problem.training_labels,
        problem.settings.relation_weights or (),
        problem.class_relation.nodes.values() if problem.class_relation else (),
        problem.audit_labels.nodes if problem.audit_labels else np.empty(0, np.intp),
    )
    if problem.leaks and problem.unfiltered_graph is None:  # The earlier leaks were not saved.
        return replace(problem, attributed_graph=attributed_graph, leaks=problem.leaks + leaks)
    if have_equal_inputs(attributed_graph, problem.attributed_graph):
        attributed_graph = problem.attributed_graph  # It has the cached matrices.
    return replace(
        problem,
        attributed_graph=attributed_graph,
        leaks=leaks,
        unfiltered_graph=None if attributed_graph is unfiltered_graph else unfiltered_graph,
    )


def _apply_edits(
    graph: Graph, labels: str | Mapping[Any, Any], edits: Mapping[int, Any]
) -> dict[Any, Any]:
    """The labels by node, overridden by `edits`, whose keys are node indices."""
    if isinstance(labels, str):
        labels_by_index = dict(enumerate(read_input_labels(graph, labels)))
    else:
        indices = graph.positions(list(labels.keys())).tolist()
        labels_by_index = dict(zip(indices, dict(labels).values(), strict=True))
    return {graph.nodes[index]: label for index, label in (labels_by_index | dict(edits)).items()}


def _remove_edges(graph: Graph, edges: NDArray[np.bool_], names: Iterable[str | None]) -> Graph:
    """A copy of `graph` without the edges in the mask `edges`, with edge properties `names`."""
    is_retained = ~edges
    columns = {name: graph.edge_column(name) for name in names if name is not None}
    subgraph = Graph(
        graph.nodes,
        graph.sources[is_retained],
        graph.targets[is_retained],
        directed=graph.directed if graph.two_way is None else ~graph.two_way[is_retained],
        edge_columns={
            name: column[is_retained]
            if isinstance(column, np.ndarray)
            else list(compress(column, is_retained))
            for name, column in columns.items()
        },
        default_weight=graph.default_weight,
    )
    subgraph.columns = graph.columns
    return subgraph


def _add_neighbor_edges(
    attributed_graph: AttributedGraph,
    knn: KNN,
    training_labels: TrainingLabels,
    options: ParseOptions,
) -> AttributedGraph:
    graph = attributed_graph.get_local_graph(format_parameter("knn"))
    report_progress("finding neighbours", 0.0)
    graph = add_knn_edges(
        graph,
        knn,
        training_labels.nodes,
        attributed_graph.weights,
        attributed_graph.edge_type,
        options,
    )
    return replace(
        attributed_graph,
        graph=graph,
        weights=read_edge_weights(graph, "weight"),
        edge_type=EDGE_TYPE,
    )


def _read_graph(source: object, request: Request) -> Graph:
    if request.nodes is None and (isinstance(source, Graph) or sparse.issparse(source)):
        return (source if isinstance(source, Graph) else Graph.from_matrix(source)).for_run(request)
    # Only the adapter that takes paths can join a node table to the edges.
    adapter = adapter_for(source if request.nodes is None else "")
    return _read_graph(adapter.read(source, request), replace(request, nodes=None))
