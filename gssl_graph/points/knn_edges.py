"""Addition of kNN edges to a graph whose nodes have vectors."""

from dataclasses import MISSING, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import InputError
from gssl_graph.feature_extraction.types import ParseOptions
from gssl_graph.feature_extraction.vectors import read_vectors
from gssl_graph.graph import Graph
from gssl_graph.points.knn import Recipe, build_knn_adjacency, check_knn_settings, check_points
from gssl_graph.points.search import METRICS, NeighborSearch
from gssl_graph.setting_specs import declare_setting, require_choice, validate_settings
from gssl_graph.utils.parameter_names import format_parameter

_KNN_RELATION = "(similar)"
"""The relation of the kNN edges."""
_UNTYPED_RELATION = "(linked)"
"""The relation of the original edges, if they have no types."""
EDGE_TYPE = "relation"


@dataclass(frozen=True)
class KNN:
    """For `classify`: connect each node to the `k` nodes with the nearest vectors.

    Parameters
    ----------
    vectors
        As `features`: a node property that holds a vector, a list of numeric properties, or an
        array. A node with no vector gets no kNN edges.
    k, metric, recipe
        As for `knn_graph`.
    keep_edges
        Whether to keep the original edges. If so, they get the same total weight as the kNN edges,
        which form the relation "(similar)", whose weight auto learns.
    """

    vectors: Any = declare_setting(
        MISSING,
        "node properties with numbers or vectors; link each node to its nearest neighbors",
        value_type=list[str],
        flag="--knn",
        job_key="knnProperties",
        metavar="NAME",
    )
    k: int | None = declare_setting(
        None, "the number of neighbors (default: 10)", job_key="knnTopK", metavar="K"
    )
    metric: str = declare_setting(
        "euclidean", "the distance metric", validator=require_choice(METRICS), choices=METRICS
    )
    recipe: Recipe = "local"
    keep_edges: bool = declare_setting(
        True,
        "use these edges in place of the graph's own",
        flag="--knn-only",
        job_key="knnKeepRelationships",
    )

    def __post_init__(self) -> None:
        check_knn_settings(self.k, self.recipe)
        validate_settings(self)


def add_knn_edges(
    graph: Graph,
    knn: KNN,
    labeled_nodes: NDArray[np.intp],
    weights: NDArray[np.float64],
    edge_type: str | None,
    options: ParseOptions,
) -> Graph:
    """A graph of the same nodes with the kNN edges, and edge columns "weight" and `EDGE_TYPE`."""
    vectors = read_vectors(graph, knn.vectors, "the vectors", options)
    has_vector = vectors.is_present
    if knn.metric == "cosine":
        has_vector = has_vector & ((vectors.matrix != 0).sum(axis=1) > 0)
    rows = np.flatnonzero(has_vector)
    if not len(rows):
        raise InputError(
            f"every vector is all zeros; {format_parameter('metric', 'cosine')} requires at least "
            "one nonzero vector."
        )
    points = vectors.matrix if len(rows) == len(graph.nodes) else vectors.matrix[rows]
    check_points(graph.nodes, points, rows, knn.metric)
    labeled_rows = np.flatnonzero(np.isin(rows, labeled_nodes))
    edges = build_knn_adjacency(
        NeighborSearch(points, knn.metric),
        knn.k,
        knn.recipe,
        labeled_rows if len(labeled_rows) else None,
    )
    endpoints = rows[np.array(edges.coords)]
    new_weights = edges.data
    if graph.directed:  # Similarity is symmetric, so each edge is added in both directions.
        endpoints = np.hstack([endpoints, endpoints[::-1]])
        new_weights = np.tile(new_weights, 2)
    relations = np.full(len(new_weights), _KNN_RELATION, dtype=object)
    if knn.keep_edges and (total_weight := weights[graph.sources != graph.targets].sum()):
        endpoints = np.hstack([[graph.sources, graph.targets], endpoints])
        new_weights = np.append(weights / total_weight, new_weights / (new_weights.sum() or 1))
        original_relations = (
            [_UNTYPED_RELATION] * len(weights)
            if edge_type is None
            else graph.edge_column(edge_type)
        )
        relations = np.append(np.fromiter(original_relations, object, len(weights)), relations)
    columns = {"weight": new_weights, EDGE_TYPE: relations}
    return Graph(graph.nodes, *endpoints, directed=graph.directed, edge_columns=columns)
