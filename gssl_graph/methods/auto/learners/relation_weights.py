"""Learns a weight per relation, by gradient descent on the log loss at held-out labels.

An edge of relation r has its weight multiplied by exp(θ[r]). Let H be the mass that a damped walk
of a few steps carries from the training labels, and q[i, k] node i's probability of class k once
each class is divided by its volume Σ_j degree[j] H[j, k], as in PGP. The loss is

    −Σ_held-out i Σ_k y[i, k] log softmax(s log(q[i] + floor) + w log counts)[k] + |θ|² / 2

where s is the best of a few inverse temperatures, and w the class prior's prior weight. Each round
holds out another fold, and gets the gradient for all relations from the walk's adjoint.

The descent would also fit relations that are assigned at random. So with few labels per relation,
it starts only if the edges' gradients at θ = 0 differ significantly between the relations.
"""

from collections.abc import Hashable, Iterator
from itertools import accumulate, count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Array, Float32Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.budget import compute_effort, interpolate_count
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.signal_protocol import compute_probability_floor
from gssl_graph.methods.auto.softmax import log_softmax
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.splitters import select_splitter
from gssl_graph.problem.weights import build_transition_matrix
from gssl_graph.solver import TransitionMatrix, parallel_map
from gssl_graph.utils.progress import report_progress

_CHUNK_ENTRIES = 500_000
_MIN_RELATIVE_WEIGHT = 1e-12  # float32 must hold the inverse of a degree times a volume.


class _Adjoint(NamedTuple):
    mass: Float32Array
    """H, by node and class."""
    inflow_gradient: Float32Array
    """The gradient of the loss in the mass that flows into each node, by class."""
    degree_gradient: Float32Array


class _Adam:
    """Adam with short memory, for a dozen steps. The large epsilon damps small gradients."""

    def __init__(self, size: int) -> None:
        self._mean, self._mean_square, self._step_count = np.zeros(size), np.zeros(size), 0

    def compute_direction(self, gradient: Array) -> Array:
        beta1, beta2, epsilon = 0.5, 0.9, 0.3
        self._step_count += 1
        self._mean += (1 - beta1) * (gradient - self._mean)
        self._mean_square += (1 - beta2) * (gradient**2 - self._mean_square)
        deviation = np.sqrt(self._mean_square / (1 - beta2**self._step_count))
        return np.asarray(self._mean / (1 - beta1**self._step_count) / (deviation + epsilon))


def learn_relation_weights(
    context: GraphContext, labels: TrainingLabels, seed: int
) -> dict[Hashable, float]:
    """A factor per relation, if there are several. Their geometric mean over the edges is 1."""
    graph, relations = context.graph, context.graph.relations
    if not relations or len(relations.names) < 2:
        return {}
    endpoints = graph.graph.sources, graph.graph.targets
    input_weights = graph.weights * (endpoints[0] != endpoints[1])
    if not input_weights.any():
        return dict.fromkeys(relations.names, 1.0)
    input_weights = np.maximum(
        input_weights / input_weights.max(), _MIN_RELATIVE_WEIGHT * (input_weights > 0)
    )
    log_weights, optimizer = np.zeros(len(relations.names)), _Adam(len(relations.names))
    round_count = interpolate_count(hp.RELATION_ROUND_COUNTS, compute_effort(graph, labels))
    fold_count = hp.FOLD_COUNTS[0]

    def iterate_edge_gradients() -> Iterator[Array]:
        """The gradient in each edge's log weight at the current `log_weights`, fold by fold."""
        for is_held_out in _iterate_held_out_masks(context, labels, fold_count, seed):
            weights = input_weights * np.exp(log_weights)[relations.codes]
            # The loss measures whether an edge's endpoints share a class, whatever its direction.
            transitions = build_transition_matrix(graph.graph, weights, "both")
            degrees = np.add(*(np.bincount(ends, weights, graph.node_count) for ends in endpoints))
            adjoint = _compute_adjoint(transitions, degrees, labels, is_held_out)
            yield weights * _compute_edge_gradients(adjoint, *endpoints)

    rounds = iterate_edge_gradients()
    edge_gradients = next(rounds)
    # The test pools further folds only while it is not significant.
    pooled_gradients = accumulate(islice(rounds, fold_count - 1), initial=edge_gradients)
    if len(labels.nodes) < hp.MIN_LABELS_PER_UNTESTED_RELATION * len(log_weights) and not any(
        _detect_relation_effect(pooled, relations.codes) for pooled in pooled_gradients
    ):
        return dict.fromkeys(relations.names, 1.0)
    for index in range(round_count):
        report_progress("learning relation weights", index / round_count)
        if index:
            edge_gradients = next(rounds)
        gradient = fold_count * np.bincount(relations.codes, edge_gradients, len(log_weights))
        learning_rate = hp.RELATION_LEARNING_RATE * (round_count - index) / round_count**2
        log_weights -= learning_rate * optimizer.compute_direction(gradient + log_weights)
    factors = np.exp(log_weights - log_weights[relations.codes].mean())
    return dict(zip(relations.names, factors.tolist(), strict=True))


