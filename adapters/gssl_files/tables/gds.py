"""Exports of Neo4j Graph Data Science, whose file names encode labels and relationship types."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath

import pyarrow as pa

from gssl_files.column_names import normalize_name
from gssl_files.table_spec import is_bulk_header
from gssl_files.tables.neo4j import create_text_loader
from gssl_files.tables.table import Table

_METADATA_FILE = re.compile(
    r"((node|relationship|graph-property)-schema|(label|type)-mappings|graph_info"
    r"|graph-capabilities|graph_property_.+_(header|\d+))\.csv(\.\w+)?"
)
_DATA_FILE = re.compile(r"(?:nodes|relationships)_(.+)_(header|\d+)\.csv(?:\.\w+)?")


def is_metadata_file(file_name: str) -> bool:
    return _METADATA_FILE.fullmatch(PurePath(file_name).name) is not None


def read_identifiers(path: Path) -> dict[str, str]:
    """Map the identifiers that file names use to labels or types, from the metadata file `path`."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = list(csv.DictReader(file)) if path.name.startswith(("node", "label", "type")) else []
    return {
        row.get("index") or name: name
        for row in rows
        if (name := row.get("label", row.get("type")))
    }


def add_columns_from_file_names(tables: Sequence[Table], names: dict[str, str]) -> list[Table]:
    """Add `labels` or `:TYPE` to the exported `tables`. `names` is from `read_identifiers`."""
    matches = [_DATA_FILE.fullmatch(PurePath(table.file_name).name) for table in tables]
    header_identifiers = {match[1] for match in matches if match and match[2] == "header"}
    return [
        _add_column(table, match[1], names)
        if match and match[1] in header_identifiers and is_bulk_header(table.header)
        else table
        for table, match in zip(tables, matches, strict=True)
    ]


def _add_column(table: Table, identifier: str, names: dict[str, str]) -> Table:
    if table.element_type == "edge":
        if table.relation:
            return table
        load_type = partial(pa.repeat, names.get(identifier, identifier), len(table))
        return replace(table, columns={**table.columns, ":TYPE": load_type}, relation=":TYPE")
    if any(normalize_name(name) == "labels" or name.upper() == ":LABEL" for name in table.columns):
        return table
    # A node's labels are joined with underscores, and a label may contain one too.
    alternatives = [*map(re.escape, sorted(names, key=len, reverse=True)), ".+"]
    identifiers = re.findall(f"({'|'.join(alternatives)})(?:_|$)", identifier)
    labels = pa.repeat(";".join(names.get(name, name) for name in identifiers), len(table))
    return replace(table, columns={**table.columns, "labels": create_text_loader(":LABEL", labels)})
