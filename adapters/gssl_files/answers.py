"""Reads the table of answers of `gssl update`."""

from pathlib import Path
from typing import Any

import numpy as np

from gssl_files.arrow_utils import to_python_list, to_text
from gssl_files.column_names import find_name
from gssl_files.options import Options
from gssl_files.reading import GraphReader
from gssl_graph import InputError


def read_answers(path: Path, column: str, options: Options) -> list[tuple[str, list[str]]]:
    """Return each row's node id, and the text of the classes in its `column`."""
    reader = GraphReader(options)
    reader.read_nodes([path])
    answers: list[tuple[str, list[str]]] = []
    for table in reader.tables:
        if (name := find_name(column, table.columns)) is None:
            raise InputError(
                f"{path} has no column {column!r}; besides the ids it has {list(table.columns)}. "
                "Name the column of classes with --label."
            )
        cells = to_python_list(table.columns[name]())
        answers += zip(table.ids[0].to_pylist(), map(_list_classes, cells), strict=True)
    return answers


def _list_classes(cell: Any) -> list[str]:
    values = cell if isinstance(cell, list | np.ndarray) else [cell]
    return [text for text in map(to_text, values) if text and not text.isspace()]
