"""The covariates on which held-out labels and targets are compared.

Each node is described under the training labels of its fold, so that a random sample of labels has
the same distribution as the targets in every covariate.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.loading import Problem
from gssl_graph.methods.propagation import LOG_ZERO, approximate_propagation
from gssl_graph.model_selection.cross_validation import HeldOutPredictions
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.evidence import list_evidence
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.utils.cache import cached
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.text import format_name

FloatArray = NDArray[np.float64]

_DAMPING, _STEP_COUNT, _TOL = 0.2, 8, 0.1
_MIN_HIT_PROBABILITY = 1e-4
_MAX_CLASS_COUNT = 20
_MAX_EVIDENCE_COUNT = 30
DECIMALS = 3
"""Rounding keeps equal values equal, whatever the order in which they were summed."""


class CovariateKind(Enum):
    INPUT = auto()
    """A function of the graph and the labels' positions. The weights may depend on it."""
    CLASS = auto()
    """A predicted probability. It is balanced by a weight on the true class."""
    CONFIDENCE = auto()
    """It only tests the weights. If it differs, the labels were selected by their predictions."""


class Covariate(NamedTuple):
    kind: CovariateKind
    held_out: FloatArray
    targets: FloatArray
    shift_description: str
    """What it means to the user if the two samples differ."""
    class_index: int = -1


def compute_covariates(problem: Problem, predictions: HeldOutPredictions) -> list[Covariate]:
    """The covariates, from the most specific cause of a shift to the least."""
    graph, labels, folds = problem.attributed_graph, problem.training_labels, predictions.folds
    fold_columns = [
        _compute_input_columns(graph, labels.nodes[~is_held_out], nodes)
        for is_held_out, nodes in folds.iterate_nodes(labels, predictions.target_sample)
    ]
    descriptions = [description for description, _ in fold_columns[0]]
    held_out, targets = folds.merge_rows(
        np.column_stack([values for _, values in columns]).astype(float).round(DECIMALS)
        for columns in fold_columns
    )
    columns = zip(held_out[folds.is_held_out].T, targets.T, descriptions, strict=True)
    covariates = [Covariate(CovariateKind.INPUT, *column) for column in columns]

    held_out, targets = (
        np.nan_to_num(probabilities).round(DECIMALS)
        for probabilities in (
            predictions.probabilities[folds.is_held_out],
            predictions.target_probabilities,
        )
    )
    class_counts = labels.label_matrix.sum(axis=0)
    for index in np.argsort(-class_counts, kind="stable")[:_MAX_CLASS_COUNT].tolist():
        description = (
            f"the class {format_name(labels.classes[index])} is much more or less frequent among "
            "the labeled nodes than among the predictions"
        )
        covariates.append(
            Covariate(
                CovariateKind.CLASS, held_out[:, index], targets[:, index], description, index
            )
        )
    description = (
        "the labeled nodes are harder or easier to predict than the others, as those that suggest "
        "selects are"
    )
    confidences = held_out.max(axis=1), targets.max(axis=1)
    return [*covariates, Covariate(CovariateKind.CONFIDENCE, *confidences, description)]


def _compute_input_columns(
    graph: AttributedGraph, training_nodes: NDArray[np.intp], nodes: NDArray[np.intp]
) -> list[tuple[str, NDArray[np.float64] | NDArray[np.bool_]]]:
    """The shift description of each input covariate, and its values at `nodes`."""
    log_mass, two_hop_proximity = _compute_proximities(graph, training_nodes, nodes)
    has_duplicate = np.zeros(len(nodes), bool)
    for keys in _compute_duplicate_keys(graph):
        has_duplicate |= np.isin(keys[nodes], keys[training_nodes]) & (keys[nodes] != 0)
    proximity_description = "the other nodes lie further from the labels, or nearer"
    return [
        (
            "the labeled nodes differ from the others in whether a label is within reach, as when "
            "each is the only label in its connected component",
            log_mass > LOG_ZERO,
        ),
        (
            "the labeled nodes differ from the others in whether they have a labeled duplicate, "
            f"with the same edges or properties, which {format_parameter('group')} keeps together",
            has_duplicate,
        ),
        (proximity_description, log_mass),
        (proximity_description, two_hop_proximity),
        ("the labeled nodes have more or fewer edges than the others", graph.scaled_degrees[nodes]),
        *(
            (
                f"the labeled nodes differ from the others in {evidence.description}",
                evidence.compute_coverage(training_nodes, nodes),
            )
            for evidence in list_evidence(graph)[:_MAX_EVIDENCE_COUNT]
        ),
    ]


def _compute_proximities(
    graph: AttributedGraph, training_nodes: NDArray[np.intp], nodes: NDArray[np.intp]
) -> tuple[FloatArray, FloatArray]:
    """The log probabilities that a damped walk, and that one of its first 2 steps, hits a label."""
    ones = sparse.csr_array(np.ones((len(training_nodes), 1)))
    one_class = TrainingLabels(training_nodes, (True,), ones)
    (walk,) = approximate_propagation(graph, one_class, (_DAMPING,), _STEP_COUNT, _TOL)
    is_labeled = np.zeros((graph.node_count, 1), np.float32)
    is_labeled[training_nodes] = 1
    one_hop = graph.transitions.average_neighbors(is_labeled)
    two_hops = graph.transitions.average_neighbors(one_hop)
    return walk.get_log_mass(nodes), np.log((one_hop + two_hops)[nodes, 0] + _MIN_HIT_PROBABILITY)


@cached
def _compute_duplicate_keys(graph: AttributedGraph) -> list[FloatArray]:
    """Random projections that are equal for nodes with the same neighbors, or the same features."""
    rng = np.random.default_rng(0)
    neighbor_keys = graph.transitions.average_neighbors(rng.random((graph.node_count, 1)))[:, 0]
    feature_keys = np.zeros(graph.node_count)
    for block in graph.get_feature_blocks():
        values = block.numeric_values
        matrix = block.counts if values is None else np.nan_to_num(np.arcsinh(values))
        feature_keys += matrix @ rng.random(matrix.shape[1])
    return [np.round(neighbor_keys, 12), np.round(feature_keys, 9)]
