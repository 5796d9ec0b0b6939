"""Pajek dialects that escape text with backslashes, normalized to Pajek's character entities.

Pajek and NetworkX up to 3.6 write a backslash literally, so escapes are decoded only if every row
of the network follows the grammar of a writer that escapes.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

import pyarrow.compute as pc

from gssl_files.graphs.pajek.syntax import UNSIGNED_INTEGER, Rows, Section
from gssl_files.graphs.text import REAL, match_pattern

_ESCAPES = {"\\\\": "&#92;", '\\"': "&#34;"}
_TOKEN = r'(?:"(?:[^"\\]|\\["\\])*"|[^\s"\\]+)'
_ESCAPED_ROW = rf"{_TOKEN}(?:\s+{_TOKEN})*"

# NetworkX writes no entities, comments or time intervals, so these characters are literal.
_NETWORKX_ESCAPES = {"&": "&#38;", "%": "&#37;", "[": "&#91;", **_ESCAPES}
_ATTRIBUTES = rf"(?: {_TOKEN} {_TOKEN})*"
_NETWORKX_VERTEX = rf"{UNSIGNED_INTEGER} {_TOKEN} {REAL} {REAL} \pL\S*{_ATTRIBUTES}"
_NETWORKX_LINK = rf"{UNSIGNED_INTEGER} {UNSIGNED_INTEGER} {REAL}{_ATTRIBUTES}"


def normalize_escapes(vertices: Section, links: list[Section]) -> list[Section]:
    """Return `vertices` and `links` with their escapes rewritten as entities."""
    sections = [vertices, *links]
    if (
        vertices.keyword == "vertices"
        and _match_rows([vertices], _NETWORKX_VERTEX)
        and _has_any_substring(sections, "&%[\\")
        and _match_rows(links, _NETWORKX_LINK)
    ):
        return [_replace_substrings(section, _NETWORKX_ESCAPES) for section in sections]
    has_escaped_quote = _has_any_substring(sections, ['\\"'])
    if has_escaped_quote and _match_rows(sections, _ESCAPED_ROW):
        return [_replace_substrings(section, _ESCAPES) for section in sections]
    return sections


def _has_any_substring(sections: list[Section], substrings: Iterable[str]) -> bool:
    pattern = "|".join(map(re.escape, substrings))
    return any(
        pc.any(pc.match_substring_regex(section.rows.texts, pattern)).as_py()
        for section in sections
    )


def _match_rows(sections: list[Section], pattern: str) -> bool:
    return all(match_pattern(section.rows.texts, pattern).all() for section in sections)


def _replace_substrings(section: Section, replacements: dict[str, str]) -> Section:
    texts = section.rows.texts
    for substring, entity in replacements.items():
        texts = pc.replace_substring(texts, substring, entity)
    return replace(section, rows=Rows(texts, section.rows.line_numbers))
