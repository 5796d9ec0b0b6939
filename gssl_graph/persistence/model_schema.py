"""The schema of auto's fitted model, and the consistency checks for a loaded one.

Any change here needs a new `MODEL_VERSION`, and no migration: a stored model of another version is
not decoded, and is refitted when it is next needed.
"""

import numpy as np

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto.aggregates import Aggregate
from gssl_graph.methods.auto.calibration import Calibration
from gssl_graph.methods.auto.learners.stacking import StackingModel
from gssl_graph.methods.auto.learners.trees import BoostedTrees
from gssl_graph.methods.auto.model import Model
from gssl_graph.methods.auto.signal_protocol import Signal
from gssl_graph.methods.auto.signals.adjacency import AdjacencySignal
from gssl_graph.methods.auto.signals.class_prior import ClassPriorSignal
from gssl_graph.methods.auto.signals.metapaths import MetapathSignal
from gssl_graph.methods.auto.signals.neighbor_labels import NeighborLabelSignal
from gssl_graph.methods.auto.signals.node_features import NodeFeatureSignal
from gssl_graph.methods.auto.signals.propagation import PropagationSignal
from gssl_graph.methods.auto.signals.relation_counts import RelationCountSignal
from gssl_graph.methods.auto.signals.ridge import Ridge
from gssl_graph.methods.auto.signals.smoothed_features import SmoothedFeatureSignal
from gssl_graph.methods.auto.support import ValidationSupport
from gssl_graph.methods.auto.typed_adjacency import EdgeType
from gssl_graph.persistence.field_types import (
    ANY,
    BOOLEAN,
    COUNT,
    FINITE_NUMBER,
    NUMBER,
    MappingType,
    OptionalType,
    RecordType,
    TupleType,
    UnionType,
    build_choice_type,
)
from gssl_graph.persistence.validation import check_consistency, is_array
from gssl_graph.problem.labels import TrainingLabels

# A row per covariate (3 from the propagation signal, and the degree), and a column per corner.
_SUPPORT_SHAPE = 4, 4

_EDGE_TYPE = RecordType(
    "edge_type",
    EdgeType,
    {
        "relation": ("relation", ANY),
        "direction": ("direction", build_choice_type("out", "in", "both")),
    },
)
_RIDGE = RecordType(
    "ridge",
    Ridge,
    {
        "penalty": ("penalty", FINITE_NUMBER),
        "scale": ("scale", FINITE_NUMBER),
        "gain": ("gain", NUMBER),
        "is_iterative": ("is_iterative", BOOLEAN),
    },
)
SIGNAL = UnionType(
    RecordType("class_prior_signal", ClassPriorSignal, {}),
    RecordType("neighbor_label_signal", NeighborLabelSignal, {}),
    RecordType(
        "propagation_signal",
        PropagationSignal,
        {"dampings": ("dampings", TupleType(FINITE_NUMBER)), "step_count": ("step_count", COUNT)},
    ),
    RecordType(
        "adjacency_signal",
        AdjacencySignal,
        {"directed": ("directed", BOOLEAN), "ridge": ("ridge", _RIDGE)},
    ),
    RecordType(
        "relation_count_signal",
        RelationCountSignal,
        {"directed": ("directed", BOOLEAN), "ridge": ("ridge", _RIDGE)},
    ),
    RecordType(
        "metapath_signal",
        MetapathSignal,
        {"directed": ("directed", BOOLEAN), "edge_types": ("edge_types", TupleType(_EDGE_TYPE))},
    ),
    RecordType(
        "node_feature_signal",
        NodeFeatureSignal,
        {"property": ("name", ANY), "is_joint": ("is_joint", BOOLEAN), "ridge": ("ridge", _RIDGE)},
    ),
    RecordType(
        "smoothed_feature_signal",
        SmoothedFeatureSignal,
        {
            "variant": ("variant", build_choice_type("pagerank", "low_rank", "by_hop")),
            "rank": ("rank", COUNT),
            "ridge": ("ridge", _RIDGE),
        },
    ),
)
_STACKING_MODEL = RecordType(
    "stacking_model",
    StackingModel,
    {
        "weights": ("weights", ANY),
        "intercepts": ("intercepts", ANY),
        "multi_label": ("multi_label", BOOLEAN),
        "compatibility_matrices": ("compatibility_matrices", MappingType(ANY)),
        "sample_count": ("sample_count", COUNT),
    },
)
_STATISTIC = build_choice_type("mean", "sum", "min", "max", "count", "excess")
_AGGREGATE = RecordType(
    "aggregate",
    Aggregate,
    {
        "property": ("name", ANY),
        "column": ("column", COUNT),
        "edge_type": ("edge_type", OptionalType(_EDGE_TYPE)),
        "hop_count": ("hop_count", COUNT),
        "statistic": ("statistic", _STATISTIC),
    },
)
_BOOSTED_TREES = RecordType(
    "boosted_trees",
    BoostedTrees,
    {
        "term_indices": ("term_indices", TupleType(COUNT)),
        "aggregates": ("aggregates", TupleType(_AGGREGATE)),
        "roots": ("roots", ANY),
        "split_columns": ("split_columns", ANY),
        "thresholds": ("thresholds", ANY),
        "children": ("children", ANY),
        "values": ("values", ANY),
    },
)
_SUPPORT = RecordType("validation_support", ValidationSupport, {"bounds": ("bounds", ANY)})
_CALIBRATION = RecordType(
    "calibration",
    Calibration,
    {"weight": ("weight", FINITE_NUMBER), "held_out_skill": ("held_out_skill", FINITE_NUMBER)},
)
MODEL = RecordType(
    "model",
    Model,
    {
        "relation_weights": ("relation_weights", MappingType(FINITE_NUMBER)),
        "signals": ("signals", TupleType(SIGNAL)),
        "stacking": ("stacking", _STACKING_MODEL),
        "trees": ("trees", OptionalType(_BOOSTED_TREES)),
        "support": ("support", OptionalType(_SUPPORT)),
        "class_shift": ("class_shift", ANY),
        "calibration": ("calibration", OptionalType(_CALIBRATION)),
        "source_importances": ("source_importances", MappingType(NUMBER)),
        "changed_fraction": ("changed_fraction", FINITE_NUMBER),
    },
)


