"""End-to-end time from a large CSV file, and each reader against a baseline at two sizes."""

import gc
import json
import sys
import warnings
from argparse import Namespace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import igraph
import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import rdflib

import gssl_graph as gssl
from benchmarks.families import generate_heavy_tailed
from benchmarks.measure import measure_call, measure_command, print_header, print_row

_NETWORKX_SCRIPT = """
import csv, sys
import networkx as nx
edges, nodes, out = sys.argv[1:]
with open(edges, "rb") as file:
    next(file)
    graph = nx.read_edgelist(file, delimiter=",", data=False)
with open(nodes) as file:
    labels = {row["id"]: row["topic"] for row in csv.DictReader(file)}
nx.set_node_attributes(graph, labels, "label")
with open(out, "w") as file:
    csv.writer(file).writerows(zip(graph, nx.node_classification.harmonic_function(graph)))
"""
_IRI = "http://example.org/"


def run_benchmark(options: Namespace) -> None:
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as directory:
        if not options.only or "whole" in options.only:
            _measure_end_to_end(Path(directory), options)
        _compare_readers(Path(directory), options)


def generate_tables(
    node_count: int, seed: int, labeled_fraction: float = 0.1
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return shuffled edges with string ids, ten per node, and a table of the labeled nodes."""
    problem = generate_heavy_tailed(node_count, 10, seed)
    ids = np.array([f"node-{number:x}" for number in range(node_count)], object)
    sources, targets = problem.matrix.nonzero()
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sources < targets))
    labels = problem.draw_labels(labeled_fraction, seed)
    return (
        pd.DataFrame({"source": ids[sources[order]], "target": ids[targets[order]]}),
        pd.DataFrame({"id": ids[list(labels)], "topic": [f"c{k}" for k in labels.values()]}),
    )


def _measure_end_to_end(directory: Path, options: Namespace) -> None:
    paths = edges, nodes, output_path = [
        directory / f"{name}.csv" for name in ("edges", "nodes", "out")
    ]
    # NetworkX allocates a dense matrix of labeled nodes by nodes, which limits the label count.
    for table, path in zip(generate_tables(1_020_000, options.seed, 1e-4), paths, strict=False):
        table.to_csv(path, index=False)
    print_header(
        f"{len(edges.read_bytes().splitlines()) - 1:,} edges", "s", "MB", "quicker", "memory"
    )
    baseline = measure_command(sys.executable, "-c", _NETWORKX_SCRIPT, *paths)
    print_row("NetworkX", f"{baseline.seconds:.1f}", f"{baseline.megabytes:.0f}", "", "")
    command = [
        sys.executable,
        "-m",
        "gssl_graph",
        "classify",
        edges,
        "--nodes",
        nodes,
        "-o",
        output_path,
    ]
    for method in ("rendezvous", "pgp", "auto"):
        runs = (measure_command(*command, "--label", "topic", "--method", method) for _ in range(2))
        fastest = min(runs, key=lambda measurement: measurement.seconds)
        ratios = (
            f"{baseline.seconds / fastest.seconds:.1f}x",
            f"{fastest.megabytes / baseline.megabytes:.0%}",
        )
        print_row(f"gssl, {method}", f"{fastest.seconds:.1f}", f"{fastest.megabytes:.0f}", *ratios)


def _save_triples(edges: pd.DataFrame, path: Path) -> None:
    lines = f"<{_IRI}" + edges["source"] + f"> <{_IRI}cites> <{_IRI}" + edges["target"] + "> .\n"
    path.write_text("".join(lines))


def _save_rdf_xml(edges: pd.DataFrame, path: Path) -> None:
    rows = (
        f'<rdf:Description rdf:about="{_IRI}{source}"><cites rdf:resource="{_IRI}{target}"/>'
        "</rdf:Description>\n"
        for source, target in zip(edges["source"], edges["target"], strict=True)
    )
    path.write_text(f'<rdf:RDF xmlns:rdf="{rdflib.RDF}" xmlns="{_IRI}">{"".join(rows)}</rdf:RDF>')


def _save_workbook(edges: pd.DataFrame, path: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (list(edges), *edges.itertuples(index=False)):
        sheet.append(row)
    book.save(path)


def _wrap_networkx_writer(write):
    return lambda edges, path: write(nx.from_pandas_edgelist(edges, edge_attr=True), path)


def _save_with_igraph(edges: pd.DataFrame, path: Path) -> None:
    igraph.Graph.DataFrame(edges, directed=False, use_vids=False).write(str(path))


def _wrap_pandas_reader(read):
    return lambda path: nx.from_pandas_edgelist(read(path), edge_attr=True)


# For each extension: the writer, the baseline's name and reader, and the smaller edge count.
_FORMATS = {
    "csv": (
        partial(pd.DataFrame.to_csv, index=False),
        "pandas, NetworkX",
        _wrap_pandas_reader(pd.read_csv),
        100_000,
    ),
    "txt": (
        partial(pd.DataFrame.to_csv, index=False, header=False, sep=" "),
        "igraph",
        igraph.Graph.Read_Ncol,
        100_000,
    ),
    "parquet": (
        pd.DataFrame.to_parquet,
        "pandas, NetworkX",
        _wrap_pandas_reader(pd.read_parquet),
        100_000,
    ),
    "xlsx": (_save_workbook, "pandas, NetworkX", _wrap_pandas_reader(pd.read_excel), 20_000),
    "graphml": (_save_with_igraph, "igraph", igraph.Graph.Read_GraphML, 100_000),
    "gml": (_save_with_igraph, "igraph", igraph.Graph.Read_GML, 100_000),
    "net": (_save_with_igraph, "igraph", igraph.Graph.Read_Pajek, 100_000),
    "gexf": (_wrap_networkx_writer(nx.write_gexf), "NetworkX", nx.read_gexf, 30_000),
    "json": (
        _wrap_networkx_writer(
            lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph)))
        ),
        "NetworkX",
        lambda path: nx.node_link_graph(json.loads(Path(path).read_text())),
        100_000,
    ),
    "nt": (_save_triples, "rdflib", lambda path: rdflib.Graph().parse(path), 20_000),
    "ttl": (_save_triples, "rdflib", lambda path: rdflib.Graph().parse(path), 20_000),
    "rdf": (_save_rdf_xml, "rdflib", lambda path: rdflib.Graph().parse(path), 20_000),
}


def _read_with_weights(path: Path) -> None:
    """Read `path` and load its weights, which gssl's readers otherwise convert lazily."""
    gssl.read(path).edge_columns.get("weight")


def _compare_readers(directory: Path, options: Namespace) -> None:
    print_header(
        "Format",
        "Edges",
        "gssl, s",
        "At 10x, s",
        "Growth",
        "Baseline",
        "Baseline at 10x, s",
        "Quicker",
    )
    for extension, (save, baseline_name, read_baseline, edge_count) in _FORMATS.items():
        if options.only and extension not in options.only:
            continue
        small, large, tiny = (
            directory / f"{name}.{extension}" for name in ("small", "large", "tiny")
        )
        for path, node_count in ((tiny, 20), (small, edge_count // 10), (large, edge_count)):
            edges = generate_tables(node_count, options.seed)[0]
            save(edges.assign(weight=np.arange(len(edges)) % 7 + 0.5), path)
        gc.freeze()  # Otherwise a collection in the fork would traverse all inherited objects.
        _read_with_weights(tiny)  # Excludes import time, as for the baselines.
        small_seconds, large_seconds = (
            min(
                measure_call(partial(_read_with_weights, path)).seconds
                for _ in range(options.repeats)
            )
            for path in (small, large)
        )
        baseline_seconds = measure_call(partial(read_baseline, str(large))).seconds
        cells = (
            f"{small_seconds:.2f}",
            f"{large_seconds:.2f}",
            f"{large_seconds / small_seconds:.1f}x",
        )
        print_row(
            extension,
            f"{edge_count:,}",
            *cells,
            baseline_name,
            f"{baseline_seconds:.2f}",
            f"{baseline_seconds / large_seconds:.1f}x",
        )
