"""Validation of class values: placeholders, spelling variants and continuous quantities."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Sequence
from decimal import Decimal
from itertools import compress
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import InputError
from gssl_graph.utils.parameter_names import format_parameter

# What scikit-learn, R, pandas, databases and people write for "no label", after `normalize_class`.
_PLACEHOLDERS = frozenset(
    {"-1", "-99", "-100", "-999", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "\\n"}
    | {"unknown", "unlabelled", "unlabeled", "missing", "undefined", "tbd"}
)
_QUOTED_TEXT = re.compile(r"""(\\?["'`])(.*)\1|[“‘„«](.*)[”’“»]""", re.DOTALL)
_NUMBER_TEXT = re.compile(
    r"[-+]?(?:[$€£¥] ?|(?:USD|EUR|GBP) ?)?((?:0|[1-9][\d,]*)(?:\.\d+)?(?:[eE][-+]\d+)?)"
    r"(?: ?[$€£¥%]| (?:USD|EUR|GBP)| ?[a-z]{2,3}| [gms])?"
)
# Numeric labels with more distinct values than these are treated as a continuous quantity.
_MAX_FRACTIONAL_CLASSES = 20
_MAX_INTEGER_CLASSES = 50
# Integers are classes regardless if they have this many labels each, or few occur only once.
_MIN_LABELS_PER_CLASS = 5
_MAX_SINGLETON_FRACTION = 0.1
# A quantity may contain a few non-numeric values, such as "free" among prices.
_MIN_NUMERIC_FRACTION = 0.9


def get_missing_tokens(missing: object) -> Collection[str]:
    """The setting `missing` as text, in which -1, -1.0 and "-1" are the same token."""
    values = missing if isinstance(missing, list | tuple | set | frozenset) else [missing]
    return {to_missing_token(value) for value in values if value is not None}


def to_missing_token(value: object) -> str:
    text = str(value)
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text) if isinstance(value, Real | str) else text


def strip_quotes(text: str) -> str:
    """Remove one pair of enclosing quotes, which LightRAG and some exports leave in a value."""
    match = _QUOTED_TEXT.fullmatch(text)
    return text if match is None else match[2] or match[3] or ""


def normalize_class(value: object) -> str:
    """`value` as NFKC text, without case, quotes, extra spaces or invisible characters."""
    text = to_missing_token(value).casefold()
    if not text.isascii():
        characters = unicodedata.normalize("NFKC", text).casefold()
        text = "".join(
            character for character in characters if unicodedata.category(character) != "Cf"
        )
    return " ".join(to_missing_token(strip_quotes(text.strip())).split())


def is_placeholder(value: object) -> bool:
    """Whether `value` is a conventional way to write "no label", such as -1 or `<unknown>`."""
    text = normalize_class(value)
    return text.strip("<>()[]_") in _PLACEHOLDERS or not text.strip("?-–—")


def check_placeholder_classes(
    classes: Sequence[Hashable], counts: NDArray[np.float64], is_fully_labeled: bool
) -> None:
    """Raise `InputError` if one of `classes`, with `counts` labels each, may mean "no label".

    That is a placeholder if every node is labeled, or if it is the majority of 3 or more classes.
    """
    majority_count = counts.sum() / 2 if len(classes) > 2 else np.inf
    for name in compress(classes, is_fully_labeled | (counts > majority_count)):
        if is_placeholder(name):
            raise InputError(
                f"the label {name!r} could be a class or a missing-value token. Pass "
                f"{format_parameter('missing', name)} if it means no label, or "
                f"{format_parameter('missing', '')} if it is a class."
            )


def check_class_spellings(
    classes: Sequence[Hashable], accepted_classes: Collection[Hashable] = ()
) -> None:
    """Raise one `InputError` that lists every group of classes with the same normalized text.

    A group that lies within `accepted_classes` is not reported.
    """
    groups: dict[str, list[str]] = {"": [""]}
    for name in classes:
        if isinstance(name, str):
            groups.setdefault(normalize_class(name), []).append(name)
    accepted = {"", *accepted_classes}
    conflicts = [
        " and ".join(map(ascii, group))
        for group in groups.values()
        if len(group) > 1 and not accepted.issuperset(group)
    ]
    if conflicts:
        raise InputError(
            f"the classes {'; '.join(conflicts)} differ only in how they are spelt. Use one "
            f"spelling per class, or pass {format_parameter('exact_classes', True)} if they are "
            "distinct."
        )


def check_classes_are_discrete(classes: Sequence[Hashable], counts: NDArray[np.intp]) -> None:
    """Raise `InputError` if `classes`, with `counts` labels each, are the values of a quantity."""
    if len(classes) <= _MAX_FRACTIONAL_CLASSES:
        return
    numbers = [number for number in map(_parse_number, classes) if number is not None]
    if len(numbers) < _MIN_NUMERIC_FRACTION * len(classes):
        return
    label_count = int(counts.sum())
    if all(number.is_integer() for number in numbers):
        are_class_indices = min(numbers) <= 1 and max(numbers) < 2 * len(numbers)
        are_evenly_spaced = len(set(np.diff(np.unique(numbers)))) == 1  # Codes, or node ids.
        # A sample of a quantity has many values that occur once.
        has_few_singletons = np.mean(counts <= 1) < _MAX_SINGLETON_FRACTION
        if (
            are_class_indices
            or are_evenly_spaced
            or has_few_singletons
            or len(classes) <= _MAX_INTEGER_CLASSES
            or label_count >= _MIN_LABELS_PER_CLASS * len(classes)
        ):
            return
    raise InputError(
        f"the {label_count:,} labels hold {len(numbers):,} distinct numbers, from "
        f"{min(numbers):g} to {max(numbers):g}, so they could be a quantity rather than classes. "
        f"Bin them into ranges, or pass {format_parameter('exact_classes', True)} if each number "
        "is a class."
    )


def _parse_number(value: object) -> float | None:
    """None unless `value` is a number, or its text. Text with a leading zero is a code."""
    text = str(value).strip() if isinstance(value, Real | Decimal | str) else ""
    if match := _NUMBER_TEXT.fullmatch(text):
        magnitude = float(match[1].replace(",", ""))
        return -magnitude if text.startswith("-") else magnitude
    return None
