"""Maps the columns of a feature matrix back to the user's words, values and tags."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gssl_graph.feature_extraction.features import ABSENCE_TERM, FeatureBlock
from gssl_graph.feature_extraction.text_column import to_arrow_strings
from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto.feature_matrices import locate_columns
from gssl_graph.methods.auto.signal_protocol import AttributionKey, Contributions
from gssl_graph.problem.attributed_graph import AttributedGraph
lazy from gssl_graph.feature_extraction.text import split_words


def format_property_source(name: str) -> str:
    return f"its property {name!r}"


def attribute_to_properties(
    graph: AttributedGraph,
    node: int,
    columns: NDArray[np.intp],
    values: Array,
    name: str | None = None,
) -> Contributions:
    """`values` has a row for each of `columns` of `build_feature_matrix(graph, name)`."""
    for (block, column), row in zip(locate_columns(graph, columns, name), values, strict=True):
        if block.is_ngram:
            texts = graph.graph.columns.get(block.name)
            words = [] if texts is None else _list_words(str(texts[node]))
            descriptions = _describe_ngram(str(block.terms[column]), words)
        else:
            descriptions = [_describe_column(graph, block, column, node)]
        for description in descriptions:
            key = AttributionKey(description, source=format_property_source(block.name))
            yield key, row / len(descriptions)


def describe_value(graph: AttributedGraph, name: str, node: int) -> str:
    """The value of a property that was encoded as a number, in the user's own form."""
    for block in graph.get_feature_blocks(name):
        if block.numeric_values is None or np.isnan(number := block.numeric_values[node, 0]):
            continue
        if block.feature_type == "date" and name in graph.graph.columns:
            return f"the date {graph.graph.columns[name][node]}"
        if block.feature_type == "date":  # A saved run or a DataFrame keeps only the UTC instant.
            instant = np.datetime64(int(number), "s")
            return f"the date {np.datetime_as_string(instant, 'auto', 'UTC')}"
        text = str(bool(number)).lower() if block.feature_type == "boolean" else f"{number:.10g}"
        return f"the value {text}"
    return "no value"


@lru_cache(maxsize=16)
def _list_words(text: str) -> list[str]:
    return list(dict.fromkeys(split_words(to_arrow_strings([text]))[1].to_pylist()))


def _describe_ngram(ngram: str, words: Sequence[str]) -> list[str]:
    """The `words` that contain `ngram`, in which an underscore is a word boundary."""
    matches = [f'"{word}"' for word in words if ngram in f"_{word}_"]
    return matches or [f'"{ngram.strip("_")}" within a word']


def _describe_column(graph: AttributedGraph, block: FeatureBlock, column: int, node: int) -> str:
    if block.numeric_values is not None and block.numeric_values.shape[1] > 1:
        return "the vector"
    if block.numeric_values is not None or block.is_binned:
        return describe_value(graph, block.name, node)
    term = str(block.terms[column])
    if term == ABSENCE_TERM:
        return "no value"
    return f"entry {term}" if block.feature_type == "counts" else f'"{term}"'
