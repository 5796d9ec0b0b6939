"""Validation of a `Neo4jGraph` against its database, and batched reads of its nodes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph import OWN_EDGE, InputError
from gssl_neo4j.batches import run_in_batches
from gssl_neo4j.cypher import IS_PREDICTED_RELATIONSHIP, NameEscaper
from gssl_neo4j.database import Database, PreCommitHook, UndecodableValueError
from gssl_neo4j.graph import Neo4jGraph
from gssl_neo4j.limits import Limit, LimitError
from gssl_neo4j.temporal import build_portable_value

_RESERVED_LABELS = ("GsslJob", "GsslRows", "GsslWorker")
"""Nodes with these labels are never part of a user's graph."""

PREDICTED_LABEL_INFIX = "_is_"
"""Separates the prefix from the class in the name of a predicted label."""

MATCH_BY_ID = "UNWIND range(0, size($ids) - 1) AS i MATCH (n) WHERE id(n) = $ids[i]"
"""Cypher that binds `n` to the node with the internal id `$ids[i]`. It needs no database index."""

IdArray = NDArray[np.int64]
"""Neo4j's internal ids. They are a ninth of the size of element ids; both can be reused."""

_CATALOG_QUERY = """
RETURN COLLECT { CALL db.labels() YIELD label RETURN label },
       COLLECT { CALL db.relationshipTypes() YIELD relationshipType RETURN relationshipType },
       COLLECT { CALL db.propertyKeys() YIELD propertyKey RETURN propertyKey }
"""
_IDS_PER_SCAN = 1_000_000
_ID_BUCKET_COUNT = 1024
_NODES_PER_BATCH = 20_000


