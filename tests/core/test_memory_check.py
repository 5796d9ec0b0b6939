"""The memory check's estimate is within a factor of 1.5 of the traced peak."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

import gssl_graph as gssl
from gssl_graph.utils import memory
from planted import make_planted_graph


@pytest.mark.parametrize(
    ("method", "class_count", "feature_count"),
    [("pgp", 100, 0), ("auto", 60, 0), ("auto", 3, 48)],
)
def test_memory_estimate_is_close_to_traced_peak(
    monkeypatch, tmp_path, method, class_count, feature_count
):
    graph, _, labels = make_planted_graph(10_500, class_count, labeled_fraction=0.02)
    features = np.random.default_rng(0).random((10_500, feature_count)) if feature_count else None
    classify = partial(gssl.classify, graph, labels, method=method, features=features)
    classify().save(tmp_path / "run.gssl")  # Also loads the compiled kernels.
    loaded_runs = [gssl.load(tmp_path / "run.gssl") for _ in range(2)]
    monkeypatch.setattr(memory, "_MAX_UNCHECKED_BYTES", 0)

    for operation in (classify, lambda: gssl.update(loaded_runs.pop(), {9000: 0})):
        estimates = []
        with monkeypatch.context() as patch:
            for module in ("api", "methods.auto.estimator"):
                patch.setattr(
                    f"gssl_graph.{module}.check_memory",
                    lambda byte_count, *_, estimates=estimates: estimates.append(byte_count),
                )
            tracemalloc.start()
            try:
                operation()
                peak = tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
        assert peak / 1.5 < max(estimates) < peak * 1.5
        with monkeypatch.context() as patch:
            patch.setattr(memory, "get_available_memory", lambda peak=peak: peak / 1.5)
            with pytest.raises(gssl.InputError, match="GiB are free"):
                operation()