def _detect_relation_effect(edge_gradients: Array, codes: NDArray[np.integer]) -> bool:
    """A score test of the hypothesis that the relations in `codes` are assigned at random."""
    deviations = edge_gradients - edge_gradients.mean()
    fractions = np.bincount(codes) / len(codes)
    sums, squares = np.bincount(codes, deviations), np.bincount(codes, deviations**2)
    # Each relation is compared with all others, whose gradients may have another variance.
    variances = (1 - fractions) ** 2 * squares + fractions**2 * (squares.sum() - squares)
    squared_z_scores = sums[variances > 0] ** 2 / variances[variances > 0]
    if len(squared_z_scores) < 2:
        return False
    # By Wilson and Hilferty, the cube root of a mean chi-square variable is nearly normal.
    variance = 2 / (9 * (len(squared_z_scores) - 1))
    z_score = (squared_z_scores.mean() ** (1 / 3) - 1 + variance) / variance**0.5
    return bool(z_score > hp.MIN_RELATION_Z_SCORE)


def _iterate_held_out_masks(
    context: GraphContext, labels: TrainingLabels, fold_count: int, seed: int
) -> Iterator[NDArray[np.bool_]]:
    """The folds of repeated cross-validation, without end."""
    for repeat in count():
        splitter = select_splitter(
            context.graph, labels, fold_count, seed + repeat, is_fitting=True
        )
        folds = splitter.split(labels, context.node_order)
        yield from folds if len(folds) else [folds.is_held_out]


def _compute_adjoint(
    transitions: TransitionMatrix,
    degrees: NDArray[np.float64],
    labels: TrainingLabels,
    is_held_out: NDArray[np.bool_],
) -> _Adjoint:
    train_nodes, held_out_nodes = labels.nodes[~is_held_out], labels.nodes[is_held_out]
    distributions, survival = labels.compute_distributions(), 1 - hp.SMOOTHING_DAMPING
    y_train, y_true = distributions[~is_held_out].toarray(), distributions[is_held_out].toarray()
    (mass,) = transitions.iterate_absorption(
        train_nodes, y_train.astype(np.float32), survival, [{hp.SMOOTHING_STEP_COUNT: 1.0}]
    )
    total_degree = degrees.sum()
    volumes = np.maximum(degrees.astype(np.float32) @ mass, _MIN_RELATIVE_WEIGHT * total_degree)
    ratios = mass[held_out_nodes] * total_degree / volumes
    ratio_gradient = _compute_ratio_gradient(ratios, y_true, y_train.sum(axis=0) + 1)
    # More mass in a class raises its volume, which lowers that class's ratio at every node.
    volume_gradient = -(ratio_gradient * ratios).sum(axis=0) / volumes
    held_out_degrees = np.where(degrees, degrees, np.inf)[held_out_nodes, None]
    source = ratio_gradient * total_degree / volumes / held_out_degrees

    # `volume_gradient` is a source at every node. Subtracting its geometric series, `offset`,
    # from the adjoint leaves sources only at labeled nodes.
    class_count, offset = len(volumes), (volume_gradient / (1 - survival)).astype(np.float32)
    adjoint, spare = (transitions.allocate_block(class_count, np.float32) for _ in range(2))
    adjoint[:, :class_count] = -survival * offset
    for step in range(hp.SMOOTHING_STEP_COUNT):
        if step:
            adjoint, spare = transitions.average_neighbors(adjoint, survival, spare), adjoint
        adjoint[held_out_nodes, :class_count] += source
        adjoint[train_nodes, :class_count] = -offset
    degree_gradient = mass @ volume_gradient.astype(np.float32)
    return _Adjoint(np.ascontiguousarray(mass), adjoint[:, :class_count] + offset, degree_gradient)


def _compute_ratio_gradient(ratios: Array, y_true: Array, class_counts: Array) -> Array:
    """The gradient of the loss in `ratios`, the held-out nodes' masses divided by the volumes."""
    totals = ratios.sum(axis=1, keepdims=True) + 1e-3  # Positive even at an unreached node.
    floored = ratios / totals + compute_probability_floor(len(class_counts))
    prior_scores = hp.WEIGHT_PRIORS["class_prior"].mean * np.log(class_counts)
    log_probabilities = log_softmax(
        hp.INVERSE_TEMPERATURES[:, None, None] * np.log(floored) + prior_scores
    )
    best = (log_probabilities * y_true).sum(axis=(1, 2)).argmax()
    gradient = hp.INVERSE_TEMPERATURES[best] * (np.exp(log_probabilities[best]) - y_true) / floored
    return np.asarray((gradient - (gradient * ratios / totals).sum(axis=1, keepdims=True)) / totals)


def _compute_edge_gradients(
    adjoint: _Adjoint, sources: NDArray[np.int32], targets: NDArray[np.int32]
) -> Float32Array:
    """The gradient in each edge's weight, which adds the other endpoint's mass and the degree."""
    mass, inflow_gradient, degree_gradient = adjoint
    node_gradients = degree_gradient - np.einsum("ik,ik->i", inflow_gradient, mass)
    chunk_size = max(1, _CHUNK_ENTRIES // mass.shape[1])

    def compute_flow_gradients(receivers: Array, senders: Array) -> Array:
        pairs = inflow_gradient.take(receivers, axis=0), mass.take(senders, axis=0)
        flows = (1 - hp.SMOOTHING_DAMPING) * np.einsum("ek,ek->e", *pairs)
        return np.asarray(flows + node_gradients[receivers])

    def compute_chunk(index: int) -> Array:
        chunk = slice(index * chunk_size, (index + 1) * chunk_size)
        forward = compute_flow_gradients(targets[chunk], sources[chunk])
        return np.asarray(forward + compute_flow_gradients(sources[chunk], targets[chunk]))

    return np.concatenate(parallel_map(compute_chunk, 1 + len(sources) // chunk_size))
