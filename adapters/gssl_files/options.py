"""The options that resolve ambiguities in the input files."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

from gssl_graph import InputError
from gssl_graph.utils import format_parameter


@dataclass(frozen=True)
class Options:
    """The keywords of `read_graph`, whose docstring documents them."""

    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    comment: str | None = None
    decimal: str | None = None
    source: str | None = None
    target: str | None = None
    id: str | None = None
    edge_columns: Sequence[str] | None = None
    node_columns: Sequence[str] | None = None
    sheets: Sequence[str] | None = None
    missing: Sequence[str] | None = None
    label_separator: str | None = None
    multi_label: bool = False
    quote: str | None = None
    links: Sequence[str] | None = None
    link_separator: str | None = None
    typed_ids: bool | None = None

    def __post_init__(self) -> None:
        for name in ("edge_columns", "node_columns", "sheets", "missing", "links"):
            if (value := getattr(self, name)) is not None:
                if isinstance(value, str) and name.endswith("columns"):
                    value = [column.strip() for column in value.split(",")]
                values = value if isinstance(value, list | tuple) else [value]
                object.__setattr__(self, name, list(map(str, values)))
        if self.quote not in (None, "", '"'):
            raise InputError(
                f"{format_parameter('quote')} is {self.quote!r}; expected '\"', or '' for none."
            )
        if self.separator is not None and not (
            len(self.separator) == 1 and self.separator.isascii() and self.separator not in '"\r\n'
        ):
            raise InputError(
                f"{format_parameter('separator')} must be one ASCII character, such as ';', or a "
                f"space for any whitespace; got {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(
                f"{format_parameter('decimal')} must be '.' or ','; got {self.decimal!r}."
            )
        if (self.source is None) != (self.target is None):
            name = "target" if self.source is None else "source"
            raise InputError(
                f"give both {format_parameter('source')} and {format_parameter('target')}, or "
                f"neither; got only {format_parameter(name, getattr(self, name))}."
            )
        if self.source is not None and self.source == self.target:
            raise InputError(
                f"{format_parameter('source')} and {format_parameter('target')} must differ; both "
                f"name the same column, {self.source!r}."
            )
        try:
            "".encode(self.codec)
        except LookupError:
            raise InputError(
                f"{format_parameter('encoding')} is {self.encoding!r}; expected a text encoding, "
                "such as cp1252 or utf-16."
            ) from None

    @property
    def codec(self) -> str:
        """Python's name for the encoding of text tables. UTF-8 may have a byte-order mark."""
        name = codecs.lookup(self.encoding or "utf-8").name
        return "utf-8-sig" if name == "utf-8" else name
