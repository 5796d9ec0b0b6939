"""An RDF document as a set of integer-encoded triples."""

import re
import sys
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_files.graphs.rdf.syntax import SCHEME, ox, relativize_iri
from gssl_files.graphs.text import VALUE_TOO_LONG_MESSAGE
from gssl_files.limits import MAX_VALUE_BYTES, check_growth
from gssl_graph import InputError

NAMESPACE = "urn:gssl:"
"""The prefix of result predicates. It is stored in users' files, so it must never change."""
XSD = "http://www.w3.org/2001/XMLSchema#"

_STRING = f"{XSD}string"
_RANDOM_LABEL = re.compile(rb"[0-9a-f]{20,32}")
_SIZE_CHECK_INTERVAL = 2**24
_ANONYMOUS = b"gssl-anonymous-"  # The label prefix with which unlabeled blank nodes are written.


class Triples:
    """Subjects, predicates and objects, as indices into `texts`, in file order."""

    def __init__(self, quads: Iterable[Any], terms: TermEncoder, data: bytes) -> None:
        codes = array("i")
        self.quoted: list[tuple[int, ...]] = []
        """The triples whose object is a triple: the subject, then the inner three terms."""
        for quad in quads:
            codes.extend((terms[quad.subject], terms[quad.predicate], terms[quad.object]))
            if codes[-1] < 0:
                self.quoted.append((codes[-3], *map(terms.__getitem__, quad.object)))
        triple_codes = np.frombuffer(codes, np.int32).reshape(-1, 3)
        if not len(triple_codes := _drop_duplicate_rows(triple_codes[triple_codes[:, 2] >= 0])):
            raise InputError("the file has no triples; expected at least one.")
        self.subjects, self.predicates, self.objects = triple_codes.T.copy()
        self.predicate_codes = {
            terms.texts[code]: code for code in np.unique(self.predicates).tolist()
        }
        """The term code of each predicate IRI."""
        self.is_result = self.match_predicates(
            *(name for name in self.predicate_codes if name.startswith(NAMESPACE))
        )
        """The mask of the triples that an earlier write added."""
        terms.number_anonymous_nodes(
            data, np.concatenate([triple_codes[~self.is_result], triple_codes[self.is_result]])
        )
        self.texts = np.array(terms.texts, object)
        self.datatypes = np.array(terms.datatypes, object)

    def match_predicates(self, *predicates: str) -> NDArray[np.bool_]:
        """Return the mask of the triples that have one of `predicates`."""
        return np.isin(
            self.predicates, [self.predicate_codes.get(predicate, -1) for predicate in predicates]
        )

    def iterate_pairs(self, predicate: str) -> Iterator[tuple[int, int]]:
        """Iterate over the subject and object of each triple that has `predicate`."""
        mask = self.match_predicates(predicate)
        return zip(self.subjects[mask], self.objects[mask], strict=True)


class TermEncoder(dict[Any, int]):
    """Assigns consecutive codes to the parser's terms, in order of first occurrence."""

    def __init__(self, file_size: int) -> None:
        self.texts: list[str] = []
        """A resource's id, or a literal's lexical form."""
        self.datatypes: list[str] = []
        """Empty for a resource. For a literal, its datatype, or "@" and any language tag."""
        self.labels: dict[bytes, bytes] = {}
        """Maps the parser's label of each anonymous node to its output label."""
        self._file_size = file_size
        self._expanded_size = 0
        self._checked_size = 0

    def __missing__(self, term: Any) -> int:
        if (
            term_type := type(term)
        ) is ox.Triple:  # A quoted triple is neither a resource nor a value.
            return -1
        text, datatype = term.value, ""
        if term_type is ox.Literal:
            datatype = f"@{term.language}" if term.language else term.datatype.value
            datatype = "@" if datatype == _STRING else sys.intern(datatype)
        elif term_type is ox.BlankNode:
            text = f"_:{text}"
        elif text.startswith(SCHEME):
            text = relativize_iri(text)
        if len(text) > MAX_VALUE_BYTES:
            raise InputError(VALUE_TOO_LONG_MESSAGE)
        self._expanded_size += len(text) + len(datatype)
        # Prefix expansion can make the terms far larger than the file.
        if self._expanded_size > self._checked_size + _SIZE_CHECK_INTERVAL:
            check_growth(self._file_size, self._expanded_size)
            self._checked_size = self._expanded_size
        self.texts.append(text)
        self.datatypes.append(datatype)
        return self.setdefault(term, len(self))

    def number_anonymous_nodes(self, data: bytes, triple_codes: NDArray[np.int32]) -> None:
        """Number the anonymous nodes: those whose random parser label is not in `data`."""
        labels = {
            code: term.value.encode() for term, code in self.items() if type(term) is ox.BlankNode
        }
        source_labels = set(_RANDOM_LABEL.findall(data)) if labels else ()
        anonymous = [
            code
            for code, label in labels.items()
            if label.startswith(_ANONYMOUS)
            or (_RANDOM_LABEL.fullmatch(label) and label not in source_labels)
        ]
        ordered_codes = dict.fromkeys(
            [*triple_codes[np.isin(triple_codes, anonymous)].tolist(), *anonymous]
        )
        for number, code in enumerate(ordered_codes, 1):
            self.texts[code] = f"_:[{number}]"  # Cannot collide: labels have no brackets.
            self.labels[labels[code]] = b"%s%d" % (_ANONYMOUS, number)


def _drop_duplicate_rows(triple_codes: NDArray[np.int32]) -> NDArray[np.int32]:
    order = np.lexsort(triple_codes.T)
    return np.delete(
        triple_codes, order[1:][(np.diff(triple_codes[order], axis=0) == 0).all(axis=1)], axis=0
    )
