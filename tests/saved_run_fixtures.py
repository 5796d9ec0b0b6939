"""Builds the runs in `persistence/saved`, which has a directory per writer.

- `0.2.0`: format 1, saved by that release (commit 56b4a2f).
- `format-1-extended`: format 1 with the keys that were added after it, saved by commit e55c435.
- `format-2`: saved by commit 96a4175.
- `format-3`: the current format. After raising `MODEL_VERSION`, run this file to record it again.

Never record a run of an older format again with later code.
"""

import json
from datetime import date, timedelta
from pathlib import Path

import networkx as nx
import numpy as np

import gssl_graph as gssl
from planted import make_planted_graph

FIXTURE_DIRECTORY = Path(__file__).parent / "persistence" / "saved"
RELEASED_DIRECTORY = FIXTURE_DIRECTORY / "0.2.0"
CURRENT_DIRECTORY = FIXTURE_DIRECTORY / "format-3"


def build_feature_run():
    """Every feature type, each correlated with the class."""
    edges, true_classes, _ = make_planted_graph(150, 3, homophily=0.6)
    random, graph = np.random.default_rng(1), nx.Graph()
    for node, index in enumerate(true_classes.tolist()):
        graph.add_node(
            f"n{node}",
            topic="ABC"[index] if node < 75 else None,
            title=" ".join(
                f"word{number}" for number in random.integers(8 * index, 8 * index + 20, 6)
            ),
            published=date(2020, 1, 1) + timedelta(int(200 * index + random.integers(400))),
            revised=f"{2015 + index + random.integers(3)}-0{random.integers(1, 10)}-15T08:30:00",
            venue=f"venue{index + random.integers(3)}",
            tags=[
                f"tag{number}" for number in index + random.choice(5, random.integers(1, 4), False)
            ],
            position=(random.normal(size=3) + index).round(2).tolist(),
            embedding=(random.normal(size=34) + index / 3).round(1).tolist(),
            price=round(random.normal(index), 2) if node % 7 else None,
            reviewed=bool(random.random() < 0.2 + 0.3 * index),
        )
    graph.add_edges_from(
        (f"n{source}", f"n{target}")
        for source, target in zip(edges.sources, edges.targets, strict=True)
    )
    names = [name for name in graph.nodes["n0"] if name != "topic"]
    return graph, {"labels": "topic", "features": names, "names": "title"}


def build_tree_run():
    """The class is the sign of a product, which only the boosted trees can fit."""
    edges, true_classes, _ = make_planted_graph(500, 2, degree=2, homophily=0.3)
    random, graph = np.random.default_rng(2), nx.Graph()
    for node, index in enumerate(true_classes.tolist()):
        x, y = random.integers(1, 9, 2).tolist()
        sign = int(random.choice([-1, 1]))
        label = index if node < 420 else None
        graph.add_node(node, label=label, x=sign * x, y=sign * y * (2 * index - 1))
    graph.add_edges_from(zip(edges.sources.tolist(), edges.targets.tolist(), strict=True))
    return graph, {"features": ["x", "y"]}


def build_knowledge_graph_run():
    """Typed, directed edges with class nodes and targets."""
    random, graph = np.random.default_rng(3), nx.MultiDiGraph()
    for index, name in enumerate(("Noir", "Western")):
        graph.add_node(f"genre{index}", kind="Genre", name=name)
    for node in range(160):
        index, film = node % 2, f"film{node}"
        graph.add_node(film, kind="Film", name=f"Film {node}")
        if node < 100:
            graph.add_edge(film, f"genre{index}", type="IN_GENRE")
        for actor in 2 * random.integers(8, size=2) + (index + (random.random(2) < 0.1)) % 2:
            graph.add_edge(f"actor{actor}", film, type="ACTED_IN")
        relation = ("SHOT_IN", "SET_IN")[index ^ (random.random() < 0.1)]
        graph.add_edge(film, f"city{random.integers(5)}", type=relation)
    return graph, {
        "class_relation": "IN_GENRE",
        "edge_type": "type",
        "targets": {"kind": "Film"},
        "names": "name",
    }


