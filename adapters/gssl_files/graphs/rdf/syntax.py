"""Handles what Oxigraph's parsers do not: input limits, comments and relative IRIs."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree

from gssl_files.graphs.text import VALUE_TOO_LONG_MESSAGE, check_nesting
from gssl_files.graphs.xml.document import get_entities, parse_tree
from gssl_files.limits import MAX_NESTING_DEPTH
from gssl_graph import InputError
from gssl_graph.utils import import_optional

ox = import_optional("pyoxigraph", "pyoxigraph", "reading RDF")

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"

# Relative IRIs are resolved against a placeholder base, which contains no local path, and are then
# made relative again. The depth of the base keeps <../a>, </a> and <a> distinct.
SCHEME = "x-gssl-relative:"
_ROOT = f"{SCHEME}//~"
_BASE_DEPTH = 16
_BASE = f"{_ROOT}/{'~/' * _BASE_DEPTH}"
_FORMATS = {".nt": "N_TRIPLES", ".rdf": "RDF_XML", ".owl": "RDF_XML"}
_MAX_ENTITY_LENGTH = 2048
# Punctuation is literal within strings, IRIs, comments and escapes. Each of those alternatives also
# matches if it is unterminated, which keeps the search time linear.
TOKENS = re.compile(
    rb'"""(?:[^"\\]++|\\.|"(?!""))*+(?:""")?|"(?:[^"\\]++|\\.)*+"?'
    rb"|'''(?:[^'\\]++|\\.|'(?!''))*+(?:''')?|'(?:[^'\\]++|\\.)*+'?"
    rb"|<(?!<)[^>]*+>?|#[^\r\n]*+|\\.|<<|>>|[][(){}]",
    re.DOTALL,
)
_DEPTH_CHANGES = dict.fromkeys([b"<<", b"[", b"(", b"{"], 1) | dict.fromkeys(
    [b">>", b"]", b")", b"}"], -1
)


class RdfSource:
    """The content of an RDF file, checked against the limits, and its parser."""

    def __init__(self, path: Path) -> None:
        self.format = getattr(ox.RdfFormat, _FORMATS.get(path.suffix.lower(), "TURTLE"))
        self.is_xml = self.format == ox.RdfFormat.RDF_XML
        self.data = (_prepare_xml if self.is_xml else _prepare_turtle)(path.read_bytes())
        self.parser = ox.parse(self.data, self.format, base_iri=_BASE)

    def __iter__(self) -> Iterator[Any]:
        try:
            yield from self.parser
        except SyntaxError as error:
            cause = repr(error.msg.replace(_BASE, "")[:300])[1:-1]
            advice = "Correct the syntax or, if the file is truncated, export it again."
            raise InputError(
                f"the file is not valid {self.format.name}. {cause}. {advice}"
            ) from None
        except MemoryError:  # Raised for a token that exceeds the parser's buffer.
            raise InputError(VALUE_TOO_LONG_MESSAGE) from None


def relativize_iri(iri: str) -> str:
    """Convert an IRI that was resolved against `_BASE` back to its relative form."""
    for parent_count in range(_BASE_DEPTH):
        if iri.startswith(directory := _BASE[: len(_BASE) - 2 * parent_count]):
            text = "../" * parent_count + iri.removeprefix(directory)
            return f"./{text}" if re.match(r"[^/?#]*:", text) else text or "<>"
    return iri.removeprefix(_ROOT).removeprefix(SCHEME)


def _prepare_turtle(data: bytes) -> bytes:
    """Check the nesting depth: deeply nested triples would overflow the parser's stack."""
    if sum(map(data.count, (b"<<", b"[", b"(", b"{"))) > MAX_NESTING_DEPTH:
        check_nesting(
            np.fromiter(
                (_DEPTH_CHANGES.get(match[0], 0) for match in TOKENS.finditer(data)), np.int8
            )
        )
    return data.removeprefix(BOM_UTF8)


def _prepare_xml(data: bytes) -> bytes:
    """Return the document as plain UTF-8. Oxigraph rejects CDATA and ignores truncation."""
    if re.match(rb"\s*(?:@prefix|@base|PREFIX|BASE)\s", data):
        raise InputError("the file is Turtle, not RDF/XML. Use the extension .ttl.")
    root = parse_tree(data, remove_comments=True, remove_pis=True)
    is_rdf = RDF in root.nsmap.values() and "ontologyIRI" not in root.attrib
    if etree.QName(root).localname == "Ontology" and not is_rdf:
        raise InputError("the file is OWL/XML, which is not RDF. Save it as RDF/XML or Turtle.")
    if declared_entities := get_entities(root):
        if any(
            entity.system_url or len(entity.content or "") > _MAX_ENTITY_LENGTH
            for entity in declared_entities
        ):
            raise InputError(
                f"the DOCTYPE declares an entity that is external, or of more than "
                f"{_MAX_ENTITY_LENGTH:,} characters. Save the file without the DOCTYPE, or as "
                "Turtle."
            )
        root = parse_tree(data, remove_comments=True, remove_pis=True, resolve_entities="internal")
    return bytes(etree.tostring(root, encoding="utf-8"))