def check_loaded_model(model: Model, labels: TrainingLabels) -> None:
    """Raise `ValueError` if the parts of `model` contradict each other or `labels`."""
    stacking, term_count, class_count = model.stacking, len(model.terms), len(labels.classes)
    check_consistency(
        len(set(model.terms)) == term_count
        and any(isinstance(signal, PropagationSignal) for signal in model.signals)
        and all(map(_has_valid_parameters, model.signals)),
        "signals",
    )
    check_consistency(min(model.relation_weights.values(), default=0) >= 0, "relation weights")
    matrices = stacking.compatibility_matrices
    expected_shapes: list[tuple[Array, tuple[int, ...]]] = [
        (stacking.weights, (term_count, 2)),
        (stacking.intercepts, (2, class_count)),
        *((matrix, (class_count, class_count)) for matrix in matrices.values()),
    ]
    if model.support:
        expected_shapes.append((model.support.bounds, _SUPPORT_SHAPE))
    if model.class_shift is not None:
        expected_shapes.append((model.class_shift, (class_count,)))
    check_consistency(
        stacking.multi_label == labels.multi_label
        and all(term_index in range(term_count) for term_index in matrices)
        and all(
            is_array(array, "f", shape) and np.isfinite(array).all()
            for array, shape in expected_shapes
        ),
        "model weights",
    )
    if model.trees:
        _check_trees(model.trees, term_count)


def _has_valid_parameters(signal: Signal) -> bool:
    if isinstance(signal, PropagationSignal):
        return len(signal.dampings) == 2 and all(0 <= damping < 1 for damping in signal.dampings)
    if isinstance(signal, MetapathSignal):
        return len(signal.edge_types) in (1, 2)
    return True


def _check_trees(trees: BoostedTrees, term_count: int) -> None:
    """The compiled traversal checks no bounds, and terminates only if children follow parents."""
    node_count = len(trees.split_columns)
    expected_layouts: list[tuple[Array, type, tuple[int, ...]]] = [
        (trees.roots, np.int32, (len(trees.roots),)),
        (trees.split_columns, np.int32, (node_count,)),
        (trees.thresholds, np.float32, (node_count,)),
        (trees.children, np.int32, (node_count, 3)),
        (trees.values, np.float64, (node_count,)),
    ]
    check_consistency(
        all(
            array.dtype == dtype and array.shape == shape and array.flags.c_contiguous
            for array, dtype, shape in expected_layouts
        ),
        "trees",
    )
    split_nodes = np.flatnonzero(trees.split_columns >= 0)
    children = trees.children[split_nodes]
    input_count = 1 + len(trees.term_indices) + len(trees.aggregates)  # The first is the log-odds.
    check_consistency(
        all(term_index < term_count for term_index in trees.term_indices)
        and node_count == len(trees.roots) + 2 * len(split_nodes)  # Each split adds 2 nodes.
        and ((trees.roots >= 0) & (trees.roots < node_count)).all()
        and (trees.split_columns < input_count).all()
        and ((children > split_nodes[:, None]) & (children < node_count)).all()
        and np.isfinite(trees.values).all(),
        "trees",
    )
