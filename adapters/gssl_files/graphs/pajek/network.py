"""The vertices and links of a Pajek network."""

import re
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gssl_files.graphs.pajek.escapes import normalize_escapes
from gssl_files.graphs.pajek.syntax import UNSIGNED_INTEGER, Rows, Section
from gssl_files.graphs.records import convert_strings, scatter_values
from gssl_files.graphs.text import match_pattern, parse_number, unescape_entities
from gssl_files.limits import check_growth
from gssl_files.parsed_graph import Loader, ParsedGraph
from gssl_graph import InputError
from gssl_graph.feature_extraction import NUMBER_PATTERN

LINK_KINDS = ("arcs", "edges", "arcslist", "edgeslist", "matrix")

_BYTES_PER_VERTEX = 64
_SHAPES = ("ellipse", "box", "diamond", "triangle", "cross", "empty")
_NO_LINKS = pa.schema(dict.fromkeys(["weight", "relation", "rest"], "large_string")).empty_table()
# NetworkX up to 3.6 leaves quotation marks within a string unescaped, even unpaired ones.
_QUOTED = r'"[^"]*(?:"[^"\s][^"]*"[^"]*){0,3}"|".*?"'
_VERTEX = (
    rf'(?P<number>{UNSIGNED_INTEGER})(?:\s+(?P<label>{_QUOTED}|[^"%\s]\S*)'
    rf"(?:\s+(?P<x>{NUMBER_PATTERN})\s+(?P<y>{NUMBER_PATTERN})(?:\s+(?P<z>{NUMBER_PATTERN}))?)?(?P<rest>\s.*)?|\s*%.*)?"
)
_LINK = (
    rf"(?:(?P<relation>{UNSIGNED_INTEGER})\s*:\s*)?"
    rf"(?P<source>{UNSIGNED_INTEGER})\s+(?P<target>{UNSIGNED_INTEGER})"
    rf"(?:\s+(?P<weight>{NUMBER_PATTERN}|[+-]?(?i:inf|nan)))?"
    r'(?P<rest>\s*%.*|\s+\[.*|\s+["\pL_]\S*\s+[^%\s].*)?'
)
_LINKS_TITLE = re.compile(
    rf"(?::\s*({UNSIGNED_INTEGER})\s*(\"[^\"]*\"|[^%]*)|({UNSIGNED_INTEGER}))?\s*(?:%.*)?"
)
# Comments and time intervals, such as [1-5], match outside the group so that they are skipped.
_WORD = re.compile(rf'%.*|\[[\d\s,*-]+\]|((?:{_QUOTED})(?!\S)|".*|\S+)')


def parse_vertex_counts(vertices: Section, file_size: int) -> tuple[int, int]:
    """Return the vertex count, and the size of the first mode (0 in a one-mode network)."""
    match = re.fullmatch(
        rf"({UNSIGNED_INTEGER})(?:\s+({UNSIGNED_INTEGER}))?\s*(?:%.*)?", vertices.title
    )
    if not match or int(match[2] or 0) > int(match[1]):
        raise vertices.create_error(
            "expected the vertex count and, optionally, the size of the first mode after "
            f"*Vertices, got {vertices.title!r:.80}."
        )
    check_growth(file_size, int(match[1]) * _BYTES_PER_VERTEX)
    return int(match[1]), int(match[2] or 0)


