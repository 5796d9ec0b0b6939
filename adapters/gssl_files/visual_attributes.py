"""The node properties of a graph file that only control rendering. They often leak the classes."""

import re
from collections.abc import Collection

# The names that Gephi, yEd, igraph, d3, Graphviz and Pajek use.
_VISUAL_NAME = re.compile(
    r"(label|node)?graphics(\..*)?|viz(\..*)?|[vfp]?[xy]|z|pos|(fill|font|label|frame)?.?colou?r"
    r"|fill|ic|bc|lc|[xy]_fact|s_size",
    re.IGNORECASE,
)


def find_visual_attributes(names: Collection[str]) -> frozenset[str]:
    visual_names = set(filter(_VISUAL_NAME.fullmatch, names))
    if {"r", "g", "b"}.issubset(names):
        visual_names |= {"r", "g", "b"}
    # In a file without coordinates, `size` and `shape` are ordinary properties.
    if {"x", "y"} <= visual_names:
        visual_names |= {"size", "shape"}
    return frozenset(visual_names)
