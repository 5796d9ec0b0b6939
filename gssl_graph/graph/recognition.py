"""Identifies the values of earlier writes by their provenance marker, or by their structure.

Releases 0.1 and 0.2 wrote no marker, and `to_pandas` has none.
"""

import re
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, combinations, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import InputError
from gssl_graph.graph.gml_names import find_stripped_prefixes, restore_names
from gssl_graph.graph.graph import Column
from gssl_graph.graph.lazy_columns import LazyColumns
from gssl_graph.graph.property_names import build_probability_names
from gssl_graph.graph.provenance import (
    RANKING_MARKER_SUFFIX,
    RANKING_SUFFIXES,
    RESULT_MARKER_SUFFIX,
    RESULT_SUFFIXES,
    Provenance,
    compute_digest,
)
from gssl_graph.graph.stored_properties import Mask, StoredProperties, iterate_classes
from gssl_graph.utils.text import get_local_name

_DEFAULT_PREFIX = "gssl"
_RESULT_NAME = re.compile(f"(.+)_({RESULT_MARKER_SUFFIX}|confidence)")
_RANKING_NAME = re.compile(f"(.+)_({RANKING_MARKER_SUFFIX}|rank)")
_MAX_DECIMALS = 5
"""A value with more decimals than this counts as unrounded."""
_MAX_ROUND_CONFIDENCES = 10
"""Only a tiny graph has confidences that are all multiples of 0.01."""
_MAX_PAIRED_NAMES = 100
"""Up to this many candidates, the digest is also tested with two names added or deleted."""
_SUM_ROUNDING_ERROR = 1e-12
_MAX_SCORE = 50
"""A ranking's score is a log-odds clipped to ±28, plus a smaller PageRank term."""


class EarlierWrite(NamedTuple):
    """The values that one write set: those of the properties `<prefix>_<suffix>` in `rows`."""

    rows: Mask
    suffixes: set[str]
    provenance: Provenance | None
    """None if the nodes have no marker."""


def find_result_names(columns: Mapping[str, Column]) -> set[str]:
    """Return the names in `columns` that hold an earlier result or ranking, under any prefix.

    A name that a write would use under the default prefix, such as `gssl_label`, always counts.
    Only the columns whose names a write could have used are loaded.
    """
    names = _find_exact_result_names(columns)
    for prefix in find_stripped_prefixes(columns):
        names.update(find_stripped_result_names(columns, prefix).values())
    return names


def find_stripped_result_names(columns: Mapping[str, Column], prefix: str) -> dict[str, str]:
    """Find the results under `prefix` whose names lost their underscores in igraph's GML.

    Returns a mapping from a written name to its key in `columns`, as `gssl_label` to `gssllabel`.
    """
    stripped_names = restore_names(columns, prefix)
    restored = LazyColumns(stripped_names, lambda name: columns[stripped_names[name]])
    return {name: stripped_names[name] for name in sorted(_find_exact_result_names(restored))}


def _find_exact_result_names(columns: Mapping[str, Column]) -> set[str]:
    names: set[str] = set()
    for stored in group_by_prefix(columns):
        with suppress(InputError):  # A file's column that cannot be converted.
            suffixes = (
                stored.suffixes
                if _has_default_prefix(stored)
                else [suffix for write in find_writes(stored) for suffix in write.suffixes]
            )
            names.update(f"{stored.prefix}_{suffix}" for suffix in suffixes)
    return names


def group_by_prefix(columns: Mapping[str, Column]) -> Iterator[StoredProperties]:
    """Yield each group of columns whose names could be those of one result or ranking."""
    names = [name for name in columns if isinstance(name, str)]
    prefixes = {match[1] for match in map(_RESULT_NAME.fullmatch, names) if match}
    prefixes.update(match[1] for match in map(_RANKING_NAME.fullmatch, names) if match)
    for prefix in sorted(prefixes | {_DEFAULT_PREFIX}):
        for pattern in (RESULT_SUFFIXES, RANKING_SUFFIXES):
            if (stored := StoredProperties(columns, prefix, pattern)).suffixes:
                yield stored


def find_writes(
    stored: StoredProperties, classes: Collection[Hashable] = (), has_all_nodes: bool = True
) -> list[EarlierWrite]:
    """Return the earlier writes in `stored`.

    `classes` are those of the current run, if any. `has_all_nodes` is False for an output table,
    which need not list the nodes that have no values.
    """
    is_ranking = any(map(RANKING_SUFFIXES.fullmatch, stored.suffixes))
    marker_suffix = RANKING_MARKER_SUFFIX if is_ranking else RESULT_MARKER_SUFFIX
    current_suffixes = _build_class_suffixes(classes)
    writes = []
    for provenance, rows in _group_by_marker(stored, marker_suffix):
        suffixes = {marker_suffix, "label", "confidence", "known", "score", "rank"}
        suffixes |= _find_list_suffixes(stored, rows)
        suffixes |= _find_digest_suffixes(stored, rows, provenance.digest, current_suffixes)
        writes.append(EarlierWrite(rows, suffixes.intersection(stored.suffixes), provenance))
    required_suffixes = ("score", "rank") if is_ranking else ("label", "confidence")
    is_marked = np.any([write.rows for write in writes], axis=0)
    if not is_marked.all() and set(required_suffixes) <= set(stored.suffixes):
        rows = np.broadcast_to(~is_marked, len(stored.get_values(required_suffixes[0])))
        for suffix in required_suffixes:
            rows = stored.select_present(suffix, rows)
        if rows.any() and (
            suffixes := _match_unmarked_ranking(stored, rows, has_all_nodes)
            if is_ranking
            else _match_unmarked_result(stored, rows, current_suffixes)
        ):
            writes.append(EarlierWrite(rows, suffixes, None))
    return writes


