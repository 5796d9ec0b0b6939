"""RDF as Turtle, N-Triples or RDF/XML. Predicates are both relation types and node properties."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from lxml import etree

from gssl_files.graphs.rdf.graph import build_graph, find_reified_rows
from gssl_files.graphs.rdf.syntax import SCHEME, TOKENS, RdfSource, ox, relativize_iri
from gssl_files.graphs.rdf.triples import NAMESPACE, XSD, TermEncoder, Triples
from gssl_files.graphs.text import format_xml_value
from gssl_files.graphs.xml import document
from gssl_files.parsed_graph import ParsedGraph
from gssl_graph import Columns, InputError, InputWarning, Scalar

_DATATYPES = {bool: "boolean", int: "integer", float: "double"}
_BLANK_LABEL = re.compile(rb'(?:(?<=_:)|(?<=nodeID="))[\w-]+')
_PLACEHOLDER_IRI = re.compile(rb'(?<=[<"])%s[^<>"]*' % SCHEME.encode())


def read_graph(path: Path) -> ParsedGraph:
    source = RdfSource(path)
    triples = Triples(source, TermEncoder(len(source.data)), source.data)
    reifiers = {quoted[0] for quoted in triples.quoted}
    if reifiers and (unasserted := reifiers - find_reified_rows(triples).keys()):
        message = (
            f"triples that are quoted but not asserted, and so are not edges: {len(unasserted):,}."
        )
        warnings.warn(message, InputWarning, stacklevel=2)
    return build_graph(triples)


def write_annotated_copy(path: Path, columns: Columns, output: BinaryIO) -> None:
    """Write the file's comments, then its triples and `columns` as serialized by Oxigraph."""
    source = RdfSource(path)
    quads = list(source)
    terms = TermEncoder(len(source.data))
    Triples(quads, terms, source.data)  # Populates `terms`.
    predicates = {quad.predicate.value for quad in quads}
    stale_predicates = {
        iri
        for iri in predicates
        if iri.startswith(NAMESPACE) and columns.owns(iri[len(NAMESPACE) :])
    }
    triples = [quad.triple for quad in quads if quad.predicate.value not in stale_predicates]
    try:
        triples += _generate_result_triples(terms, columns, source.is_xml)
    except UnicodeEncodeError:
        raise InputError("a class contains an unpaired surrogate. Rename the class.") from None
    if source.is_xml:
        root = document.parse_tree(path.read_bytes())
        prefixes = {name or "": iri for name, iri in root.nsmap.items() if ":" in iri}
        text = ox.serialize(triples, format=source.format, prefixes=prefixes)
        xml_declaration, _, text = text.replace(b"\r", b"&#13;").partition(b"\n")
        comments = root.xpath("//comment() | //processing-instruction()")
        header_lines = [
            xml_declaration,
            *(etree.tostring(comment, encoding="utf-8", with_tail=False) for comment in comments),
        ]
    else:
        text = ox.serialize(triples, format=source.format, prefixes=source.parser.prefixes)
        header_lines = [
            token[0] for token in TOKENS.finditer(source.data) if token[0].startswith(b"#")
        ]
    # Replace the random labels of anonymous nodes, and remove the placeholder base from IRIs.
    text = _BLANK_LABEL.sub(lambda match: terms.labels.get(match[0], match[0]), text)
    text = _PLACEHOLDER_IRI.sub(
        lambda iri: relativize_iri(iri[0].decode()).removeprefix("<>").encode(), text
    )
    output.write(b"\n".join([*header_lines, text]))


def _generate_result_triples(terms: TermEncoder, columns: Columns, is_xml: bool) -> Iterator[Any]:
    """Yield the result triples. A class that is a resource's id is written as that resource."""
    term_records = list(zip(terms.texts, terms.datatypes, terms, strict=True))
    resources = {text: term for text, datatype, term in term_records if not datatype}
    literals = {text for text, datatype, _ in term_records if datatype}

    def to_term(value: Scalar) -> Any:
        if not isinstance(value, str):
            datatype = ox.NamedNode(XSD + _DATATYPES[type(value)])
            return ox.Literal(format_xml_value(value).replace("inf", "INF"), datatype=datatype)
        if value in resources and (":" in value or value not in literals):
            return resources[value]
        return ox.Literal(format_xml_value(value) if is_xml else value.encode().decode())

    values = columns.lists()
    predicates = [ox.NamedNode(NAMESPACE + name) for name in values]
    for node, *row in zip(columns.graph.nodes, *values.values(), strict=True):
        for predicate, value in zip(predicates, row, strict=True):
            if value is not None and node in resources:
                for item in value if isinstance(value, list) else [value]:
                    yield ox.Triple(resources[node], predicate, to_term(item))
