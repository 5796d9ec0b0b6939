"""Numbers in text tables: edge weights, and the cells that distinguish data from a header."""

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from gssl_graph import Column
from gssl_graph.feature_extraction import (
    NUMBER_PATTERN,
    make_decimal_mark_error,
    match_decimal_mark,
    parse_numbers,
)

_NUMBER_CELL = f"^{NUMBER_PATTERN}$"


def is_number(text: str) -> bool:
    return re.match(_NUMBER_CELL, text.strip().replace(",", ".")) is not None


def parse_numeric_cells(name: str, cells: Any, decimal: str | None) -> Column:
    """Parse the `cells` that are numbers. Other text is kept, so the core can report its edge."""
    numbers, units, _ = parse_numbers(name, cells, decimal)
    if units is not None:  # Amounts in different units are not comparable.
        numbers[units.codes >= 0] = np.nan
    is_unparsed = np.isnan(numbers)
    if not is_unparsed.any():
        return numbers
    column = numbers.astype(object)
    column[is_unparsed] = [
        np.nan if str(text).lower() == "nan" else text
        for text in cells.filter(is_unparsed).to_pylist()
    ]
    return list(column)


def check_decimal_points(name: str, cells: Any) -> None:
    """Raise `InputError` if every period in `cells` could be a thousands separator, as in 1.250."""
    with_point = pc.utf8_trim_whitespace(cells.filter(pc.match_substring(cells, ".")))
    has_comma = pc.any(pc.match_substring(cells, ",")).as_py()
    if len(with_point) and match_decimal_mark(with_point, ",").all() and not has_comma:
        raise make_decimal_mark_error(name, with_point[0].as_py())