def normalize_class(name: str) -> str:
    """A key that is equal for a class and its property name, for any stored type of the class."""
    (property_name,) = build_probability_names("", [name])
    key = property_name.removeprefix("_p_").replace("_", "").lower()
    return {"true": "1", "false": "0"}.get(key, key)


def _build_class_suffixes(classes: Collection[Hashable]) -> set[str]:
    return {name.removeprefix("_") for name in build_probability_names("", list(classes))}


def _has_default_prefix(stored: StoredProperties) -> bool:
    return get_local_name(stored.prefix) == _DEFAULT_PREFIX


def _group_by_marker(stored: StoredProperties, suffix: str) -> Iterator[tuple[Provenance, Mask]]:
    if suffix not in stored.suffixes:
        return
    markers = stored.get_values(suffix).tolist()
    try:
        distinct_markers = dict.fromkeys(markers)
    except TypeError:  # Lists are not hashable.
        markers = list(map(str, markers))
        distinct_markers = dict.fromkeys(markers)
    for marker in distinct_markers:
        if provenance := Provenance.from_marker(marker):
            yield provenance, np.fromiter(map({marker}.__contains__, markers), bool, len(markers))


def _find_list_suffixes(stored: StoredProperties, rows: Mask) -> set[str]:
    """Return `labels` if each list contains the node's label, and the valid `top_k` pairs."""
    suffixes = set()
    if "labels" in stored.suffixes:
        has_list = rows & stored.get_present("labels")
        if "label" in stored.suffixes:
            has_list &= stored.get_present("label")
            labels, lists = (stored.get_values(name)[has_list] for name in ("label", "labels"))
            keys = zip(map(str, labels), map(_to_hashable, lists), strict=True)
            if all(starmap(_contains_label, set(keys))):
                suffixes.add("labels")
        elif has_list.any():
            suffixes.add("labels")
    for suffix in stored.suffixes:
        if suffix.startswith("confidence_"):
            pair = {suffix, suffix.replace("confidence", "label")}
            if pair <= set(stored.suffixes) and _is_probability(stored.get_numbers(suffix, rows)):
                suffixes |= pair
    return suffixes


def _to_hashable(labels: object) -> str | tuple[str, ...]:
    return tuple(map(str, labels)) if isinstance(labels, list | set | np.ndarray) else str(labels)


def _contains_label(label: str, labels: str | tuple[str, ...]) -> bool:
    keys = set(map(normalize_class, iterate_classes(labels)))
    return not keys.isdisjoint(map(normalize_class, iterate_classes(label)))


def _find_digest_suffixes(
    stored: StoredProperties, rows: Mask, digest: str, current_suffixes: set[str]
) -> set[str]:
    """The class probability properties of a marked write."""
    suffixes = {suffix for suffix in stored.suffixes if suffix.startswith("p_")}
    if compute_digest(suffixes) == digest:
        return suffixes
    suffixes = {suffix for suffix in suffixes if (stored.get_present(suffix) & rows).any()}
    # The user may have added or deleted a few properties since the write.
    deleted = (
        current_suffixes | _build_class_suffixes(sorted(stored.get_classes("label", rows)))
    ) - suffixes
    candidates = suffixes | deleted
    pairs = combinations(candidates, 2) if len(candidates) <= _MAX_PAIRED_NAMES else ()
    for changed in chain([(), deleted], combinations(candidates, 1), pairs):
        if compute_digest(suffixes.symmetric_difference(changed)) == digest:
            # igraph's GML renames a class's property, as from `p_civil_law` to `p_civillaw`.
            renamed = {
                "p_" + suffix.removeprefix("p_").replace("_", "")
                for suffix in set(changed) - suffixes
            }
            return suffixes - (set(changed) - renamed)
    return _find_probability_suffixes(stored, rows, current_suffixes)


