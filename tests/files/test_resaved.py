"""Random graphs written by pandas, R or NetworkX round-trip, with the options that errors name."""

import csv
import random

import networkx as nx
import pandas as pd
import pytest

import gssl_graph as gssl

IDS = [
    ["0", "1", "2", "3", "4", "5", "6"],
    ["007", "7", "1e3", "1000", "-1", "7.5", "12"],
    ["a", "NA", "null", "#tag", "%d", "source", "é"],
    ["Ann Lee", "Bob", "Route 66", "Lee, Ann", "5", "B-52", "O'Hara"],
]


def create_pandas_writer(**options):
    def write_table(table, path, separator):
        table.to_csv(path, sep=separator, decimal="," if separator == ";" else ".", **options)
        return None if options.get("header", True) else list(table)

    return write_table


def create_r_writer(row_name_header):
    def write_table(table, path, separator):
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow([*row_name_header, *table])
            writer.writerows([str(name), *row] for name, *row in table.itertuples())

    return write_table


def create_networkx_writer(write_edges):
    def write_table(table, path, separator):
        graph = nx.from_pandas_edgelist(table, edge_attr="weight", create_using=nx.DiGraph)
        write_edges(graph, path, delimiter=separator)
        return list(table)

    return write_table


TABLE_WRITERS = [
    create_pandas_writer(),
    create_pandas_writer(index=False),
    create_pandas_writer(index=False, header=False),
    create_pandas_writer(index=False, encoding="utf-8-sig", lineterminator="\r\n"),
    create_r_writer([""]),
    create_r_writer([]),
]
NETWORKX_WRITERS = [
    create_networkx_writer(nx.write_edgelist),
    create_networkx_writer(nx.write_weighted_edgelist),
]


def read_with_suggested_options(paths, candidate_options):
    """Read `paths`, adding each of `candidate_options` only after an error names it."""
    options = {}
    while True:
        try:
            return gssl.read(*paths, **options)
        except gssl.InputError as error:
            suggested = [
                name
                for name in candidate_options
                if f"{name}=" in str(error) and name not in options
            ]
            if not suggested:
                raise
            options[suggested[0]] = candidate_options[suggested[0]]


@pytest.mark.parametrize("seed", range(300))
def test_random_graph_round_trips_through_text_tables(tmp_path, seed):
    rng = random.Random(seed)
    ids = rng.choice(IDS)
    pairs = {tuple(rng.sample(ids, 2)): None for _ in range(rng.choice([1, 2, 3, 12]))}
    edges = pd.DataFrame(list(pairs), columns=["source", "target"])
    separator = rng.choice(",;\t ")
    needs_quotes = any(separator in node for node in ids)
    write_edges = rng.choice(TABLE_WRITERS if needs_quotes else TABLE_WRITERS + NETWORKX_WRITERS)
    if is_weighted := write_edges in NETWORKX_WRITERS or rng.random() < 0.5:
        edges["weight"] = [rng.choice([0.5, 1.0, 2.25]) for _ in pairs]
    labeled_nodes = dict.fromkeys(rng.choice(pair) for pair in pairs)
    topics = {node: rng.choice(["A", "B c", "1"]) for node in labeled_nodes}
    nodes = pd.DataFrame(topics.items(), columns=["id", "label"])
    write_nodes = rng.choice(TABLE_WRITERS)

    paths = tmp_path / "edges.txt", tmp_path / "nodes.txt"
    candidate_options = {
        "separator": separator,
        "comment": "",
        "edge_columns": write_edges(edges, paths[0], separator),
        "node_columns": write_nodes(nodes, paths[1], separator),
    }
    graph = read_with_suggested_options(paths, candidate_options)

    weights = graph.edge_columns["weight"] if is_weighted else []
    actual_edges = [
        (*graph.edge(index), *weights[index : index + 1]) for index in range(len(graph.targets))
    ]
    assert sorted(actual_edges) == sorted(edges.itertuples(index=False, name=None))
    labels = dict(zip(graph.nodes, graph.columns["label"], strict=True))
    assert {node: topic for node, topic in labels.items() if topic} == topics
