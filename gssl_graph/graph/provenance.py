"""The provenance marker: a string property on each node that a write sets values on."""

import re
from collections.abc import Iterable
from hashlib import blake2s
from typing import Literal, NamedTuple, Self, cast
from urllib.parse import quote, unquote

TargetKind = Literal["label", "relation", "result"]

RESULT_MARKER_SUFFIX = "provenance"
RANKING_MARKER_SUFFIX = "rank_provenance"
RESULT_SUFFIXES = re.compile(
    rf"labels|(label|confidence)(_\d+)?|known|p_.*|{RESULT_MARKER_SUFFIX}", re.DOTALL
)
"""Matches what follows `<prefix>_` in the name of a result's property."""
RANKING_SUFFIXES = re.compile(f"score|rank|{RANKING_MARKER_SUFFIX}")

_MARKER = re.compile(r"v2:([0-9a-f]{8})(?::(label|relation|result)=([\w.~%-]*))?", re.ASCII)


class Target(NamedTuple):
    """What a run predicts: a label property, a class relation, or an earlier result's label."""

    kind: TargetKind
    name: str


class Provenance(NamedTuple):
    """The content of a marker, such as `v2:5f0c21ab:label=topic`.

    The text is ASCII without spaces, quotes or separators, so every format stores it unchanged.
    """

    digest: str
    """The hash of the names of the class probability properties that the write set."""
    target: Target | None
    """None if the labels were a mapping."""

    @classmethod
    def from_marker(cls, value: object) -> Self | None:
        """Return None if `value` is not a marker."""
        if not (isinstance(value, str) and (match := _MARKER.fullmatch(value))):
            return None
        digest, kind, name = match.groups()
        return cls(digest, Target(cast(TargetKind, kind), unquote(name)) if kind else None)

    def __str__(self) -> str:
        if self.target is None:
            return f"v2:{self.digest}"
        name = quote(self.target.name, safe="", errors="replace")
        return f"v2:{self.digest}:{self.target.kind}={name}"


def compute_digest(suffixes: Iterable[str]) -> str:
    """Hash a set of property names without their prefix, such as `p_red` and `p_blue`."""
    text = " ".join(sorted(set(suffixes)))
    return blake2s(text.encode(errors="replace"), digest_size=4).hexdigest()


def normalize_name(name: str) -> str:
    """Drop letter case and punctuation, as the lookup of a file's columns does."""
    return "".join(filter(str.isalnum, name.casefold())) or name
