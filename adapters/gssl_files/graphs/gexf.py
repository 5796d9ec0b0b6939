"""GEXF 1.1 to 1.3. Nested nodes are flattened, and time intervals are ignored."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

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

_EDGE_TYPES = {**DIRECTIONS, "mutual": False}
# The schema requires <attributes> and <attvalues> to precede these elements.
_FOLLOWING_TAGS = ("{*}spells", "{*}nodes", "{*}edges")
_CONTAINER_XPATH = "*[local-name() = 'graph']/*[local-name() = 'nodes' or local-name() = 'edges']"


def read_graph(path: Path) -> ParsedGraph:
    nodes = Records(["id"], ["label"])
    edges = Records(ENDPOINT_ATTRIBUTES, ["id", "weight", "type", "label", "kind"])

    def consume_batch(find_elements: ElementFinder) -> None:
        value_elements = find_elements("attvalue")
        keys = read_attribute(value_elements, "for")
        if keys.null_count:  # Early versions of Gephi write `id` instead of `for`.
            keys = keys.fill_null(read_attribute(value_elements, "id"))
        keys = read_attribute(value_elements, "for", required=True) if keys.null_count else keys
        parents = document.get_parents(document.get_parents(value_elements))
        values = parents, keys, read_attribute(value_elements, "value", required=True)
        for name, records in (("node", nodes), ("edge", edges)):
            records.add_batch(find_elements(name), values)
            document.check_child_tags(find_elements(f"{name}s"), name)

    graph = document.stream_graph(path, "gexf", _CONTAINER_XPATH, consume_batch)
    misplaced = list(graph.getparent().iter(qualify_tag(graph, "node"), qualify_tag(graph, "edge")))
    reject_elements(misplaced, "this node or edge is outside <nodes> and <edges>. Move it inside.")
    is_directed_by_default = document.parse_choice(
        "edge type", _EDGE_TYPES, graph.get("defaultedgetype", "undirected")
    )
    node_properties = list(nodes.collect_properties(_index_declarations(graph, "node")).values())
    node_properties += disambiguate_names(
        node_properties, nodes.get_attribute_property(Property("label")), "gexf"
    )
    edge_declarations = {"weight": Property("weight", "double")} | _index_declarations(
        graph, "edge"
    )
    edge_properties = _merge_weights(graph, edges, edges.collect_properties(edge_declarations))
    edge_properties += disambiguate_names(
        edge_properties, edges.get_attribute_property(Property("label")), "gexf"
    )
    kind_properties = edges.get_attribute_property(Property("kind", default="default"))
    relations = disambiguate_names(edge_properties, kind_properties, "gexf")
    columns = nodes.create_loaders(node_properties)
    edge_columns = edges.create_loaders(edge_properties + relations)
    directed = edges.parse_boolean_attribute("type", _EDGE_TYPES, is_directed_by_default)
    relation = relations[0].name if relations else None
    return ParsedGraph(*nodes.index_edges(edges), directed, columns, edge_columns, relation)


def write_annotated_copy(path: Path, columns: Columns, output: BinaryIO) -> None:
    root = document.parse_tree(path.read_bytes())
    graph = get_children(root, "graph")[0]
    nodes = list(root.iter(qualify_tag(root, "node")))
    declarations = {
        element: (key, declaration.name)
        for element, key, declaration in _list_declarations(graph, "node")
    }
    value_path = f"{qualify_tag(root, 'attvalues')}/{qualify_tag(root, 'attvalue')}"
    value_keys = {
        value: value.get("for", value.get("id"))
        for node in nodes
        for value in node.iterfind(value_path)
    }
    static_blocks = [
        block for block in _get_attribute_blocks(graph, "node") if not _is_dynamic(block)
    ] or [
        editing.add_child(
            graph, "attributes", {"class": "node", "mode": "static"}, *_FOLLOWING_TAGS
        )
    ]
    new_declarations, texts = editing.replace_result_columns(
        columns, nodes, declarations, value_keys
    )
    for key, name, type_name in new_declarations:
        editing.add_child(
            static_blocks[0], "attribute", {"id": key, "title": name, "type": type_name}
        )
    for node, node_texts in zip(nodes, texts, strict=True):
        containers = get_children(node, "attvalues")
        for key, text in node_texts.items():
            containers = containers or [editing.add_child(node, "attvalues", {}, *_FOLLOWING_TAGS)]
            editing.add_child(containers[0], "attvalue", {"for": key, "value": text})
    editing.write_tree(root, output)


def _get_attribute_blocks(graph: Element, domain: str) -> list[Element]:
    """Return the <attributes> elements of `domain`, which is "node" or "edge"."""
    read_attribute(blocks := get_children(graph, "attributes"), "class", required=True)
    return [block for block in blocks if block.get("class").strip().lower() == domain]


def _is_dynamic(block: Element) -> bool:
    return document.parse_choice(
        "mode", {"static": False, "dynamic": True}, block.get("mode", "static")
    )


def _list_declarations(graph: Element, domain: str) -> list[tuple[Element, str, Property]]:
    elements = (
        child
        for block in _get_attribute_blocks(graph, domain)
        for child in get_children(block, "attribute")
    )
    return [
        (
            element,
            *parse_declaration(element, element.get("title"), element.get("type") or "string"),
        )
        for element in elements
    ]


def _index_declarations(graph: Element, domain: str) -> dict[str, Property]:
    declarations: dict[str, Property] = {}
    for element, key, declaration in _list_declarations(graph, domain):
        if domain == "edge" and "weight" in (key, declaration.name.lower()):
            declaration.name = "weight"
        if declarations.setdefault(key, declaration).name != declaration.name:
            reject_elements(
                [element], f"two attributes have the id {key!r}. Attribute ids must be unique."
            )
    return declarations


def _merge_weights(graph: Element, edges: Records, declared: dict[str, Property]) -> list[Property]:
    """Add the `weight` XML attribute to `declared`.

    A dynamic weight overrides the XML attribute. Two static weights must be equal.
    """
    static_keys = {
        key
        for element, key, _ in _list_declarations(graph, "edge")
        if not _is_dynamic(element.getparent())
    }
    is_overridden = np.zeros(edges.row_count, bool)
    for key, edge_property in declared.items():
        is_overridden[edge_property.rows] |= (
            edge_property.name == "weight" and key not in static_keys
        )
    attribute_weights = edges.get_attribute_property(Property("weight", "double"))
    properties = [
        *declared.values(),
        *(
            edge_property.select_values(~is_overridden[edge_property.rows])
            for edge_property in attribute_weights
        ),
    ]
    weights = [
        edge_property
        for edge_property in properties
        if edge_property.name == "weight" and len(edge_property.rows)
    ]
    if weights:
        weights[-1].default = weights[-1].default or "1"
    return properties
