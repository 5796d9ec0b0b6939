"""The schema of a saved run, which `docs/saved-runs.md` describes.

Every record id and field id is a literal string here, so a class or an attribute can be renamed
without changing a file. To change an id or its meaning, raise `FORMAT_VERSION` and add a migration.
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from gssl_graph.feature_extraction.features import FeatureBlock, Features
from gssl_graph.feature_extraction.types import FeatureType
from gssl_graph.feature_extraction.vectors import get_feature_names
from gssl_graph.fitted_run import FittedRun, Info
from gssl_graph.graph import Graph
from gssl_graph.loading import Problem
from gssl_graph.methods import PGP, Auto, Learned, Model, Rendezvous
from gssl_graph.methods.auto.model import MODEL_VERSION
from gssl_graph.persistence.archive import Record
from gssl_graph.persistence.field_types import (
    ANY,
    BOOLEAN,
    COUNT,
    NUMBER,
    STRING,
    MappingType,
    OptionalType,
    RecordType,
    TupleType,
    UnionType,
    build_choice_type,
    get_record_fields,
)
from gssl_graph.persistence.model_schema import MODEL, check_loaded_model
from gssl_graph.persistence.validation import (
    check_consistency,
    check_loaded_problem,
    check_loaded_run,
)
from gssl_graph.points import KNN
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.split_keys import SplitKeys
from gssl_graph.problem.targets import ClassRelation
from gssl_graph.settings import DEFAULT_WEIGHT, Settings

FORMAT_VERSION = 3
_OMITTED_DATA = np.empty((0, 0))
"""Replaces `features` or `knn` vectors that were passed as data. Their encoded form is saved."""

_OPTIONAL_STRING = OptionalType(STRING)
_LABELS = RecordType(
    "labels",
    TrainingLabels,
    {
        "nodes": ("nodes", ANY),
        "classes": ("classes", TupleType(ANY)),
        "label_matrix": ("label_matrix", ANY),
        "multi_label": ("multi_label", BOOLEAN),
    },
)
_SPLIT_KEYS = OptionalType(
    RecordType(
        "split_keys",
        SplitKeys,
        {
            "parameter": ("parameter", build_choice_type("time", "group")),
            "property": ("property_name", STRING),
            "values": ("values", ANY),
            "uncertainties": ("uncertainties", ANY),
        },
    )
)
_CLASS_RELATION = OptionalType(
    RecordType(
        "class_relation",
        ClassRelation,
        {
            "name": ("name", ANY),
            "edge_mask": ("edges", ANY),
            "labels": ("labels", ANY),
            "class_nodes": ("nodes", MappingType(COUNT)),
        },
    )
)
_FEATURE_BLOCK = RecordType(
    "feature_block",
    FeatureBlock,
    {
        "property": ("name", ANY),
        "feature_type": ("feature_type", STRING),
        "numeric_values": ("numeric_values", ANY),
        "counts": ("counts", ANY),
        "terms": ("terms", ANY),
        "is_ngram": ("is_ngram", BOOLEAN),
        "is_binned": ("is_binned", BOOLEAN),
    },
)
_FEATURES = OptionalType(
    RecordType(
        "features",
        Features,
        {
            "blocks": ("blocks", TupleType(_FEATURE_BLOCK)),
            "descriptions": ("descriptions", MappingType(STRING)),
        },
    )
)
_FEATURE_TYPES = MappingType(
    RecordType(
        "feature_type",
        FeatureType,
        {
            "text_type": ("text_type", _OPTIONAL_STRING),
            "list_type": ("list_type", _OPTIONAL_STRING),
            "decimal": ("decimal", _OPTIONAL_STRING),
            "date_order": ("date_order", _OPTIONAL_STRING),
            "is_code": ("is_code", BOOLEAN),
            "encodes_absence": ("encodes_absence", BOOLEAN),
        },
    )
)
# The constructors of the public classes validate their own arguments.
_METHOD = UnionType(
    RecordType("auto", Auto, {"seed": ("seed", ANY), "learn_relations": ("learn_relations", ANY)}),
    RecordType("pgp", PGP, {"alpha": ("alpha", ANY), "prior": ("prior", ANY)}),
    RecordType("rendezvous", Rendezvous, {}),
)
_KNN = OptionalType(
    RecordType(
        "knn",
        KNN,
        {
            "vectors": ("vectors", ANY),
            "k": ("k", ANY),
            "metric": ("metric", ANY),
            "recipe": ("recipe", ANY),
            "keep_edges": ("keep_edges", ANY),
        },
    )
)
_MODEL_SUMMARY = RecordType(
    "model_summary",
    Learned,
    {
        "sample_count": ("examples", COUNT),
        "signal_weights": ("signal_weights", MappingType(NUMBER)),
        "relation_weights": ("relation_weights", MappingType(NUMBER)),
        "class_compatibilities": ("class_links", MappingType(NUMBER)),
        "source_importances": ("sources", MappingType(NUMBER)),
        "feature_descriptions": ("properties", MappingType(STRING)),
        "tree_count": ("trees", COUNT),
        "unavailable_signals": ("left_out", TupleType(STRING)),
        "fallback_fraction": ("untested", NUMBER),
    },
)
_INFO = RecordType(
    "info",
    Info,
    {
        "method": ("method", _METHOD),
        "direction": ("direction", STRING),
        "weight_property": ("weight", _OPTIONAL_STRING),
        "tol": ("tol", NUMBER),
        "error_bound": ("error_bound", NUMBER),
        "solver": ("solver", STRING),
        "iteration_count": ("iterations", COUNT),
        "timings": ("timings", MappingType(NUMBER)),
        "model_summary": ("learned", OptionalType(_MODEL_SUMMARY)),
        "leaks": ("leaks", TupleType(ANY)),
    },
)


class UnknownSettingError(Exception):
    """The run has a setting that a later release added. The argument is its name."""


def encode_run(run: FittedRun) -> Record:
    problem, attributed_graph = run.problem, run.problem.attributed_graph
    graph, walk_graph = problem.graph, attributed_graph.get_local_graph("save")
    if walk_graph is graph:
        edges, walk_edges = _encode_edges(graph, attributed_graph.edge_type), None
    else:
        edges = _encode_edges(graph, None)
        walk_edges = _encode_edges(walk_graph, attributed_graph.edge_type)
    unfiltered = problem.unfiltered_graph
    return Record(
        "run",
        {
            "nodes": _encode_nodes(problem),
            "edges": edges,
            "walk_edges": walk_edges,
            "direction": attributed_graph.direction,
            "edge_type_property": attributed_graph.edge_type,
            "weight_property": problem.weight,
            "has_relation_weights": attributed_graph.has_relation_weights,
            "target_mask": attributed_graph.targets,
            "inputs": _encode_inputs(attributed_graph),
            "unfiltered_inputs": None if unfiltered is None else _encode_inputs(unfiltered),
            "leaks": problem.leaks,
            "feature_types": _FEATURE_TYPES.encode_value(problem.fitted_types),
            "labels": _LABELS.encode_value(problem.training_labels),
            "label_edits": problem.edits,
            "audit_labels": OptionalType(_LABELS).encode_value(problem.audit_labels),
            "audit_marks": problem.audit_marks.tolist(),
            "audit_edits": problem.audit_edits,
            "split_keys": _SPLIT_KEYS.encode_value(attributed_graph.split_keys),
            "class_relation": _CLASS_RELATION.encode_value(problem.class_relation),
            "settings": _encode_settings(problem.settings),
            "probabilities": run.predicted_probabilities,
            "fallback_weights": run.untested,
            "info": _INFO.encode_value(run.info),
            "model_version": None if run.fitted_model is None else MODEL_VERSION,
            "model": OptionalType(MODEL).encode_value(run.fitted_model),
        },
    )


def decode_run(record: Record) -> FittedRun:
    """Raise `ValueError`, or another built-in exception, if `record` is not a consistent run."""
    stored = get_record_fields(record, "run")
    problem, info = _decode_problem(stored), _INFO.decode_value(stored["info"])
    model: Model | None = None
    if stored["model_version"] == MODEL_VERSION:
        model = MODEL.decode_value(stored["model"])
    check_loaded_problem(problem)
    run = FittedRun(problem, stored["probabilities"], info, model, stored["fallback_weights"])
    check_loaded_run(run)
    if model:
        check_loaded_model(model, problem.training_labels)
    return run


def _decode_problem(stored: Mapping[str, Any]) -> Problem:
    settings = _decode_settings(stored["settings"])
    graph = _decode_graph(stored, settings)
    walk_graph = graph
    if stored["walk_edges"] is not None:
        walk_graph = Graph(graph.nodes, **_decode_edges(stored["walk_edges"]))

    def decode_attributed_graph(inputs_record: Record) -> AttributedGraph:
        inputs = get_record_fields(inputs_record, "inputs")
        return AttributedGraph(
            walk_graph,
            weights=inputs["edge_weights"],
            direction=stored["direction"],
            edge_type=stored["edge_type_property"],
            features=_FEATURES.decode_value(inputs["features"]),
            has_relation_weights=BOOLEAN.decode_value(stored["has_relation_weights"]),
            targets=stored["target_mask"],
            split_keys=_SPLIT_KEYS.decode_value(stored["split_keys"]),
        )

    unfiltered = stored["unfiltered_inputs"]
    return Problem(
        graph=graph,
        attributed_graph=decode_attributed_graph(stored["inputs"]),
        training_labels=_LABELS.decode_value(stored["labels"]),
        weight=stored["weight_property"],
        settings=settings,
        read_seconds=0.0,
        class_relation=_CLASS_RELATION.decode_value(stored["class_relation"]),
        leaks=stored["leaks"],
        edits=stored["label_edits"],
        unfiltered_graph=None if unfiltered is None else decode_attributed_graph(unfiltered),
        fitted_types=_FEATURE_TYPES.decode_value(stored["feature_types"]),
        audit_labels=OptionalType(_LABELS).decode_value(stored["audit_labels"]),
        audit_marks=np.array(list(map(COUNT.decode_value, stored["audit_marks"])), np.intp),
        audit_edits=MappingType(BOOLEAN).decode_value(stored["audit_edits"]),
    )


def _encode_nodes(problem: Problem) -> Record:
    graph, names = problem.graph, None
    if problem.settings.names is not None:
        names = list(map(problem.get_node_name, range(len(graph.nodes))))
    origin = graph.origin if isinstance(graph.origin, str) else getattr(graph.origin, "saved", None)
    return Record(
        "nodes", {"ids": graph.nodes, "aliases": graph.aliases, "names": names, "origin": origin}
    )


def _decode_graph(stored: Mapping[str, Any], settings: Settings) -> Graph:
    nodes = get_record_fields(stored["nodes"], "nodes")
    node_ids, aliases = nodes["ids"], nodes["aliases"]
    # `node_ids` can be a range of any length, so check it before anything is allocated for it.
    check_consistency(len(node_ids) == len(stored["probabilities"]), "probabilities")
    if aliases is not None and settings.by != "name" and node_ids == list(range(len(node_ids))):
        node_ids = range(len(node_ids))  # `keyed_by` detects ambiguous keys only in a range.
    graph = Graph(
        node_ids,
        **_decode_edges(stored["edges"]),
        columns={} if settings.names is None else {settings.names: nodes["names"]},
        aliases=aliases,
        origin=_OPTIONAL_STRING.decode_value(nodes["origin"]),
    )
    return graph.keyed_by(settings.by)


def _encode_edges(graph: Graph, edge_type: str | None) -> Record:
    return Record(
        "edges",
        {
            "sources": graph.sources,
            "targets": graph.targets,
            "directed": graph.directed if graph.two_way is None else ~graph.two_way,
            "properties": {} if edge_type is None else {edge_type: graph.edge_column(edge_type)},
            "relation_property": graph.relation,
        },
    )


def _decode_edges(record: Record) -> dict[str, Any]:
    """Return keyword arguments for `Graph`."""
    edges = get_record_fields(record, "edges")
    return {
        "sources": edges["sources"],
        "targets": edges["targets"],
        "directed": edges["directed"],
        "edge_columns": edges["properties"],
        "relation": edges["relation_property"],
    }


def _encode_inputs(graph: AttributedGraph) -> Record:
    features = _FEATURES.encode_value(graph.features)
    return Record("inputs", {"edge_weights": graph.weights, "features": features})


def _list_setting_names() -> list[str]:
    """The field ids of the "settings" record: the keywords of `classify`, which are public."""
    return [field.name for field in fields(Settings) if field.init]


def _encode_settings(settings: Settings) -> Record:
    stored = {name: getattr(settings, name) for name in _list_setting_names()}
    if settings.weight is DEFAULT_WEIGHT:  # Unlike an explicit "weight", it may be absent.
        del stored["weight"]
    # The run holds the labels, node properties and vectors that were passed as data.
    stored["labels"] = settings.labels if isinstance(settings.labels, str) else {}
    stored["nodes"] = None
    stored["features"] = _omit_data(settings.features)
    knn = settings.chosen_knn
    stored["knn"] = _KNN.encode_value(knn and replace(knn, vectors=_omit_data(knn.vectors)))
    if not (settings.targets is None or isinstance(settings.targets, Mapping)):
        stored["targets"] = list(settings.targets)
    stored["method"] = _encode_method_setting(settings.method)
    return Record("settings", stored)


def _decode_settings(record: Record) -> Settings:
    """A setting that `record` lacks has its default value."""
    arguments = dict(get_record_fields(record, "settings"))
    if unknown_names := arguments.keys() - _list_setting_names():
        raise UnknownSettingError(min(unknown_names))
    arguments["knn"] = _KNN.decode_value(arguments["knn"])
    arguments["method"] = _decode_method_setting(arguments["method"])
    return Settings(**arguments)


def _omit_data(source: object) -> object:
    """Return `source` if it selects properties by name, and a placeholder if it is data."""
    if source is None or source is True or get_feature_names(source):
        return source
    return _OMITTED_DATA


def _encode_method_setting(method: Any) -> Any:
    if isinstance(method, list | tuple):
        return list(map(_encode_method_setting, method))
    return method if isinstance(method, str) else _METHOD.encode_value(method)


def _decode_method_setting(stored: Any) -> Any:
    if isinstance(stored, list | tuple):
        return list(map(_decode_method_setting, stored))
    return stored if isinstance(stored, str) else _METHOD.decode_value(stored)
