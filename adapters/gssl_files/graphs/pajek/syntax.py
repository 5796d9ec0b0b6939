"""Splits a Pajek file into sections and rows.

No library is sufficient. igraph converts arcs to edges if a file has both, and rejects `*Arcs :1`.
NetworkX parses later section headings as edges. Neither reads partitions or vectors.
"""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gssl_files.graphs.text import create_line_error, decode_utf8, match_pattern
from gssl_files.limits import MAX_VALUE_BYTES
from gssl_graph import InputError
from gssl_graph.utils import format_name

UNSIGNED_INTEGER = r"[0-9]{1,18}"
_HEADING = r"\*\s*(?P<kind>[A-Za-z]+)\s*(?P<title>.*)"


@dataclass(frozen=True)
class Rows:
    """An Arrow string array, with the line number of each string."""

    texts: Any
    line_numbers: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.line_numbers)

    def __getitem__(self, selector: slice | NDArray[np.bool_]) -> Rows:
        texts = self.texts[selector] if isinstance(selector, slice) else self.texts.filter(selector)
        return Rows(texts, self.line_numbers[selector])

    def check_valid(self, is_valid: Any, expected: str) -> None:
        if len(invalid_rows := np.flatnonzero(np.logical_not(is_valid))):
            row = invalid_rows[0]
            actual = format_name(self.texts[row].as_py())
            raise create_line_error(
                self.line_numbers[row], f"expected {expected}, but found {actual}."
            )

    def extract_fields(self, pattern: str, expected: str) -> dict[str, Any]:
        """Extract the named groups of `pattern`, which each row must match. Empty becomes null."""
        groups = pc.extract_regex(self.texts, f"^{pattern}$")
        self.check_valid(groups.is_valid(), expected)
        return {
            field.name: pc.if_else(pc.equal(texts, ""), None, texts)
            for field, texts in zip(groups.type, groups.flatten(), strict=True)
        }

    def split_words(self, pattern: str, expected: str) -> Rows:
        """Split the rows into words, without comments. Each word must match `pattern`."""
        lists = pc.ascii_split_whitespace(pc.replace_substring_regex(self.texts, r"\s*%.*", ""))
        words = Rows(lists.flatten(), self.line_numbers[pc.list_parent_indices(lists).to_numpy()])
        words.check_valid(match_pattern(words.texts, pattern), expected)
        return words


@dataclass(frozen=True)
class Section:
    keyword: str
    """The word after the asterisk, in its original letter case."""
    title: str
    line_number: int
    rows: Rows
    comments: Rows

    @property
    def kind(self) -> str:
        return self.keyword.lower()

    def create_error(self, message: str) -> InputError:
        return create_line_error(self.line_number, message)


def read_sections(path: Path) -> list[Section]:
    text = decode_utf8(path.read_bytes())
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    rows = Rows(pc.utf8_trim_whitespace(lines), np.arange(1, len(lines) + 1))
    lengths = pc.binary_length(rows.texts).to_numpy()
    rows.check_valid(
        lengths <= MAX_VALUE_BYTES, f"a line of at most {MAX_VALUE_BYTES // 2**20} MiB"
    )
    is_comment = np.asarray(pc.starts_with(rows.texts, "%"))
    comments, rows = rows[is_comment], rows[~is_comment & (lengths > 0)]
    if not len(rows):
        raise InputError("the file has no *Vertices line, which Pajek requires.")
    starts = np.union1d([0], np.flatnonzero(pc.starts_with(rows.texts, "*"))).tolist()
    comment_bounds = [
        *np.searchsorted(comments.line_numbers, rows.line_numbers[starts]).tolist(),
        len(comments),
    ]
    sections = []
    for index, (start, end) in enumerate(pairwise([*starts, len(rows)])):
        groups = rows[start : start + 1].extract_fields(_HEADING, "a heading such as *Vertices 10")
        keyword, title = (group[0].as_py() or "" for group in groups.values())
        body = rows[start + 1 : end], comments[comment_bounds[index] : comment_bounds[index + 1]]
        sections.append(Section(keyword, title, int(rows.line_numbers[start]), *body))
    return sections
