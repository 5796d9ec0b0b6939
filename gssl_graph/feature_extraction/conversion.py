"""Text converted to plain Python values, for consumers that need numbers and not features."""

from typing import Any

import numpy as np

from gssl_graph.feature_extraction.columns import TypedColumn, to_python_values
from gssl_graph.feature_extraction.list_inference import infer_list_type
from gssl_graph.feature_extraction.text_inference import parse_text_values
from gssl_graph.feature_extraction.types import FeatureType, ParseOptions
from gssl_graph.graph import Column


def convert_text_values(name: str, values: Any, options: ParseOptions) -> Column:
    """`values`, with each text that is a number, a boolean or a list replaced by that value."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values
    originals = to_python_values(values)
    if not any(map(_contains_text, originals)):
        return originals
    column = TypedColumn.from_values(name, range(len(originals)), originals, options.missing)
    text_type = parse_text_values(column, options, FeatureType()).text_type
    if column.lists is not None:
        infer_list_type(column, options, FeatureType())
    if text_type not in (None, "number", "boolean", "list") or column.numbers_by_unit:
        return originals
    converted = column.lists or [None] * len(originals)
    if column.numbers is not None:
        to_scalar = bool if column.is_boolean else float
        for row in np.flatnonzero(~np.isnan(column.numbers)).tolist():
            converted[row] = to_scalar(column.numbers[row])
    is_unparsed = (
        np.zeros(len(originals), bool) if column.texts is None else column.texts.codes >= 0
    )
    return [
        parsed if _contains_text(original) and not is_unparsed_row else original
        for original, parsed, is_unparsed_row in zip(originals, converted, is_unparsed, strict=True)
    ]


def _contains_text(value: object) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, str)
