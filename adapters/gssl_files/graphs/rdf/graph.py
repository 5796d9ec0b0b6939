"""Conversion of RDF triples to a graph."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gssl_files.graphs.rdf.syntax import RDF
from gssl_files.graphs.rdf.triples import XSD, Triples
from gssl_files.graphs.records import Indices, group_by_code
from gssl_files.graphs.text import BOOLEANS, parse_number
from gssl_files.parsed_graph import Loader, ParsedGraph
from gssl_graph import InputError, Scalar

_OWL, _RDFS = "http://www.w3.org/2002/07/owl#", "http://www.w3.org/2000/01/rdf-schema#"
_INVERSE, _EQUIVALENT = f"{_OWL}inverseOf", f"{_OWL}equivalentProperty"
_SUBPROPERTY = f"{_RDFS}subPropertyOf"
_UNIVERSAL_CLASSES = (f"{_OWL}NamedIndividual", f"{_OWL}Thing", f"{_RDFS}Resource")
_REIFICATIONS = (
    [f"{RDF}{part}" for part in ("subject", "predicate", "object")],
    [f"{_OWL}annotated{part}" for part in ("Source", "Property", "Target")],
)
_INTEGER_TYPES = re.compile(
    r"integer|(non(Negative|Positive)|negative|positive)Integer|long|int|short"
    r"|byte|unsigned(Long|Int|Short|Byte)"
)


def build_graph(triples: Triples, label: str | None = None) -> ParsedGraph:
    """Build the graph, without the triples that would leak the property `label`."""
    texts, subjects, objects = triples.texts, triples.subjects, triples.objects
    is_resource = triples.datatypes == ""
    rows_by_reifier = find_reified_rows(triples)
    is_annotation = np.isin(subjects, list(rows_by_reifier))
    is_declaration, is_schema = _find_declarations(triples)
    is_edge = is_resource[objects] & ~(triples.is_result | is_declaration | is_annotation)
    is_node = np.zeros(len(texts), bool)
    is_node[subjects[~(triples.is_result | is_schema | is_annotation)]] = True
    is_node[objects[is_edge]] = True
    is_data = ~(is_declaration | is_annotation)
    rows_by_predicate = _group_by_predicate(triples, is_data)
    if label in rows_by_predicate and not triples.is_result[rows_by_predicate[label][0]]:
        forward, backward = (
            is_data & triples.match_predicates(*names)
            for names in _find_implying_predicates(triples, label)
        )
        is_edge[forward] = is_edge[backward] = False
        # A class remains a node only if it has another edge, or has a class itself.
        is_node[objects[forward]] = is_node[subjects[backward]] = False
        for retained in (subjects[forward], objects[backward], subjects[is_edge], objects[is_edge]):
            is_node[retained] = is_resource[retained]

    # Order the nodes by first occurrence. Result triples are ignored, so a write keeps the order.
    occurrences = np.column_stack([subjects, objects])[~triples.is_result].ravel()
    nodes, first_indices = np.unique(occurrences[is_node[occurrences]], return_index=True)
    nodes = nodes[np.argsort(first_indices)]
    node_indices = np.full(len(texts), -1, np.int32)
    node_indices[nodes] = np.arange(len(nodes))
    columns: dict[str, Loader] = {}
    feature_loaders: dict[str, Loader] = {}
    non_feature_columns = set(_find_implying_predicates(triples, label)[0] if label else ())
    for name, rows in rows_by_predicate.items():
        feature_loaders[name] = partial(_load_feature, triples, rows, node_indices, len(nodes))
        if is_resource[objects[rows]].all():
            non_feature_columns.add(name)
        load = partial(_load_column, triples, name, rows, node_indices, len(nodes))
        columns[name] = partial(load, None)
        datatypes = set(triples.datatypes[objects[rows]])
        languages = sorted(datatype for datatype in datatypes if datatype.startswith("@"))
        if len(languages) > 1:
            columns |= {
                name + language: partial(load, language)
                for language in languages
                if language != "@"
            }
    # The feature of a predicate already includes all its languages.
    non_feature_columns |= columns.keys() - rows_by_predicate.keys()
    edge_columns: dict[str, Loader] = {"predicate": texts[triples.predicates[is_edge]].tolist}
    for name, rows in _group_by_predicate(triples, is_annotation).items():
        edge_columns[name] = partial(_load_edge_column, triples, rows, rows_by_reifier, is_edge)
    ids = pa.array(texts[nodes], pa.string())
    endpoints = node_indices[subjects[is_edge]], node_indices[objects[is_edge]]
    parsed_graph = ParsedGraph(
        ids,
        *endpoints,
        True,
        columns,
        edge_columns,
        "predicate",
        partial(_build_graph_for_label, triples),
    )
    return replace(
        parsed_graph,
        non_feature_columns=frozenset(non_feature_columns),
        feature_loaders=feature_loaders,
    )


def _find_declarations(triples: Triples) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return the masks of the triples that only declare a term's type, and of schema triples."""
    texts, objects = triples.texts, triples.objects
    is_type_triple = triples.match_predicates(f"{RDF}type")
    is_built_in = np.array([text.startswith((RDF, _RDFS, _OWL)) for text in texts])
    is_trivial = np.isin(texts, _UNIVERSAL_CLASSES)[objects] & ~triples.is_result
    is_schema = is_type_triple & is_built_in[objects] & ~is_trivial
    # An anonymous class, such as an OWL restriction, is a constraint and not a label.
    anonymous_classes = [
        code for code in triples.subjects[is_schema].tolist() if texts[code][:2] == "_:"
    ]
    has_anonymous_class = is_type_triple & np.isin(objects, anonymous_classes)
    return is_trivial | is_schema | has_anonymous_class, is_schema


