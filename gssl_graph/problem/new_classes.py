"""Checks that a class which is added to an existing run is not a typing error."""

import re
from collections.abc import Collection, Hashable, Iterable
from difflib import SequenceMatcher

from gssl_graph.errors import InputError
from gssl_graph.problem.classes import is_placeholder, normalize_class
from gssl_graph.utils.parameter_names import format_parameter

_SHORT_CODE_LENGTH = 3
_MIN_LENGTH_FOR_TWO_EDITS = 8
_MAX_ACRONYM_LENGTH = 4
# In addition to `is_placeholder`: what a person enters for a node that they could not label.
_UNDECIDED_LABEL = re.compile(r"todo|unsure|not sure|(don.?t|do not) know|not known|xxx+|.*\w\?+")
_WORD_SEPARATOR = re.compile(r"(?<=\w)[\s_./:-]+(?=\w)|[.,;]$")


def check_new_classes(
    new_classes: Iterable[Hashable],
    existing_classes: Collection[Hashable],
    *,
    allow_placeholders: bool,
    allow_case_variants: bool,
) -> None:
    """Raise one `InputError` that lists every new class which is probably a mistake.

    That is a placeholder, a list of existing classes, or a near miss of one.
    """
    existing = {normalize_class(name): name for name in existing_classes}
    problems = []
    for name in new_classes:
        text = normalize_class(name)
        if text in existing:
            if not (allow_case_variants and type(name) is type(existing[text])):
                problems.append(f"{name!r} and {existing[text]!r} differ only in spelling or type")
        elif is_placeholder(name) or _UNDECIDED_LABEL.fullmatch(text):
            if not allow_placeholders:
                problems.append(
                    f"{name!r} is a placeholder, and an unlabeled node needs an empty label or "
                    f"{format_parameter('missing', name)}"
                )
        elif _is_class_list(text, existing):
            problems.append(f"{name!r} is a list of existing classes")
        elif isinstance(name, str):
            similar = [other for other in existing.values() if _is_near_miss(name, str(other))]
            if similar and not _continues_series(name, list(map(str, similar))):
                problems.append(f"{name!r} is close to the class {similar[0]!r}")
    if problems:
        raise InputError(
            f"the labels would add a class that may be a mistake: {'; '.join(problems)}. Correct "
            f"the labels, or pass {format_parameter('exact_classes', True)} to skip this check."
        )


def _is_class_list(text: str, normalized_classes: Collection[str]) -> bool:
    """Whether `text` is like "a;b" or "['a', 'b']", with only existing classes as its items."""
    items = [item for item in re.split(r"[,;|/]", text.strip("[](){}")) if item.strip()]
    return bool(items) and all(normalize_class(item) in normalized_classes for item in items)


def _continues_series(name: str, similar_names: Collection[str]) -> bool:
    """Whether `name` and two or more of `similar_names` differ only in their last character."""
    return sum(other[:-1] == name[:-1] for other in similar_names) >= 2


def _is_near_miss(first: str, second: str) -> bool:
    """Whether a typing error could turn one name into the other.

    Names in a series ("class 1", "Type A", "stage II"), negations ("inactive", "atypical") and
    acronyms ("KIRC", "KIRP") are distinct.
    """
    first_words, second_words = _split_words(first), _split_words(second)
    shorter, longer = sorted(("".join(first_words), "".join(second_words)), key=len)
    first_digits, second_digits = re.findall(r"\d+", first), re.findall(r"\d+", second)
    if first_digits and second_digits and first_digits != second_digits:
        return False
    if shorter == longer or longer == re.sub("y$", "ies", shorter):
        return True
    length_difference = len(longer) - len(shorter)
    if length_difference > 2 or len(shorter) < _SHORT_CODE_LENGTH:
        return False
    is_negation = longer.endswith(shorter) and length_difference == 2
    if is_negation or (longer == f"a{shorter}" and not shorter.startswith("a")):
        return False
    opcodes = SequenceMatcher(None, shorter, longer, autojunk=False).get_opcodes()
    edit_lengths = [
        max(old_stop - old_start, new_stop - new_start)
        for tag, old_start, old_stop, new_start, new_stop in opcodes
        if tag != "equal"
    ]
    edit_count = sum(edit_lengths)
    if edit_count == 2 and sorted(shorter) == sorted(longer):  # A transposition.
        return True
    differing_words = set(first_words) ^ set(second_words)
    word_length = max(map(len, differing_words), default=0)
    are_acronyms = first.isupper() and second.isupper() and len(shorter) == len(longer)
    if word_length <= (_MAX_ACRONYM_LENGTH if are_acronyms else _SHORT_CODE_LENGTH):
        return False
    # Replacing adjacent letters makes another word, as in "Slovakia" and "Slovenia".
    replaces_syllable = edit_lengths == [2] and length_difference < 2
    allows_two_edits = min(word_length, len(shorter)) >= _MIN_LENGTH_FOR_TWO_EDITS
    return edit_count <= (2 if allows_two_edits and not replaces_syllable else 1)


def _split_words(name: str) -> list[str]:
    """Split at separators and at camel-case boundaries, and normalize."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return _WORD_SEPARATOR.sub(" ", normalize_class(spaced)).split()
