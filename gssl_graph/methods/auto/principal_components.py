"""The features' principal components, by a randomized SVD that is stable under updates."""

import zlib

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from gssl_graph.feature_extraction.features import FeatureBlock
from gssl_graph.methods.arrays import Float32Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.feature_matrices import (
    FeatureMatrix,
    build_feature_matrix,
    count_dense_columns,
    list_column_blocks,
    locate_columns,
)
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.node_order import sample_nodes
from gssl_graph.utils.cache import cached
from gssl_graph.utils.progress import poll_progress

_POWER_ITERATION_COUNT = 2
_SEED_TABLE_SIZE = 4096


@cached
def compute_principal_components(graph: AttributedGraph) -> FeatureMatrix:
    """The centered feature matrix, projected on few enough axes to average it over the edges."""
    values, is_present = build_feature_matrix(graph, None)
    if (projection := compute_projection(graph)) is not None:
        values = values @ projection
    values = values.toarray() if sparse.issparse(values) else values
    means = values.mean(axis=0, where=is_present[:, None], dtype=float).astype(np.float32)
    return FeatureMatrix((values - means) * is_present[:, None], is_present)


def compute_projection(graph: AttributedGraph) -> Float32Array | None:
    """The principal axes of the feature matrix, as columns; None if it is narrow already."""
    values, is_present = build_feature_matrix(graph, None)
    axis_count, width = count_dense_columns(graph.node_count), values.shape[1]
    if width <= axis_count:
        return None
    sample = values[np.sort(sample_nodes(graph, is_present, hp.MAX_TRAINING_ROWS))]
    frequencies = (
        np.bincount(sample.indices, minlength=width) if sparse.issparse(sample) else np.ones(width)
    )
    frequencies[_find_high_cardinality_columns(graph, axis_count)] = 0
    cutoff = np.sort(frequencies)[: -hp.MAX_PROJECTED_COLUMNS].max(initial=0)
    columns = np.flatnonzero(frequencies > cutoff)
    projection = np.zeros((width, min(axis_count, len(columns))), np.float32)
    if len(columns) <= axis_count:
        projection[columns, np.arange(len(columns))] = 1
        return projection
    sample, axes = sample[:, columns], _seed_axes(graph, columns, axis_count)
    for _ in range(_POWER_ITERATION_COUNT):
        poll_progress()
        axes = linalg.qr(sample.T @ (sample @ axes), mode="economic", check_finite=False)[0]
    projection[columns] = axes
    return projection


def _seed_axes(graph: AttributedGraph, columns: NDArray[np.intp], axis_count: int) -> Float32Array:
    """A random row per column that depends on its name alone, so a new word moves no other."""
    names = (
        (block.name, _name_column(block, index)) for block, index in locate_columns(graph, columns)
    )
    hashes = np.array([zlib.crc32(repr(name).encode()) for name in names])
    tables = np.random.default_rng(0).standard_normal((2, _SEED_TABLE_SIZE, axis_count), np.float32)
    high_digits, low_digits = np.divmod(hashes, _SEED_TABLE_SIZE)
    return np.asarray(tables[0, low_digits] + tables[1, high_digits % _SEED_TABLE_SIZE])


def _name_column(block: FeatureBlock, index: int) -> str | None:
    if block.numeric_values is None:
        return str(block.terms[index])
    return None if block.is_scalar else f"#{index}"


def _find_high_cardinality_columns(graph: AttributedGraph, axis_count: int) -> NDArray[np.bool_]:
    """The mask of the feature matrix's columns that `axis_count` axes cannot summarize.

    A category's columns are orthogonal, so each axis represents only one of its values.
    """
    masks = []
    for block in list_column_blocks(graph, None):
        is_excluded = False
        if block.numeric_values is None and block.feature_type in ("category", "tags"):
            node_counts = np.sort(np.bincount(block.counts.indices))
            is_excluded = node_counts[-axis_count:].sum() < hp.MIN_AXIS_COVERAGE * block.counts.nnz
        masks.append(np.full(block.column_count, is_excluded))
    return np.concatenate(masks)
