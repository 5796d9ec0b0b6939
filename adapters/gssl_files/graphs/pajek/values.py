"""Pajek partitions and vectors, which have one number per vertex."""

import json
import re
from collections.abc import Sequence
from typing import Any

from gssl_files.graphs.pajek.syntax import UNSIGNED_INTEGER, Section
from gssl_files.graphs.records import convert_strings
from gssl_files.graphs.text import create_line_error, parse_number
from gssl_graph import as_scalar
from gssl_graph.feature_extraction import NUMBER_PATTERN

_MISSING = 999_999_998
_MISSING_VALUES = {_MISSING, 999_999_999}
_MISSING_CLUSTERS = {*_MISSING_VALUES, 9_999_998, 9_999_999}  # Includes older Pajek versions.
_SIGNATURE = "% Classified by gssl"
_CLASS_NAME = re.compile(rf"% Cluster ({UNSIGNED_INTEGER}) is class ([^\[{{].*)")


class VertexValues:
    """A `*Partition` or `*Vector` heading, and the `*Vertices` section that follows it."""

    def __init__(self, kind: str, heading: Section, body: Section) -> None:
        self.kind = kind
        self.heading = heading
        self.body = body
        self.name = heading.title.strip('"') or kind
        self.is_result = _SIGNATURE in heading.comments.texts.to_pylist()
        self.line_numbers = range(
            heading.line_number, int(body.rows.line_numbers.max(initial=body.line_number)) + 1
        )
        """The line numbers, excluding trailing comments, which belong to the next section."""
        value_count = len(body.rows.split_words(".*", "a number"))
        declared_count = re.match(rf"{UNSIGNED_INTEGER}\b", body.title)
        if not declared_count or value_count != int(declared_count[0]):
            raise body.create_error(
                f"this {kind} has {value_count:,} values, but *Vertices declares "
                f"{body.title!r:.80}. The file may be truncated."
            )

    def load_column(self, vertex_count: int | None = None) -> list[Any]:
        words = self.body.rows.split_words(NUMBER_PATTERN, "a number such as 2 or 0.5").texts
        if vertex_count not in (None, len(words)):
            raise self.heading.create_error(
                f"this {self.kind} has {len(words):,} values, but the network has {vertex_count:,} "
                "vertices. Choose one that belongs to the network."
            )
        missing_codes = _MISSING_CLUSTERS if self.kind == "partition" else _MISSING_VALUES
        replacements: dict[Any, Any] = dict.fromkeys(missing_codes)
        comments = self.heading.comments
        for line_number, comment in zip(
            comments.line_numbers, comments.texts.to_pylist(), strict=True
        ):
            if self.is_result and (match := _CLASS_NAME.fullmatch(comment)):
                try:
                    replacements[int(match[1])] = json.loads(match[2])
                except ValueError:
                    raise create_line_error(
                        line_number, f"expected a class in quotation marks, got {match[2]:.80}."
                    ) from None
        return [replacements.get(value, value) for value in convert_strings(parse_number, words)]


def format_partition(name: str, labels: list[Any], classes: Sequence[Any]) -> list[str]:
    """Format a partition. Classes that are not valid cluster numbers are named in comments."""
    scalars = [as_scalar(value) for value in classes]
    distinct_classes = dict.fromkeys([*scalars, *(label for label in labels if label is not None)])
    lines = [f"*Partition {name}", _SIGNATURE]
    if all(
        type(label) is int and abs(label) < min(_MISSING_CLUSTERS) for label in distinct_classes
    ):
        clusters = {label: label for label in distinct_classes}
    else:
        clusters = {label: cluster for cluster, label in enumerate(distinct_classes, 1)}
        for label, cluster in clusters.items():
            quoted = json.dumps(label, ensure_ascii=not str(label).isprintable())
            lines.append(f"% Cluster {cluster} is class {quoted}")
    return lines + _format_body([clusters.get(label) for label in labels])


def format_vector(name: str, values: list[Any]) -> list[str]:
    return [f"*Vector {name}", *_format_body(values)]


def _format_body(values: list[Any]) -> list[str]:
    return [
        f"*Vertices {len(values)}",
        *(str(_MISSING if value is None else value) for value in values),
    ]
