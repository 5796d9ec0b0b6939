"""Type inference and encoding of node properties, shared by every graph source.

`extraction` selects the properties. For each, `properties` partitions the values by type
(`columns`), infers the type of its text (`text_inference`) and of its lists (`list_inference`), and
encodes the result (`encoders`). The inferred `FeatureType` is stored with the run.

The file adapter uses the names exported here.
"""

lazy from gssl_graph.feature_extraction.conversion import convert_text_values
lazy from gssl_graph.feature_extraction.keyed_inputs import is_categorical
lazy from gssl_graph.feature_extraction.numbers import (
    NUMBER_PATTERN,
    make_decimal_mark_error,
    match_decimal_mark,
    parse_numbers,
)
lazy from gssl_graph.feature_extraction.printed_lists import MISSING_ENTRIES, split_list
lazy from gssl_graph.feature_extraction.text_column import to_arrow_strings
lazy from gssl_graph.feature_extraction.types import ParseOptions

__all__ = [
    "MISSING_ENTRIES",
    "NUMBER_PATTERN",
    "ParseOptions",
    "convert_text_values",
    "is_categorical",
    "make_decimal_mark_error",
    "match_decimal_mark",
    "parse_numbers",
    "split_list",
    "to_arrow_strings",
]
