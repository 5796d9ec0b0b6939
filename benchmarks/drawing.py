"""The manual's figure of Cora-ML, classified from ten labeled papers per topic."""

from argparse import Namespace
from pathlib import Path

import networkx as nx
import pandas as pd
from matplotlib.figure import Figure

import gssl_graph as gssl
from benchmarks.families import SHARED_GRAPHS


def run_benchmark(options: Namespace) -> None:
    directory = SHARED_GRAPHS / "cora-ml"
    papers = nx.from_pandas_edgelist(pd.read_parquet(directory / "edges.parquet"))
    papers = papers.subgraph(max(nx.connected_components(papers), key=len))
    topics = pd.read_parquet(directory / "nodes.parquet").set_index("id")["label"][list(papers)]
    topics = topics.str.rpartition("/")[2].str.replace("_", " ")
    labels = topics.groupby(topics).sample(10, random_state=options.seed)
    result = gssl.classify(papers, labels)
    accuracy = (
        (pd.Series(dict(result.labels)).reindex(topics.index) == topics).drop(labels.index).mean()
    )
    axes = Figure((10.5, 7), layout="constrained").subplots()
    gssl.plot(result, max_nodes=len(papers), ax=axes)
    title = (
        f"Cora-ML: {len(papers):,} papers from {len(labels)} labels, "
        f"{accuracy:.0%} of the rest right"
    )
    axes.set_title(title, loc="left")
    axes.figure.savefig(Path(options.chart).with_name("loop.png"), dpi=100)
    print(title)
