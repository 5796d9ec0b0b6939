"""Writes the columns of a result as a table, and recognizes such tables."""

import json
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
lazy import pyarrow.parquet as pq

from gssl_files.conversions import encode_list_cell
from gssl_graph import Columns, as_scalar, thread_count
from gssl_graph.utils import FORMULA_PATTERN, SIGNED_NUMBER_PATTERN

_CELLS_PER_BATCH = 1 << 18
_CELLS_PER_PARTITION = 1 << 23
PARTITION_GLOB = "gssl-*.parquet"


def write_csv(columns: Columns, file: BinaryIO, separator: str = ",") -> None:
    """Write `columns` as CSV, escaping text that a spreadsheet would evaluate as a formula."""
    table = encode_list_columns(_select_output_rows(columns))
    file.write(f"{separator.join(table.column_names)}\n".encode())
    options = arrow_csv.WriteOptions(include_header=False, delimiter=separator)

    def encode_batch(batch: Any) -> Any:
        buffer = pa.BufferOutputStream()
        cells = list(map(escape_formulas, batch.columns))
        arrow_csv.write_csv(pa.table(cells, table.column_names), buffer, options)
        return buffer.getvalue()

    batches = table.to_batches(_CELLS_PER_BATCH // table.num_columns + 1)
    with ThreadPoolExecutor(worker_count := thread_count()) as pool:
        pending: deque[Future[Any]] = deque()
        for batch in batches:
            pending.append(pool.submit(encode_batch, batch))
            if len(pending) > 2 * worker_count:
                file.write(pending.popleft().result())
        file.writelines(future.result() for future in pending)


def iterate_records(columns: Columns) -> Iterator[dict[str, Any]]:
    """Yield a record per node, without its missing values."""
    columns = columns.for_table()
    nodes = columns.graph.nodes
    batch_size = _CELLS_PER_BATCH // len(columns.values) + 1
    names = ["id", *columns.values]
    output_rows = columns.listed()
    for start in range(0, len(output_rows), batch_size):
        rows = output_rows[start : start + batch_size]
        ids = (as_scalar(nodes[row]) for row in rows.tolist())
        for row in zip(ids, *columns.lists(rows).values(), strict=True):
            yield {name: value for name, value in zip(names, row, strict=True) if value is not None}


def write_records(records: Iterable[dict[str, Any]], file: BinaryIO) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    file.writelines(f"{encode(record)}\n".encode() for record in records)


def write_partitions(columns: Columns, output_directory: Path) -> None:
    table = _select_output_rows(columns)
    rows_per_partition = _CELLS_PER_PARTITION // table.num_columns + 1
    for index, start in enumerate(range(0, len(table) or 1, rows_per_partition)):
        path = output_directory / PARTITION_GLOB.replace("*", f"{index:05}")
        _write_parquet(table.slice(start, rows_per_partition), path)


def _write_parquet(table: Any, output: BinaryIO | Path) -> None:
    # Only the second column, the label, has repeated values.
    pq.write_table(table, output, use_dictionary=table.column_names[1:2])


TABLE_WRITERS: dict[str, Callable[[Columns, BinaryIO], None]] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, separator="\t"),
    ".parquet": lambda columns, file: _write_parquet(_select_output_rows(columns), file),
    ".jsonl": lambda columns, file: write_records(iterate_records(columns), file),
    ".ndjson": lambda columns, file: write_records(iterate_records(columns), file),
}


def _select_output_rows(columns: Columns) -> Any:
    table = to_arrow_table(columns)
    return table if columns.rows is None else table.take(columns.listed())


def to_arrow_table(columns: Columns) -> Any:
    """Return a table with a row for every node. NaN and None become null."""
    arrays = {
        name: _convert_objects(values)
        if values.dtype == object
        else pa.array(values, from_pandas=True)
        for name, values in columns.for_table().values.items()
    }
    return pa.table({"id": _convert_objects(columns.graph.nodes), **arrays})


def _convert_objects(values: Any) -> Any:
    """Return an Arrow array. `values` of mixed or unsupported types become strings."""
    value_types = set(map(type, values)) - {type(None)}
    if value_types == {list}:
        offsets = np.cumsum([0, *(len(value or ()) for value in values)], dtype=np.int32)
        entries = _convert_objects([entry for value in values for entry in value or ()])
        return pa.ListArray.from_arrays(
            offsets, entries, mask=pa.array(np.equal(values, np.array(None)))
        )
    if len(value_types) == 1 and value_types <= {str, int, float, bool}:
        try:
            return pa.array(values)
        except OverflowError:
            pass
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def encode_list_columns(table: Any) -> Any:
    """Encode the list columns of `table` as JSON arrays of strings, as text tables store them."""
    for index, field in enumerate(table.schema):
        if pa.types.is_list(field.type):
            lists = table[index].cast(pa.list_(pa.string())).to_pylist()
            cells = pa.array(map(encode_list_cell, lists), pa.string())
            table = table.set_column(index, field.name, cells)
    return table


def is_result_header(header: Sequence[str]) -> bool:
    """Whether `header` has the columns of a result or a ranking, and no others."""
    prefix = header[1].rpartition("_")[0] + "_" if len(header) > 1 else ""
    has_leading_columns = list(header[:3]) in (
        ["id", f"{prefix}label", f"{prefix}confidence"],
        ["id", f"{prefix}score", f"{prefix}rank"],
    )
    return has_leading_columns and all(name.startswith(prefix) for name in header[1:])


def is_result_label(name: str, names: Collection[str]) -> bool:
    """Whether the column `name`, one of `names`, contains a run's predicted classes."""
    match = re.fullmatch(r"(.*)_label(s|_\d+)?", name)
    return bool(match and f"{match[1]}_confidence" in names)


def has_ranking_columns(names: Collection[str]) -> bool:
    return any(
        name.endswith("_rank") and f"{name.removesuffix('rank')}score" in names for name in names
    )


def unescape_formulas(cells: Any) -> Any:
    """Remove the apostrophes that `escape_formulas` added to `cells`."""
    return pc.replace_substring_regex(cells, f"^'({FORMULA_PATTERN})", r"\1")


def escape_formulas(cells: Any) -> Any:
    """Prefix an apostrophe to the `cells` that a spreadsheet would evaluate as formulas."""
    if cells.type != pa.string():
        return cells
    is_formula = pc.and_not(
        pc.match_substring_regex(cells, f"^{FORMULA_PATTERN}"),
        pc.match_substring_regex(cells, SIGNED_NUMBER_PATTERN),
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
