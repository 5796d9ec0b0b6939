"""The stability and speed of `update` on m10: 39,000 papers, 25% of them with a title."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import networkx as nx
import numpy as np

import gssl_graph as gssl
from benchmarks import tasks
from benchmarks.measure import print_header, print_row


def run_benchmark(options: Namespace) -> None:
    task, rng = tasks.Task.from_name("m10"), np.random.default_rng(options.seed)
    (train, test), *_ = task.iterate_splits(1)
    full_graph, labels = nx.Graph(), task.get_labels(train)
    full_graph.add_nodes_from(
        (node, {"title": title}) for node, title in enumerate(task.nodes["title"])
    )
    full_graph.add_edges_from(
        zip(task.graph.sources.tolist(), task.graph.targets.tolist(), strict=True)
    )
    classify = partial(gssl.classify, labels=labels, features="title")
    unlabeled_nodes = np.setdiff1d(np.arange(len(full_graph)), train)

    def format_accuracy(result: gssl.Result) -> str:
        is_correct = [result.labels[node] == label for node, label in task.get_labels(test).items()]
        return f"{100 * np.mean(is_correct):.1f}"

    print_header(
        "New nodes", "Other labels that flip", "Percent right", "After a fresh run", "Learned again"
    )
    fresh_result = classify(full_graph)
    for new_node_count in (10, 10, 10, len(full_graph) // 20, len(full_graph) // 11):
        reduced_graph = nx.Graph(full_graph)
        reduced_graph.remove_nodes_from(
            rng.choice(unlabeled_nodes, new_node_count, replace=False).tolist()
        )
        initial_result = classify(reduced_graph)
        result = gssl.update(initial_result, graph=full_graph)
        flip_count = sum(
            label not in (None, result.labels[node])
            for node, label in initial_result.labels.items()
        )
        print_row(
            new_node_count,
            flip_count,
            format_accuracy(result),
            format_accuracy(fresh_result),
            result.model.changed_fraction == 0,
        )

    print_header("One new label, seconds", "Fresh run", "`update`", "Ratio", "`save`", "`load`")
    with TemporaryDirectory() as directory:
        for name, call in (
            ("auto", classify),
            *(
                (method, partial(classify, features=None, method=method))
                for method in ("pgp", "rendezvous")
            ),
        ):
            result, path = call(full_graph), Path(directory, "run.gssl")
            calls = (
                partial(call, full_graph),
                partial(gssl.update, result, task.get_labels(test[:1])),
                partial(result.save, path),
                partial(gssl.load, path),
            )
            seconds = [
                min(repeat(timed_call, number=1, repeat=options.repeats)) for timed_call in calls
            ]
            cells = [f"{duration:.2f}" for duration in seconds]
            print_row(name, *cells[:2], f"{seconds[0] / seconds[1]:.1f}x", *cells[2:])
