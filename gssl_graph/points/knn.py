"""The k-nearest-neighbor graph of a set of points (`knn_graph`)."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.errors import InputError
from gssl_graph.feature_extraction.vectors import read_vectors
from gssl_graph.graph import Graph
from gssl_graph.points import recipes
from gssl_graph.points.search import NeighborSearch, PrecomputedSearch
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.values import is_integer, is_missing

Recipe = Literal["local", "rendezvous", "pgp"]
DEFAULT_NEIGHBOR_COUNTS = {"local": 10, "rendezvous": 5, "pgp": 10}


def knn_graph(
    X: Any,
    k: int | None = None,
    *,
    metric: str = "euclidean",
    recipe: Recipe = "local",
    directed: bool = False,
    labelled: Collection[Hashable] | None = None,
) -> Graph:
    """Connect each row of `X` to its `k` nearest neighbors, for `classify`.

    Parameters
    ----------
    X
        An array, a sparse matrix or a DataFrame. Nodes are row numbers, or a DataFrame's index.
    k
        By default 10, or 5 for the Rendezvous recipe. With fewer points, the graph is complete.
    metric
        `"euclidean"` or `"cosine"`.
    recipe
        `"local"` scales each point's weights by its neighbor distances and favors mutual
        neighbors. `"rendezvous"` and `"pgp"` are the graphs of those two papers.
    directed
        For the Rendezvous recipe: keep the edge directions, as in the paper. Classify that graph
        with `direction="out"`.
    labelled
        For the Rendezvous recipe: the labeled nodes, or the mapping of labels. `k` is raised until
        every point reaches one of them; by default, until every point reaches every other.

    Examples
    --------
    >>> knn_graph([[0], [10], [90], [100]], k=1)
    <Graph: 4 nodes, 2 undirected edges>
    """
    check_knn_settings(k, recipe)
    if recipe != "rendezvous" and (directed or labelled is not None):
        raise InputError(
            f"{format_parameter('directed')} and {format_parameter('labelled')} belong to "
            f"{format_parameter('recipe', 'rendezvous')}; got {recipe!r}. Omit them."
        )
    if not sparse.issparse(X) and not hasattr(X, "__len__"):
        raise InputError(f"X is a {type(X).__name__}; expected an array with a row per point.")
    nodes: Sequence[Hashable] = range(X.shape[0] if sparse.issparse(X) else len(X))
    if hasattr(X, "to_numpy"):
        nodes = list(getattr(X, "index", nodes))
        X = X.to_numpy()
    if not nodes:
        raise InputError("X has no rows; expected a row per point.")
    edgeless_graph = Graph(nodes, [], [])
    points = read_vectors(edgeless_graph, X, "X").matrix
    check_points(nodes, points, np.arange(len(nodes)), metric)
    if isinstance(labelled, Mapping):
        labelled = [node for node, label in labelled.items() if not is_missing(label)]
    if labelled is not None and not len(labelled):
        raise InputError(
            f"{format_parameter('labelled')} has no labeled node; expected at least 1, or None."
        )
    labeled_rows = None if labelled is None else edgeless_graph.positions(list(labelled))
    edges = build_knn_adjacency(NeighborSearch(points, metric), k, recipe, labeled_rows, directed)
    return Graph(nodes, *edges.coords, directed=directed, edge_columns={"weight": edges.data})


def check_knn_settings(k: object, recipe: object) -> None:
    if k is not None and not is_integer(k, 1):
        raise InputError(f"{format_parameter('k')} is {k!r}; expected an integer of at least 1.")
    if not isinstance(recipe, str) or recipe not in DEFAULT_NEIGHBOR_COUNTS:
        raise InputError.from_unknown_name("recipe", recipe, DEFAULT_NEIGHBOR_COUNTS)


def check_points(
    nodes: Sequence[Hashable], points: Any, rows: NDArray[np.intp], metric: str
) -> None:
    """Raise `InputError` for a point without a defined distance. `rows` indexes `nodes`."""
    if not sparse.issparse(points) and (has_nan := np.isnan(points).any(axis=1)).any():
        node = nodes[int(rows[has_nan.argmax()])]
        raise InputError(
            f"point {node!r} has a coordinate that is NaN; expected finite numbers. Impute the "
            "value, or drop the point."
        )
    if metric == "cosine" and (is_zero := (points != 0).sum(axis=1) == 0).any():
        node = nodes[int(rows[is_zero.argmax()])]
        raise InputError(
            f"point {node!r} is all zeros; {format_parameter('metric', 'cosine')} requires nonzero "
            "vectors. Drop the point."
        )


def build_knn_adjacency(
    search: NeighborSearch | PrecomputedSearch,
    k: int | None,
    recipe: str,
    labeled_rows: NDArray[np.intp] | None = None,
    directed: bool = False,
) -> Any:
    """The edges in COO form, with each undirected edge once."""
    neighbor_count = int(k or DEFAULT_NEIGHBOR_COUNTS[recipe])
    if search.point_count == 1:
        return sparse.coo_array((1, 1))
    if recipe == "rendezvous":
        matrix = recipes.build_rendezvous_graph(search, neighbor_count, labeled_rows, directed)
    elif recipe == "pgp":
        matrix = recipes.build_pgp_graph(search, neighbor_count)
    else:
        matrix = recipes.build_locally_scaled_graph(search, neighbor_count)
    return sparse.coo_array(matrix if directed else sparse.triu(matrix))
