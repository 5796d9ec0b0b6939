"""Dask on loopback: solve time against one machine, and edges that exceed a worker's memory."""

import warnings
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import gssl_graph as gssl
from benchmarks.measure import print_header, print_row, read_memory_megabytes

_CLASS_COUNT = 10
_EDGES_PER_FILE = 1_000_000


def run_benchmark(options: Namespace) -> None:
    warnings.simplefilter("ignore")
    # Runs first, so that the client's peak memory does not include the speed benchmark.
    if not options.only or "memory" in options.only:
        _measure_worker_memory(options.seed)
    if not options.only or "speed" in options.only:
        print_header(
            "Nodes",
            "Method",
            "One machine, s",
            "Cluster, s",
            "Ratio",
            "Partitioning, s",
            "Rounds",
            "MB a round",
        )
        for node_count in (400_000, 1_000_000):
            _compare_solve_times(node_count, options)


def _create_cluster(worker_count: int, memory_limit: int) -> LocalCluster:
    loopback_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    return LocalCluster(
        n_workers=worker_count, threads_per_worker=1, memory_limit=memory_limit, **loopback_options
    )


def _write_edges(directory: str, node_count: int, edge_count: int, seed: int) -> dict[int, int]:
    """Write random edges to `directory`, and return the labels of 10% of the nodes.

    Node i has class i mod 10, and 70% of the edges are moved to within a class.
    """
    rng = np.random.default_rng(seed)
    for partition in range(edge_count // _EDGES_PER_FILE):
        sources, targets = rng.integers(node_count, size=(2, _EDGES_PER_FILE))
        targets += (sources % _CLASS_COUNT - targets % _CLASS_COUNT) * (
            rng.random(len(sources)) < 0.7
        )
        table = {"source": sources, "target": targets, "weight": rng.uniform(1, 2, len(sources))}
        pd.DataFrame(table).to_parquet(Path(directory, f"{partition:03}.parquet"))
    return {node: node % _CLASS_COUNT for node in range(node_count // 10)}


def _read_loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _compare_solve_times(node_count: int, options: Namespace) -> None:
    with TemporaryDirectory() as directory, _create_cluster(2, 0) as cluster, Client(cluster):
        labels = _write_edges(directory, node_count, 20_000_000, options.seed)
        for method in ("rendezvous", "pgp"):
            local_result = gssl.classify(pd.read_parquet(directory), labels, method=method)
            cluster_result = gssl.classify(dd.read_parquet(directory), labels, method=method)
            difference = abs(
                cluster_result.probabilities[cluster_result.graph.positions(local_result.nodes)]
                - local_result.probabilities
            )
            assert difference.max() <= 2e-6
            # An empty update repeats the solve without reloading the edges.
            local_seconds = min(
                gssl.update(local_result, {}).info.timings["solve"] for _ in range(options.repeats)
            )
            initial_bytes = _read_loopback_bytes()
            cluster_seconds = min(
                gssl.update(cluster_result, {}).info.timings["solve"]
                for _ in range(options.repeats)
            )
            traffic = (
                (_read_loopback_bytes() - initial_bytes)
                / options.repeats
                / cluster_result.info.iterations
                / 1e6
            )
            setup = cluster_result.info.timings["read"] + cluster_result.info.timings["build"]
            times = (
                f"{local_seconds:.2f}",
                f"{cluster_seconds:.2f}",
                f"{cluster_seconds / local_seconds:.1f}x",
                f"{setup:.0f}",
            )
            print_row(
                f"{node_count:,}", method, *times, cluster_result.info.iterations, f"{traffic:.0f}"
            )


def _measure_worker_memory(seed: int) -> None:
    edge_count, memory_limit = 80_000_000, 1000 * 2**20
    with (
        TemporaryDirectory() as directory,
        _create_cluster(4, memory_limit) as cluster,
        Client(cluster) as client,
    ):
        labels = _write_edges(directory, 500_000, edge_count, seed)
        initial_workers, started = client.nthreads(), perf_counter()
        result = gssl.classify(dd.read_parquet(directory), labels, method="rendezvous")
        seconds = perf_counter() - started
        peaks = client.run(read_memory_megabytes, "VmHWM")
        accuracy = np.mean(result.winners == np.array(result.nodes) % _CLASS_COUNT)
        print_header(
            "Edges, MB",
            "A worker's limit, MB",
            "Workers' peaks, MB",
            "Restarts",
            "Client's peak, MB",
            "s",
            "Right",
        )
        print_row(
            f"{24 * edge_count / 2**20:.0f}",
            memory_limit >> 20,
            ", ".join(f"{peak:.0f}" for peak in peaks.values()),
            len(initial_workers.keys() - peaks.keys()),
            f"{read_memory_megabytes('VmHWM'):.0f}",
            f"{seconds:.0f}",
            f"{accuracy:.1%}",
        )
