"""Dates that name their month, rewritten as numeric dates."""

from functools import cache
from typing import Any

lazy import dateparser
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from gssl_graph.feature_extraction.text_column import LETTER, extract_groups, to_arrow_strings

# Croatian is absent, because its month names denote other months in Czech and Polish.
_LANGUAGES = ["en", "de", "fr", "es", "pt", "it", "nl", "sv", "da", "nb", "pl", "cs", "tr", "ru"]
_WEEKDAY = rf"(?:{LETTER}{{2,12}}\.?,?\s)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|o|\.)?"
_MONTH = rf"(?P<month>{LETTER}{{3,12}})\.?"
_SEPARATOR = r",?(?:\s(?:of|de)\s|[\s/-]*)"
_YEAR = r"(?P<year>\d{4})"
_PATTERNS = (
    rf"^{_WEEKDAY}{_DAY}{_SEPARATOR}{_MONTH}{_SEPARATOR}{_YEAR}$",
    rf"^{_WEEKDAY}{_MONTH}{_SEPARATOR}{_DAY},?[\s/-]+{_YEAR}$",
    rf"^(?P<day>){_MONTH}{_SEPARATOR}{_YEAR}$",
    rf"^{_YEAR}[\s/-]{_MONTH}[\s/-]?(?P<day>\d?\d?)$",
    rf"^{_DAY}[\s/-]{_MONTH}[\s/-](?P<year>\d\d)$",
)
# Strings such as "Alien 1979" have the same shape, but have many different words.
_MAX_WORD_COUNT, _MIN_MATCH_FRACTION = 64, 0.05


def replace_month_names(texts: Any) -> Any:
    """Rewrite each of the Arrow strings `texts` that is such a date as year/month/day."""
    for pattern in _PATTERNS:
        groups = extract_groups(texts, pattern)
        words = groups["month"].drop_null()
        distinct_words = words.unique()
        if len(words) <= _MIN_MATCH_FRACTION * len(texts) or len(distinct_words) > _MAX_WORD_COUNT:
            continue
        month_numbers = to_arrow_strings(map(_parse_month_name, distinct_words.to_pylist()))
        months = month_numbers.take(pc.index_in(groups["month"], distinct_words))
        days = pc.replace_substring_regex(groups["day"], "^$", "1")
        # Two-digit years lie between 1969 and 2068, as POSIX specifies.
        years = pc.replace_substring_regex(groups["year"], r"^(69|[7-9]\d)$", r"19\1")
        years = pc.replace_substring_regex(years, r"^(\d\d)$", r"20\1")
        dates = pc.binary_join_element_wise(years, months, days, pa.scalar("/", texts.type))
        texts = pc.coalesce(dates, texts)
    return texts


@cache
def _parse_month_name(word: str) -> int | None:
    settings = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    parsed = dateparser.parse(f"15 {word} 2000", languages=_LANGUAGES, settings=settings)
    return None if parsed is None else int(parsed.month)
