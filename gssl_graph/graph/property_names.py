"""The names and scalar values of written properties, in forms that every graph source can store."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from itertools import count

import numpy as np

from gssl_graph.errors import InputError
from gssl_graph.utils.parameter_names import format_parameter

Scalar = str | int | float | bool

_COMBINING_DIACRITICS = re.compile("[\u0300-\u036f]")


def check_prefix(prefix: str) -> None:
    """Raise `InputError` if `prefix` is not an identifier, or conflicts with a shorter prefix."""
    if not isinstance(prefix, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix):
        raise InputError(
            f"{format_parameter('prefix')} {prefix!r} must start with a letter and contain only "
            "ASCII letters, digits and underscores."
        )
    shorter_prefix, separator, _ = f"{prefix}_".partition("_p_")
    if separator:
        raise InputError(
            f"{format_parameter('prefix')} {prefix!r} conflicts with the names of the "
            f"probabilities of prefix {shorter_prefix!r}. Choose one without '_p'."
        )


def as_scalar(value: Hashable) -> Scalar:
    """Return the class `value` itself if it is a string, number or boolean, and else its `str`."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    return value if type(value) in (str, int, float, bool) else str(value)  # type: ignore[return-value]


def build_probability_names(prefix: str, classes: Sequence[Hashable]) -> list[str]:
    """A distinct property name per class, in the character set of GML, the strictest format."""
    texts = list(map(str, classes))
    stems = list(map(_to_ascii_stem, texts))
    used_keys: set[str] = set()
    # A class whose name needs no conversion has priority in a collision.
    for index in sorted(range(len(texts)), key=lambda index: stems[index] != texts[index]):
        stem = stems[index]
        candidates = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        # igraph drops underscores when it saves GML, so they cannot be the only difference.
        stems[index] = next(name for name in candidates if name.replace("_", "") not in used_keys)
        used_keys.add(stems[index].replace("_", ""))
    return [f"{prefix}_p_{stem}" for stem in stems]


def _to_ascii_stem(text: str) -> str:
    text = re.sub(r"^-(?=\d)", "minus_", text)
    unaccented = _COMBINING_DIACRITICS.sub("", unicodedata.normalize("NFKD", text))
    escaped = "".join(
        character if character.isascii() or not character.isalnum() else f"u{ord(character):04x}"
        for character in unicodedata.normalize("NFC", unaccented)
    )
    return re.sub(r"[^A-Za-z0-9_]+", "_", escaped).strip("_") or "class"
