"""Ids that are unique only within a node type. Edge tables store the types in separate columns."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gssl_files.arrow_utils import (
    concatenate_columns,
    deduplicate_rows,
    is_arrow_array,
    to_python_list,
    to_text,
)
from gssl_files.column_names import normalize_name
from gssl_files.input_files import prefix_errors
from gssl_files.options import Options
from gssl_files.tables.table import Table
from gssl_graph import InputError
from gssl_graph.utils import format_parameter

_AGE_TYPE_COLUMNS = {"start_vertex_type", "end_vertex_type"}
_TYPE_SUFFIX = r"(vertex|node|entity)?(type|kind|table)|(vertex|node)label"


def qualify_typed_ids(tables: list[Table], options: Options) -> tuple[list[Table], tuple[str, ...]]:
    """Prefix each id with its type, as in `Person:1`, if any id has two types.

    Return the tables and the types. The types are empty if the ids are unchanged.
    """
    if (typed_ids := options.typed_ids) is False:
        return tables, ()
    pairs = collect_typed_ids(tables)
    types = tuple(sorted(pairs["type"].unique().to_pylist()))
    if typed_ids and not types:
        raise InputError(
            f"{format_parameter('typed_ids', True)} requires edge columns with the endpoint types, "
            "such as 'source_type' and 'target_type'; found none."
        )
    node_tables = [table for table in tables if table.element_type == "node"]
    if not types:
        if not options.multi_label:
            for table in node_tables:
                _check_one_type_per_id(table)
        return tables, ()
    if not typed_ids:
        pairs = pa.concat_tables([pairs, *_collect_node_types(node_tables, types)])
        if (conflict := describe_type_conflict(deduplicate_rows(pairs))) is None:
            return tables, ()
        if not any(set(table.columns) >= _AGE_TYPE_COLUMNS for table in tables):
            raise InputError(
                f"{conflict}. Pass {format_parameter('typed_ids', True)} if those are two nodes, "
                f"or {format_parameter('typed_ids', False)} if they are one."
            )
    return [qualify_table(table, types) for table in tables], types


def _collect_node_types(tables: Sequence[Table], types: Collection[str]) -> Iterator[Any]:
    """Yield pairs of `id` and `type` for each node table whose type can be determined."""
    for table in tables:
        with suppress(InputError):
            if (node_types := _find_node_types(table, types)) is not None:
                if isinstance(node_types, str):
                    node_types = pa.repeat(node_types, len(table))
                pairs = _create_pairs(table.ids, [node_types])
                yield pairs.filter(pc.is_in(pairs["type"], pa.array(types)))


def _check_one_type_per_id(table: Table) -> None:
    """Raise `InputError` if an id has two types in `table`: an untyped edge would be ambiguous."""
    names = [name for name in table.columns if re.fullmatch(_TYPE_SUFFIX, normalize_name(name))]
    if names and pc.count_distinct(table.ids[0]).as_py() < len(table):
        with prefix_errors(table.file_name):
            pairs = _create_pairs(table.ids, [_load_strings(table, names[0])])
            if conflict := describe_type_conflict(pairs):
                raise InputError(
                    f"{conflict}. If those are two nodes, add the edge columns 'source_type' and "
                    f"'target_type'. If they are one, pass {format_parameter('typed_ids', False)}, "
                    f"or {format_parameter('multi_label', True)} if the types are its classes."
                )


def _create_pairs(ids: Iterable[Any], types: Iterable[Any]) -> Any:
    pairs = pa.table({"id": concatenate_columns(ids), "type": concatenate_columns(types)})
    return deduplicate_rows(pairs.drop_null())


def collect_typed_ids(tables: Sequence[Table]) -> Any:
    """Return an Arrow table of the distinct pairs of `id` and `type` among the edge endpoints."""
    endpoints = [
        (ids, types)
        for table in tables
        if table.element_type == "edge"
        for ids, types in zip(table.ids, _load_endpoint_types(table), strict=True)
        if types is not None
    ]
    return _create_pairs((ids for ids, _ in endpoints), (types for _, types in endpoints))


def describe_type_conflict(pairs: Any) -> str | None:
    """Describe an id that has two types in `pairs`; return None if there is none."""
    counts = pairs["id"].value_counts()
    repeated_ids = counts.filter(pc.greater(counts.field("counts"), 1)).field("values")
    if not len(repeated_ids):
        return None
    node = repeated_ids[0]
    first, second = pairs.filter(pc.equal(pairs["id"], node))["type"][:2].to_pylist()
    return f"the id {node.as_py()!r} has both the type {first!r} and the type {second!r}"


def qualify_table(table: Table, types: Collection[str]) -> Table:
    """Return `table` with each id prefixed by its type, which is one of `types`."""
    if table.element_type == "edge":
        prefixes = list(_load_endpoint_types(table))
    else:
        with prefix_errors(table.file_name):
            prefixes = [_find_node_types(table, types)]
    qualified_ids = [
        ids if prefix is None else _join_prefix(prefix, ids.cast(pa.string()))
        for prefix, ids in zip(prefixes, table.ids, strict=True)
    ]
    return replace(table, ids=qualified_ids, has_integer_ids=False)


def _join_prefix(prefix: Any, ids: Any) -> Any:
    return pc.coalesce(pc.binary_join_element_wise(prefix, ids, ":"), ids)


def _load_endpoint_types(table: Table) -> Iterator[Any]:
    """Yield the type column of the sources, then of the targets; None for one that is absent."""
    for id_name in table.id_names or ("", ""):
        stem = normalize_name(id_name).removesuffix("id")
        suffix = f"{_TYPE_SUFFIX}|label" if stem in ("start", "end") else _TYPE_SUFFIX
        pattern = re.compile(f"{re.escape(stem)}({suffix})")
        names = [name for name in table.columns if stem and pattern.fullmatch(normalize_name(name))]
        yield _load_strings(table, names[0]) if names else None


def _load_strings(table: Table, name: str) -> Any:
    values = table.columns[name]()
    if not is_arrow_array(values):
        values = pa.array(map(to_text, to_python_list(values)), pa.string())
    values = pc.utf8_trim_whitespace(values)
    return pc.if_else(pc.equal(values, ""), None, values)


def _find_node_types(table: Table, types: Collection[str]) -> Any:
    """Return a node table's type column, its single type, or None if its ids have type prefixes."""
    type_prefixes = tuple(f"{name}:" for name in types)
    if all(node.startswith(type_prefixes) for node in table.ids[0][:1].to_pylist()):
        return None
    for name in table.columns:
        if re.fullmatch(f"{_TYPE_SUFFIX}|labels?", normalize_name(name)):
            values = _load_strings(table, name)
            if not values.null_count and set(values.unique().to_pylist()) & set(types):
                return values
    stem = PurePath(table.file_name).name.partition(".")[0]
    for words in ([stem], re.split(r"[\W_]+", stem)):
        normalized_words = set(map(normalize_name, words))
        matches = [name for name in types if _list_inflections(name) & normalized_words]
        if len(matches) == 1:
            return matches[0]
    raise InputError(
        f"ids are unique only within the types {list(types)!s:.120}, and the type of this node "
        "table is unknown. Add a column 'type', or name the file after its type. Pass "
        f"{format_parameter('typed_ids', False)} if equal ids are one node regardless of type."
    )


def _list_inflections(type_name: str) -> set[str]:
    """Return the normalized singular of `type_name`, and its possible plurals."""
    singular = normalize_name(type_name)
    irregular = {"people"} if singular == "person" else set()
    return {singular, f"{singular}s", f"{singular}es", f"{singular[:-1]}ies", *irregular}