def read_network(vertices: Section, sections: list[Section], file_size: int) -> ParsedGraph:
    vertices, *sections = normalize_escapes(vertices, sections)
    vertex_count, first_mode_count = parse_vertex_counts(vertices, file_size)
    columns = _parse_vertex_columns(vertices.rows, vertex_count)
    if not sections:
        raise vertices.create_error(
            "no *Arcs, *Edges or *Matrix section follows. The file may be truncated."
        )
    if first_mode_count:
        columns["mode"] = partial(
            np.repeat, [1, 2], [first_mode_count, vertex_count - first_mode_count]
        )
    tables = [_NO_LINKS]
    relation_names: dict[int, str] = {}
    for section in sections:
        relation, name = _parse_relation(section)
        table = _parse_links(section, vertex_count, first_mode_count)
        is_directed = section.kind.startswith("arcs") or (
            section.kind == "matrix" and not first_mode_count
        )
        table = table.append_column("arc", pa.repeat(is_directed, len(table)))
        tables.append(table.append_column("heading", pa.repeat(relation, len(table))))
        if relation and name:
            relation_names[int(relation)] = name
    links = pa.concat_tables(tables, promote_options="permissive")
    edge_columns = _parse_parameters(links["rest"], np.arange(len(links)), len(links))
    if "l" in edge_columns:  # Pajek's parameter for the label of a link.
        edge_columns.setdefault("label", edge_columns["l"])
    if links["weight"].null_count < len(links):
        edge_columns["weight"] = partial(np.array, links["weight"].cast("double").fill_null(1.0))
    relations = pc.coalesce(*(links[field].cast("int64") for field in ("relation", "heading")))
    relation = "relation" if relations.null_count < len(links) else None
    if relation:
        edge_columns[relation] = partial(
            _load_relation_names, relations.fill_null(0), relation_names
        )
    ids = pa.array(np.arange(1, vertex_count + 1)).cast(pa.string())
    sources, targets, directed = (np.array(links[field]) for field in ("source", "target", "arc"))
    return ParsedGraph(ids, sources, targets, directed, columns, edge_columns, relation)


def _parse_vertex_columns(rows: Rows, vertex_count: int) -> dict[str, Loader]:
    fields = rows.extract_fields(_VERTEX, 'a vertex such as 1 "name"')
    indices = _parse_vertex_indices(Rows(fields["number"], rows.line_numbers), vertex_count)
    rows.check_valid(np.bincount(indices)[indices] == 1, "each vertex to be listed once")
    columns = _parse_parameters(fields["rest"], indices, vertex_count)
    for name, convert in (("label", _parse_text), ("x", float), ("y", float), ("z", float)):
        if fields[name].null_count < len(rows):
            columns[name] = partial(_load_column, convert, fields[name], indices, vertex_count)
    return columns


def _parse_relation(section: Section) -> tuple[str | None, str]:
    """Return the relation number and name in the heading of `section`, if present."""
    if not (title := _LINKS_TITLE.fullmatch(section.title)):
        raise section.create_error(
            f'expected a relation such as :1 "name" after the heading, got {section.title!r:.80}.'
        )
    if section.kind in ("arcs", "edges") and int(title[3] or 0) > len(section.rows):
        raise section.create_error(
            f"expected {title[3]} lines, found {len(section.rows)}. The file may be truncated."
        )
    return title[1], _parse_text((title[2] or "").strip())


def _parse_links(section: Section, vertex_count: int, first_mode_count: int) -> Any:
    """Return an Arrow table of each link's endpoint indices, and its other fields as strings."""
    rows = section.rows
    if section.kind == "matrix":
        return _parse_matrix(
            section,
            first_mode_count or vertex_count,
            vertex_count - first_mode_count,
            first_mode_count,
        )
    if section.kind.endswith("list"):
        words = rows.split_words(UNSIGNED_INTEGER, "a vertex number")
        endpoints = _parse_vertex_indices(words, vertex_count)
        # The first vertex of a line is the source of a link to each of the others.
        is_source = np.diff(words.line_numbers, prepend=0) > 0
        sources = endpoints[is_source][np.cumsum(is_source) - 1]
        return pa.table({"source": sources, "target": endpoints}).filter(~is_source)
    fields = _parse_link_fields(rows)
    for endpoint in ("source", "target"):
        fields[endpoint] = _parse_vertex_indices(
            Rows(fields[endpoint], rows.line_numbers), vertex_count
        )
    return pa.table(fields)


