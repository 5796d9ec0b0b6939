"""GML, as written by NetworkX, igraph, Gephi, yEd, Cytoscape and in Mark Newman's data sets."""

import re
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gssl_files.graphs.gml.syntax import Document
from gssl_files.graphs.records import (
    Indices,
    convert_strings,
    get_result_values,
    group_by_code,
    index_endpoints,
    scatter_values,
)
from gssl_files.graphs.text import (
    BOOLEANS,
    INTEGER,
    REAL,
    match_pattern,
    parse_number,
    unescape_entities,
)
from gssl_files.parsed_graph import Loader, ParsedGraph
from gssl_graph import Columns, InputError, Scalar

# NetworkX's markers for a single-element list and for an empty list.
_LIST_START = "_networkx_list_start"
_EMPTY_LISTS = ('"[]"', '"()"')
# Characters outside printable ASCII, and the first character of a string in `_EMPTY_LISTS`.
_TO_ESCAPE = re.compile(r"[^ -~]|^\[(?=]$)|^\((?=\)$)")
_INDENT = re.compile(rb"(?:\r\n|\r|\n)[ \t]*\Z")


def read_graph(path: Path) -> ParsedGraph:
    document = _parse_document(path)
    nodes, edges = _Records(document, "node"), _Records(document, "edge")
    ids = nodes.pop_ids("id")
    endpoint_ids = [edges.pop_ids(key) for key in ("source", "target")]
    ids, sources, targets = index_endpoints(
        ids, endpoint_ids, nodes.create_error, edges.create_error
    )
    edge_columns = edges.create_loaders()
    value_pairs = edges.fields.get("value")  # Newman's files and Gephi store the weight as `value`.
    has_weight = "weight" in map(str.lower, edge_columns)
    if (
        value_pairs is not None
        and not has_weight
        and match_pattern(document.get_values(value_pairs), REAL).all()
    ):
        edge_columns["weight"] = edge_columns["value"]
    return ParsedGraph(
        ids, sources, targets, _parse_directed(edges), nodes.create_loaders(), edge_columns
    )


def write_annotated_copy(path: Path, columns: Columns, output: BinaryIO) -> None:
    """Insert `columns` at the start of each node, so they never follow a comment or bare word."""
    document = _parse_document(path)
    nodes = _Records(document, "node")
    data, offsets = document.data, document.token_offsets
    results = get_result_values(columns, nodes.pop_ids("id").to_pylist())
    edits = []  # Start offset, end offset and replacement bytes.
    for row, key in enumerate(document.key_tokens[nodes.pairs].tolist()):
        bracket_offset, insert_offset = offsets[key + 1 : key + 3].tolist()
        separator = (
            indent[0] if (indent := _INDENT.search(data, bracket_offset, insert_offset)) else b" "
        )
        pairs = (
            f"{name} {_format_token(value)}"
            for name, column in results.items()
            for value in _list_entries(column[row])
        )
        edits.append(
            (insert_offset, insert_offset, b"".join(pair.encode() + separator for pair in pairs))
        )
    is_result_pair = np.array([columns.owns(key) for key in document.keys])[document.key_codes]
    stale_tokens = document.key_tokens[nodes.members[is_result_pair[nodes.members]]]
    node_level_tokens = np.flatnonzero(document.token_depths == 2)
    # The last token of a pair is its value, or the ] that closes its list.
    last_tokens = node_level_tokens[np.searchsorted(node_level_tokens, stale_tokens + 1)]
    ends = offsets[last_tokens] + pc.binary_length(document.get_tokens(last_tokens)).to_numpy()
    spans = np.column_stack([offsets[stale_tokens], ends, offsets[last_tokens + 1]])
    for start, end, next_offset in spans.tolist():
        edits.append((start, next_offset, data[end:next_offset].lstrip()))  # Keeps a comment.
    copied_offset = 0
    for start, end, replacement in sorted(edits):
        output.write(data[copied_offset:start] + replacement)
        copied_offset = end
    output.write(data[copied_offset:])