def _find_probability_suffixes(
    stored: StoredProperties, rows: Mask, current_suffixes: set[str]
) -> set[str]:
    """The properties `p_<name>` whose values in `rows` are the probabilities of a class."""
    confidence = stored.get_numbers("confidence", rows)
    tolerance = _estimate_rounding_error(confidence)
    labels = stored.get_classes("label", rows) | stored.get_classes("labels", rows)
    label_keys = set(map(normalize_class, labels))
    class_suffixes, other_columns = set(), {}
    remainder = np.ones(len(confidence))
    for suffix in (suffix for suffix in stored.suffixes if suffix.startswith("p_")):
        values = stored.get_numbers(suffix, rows)
        if np.isnan(values).all() or not _is_probability(values):
            continue
        if (values > confidence + 2 * tolerance).any():
            continue
        # Also true of a multi-label class that is never the first label: it is 1 on labeled nodes.
        is_top_class = (values == confidence).any()
        if (
            suffix in current_suffixes
            or normalize_class(suffix.removeprefix("p_")) in label_keys
            or is_top_class
        ):
            class_suffixes.add(suffix)
            remainder -= np.nan_to_num(values)
        elif not np.isnan(values).any():
            other_columns[suffix] = values
    sum_tolerance = tolerance * (len(class_suffixes) + len(other_columns))
    return class_suffixes | _find_summands(other_columns, remainder, sum_tolerance)


def _find_summands(
    columns: Mapping[str, NDArray[np.float64]], remainder: NDArray[np.float64], tolerance: float
) -> set[str]:
    """Find the classes that are no node's label: their `columns` complete each row's sum to 1.

    Returns all of `columns`, all but one, or none: whichever sums closest to `remainder`.
    """
    residual = remainder - sum(columns.values())
    best_names, best_error = set(columns), abs(residual).max()
    for name, values in columns.items():
        if (error := abs(residual + values).max()) < best_error - _SUM_ROUNDING_ERROR:
            best_names, best_error = set(columns) - {name}, error
    return best_names if best_error <= tolerance and best_error < abs(remainder).max() else set()


def _match_unmarked_result(
    stored: StoredProperties, rows: Mask, current_suffixes: set[str]
) -> set[str]:
    """The result's suffixes; none if `label` and `confidence` could be another classifier's."""
    confidence = stored.get_numbers("confidence", rows)
    if not _is_probability(confidence):
        return set()
    suffixes = _find_probability_suffixes(stored, rows, current_suffixes)
    max_probabilities = np.zeros(len(confidence))
    for suffix in suffixes:
        max_probabilities = np.fmax(max_probabilities, stored.get_numbers(suffix, rows))
    has_probabilities = bool(suffixes) and np.allclose(
        max_probabilities, confidence, 0, 2 * _estimate_rounding_error(confidence)
    )
    if np.isin(stored.get_numbers("known", rows), (0, 1)).all():
        suffixes.add("known")
    elif not (
        has_probabilities
        or _has_default_prefix(stored)
        or _has_certain_labeled_nodes(stored, rows, confidence)
    ):
        return set()
    return suffixes | _find_list_suffixes(stored, rows) | {"label", "confidence"}


def _has_certain_labeled_nodes(
    stored: StoredProperties, rows: Mask, confidence: NDArray[np.float64]
) -> bool:
    """With `top_k=0`, release 0.1 wrote only label and confidence, which is 1 on labeled nodes."""
    uncertain = confidence[confidence < 1]
    is_certain = rows.copy()
    is_certain[rows] = confidence == 1
    is_rounded = len(uncertain) > _MAX_ROUND_CONFIDENCES and (uncertain.round(2) == uncertain).all()
    # In a multi-label result, a class may be the first label of no labeled node.
    certain_class_count = len(stored.get_classes("label", is_certain))
    covers_classes = 2 * certain_class_count > len(stored.get_classes("label", rows))
    return covers_classes and len(uncertain) > 0 and not is_rounded


def _match_unmarked_ranking(stored: StoredProperties, rows: Mask, has_all_nodes: bool) -> set[str]:
    """A ranking numbers the nodes by descending log-odds, and gives its positives no values."""
    scores, ranks = stored.get_numbers("score", rows), stored.get_numbers("rank", rows)
    if not (np.isfinite(ranks).all() and (abs(scores) <= _MAX_SCORE).all()):
        return set()
    order = np.argsort(ranks)
    is_ordered = (
        (ranks % 1 == 0).all()
        and (np.diff(ranks[order], prepend=0) > 0).all()
        and (np.diff(scores[order]) <= 0).all()
    )
    is_log_odds = (scores < 0).any() and (scores % 1 != 0).any()
    omits_positives = not (has_all_nodes and rows.all())
    if is_ordered and (_has_default_prefix(stored) or (is_log_odds and omits_positives)):
        return {"score", "rank"}
    return set()


def _is_probability(values: NDArray[np.float64]) -> bool:
    """Whether all the values that are not NaN lie in [0, 1]."""
    return not ((values < 0) | (values > 1 + 10.0**-_MAX_DECIMALS)).any()


def _estimate_rounding_error(values: NDArray[np.float64]) -> float:
    """Half a unit of the last decimal, if a file has rounded `values`."""
    for decimals in range(2, _MAX_DECIMALS + 1):
        if np.array_equal(values.round(decimals), values, equal_nan=True):
            return 0.5 * 10.0**-decimals
    return 10.0**-_MAX_DECIMALS
