"""The CSV conventions of neo4j-admin, Neptune, Bloom, Browser and APOC."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gssl_files.column_names import parse_declared_type
from gssl_files.parsed_graph import Loader
from gssl_files.table_spec import TableSpec, rename_apoc_columns
from gssl_graph import InputError
from gssl_graph.feature_extraction import NUMBER_PATTERN

BLOOM_SOURCE_COLUMN = "~start_node_id"

_RELATION_COLUMN = re.compile(r".*:type|~label|~relationship_type|_type", re.IGNORECASE)
_LABEL_COLUMN = re.compile(r".*:\+?label|~labels?|_labels", re.IGNORECASE)
_ACTION_COLUMN = re.compile(r":ACTION|.*:-(LABEL|PROPERTY)", re.IGNORECASE)
_BLOOM_COLUMN = re.compile(r"~(relationship|start_node|end_node)_(property_)?(.+)")
_CYPHER_STRING = '(?s)^"(.*)"$'
_CYPHER_VALUE = rf'(?s)^(".*"|\[.*\]|{NUMBER_PATTERN}|true|false|null)$'
_SAMPLE_SIZE = 100

_NamedColumns = list[tuple[str, Any]]


def is_relation_column(name: str) -> bool:
    return _RELATION_COLUMN.fullmatch(name) is not None


def create_text_loader(raw_name: str, cells: Any) -> Loader:
    """Return a loader that normalizes `cells` according to the type that `raw_name` declares."""
    type_name, is_list = parse_declared_type(raw_name)
    if is_list or _LABEL_COLUMN.fullmatch(raw_name):
        return partial(_split_lists, cells)
    if type_name.startswith("bool"):
        return partial(_normalize_booleans, raw_name, cells)
    if type_name in ("byte", "short", "int", "long"):
        return partial(_strip_leading_zeros, cells)
    return partial(cells.slice, 0)


def _strip_leading_zeros(cells: Any) -> Any:
    return pc.replace_substring_regex(cells, r"^\+?(-?)0*(\d+)$", r"\1\2")


def is_checked_column(name: str) -> bool:
    """Whether `check_rows` inspects the column `name`."""
    return name == "~id" or _ACTION_COLUMN.fullmatch(name) is not None


def check_rows(raw_name: str, cells: Any, element_type: str) -> None:
    """Raise `InputError` for rows that update or delete, and for a repeated Neptune edge id."""
    if _ACTION_COLUMN.fullmatch(raw_name):
        texts = pc.utf8_upper(pc.utf8_trim_whitespace(cells.cast(pa.string()).drop_null()))
        if actions := set(texts.unique().to_pylist()) - {"", "C", "CREATE"}:
            raise InputError(
                f"column {raw_name!r} contains {actions.pop()!r}, so this file lists changes to a "
                "database, not a graph. Import it, and classify the database or an export of it."
            )
    is_edge_id = element_type == "edge" and raw_name == "~id"
    if is_edge_id and pc.count_distinct(cells).as_py() < len(cells):
        raise InputError(
            "column '~id' must be unique: Neptune merges rows with the same '~id' into one edge. "
            "Keep one row per edge."
        )


def _normalize_booleans(name: str, cells: Any) -> Any:
    """Convert non-empty `cells` other than `true` to `false`, as neo4j-admin and Neptune do."""
    cells = pc.utf8_trim_whitespace(cells)
    is_true = pc.equal(cells, "true")
    is_truthy = pc.match_substring_regex(cells, "^(true|t|yes|y|1)$", ignore_case=True)
    if len(ambiguous_cells := cells.filter(pc.and_not(is_truthy, is_true))):
        raise InputError(
            f"column {name!r} contains {ambiguous_cells[0].as_py()!r}, which an import reads as "
            "false. Write true or false, or remove the type from the header."
        )
    return pc.if_else(pc.or_(is_true, pc.equal(cells, "")), cells, "false")


def _split_lists(cells: Any) -> Any:
    if not pc.any(pc.match_substring(cells, ";")).as_py():
        return cells
    return [
        [
            text
            for entry in re.split(r"(?<!\\);", cell)
            if (text := entry.strip().replace(r"\;", ";"))
        ]
        for cell in cells.to_pylist()
    ]


def split_export(header: Sequence[str], cells: Sequence[Any]) -> Iterator[tuple[list[str], Any]]:
    """Yield the header and cells of each table in an export of both nodes and relationships.

    The edge table comes first. Yield nothing if `header` is not that of such an export.
    """
    apoc_header = rename_apoc_columns(header)
    if apoc_header[:2] == [":ID", "_labels"] and ":START_ID" in apoc_header:
        sections = _split_apoc_columns(apoc_header, cells)
    elif {BLOOM_SOURCE_COLUMN, "~start_node_labels", "~end_node_id"} <= set(header):
        sections = _split_bloom_columns(header, cells)
    else:
        return
    for index, section in enumerate(sections):
        names = [name for name, _ in section]
        id_indices = TableSpec("edge" if index == 0 else "node").find_id_indices(names)
        _, ids = section[id_indices[-1]]
        has_id = pc.not_equal(ids, "")
        yield names, [column.filter(has_id) for _, column in section]


def _split_apoc_columns(header: list[str], cells: Sequence[Any]) -> list[_NamedColumns]:
    """Split at `:START_ID`: node rows fill the columns before it, and relationships the rest."""
    labels = pc.replace_substring(pc.utf8_ltrim(cells[1], ":"), ":", ";")
    columns = list(zip(header, [cells[0], labels, *cells[2:]], strict=True))
    edge_start = header.index(":START_ID")
    return [columns[edge_start:], columns[:edge_start]]


def _split_bloom_columns(header: Sequence[str], cells: Sequence[Any]) -> list[_NamedColumns]:
    """Split Bloom's graph-export.csv, whose rows each have a relationship and both its nodes."""
    id_names = ("~end_node_id", BLOOM_SOURCE_COLUMN)
    sections: dict[str, _NamedColumns] = {
        "relationship": [(name, cells[header.index(name)]) for name in id_names],
        "start_node": [],
        "end_node": [],
    }
    for name, column in zip(header, cells, strict=True):
        if match := _BLOOM_COLUMN.fullmatch(name):
            element, property_marker, field_name = match.groups()
            if property_marker:
                name = field_name
            elif element != "relationship":
                name = f"~{field_name}"
            sections[element].append((name, column))
    return list(sections.values())


def strip_cypher_quotes(cells: list[Any]) -> list[Any]:
    """Unquote strings and clear `null`, if all `cells` are Cypher literals from Neo4j Browser."""
    sample = (cell.as_py() for column in cells for cell in column[:_SAMPLE_SIZE])
    if not any(re.match(_CYPHER_STRING, text) for text in sample):
        return cells
    if not all(pc.all(pc.match_substring_regex(column, _CYPHER_VALUE)).as_py() for column in cells):
        return cells
    return [
        pc.replace_substring_regex(column, f"{_CYPHER_STRING}|^null$", r"\1") for column in cells
    ]