class _Records:
    """All nodes or all edges. Values in nested lists have names such as `graphics.fill`."""

    def __init__(self, document: Document, record_key: str) -> None:
        self.document = document
        self.record_key = record_key
        is_record = document.match_keys(record_key) & document.is_list
        self.pairs = np.flatnonzero(is_record)
        outer_pairs = np.flatnonzero(document.depths <= 1)
        is_in_record = np.repeat(
            is_record[outer_pairs], np.diff(outer_pairs, append=len(is_record))
        )
        self.rows = np.cumsum(is_record) - 1
        """The record index of each pair that is within a record."""
        self.members = np.flatnonzero(is_in_record & (document.depths == 2))
        scalar_pairs = self.members[~document.is_list[self.members]]
        self.fields = {
            document.keys[code]: pairs
            for code, pairs in group_by_code(document.key_codes[scalar_pairs], scalar_pairs)
        }
        """The pair indices by property name."""
        nested_pairs = np.flatnonzero(is_in_record & (document.depths == 3) & ~document.is_list)
        parents = self.members[np.searchsorted(self.members, nested_pairs) - 1]
        for parent, children in group_by_code(document.key_codes[parents], nested_pairs):
            for code, pairs in group_by_code(document.key_codes[children], children):
                self.fields.setdefault(f"{document.keys[parent]}.{document.keys[code]}", pairs)

    def pop_ids(self, key: str) -> Any:
        """Remove `key` from `fields` and return its values. Each record must have exactly one."""
        if key not in self.fields:
            key = next((name for name in self.fields if name.lower() == key), key)
        pairs = self.fields.pop(key, self.pairs[:0])
        if (is_invalid := np.bincount(self.rows[pairs], minlength=len(self.pairs)) != 1).any():
            raise self.create_error(
                is_invalid.argmax(), f"this {self.record_key} needs exactly one `{key}`."
            )
        texts = pc.ascii_trim(self.document.get_values(pairs), '"')
        if pc.any(pc.match_substring(texts, "&")).as_py():
            texts = pa.array(map(unescape_entities, texts.to_pylist()), texts.type)
        return texts

    def create_loaders(self) -> dict[str, Loader]:
        yed_labels = self.fields.get("LabelGraphics.text")  # yEd stores the label here.
        fields = self.fields if yed_labels is None else {"label": yed_labels} | self.fields
        return {
            name: partial(
                _load_column, self.document.get_values(pairs), self.rows[pairs], len(self.pairs)
            )
            for name, pairs in fields.items()
        }

    def create_error(self, row: int | np.integer[Any], message: str) -> InputError:
        return self.document.create_error(self.pairs[row], message)


def _parse_document(path: Path) -> Document:
    document = Document(path.read_bytes())
    is_top_level = document.depths == 0
    graphs = np.flatnonzero(is_top_level & document.is_list & document.match_keys("graph"))
    if not len(graphs):
        raise InputError("the file has no `graph [ ... ]` list, which GML requires.")
    if len(graphs) > 1:
        raise document.create_error(
            graphs[1], "expected one graph, found a second graph. Save each in a separate file."
        )
    sections = np.cumsum(is_top_level)
    is_in_graph = (sections == sections[graphs[0]]) & (document.depths == 1)
    is_misplaced = document.match_keys("node", "edge") & document.is_list & ~is_in_graph
    if is_misplaced.any():
        raise document.create_error(
            is_misplaced.argmax(),
            "this node or edge is not directly within `graph [ ... ]`. Move it there.",
        )
    return document


def _parse_directed(edges: _Records) -> bool | NDArray[np.bool_]:
    document = edges.document
    graph_pairs = np.flatnonzero(document.match_keys("directed") & (document.depths == 1))
    if len(graph_flags := set(_parse_directed_flags(document, graph_pairs))) > 1:
        raise document.create_error(
            graph_pairs[-1], "`directed` must be either 0 or 1, but is both."
        )
    if (edge_pairs := edges.fields.get("directed")) is None:  # Set by Gephi in mixed graphs.
        return any(graph_flags)
    mask = np.full(len(edges.pairs), any(graph_flags))
    mask[edges.rows[edge_pairs]] = _parse_directed_flags(document, edge_pairs)
    return mask


def _parse_directed_flags(document: Document, pairs: Indices) -> list[bool]:
    flags = list(
        convert_strings(
            lambda text: BOOLEANS.get(text.strip('"').lower()), document.get_values(pairs)
        )
    )
    if None in flags:
        raise document.create_error(pairs[flags.index(None)], "`directed` must be either 0 or 1.")
    return flags


def _load_column(tokens: Any, rows: Indices, row_count: int) -> Any:
    if len(rows) == row_count and np.diff(rows).all():
        if match_pattern(tokens, r"-?[0-9]{1,18}").all():
            return np.array(tokens.cast(pa.int64()))
        if (
            match_pattern(tokens, REAL).all()
            and not match_pattern(tokens, f"{INTEGER}|.*[nN].*").any()
        ):
            return np.array(tokens.cast(pa.float64()))
    values = convert_strings(_parse_value, tokens)
    is_repeated = np.bincount(rows)[rows] > 1
    column = scatter_values(values, rows, row_count)
    for row, items in group_by_code(rows[is_repeated], np.flatnonzero(is_repeated)):
        column[row] = values[items[1:] if values[items[0]] == _LIST_START else items].tolist()
    return column


def _parse_value(token: str) -> Any:
    if token.startswith('"'):
        return [] if token in _EMPTY_LISTS else unescape_entities(token[1:-1])
    value = parse_number(token)
    if value is None:
        return token
    is_nan = value != value
    return None if is_nan else value


def _list_entries(value: Any) -> list[Scalar]:
    """Return the values to write. A list repeats its key; a single element needs `_LIST_START`."""
    if isinstance(value, list):
        return [_LIST_START, *value] if len(value) == 1 else value
    return [] if value is None else [value]


def _format_token(value: Scalar) -> str:
    """Format `value` as an ASCII token, because NetworkX reads only ASCII."""
    if isinstance(value, str):
        quoted = value.replace("&", "&amp;").replace('"', "&quot;")
        return '"' + _TO_ESCAPE.sub(lambda match: f"&#{ord(match[0])};", quoted) + '"'
    if isinstance(value, int):
        return str(int(value))
    text = repr(value).upper()
    return text if "." in text else text.replace("E", ".0E")  # A real needs a decimal point.
