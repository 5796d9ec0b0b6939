"""A table of edges or of nodes in any format, and the conventions of its header."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gssl_files.arrow_utils import to_python_list, to_text
from gssl_files.column_names import normalize_name, strip_declared_type
from gssl_files.parsed_graph import Loader
from gssl_files.table_spec import TableSpec, parse_id_space
from gssl_files.tables import neo4j
from gssl_graph import InputError
from gssl_graph.utils import format_parameter

_SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class Table:
    element_type: str
    """`"edge"` or `"node"`."""
    header: Sequence[str]
    ids: Sequence[Any]
    """Arrow columns: the node ids as strings, or the sources and targets as strings or integers."""
    id_spaces: Sequence[str]
    """Each id column's id space: neo4j-admin's term for a namespace in which ids are unique."""
    columns: Mapping[str, Loader]
    is_untyped: bool = False
    """Whether the format stores only text, as CSV does."""
    has_integer_ids: bool = False
    """Whether the ids were stored as numbers."""
    directed: bool | NDArray[np.bool_] = True
    relation: str | None = None
    is_headerless: bool = False
    """Whether neither a header nor an option named the columns."""
    header_error: str | None = None
    """The message to raise if the first row's id is not in the graph: that row may be a header."""
    id_names: Sequence[str] = ()
    """The names of the id columns."""
    is_rectangular: bool = True
    """Whether each row has a cell for each column, unlike NetworkX's dictionaries."""
    is_redundant: bool = False
    """Whether the table is from a Bloom export that may repeat its edges in a second file."""
    file_name: str = ""
    """The table's file, for error messages; empty for an in-memory table."""
    non_numeric_columns: frozenset[str] = frozenset()
    """The columns whose declared type is not numeric."""
    categorical_columns: frozenset[str] = frozenset()
    """The columns whose declared type is categorical."""

    @classmethod
    def from_columns(
        cls, names: Sequence[str], cells: Sequence[Any], spec: TableSpec, is_untyped: bool
    ) -> Self:
        """Build a table from `cells`: an Arrow column or a property loader for each of `names`."""
        matched_spec = _select_candidate(names, cells, spec)
        is_edge_table = matched_spec.element_type == "edge"
        id_indices = matched_spec.find_id_indices(names)
        has_row_names = "" in names[:1]
        use_row_names = has_row_names and not (
            is_edge_table or id_indices or matched_spec.explicit_id_names
        )
        if use_row_names:
            id_indices = [0]
        elif not id_indices:
            raise spec.create_missing_id_error(names)
        skipped_indices = {*id_indices, *_find_id_copies(names, cells, matched_spec)}
        if has_row_names:
            skipped_indices.add(0)
        columns: dict[str, Loader] = {}
        directed: bool | NDArray[np.bool_] = True
        relation = None
        for index, (raw_name, values) in enumerate(zip(names, cells, strict=True)):
            if index in skipped_indices or raw_name.upper().endswith(":IGNORE"):
                continue
            name = strip_declared_type(raw_name or f"column{index + 1}")
            if not callable(values):
                neo4j.check_rows(raw_name, values, matched_spec.element_type)
            if is_edge_table and neo4j.is_relation_column(name):
                relation = name
            elif is_edge_table and normalize_name(name) == "type" and not callable(values):
                directed = parse_gephi_directions(values)
            if name in columns:
                is_repeated = raw_name in names[:index]
                if not (is_repeated and _are_equal(cells[names.index(raw_name)], values)):
                    columns[name] = partial(_raise_duplicate_name_error, name)
            elif callable(values):
                columns[name] = values
            elif not is_untyped:
                columns[name] = partial(convert_arrow_column, values)
            elif name == relation:
                columns[name] = partial(values.slice, 0)
            else:
                columns[name] = neo4j.create_text_loader(raw_name, values)
        if use_row_names:
            _check_row_names(cells[0], columns)
        return cls(
            element_type=matched_spec.element_type,
            header=names,
            ids=[_convert_ids(names[index], cells[index], is_edge_table) for index in id_indices],
            id_spaces=[parse_id_space(names[index]) for index in id_indices],
            columns=columns,
            is_untyped=is_untyped,
            has_integer_ids=all(_is_int_or_float(cells[index].type) for index in id_indices),
            directed=directed,
            relation=relation,
            id_names=[names[index] for index in id_indices],
        )

    def __len__(self) -> int:
        return len(self.ids[0])


def is_eager_column(name: str, element_type: str) -> bool:
    """Whether `Table.from_columns` needs the values of the column `name` instead of a loader."""
    is_direction = element_type == "edge" and normalize_name(name) == "type"
    return is_direction or neo4j.is_checked_column(name)


