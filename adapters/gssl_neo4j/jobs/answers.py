"""The results of the queries on a run, such as `suggest`, encoded as properties of a job node.

The rows are stored under `answer` as one list per column, with element ids for nodes. Neo4j cannot
store null in a list, so the empty string encodes it. Rows of deleted nodes are omitted.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from gssl_graph import Ranking, Result, explain, suspects
from gssl_neo4j.classes import encode_class_list, format_class_keys
from gssl_neo4j.lookup import read_element_ids
from gssl_neo4j.selection import Selection

_MAX_INFLUENCE_ROWS = 50


def encode_suggestions(
    selection: Selection, result: Result, nodes: list[Hashable]
) -> dict[str, Any]:
    ids = read_element_ids(selection, result.graph, nodes)
    existing_nodes = [node for node in nodes if node in ids]
    class_indices = result.winners[result.graph.positions(existing_nodes)].tolist()
    return {
        "answer": _build_node_columns(result, ids, existing_nodes),
        # Classes are stored by index, with -1 for an unreached node, because a list of numeric
        # classes cannot contain "".
        "predicted": {
            "classes": encode_class_list(list(result.classes)),
            "positions": class_indices,
        },
    }


def encode_audit_nodes(
    selection: Selection, result: Result, nodes: list[Hashable]
) -> dict[str, Any]:
    """Encode `nodes` without their predictions, which would bias the person who labels them."""
    ids = read_element_ids(selection, result.graph, nodes)
    return {"answer": _build_node_columns(result, ids, [node for node in nodes if node in ids])}


def encode_suspects(selection: Selection, result: Result) -> dict[str, Any]:
    suggested_classes = suspects(result)
    ids = read_element_ids(selection, result.graph, suggested_classes)
    nodes = [node for node in suggested_classes if node in ids]
    return {
        "answer": {
            **_build_node_columns(result, ids, nodes),
            "knownClass": _build_class_column(result, (result.get_label(node) for node in nodes)),
            "suggestedClass": _build_class_column(result, map(suggested_classes.get, nodes)),
        }
    }


def encode_explanation(
    selection: Selection, result: Result | Ranking, node: Hashable, include_influences: bool
) -> dict[str, Any]:
    """Encode the explanation of `node`. `include_influences` costs a solve of the whole graph."""
    explanation = explain(result, node)
    rows = [
        (influence, class_name, share)
        for influence in (explanation.influences if include_influences else ())
        for class_name, share in influence.by_class.items()
        if share
    ]
    rows = sorted(rows, key=lambda row: -row[2])[:_MAX_INFLUENCE_ROWS]
    attributions = explanation.parts
    attributed_nodes = [attribution.node for attribution in attributions]
    referenced_nodes = [path_node for influence, _, _ in rows for path_node in influence.path]
    referenced_nodes += [attributed for attributed in attributed_nodes if attributed is not None]
    ids = read_element_ids(selection, result.problem.graph, referenced_nodes)
    rows = [row for row in rows if all(path_node in ids for path_node in row[0].path)]
    influences = [influence for influence, _, _ in rows]

    classes = list(result.problem.training_labels.classes)
    class_keys = dict(zip(classes, format_class_keys(classes), strict=True))
    if isinstance(result, Ranking):
        class_keys = {True: "true"}

    def encode_class_map(values: Mapping[Any, float]) -> dict[str, float]:
        return {class_keys[class_name]: value for class_name, value in values.items()}

    probabilities = explanation.probabilities
    walk_probabilities = {
        class_name: explanation.walk_probabilities.get(class_name, 0.0)
        for class_name in (probabilities if include_influences else ())
    }
    learned_changes = {
        class_name: probabilities[class_name] - walk_probability
        for class_name, walk_probability in walk_probabilities.items()
    }
    return {
        "answer": {
            **_build_node_columns(result, ids, [influence.node for influence in influences]),
            "knownClass": _build_class_column(result, (class_name for _, class_name, _ in rows)),
            "share": [share for _, _, share in rows],
        },
        "paths": {
            row_index: {
                "nodes": [ids[path_node] for path_node in influence.path],
                "relationshipTypes": [
                    "" if relation is None else str(relation) for relation in influence.relations
                ],
            }
            for row_index, influence in enumerate(influences)
        },
        "parts": {
            **_build_node_columns(result, ids, attributed_nodes),
            "source": [attribution.source for attribution in attributions],
            "detail": [attribution.detail or "" for attribution in attributions],
        },
        "explanation": {
            "predictedProbabilities": encode_class_map(probabilities),
            "walkProbabilities": encode_class_map(walk_probabilities),
            "learnedChange": encode_class_map(learned_changes),
            "scores": encode_class_map(explanation.scores),
            "classes": list(class_keys.values()),
            "partScores": [
                float(attribution.by_class[class_name])
                for attribution in attributions
                for class_name in class_keys
            ],
        },
    }


def _build_node_columns(
    result: Result | Ranking, ids: Mapping[Hashable, str], nodes: Sequence[Hashable | None]
) -> dict[str, list[str]]:
    return {
        "node": [ids.get(node, "") for node in nodes],
        "name": ["" if node is None else result.name(node) or "" for node in nodes],
    }


def _build_class_column(result: Result | Ranking, labels: Iterable[Any]) -> list[Any]:
    """Return `labels` as a list that Neo4j can store.

    Such a list is flat and has one element type, so classes of mixed types and sets of classes are
    converted to strings.
    """
    classes = list(result.problem.training_labels.classes)
    stored_values = dict(zip(classes, encode_class_list(classes), strict=True))
    return [
        ", ".join(sorted(str(stored_values[class_name]) for class_name in label))
        if isinstance(label, frozenset)
        else stored_values[label]
        for label in labels
    ]
