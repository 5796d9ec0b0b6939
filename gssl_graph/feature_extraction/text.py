"""Text in any script, as counts of words, word bigrams and character n-grams."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

# These scripts have no spaces between words, so each character is a token, as is each emoji.
_UNSPACED_CHARACTER_PATTERN = (
    r"([\p{So}\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]\p{M}*)"
)
_WORD_SEPARATOR_PATTERN = r"[^\p{L}\p{N}\p{M}\p{So}\p{Sm}\p{Sc}#%]+|[|~]"
# The suffix of C++, C# or A+ belongs to its word. Any other symbol is a separate token.
_SYMBOL_PATTERN = r"(\p{L}(?:\+\+|[+#]))|([\p{Sm}\p{Sc}#%])"
# A short text has too few words to match another's exactly, so character n-grams count too.
_MAX_SHORT_TEXT_WORDS, _NGRAM_LENGTH, _MAX_WORD_LENGTH = 30, 4, 24


def count_terms(texts: Any) -> list[tuple[Any, Any, bool]]:
    """Return (CSR counts, terms, is_ngram) for words, word bigrams and character n-grams.

    Terms that occur in only one of `texts` are dropped, because they cannot generalize.
    """
    rows, words = split_words(texts)
    codes, vocabulary = _encode_terms(words)
    counts = _build_count_matrix(rows, codes, (len(texts), len(vocabulary)))
    blocks = [
        (*_drop_singletons(counts, vocabulary), False),
        (*_count_bigrams(rows, codes, vocabulary, len(texts)), False),
    ]
    if len(rows) <= _MAX_SHORT_TEXT_WORDS * np.count_nonzero(np.diff(counts.indptr)):
        ngram_counts, ngrams = count_character_ngrams(vocabulary)
        blocks.append((*_drop_singletons(counts @ ngram_counts, ngrams), True))
    return [(matrix, terms, is_ngram) for matrix, terms, is_ngram in blocks if matrix.nnz]


def split_words(texts: Any) -> tuple[NDArray[Any], Any]:
    """Tokenize the Arrow strings `texts`. Return each word's row, and the words."""
    normalized = pc.utf8_lower(pc.utf8_normalize(texts.fill_null(""), "NFKC"))
    if not pc.all(pc.string_is_ascii(normalized)).as_py():
        normalized = pc.replace_substring_regex(normalized, _UNSPACED_CHARACTER_PATTERN, r" \1 ")
    normalized = pc.replace_substring_regex(normalized, _WORD_SEPARATOR_PATTERN, " ")
    lists = pc.utf8_split_whitespace(
        pc.replace_substring_regex(normalized, _SYMBOL_PATTERN, r"\1 \2 ")
    )
    is_nonempty = pc.not_equal(words := pc.list_flatten(lists), "")
    rows = pc.list_parent_indices(lists).filter(is_nonempty).to_numpy()
    return rows, words.filter(is_nonempty)


def _encode_terms(words: Any) -> tuple[NDArray[np.int32], Any]:
    """The code of each of `words`, and the vocabulary, sorted to be independent of node order."""
    vocabulary = pc.unique(words).sort()
    return pc.index_in(words, vocabulary).to_numpy(), vocabulary


def _build_count_matrix(rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]) -> Any:
    coordinates = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), np.float32), coordinates), shape)


def _drop_singletons(counts: Any, vocabulary: Any) -> tuple[Any, Any]:
    is_repeated = np.bincount(counts.indices, minlength=len(vocabulary)) > 1
    return (
        (counts, vocabulary)
        if is_repeated.all()
        else (counts[:, is_repeated], vocabulary.filter(is_repeated))
    )


def _count_bigrams(
    rows: NDArray[Any], codes: NDArray[np.int32], vocabulary: Any, row_count: int
) -> tuple[Any, Any]:
    bigram_starts = np.flatnonzero(rows[1:] == rows[:-1])
    keys = codes[bigram_starts].astype(np.int64) * len(vocabulary) + codes[bigram_starts + 1]
    pairs, columns, frequencies = np.unique(keys, return_inverse=True, return_counts=True)
    counts = _build_count_matrix(rows[bigram_starts], columns, (row_count, len(pairs)))[
        :, frequencies > 1
    ]
    first, second = map(vocabulary.take, np.divmod(pairs[frequencies > 1], len(vocabulary)))
    return _drop_singletons(
        counts, pc.binary_join_element_wise(first, second, pa.scalar(" ", vocabulary.type))
    )


def count_character_ngrams(words: Any) -> tuple[Any, Any]:
    """Count the character n-grams of each word. An underscore marks a word boundary."""
    boundary, separator = pa.scalar("_", words.type), pa.scalar("", words.type)
    padded = pc.binary_join_element_wise(boundary, words, boundary, separator)
    lengths = pc.utf8_length(padded).to_numpy()
    rows = [np.flatnonzero(lengths >= offset + _NGRAM_LENGTH) for offset in range(_MAX_WORD_LENGTH)]
    ngrams = [
        pc.utf8_slice_codeunits(padded.take(word_rows), offset, offset + _NGRAM_LENGTH)
        for offset, word_rows in enumerate(rows)
    ]
    codes, vocabulary = _encode_terms(pa.concat_arrays(ngrams))
    return _build_count_matrix(
        np.concatenate(rows), codes, (len(words), len(vocabulary))
    ), vocabulary
