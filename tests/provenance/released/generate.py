"""Writes the fixtures in this directory. Run it under release 0.2.0, or with `0.1` under 0.1.0.

Every graph and node table holds several writes, each under its own prefix.
"""

import json
import shutil
import sys
from pathlib import Path

import igraph as ig
import networkx as nx
import pandas as pd

import gssl_graph as gssl

DIRECTORY = Path(__file__).parent
TOPICS = {"1": "A", "2": "A", "4": "A", "8": "B", "10": "B", "11": "B", "12": "B", "14": "C"}
TAGS = {"1": ["A", "B"], "8": ["B"], "14": ["C"]}


def build_graph():
    graph = nx.relabel_nodes(nx.barbell_graph(6, 0), lambda index: str(index + 1))
    graph.add_edges_from([("6", "13"), ("13", "14")])
    graph.add_edge("15", "16")
    nx.set_node_attributes(graph, TOPICS, "topic")
    return graph


def list_writes(source, is_first_release=False):
    """Each prefix, with its result or ranking and the keywords of its write."""
    single = gssl.classify(source, "topic", method="rendezvous")
    multi = gssl.classify(source, TAGS, method="rendezvous")
    writes = {
        "gssl": (single, {}),
        "custom": (gssl.classify(source, "topic"), {}),
        "multi": (multi, {}),
        "top0": (single, {"top_k": 0}),
        "top1": (single, {"top_k": 1}),
    }
    if is_first_release:
        return writes | {
            "multi0": (multi, {"top_k": 0}),
            "auto0": (writes["custom"][0], {"top_k": 0}),
        }
    ranking = gssl.rank(source, ["1", "2"])
    return writes | {"precise": (single, {"precision": 0.5}), "ranking": (ranking, {})}


def write_all_results(source, target, is_first_release=False):
    for prefix, (result, keywords) in list_writes(source, is_first_release).items():
        result.write(target, prefix, **keywords)


def save_networkx(graph, name):
    (DIRECTORY / name).write_text(json.dumps(nx.node_link_data(graph, edges="edges")) + "\n")


def save_igraph(graph, name):
    vertices, edges = graph.to_dict_list(use_vids=False, skip_none=False)
    (DIRECTORY / name).write_text(json.dumps({"vertices": vertices, "edges": edges}) + "\n")


def to_igraph(graph):
    converted = ig.Graph.from_networkx(graph, vertex_attr_hashable="name")
    for name in converted.vs.attribute_names():
        converted.vs[name] = [value or "" for value in converted.vs[name]]
    return converted


def write_library_graphs():
    graph, vertices = build_graph(), to_igraph(build_graph())
    write_all_results(graph, graph)
    write_all_results(vertices, vertices)
    save_networkx(graph, "networkx.json")
    save_igraph(vertices, "igraph.json")

    graph = nx.MultiDiGraph(build_graph().edges)
    nx.set_edge_attributes(graph, "LINK", "type")
    graph.add_edges_from(TOPICS.items(), type="TOPIC")
    vertices = to_igraph(graph)
    for source in (graph, vertices):
        settings = {"class_relation": "TOPIC", "edge_type": "type", "method": "rendezvous"}
        gssl.classify(source, **settings).write(source, "edges")
    save_networkx(graph, "networkx_class_edges.json")
    save_igraph(vertices, "igraph_class_edges.json")


def write_graph_files():
    graph = build_graph()
    paths = {
        name: DIRECTORY / f"graph.{name}"
        for name in ("graphml", "gexf", "gml", "paj", "json", "ttl")
    }
    nx.write_graphml(graph, paths["graphml"])
    nx.write_gexf(graph, paths["gexf"])
    save_networkx(graph, "graph.json")
    nx.write_pajek(graph, paths["paj"])
    lines = [
        f"node [ id {node} {f'topic "{topic}" ' if topic else ''}]"
        for node, topic in graph.nodes("topic")
    ]
    lines += [f"edge [ source {source} target {target} ]" for source, target in graph.edges]
    paths["gml"].write_text("\n".join(["graph [", *lines, "]\n"]))
    lines = [f"<{source}> <urn:to> <{target}> .\n" for source, target in graph.edges]
    lines += [f'<{node}> <urn:topic> "{topic}" .\n' for node, topic in TOPICS.items()]
    paths["ttl"].write_text("".join(lines))
    for path in paths.values():
        for prefix in list_writes(path):
            result, keywords = list_writes(path)[prefix]
            result.write(path, prefix, overwrite=True, **keywords)


def write_tables():
    graph, edges = build_graph(), DIRECTORY / "edges.csv"
    nx.to_pandas_edgelist(graph).to_csv(edges, index=False)
    nodes = pd.DataFrame({"id": list(graph), "topic": list(map(TOPICS.get, graph))})
    nodes.to_csv(DIRECTORY / "nodes.csv", index=False)
    nodes.to_parquet(DIRECTORY / "nodes.parquet")
    nodes.to_json(DIRECTORY / "nodes.jsonl", orient="records", lines=True)
    for path in sorted(DIRECTORY.glob("nodes.*")):
        for prefix, (result, keywords) in list_writes(gssl.read(edges, path)).items():
            result.write(path, prefix, overwrite=True, **keywords)
    source = gssl.read(edges, nodes)
    shutil.rmtree(output_directory := DIRECTORY / "output", ignore_errors=True)
    output_directory.mkdir()
    for prefix, (result, keywords) in list_writes(source).items():
        has_all_formats = prefix in ("multi", "top1", "ranking")
        for suffix in (".csv", ".tsv", ".parquet", ".jsonl", "") if has_all_formats else (".csv",):
            result.write(output_directory / f"{prefix}{suffix}", prefix, **keywords)
    write_all_results(source, nodes)
    nodes.to_parquet(DIRECTORY / "pandas.parquet")


if __name__ == "__main__":
    if sys.argv[1:] == ["0.1"]:
        write_all_results(first := build_graph(), first, is_first_release=True)
        save_networkx(first, "networkx_0_1.json")
    else:
        write_library_graphs()
        write_graph_files()
        write_tables()
