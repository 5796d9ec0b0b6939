"""The wording of a leak's description."""

from collections.abc import Sequence

_MAX_NAME_COUNT = 3


def format_examples(noun: str, names: Sequence[str]) -> str:
    """Such as "the tag 'a'", or "the tags 'a', 'b', 'c' and others"."""
    if len(names) == 1:
        return f"the {noun} {names[0]}"
    *first_names, last_name = (
        [*names[:_MAX_NAME_COUNT], "others"] if len(names) > _MAX_NAME_COUNT else names
    )
    return f"the {noun}s {', '.join(first_names)} and {last_name}"
