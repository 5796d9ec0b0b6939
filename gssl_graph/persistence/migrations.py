"""Converts the content of an older format to the current one, as plain data.

This module imports no class that a run holds, so that a migration never changes with the code.
"""

from collections.abc import Callable, Mapping
from typing import Any

from gssl_graph.persistence.archive import Record

# By format 1's record id: the id in format 2, and the field ids that differ.
_FORMAT_1_RECORDS: dict[str, tuple[str, dict[str, str]]] = {
    "Known": ("labels", {"shares": "label_matrix", "multi": "multi_label"}),
    "ClassRelation": ("class_relation", {"edges": "edge_mask", "nodes": "class_nodes"}),
    "Features": ("features", {"parts": "blocks", "readings": "descriptions"}),
    "Feature": (
        "feature_block",
        {
            "name": "property",
            "kind": "feature_type",
            "numbers": "numeric_values",
            "fragments": "is_ngram",
            "ranges": "is_binned",
        },
    ),
    "Auto": ("auto", {}),
    "PGP": ("pgp", {}),
    "Rendezvous": ("rendezvous", {}),
    "KNN": ("knn", {}),
    "Info": (
        "info",
        {"weight": "weight_property", "iterations": "iteration_count", "learned": "model_summary"},
    ),
    "Learned": (
        "model_summary",
        {
            "examples": "sample_count",
            "class_links": "class_compatibilities",
            "sources": "source_importances",
            "properties": "feature_descriptions",
            "trees": "tree_count",
            "left_out": "unavailable_signals",
            "untested": "fallback_fraction",
        },
    ),
}


def migrate_content(content: Any, version: int) -> Any:
    """Convert `content` from format `version` to the current format."""
    while version in _MIGRATIONS:
        content = _MIGRATIONS[version](content)
        version += 1
    return content


def _migrate_format_1(content: Mapping[str, Any]) -> Record:
    """The model is dropped, since the estimator that fitted it no longer exists.

    The keys "unfiltered" and "fitted_types" were added after release 0.2.0.
    """
    network, problem, result = content["network"], content["problem"], content["result"]
    nodes = {
        "ids": content["nodes"],
        "aliases": content["aliases"],
        "names": content["names"],
        "origin": content.get("origin"),
    }
    settings = dict(content["settings"])
    for name in ("method", "knn"):
        settings[name] = _rename_ids(settings[name])
    walk_edges, unfiltered = content["walked"], content.get("unfiltered")
    return Record(
        "run",
        {
            "nodes": Record("nodes", nodes),
            "edges": _migrate_edges(content["edges"]),
            "walk_edges": None if walk_edges is None else _migrate_edges(walk_edges),
            "direction": network["direction"],
            "edge_type_property": network["edge_type"],
            "weight_property": problem["weight"],
            "has_relation_weights": network["weighed"],
            "target_mask": network["targets"],
            "inputs": _migrate_inputs(network),
            "unfiltered_inputs": None if unfiltered is None else _migrate_inputs(unfiltered),
            "leaks": problem["leaks"],
            "feature_types": _migrate_feature_types(content),
            "labels": _rename_ids(problem["known"]),
            "label_edits": problem["edits"],
            "class_relation": _rename_ids(problem["class_relation"]),
            "settings": Record("settings", settings),
            "probabilities": result["probabilities"],
            "fallback_weights": result["untested"],
            "info": _rename_ids(result["info"]),
            "model_version": None,
            "model": None,
        },
    )


def _rename_ids(value: Any) -> Any:
    """Give format 2's ids to a record or a sequence of records. Other values are unchanged."""
    if isinstance(value, list | tuple) and any(isinstance(item, Record) for item in value):
        return type(value)(map(_rename_ids, value))
    if not isinstance(value, Record):
        return value
    record_id, field_ids = _FORMAT_1_RECORDS[value.record_id]
    fields = {field_ids.get(key, key): _rename_ids(item) for key, item in value.fields.items()}
    return Record(record_id, fields)


def _migrate_edges(edges: Mapping[str, Any]) -> Record:
    return Record(
        "edges",
        {
            "sources": edges["sources"],
            "targets": edges["targets"],
            "directed": edges["directed"],
            "properties": edges["edge_columns"],
            "relation_property": edges["relation"],
        },
    )


def _migrate_inputs(inputs: Mapping[str, Any]) -> Record:
    features = _rename_ids(inputs["features"])
    return Record("inputs", {"edge_weights": inputs["weights"], "features": features})


def _migrate_feature_types(content: Mapping[str, Any]) -> dict[str, Record]:
    if "fitted_types" in content:
        stored_types = content["fitted_types"]
        return {name: Record("feature_type", fields) for name, fields in stored_types.items()}
    features = content["network"]["features"]
    descriptions = {} if features is None else features.fields["readings"]
    return {
        name: _infer_feature_type(description)
        for name, description in descriptions.items()
        if not description.startswith("left out")
    }


def _infer_feature_type(description: str) -> Record:
    """Release 0.2.0 stored only the name of each feature's type, such as "date" or "tags"."""
    is_list = description in ("tags", "vector")
    return Record(
        "feature_type",
        {
            "text_type": None if is_list else description,
            "list_type": description if is_list else None,
            "decimal": None,
            "date_order": None,
            "is_code": description in ("category", "text"),
            "encodes_absence": False,
        },
    )


def _migrate_format_2(content: Record) -> Record:
    """Format 2 has no audit, and its runs were fitted without `time` and `group`."""
    added: dict[str, Any] = {
        "audit_labels": None,
        "audit_marks": [],
        "audit_edits": {},
        "split_keys": None,
    }
    return Record(content.record_id, {**content.fields, **added})


_MIGRATIONS: dict[int, Callable[[Any], Any]] = {1: _migrate_format_1, 2: _migrate_format_2}
"""By format version: the function that converts its content to the next version."""
