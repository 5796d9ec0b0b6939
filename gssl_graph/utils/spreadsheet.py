"""Escaping of CSV cells that a spreadsheet would evaluate as formulas."""

import re

# Also matches `'=a`, which is escaped as `''=a`; otherwise it would be read back as `=a`.
FORMULA_PATTERN = "'*(?:[\t\r]|\\s*[=+\\-@\uff1d\uff0b\uff0d\uff20])"
SIGNED_NUMBER_PATTERN = r"^[+-]\d+(\.\d+)?([eE][+-]?\d+)?$"


def escape_formula(cell: str) -> str:
    is_formula = re.match(FORMULA_PATTERN, cell) and not re.match(SIGNED_NUMBER_PATTERN, cell)
    return f"'{cell}" if is_formula else cell


def unescape_formula(cell: str) -> str:
    return re.sub(f"^'({FORMULA_PATTERN})", r"\1", cell)
