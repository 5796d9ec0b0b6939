"""The Neo4j adapter. The core imports it on the first call that is given a `Neo4jGraph`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

from gssl_graph import Columns, Graph, GsslError, InputError, Request, format_parameter
from gssl_neo4j.class_names import read_class_names
from gssl_neo4j.feature_columns import plan_feature_columns
from gssl_neo4j.graph import CLASS_COLUMN, Neo4jGraph, resolve_label_source
from gssl_neo4j.identity import (
    SAVED_ORIGIN_PREFIX,
    FingerprintSnapshot,
    build_content_expression,
    build_values_expression,
    compute_edge_checksums,
)
from gssl_neo4j.matching import match_result_nodes
from gssl_neo4j.nodes import build_property_expression, is_element_id, read_nodes
from gssl_neo4j.permission import check_no_watch_conflict
from gssl_neo4j.relationships import (
    RELATION_COLUMN,
    read_relationship_property_names,
    read_relationships,
)
from gssl_neo4j.selection import Selection
from gssl_neo4j.temporal import convert_zones_to_utc
from gssl_neo4j.writing import ResultWriter

__all__ = ["read", "write"]


def read(graph_source: Neo4jGraph, request: Request, /) -> Graph:
    """Read the selected nodes and the relationships among them."""
    selection = Selection(graph_source, request.class_relation)
    class_labels, requested_names = graph_source.class_labels, request.node_columns
    if request.class_relation is not None:
        resolve_label_source(None, class_labels, request.class_relation)
    _check_request_limits(selection, request)
    expressions = [
        build_property_expression(selection, name, class_labels) for name in requested_names
    ]
    needs_fingerprints = graph_source.key is None
    fingerprint_expressions = (
        [build_values_expression(expressions), build_content_expression(selection)]
        if needs_fingerprints
        else []
    )
    feature_expressions, result_names = (
        plan_feature_columns(selection, requested_names)
        if request.every_node_column
        else ({}, set())
    )
    nodes = read_nodes(
        selection, [*expressions, *feature_expressions.values(), *fingerprint_expressions]
    )
    columns = dict(zip(requested_names, nodes.columns, strict=False))
    if class_labels and columns:
        _check_class_labels(columns, list(class_labels))
    for name in requested_names:
        if all(value is None for value in columns.get(name, ())):
            if name not in request.optional:
                raise InputError.from_unknown_name(
                    "node property", name, selection.read_allowed_property_names()
                )
            columns.pop(name, None)
    columns.update(zip(feature_expressions, nodes.columns[len(requested_names) :], strict=False))

    edge_property_names = [
        name
        for name in graph_source.limits.relationship_properties.filter_names(request.edge_columns)
        if name in selection.property_names
    ]
    relationships = read_relationships(
        selection, nodes.ids, nodes.is_selected, edge_property_names, with_ids=needs_fingerprints
    )
    edge_columns = relationships.columns
    for name in request.edge_columns:
        if all(value is None for value in edge_columns.get(name, ())):
            if name not in request.optional:
                raise InputError.from_unknown_name(
                    "edge property", name, read_relationship_property_names(selection)
                )
            edge_columns.pop(name, None)

    origin = FingerprintSnapshot(
        graph_source.relationships, class_labels, requested_names, selection.class_type, nodes.ids
    )
    if needs_fingerprints:
        value_texts, contents = nodes.columns[-2:]
        checksums = compute_edge_checksums(selection, nodes.ids, relationships)
        origin = replace(
            origin, edge_checksums=checksums, value_texts=value_texts, contents=contents
        )
    return Graph(
        nodes.names,
        relationships.sources,
        relationships.targets,
        directed=True,
        columns={
            name: column if name == request.label else convert_zones_to_utc(column)
            for name, column in columns.items()
        },
        edge_columns=edge_columns,
        relation=RELATION_COLUMN,
        wanted=set(compress(nodes.names, nodes.is_target)) if graph_source.targets else None,
        class_names=(
            read_class_names(selection, nodes, relationships) if selection.class_type else None
        ),
        result_names=result_names,
        origin=origin,
    )


def _check_request_limits(selection: Selection, request: Request) -> None:
    """Raise `LimitError` if `request` needs a property that the limits exclude."""
    graph_source = selection.graph_source
    # Optional node columns distinguish labels from predictions, so existing ones are required.
    graph_source.limits.properties.check_names(
        name
        for name in request.node_columns
        if not (graph_source.class_labels and name == CLASS_COLUMN)
        and (name not in request.optional or name in selection.property_names)
    )
    graph_source.limits.relationship_properties.check_names(
        name for name in request.edge_columns if name not in request.optional
    )


def _check_class_labels(columns: Mapping[str, Collection[Any]], class_labels: list[str]) -> None:
    if CLASS_COLUMN not in columns:
        raise InputError(
            f"expected only one of {format_parameter('class_labels')} and "
            f"{format_parameter('labels')}; got {class_labels} and {next(iter(columns))!r}."
        )
    if not any(columns[CLASS_COLUMN]):
        raise InputError(
            f"no selected node has a label in {format_parameter('class_labels')}, {class_labels}. "
            f"Label at least one node, or extend {format_parameter('nodes')}."
        )


def _check_saved_run_keys(graph_source: Neo4jGraph, columns: Columns) -> None:
    """A loaded run has no fingerprints, so the nodes and class nodes to write must have keys."""
    class_rows = set(columns.class_edges.targets.tolist()) if columns.class_edges else ()
    nodes = columns.graph.nodes
    if graph_source.key is None or any(is_element_id(nodes[row]) for row in class_rows):
        raise InputError(
            "a saved run cannot be written by element id, because Neo4j reuses ids. Classify and "
            f"write with {format_parameter('key')} set to a unique property that the class nodes, "
            "if any, also have."
        )


def write(graph_source: Neo4jGraph, columns: Columns, /) -> None:
    """Set `columns` on the result's nodes, replacing an earlier result with the same prefix."""
    origin = columns.graph.origin
    class_type = origin.class_type if isinstance(origin, FingerprintSnapshot) else None
    if isinstance(origin, str) and origin.startswith(SAVED_ORIGIN_PREFIX):
        class_type = origin.removeprefix(SAVED_ORIGIN_PREFIX) or None
        _check_saved_run_keys(graph_source, columns)
    selection = Selection(graph_source, class_type)
    check_no_watch_conflict(selection, columns.prefix)
    writer = ResultWriter(selection, columns)
    summary = writer.write_nodes(match_result_nodes(selection, columns, columns.locate))
    if skipped_count := summary.skipped_node_count:
        raise GsslError(
            f"{skipped_count:,} of {skipped_count + summary.written_node_count:,} nodes were "
            "deleted during the write and were skipped; the others were written. Classify again."
        )
