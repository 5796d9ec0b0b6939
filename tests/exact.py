"""Rendezvous and PGP in 1,500-digit arithmetic, computed directly from their definitions."""

from decimal import Decimal, localcontext

import numpy as np


def compute_exact_probabilities(adjacency, labels, class_count, direction, alpha=0.0):
    """`adjacency` is dense and `labels` maps node to class index. An `alpha` of 0 is Rendezvous."""
    with localcontext(prec=1500):
        node_count = len(adjacency)
        weights = np.array([[Decimal(w) for w in row] for row in adjacency.tolist()])
        np.fill_diagonal(weights, Decimal(0))
        transitions = {"both": weights + weights.T, "out": weights, "in": weights.T}[direction]
        mass = _solve_absorption(transitions, labels, class_count, 1 - Decimal(alpha))
        if alpha:
            volumes = (weights.sum(axis=0) + weights.sum(axis=1)) @ mass
            counts = np.bincount(list(labels.values()), minlength=class_count).tolist()
            mass = mass * [(n + 1) / v if v else 0 for n, v in zip(counts, volumes, strict=True)]
        result = np.full((node_count, class_count), np.nan)
        for node in range(node_count):
            if node in labels:
                result[node] = np.eye(class_count)[labels[node]]
            elif total := mass[node].sum():
                result[node] = (mass[node] / total).astype(float)
        return result


def _solve_absorption(transitions, labels, class_count, survival):
    reached = set(labels)
    while (
        new_nodes := {i for i in range(len(transitions)) if any(transitions[i, list(reached)])}
        - reached
    ):
        reached |= new_nodes
    free = sorted(reached - set(labels))
    mass = np.full((len(transitions), class_count), Decimal(0))
    mass[list(labels), list(labels.values())] = Decimal(1)
    system = np.hstack(
        [-survival * transitions[np.ix_(free, free)], survival * transitions[free] @ mass]
    )
    for row, node in enumerate(free):
        system[row, row] = transitions[node].sum()
    for pivot in range(len(free)):
        system[pivot] /= system[pivot, pivot]
        for row in np.flatnonzero(system[:, pivot]):
            if row != pivot:
                system[row] -= system[row, pivot] * system[pivot]
    mass[free] = system[:, len(free) :]
    return mass