def _parse_link_fields(rows: Rows) -> dict[str, Any]:
    # Fast path for rows of numbers only, as in large files: splitting is faster than a regex.
    if match_pattern(
        rows.texts, rf"{UNSIGNED_INTEGER}\s+{UNSIGNED_INTEGER}(?:\s+{NUMBER_PATTERN})?"
    ).all():
        lists = pc.ascii_split_whitespace(rows.texts)
        row_offsets = lists.offsets.to_numpy()[:-1]
        is_unweighted = np.diff(lists.offsets) == 2
        field_indices = {"source": row_offsets, "target": row_offsets + 1}
        field_indices["weight"] = pa.array(row_offsets + 2, mask=is_unweighted)
        return {name: lists.values.take(indices) for name, indices in field_indices.items()}
    return rows.extract_fields(_LINK, "two vertex numbers and an optional weight, such as 1 2 0.5")


def _parse_matrix(section: Section, row_count: int, column_count: int, first_column: int) -> Any:
    cells = section.rows.split_words(NUMBER_PATTERN, "a number such as 1 or 0.5").texts
    if len(cells) != row_count * column_count:
        raise section.create_error(
            f"the matrix has {len(cells):,} values, not {row_count:,} rows of {column_count:,}. "
            "The file may be truncated."
        )
    nonzero_indices = np.flatnonzero(cells.cast(pa.float64()).to_numpy())
    sources, targets = (
        indices.astype(np.int32) for indices in np.divmod(nonzero_indices, column_count)
    )
    targets += first_column
    return pa.table({"source": sources, "target": targets, "weight": cells.take(nonzero_indices)})


def _parse_vertex_indices(vertex_numbers: Rows, vertex_count: int) -> NDArray[np.int32]:
    values = vertex_numbers.texts.cast(pa.int64()).to_numpy()
    vertex_numbers.check_valid(
        (values >= 1) & (values <= vertex_count), f"a vertex number from 1 to {vertex_count}"
    )
    return np.asarray(values - 1, np.int32)


def _parse_parameters(remainders: Any, indices: NDArray[Any], row_count: int) -> dict[str, Loader]:
    """Parse trailing name-value pairs, such as `ic Red`. An unpaired first word is the shape."""
    words_by_key: dict[str, dict[int, str]] = defaultdict(dict)
    present_indices = indices[np.asarray(remainders.is_valid())].tolist()
    for index, remainder in zip(present_indices, remainders.drop_null().to_pylist(), strict=True):
        words = [word for word in _WORD.findall(remainder) if word]
        if len(words) % 2:
            words.insert(0, "shape")
        elif words and words[0] in _SHAPES:
            raise InputError(
                "expected pairs of a name and a value after the shape in "
                f"{remainder.strip()!r:.80}. Put quotes around values that contain spaces."
            )
        for key, word in zip(words[::2], words[1::2], strict=True):
            words_by_key[_parse_text(key)][index] = word
    return {
        key: partial(
            _load_column, _parse_value, pa.array(words.values()), np.array(list(words)), row_count
        )
        for key, words in words_by_key.items()
    }


def _load_column(convert: Any, words: Any, indices: NDArray[Any], row_count: int) -> list[Any]:
    return scatter_values(convert_strings(convert, words), indices, row_count)


def _parse_text(word: str) -> str:
    return unescape_entities(word[1:-1] if word.startswith('"') and word.endswith('"') else word)


def _parse_value(word: str) -> str | int | float | None:
    is_numeric = re.fullmatch(rf"(?!0\d){NUMBER_PATTERN}", word)  # A code such as 007 stays text.
    return parse_number(word) if is_numeric else _parse_text(word)


def _load_relation_names(relation_numbers: Any, names: dict[int, str]) -> list[str]:
    return [
        names.get(relation_number) or str(relation_number)
        for relation_number in relation_numbers.to_numpy().tolist()
    ]
