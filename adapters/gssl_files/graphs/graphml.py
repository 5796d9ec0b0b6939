"""GraphML, with TinkerPop's `labelE` and APOC's and yEd's additions. Nesting is flattened."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow.compute as pc

from gssl_files.graphs.text import BOOLEANS, match_pattern
from gssl_files.graphs.xml import document, editing
from gssl_files.graphs.xml.document import (
    Element,
    ElementFinder,
    get_children,
    qualify_tag,
    read_attribute,
    reject_elements,
)
from gssl_files.graphs.xml.graph import (
    DIRECTIONS,
    ENDPOINT_ATTRIBUTES,
    Property,
    Records,
    disambiguate_names,
    parse_declaration,
)
from gssl_files.parsed_graph import ParsedGraph
from gssl_graph import Columns

_VALUE_TAGS = ("{*}data", "{*}default")  # A <node> within these is application-specific markup.
_YED_LABEL_TAGS = ("{*}NodeLabel", "{*}EdgeLabel", "{*}Label")
_YED_KEY_PREFIX = "\0"  # NUL is invalid in XML, so these keys cannot collide with the file's.
_parse_edge_default = partial(document.parse_choice, "edgedefault", DIRECTIONS)


def read_graph(path: Path) -> ParsedGraph:
    nodes = Records(["id"], ["labels"])
    edges = Records(ENDPOINT_ATTRIBUTES, ["label", "directed", "weight"])
    keys: list[Element] = []
    default_directions = bytearray()  # Per edge, whether its <graph> is directed.

    def consume_batch(find_elements: ElementFinder) -> None:
        data = find_elements("data")
        yed_labels = _extract_yed_labels(data)
        data = find_elements("data") if yed_labels[0] else data
        for name in ("hyperedge", "locator"):
            reject_elements(
                find_elements(name),
                f"<{name}> is not supported. Replace it with plain nodes and edges.",
            )
        keys.extend(find_elements("key"))
        graphs = find_elements("graph")
        node_elements = find_elements("node")
        edge_elements = find_elements("edge")
        texts = document.to_string_array([element.text or "" for element in data])
        values = document.get_parents(data), read_attribute(data, "key", required=True), texts
        nodes.add_batch(node_elements, values, yed_labels)
        edges.add_batch(edge_elements, values, yed_labels)
        document.check_child_tags(graphs, "edge", "node", "data", "desc", "key")
        direction_by_graph = {
            graph: _parse_edge_default(graph.get("edgedefault", "directed")) for graph in graphs
        }
        if len(directions := set(direction_by_graph.values())) == 1:
            default_directions.extend(bytes(directions) * len(edge_elements))
        else:
            default_directions.extend(
                direction_by_graph.get(edge.getparent(), True) for edge in edge_elements
            )

    graph = document.stream_graph(path, "graphml", "*[local-name() = 'graph']", consume_batch)
    root = graph.getparent()
    misplaced = get_children(root, "node") + get_children(root, "edge")
    reject_elements(misplaced, "a node or an edge is outside <graph>. Move it inside.")
    keys += get_children(root, "key")
    labels = nodes.get_attribute_property(Property("labels"))
    types = edges.get_attribute_property(Property("label"))
    is_neo4j_export = bool(labels or types)
    node_properties, _ = _collect_properties(nodes, keys, "node", labels, is_neo4j_export)
    edge_properties, types = _collect_properties(edges, keys, "edge", types, is_neo4j_export)
    edge_columns = edges.create_loaders(edge_properties)
    if "weight" not in map(str.lower, edge_columns):  # Some tools write an XML attribute.
        edge_columns |= edges.create_loaders(
            edges.get_attribute_property(Property("weight", "double"))
        )
    relation = types[0].name if types else "labelE" if "labelE" in edge_columns else None
    directed = edges.parse_boolean_attribute("directed", BOOLEANS, default_directions)
    columns = nodes.create_loaders(map(_parse_neo4j_labels, node_properties))
    return ParsedGraph(*nodes.index_edges(edges), directed, columns, edge_columns, relation)


def write_annotated_copy(path: Path, columns: Columns, output: BinaryIO) -> None:
    root = document.parse_tree(path.read_bytes())
    nodes = [
        element
        for element in root.iter(qualify_tag(root, "node"))
        if not [*element.iterancestors(*_VALUE_TAGS)]
    ]
    value_keys = {element: element.get("key") for element in root.iter(qualify_tag(root, "data"))}
    declarations = {
        key: (key.get("id"), _parse_key(key)[1].name if _is_for_domain(key, "node") else None)
        for key in root.iter(qualify_tag(root, "key"))
    }
    new_declarations, texts = editing.replace_result_columns(
        columns, nodes, declarations, value_keys
    )
    for key, name, type_name in new_declarations:
        attributes = {"id": key, "for": "node", "attr.name": name, "attr.type": type_name}
        editing.add_child(root, "key", attributes, "{*}graph", "{*}data")
    for node, node_texts in zip(nodes, texts, strict=True):
        nested_graph_tags = [element.tag for element in get_children(node, "graph")]
        for key, text in node_texts.items():
            editing.add_child(node, "data", {"key": key}, *nested_graph_tags).text = text
    editing.write_tree(root, output)


def _extract_yed_labels(data: list[Element]) -> tuple[list[Element], Any, Any]:
    """Remove child markup from `data`. Return the parent, key and text of each yEd label."""
    parents, keys, texts = [], [], []
    for element in filter(len, data):
        label_texts = (
            label.get("Text") or label.findtext("{*}Label.Text") or label.text or ""
            for label in element.iter(*_YED_LABEL_TAGS)
        )
        for label_number, text in enumerate([*filter(str.strip, label_texts)] or [""], 1):
            parents.append(element.getparent())
            keys.append(f"{_YED_KEY_PREFIX}label {label_number}".removesuffix(" 1"))
            texts.append(text)
        del element[:]
    return parents, document.to_string_array([*keys]), document.to_string_array([*texts])


def _is_for_domain(key: Element, domain: str) -> bool:
    return (key.get("for") or "all").lower() in (domain, "all")


def _parse_key(key: Element, is_neo4j_export: bool = False) -> tuple[str, Property]:
    """Return the id and property of `key`. Without `useTypes`, APOC writes lists as JSON."""
    type_name = key.get("attr.type") or ("untyped" if is_neo4j_export else "string")
    item_type = key.get("attr.list")
    return parse_declaration(
        key, key.get("attr.name"), f"list{item_type}" if item_type else type_name
    )


def _collect_properties(
    records: Records,
    keys: list[Element],
    domain: str,
    attribute_properties: list[Property],
    is_neo4j_export: bool,
) -> tuple[list[Property], list[Property]]:
    """Return all properties, and separately the `attribute_properties` among them.

    APOC writes those both as XML attributes and as <data>. The <data> copy is dropped.
    """
    declarations = {}
    for element in sorted(
        keys, key=lambda key: (_is_for_domain(key, domain), key.get("for") == domain)
    ):
        key, declaration = _parse_key(element, is_neo4j_export)
        declarations[key] = (
            declaration if _is_for_domain(element, domain) else replace(declaration, default="")
        )
    properties, yed_labels = [], []
    for candidate in records.collect_properties(declarations).values():
        if candidate.name.startswith(_YED_KEY_PREFIX):
            label = replace(candidate, name=candidate.name.removeprefix(_YED_KEY_PREFIX))
            yed_labels.append(label.select_values(pc.not_equal(candidate.texts, "")))
        elif not any(
            candidate.name == other.name and candidate.texts.equals(other.texts)
            for other in attribute_properties
        ):
            properties.append(candidate)
    attribute_properties = disambiguate_names(properties, attribute_properties, "neo4j")
    properties += attribute_properties
    return properties + disambiguate_names(properties, yed_labels, "yed"), attribute_properties


def _parse_neo4j_labels(node_property: Property) -> Property:
    """Parse APOC's `:Person:Fraud`. The values are lists only if a node has several labels."""
    if (
        node_property.name not in ("labels", "neo4j labels")
        or not match_pattern(node_property.texts, "(:.+)?").all()
    ):
        return node_property
    names = pc.utf8_ltrim(node_property.texts, ":")
    return replace(
        node_property,
        texts=names,
        type="labels" if match_pattern(names, ".*:.*").any() else "string",
    )