def _select_candidate(names: Sequence[str], cells: Sequence[Any], spec: TableSpec) -> TableSpec:
    """Return the matching spec. Two equal `node_id` columns are an SQL join's key, not an edge."""
    matched_spec = spec.match_header(names) or spec.candidates[-1]
    if spec.allow_nodes and matched_spec.element_type == "edge":
        source, target = matched_spec.find_id_indices(names)
        is_repeated = names[source] == names[target]
        if is_repeated and _are_equal(cells[source], cells[target]):
            return spec.candidates[-1]
    return matched_spec


def _find_id_copies(names: Sequence[str], cells: Sequence[Any], spec: TableSpec) -> set[int]:
    """Return the indices of columns that repeat an id column. Raise if their values differ."""
    copies = set()
    for first, *others in spec.find_all_id_indices(names):
        for other in others:
            if not _are_equal(cells[first], cells[other]):
                raise InputError(
                    f"several columns are named {names[first]!r}, and their values differ "
                    f"(columns {first + 1} and {other + 1}). Rename those that are not ids."
                )
            copies.add(other)
    return copies


def _are_equal(*columns: Any) -> bool:
    """Compare two Arrow columns or loaders."""
    first, second = (to_python_list(column() if callable(column) else column) for column in columns)
    return list(map(to_text, first)) == list(map(to_text, second))


def _check_row_names(row_names: Any, columns: Mapping[str, Loader]) -> None:
    """Raise `InputError` if both `row_names` and one of `columns` could be integer ids."""
    if not _are_distinct_integers(row_names):
        return
    for name, load in columns.items():
        if _are_distinct_integers(load()):
            raise InputError(
                f"no header names 'id'. Pass {format_parameter('id', name)} if that column "
                f"contains the ids, or {format_parameter('id', '')} if the row names do."
            )


def _are_distinct_integers(values: Any) -> bool:
    texts = {str(value).removesuffix(".0") for value in values[:_SAMPLE_SIZE]}
    return len(texts) == min(len(values), _SAMPLE_SIZE) > 0 and all(map(str.isdecimal, texts))


def _convert_ids(name: str, cells: Any, keep_integers: bool) -> Any:
    try:
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        # pandas converts integer columns to floats, so 7.0 is the node 7.
        ids = cells.cast(pa.int64()) if pa.types.is_floating(cells.type) else cells
        if not (keep_integers and pa.types.is_integer(ids.type)):
            ids = ids.cast(pa.string())
    except pa.ArrowException:
        raise InputError(
            f"the ids in column {name!r} must be strings or integers; got {cells.type}."
        ) from None
    if ids.null_count or (ids.type == pa.string() and pc.min(pc.binary_length(ids)).as_py() == 0):
        row = pc.index(pc.fill_null(pc.equal(ids.cast(pa.string()), ""), True), True).as_py()
        raise InputError(
            f"row {row + 1:,} of the data has no {name!r}. Add the id, or remove the row."
        )
    return ids


def parse_gephi_directions(cells: Any) -> bool | NDArray[np.bool_]:
    """Return whether the edges are directed. They are unless `cells` is Gephi's Type column."""
    if pa.types.is_nested(cells.type):
        return True
    directions = {cell: str(cell or "").strip().lower() for cell in cells.unique().to_pylist()}
    undirected = [cell for cell, text in directions.items() if text in ("undirected", "mutual")]
    if not undirected or not set(directions.values()) <= {"directed", "undirected", "mutual", ""}:
        return True
    if "directed" not in directions.values():
        return False
    return np.asarray(pc.invert(pc.is_in(cells.cast(pa.string()), pa.array(undirected))))


def convert_arrow_column(cells: Any) -> Any:
    """Return a NumPy array for vectors and for numbers without nulls; otherwise a list."""
    arrow_type = cells.type
    if pa.types.is_dictionary(arrow_type):
        return convert_arrow_column(cells.cast(arrow_type.value_type))
    if pa.types.is_decimal(arrow_type):
        return convert_arrow_column(cells.cast(pa.float64()))
    value_type = getattr(arrow_type, "value_type", arrow_type)
    is_vector = pa.types.is_nested(arrow_type) and pa.types.is_floating(value_type)
    # `to_numpy` creates an array per vector, instead of a Python object per number.
    if is_vector or (_is_int_or_float(arrow_type) and not cells.null_count):
        return cells.to_numpy(zero_copy_only=False)
    return cells.to_pylist()


def is_numeric_type(arrow_type: Any) -> bool:
    return _is_int_or_float(arrow_type) or bool(pa.types.is_decimal(arrow_type))


def _is_int_or_float(arrow_type: Any) -> bool:
    value_type = arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type
    return bool(pa.types.is_floating(value_type) or pa.types.is_integer(value_type))


def _raise_duplicate_name_error(name: str) -> NoReturn:
    raise InputError(f"several columns are named {name!r}. Rename all but one.")