def find_reified_rows(triples: Triples) -> dict[int, list[int]]:
    """Map each reifier, a resource that represents triples of the file, to their rows."""
    reifications = list(triples.quoted)
    for vocabulary in _REIFICATIONS:
        subjects, predicates, objects = (
            dict(triples.iterate_pairs(predicate)) for predicate in vocabulary
        )
        reifications += [
            (reifier, subjects[reifier], predicates[reifier], objects[reifier])
            for reifier in subjects
            if reifier in predicates and reifier in objects
        ]
    rows_by_reifier = defaultdict(list)
    if reifications:
        triple_codes = np.column_stack([triples.subjects, triples.predicates, triples.objects])
        row_by_triple = {tuple(triple): row for row, triple in enumerate(triple_codes.tolist())}
        for reification in reifications:
            if reification[1:] in row_by_triple:
                rows_by_reifier[reification[0]].append(row_by_triple[reification[1:]])
    return rows_by_reifier


def _load_edge_column(
    triples: Triples,
    rows: Indices,
    rows_by_reifier: dict[int, list[int]],
    is_edge: NDArray[np.bool_],
) -> list[Any]:
    """Return the value that the annotations in `rows` give each edge; a list if several."""
    values_by_row = defaultdict(list)
    for subject, code in zip(triples.subjects[rows], triples.objects[rows], strict=True):
        for row in rows_by_reifier[subject]:
            values_by_row[row].append(_parse_literal(triples.texts[code], triples.datatypes[code]))
    return [
        _collapse_values(values_by_row.get(row, [])) for row in np.flatnonzero(is_edge).tolist()
    ]


def _collapse_values(values: list[Any]) -> Any:
    distinct = list(dict.fromkeys(values))
    return distinct if len(distinct) > 1 else distinct[0] if distinct else None


def _parse_literal(text: str, datatype: str) -> Scalar:
    """Parse a valid numeric or boolean literal. Return any other `text` unchanged."""
    xsd_type = datatype.removeprefix(XSD)
    if xsd_type == "boolean":
        return BOOLEANS.get(text.strip(), text)
    if xsd_type in ("double", "float", "decimal") and parse_number(text.strip()) is not None:
        return float(text)
    if _INTEGER_TYPES.fullmatch(xsd_type) and isinstance(
        integer := parse_number(text.strip()), int
    ):
        return integer
    return text


def _build_graph_for_label(triples: Triples, name: str) -> ParsedGraph:
    return build_graph(
        triples, name if name in triples.predicate_codes else name.rpartition("@")[0]
    )


def _group_by_predicate(triples: Triples, mask: NDArray[np.bool_]) -> dict[str, Indices]:
    groups = group_by_code(triples.predicates[mask], np.flatnonzero(mask))
    return {triples.texts[code]: rows for code, rows in groups}


