"""JSON exports of APOC, Neo4j Browser and the JavaScript driver, at any nesting depth."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from gssl_files.graphs.node_link.driver_values import decode_integer, decode_property
from gssl_files.graphs.node_link.syntax import Record, create_loaders, format_json, to_id_array
from gssl_files.graphs.records import index_endpoints
from gssl_files.parsed_graph import Loader, ParsedGraph
from gssl_graph import InputError


class Neo4jExport:
    """The nodes and relationships of an export, deduplicated across the rows of a query."""

    def __init__(self, documents: list[Any]) -> None:
        self.node_records: dict[str, list[Record]] = {}
        """The JSON objects that describe each node, by node id."""
        self.relationships: dict[str, Record] = {}
        self._collect_entities(documents)
        for relationship in self.relationships.values():
            for endpoint in (relationship.get("start"), relationship.get("end")):
                if isinstance(endpoint, dict) and (
                    "properties" in endpoint or _get_id(endpoint) not in self.node_records
                ):
                    self.node_records.setdefault(_get_id(endpoint), []).append(endpoint)
                self.node_records.setdefault(_get_id(endpoint), [])

    def _collect_entities(self, values: Iterable[Any]) -> None:
        for value in values:
            if isinstance(value, list):
                self._collect_entities(value)
            elif not isinstance(value, dict):
                continue
            elif not _is_entity(value):
                self._collect_entities(value.values())
            elif _is_relationship(value):
                self.relationships.setdefault(_get_id(value), value)
            else:
                self.node_records.setdefault(_get_id(value), []).append(value)

    def build_graph(self) -> ParsedGraph:
        """Build the graph. Labels are lists only if a node has more than one.

        If a property is named `labels` or `label`, Neo4j's own field gets the prefix "neo4j".
        """
        nodes = [records[0] if records else {} for records in self.node_records.values()]
        links = list(self.relationships.values())
        columns, edge_columns = _create_property_loaders(nodes), _create_property_loaders(links)
        labels = [node.get("labels") or [] for node in nodes]
        if all(len(names) < 2 for names in labels):
            labels = [names[0] if names else None for names in labels]
        columns["neo4j labels" if "labels" in columns else "labels"] = labels.copy
        relation = "neo4j label" if "label" in edge_columns else "label"
        edge_columns[relation] = [link.get("label", link.get("type")) for link in links].copy
        endpoint_ids = [
            to_id_array([_get_id(link[side]) for link in links]) for side in ("start", "end")
        ]
        ids = to_id_array(list(self.node_records))
        return ParsedGraph(
            *index_endpoints(ids, endpoint_ids), True, columns, edge_columns, relation
        )


def _create_property_loaders(entities: list[Record]) -> dict[str, Loader]:
    raw_loaders = create_loaders([entity.get("properties") or {} for entity in entities])
    return {name: partial(_load_property, load) for name, load in raw_loaders.items()}


def _load_property(load: Loader) -> list[Any]:
    return list(map(decode_property, load()))


def _is_entity(record: Record) -> bool:
    if not isinstance(record.get("properties", {}), dict):
        return False
    if "identity" in record:
        return "properties" in record
    return "id" in record and record.get("type") in ("node", "relationship")


def _is_relationship(entity: Record) -> bool:
    has_type = entity.get("type", "node") != "node" and "labels" not in entity
    return has_type or ("start" in entity and "end" in entity)


def _get_id(entity: Any) -> str:
    """Return the id of a node or relationship, which is given as an object or as a bare id."""
    value = decode_integer(entity)
    if isinstance(value, dict):
        value = decode_integer(value.get("identity", value.get("id")))
    if value is None or isinstance(value, dict | list | bool) or value == "":
        raise InputError(
            f"expected a string or an integer as an id, got {format_json(entity):.80}. Every node "
            'needs an id, and every relationship also needs a "start" and an "end".'
        )
    return str(value)
