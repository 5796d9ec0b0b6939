"""The peak memory that each stage of a run adds, in bytes. The constants are from measurements."""

from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.feature_matrices import count_dense_columns
from gssl_graph.methods.auto.model import FITTED_KEY, Model
from gssl_graph.methods.auto.out_of_fold import supports_shift_correction
from gssl_graph.methods.auto.signals.smoothed_features import SmoothedFeatureSignal
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels

_BYTES_PER_NODE, _BYTES_PER_EDGE, _BYTES_PER_TYPED_EDGE = 200, 40, 130
_BYTES_PER_AXIS_VALUE, _BYTES_PER_AXIS_VALUE_BY_HOP, _BYTES_PER_FEATURE_VALUE = 16, 36, 12
_BYTES_PER_OUT_OF_FOLD_ENTRY = 60
# Node-by-class arrays that auto holds beside its result: always, with features, and for the
# fallback on PGP. Each input term of the trees adds about one.
_WORKING_ARRAYS, _FEATURE_ARRAYS, _FALLBACK_ARRAYS = 5.5, 1, 2


def estimate_walk_bytes(graph: AttributedGraph, labels: TrainingLabels) -> float:
    """For Rendezvous and PGP: the result and one more array of its size, and the solver's own."""
    node_count = graph.node_count
    array_count = 1.5 if labels.multi_label else 2
    return (
        node_count * (8 * array_count * len(labels.classes) + _BYTES_PER_NODE)
        + len(graph.weights) * _BYTES_PER_EDGE
    )


def estimate_auto_bytes(
    graph: AttributedGraph, labels: TrainingLabels, model: Model | None = None
) -> float:
    """For applying `model`, or for fitting one if it is None."""
    node_count = graph.node_count
    tree_term_count = len(model.tree_terms) if model and model.trees else 0
    has_fallback = model is not None and (
        model.support is not None or not model.stacking.sample_count
    )
    array_count = (
        _WORKING_ARRAYS
        + _FEATURE_ARRAYS * bool(graph.get_feature_blocks())
        + _FALLBACK_ARRAYS * has_fallback
        + tree_term_count
    )
    item_size = 4 if graph.transitions.is_compiled else 8
    byte_count = node_count * (
        (8 + item_size * array_count) * len(labels.classes) + _BYTES_PER_NODE
    )
    if model is None and supports_shift_correction(labels):
        row_count = hp.FOLD_COUNTS[1] * min(hp.UNLABELED_ROW_COUNT, node_count)
        byte_count += row_count * len(labels.classes) * _BYTES_PER_OUT_OF_FOLD_ENTRY
    if FITTED_KEY in graph.cache:
        return byte_count + len(graph.weights) * _BYTES_PER_EDGE
    edge_size = _BYTES_PER_EDGE if graph.edge_type is None else _BYTES_PER_TYPED_EDGE
    return byte_count + len(graph.weights) * edge_size + _estimate_feature_bytes(graph, model)


def _estimate_feature_bytes(graph: AttributedGraph, model: Model | None) -> float:
    """The encoded features, and their principal axes with the averages over neighborhoods."""
    node_count = graph.node_count
    matrices = [
        block.counts if block.numeric_values is None else block.numeric_values
        for block in graph.get_feature_blocks()
    ]
    axis_count = min(sum(matrix.shape[1] for matrix in matrices), count_dense_columns(node_count))
    # A fit always tries the signal that keeps the averages at each hop side by side.
    by_hop = model is None or any(
        isinstance(signal, SmoothedFeatureSignal) and signal.variant == "by_hop"
        for signal in model.signals
    )
    axis_value_size = _BYTES_PER_AXIS_VALUE_BY_HOP if by_hop else _BYTES_PER_AXIS_VALUE
    return float(
        node_count * axis_count * axis_value_size
        + sum(matrix.size for matrix in matrices) * _BYTES_PER_FEATURE_VALUE
    )
