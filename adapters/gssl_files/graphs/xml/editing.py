"""Writing result columns into an XML tree."""

from collections.abc import Mapping
from typing import BinaryIO

from lxml import etree

from gssl_files.conversions import encode_list_cell
from gssl_files.graphs.records import get_result_values
from gssl_files.graphs.text import format_xml_value
from gssl_files.graphs.xml.document import Element, qualify_tag, reject_elements
from gssl_graph import Columns, InputError, Scalar

_TYPE_NAMES = {bool: "boolean", int: "long", float: "double", str: "string"}


def replace_result_columns(
    columns: Columns,
    nodes: list[Element],
    declarations: Mapping[Element, tuple[str, str | None]],
    value_keys: Mapping[Element, str],
) -> tuple[list[tuple[str, str, str]], list[dict[str, str]]]:
    """Remove the previous result from the tree, and format `columns` as text.

    Return the key, name and type of each column, and a mapping from key to text for each node.

    `declarations` maps each declaration element to its key and name; the name is None unless it
    applies to nodes. `value_keys` maps each value element to its key. An undeclared key is also the
    property name.
    """
    result_declarations = {
        element: key for element, (key, name) in declarations.items() if columns.owns(name)
    }
    user_keys = {key for key, name in declarations.values() if not columns.owns(name)}
    used_keys = set(value_keys.values())
    stale_keys = {*result_declarations.values(), *filter(columns.owns, used_keys - user_keys)}
    stale_values = [element for element, key in value_keys.items() if key in stale_keys]
    reject_elements(
        [
            value
            for value in stale_values
            if not value.getparent().tag.endswith(("node", "attvalues"))
        ],
        "the result would replace a property that is also set on a non-node element. Choose "
        "another prefix.",
    )
    for element in [*result_declarations, *stale_values]:
        if (previous := element.getprevious()) is not None:
            previous.tail = (previous.tail or "").rstrip() + (element.tail or "")
        element.getparent().remove(element)

    reserved_keys = user_keys | (used_keys - stale_keys)
    new_declarations = []
    texts: list[dict[str, str]] = [{} for _ in nodes]
    for name, results in get_result_values(columns, (node.get("id") for node in nodes)).items():
        key = name
        while key in reserved_keys:
            key += "_"  # No column name ends with an underscore, so the keys stay unique.
        column = list(map(encode_list_cell, results))
        type_name = _infer_type_name([value for value in column if value is not None])
        new_declarations.append((key, name, type_name))
        for node_texts, value in zip(texts, column, strict=True):
            if value is not None:
                node_texts[key] = format_xml_value(value)
    return new_declarations, texts


def add_child(parent: Element, name: str, attributes: dict[str, str], *before_tags: str) -> Element:
    """Add a child, indented like the first, before any child with a tag in `before_tags`."""
    child = etree.SubElement(parent, qualify_tag(parent, name), attributes)
    if before_tags and (next_sibling := next(parent.iterchildren(*before_tags), None)) is not None:
        next_sibling.addprevious(child)
    previous = child.getprevious()
    if previous is not None and (parent.text or "").isspace() and (previous.tail or "").isspace():
        child.tail, previous.tail = previous.tail, parent.text
    return child


def write_tree(root: Element, output: BinaryIO) -> None:
    root.getroottree().write(output, encoding="UTF-8", xml_declaration=True)
    output.write(b"\n")


def _infer_type_name(values: list[Scalar]) -> str:
    types = set(map(type, values))
    if len(types) == 1 and not any(
        isinstance(value, int) and abs(value) >= 2**63 for value in values
    ):
        return _TYPE_NAMES[types.pop()]
    if types != {int} and types <= {int, float}:
        return "double"
    if len(set(map(format_xml_value, set(values)))) < len(set(values)):
        raise InputError("two classes differ only in type, such as 1 and '1'. Rename one of them.")
    return "string"
