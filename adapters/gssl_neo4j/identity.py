"""Node fingerprints, which distinguish an edited node from a new one that reuses a deleted id.

Without a key, each node is read with a fingerprint of two components. Its *neighborhood* is a
checksum of its relationships, followed by the properties that the run read. Its *content* is its
labels and its string, integer and UUID properties. A result remains valid for a node with the same
neighborhood. If that changed, the node is identified by its *natural key*: the properties that were
unique among the nodes with the same labels.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gssl_neo4j.nodes import build_property_expression
from gssl_neo4j.relationships import Relationships
from gssl_neo4j.selection import PREDICTED_LABEL_INFIX, IdArray, Selection

SAVED_ORIGIN_PREFIX = "neo4j:"
"""A loaded run's `Graph.origin` is this prefix, followed by its class relationship type, if any."""

_MAX_STRING_LENGTH = 100
_MAX_LIST_LENGTH = 16
_HASH_MODULUS = 2**31 - 1
_HASH_MULTIPLIER = 1_000_003
_RELATIONSHIPS_PER_CHUNK = 1 << 14
_UNIQUENESS_SAMPLE_SIZE = 1000
_MAX_NATURAL_KEY_PROPERTIES = 16
_FIELD_SEPARATOR = "\x1e"
_VALUE_SEPARATOR = "\x1f"
_EMPTY_NEIGHBORHOOD = "0"
"""The neighborhood of a node with no relationship, if the run read no property."""


def _build_string_expression(value: str) -> str:
    return f"coalesce(left(toStringOrNull({value}), {_MAX_STRING_LENGTH}), '')"


def _build_checksum_expression(selection: Selection, types: Sequence[str] | None) -> str:
    """Cypher for a checksum of node `n`'s relationships of `types`."""
    predicate = selection.user_relationship_predicate
    if types:
        predicate += f" AND {selection.names.build_type_predicate(types)}"
    # Ids reach 2**60 in the block format, and Cypher raises on overflow, so they are reduced first.
    edge_hash = (
        f"(id(r) % {_HASH_MODULUS} * {_HASH_MULTIPLIER} + id(o) % {_HASH_MODULUS} * 2 "
        f"+ toInteger(startNode(r) = n) + 1) % {_HASH_MODULUS}"
    )
    edge_hashes = f"[(n)-[r]-(o) WHERE {predicate} | {edge_hash}]"
    return f"reduce(total = 0, x IN {edge_hashes} | total + x * x % {_HASH_MODULUS})"


def compute_edge_checksums(
    selection: Selection, ids: IdArray, relationships: Relationships
) -> NDArray[np.int64]:
    """Return the value of `_build_checksum_expression` for each node in `ids`.

    It is computed locally if `relationships.ids` is set, and otherwise by the server.
    """
    if relationships.ids is None:
        expression = _build_checksum_expression(selection, selection.graph_source.relationships)
        values = selection.read_column(ids, expression)
        return np.array([-1 if value is None else value for value in values], np.int64)
    checksums = np.zeros(len(ids), np.int64)
    node_terms = 2 * _reduce_modulo_prime(ids)
    for start in range(0, len(relationships.ids), _RELATIONSHIPS_PER_CHUNK):
        rows = slice(start, start + _RELATIONSHIPS_PER_CHUNK)
        sources, targets = relationships.sources[rows], relationships.targets[rows]
        edge_terms = _reduce_modulo_prime(relationships.ids[rows]) * _HASH_MULTIPLIER
        outgoing_hashes = _square_modulo_prime(edge_terms + node_terms[targets] + 2)
        incoming_hashes = _square_modulo_prime(edge_terms + node_terms[sources] + 1)
        incoming_hashes[sources == targets] = 0  # Cypher matches a self-loop only once.
        np.add.at(checksums, sources, outgoing_hashes)
        np.add.at(checksums, targets, incoming_hashes)
    return checksums


def _square_modulo_prime(values: NDArray[np.int64]) -> NDArray[np.int64]:
    return _reduce_modulo_prime(_reduce_modulo_prime(values) ** 2)