def build_hub_label_run():
    """Only hubs are labeled, so the model stores the support of its validation set."""
    graph = nx.disjoint_union_all(nx.barabasi_albert_graph(130, 2, seed) for seed in (4, 5))
    graph.add_edges_from((node, node + 130) for node in range(0, 130, 10))
    hubs = sorted(graph, key=graph.degree, reverse=True)[:60]
    return graph, {"labels": {node: "AB"[node // 130] for node in hubs}}


def build_pgp_run():
    """Soft labels, edge weights and nearest-neighbor edges."""
    graph, random = nx.karate_club_graph(), np.random.default_rng(6)
    for node, club in graph.nodes(data="club"):
        graph.nodes[node]["vector"] = (random.normal(size=3) + 2 * (club == "Officer")).tolist()
    labels = {0: "A", 1: {"A": 0.75, "B": 0.25}, 32: "B", 33: "B"}
    return graph, {"labels": labels, "method": gssl.PGP(0.2), "knn": gssl.KNN("vector", k=3)}


def build_rendezvous_run():
    """Several classes per node, tuples as ids, and an unreached node."""
    graph = nx.grid_2d_graph(4, 4)
    graph.add_node((9, 9))
    labels = {(0, 0): ["a", "b"], (0, 3): ["a"], (3, 0): ["c"], (3, 3): ["b", "c"]}
    return graph, {"labels": labels, "method": "rendezvous"}


def build_leakage_run():
    """A feature with target leakage, declared feature types, and NumPy times as ids."""
    edges, true_classes, _ = make_planted_graph(120, 2, homophily=0.7)
    random, graph = np.random.default_rng(7), nx.Graph()
    node_ids = list(np.datetime64("2021-03-04T05:06:07", "ns") + np.arange(120))
    for node, index in enumerate(true_classes.tolist()):
        graph.add_node(
            node_ids[node],
            label="AB"[index] if node < 60 else None,
            shelf=("left", "right")[index] if node < 60 else None,
            price=f"{index + random.integers(1, 4)},{random.integers(100, 999)}",
            sold=f"0{random.integers(1, 10)}/0{index + random.integers(1, 4)}/2021",
            zone=int(index + random.integers(3)),
        )
    graph.add_edges_from(
        (node_ids[source], node_ids[target])
        for source, target in zip(edges.sources, edges.targets, strict=True)
    )
    return graph, {
        "features": ["shelf", "price", "sold", "zone"],
        "feature_types": {"zone": "category"},
        "decimal": ",",
        "date_order": "dmy",
    }


def build_audit_run():
    """Audit labels, and a split by group."""
    edges, true_classes, _ = make_planted_graph(120, 2, homophily=0.8)
    graph = nx.Graph()
    for node, index in enumerate(true_classes.tolist()):
        label = "AB"[index] if node < 70 else None
        graph.add_node(node, label=label, shop=node // 5, checked=40 <= node < 70)
    graph.add_edges_from(zip(edges.sources.tolist(), edges.targets.tolist(), strict=True))
    return graph, {"group": "shop", "audit_property": "checked"}


RUN_BUILDERS = {
    "features": build_feature_run,
    "trees": build_tree_run,
    "knowledge_graph": build_knowledge_graph_run,
    "hub_labels": build_hub_label_run,
    "pgp": build_pgp_run,
    "rendezvous": build_rendezvous_run,
    "leakage": build_leakage_run,
    "audit": build_audit_run,
}


def describe_run(result):
    """The graph, labels and probabilities of `result`, as JSON values."""
    graph, inputs = result.graph, result.problem.attributed_graph
    return {
        "nodes": list(map(repr, result.nodes)),
        "edges": [graph.sources.tolist(), graph.targets.tolist()],
        "directed": graph.directed,
        "weights": inputs.weights.tolist(),
        "relations": inputs.edge_type and list(inputs.graph.edge_column(inputs.edge_type)),
        "readings": inputs.features and dict(inputs.features.descriptions),
        "classes": list(result.classes),
        "known": list(map(repr, result.known)),
        "known_labels": result.problem.known_labels.list_labels(),
        "labels": {
            repr(node): sorted(label) if isinstance(label, frozenset) else label
            for node, label in result.labels.items()
        },
        "probabilities": [list(result[node].values()) for node in result],
    }


def record_run(name):
    graph, settings = RUN_BUILDERS[name]()
    result = gssl.classify(graph, **settings)
    result.save(CURRENT_DIRECTORY / f"{name}.gssl")
    expected = {"run": describe_run(result), "evaluation": gssl.evaluate(result).to_dict()}
    text = json.dumps(expected, separators=(",", ":"))
    (CURRENT_DIRECTORY / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    for run_name in RUN_BUILDERS:
        record_run(run_name)
