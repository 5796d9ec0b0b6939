"""The node features as matrices for a linear model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.feature_extraction.features import FeatureBlock
from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.utils.cache import cached

_MAX_Z_SCORE = 5


class FeatureMatrix(NamedTuple):
    values: Any
    """Dense or CSR, with a row per node."""
    is_present: NDArray[np.bool_]
    """The mask of the nodes whose row holds a value."""

    @classmethod
    def concatenate(cls, matrices: Sequence[FeatureMatrix]) -> FeatureMatrix:
        """The columns of all `matrices`, side by side."""
        if len(matrices) == 1:
            return matrices[0]
        blocks = [matrix.values for matrix in matrices]
        is_present = np.asarray(np.any([matrix.is_present for matrix in matrices], axis=0))
        if any(map(sparse.issparse, blocks)):
            return cls(sparse.hstack(list(map(sparse.csr_array, blocks)), "csr"), is_present)
        return cls(np.hstack(blocks), is_present)

    def get_entries(self, node: int) -> tuple[NDArray[np.intp], Array]:
        """The ascending non-zero columns of a row, and its values there as a column vector."""
        row = sparse.csr_array(self.values[[node]])
        row.sum_duplicates()
        return row.indices, row.data[:, None]


def count_dense_columns(node_count: int) -> int:
    """The width of a dense block of a feature matrix that fits the memory budget."""
    return int(np.clip(hp.MAX_DENSE_ENTRIES // node_count, *hp.DENSE_COLUMN_RANGE))


def compute_tf_idf(counts: Any, row_norm: float = 1.0) -> FeatureMatrix:
    """Sublinear TF-IDF of the CSR matrix `counts`, with each row scaled to `row_norm`."""
    document_frequencies, row_lengths = (
        np.bincount(counts.indices, minlength=counts.shape[1]),
        np.diff(counts.indptr),
    )
    is_present = row_lengths > 0
    idf = (1 + np.log((1 + is_present.sum()) / (1 + document_frequencies))).astype(np.float32)
    data = np.copysign(np.log1p(np.abs(counts.data)), counts.data) * idf[counts.indices]
    matrix = sparse.csr_array((data * data, counts.indices, counts.indptr), counts.shape)
    norms = np.sqrt(matrix @ np.ones(counts.shape[1], np.float32)) / np.float32(row_norm)
    data /= np.repeat(np.maximum(norms, 1e-30), row_lengths)
    matrix.data = data
    return FeatureMatrix(matrix, is_present)


def standardize_columns(numbers: NDArray[np.float64]) -> FeatureMatrix:
    """Clipped z-scores, with NaN as 0, scaled so that a row's norm is about 1."""
    is_present = ~np.isnan(numbers)
    counts = np.maximum(is_present.sum(axis=0), 1)
    values = np.where(is_present, numbers, 0)
    values /= np.maximum(np.abs(values).max(axis=0), 1e-300)  # So that no square overflows.
    values -= values.sum(axis=0) / counts
    values *= is_present
    values /= np.maximum(np.sqrt(np.einsum("ij,ij->j", values, values) / counts), 1e-12)
    values = np.clip(values, -_MAX_Z_SCORE, _MAX_Z_SCORE) / values.shape[1] ** 0.5
    return FeatureMatrix(values.astype(np.float32), is_present.any(axis=1))


@cached
def build_feature_matrix(graph: AttributedGraph, name: str | None) -> FeatureMatrix:
    """The matrix of all properties, or of the property `name` with its numbers binned.

    Each property has the same weight, and all scalars together count as one property.
    """
    blocks, matrices, scalar_columns = list_column_blocks(graph, name), [], []
    for block in blocks:
        if block.numeric_values is None:
            block_count = sum(other.name == block.name for other in blocks)
            matrices.append(compute_tf_idf(block.counts, block_count**-0.5))
        elif block.is_scalar:
            scalar_columns.append(block.numeric_values)
        else:
            matrices.append(standardize_columns(block.numeric_values))
    if scalar_columns:
        matrices.append(standardize_columns(np.hstack(scalar_columns)))
    return FeatureMatrix.concatenate(matrices)


@cached
def list_column_blocks(graph: AttributedGraph, name: str | None) -> list[FeatureBlock]:
    """The blocks of `build_feature_matrix` in the order of its columns, with scalars last."""
    blocks = graph.get_feature_blocks(name)
    if name is not None:
        blocks = [_bin_scalar(block) if block.is_scalar else block for block in blocks]
    return sorted(blocks, key=lambda block: block.is_scalar)


def locate_columns(
    graph: AttributedGraph, columns: NDArray[np.intp], name: str | None = None
) -> Iterator[tuple[FeatureBlock, int]]:
    """The block, and the index in it, of these ascending `columns` of `build_feature_matrix`."""
    start = 0
    for block in list_column_blocks(graph, name):
        end = start + block.column_count
        for index in (columns[(start <= columns) & (columns < end)] - start).tolist():
            yield block, index
        start = end


def _bin_scalar(block: FeatureBlock) -> FeatureBlock:
    """One-hot quantile bins, which let a linear model fit a non-monotonic effect."""
    assert block.numeric_values is not None
    column = block.numeric_values[:, 0]
    values = column[~np.isnan(column)]
    edges = np.unique(values)
    if len(edges) > hp.BIN_COUNT:
        edges = np.unique(
            np.quantile(values, np.arange(hp.BIN_COUNT) / hp.BIN_COUNT, method="lower")
        )
    bins = np.where(np.isnan(column), len(edges), np.searchsorted(edges, column, "right") - 1)
    terms = [*(f"from {edge:g}" for edge in edges), "none"]
    arrays = np.ones(len(bins), np.float32), bins, np.arange(len(bins) + 1)
    counts = sparse.csr_array(arrays, (len(bins), len(terms)))
    return replace(block, numeric_values=None, counts=counts, terms=terms, is_binned=True)
