"""The documented size limits apply to Parquet, JSON Lines, CSV and Excel."""

import json
import pickle
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gssl_graph as gssl
from gssl_files import limits

ROW_COUNT = 600
IDS = [str(index) for index in range(ROW_COUNT)]
COLUMNS = {"id": IDS, "topic": ["A", None, "B"] * (ROW_COUNT // 3)}
EDGES = {"source": [*IDS[:-1], "0"], "target": [*IDS[1:], "2"]}


def repeat_text(length):
    return pa.DictionaryArray.from_arrays(pa.array([0] * ROW_COUNT, pa.int32()), ["x" * length])


@pytest.fixture
def edge_path(tmp_path):
    pq.write_table(pa.table(EDGES), path := tmp_path / "edges.parquet")
    return path


@pytest.mark.parametrize("is_nested", [False, True])
def test_unused_dictionary_column_is_not_expanded(tmp_path, is_nested):
    notes = repeat_text(2**20)
    if is_nested:
        notes = pa.ListArray.from_arrays(range(ROW_COUNT + 1), notes)
    paths = tmp_path / "edges.parquet", tmp_path / "nodes.parquet"
    for path, columns in zip(paths, (EDGES, COLUMNS), strict=True):
        pq.write_table(pa.table(columns | {"note": notes}), path, store_schema=False)
    get_allocated_bytes = pa.default_memory_pool().total_bytes_allocated
    initial_bytes = get_allocated_bytes()
    graph = pickle.loads(pickle.dumps(gssl.read(*paths)))
    for path in paths:
        path.unlink()
    assert len(gssl.classify(graph, "topic", method="pgp")) == ROW_COUNT
    with pytest.raises(gssl.InputError, match="column 'note': the content would grow"):
        graph.columns["note"]
    assert get_allocated_bytes() - initial_bytes < 100 * 2**20


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY"])
def test_size_limit_applies_only_to_used_columns(tmp_path, edge_path, monkeypatch, encoding):
    monkeypatch.setattr(limits, "_MAX_UNCHECKED_BYTES", 2**20)
    table = pa.table(COLUMNS | {"note": repeat_text(20_000).cast(pa.string())})
    options = {"use_dictionary": False, "column_encoding": encoding, "compression": "zstd"}
    pq.write_table(table, path := tmp_path / "nodes.parquet", **options)
    graph = gssl.read(edge_path, path)
    assert graph.columns["topic"] == COLUMNS["topic"]
    with pytest.raises(gssl.InputError, match="would grow"):
        graph.columns["note"]


def test_parquet_columns_of_any_type_are_read(tmp_path, edge_path):
    columns = {
        "list": pa.array([["a", "b" * 99], None, []]),
        "struct": pa.array([{"x": "a", "y": ["b"]}, None, {"x": None, "y": None}]),
        "map": pa.array([[("k", "v")], None, []], pa.map_(pa.string(), pa.string())),
        "json": pa.array(["1", None, "[]"], pa.json_()),
        "large": pa.array(["a" * 99, None, ""], pa.large_string()),
        "view": pa.array(["a", None, ""], pa.string_view()),
        "empty": pa.array([None] * 3, pa.string()),
        "list.x": pa.array([b"a", None, b"b"]),
    }
    table = pa.table({"id": IDS[:3], **columns})
    pq.write_table(table, path := tmp_path / "nodes.parquet", row_group_size=2)
    graph = gssl.read(edge_path, path)
    for name, column in columns.items():
        assert graph.columns[name][:3] == column.to_pylist(), name


@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet"])
def test_row_over_the_limit_is_rejected(tmp_path, edge_path, extension):
    rows = [{"id": node, "note": "x"} for node in IDS] + [{"id": "z", "note": "x" * 9 * 2**20}]
    path = tmp_path / f"nodes.{extension}"
    if extension == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif extension == "jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    else:
        path.write_text("id,note\n" + "".join("{id},{note}\n".format_map(row) for row in rows))
    with pytest.raises(gssl.InputError, match="longer than 8 MiB"):
        gssl.read(edge_path, path).columns["note"]


def test_json_lines_nesting_is_limited(tmp_path, edge_path):
    (path := tmp_path / "nodes.jsonl").write_text(f'{{"id": 0, "x": {"[" * 201}{"]" * 201}}}')
    with pytest.raises(gssl.InputError, match="200 levels"):
        gssl.read(edge_path, path)


def test_excel_shared_strings_count_toward_the_limit(tmp_path):
    rows = '<row><c t="s"><v>1</v></c></row>' * ROW_COUNT
    with zipfile.ZipFile(path := tmp_path / "g.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        strings = f"<sst><si><t>a</t></si><si><t>{'x' * 2**20}</t></si></sst>"
        archive.writestr("xl/sharedStrings.xml", strings)
        archive.writestr("xl/worksheets/sheet1.xml", f"<sheetData>{rows}</sheetData>")
    with pytest.raises(gssl.InputError, match="would grow"):
        gssl.read(path)
