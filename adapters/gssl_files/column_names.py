"""Normalization and lookup of column names."""

import re
from collections.abc import Collection

from gssl_graph import InputError
from gssl_graph.utils import get_local_name

# As in neo4j-admin's and Neptune's headers: `born:int`, `tags:String(set)[]`.
_TYPED_NAME = re.compile(
    r"(?P<name>.+?):(?P<type>bool(?:ean)?|byte|char|date(?:time)?|double|duration|float|int|long"
    r"|point|local(?:date)?time|short|string|time|vector)(?:\(\w+\))?(?P<list>\[\])?(?:\{.*\})?",
    re.IGNORECASE,
)


def normalize_name(name: str) -> str:
    """Case-fold `name`, and remove its spaces and punctuation: `Source ID` becomes `sourceid`."""
    return "".join(filter(str.isalnum, name.casefold())) or name


def strip_declared_type(name: str) -> str:
    """Return `name` without a type suffix such as `:int`."""
    match = _TYPED_NAME.fullmatch(name)
    return match["name"].replace("\\:", ":") if match else name


def parse_declared_type(name: str) -> tuple[str, bool]:
    """Return the type that `name` declares, or "", and whether each cell is a list."""
    match = _TYPED_NAME.fullmatch(name)
    type_name = match["type"].lower() if match else ""
    return type_name, type_name == "vector" or bool(match and match["list"])


def find_name(query: str, names: Collection[str]) -> str | None:
    """Return the one of `names` that matches `query`, or None.

    `weight` matches Gephi's `Weight`. `type` and `rdf:type` match an IRI with that local name.
    """
    if query in names:
        return query
    key = normalize_name(strip_declared_type(query))
    unprefixed = query.partition(":")[2] if re.fullmatch(r"\w+:[\w-]+", query) else query
    for matches in (
        [name for name in names if name != get_local_name(name) == unprefixed],
        [
            name
            for name in names
            if key in (normalize_name(name), normalize_name(get_local_name(name)))
        ],
        [name for name in names if name == f"column{query}"],
    ):
        if len(matches) > 1:
            raise InputError(f"the name {query!r} could be any of {matches}. Pass the exact name.")
        if matches:
            return matches[0]
    return None
