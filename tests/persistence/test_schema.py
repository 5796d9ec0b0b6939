"""The stored ids are stable, the schema is complete, and an inconsistent model is rejected."""

import dataclasses
import inspect
from zipfile import ZipFile

import numpy as np
import pytest

import gssl_graph as gssl
from gssl_graph.methods import METHODS
from gssl_graph.methods.auto.model import MODEL_VERSION
from gssl_graph.methods.auto.signals.registry import SIGNAL_TYPES
from gssl_graph.persistence import model_schema, schema
from gssl_graph.persistence.archive import Record, read_content, read_manifest, write_archive
from gssl_graph.persistence.field_types import RecordType, UnionType
from saved_run_fixtures import CURRENT_DIRECTORY, describe_run

FIXTURE_PATHS = sorted(CURRENT_DIRECTORY.glob("*.gssl"))


def read_run_record(path):
    with ZipFile(path) as archive:
        return read_content(archive, read_manifest(archive))


def iterate_records(value):
    if isinstance(value, Record):
        yield value
        value = value.fields
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iterate_records(item)


def iterate_record_types(value):
    if isinstance(value, RecordType):
        yield value
        children = [field_type for _, field_type in value.fields.values()]
    elif isinstance(value, UnionType):
        children = value.record_types
    else:
        names = "value_type", "item_type"
        children = [getattr(value, name) for name in names if hasattr(value, name)]
    for child in children:
        yield from iterate_record_types(child)


RECORD_TYPES = {
    record_type.record_id: record_type
    for module in (schema, model_schema)
    for value in vars(module).values()
    for record_type in iterate_record_types(value)
}


def collect_stored_ids(path):
    records = iterate_records(read_run_record(path))
    return {(record.record_id, field_id) for record in records for field_id in record.fields}


def save_modified_fixture(run_name, directory, record_id, field_id, modify_value):
    """Apply `modify_value` to one field of the first record with the id `record_id`."""
    run = read_run_record(CURRENT_DIRECTORY / f"{run_name}.gssl")
    fields = next(record for record in iterate_records(run) if record.record_id == record_id).fields
    fields[field_id] = modify_value(fields.get(field_id))
    with (path := directory / "run.gssl").open("wb") as file:
        write_archive(file, {"format": "gssl-graph run", "version": schema.FORMAT_VERSION}, run)
    return path


def test_fixtures_cover_every_record_id():
    runs = list(map(read_run_record, FIXTURE_PATHS))
    assert {run.fields["model_version"] for run in runs} == {None, MODEL_VERSION}
    stored_ids = {record.record_id for record in iterate_records(runs)}
    assert stored_ids == {*RECORD_TYPES, "run", "nodes", "edges", "inputs", "settings"}


@pytest.mark.parametrize("path", FIXTURE_PATHS, ids=lambda path: path.stem)
def test_save_writes_the_ids_of_the_fixture(path, tmp_path):
    """Only a new setting may add an id."""
    gssl.load(path).save(tmp_path / "run.gssl")
    expected, actual = collect_stored_ids(path), collect_stored_ids(tmp_path / "run.gssl")
    assert expected <= actual
    assert {record_id for record_id, _ in actual - expected} <= {"settings"}


@pytest.mark.parametrize("record_id", RECORD_TYPES)
def test_record_type_stores_every_constructor_argument(record_id):
    record_type = RECORD_TYPES[record_id]
    attributes = {attribute for attribute, _ in record_type.fields.values()}
    assert attributes == set(inspect.signature(record_type.python_class).parameters)


def test_every_signal_type_and_method_has_a_record_type():
    stored_classes = {record_type.python_class for record_type in RECORD_TYPES.values()}
    assert stored_classes >= {*SIGNAL_TYPES, *METHODS.values()}


def test_model_of_another_version_is_dropped_and_refitted(tmp_path):
    original = gssl.load(CURRENT_DIRECTORY / "hub_labels.gssl")
    path = save_modified_fixture("hub_labels", tmp_path, "run", "model_version", lambda _: -1)
    run = gssl.load(path)
    assert (run.fitted_model, describe_run(run)) == (None, describe_run(original))
    assert run.model.terms == original.model.terms


def test_unknown_setting_asks_for_an_upgrade(tmp_path):
    path = save_modified_fixture("pgp", tmp_path, "settings", "future", lambda _: 1)
    with pytest.raises(gssl.InputError, match="newer gssl-graph, with the unknown setting future"):
        gssl.load(path)


def replace_record_id(record):
    return dataclasses.replace(record, record_id="Popen")


@pytest.mark.parametrize(
    ("record_id", "field_id", "modify_value", "message"),
    [
        ("boosted_trees", "children", lambda array: array + 10**6, "its trees"),
        ("boosted_trees", "children", np.zeros_like, "its trees"),
        ("boosted_trees", "roots", lambda array: array - 1, "its trees"),
        ("boosted_trees", "split_columns", lambda array: array * 10**4, "its trees"),
        ("boosted_trees", "thresholds", lambda array: array.astype(float), "its trees"),
        ("boosted_trees", "aggregates", lambda _: (), "its trees"),
        ("boosted_trees", "term_indices", lambda indices: (*indices, 999), "its trees"),
        ("aggregate", "statistic", lambda _: "median", "aggregate.statistic: expected one of"),
        ("stacking_model", "weights", lambda array: array * np.nan, "its model weights"),
        ("stacking_model", "multi_label", lambda _: True, "its model weights"),
        ("stacking_model", "compatibility_matrices", lambda _: {99: np.eye(2)}, "model weights"),
        ("propagation_signal", "dampings", lambda _: (0.1, 2.0), "its signals"),
        ("propagation_signal", "step_count", lambda _: -1, "step_count: expected an integer"),
        ("ridge", "scale", lambda _: "1", "ridge.scale: expected a finite number; got '1'"),
        ("model", "signals", lambda signals: signals * 2, "its signals"),
        ("model", "signals", lambda signals: tuple(map(replace_record_id, signals)), "one of"),
        ("settings", "method", lambda _: "rendezvous", "damaged"),
    ],
)
def test_load_rejects_inconsistent_model(tmp_path, record_id, field_id, modify_value, message):
    path = save_modified_fixture("trees", tmp_path, record_id, field_id, modify_value)
    with pytest.raises(gssl.InputError, match=message):
        gssl.load(path)
