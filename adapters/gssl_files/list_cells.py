"""Detects and parses cells that list several classes or link targets."""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import chain, pairwise
from typing import Any

from gssl_files.numbers import is_number
from gssl_graph import InputError
from gssl_graph.feature_extraction import MISSING_ENTRIES, split_list
from gssl_graph.utils import format_name, format_parameter

_BRACKETED = re.compile(
    r"""\[[^\[\]]*\]|\[\s*['"{].*['"}]\s*\]"""
    # Python's tuples of strings and sets, and PostgreSQL's arrays.
    r"""|\((['"].*['"],?)?\)|set\(\)|\{[^:{}]*\}""",
    re.DOTALL,
)


def parse_list_column(values: Any, separator: str | None) -> Any:
    """Return `values` with their bracketed strings parsed, if those are lists.

    `separator` is the user's entry separator. If it is empty, no cell is a list.
    """
    first_text = next(
        (value for value in values if isinstance(value, str) and value not in MISSING_ENTRIES), ""
    )
    if separator == "" or not (separator or _is_bracketed(first_text)):
        return values
    texts = {value for value in values if isinstance(value, str)}
    lists: dict[str, Any] = {text: _parse_list(text) for text in texts if _is_bracketed(text)}
    if not separator:
        if not are_lists(texts):
            return values
        lists |= dict.fromkeys(MISSING_ENTRIES)
    return [lists.get(value, value) if isinstance(value, str) else value for value in values]


def are_lists(texts: Collection[str]) -> bool:
    """Whether all non-missing `texts` are lists, as opposed to intervals or one-hot codes."""
    texts = [text for text in texts if text not in MISSING_ENTRIES]
    if not texts or not all(map(_is_bracketed, texts)):
        return False
    lists = [_parse_list(text) for text in texts]
    if len(set(map(len, lists))) > 1:
        return True
    if not all(text.startswith("[") for text in texts):  # A composite key, or a GUID in braces.
        return any(text.startswith("{") and "," in text for text in texts)
    if any(text[1:].lstrip()[0] in "'\"{" for text in texts):
        return True
    if not all(is_number(str(entry)) for entry in chain(*lists)):
        return True
    numbers = sorted([float(entry) for entry in entries] for entries in lists)
    is_one_hot = len(numbers[0]) > 1 and set(chain(*numbers)) <= {0, 1}
    is_interval_partition = len(numbers[0]) == 2 and all(
        lower <= upper for lower, upper in pairwise(chain(*numbers))
    )
    return not (is_one_hot or is_interval_partition)


def check_mixed_lists(texts: Collection[str], parameter: str) -> None:
    """Raise `InputError` if some of `texts` are lists, and the others are single values."""
    bracketed = [text for text in texts if _is_bracketed(text)]
    if len(bracketed) < len(texts) and are_lists(bracketed):
        for text in bracketed:
            entries = _parse_list(text)
            if len(entries) != 1 or str(entries[0]) in texts:
                raise create_separator_error(text, ",", parameter)


def find_link_separator(texts: Collection[str]) -> tuple[str, str] | None:
    """Return a separator that splits `texts` into lists of names, and an example text.

    A list entry recurs at varying indices, unlike a component of an address or of "Smith, Ann".
    """
    for separator in ";|,":
        separated_texts = [text for text in texts if separator in text]
        if not separated_texts:
            continue
        indices, reverse_indices = defaultdict(set), defaultdict(set)
        for text in texts:
            entries = split_entries(text, separator)
            for index, entry in enumerate(entries):
                indices[entry].add(index)
                reverse_indices[entry].add(len(entries) - index)
        recurring = {
            entry
            for entry in indices
            if min(len(indices[entry]), len(reverse_indices[entry])) > 1
            or (separator != "," and entry in texts)
        }
        examples = [
            text for text in separated_texts if recurring & set(split_entries(text, separator))
        ]
        if 2 * len(examples) >= len(separated_texts):
            return separator, min(examples)
    return None


def create_separator_error(text: str, separator: str, parameter: str) -> InputError:
    return InputError(
        f"{format_name(text)} could be one value or several. Pass "
        f"{format_parameter(parameter, separator)} if it lists several, or "
        f"{format_parameter(parameter, '')} if it is one."
    )


def split_entries(text: str, separator: str) -> list[str]:
    return [entry for token in text.split(separator) if (entry := token.strip())]


def _is_bracketed(text: str) -> bool:
    return text.startswith(("[", "(", "{", "set(")) and _BRACKETED.fullmatch(text) is not None


def _parse_list(text: str) -> list[Any]:
    return [entry for entry in split_list(text) if entry is not None]
