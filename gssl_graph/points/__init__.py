"""Construction of k-nearest-neighbor (kNN) graphs from vectors."""

from gssl_graph.points.knn import knn_graph
from gssl_graph.points.knn_edges import EDGE_TYPE, KNN, add_knn_edges
from gssl_graph.points.search import METRICS

__all__ = ["EDGE_TYPE", "KNN", "METRICS", "add_knn_edges", "knn_graph"]