def _reduce_modulo_prime(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """NumPy divides by a constant far faster than it computes a remainder."""
    return values - values // _HASH_MODULUS * _HASH_MODULUS


def _build_key_type_predicate(value: str) -> str:
    """Cypher for whether `value` is a string, an integer or a UUID.

    Cypher 5 has no type predicate for UUIDs. `valueType` is slow, so common types skip it.
    """
    return (
        f"all(v IN [{value}] WHERE CASE WHEN v IS :: FLOAT | BOOLEAN | LIST<ANY> THEN false "
        "WHEN v IS :: STRING | INTEGER THEN true ELSE valueType(v) STARTS WITH 'UUID' END)"
    )


def build_values_expression(expressions: Sequence[str]) -> str:
    """Cypher for a string that concatenates the values of `expressions`."""
    strings = (
        f"reduce(text = '|', v IN coalesce([] + {expression}, [])[..{_MAX_LIST_LENGTH}] | "
        f"text + {_build_string_expression('v')} + ',')"
        for expression in expressions
    )
    return " + ".join(strings) or "''"


def _build_labels_expression(selection: Selection) -> str:
    labels = selection.names.build_limit_filter(selection.graph_source.limits.labels, "labels(n)")
    return (
        f"reduce(text = '', name IN {labels} | CASE WHEN name CONTAINS '{PREDICTED_LABEL_INFIX}' "
        f"THEN text ELSE text + name + '{_VALUE_SEPARATOR}' END)"
    )


def build_content_expression(selection: Selection) -> str:
    """Cypher for the content of node `n`.

    It excludes the results of runs, under any prefix, which may change between read and write.
    """
    keys = selection.names.build_limit_filter(selection.graph_source.limits.properties, "keys(n)")
    return (
        f"{_build_labels_expression(selection)} + "
        f"reduce(text = '', name IN [name IN {keys} WHERE NOT name CONTAINS '_p_' "
        "AND NOT (name ENDS WITH '_rank' AND replace(name, '_rank', '_score') IN keys(n)) "
        "AND NOT name ENDS WITH '_label' AND NOT name ENDS WITH '_provenance' "
        f"AND {_build_key_type_predicate('n[name]')}] | text + '{_FIELD_SEPARATOR}' + name + "
        f"'{_VALUE_SEPARATOR}' + {_build_string_expression('n[name]')})"
    )


def _parse_content(content: str) -> tuple[frozenset[str], dict[str, str]]:
    """Return the labels and the properties in `content`."""
    labels, *fields = content.split(_FIELD_SEPARATOR)
    triples = (text.partition(_VALUE_SEPARATOR) for text in fields)
    properties = {name: value for name, _, value in triples}
    return frozenset(labels.split(_VALUE_SEPARATOR)[:-1]), properties


def drop_ambiguous_fingerprints(
    neighborhoods: Sequence[str], contents: Sequence[str]
) -> list[list[str | None]]:
    """Return each node's two components, with None for one that another node could also have."""
    counts = Counter(contents)
    return [
        [
            None if neighborhood == _EMPTY_NEIGHBORHOOD else neighborhood,
            content if counts[content] == 1 or neighborhood == _EMPTY_NEIGHBORHOOD else None,
        ]
        for neighborhood, content in zip(neighborhoods, contents, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class FingerprintSnapshot:
    """`Graph.origin`: the options of a read, and the fingerprints if the graph has no key."""

    types: Sequence[str] | None = None
    class_labels: Sequence[str] | None = None
    properties: Sequence[str] = ()
    class_type: str | None = None
    ids: IdArray = field(default_factory=lambda: np.empty(0, np.int64))
    edge_checksums: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    value_texts: Sequence[str] = ()
    """A node's neighborhood is its edge checksum followed by its value text."""
    contents: Sequence[str] = ()

    def get_fingerprint(self, row: int) -> tuple[str, str]:
        """Return the neighborhood and the content of node `row` at the time of the read."""
        return f"{self.edge_checksums[row]}{self.value_texts[row]}", self.contents[row]

    def build_expressions(self, selection: Selection) -> list[str]:
        """Cypher for the current neighborhood and content of node `n`."""
        values = build_values_expression(
            [
                build_property_expression(selection, name, self.class_labels)
                for name in self.properties
            ]
        )
        checksum = _build_checksum_expression(selection, self.types)
        return [f"toString({checksum}) + {values}", build_content_expression(selection)]

    @property
    def saved(self) -> str:
        """The origin to save. It omits the fingerprints, which contain unrelated properties."""
        return SAVED_ORIGIN_PREFIX + (self.class_type or "")

    def is_same_node(self, row: int, neighborhood: str, content: str) -> bool:
        """Whether the node with the id of `row` and this fingerprint is the one that was read."""
        has_same_neighborhood = neighborhood == self.get_fingerprint(row)[0]
        if has_same_neighborhood and content == self.contents[row]:
            return True
        old_labels, old_properties = _parse_content(self.contents[row])
        new_labels, new_properties = _parse_content(content)
        if old_labels and old_labels.isdisjoint(new_labels):
            return False
        if has_same_neighborhood and (
            neighborhood != _EMPTY_NEIGHBORHOOD or old_properties == new_properties
        ):
            return True
        names = self._unique_properties[old_labels]
        return bool(names) and all(
            new_properties.get(name) == old_properties[name] for name in names
        )

    def build_natural_keys(self, selection: Selection) -> tuple[str, list[str]] | None:
        """Return Cypher for the labels and natural key of node `n`, and each node's value as read.

        An unchanged value identifies a node, regardless of other edits. Returns None if some nodes
        have no natural key.
        """
        if not all(self._unique_properties.values()):
            return None
        key_names = sorted({name for names in self._unique_properties.values() for name in names})
        if len(key_names) > _MAX_NATURAL_KEY_PROPERTIES:
            return None
        expressions = [_build_labels_expression(selection)]
        for name in selection.graph_source.limits.properties.filter_names(key_names):
            value = selection.names.format_property("n", name)
            prefix = selection.names.add_parameter(_FIELD_SEPARATOR + name + _VALUE_SEPARATOR)
            expressions.append(
                f"CASE WHEN {_build_key_type_predicate(value)} THEN "
                f"{prefix} + {_build_string_expression(value)} ELSE '' END"
            )
        columns = [self._label_texts, *(_extract_field(name, self.contents) for name in key_names)]
        return " + ".join(expressions), list(map("".join, zip(*columns, strict=True)))

    @cached_property
    def _label_texts(self) -> list[str]:
        return [content.partition(_FIELD_SEPARATOR)[0] for content in self.contents]

    @cached_property
    def _unique_properties(self) -> dict[frozenset[str], list[str]]:
        """For each label set, the properties that are present and unique on all of its nodes."""
        groups: dict[frozenset[str], list[str]] = {}
        groups_by_text = {
            text: groups.setdefault(_parse_content(text)[0], []) for text in set(self._label_texts)
        }
        for text, content in zip(self._label_texts, self.contents, strict=True):
            groups_by_text[text].append(content)
        return {
            labels: [
                name
                for name in _parse_content(contents[0])[1]
                if _is_unique_property(name, contents[:_UNIQUENESS_SAMPLE_SIZE])
                and _is_unique_property(name, contents)
            ]
            for labels, contents in groups.items()
        }


def _extract_field(name: str, contents: Sequence[str]) -> list[str]:
    """Return the substring of each content for property `name`; empty if it is absent."""
    prefix = _FIELD_SEPARATOR + name + _VALUE_SEPARATOR
    triples = (content.partition(prefix) for content in contents)
    return [match + suffix.partition(_FIELD_SEPARATOR)[0] for _, match, suffix in triples]


def _is_unique_property(name: str, contents: Sequence[str]) -> bool:
    return len(set(_extract_field(name, contents)) - {""}) == len(contents)
