"""The errors that gssl-graph raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Self

_MAX_LISTED_NAMES = 12
_MAX_SEARCHED_NAMES = 10_000


class GsslError(Exception):
    """The base class of this library's errors. The message states the cause and the remedy."""


class InputError(GsslError, ValueError):
    """The graph, the labels or a setting is invalid. A retry with the same input fails again."""

    @classmethod
    def from_unknown_name(
        cls, category: str, name: object, valid_names: Iterable[object], advice: str = ""
    ) -> Self:
        """The error for a `name` that is not in `valid_names`, with the nearest match.

        `category` describes the name, such as "node property".
        """
        names = list(islice(valid_names, _MAX_SEARCHED_NAMES))
        names_by_text = {str(valid_name).casefold(): valid_name for valid_name in names}
        matches = get_close_matches(str(name).casefold(), names_by_text, n=1)
        sentences = [f"there is no {category} {name!r}."]
        if matches:
            sentences.append(f"Did you mean {names_by_text[matches[0]]!r}?")
        listed_names = list(map(repr, names[:_MAX_LISTED_NAMES]))
        if len(names) > _MAX_LISTED_NAMES:
            listed_names.append("...")
        sentences.append(f"Available: {', '.join(listed_names) or 'none'}.")
        return cls(" ".join([*sentences, advice]).strip())

    unknown = from_unknown_name
    """The name that adapters use."""


class DistributedGraphError(InputError):
    """An operation requires local edges, and the edges are on a cluster."""

    @classmethod
    def from_operation(cls, operation: str) -> Self:
        return cls(f"{operation} needs the edges on one machine, and these are on a cluster.")


class ConvergenceError(GsslError):
    """The probabilities could not be proven to lie within `tol` of the true ones."""


class InputWarning(UserWarning):
    """The run ignored a part of the input that the user may have intended it to use."""
