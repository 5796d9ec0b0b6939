"""Restores result property names that lost their underscores when igraph saved them as GML."""

import re
from collections.abc import Iterable

_STRIPPED_SUFFIX = re.compile(r"labels?|confidence|known|score|rank|(rank)?provenance|p[^_]+")
_STRIPPED_KEY_NAME = re.compile(r"([A-Za-z0-9]+?)(confidence|rank|(rank)?provenance)")


def find_stripped_prefixes(names: Iterable[object]) -> set[str]:
    """The prefixes of names such as `gsslconfidence`."""
    texts = (name for name in names if isinstance(name, str))
    return {match[1] for match in map(_STRIPPED_KEY_NAME.fullmatch, texts) if match}


def restore_names(names: Iterable[object], prefix: str) -> dict[str, str]:
    """Map each name that a write with `prefix` may have used to its stripped form in `names`.

    For example, `gssl_p_red` maps to `gsslpred`. Underscores within a class are not restored.
    """
    stripped_prefix = prefix.replace("_", "")
    stripped_names = {}
    for name in names:
        if isinstance(name, str) and name.startswith(stripped_prefix):
            suffix = name.removeprefix(stripped_prefix)
            if _STRIPPED_SUFFIX.fullmatch(suffix):
                suffix = re.sub(r"^(p(?!rovenance$)|rank(?=provenance))", r"\1_", suffix)
                stripped_names[f"{prefix}_{suffix}"] = name
    return stripped_names
