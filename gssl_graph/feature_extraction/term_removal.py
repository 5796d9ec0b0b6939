"""Removal of terms from encoded properties, as if the input had never contained them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.feature_extraction.features import FeatureBlock
from gssl_graph.feature_extraction.text import count_character_ngrams
from gssl_graph.feature_extraction.text_column import to_arrow_strings
from gssl_graph.utils.values import to_list


def remove_terms(
    blocks: Sequence[FeatureBlock],
    term_masks: Sequence[NDArray[np.bool_]],
    row_mask: NDArray[np.bool_],
) -> list[FeatureBlock]:
    """The term `blocks` of one property, without the columns `term_masks` in the rows `row_mask`.

    In a text, a removed word takes its word pairs and character n-grams along. A removed word pair
    takes its words along, unless it is only one of several pairs of a removed word.
    """
    removed = [
        _select_entries(block.counts, row_mask, mask)
        for block, mask in zip(blocks, term_masks, strict=True)
    ]
    if blocks[0].feature_type == "text" and not blocks[0].is_ngram:
        words, is_removed_word = _get_terms(blocks[0]), term_masks[0]
        for index, block in enumerate(blocks[1:], 1):
            if block.feature_type != "text":
                break
            if block.is_ngram:
                derived = removed[0] @ _map_words_to_ngrams(words, _get_terms(block))
                removed[index] = removed[index].maximum(derived.minimum(block.counts))
                continue
            pair_words = _map_pairs_to_words(_get_terms(block), words)
            has_removed_word = pair_words @ is_removed_word > 0
            word_counts = pair_words @ (removed[0].sum(axis=0) * is_removed_word)
            is_phrase = term_masks[index] & (2 * removed[index].sum(axis=0) >= word_counts)
            phrase_words = (_select_entries(block.counts, row_mask, is_phrase) @ pair_words).sign()
            removed[0] = removed[0].maximum(phrase_words.minimum(blocks[0].counts))
            is_removed_pair = term_masks[index] | has_removed_word
            removed[index] = _select_entries(block.counts, row_mask, is_removed_pair)
    return [
        replace(block, counts=sparse.csr_array(block.counts - entries, dtype=block.counts.dtype))
        for block, entries in zip(blocks, removed, strict=True)
    ]


def _select_entries(counts: Any, rows: NDArray[np.bool_], columns: NDArray[np.bool_]) -> Any:
    selected = counts.copy()
    selected.data *= columns[counts.indices] & np.repeat(rows, np.diff(counts.indptr))
    selected.eliminate_zeros()
    return selected


def _get_terms(block: FeatureBlock) -> Any:
    """As Arrow strings. A saved run may hold them as a list."""
    return block.terms if hasattr(block.terms, "type") else to_arrow_strings(to_list(block.terms))


def _map_pairs_to_words(pairs: Any, words: Any) -> Any:
    """CSR, with a row per word pair, and an entry for each of its words."""
    lists = pc.split_pattern(pairs, " ")
    return _build_mapping(
        pc.list_parent_indices(lists).to_numpy(), pc.list_flatten(lists), words, len(pairs)
    )


def _map_words_to_ngrams(words: Any, ngrams: Any) -> Any:
    """CSR, with the count of each of `ngrams` in each of `words`."""
    counts, vocabulary = count_character_ngrams(words)
    return counts @ _build_mapping(np.arange(len(vocabulary)), vocabulary, ngrams, len(vocabulary))


def _build_mapping(rows: NDArray[Any], terms: Any, vocabulary: Any, row_count: int) -> Any:
    """CSR, with a 1 in each of `rows` at the index of its term, if `vocabulary` has that term."""
    columns = pc.index_in(terms.cast(vocabulary.type), vocabulary).fill_null(-1).to_numpy()
    coordinates = rows[columns >= 0], columns[columns >= 0]
    ones = np.ones(len(coordinates[0]), np.float32)
    return sparse.csr_array((ones, coordinates), (row_count, len(vocabulary)))
