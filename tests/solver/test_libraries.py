"""Thread limits, numba's disk cache and Faiss in restricted environments."""

import errno
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sklearn.neighbors  # noqa: F401 - loads OpenMP
from numba.core import caching
from numba.core.errors import TypingError
from threadpoolctl import threadpool_info, threadpool_limits

import gssl_graph as gssl
from gssl_graph.points import search
from gssl_graph.solver import call_with_openmp, use_thread_pool
from gssl_graph.solver.compiled.kernel import compile_kernel


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    for name in ("GSSL_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(("limit", "expected"), [("1", 1), ("3,2", 3), ("64", 8), ("", 8)])
def test_thread_count_respects_omp_num_threads(monkeypatch, limit, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert gssl.thread_count() == expected


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(("library_limit", "gssl_limit"), [(1, 8), (2, 1)])
def test_library_thread_pools_respect_both_limits(monkeypatch, library_limit, gssl_limit):
    monkeypatch.setenv("GSSL_THREADS", str(gssl_limit))
    with threadpool_limits(library_limit):
        before = [pool["num_threads"] for pool in threadpool_info()]
        assert {pool["num_threads"] for pool in call_with_openmp(threadpool_info)} == {1}
        assert [pool["num_threads"] for pool in threadpool_info()] == before


def test_overlapping_runs_restore_the_blas_limit():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other_thread:
        before, later_block = threadpool_info(), use_thread_pool()
        with use_thread_pool():
            other_thread.submit(later_block.__enter__).result()
        other_thread.submit(later_block.__exit__, None, None, None).result()
        assert threadpool_info() == before


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(("platform", "expected"), [("darwin", 1), ("linux", 2)])
def test_faiss_uses_one_thread_on_macos(monkeypatch, platform, expected):
    faiss = pytest.importorskip("faiss")
    thread_counts, train = [], faiss.IndexIVFFlat.train

    def record_thread_count(index, points):
        thread_counts.append(faiss.omp_get_max_threads())
        train(index, points)

    monkeypatch.setattr(faiss.IndexIVFFlat, "train", record_thread_count)
    monkeypatch.setattr(search, "sys", type("FakeSys", (), {"platform": platform}))
    with threadpool_limits(2):
        search._build_ivf_index(np.random.default_rng(0).random((300, 8), np.float32))
    assert thread_counts == [expected]


def create_dispatcher():
    """A new dispatcher for the same function, as another process would have."""

    def increment_number(number):
        return number + 1

    dispatcher = compile_kernel(increment_number)
    assert dispatcher(1) == 2
    return dispatcher


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(("suffix", "content"), [("nbi", b""), ("nbi", b"\0" * 9), ("nbc", b"")])
def test_damaged_cache_entry_is_replaced(cache_directory, suffix, content):
    create_dispatcher()
    (path,) = cache_directory.rglob(f"*.{suffix}")
    path.write_bytes(content)
    assert not create_dispatcher().stats.cache_hits
    assert create_dispatcher().stats.cache_hits


def test_kernel_runs_when_damaged_cache_entry_cannot_be_deleted(cache_directory, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError

    create_dispatcher()
    (path,) = cache_directory.rglob("*.nbi")
    path.write_bytes(b"")
    monkeypatch.setattr(Path, "unlink", raise_permission_error)
    dispatcher = create_dispatcher()
    assert dispatcher(0.5) == 1.5
    assert not dispatcher.stats.cache_hits


def test_compilation_error_is_raised(cache_directory):
    def open_file(path):
        return open(path)

    with pytest.raises(TypingError):
        compile_kernel(open_file)(1)


def test_kernel_runs_when_cache_write_fails(cache_directory, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", raise_disk_full)
    assert create_dispatcher()(2) == 3
    assert not list(cache_directory.rglob("*.nb?"))


def test_read_only_home_uses_a_private_temporary_directory(tmp_path, monkeypatch):
    """Root can write anywhere, so the test denies numba's probe of the other directories."""
    create_file = tempfile.TemporaryFile

    def probe_directory(dir):
        if not Path(dir).is_relative_to(tmp_path):
            raise PermissionError
        return create_file(dir=dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", probe_directory)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    create_dispatcher()
    assert create_dispatcher().stats.cache_hits
    (directory,) = tmp_path.iterdir()
    directory.chmod(0o777)
    assert create_dispatcher().stats.cache_path is None


@pytest.mark.parametrize("module", ["numpy", "gssl_files.commands"])
def test_sigint_during_import_exits_without_traceback(module):
    script = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class InterruptingFinder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            signal.raise_signal(signal.SIGINT)
sys.meta_path.insert(0, InterruptingFinder())
import runpy
runpy.run_module("gssl_graph", run_name="__main__")
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (130, "")
