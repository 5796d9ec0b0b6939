"""The compiled solver with threads, forks, SIGINT and a read-only file system."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

import gssl_graph as gssl

SIDE = 250
GRID = sparse.csr_array(sparse.kronsum(*[sparse.eye_array(SIDE, k=1)] * 2))


def classify_grid(matrix=GRID):
    """Solve with nested dissection, and with multigrid at a `tol` below dissection's rounding
    error.
    """
    labels = {0: "A", 777: "B", SIDE**2 - 1: "C"}
    results = [gssl.classify(matrix, labels, method="rendezvous", tol=tol) for tol in (1e-6, 2e-9)]
    assert "dissection" in results[0].info.solver
    assert "multigrid" in results[1].info.solver
    return np.array([result.probabilities for result in results])


@pytest.fixture(scope="module")
def expected_probabilities():
    return classify_grid()


@pytest.fixture
def set_threads():
    yield gssl.set_threads
    gssl.set_threads(None)


@pytest.mark.parametrize("thread_count", [1, 2, 5])
def test_result_is_bitwise_independent_of_thread_count(
    expected_probabilities, set_threads, thread_count
):
    set_threads(thread_count)
    thread_ids = set()
    threading.setprofile(lambda *_: thread_ids.add(threading.get_ident()))
    try:
        assert np.array_equal(classify_grid(), expected_probabilities)
    finally:
        threading.setprofile(None)
    assert bool(thread_ids) == (thread_count > 1)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gssl")]


def test_invalid_thread_count_is_rejected(set_threads, monkeypatch):
    with pytest.raises(gssl.InputError, match="thread count is 0"):
        set_threads(0)
    monkeypatch.setenv("GSSL_THREADS", "many")
    with pytest.raises(gssl.InputError, match="GSSL_THREADS is 'many'"):
        classify_grid()


def test_concurrent_threads_give_identical_results(expected_probabilities):
    with ThreadPoolExecutor(4) as pool:
        for result in [pool.submit(classify_grid) for _ in range(4)]:
            assert np.array_equal(result.result(), expected_probabilities)


@pytest.mark.parametrize("start_method", multiprocessing.get_all_start_methods())
def test_worker_processes_give_identical_results(expected_probabilities, start_method):
    with ProcessPoolExecutor(2, multiprocessing.get_context(start_method)) as pool:
        for result in [pool.submit(classify_grid) for _ in range(2)]:
            assert np.array_equal(result.result(timeout=120), expected_probabilities)


def test_solve_succeeds_after_sigint_interrupts_previous_solve(expected_probabilities, monkeypatch):
    from gssl_graph.solver.compiled.level import System

    products = []
    multiply = System.multiply_block

    def interrupt_third_product(*arguments):
        products.append(None)
        if len(products) == 3:
            signal.raise_signal(signal.SIGINT)
        return multiply(*arguments)

    monkeypatch.setattr(System, "multiply_block", interrupt_third_product)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            classify_grid()
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert len(products) == 3
    assert np.array_equal(classify_grid(), expected_probabilities)


def run_python(script, **variables):
    process = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True
    )
    assert not process.stderr
    return process.stdout.split()


def test_kernels_run_without_writable_cache_directory():
    """Root can write anywhere, so the test makes numba's probe of each directory fail."""
    script = """
import tempfile
def deny_access(*arguments, **keywords): raise PermissionError
tempfile.TemporaryFile = deny_access
import gssl_graph as gssl, scipy.sparse as sparse
result = gssl.classify(sparse.eye_array(20_001, k=1), {0: "A", 20_000: "B"}, method="rendezvous")
from gssl_graph.solver.compiled import assembly
print(round(result[5_000]["A"], 6), assembly._inspect_rows.stats.cache_path)
"""
    assert run_python(script) == ["0.75", "None"]


def test_small_graph_does_not_import_numba():
    script = """
import sys, gssl_graph as gssl, scipy.sparse as sparse
gssl.classify(sparse.eye_array(5_000, k=1), {0: "A", 4_999: "B"}, method="pgp")
print("numba" in sys.modules)
"""
    assert run_python(script) == ["False"]


def test_read_only_input_matrix_is_accepted(expected_probabilities):
    matrix = (GRID + GRID.T).tocsr()
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    np.testing.assert_allclose(classify_grid(matrix), expected_probabilities, rtol=0, atol=2e-6)
