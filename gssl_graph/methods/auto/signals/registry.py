"""The signal types that auto tries. A new one implements `Signal` and is listed here."""

from gssl_graph.methods.auto.signal_protocol import Signal
from gssl_graph.methods.auto.signals.adjacency import AdjacencySignal
from gssl_graph.methods.auto.signals.class_prior import ClassPriorSignal
from gssl_graph.methods.auto.signals.metapaths import MetapathSignal
from gssl_graph.methods.auto.signals.neighbor_labels import NeighborLabelSignal
from gssl_graph.methods.auto.signals.node_features import NodeFeatureSignal
from gssl_graph.methods.auto.signals.propagation import PropagationSignal
from gssl_graph.methods.auto.signals.relation_counts import RelationCountSignal
from gssl_graph.methods.auto.signals.smoothed_features import SmoothedFeatureSignal

SIGNAL_TYPES: tuple[type[Signal], ...] = (
    ClassPriorSignal,
    NeighborLabelSignal,
    PropagationSignal,
    AdjacencySignal,
    RelationCountSignal,
    MetapathSignal,
    NodeFeatureSignal,
    SmoothedFeatureSignal,
)