class Selection:
    """The nodes and relationships that a `Neo4jGraph` selects, valid for one read or write.

    Attributes
    ----------
    labels, types
        The selected labels and types; by default, all that are in use.
    property_names
        Every property name that the database has ever stored.
    node_predicate
        Cypher for whether node `n` is selected.
    user_relationship_predicate
        Cypher for whether relationship `r` is user data, and not a prediction.
    class_type, class_ids
        The type of the class relationships, and the ids of the class nodes. Both are read even if
        they are not selected.
    """

    def __init__(self, graph_source: Neo4jGraph, class_type: object = None) -> None:
        if not isinstance(graph_source, Neo4jGraph):
            raise InputError(f"graph must be a Neo4jGraph; got {type(graph_source).__name__}.")
        self.graph_source = graph_source
        self.database = Database(graph_source.driver, graph_source.database)
        self.names = NameEscaper()
        labels, types, self.property_names = self.database.run_read_query(_CATALOG_QUERY)
        self.labels_in_use = set(labels).difference(_RESERVED_LABELS)
        self.types_in_use: list[str] = types
        # Reading each relationship's properties doubles the time of a read, so skip it if possible.
        self.user_relationship_predicate = (
            f"NOT {IS_PREDICTED_RELATIONSHIP}" if OWN_EDGE in self.property_names else "true"
        )
        limits = graph_source.limits
        self.labels = _resolve_names(limits.labels, graph_source.nodes, self.labels_in_use)
        for requested_labels in (graph_source.class_labels, graph_source.targets):
            _resolve_names(limits.labels, requested_labels, self.labels_in_use)
        self.types = _resolve_names(limits.types, graph_source.relationships, types)
        limits.properties.check_names([] if graph_source.key is None else [graph_source.key])
        has_label = self.names.build_label_predicate
        self._readable_predicate = f"NOT {has_label(_RESERVED_LABELS)}"
        if limits.labels.names is not None:
            self._readable_predicate += f" AND {has_label(sorted(limits.labels.names))}"
        if limits.labels.denied:
            self._readable_predicate += f" AND NOT {has_label(sorted(limits.labels.denied))}"
        self.node_predicate = self._readable_predicate
        if graph_source.nodes:
            self.node_predicate += f" AND {has_label(graph_source.nodes)}"
        self.class_type = None if class_type is None else str(class_type)
        self.class_ids: IdArray = np.empty(0, np.int64)
        if self.class_type is not None:
            _resolve_names(limits.types, [self.class_type], types)
            self.types = list(dict.fromkeys([*self.types, self.class_type]))
            self.class_ids = self._read_class_ids(self.class_type)
            if limits.labels.sources and not len(self.class_ids):
                raise LimitError(
                    f"no {self.class_type!r} relationship connects a selected node to a class node "
                    f"that this job may read. {limits.labels.format_description()}"
                )

    def _read_class_ids(self, class_type: str) -> IdArray:
        """Follow the targets' outgoing `class_type` relationships, or else their incoming ones."""
        target_predicate = self.node_predicate
        if targets := self.graph_source.targets:
            target_predicate += f" AND {self.names.build_label_predicate(targets)}"
        for relationship in ("-[r]->", "<-[r]-"):
            (ids,) = self.run_read_query(
                f"MATCH (n){relationship}(c) WHERE {target_predicate} "
                f"AND {self.names.build_type_predicate([class_type])} "
                f"AND {self.user_relationship_predicate} WITH DISTINCT c AS n "
                f"WHERE {self._readable_predicate} RETURN collect(id(n))"
            )
            if ids:
                break
        return np.array(ids, np.int64)

    def run_read_query(self, query: str, /, **parameters: Any) -> list[Any]:
        """Run `query` with `parameters` and those of `names`."""
        return self.database.run_read_query(query, **self.names.parameters, **parameters)

    def run_value_query(
        self, build_query: Callable[[Callable[[str], str]], str], /, **parameters: Any
    ) -> list[Any]:
        """Run a read query that returns property values, which the driver may fail to decode.

        `build_query` must apply its argument to the expression of each such value. That function
        is the identity at first, and the slower `build_portable_value` on a retry.
        """
        try:
            return self.run_read_query(build_query(lambda expression: expression), **parameters)
        except UndecodableValueError:
            return self.run_read_query(build_query(build_portable_value), **parameters)

    def run_write_query(
        self, query: str, pre_commit_hook: PreCommitHook | None, /, **parameters: Any
    ) -> list[Any]:
        return self.database.run_write_query(
            query, pre_commit_hook, **self.names.parameters, **parameters
        )

    def read_ids(self, condition: str = "true") -> IdArray:
        """Return the ascending ids of the selected nodes `n` that meet the Cypher `condition`.

        A scan during concurrent writes can return duplicates, which are removed.
        """
        scan = f"MATCH (n) WHERE {self.node_predicate} AND {condition}"
        (node_count,) = self.run_read_query(f"{scan} RETURN count(n)")

        def read_buckets(buckets: slice) -> IdArray:
            (ids,) = self.run_read_query(
                f"{scan} AND $low <= id(n) % {_ID_BUCKET_COUNT} < $high RETURN collect(id(n))",
                low=buckets.start,
                high=buckets.stop,
            )
            return np.array(ids, np.int64)

        buckets_per_scan = max(1, _ID_BUCKET_COUNT * _IDS_PER_SCAN // max(node_count, 1))
        return _merge_ids(*run_in_batches(read_buckets, _ID_BUCKET_COUNT, buckets_per_scan))

    def read_table(self, expressions: Sequence[str]) -> tuple[IdArray, list[list[Any]]]:
        """Return the ids of the selected and class nodes `n`, and a column per expression."""
        ids = _merge_ids(self.read_ids(), self.class_ids)
        class_ids = self.class_ids.tolist()

        def build_query(wrap: Callable[[str], str]) -> str:
            # Unlike collect(), a list comprehension preserves nulls.
            lists = ", ".join(
                f"[n IN selected | {wrap(expression)}] AS c{index}"
                for index, expression in enumerate(expressions)
            )
            return (
                f"{MATCH_BY_ID} WITH collect(n) AS batch "
                f"WITH [n IN batch WHERE {self.node_predicate} OR id(n) IN $classes] AS selected "
                f"RETURN [n IN selected | id(n)] AS ids, {lists}"
            )

        def read_batch(rows: slice) -> list[Any]:
            return self.run_value_query(build_query, ids=ids[rows].tolist(), classes=class_ids)

        batches = run_in_batches(read_batch, len(ids), _NODES_PER_BATCH)
        existing_ids, *columns = (
            list(chain.from_iterable(batch[index] for batch in batches))
            for index in range(1 + len(expressions))
        )
        return np.array(existing_ids, np.int64), columns

    def read_column(self, ids: IdArray, expression: str) -> list[Any]:
        """Return the value of `expression` on each node `n` of `ids`; None for a deleted node."""

        def build_query(wrap: Callable[[str], str]) -> str:
            return (
                f"{MATCH_BY_ID} WITH i, {wrap(expression)} AS value WHERE value IS NOT NULL "
                "RETURN collect(i), collect(value)"
            )

        def read_batch(rows: slice) -> list[Any]:
            indices, values = self.run_value_query(build_query, ids=ids[rows].tolist())
            values_by_index = dict(zip(indices, values, strict=True))
            return list(map(values_by_index.get, range(rows.stop - rows.start)))

        return list(chain.from_iterable(run_in_batches(read_batch, len(ids), _NODES_PER_BATCH)))

    def read_allowed_property_names(self) -> list[str]:
        """Return the property names of the selected nodes that the limits allow."""
        return self.graph_source.limits.properties.filter_names(self.read_property_names())

    def read_property_names(self, prefix: str = "") -> list[str]:
        """Return the property names of the selected nodes that start with `prefix`.

        The limits are ignored, so that earlier results are found. Never show these names to users.
        """
        (names,) = self.run_read_query(
            f"MATCH (n) WHERE {self.node_predicate} UNWIND keys(n) AS name "
            "WITH name WHERE name STARTS WITH $prefix RETURN collect(DISTINCT name)",
            prefix=prefix,
        )
        return sorted(names)


def _merge_ids(*id_arrays: IdArray) -> IdArray:
    """Return the sorted union. On nearly sorted ids, this is far faster than `np.unique`."""
    ids = np.sort(np.concatenate(id_arrays))
    return ids[np.not_equal(np.diff(ids, prepend=-1), 0)]


def _resolve_names(
    limit: Limit, requested_names: Sequence[str] | None, names_in_use: Iterable[str]
) -> Sequence[str]:
    """Validate and return `requested_names`, or return all allowed `names_in_use` by default."""
    limit.check_names(requested_names or ())
    available_names = limit.filter_names(names_in_use)
    for name in requested_names or ():
        if name not in available_names:
            raise InputError.from_unknown_name(limit.token_type, name, available_names)
    return requested_names or available_names
