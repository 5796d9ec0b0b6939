"""Formats names, numbers and tables as plain text."""

import re
from collections.abc import Sequence

_MAX_NAME_WIDTH = 32
_MAX_DECIMALS = 12


def format_name(name: object, width: int = _MAX_NAME_WIDTH) -> str:
    """Escape control characters in `name`, and shorten it to `width` characters.

    The middle is elided, since ids and IRIs differ at their ends.
    """
    text = str(name) if str(name).isprintable() else repr(name)
    if len(text) <= width:
        return text
    head_length = width // 3
    tail_length = width - head_length - len("...")
    return f"{text[:head_length]}...{text[-tail_length:]}"


def format_node(node: object, name: str | None, width: int = _MAX_NAME_WIDTH) -> str:
    """Format the id `node`, followed by `name` in parentheses unless that is None."""
    if name is None:
        return format_name(node, width)
    # A name is truncated at its end, since its start identifies it.
    truncated = name if len(name) <= 2 * width else f"{name[: 2 * width - 3]}..."
    return f"{format_name(node, width)} ({format_name(truncated, 2 * width)})"


def format_label(label: object, width: int = _MAX_NAME_WIDTH) -> str:
    """Format a class, or the frozenset of classes of a multi-label node."""
    classes = sorted(label, key=str) if isinstance(label, frozenset) else [label]
    return ", ".join(format_name(class_name, width) for class_name in classes)


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Left-align the first column, and right-align the others."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (
        [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=False)]
        for row in (header, *rows)
    )
    return "\n".join(map("  ".join, lines))


def format_fraction(fraction: float, decimals: int = 3) -> str:
    """A measured fraction, with more `decimals` if it would otherwise round up to 1."""
    return f"{fraction:.{_count_decimals(fraction, decimals)}f}"


def format_percent(fraction: float, decimals: int = 0) -> str:
    """A measured fraction, with more `decimals` if it would otherwise round up to 100%."""
    return f"{fraction:.{_count_decimals(fraction, decimals + 2) - 2}%}"


def _count_decimals(fraction: float, min_count: int) -> int:
    """The smallest precision at which `fraction` does not round to 1; `min_count` if none is."""
    counts = range(min_count, _MAX_DECIMALS)
    return next((count for count in counts if round(fraction, count) != 1), min_count)


def format_exact_percent(fraction: float) -> str:
    """A fraction that the user chose, such as a precision, without rounding."""
    return f"{100 * fraction:.{_MAX_DECIMALS}g}%"


def get_local_name(name: str) -> str:
    """The local name of an IRI: `type` for `http://www.w3.org/1999/02/22-rdf-syntax-ns#type`."""
    return re.split(r"[#/:]", name)[-1] if re.match(r"[a-z]+://|urn:", name) else name
