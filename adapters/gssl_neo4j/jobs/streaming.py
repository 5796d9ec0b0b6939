"""The output of mode `stream`: `:GsslRows` nodes, each with a batch of rows for the procedure."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gssl_graph import Columns, Ranking, Result
from gssl_neo4j.batches import run_in_batches
from gssl_neo4j.classes import encode_class, format_class_keys, get_stored_classes
from gssl_neo4j.jobs.job import Job
from gssl_neo4j.jobs.properties import flatten_value
from gssl_neo4j.matching import MatchedNodes, RowIndices, match_result_nodes, process_matched_nodes
from gssl_neo4j.selection import Selection
from gssl_neo4j.temporal import build_property_update

_MAX_VALUES_PER_BATCH = 100_000
_OVERHEAD_VALUES_PER_ROW = 5  # An allowance for the node's id, row index and name.

type _BatchEncoder = Callable[[RowIndices], dict[str, Any]]
"""Returns the properties of the `:GsslRows` node for the given row indices."""


def store_rows(job: Job, selection: Selection, result: Result | Ranking, columns: Columns) -> None:
    """Store `columns` as `:GsslRows` nodes that have the job's token."""
    if isinstance(result, Ranking):
        encode_batch = _create_ranking_encoder(columns)
    else:
        encode_batch = _create_prediction_encoder(result, columns)
    query = (
        "WITH n, i ORDER BY i WITH collect(elementId(n)) AS nodes, collect(i) AS rows "
        "CREATE (r:GsslRows {createdAt: datetime(), nodes: nodes, rows: rows})"
    )

    def store_batch(matches: MatchedNodes, batch: slice) -> RowIndices:
        rows = matches.rows[batch]
        values = encode_batch(rows) | {"token": job.token}
        if result.problem.settings.names is not None:
            values["names"] = [result.name(result.nodes[row]) or "" for row in rows.tolist()]
        update_clause, parameters = build_property_update("r", values)
        (stored_indices,) = selection.run_write_query(
            f"{matches.match_clause} {query} {update_clause} RETURN rows",
            job.fence_transaction,
            **matches.get_batch_parameters(batch),
            **parameters,
        )
        return np.asarray(rows[stored_indices])

    def store_batches(matches: MatchedNodes) -> list[RowIndices]:
        values_per_row = _OVERHEAD_VALUES_PER_ROW + len(columns.values)
        batch_size = max(1, _MAX_VALUES_PER_BATCH // values_per_row)
        return run_in_batches(partial(store_batch, matches), len(matches.rows), batch_size)

    matches = match_result_nodes(selection, replace(columns, class_edges=None))
    if isinstance(result, Ranking):
        matches = matches.sort_by_column(columns.values[f"{columns.prefix}_rank"])
    process_matched_nodes(selection, columns.graph, matches, store_batches)
    job.update_properties({"output.rows": job.token})


def _create_ranking_encoder(columns: Columns) -> _BatchEncoder:
    scores, ranks = columns.values.values()

    def encode_batch(rows: RowIndices) -> dict[str, Any]:
        return {
            "part": int(ranks[rows[0]]),
            "scores": scores[rows].tolist(),
            "ranks": ranks[rows].tolist(),
        }

    return encode_batch


def _create_prediction_encoder(result: Result, columns: Columns) -> _BatchEncoder:
    labels, confidence, *other_columns = columns.values.values()
    probability_columns = [column for column in other_columns if column.dtype != object]
    classes = get_stored_classes(columns)
    class_indices = {label: index for index, label in enumerate(classes)}
    is_labeled = np.zeros(len(result.nodes), dtype=bool)
    is_labeled[result.graph.positions(result.known)] = True
    # A stored list has one element type, so each class is a separate property, `class.<index>`.
    header = flatten_value("class", dict(enumerate(map(encode_class, classes.values()))))
    header["keys"] = format_class_keys(list(classes)) if probability_columns else []

    def encode_batch(rows: RowIndices) -> dict[str, Any]:
        probabilities = np.transpose([column[rows] for column in probability_columns])
        return header | {
            "part": int(rows[0]),
            "classes": [class_indices.get(label, -1) for label in labels[rows]],
            "confidence": confidence[rows].tolist(),
            "known": is_labeled[rows].tolist(),
            "probabilities": probabilities.ravel().tolist(),
        }

    return encode_batch
