"""Pajek's networks (.net), projects (.paj), partitions (.clu) and vectors (.vec)."""

from codecs import BOM_UTF8
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gssl_files.conversions import encode_list_cell
from gssl_files.graphs.pajek.network import LINK_KINDS, parse_vertex_counts, read_network
from gssl_files.graphs.pajek.syntax import Section, read_sections
from gssl_files.graphs.pajek.values import VertexValues, format_partition, format_vector
from gssl_files.graphs.records import get_result_values
from gssl_files.parsed_graph import Loader, ParsedGraph
from gssl_graph import Columns, InputError
from gssl_graph.utils import format_name

_VALUE_KINDS = ("partition", "vector")
_UNUSED_KINDS = ("permutation", "cluster", "hierarchy")


def read_graph(path: Path) -> ParsedGraph:
    vertices, links, values = _classify_sections(read_sections(path))
    parsed_graph = read_network(vertices, links, path.stat().st_size)
    vertex_count = len(parsed_graph.ids)
    named_loaders: list[tuple[str, Loader]] = [
        (column.name, partial(column.load_column, vertex_count)) for column in values
    ]
    columns: dict[str, Loader] = {}
    suffixes = count(2)
    for name, loader in [*named_loaders, *parsed_graph.columns.items()]:
        unique_name = name
        while unique_name in columns:
            unique_name = f"{name} {next(suffixes)}"
        columns[unique_name] = loader
    # Result partitions are excluded, so that a command also works on its own output file.
    user_partitions = [
        column for column in values if column.kind == "partition" and not column.is_result
    ]
    if len(user_partitions) == 1:
        columns.setdefault("partition", partial(user_partitions[0].load_column, vertex_count))
    return replace(parsed_graph, columns=columns)


def read_vertex_values(path: Path) -> tuple[list[str], list[Any]]:
    """Return the names that select a .clu or .vec file's column, and a value per vertex."""
    kind = "vector" if path.suffix.lower() == ".vec" else "partition"
    sections = read_sections(path)
    if [section.kind for section in sections] not in (["vertices"], [kind, "vertices"]):
        raise InputError(
            f"a {kind} file must have one *Vertices line, followed by a number per vertex."
        )
    values = VertexValues(kind, sections[0], sections[-1])
    return list(dict.fromkeys([path.stem, kind])), values.load_column()


def write_annotated_copy(path: Path, columns: Columns, output: BinaryIO) -> None:
    sections = read_sections(path)
    vertices, _, values = _classify_sections(sections)
    data = path.read_bytes()
    newline = next((candidate for candidate in (b"\r\n", b"\n", b"\r") if candidate in data), b"\n")
    stale_lines = {
        line_number
        for column in values
        if columns.owns(column.name)
        for line_number in column.line_numbers
    }
    lines = data.removeprefix(BOM_UTF8).splitlines()
    if all(section.kind != "network" for section in sections):  # Required in a project file.
        index = vertices.line_number - 1
        lines[index] = b"*Network graph" + newline + lines[index]
    if data.startswith(BOM_UTF8):
        output.write(BOM_UTF8)
    retained_lines = (line for number, line in enumerate(lines, 1) if number not in stale_lines)
    output.write(newline.join(retained_lines) + newline)
    vertex_count, _ = parse_vertex_counts(vertices, len(data))
    for name, results in get_result_values(columns, map(str, range(1, vertex_count + 1))).items():
        if name == f"{columns.prefix}_known":
            new_lines = format_partition(
                name, [None if flag is None else int(flag) for flag in results], []
            )
        elif name == f"{columns.prefix}_labels":
            new_lines = format_partition(name, list(map(encode_list_cell, results)), [])
        elif columns.values[name].dtype == object:
            new_lines = format_partition(name, results, columns.classes)
        else:
            new_lines = format_vector(name, results)
        output.writelines(line.encode() + newline for line in new_lines)


def _classify_sections(project: list[Section]) -> tuple[Section, list[Section], list[VertexValues]]:
    """Return the vertex section, the link sections, and the partitions and vectors."""
    vertices, previous_kind = None, ""
    links: list[Section] = []
    values: list[VertexValues] = []
    sections = iter(project)
    for section in sections:
        if section.kind in ("network", *_VALUE_KINDS):
            # These headings have no rows, so any row fails the check.
            section.rows.check_valid(np.zeros(len(section.rows), bool), "a *Vertices line")
        if section.kind in _VALUE_KINDS:
            if (body := next(sections, None)) is None or body.kind != "vertices":
                raise section.create_error("no *Vertices line follows. The file may be truncated.")
            values.append(VertexValues(section.kind, section, body))
        elif section.kind == "vertices" and previous_kind in _UNUSED_KINDS:
            pass
        elif section.kind in ("network", "vertices") and vertices is not None:
            raise section.create_error(
                "expected one network, found a second network. Save the required one as a .net "
                "file."
            )
        elif section.kind == "vertices":
            vertices = section
        elif section.kind in LINK_KINDS:
            links.append(section)
        elif section.kind not in ("network", *_UNUSED_KINDS):
            raise section.create_error(
                f"unsupported section *{format_name(section.kind)}. Use *Arcs, *Edges, *Arcslist, "
                "*Edgeslist or *Matrix, or remove the section."
            )
        previous_kind = section.kind
    if vertices is None:
        raise InputError(
            "the file has no network. Expected a *Vertices line, then *Arcs or *Edges."
        )
    return vertices, links, values
