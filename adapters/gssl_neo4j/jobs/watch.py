"""Change detection, check intervals and write tolerances for jobs with `watch: true`."""

import hashlib
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from gssl_graph import Auto, Graph, Ranking, Result, Settings, update
from gssl_neo4j.cypher import IS_PREDICTED_RELATIONSHIP
from gssl_neo4j.identity import FingerprintSnapshot
from gssl_neo4j.jobs.configuration import Configuration
from gssl_neo4j.jobs.properties import flatten_value
from gssl_neo4j.selection import Selection

_MIN_CHECK_INTERVAL_SECONDS = 2.0
_INTERVAL_PER_CHECK_SECOND = 9  # Limits the checks' duty cycle to 10%.
_AUTO_WRITE_TOLERANCE = 0.01
_MIN_SOLVER_TOLERANCE = 1e-9


def compute_check_interval(check_seconds: float) -> float:
    """Return the delay in seconds after a check that took `check_seconds`."""
    return max(_MIN_CHECK_INTERVAL_SECONDS, _INTERVAL_PER_CHECK_SECOND * check_seconds)


def tighten_tolerance(settings: Settings) -> Settings:
    """Reduce an exact method's `tol` to a tenth; the remainder becomes the write tolerance."""
    if isinstance(settings.chosen_method, Auto):
        return settings
    return replace(settings, tol=min(settings.tol, max(settings.tol / 10, _MIN_SOLVER_TOLERANCE)))


def compute_write_tolerance(result: Result | Ranking, tol: float) -> float:
    """Return the largest difference from the new value at which a stored value is not rewritten."""
    if isinstance(result, Ranking):
        return tol
    return _AUTO_WRITE_TOLERANCE if result.model else tol - result.info.error_bound


def update_result(result: Result, graph: Graph) -> Result:
    """Call `update`, treating a node that reuses the id of a deleted node as a new node."""
    old_origin, new_origin = result.graph.origin, graph.origin
    assert isinstance(old_origin, FingerprintSnapshot)
    assert isinstance(new_origin, FingerprintSnapshot)
    if old_origin.contents:
        fingerprints = {
            node: new_origin.get_fingerprint(row) for row, node in enumerate(graph.nodes)
        }
        old_graph = copy(result.graph)
        old_graph.nodes = [
            node
            if node in fingerprints and old_origin.is_same_node(row, *fingerprints[node])
            else (node, "deleted")
            for row, node in enumerate(result.nodes)
        ]
        problem = replace(result.problem, graph=old_graph)
        result = Result(
            problem, result.predicted_probabilities, result.info, result.model, result.untested
        )
    return update(result, graph=graph)


def compute_input_digest(graph: Graph, configuration: Configuration) -> str:
    """Return a SHA-256 digest of every input of a run: its settings and its graph."""
    inputs: list[Any] = [sorted(flatten_value("", configuration.get_effective_values()).items())]
    # Neo4j may list a node's relationships in another order after a run has written relationships.
    edge_order = np.lexsort((graph.targets, graph.sources))
    inputs += [graph.nodes, graph.sources[edge_order], graph.targets[edge_order]]
    for name, column in graph.columns.items():
        if any(value is not None for value in column):
            inputs += [name, column]
    inputs += [np.asarray(column)[edge_order] for column in graph.edge_columns.values()]
    if graph.wanted is not None:
        inputs.append([node in graph.wanted for node in graph.nodes])
    if graph.class_names is not None:
        inputs.append(graph.class_names)
    hasher = hashlib.sha256()
    for value in inputs:
        if isinstance(value, np.ndarray):
            value = value.tolist() if value.dtype == object else value.tobytes()
        hasher.update(value if isinstance(value, bytes) else ascii(value).encode())
    return hasher.hexdigest()


def compute_fingerprint(
    selection: Selection, input_digest: str, configuration: Configuration
) -> str:
    """Hash `input_digest` with a checksum of the stored results.

    The checksum changes if the data is reloaded or another client modifies the results.
    """

    def format_property(suffix: str) -> str:
        return selection.names.format_property("n", f"{configuration.prefix}_{suffix}")

    if configuration.is_ranking:
        grouping_key = "null"
        summed_property, counted_property = format_property("score"), format_property("rank")
    else:
        grouping_key = format_property("label")
        summed_property, counted_property = format_property("confidence"), format_property("known")
    edge_count = "0"
    if selection.class_type is not None:
        type_prefix = selection.names.add_parameter(f"{configuration.prefix}_")
        edge_count = (
            f"COUNT {{ (n)-[r]->() WHERE type(r) STARTS WITH {type_prefix} "
            f"AND {IS_PREDICTED_RELATIONSHIP} }}"
        )
    (checksum,) = selection.run_read_query(
        f"MATCH (n) WHERE {selection.node_predicate} WITH toStringOrNull({grouping_key}) AS label, "
        f"count({counted_property}) AS nodes, "
        f"sum(round(1e6 * toFloatOrNull({summed_property}))) AS total, sum({edge_count}) AS edges "
        "ORDER BY label RETURN collect([label, nodes, total, edges])"
    )
    return hashlib.sha256(ascii([input_digest, checksum]).encode()).hexdigest()
