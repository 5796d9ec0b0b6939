"""What GraphML and GEXF share: nodes and edges with ids, and declared, typed properties."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, repeat
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gssl_files.graphs.records import (
    Indices,
    convert_strings,
    group_by_code,
    index_endpoints,
    scatter_values,
)
from gssl_files.graphs.text import BOOLEANS, parse_number
from gssl_files.graphs.xml.document import (
    Element,
    get_children,
    parse_choice,
    read_attribute,
    to_string_array,
)
from gssl_files.parsed_graph import Loader
from gssl_graph import InputError

ENDPOINT_ATTRIBUTES = ["source", "target"]
DIRECTIONS = {"directed": True, "undirected": False}

_NO_ROWS, _NO_TEXTS = np.empty(0, np.intp), pa.array([], pa.large_string())
_NUMERIC_TYPES = {"byte", "short", "int", "integer", "long", "biginteger"}
_NUMERIC_TYPES |= {"float", "double", "bigdecimal"}
_LIST_ITEM = re.compile(r"""\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^,]+))""", re.DOTALL)


@dataclass
class Property:
    """A declared property, with its `texts` at some `rows` of the nodes or of the edges."""

    name: str
    type: str = "string"
    default: str = ""
    rows: Indices = field(default_factory=_NO_ROWS.copy)
    texts: Any = field(default_factory=lambda: _NO_TEXTS)

    def is_used(self) -> bool:
        return bool(len(self.rows) or self.default)

    def select_values(self, mask: Any) -> Property:
        """Return a copy with only the values that `mask` selects."""
        return replace(self, rows=self.rows[np.asarray(mask)], texts=self.texts.filter(mask))

    def parse_value(self, text: str) -> Any:
        try:
            return _parse_value(self.type, text) if (text := text.strip()) else None
        except ValueError:
            raise InputError(
                f"property {self.name!r} is declared as {self.type} but has the value "
                f"{text!r:.80}. Correct the value, or the declared type."
            ) from None


class Records:
    """The nodes or the edges of a file, accumulated from batches of elements."""

    def __init__(self, required: list[str], optional: list[str]) -> None:
        """`required` and `optional` are names of XML attributes of the elements."""
        self.row_count = 0
        self._required = required
        self._attribute_chunks: dict[str, list[Any]] = {
            name: [_NO_TEXTS] for name in required + optional
        }
        self._value_batches: list[tuple[Indices, Any, Any]] = [(_NO_ROWS, _NO_TEXTS, _NO_TEXTS)]

    def add_batch(self, elements: list[Element], *values: tuple[list[Element], Any, Any]) -> None:
        """Append `elements` and their property values.

        Each of `values` is a tuple of parent elements, keys and texts. Values whose parent is not
        in `elements` are ignored.
        """
        if not elements:
            return
        for parents, keys, texts in filter(itemgetter(0), values):
            rows = np.arange(self.row_count, self.row_count + len(elements))
            if parents != elements:  # Often each element has exactly one value, a weight.
                row_by_element = dict(zip(elements, count(self.row_count)))
                rows = np.fromiter(
                    map(row_by_element.get, parents, repeat(-1)), np.intp, len(parents)
                )
            self._value_batches.append((rows, keys, texts))
        # Lookups are slow, so skip the optional ones once all attributes have been read.
        unread_count = sum(map(len, map(attrgetter("attrib"), elements)))
        for name, chunks in self._attribute_chunks.items():
            texts = pa.nulls(len(elements), _NO_TEXTS.type)
            if unread_count or name in self._required:
                texts = read_attribute(elements, name, name in self._required)
            chunks.append(texts)
            unread_count -= len(texts) - texts.null_count
        self.row_count += len(elements)

    def get_attribute(self, name: str) -> Any:
        return pa.concat_arrays(self._attribute_chunks[name])

    def parse_boolean_attribute(
        self, name: str, choices: Mapping[str, bool], default: Any
    ) -> NDArray[np.bool_]:
        """Map the XML attribute `name` through `choices`. `default` is a scalar or one per row."""
        flags = np.full(self.row_count, default, bool)
        for attribute_property in self.get_attribute_property(Property(name)):
            flags[attribute_property.rows] = convert_strings(
                partial(parse_choice, name, choices), attribute_property.texts
            )
        return flags

    def get_attribute_property(self, declaration: Property) -> list[Property]:
        """Return `declaration` with the values of the XML attribute of its name, if it occurs."""
        texts = self.get_attribute(declaration.name)
        rows = np.flatnonzero(np.asarray(texts.is_valid()))
        return [replace(declaration, rows=rows, texts=texts.drop_null())] if len(rows) else []

    def collect_properties(self, declarations: Mapping[str, Property]) -> dict[str, Property]:
        """Return the properties by key, with their values. An undeclared key is also the name."""
        rows, keys, texts = zip(*self._value_batches, strict=True)
        all_rows, all_texts = np.concatenate(rows), pa.concat_arrays(texts)
        encoded_keys = pa.concat_arrays(keys).dictionary_encode()
        properties = dict(declarations)
        valid_indices = np.flatnonzero(all_rows >= 0)
        for code, group in group_by_code(
            np.asarray(encoded_keys.indices)[valid_indices], valid_indices
        ):
            key = encoded_keys.dictionary[code].as_py()
            declaration = properties.get(key, Property(key))
            properties[key] = replace(
                declaration, rows=all_rows[group], texts=all_texts.take(group)
            )
        return properties

    def index_edges(self, edges: Records) -> tuple[Any, NDArray[np.int32], NDArray[np.int32]]:
        return index_endpoints(
            self.get_attribute("id"), [*map(edges.get_attribute, ENDPOINT_ATTRIBUTES)]
        )

    def create_loaders(self, properties: Iterable[Property]) -> dict[str, Loader]:
        """Return a loader per name. NetworkX declares a name once per type of its values."""
        by_name = defaultdict(list)
        for declaration in filter(Property.is_used, properties):
            by_name[declaration.name].append(declaration)
        ids = self.get_attribute("id") if "id" in self._required else None
        return {
            name: partial(_load_column, group, self.row_count, ids)
            for name, group in by_name.items()
        }


def parse_declaration(element: Element, name: str | None, type_name: str) -> tuple[str, Property]:
    """Return the id of the declaration `element`, and its property."""
    key = read_attribute([element], "id", required=True)[0].as_py()
    default = "".join(child.text or "" for child in get_children(element, "default")[:1])
    return key, Property(name or key, type_name.lower(), default.strip())


def disambiguate_names(
    declared: list[Property], built_in: list[Property], origin: str
) -> list[Property]:
    """Return `built_in`, with `origin` prefixed to each name that `declared` already uses."""
    used_names = {declaration.name for declaration in declared if declaration.is_used()}
    return [
        replace(candidate, name=f"{origin} {candidate.name}")
        if candidate.name in used_names
        else candidate
        for candidate in built_in
    ]


def _load_column(properties: list[Property], row_count: int, ids: Any) -> Any:
    if ids is None and len(properties) == 1:
        with suppress(ValueError):
            return _parse_edge_numbers(properties[0], row_count)
    rows = np.concatenate([variant.rows for variant in properties])
    values = np.concatenate(
        [convert_strings(variant.parse_value, variant.texts) for variant in properties]
    )
    default = next(
        (variant.parse_value(variant.default) for variant in properties if variant.default), None
    )
    column = scatter_values(values, rows, row_count, default)
    if np.bincount(rows).max(initial=0) > 1:
        for row, value in zip(rows, values, strict=True):
            if value is not (stored_value := column[row]) and value != stored_value:
                description = (
                    f"edge number {row + 1:,}" if ids is None else f"node {ids[row].as_py()!r}"
                )
                raise InputError(
                    f"{description} has two values for {properties[0].name!r}: {value!r:.80} and "
                    f"{stored_value!r:.80}. Keep one. For a dynamic graph, export a single "
                    "snapshot."
                )
    return column


def _parse_edge_numbers(declaration: Property, edge_count: int) -> NDArray[Any]:
    """Parse a numeric column with Arrow. Raise `ValueError` unless each edge has one number."""
    if declaration.type not in _NUMERIC_TYPES or (np.diff(declaration.rows) <= 0).any():
        raise ValueError
    # Edges without a value take the default, which is appended after the last text.
    text_indices = np.full(edge_count, len(declaration.rows))
    text_indices[declaration.rows] = np.arange(len(declaration.texts))
    texts = pa.concat_arrays([declaration.texts, to_string_array([declaration.default])])
    texts = texts.take(text_indices)
    values = np.array(texts.cast(pa.float64()))
    if (values == values.round()).all() and not pc.any(pc.match_substring(texts, ".")).as_py():
        return np.array(texts.cast(pa.int64()))
    return values


def _parse_value(type_name: str, text: str) -> Any:
    if type_name.startswith("list"):
        item_type = type_name.removeprefix("list").removeprefix("list")
        return [_parse_value(item_type, item) for item in _split_list(text) if item] or None
    if type_name == "labels":
        return text.split(":")
    if type_name == "untyped":
        return _parse_json_items(text) or (None if text == "[]" else text)
    # igraph declares every number as a double, so the text determines whether it is an integer.
    value: Any = parse_number(text) if type_name in _NUMERIC_TYPES else text
    if type_name == "boolean":
        value = BOOLEANS.get(text.lower())
    if value is None:
        raise ValueError
    return value


def _parse_json_items(text: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        if text.startswith("["):
            items = json.loads(text, parse_int=str, parse_float=str)
            return [item if isinstance(item, str) else json.dumps(item) for item in items]
    return []


def _split_list(text: str) -> list[str]:
    """Split a list. GEXF 1.3 writes `[a, "b, c"]`; earlier versions use `|`, `,` or `;`."""
    if text.startswith("[") and text.endswith("]"):
        return _parse_json_items(text) or [
            unquoted.strip() or re.sub(r"""\\(["'\\])""", r"\1", double_quoted or single_quoted)
            for double_quoted, single_quoted, unquoted in _LIST_ITEM.findall(text[1:-1].strip())
        ]
    if text == "<empty>":  # Gephi's empty list.
        return []
    return [item.strip() for item in re.split(r"\|" if "|" in text else "[,;]", text)]
