"""Checks that a write replaces only the values of an earlier write for the same target."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import partial
from itertools import compress, repeat
from operator import methodcaller, not_
from typing import Any, NamedTuple

import numpy as np

from gssl_graph.errors import InputError
from gssl_graph.graph.columns import Columns
from gssl_graph.graph.graph import Column
from gssl_graph.graph.lazy_columns import LazyColumns
from gssl_graph.graph.property_names import as_scalar
from gssl_graph.graph.provenance import (
    RANKING_MARKER_SUFFIX,
    RESULT_MARKER_SUFFIX,
    Target,
    normalize_name,
)
from gssl_graph.graph.recognition import EarlierWrite, find_writes, group_by_prefix, normalize_class
from gssl_graph.graph.stored_properties import Mask, StoredProperties, iterate_classes
from gssl_graph.utils.parameter_names import format_parameter

# How igraph, pandas and R save a missing value on a node that was added after a write.
_MISSING_VALUE_TEXTS = {"none", "nan", "na", "null", "false"}
_MAX_LISTED_CLASSES = 4


class ReplacedProperties(NamedTuple):
    """The properties and edges that a write must replace, once it has passed `check_write`."""

    names: set[str]
    """The stored node properties that the write owns."""
    may_have_class_edges: bool
    """If False, the earlier result has no predicted edges, and the edges need no scan."""


def check_write(
    columns: Columns, nodes: Sequence[Hashable], stored: Mapping[str, Column]
) -> ReplacedProperties:
    """Raise `InputError` unless a write of `columns` may replace the `stored` properties.

    An adapter calls this before it changes anything. It rejects a write that sets no value and,
    unless `columns.overwrite` is set, one that would replace or remove a value that no earlier
    write set, or the result for another target.

    A database may pass a sample of the nodes. Of those that have `columns.provenance_name`, it
    needs one per combination of marker, `<prefix>_label` and set of owned names. It needs one of
    the nodes that have no owned name, and all remaining nodes.

    Parameters
    ----------
    columns
        The columns to write.
    nodes
        The nodes that the write would change or clear, as an error message should name them.
    stored
        The current properties for which `columns.owns(name)`; other names are ignored. Each has a
        value per node, which may be a string, or None if it is missing. A column is read only
        if the decision depends on it.
    """
    columns.check_not_empty()
    properties = StoredProperties(stored, columns.prefix, columns.suffix_pattern)
    names = {f"{columns.prefix}_{suffix}" for suffix in properties.suffixes}
    if columns.overwrite or not names or not len(nodes):
        return ReplacedProperties(names, bool(names))
    advice = (
        f"Choose another {format_parameter('prefix')}, or pass "
        f"{format_parameter('overwrite', True)}."
    )
    writes = find_writes(properties, columns.classes)
    for suffix in properties.suffixes:
        if (row := _find_foreign_row(properties, suffix, writes)) is not None:
            name = f"{columns.prefix}_{suffix}"
            action = "replace" if name in columns.values else "remove"
            raise InputError(
                f"writing with prefix {columns.prefix!r} would {action} the property {name!r}, "
                f"whose value on node {nodes[row]!r} is not from an earlier write. "
                f"{advice}"
            )
    for write in writes:
        _check_target(columns, properties, write, advice)
    return ReplacedProperties(names, any(map(_can_have_class_edges, writes)))


def check_replacement(columns: Columns, stored: Mapping[str, Column]) -> None:
    """`check_write` for a write that replaces a whole file, and so all the `stored` properties.

    Each must be from an earlier write for the same target, under any prefix.
    """
    if columns.overwrite:
        return
    advice = f"Write to another file, or pass {format_parameter('overwrite', True)}."
    foreign_names = dict.fromkeys(stored)
    for properties in group_by_prefix(stored):
        writes = find_writes(properties, columns.classes, has_all_nodes=False)
        for write in writes:
            _check_target(columns, properties, write, advice)
        for suffix in properties.suffixes:
            if _find_foreign_row(properties, suffix, writes) is None:
                foreign_names.pop(f"{properties.prefix}_{suffix}", None)
    if foreign_names:
        name = next(iter(foreign_names))
        raise InputError(
            f"the file holds the property {name!r}, which is not from an earlier write and would "
            f"be lost. {advice}"
        )


def check_records(
    columns: Columns, nodes: Sequence[Hashable], records: Sequence[Mapping[Any, Any]]
) -> ReplacedProperties:
    """`check_write` for nodes that each have a mapping of properties, in `records`."""
    names = set(filter(columns.owns, set().union(*records)))
    if names and not columns.overwrite and any(map(names.isdisjoint, records)):
        # Nodes without owned names would make `check_write` read every column.
        selected = list(map(not_, map(names.isdisjoint, records)))
        if not columns.classes:  # A ranking is recognized by its nodes without values.
            selected[selected.index(False)] = True
        nodes, records = list(compress(nodes, selected)), list(compress(records, selected))
    return check_write(columns, nodes, LazyColumns(sorted(names), partial(_get_column, records)))


def _get_column(records: Sequence[Mapping[Any, Any]], name: str) -> Column:
    try:
        return list(map(dict.get, records, repeat(name)))  # type: ignore[arg-type]
    except TypeError:  # Not every record is a dict.
        return list(map(methodcaller("get", name), records))


def _find_foreign_row(
    properties: StoredProperties, suffix: str, writes: Sequence[EarlierWrite]
) -> int | None:
    """The first row whose value of `suffix` none of the `writes` set."""
    is_owned: Mask = np.any([write.rows for write in writes if suffix in write.suffixes], axis=0)
    if is_owned.all():
        return None
    values = properties.get_values(suffix)
    is_unowned = np.broadcast_to(~is_owned, len(values))
    for row in np.flatnonzero(properties.select_present(suffix, is_unowned)).tolist():
        if not (is_owned.any() and str(values[row]).lower() in _MISSING_VALUE_TEXTS):
            return int(row)
    return None


def _can_have_class_edges(write: EarlierWrite) -> bool:
    if write.provenance is None:
        return True
    return write.provenance.target is not None and write.provenance.target.kind == "relation"


def _check_target(
    columns: Columns, properties: StoredProperties, write: EarlierWrite, advice: str
) -> None:
    if write.provenance is None or columns.provenance is None:
        return
    old, new = write.provenance.target, columns.provenance.target
    if old and new and old.name == new.name:
        return
    if not _has_different_names(old, new) and not _normalize_classes(columns).isdisjoint(
        normalize_class(name) for name in properties.get_classes("label", write.rows)
    ):
        return
    suffixes = [
        suffix
        for suffix in write.suffixes - {RESULT_MARKER_SUFFIX, RANKING_MARKER_SUFFIX}
        if (properties.get_present(suffix) & write.rows).any()
    ]
    old_classes = properties.get_classes("label", write.rows)
    old_keys = set(map(normalize_class, old_classes))
    stems = [suffix.removeprefix("p_") for suffix in suffixes if suffix.startswith("p_")]
    old_classes |= {stem for stem in stems if normalize_class(stem) not in old_keys}
    new_classes = set(map(str, columns.classes))
    if suffixes and (_has_different_names(old, new) or _has_disjoint_classes(old_classes, columns)):
        raise InputError(
            f"the properties with prefix {properties.prefix!r} hold a result for "
            f"{_format_target(old, old_classes)}, and this result is for "
            f"{_format_target(new, new_classes)}. {advice}"
        )


def _has_different_names(old: Target | None, new: Target | None) -> bool:
    """False if only one target is an earlier result's label, whose name is not comparable."""
    if old is None or new is None or (old.kind == "result") != (new.kind == "result"):
        return False
    return not (_is_name_variant(old.name, new.name) or _is_name_variant(new.name, old.name))


def _is_name_variant(name: str, other: str) -> bool:
    """A file's column can be selected as `type` or `rdf:type`, and as `born` or `born:int`."""
    return normalize_name(other) in map(normalize_name, [name, *name.split(":")])


def _has_disjoint_classes(old_classes: Collection[str], columns: Columns) -> bool:
    old_keys = set(map(normalize_class, old_classes))
    new_keys = _normalize_classes(columns)
    return min(len(old_keys), len(new_keys)) >= 2 and old_keys.isdisjoint(new_keys)


def _normalize_classes(columns: Columns) -> set[str]:
    return set(map(normalize_class, iterate_classes(list(map(as_scalar, columns.classes)))))


def _format_target(target: Target | None, classes: Collection[str]) -> str:
    if target is not None:
        return f"the target {target.name!r}"
    names = [repr(name) for name in sorted(classes)[:_MAX_LISTED_CLASSES]]
    if len(classes) > _MAX_LISTED_CLASSES:
        names.append("...")
    return f"the classes {', '.join(names)}"
