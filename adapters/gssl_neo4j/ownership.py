"""The check before a write: it may replace only what an earlier write set for the same target."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from gssl_graph import Columns, Graph, InputError, check_records, format_parameter
from gssl_neo4j.batches import run_in_batches
from gssl_neo4j.graph import CLASS_COLUMN
from gssl_neo4j.identity import FingerprintSnapshot
from gssl_neo4j.limits import LimitError
from gssl_neo4j.selection import MATCH_BY_ID, PREDICTED_LABEL_INFIX, IdArray, Selection

_NODES_PER_BATCH = 20_000


def retarget_class_labels(selection: Selection, columns: Columns) -> Columns:
    """Return `columns` with a provenance that distinguishes one set of `class_labels` from another.

    All such runs read the column `label`, so its name identifies no target. A ranking's target is
    its labels. A result gets none, so that its classes are compared, and a label can be added.
    """
    origin = columns.graph.origin
    class_labels = (
        origin if isinstance(origin, FingerprintSnapshot) else selection.graph_source
    ).class_labels
    target = columns.provenance.target if columns.provenance else None
    if not (class_labels and target) or target != ("label", CLASS_COLUMN):
        return columns
    target = None if columns.classes else target._replace(name="|".join(sorted(class_labels)))
    return columns.without_provenance().with_provenance(target)


def check_ownership(selection: Selection, columns: Columns, ids: IdArray) -> None:
    """Raise `InputError` unless `columns` may replace the properties and labels on nodes `ids`."""
    columns.check_not_empty()
    owned_names = list(filter(columns.owns, selection.property_names))
    label_prefix = columns.prefix + PREDICTED_LABEL_INFIX
    predicted_labels = [
        label
        for label in selection.labels_in_use
        if columns.classes and label.startswith(label_prefix)
    ]
    limits = selection.graph_source.limits
    is_limited = limits.properties.sources or limits.labels.sources
    if (columns.overwrite and not is_limited) or not (owned_names or predicted_labels):
        return
    nodes, records, labels = _read_sample(selection, columns, ids, owned_names, predicted_labels)
    try:
        check_records(replace(columns, overwrite=False), nodes, records)
        _check_predicted_labels(columns, nodes, records, labels)
    except InputError:
        for limit, names in ((limits.properties, records), (limits.labels, labels)):
            if not all(name in limit for name in set().union(*names)):
                # The original message quotes names and classes that the limit excludes.
                raise LimitError(
                    f"writing with prefix {columns.prefix!r} would replace data that this job may "
                    "not read, and that is not an earlier result for the same target. Choose "
                    f"another {format_parameter('prefix')}. {limit.format_description()}"
                ) from None
        if not columns.overwrite:
            raise


def _read_sample(
    selection: Selection,
    columns: Columns,
    ids: IdArray,
    owned_names: list[str],
    predicted_labels: list[str],
) -> tuple[list[Any], list[dict[str, Any]], list[list[str]]]:
    """Return the name, the owned properties and the predicted labels of a sample of the nodes.

    The server groups the nodes as `check_write` allows, so a rerun transfers a few per batch.
    """
    names = selection.names
    key = selection.graph_source.key
    node_name = "elementId(n)" if key is None else names.format_property("n", key)
    provenance = names.format_property("n", columns.provenance_name)
    top_class = names.format_property("n", f"{columns.prefix}_label")

    def build_query(wrap: Callable[[str], str]) -> str:
        # Filtering each node's names is slow, so the first aggregation groups by all of them.
        return f"""
        {MATCH_BY_ID}
        WITH keys(n) AS allNames, labels(n) AS allLabels, collect(id(n)) AS groupIds,
             {provenance} AS provenance, {top_class} AS class
        WITH [name IN allNames WHERE name IN $ownedNames] AS names, provenance, class,
             [label IN allLabels WHERE label IN $predictedLabels] AS labels,
             collect(groupIds) AS groups
        UNWIND CASE WHEN provenance IS NULL AND size(names) > 0 THEN groups
               ELSE [groups[0][..1]] END AS sampleIds
        UNWIND sampleIds AS sampleId
        MATCH (n) WHERE id(n) = sampleId
        WITH coalesce({wrap(node_name)}, elementId(n)) AS node,
             [name IN names | {wrap("n[name]")}] AS values, names, labels
        RETURN collect([node, names, values, labels])
        """

    def read_batch(rows: slice) -> Any:
        return selection.run_value_query(
            build_query,
            ids=ids[rows].tolist(),
            ownedNames=owned_names,
            predictedLabels=predicted_labels,
        )[0]

    sample = list(chain.from_iterable(run_in_batches(read_batch, len(ids), _NODES_PER_BATCH)))
    return (
        [node for node, _, _, _ in sample],
        [dict(zip(keys, values, strict=True)) for _, keys, values, _ in sample],
        [labels for _, _, _, labels in sample],
    )


def _check_predicted_labels(
    columns: Columns,
    nodes: Sequence[Any],
    records: Sequence[dict[str, Any]],
    labels: Sequence[list[str]],
) -> None:
    """Require each label `<prefix>_is_<class>` to be on a node with a result, and to name a class.

    `check_records` must have accepted the `records`.
    """
    if not any(labels):
        return
    prefix = columns.prefix
    class_names = {*columns.class_names().values(), *_get_stored_class_names(prefix, records)}
    for node, record, node_labels in zip(nodes, records, labels, strict=True):
        for label in node_labels:
            if not record or label.removeprefix(prefix + PREDICTED_LABEL_INFIX) not in class_names:
                raise InputError(
                    f"writing with prefix {prefix!r} would remove the label {label!r}, which node "
                    f"{node!r} does not have from an earlier write. {_format_advice()}"
                )


def _get_stored_class_names(prefix: str, records: Sequence[dict[str, Any]]) -> set[str]:
    """Return the classes of the results in `records`, formatted as in property names and labels."""
    classes = {
        str(name)
        for record in records
        for value in (record.get(f"{prefix}_label", []), record.get(f"{prefix}_labels", []))
        for name in (value if isinstance(value, list) else [value])
    }
    probability_prefix = f"{prefix}_p_"
    return {
        *Columns(Graph([], [], []), prefix, {}, sorted(classes)).class_names().values(),
        *(
            name.removeprefix(probability_prefix)
            for name in set().union(*records)
            if name.startswith(probability_prefix)
        ),
    }


def _format_advice() -> str:
    overwrite = format_parameter("overwrite", True)
    return f"Choose another {format_parameter('prefix')}, or pass {overwrite}."
