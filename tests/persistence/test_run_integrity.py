"""A saved run is exact or rejected, and a save deletes the temporary files of a killed one."""

import io
import signal
import subprocess
import sys
from datetime import datetime
from zipfile import ZipFile
from zoneinfo import ZoneInfo

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from neo4j.time import DateTime

import gssl_graph as gssl
from gssl_graph.utils import replace_file
from saved_run_fixtures import CURRENT_DIRECTORY, RELEASED_DIRECTORY, describe_run

NANOSECONDS = np.datetime64("2021-03-04T05:06:07", "ns") + np.arange(4)


@pytest.mark.parametrize(
    "values",
    [
        list(NANOSECONDS),
        list(np.datetime64("2021-03") + np.arange(4)),
        list(np.arange(4).astype("timedelta64[ns]")),
        list(pd.DatetimeIndex(NANOSECONDS)),
        list(pd.DatetimeIndex(NANOSECONDS, tz="Europe/Paris")),
        [pd.Timestamp(f"2021-03-04 05:06:07.00000000{digit}-03:30") for digit in range(4)],
        list(pd.to_timedelta(range(4))),
        [("event", value) for value in NANOSECONDS],
    ],
    ids=lambda values: repr(values[1]),
)
def test_time_ids_and_classes_are_saved_exactly(tmp_path, values):
    result = gssl.classify(nx.path_graph(values), {values[0]: values[1], values[3]: values[2]})
    result.save(tmp_path / "run.gssl")
    loaded = gssl.load(tmp_path / "run.gssl")
    assert repr((loaded.nodes, loaded.classes)) == repr((values, (values[1], values[2])))
    assert dict(loaded) == dict(result)


def test_datetime64_arrays_keep_their_type():
    graph = gssl.Graph(NANOSECONDS, [0, 1, 2], [1, 2, 3], columns={"label": NANOSECONDS[::-1]})
    result = gssl.classify(graph, method="pgp")
    assert repr(result.classes) == repr(tuple(result.nodes)) == repr(tuple(NANOSECONDS))


@pytest.mark.parametrize(
    "node",
    [
        DateTime(2021, 3, 4, 5, 6, 7, 1),
        datetime(2021, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    ],
    ids=repr,
)
def test_save_rejects_id_that_cannot_be_restored_exactly(tmp_path, node):
    with pytest.raises(gssl.InputError, match="cannot be saved exactly"):
        gssl.classify(nx.path_graph([0, node, 1]), {0: "A", 1: "B"}).save(tmp_path / "run.gssl")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("label", [pd.NaT, pd.NA, np.datetime64("NaT", "s")], ids=repr)
def test_label_removed_by_a_missing_value_is_saved(tmp_path, label):
    result = gssl.classify(nx.path_graph(4), {0: "A", 1: "A", 3: "B"})
    gssl.update(result, {1: label}).save(tmp_path / "run.gssl")
    assert gssl.load(tmp_path / "run.gssl").known == [0, 3]


def write_halved_arrays(source, path, keep_data):
    """For each array in `source`, write a copy to `path` with half its rows, and yield."""
    with ZipFile(source) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    for name in entries.keys() - {"run.json"}:
        array = np.load(io.BytesIO(entries[name]))
        np.save(damaged := io.BytesIO(), array[: len(array) // 2])
        if keep_data:
            damaged.write(array[len(array) // 2 :].tobytes())
        with ZipFile(path, "w") as archive:
            for entry_name, content in (entries | {name: damaged.getvalue()}).items():
                archive.writestr(entry_name, content)
        yield


@pytest.mark.parametrize("keep_data", [False, True], ids=["truncated", "header only"])
@pytest.mark.parametrize("run_name", ["trees", "knowledge_graph", "hub_labels"])
def test_load_rejects_array_with_half_its_rows(tmp_path, run_name, keep_data):
    path = tmp_path / "run.gssl"
    for _ in write_halved_arrays(CURRENT_DIRECTORY / f"{run_name}.gssl", path, keep_data):
        with pytest.raises(gssl.InputError, match="damaged"):
            gssl.load(path)


@pytest.mark.parametrize("run_name", ["trees", "knowledge_graph", "hub_labels"])
def test_migration_rejects_truncated_array_unless_it_is_in_the_dropped_model(tmp_path, run_name):
    source, path = RELEASED_DIRECTORY / f"{run_name}.gssl", tmp_path / "run.gssl"
    expected, messages = describe_run(gssl.load(source)), []
    for _ in write_halved_arrays(source, path, keep_data=False):
        try:
            assert describe_run(gssl.load(path)) == expected
        except gssl.InputError as error:
            messages.append(str(error))
    assert messages
    assert all("damaged" in message for message in messages)


def test_next_save_deletes_only_abandoned_temporary_files(tmp_path):
    script = (
        "import signal, sys, numpy, gssl_graph\n"
        "numpy.lib.format.write_array = lambda *_, **__: signal.raise_signal(signal.SIGTERM)\n"
        "gssl_graph.load(sys.argv[1]).save(sys.argv[2])"
    )
    source, target = CURRENT_DIRECTORY / "pgp.gssl", tmp_path / "run.gssl"
    process = subprocess.run([sys.executable, "-c", script, source, target])
    assert (process.returncode, len(list(tmp_path.iterdir()))) == (-signal.SIGTERM, 1)
    (tmp_path / ".gssl-0123456789abcdef.tmp").write_text("left by release 0.2.0")
    (tmp_path / ".gssl-notes.tmp").write_text("the user's")
    with replace_file(tmp_path / "concurrent.csv") as file:
        gssl.load(source).save(target)
        file.write(b"complete")
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"run.gssl", "concurrent.csv", ".gssl-notes.tmp"}
    assert (tmp_path / "concurrent.csv").read_text() == "complete"