def _find_implying_predicates(triples: Triples, label: str) -> tuple[list[str], list[str]]:
    """Return the predicates declared to imply `label`: the forward ones and the inverse ones."""
    implied_by = defaultdict(list)
    for axiom in (_INVERSE, _EQUIVALENT, _SUBPROPERTY):
        for predicate, other_predicate in (
            triples.texts[[*pair]] for pair in triples.iterate_pairs(axiom)
        ):
            implied_by[other_predicate].append((predicate, axiom == _INVERSE))
            if axiom != _SUBPROPERTY:
                implied_by[predicate].append((other_predicate, axiom == _INVERSE))
    visited, stack = {(label, False)}, [(label, False)]
    while stack:
        name, is_inverse = stack.pop()
        discovered = {
            (other_predicate, is_inverse != inverts)
            for other_predicate, inverts in implied_by[name]
        } - visited
        visited |= discovered
        stack += discovered
    forward = [name for name, is_inverse in visited if not is_inverse]
    inverse = [name for name, is_inverse in visited if is_inverse]
    return forward, inverse


def _load_column(
    triples: Triples,
    name: str,
    rows: Indices,
    node_indices: Indices,
    node_count: int,
    language: str | None,
) -> list[Any]:
    values: dict[int, list[Any]] = defaultdict(list)
    translations: dict[int, dict[str, list[str]]] = defaultdict(dict)
    rows = rows[node_indices[triples.subjects[rows]] >= 0]
    nodes, codes = node_indices[triples.subjects[rows]].tolist(), triples.objects[rows]
    for node, text, datatype in zip(
        nodes, triples.texts[codes], triples.datatypes[codes], strict=True
    ):
        if datatype.startswith("@"):
            translations[node].setdefault(datatype, []).append(text)
        elif (value := _parse_literal(text, datatype)) == value:  # Skips NaN.
            values[node].append(value)
    language = language or _select_common_language(name, list(translations.values()))
    for node, texts in translations.items():
        values[node] += texts.get(language, []) if language else next(iter(texts.values()))
    return [
        _collapse_values(values[node]) if node in values else None for node in range(node_count)
    ]


def _load_feature(
    triples: Triples, rows: Indices, node_indices: Indices, node_count: int
) -> list[Any]:
    """Return a feature value per node: all translations joined, or a set of repeated values."""
    values: list[set[Any]] = [set() for _ in range(node_count)]
    rows = rows[node_indices[triples.subjects[rows]] >= 0]
    nodes, codes = node_indices[triples.subjects[rows]].tolist(), triples.objects[rows]
    has_language_tags = any(
        datatype.startswith("@") and datatype != "@" for datatype in set(triples.datatypes[codes])
    )
    for node, text, datatype in zip(
        nodes, triples.texts[codes], triples.datatypes[codes], strict=True
    ):
        values[node].add(text if has_language_tags else _parse_feature_literal(text, datatype))
    if has_language_tags:
        return [" ".join(sorted(node_values)) or None for node_values in values]
    return [
        node_values if len(node_values) > 1 else next(iter(node_values), None)
        for node_values in values
    ]


def _parse_feature_literal(text: str, datatype: str) -> Scalar:
    """Parse a literal. A `gYear` becomes an ISO date, so that it is encoded like other dates."""
    if datatype == f"{XSD}gYear" and (year := re.match(r"\s*(-?)(\d+)", text)):
        sign = year[1] or ("+" if len(year[2]) > 4 else "")
        return f"{sign}{year[2]:0>4}-01-01"
    return _parse_literal(text, datatype)


def _select_common_language(name: str, translations: list[dict[str, list[str]]]) -> str | None:
    """Return a language tag that every node has, so that translations form one class.

    Return None if no node has different texts in different languages.
    """
    if all(
        len(texts) == 1 or len(set(map(frozenset, texts.values()))) == 1 for texts in translations
    ):
        return None
    if common := set(translations[0]).intersection(*translations):
        return min(common, key=lambda tag: (tag != "@", tag.partition("-")[0] != "@en", tag))
    example = min(tag for texts in translations for tag in texts if tag != "@")
    raise InputError(
        f"{name!r} has values in several languages, and no language is present on every node. "
        f"Choose one, as in {name + example!r}."
    )
