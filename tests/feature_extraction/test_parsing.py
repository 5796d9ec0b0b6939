"""Text parses to its typed value, or raises an error that names the disambiguating setting."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import gssl_graph as gssl
from gssl_graph.feature_extraction.properties import encode_property, parse_property
from gssl_graph.feature_extraction.types import ParseOptions

TIMESTAMPS = [datetime(1995 + i, 1 + i % 12, 1 + 3 * i % 28, i % 24, 7 * i % 60) for i in range(30)]
AMOUNTS = [round(37.25 * i**3 - 500, 2) for i in range(30)]


def parse_values(values, declared_type=None, **options):
    raw = gssl.RawColumn(values)
    return parse_property("x", range(len(values)), raw, ParseOptions(**options), declared_type)


def encode_values(values, declared_type=None, **options):
    return list(encode_property(*parse_values(values, declared_type, **options)))


def get_feature_types(values, declared_type=None, **options):
    return {block.feature_type for block in encode_values(values, declared_type, **options)}


def assert_same_features(actual, expected):
    assert [(block.name, block.feature_type) for block in actual] == [
        (block.name, block.feature_type) for block in expected
    ]
    assert actual
    for actual_block, expected_block in zip(actual, expected, strict=True):
        if actual_block.numeric_values is None:
            assert list(map(str, actual_block.terms)) == list(map(str, expected_block.terms))
            np.testing.assert_array_equal(
                actual_block.counts.toarray(), expected_block.counts.toarray()
            )
        else:
            np.testing.assert_allclose(
                actual_block.numeric_values, expected_block.numeric_values, rtol=1e-12
            )


@pytest.mark.parametrize(
    "date_format",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%Y-%m-%dZ", "%Y-%b-%d"),
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y", "%d%m%Y"),
        *("%B %d, %Y", "%b %d %Y", "%d %B %Y", "%d. %B %Y", "%A, %B %dth, %Y", "%d-%b-%y"),
        *("%d%b%Y", "%Y_%m_%d"),
        "%G-W%V-%u",
    ],
)
def test_date_text_equals_date_objects(date_format):
    texts = [timestamp.strftime(date_format) for timestamp in TIMESTAMPS]
    assert_same_features(
        encode_values(texts), encode_values([timestamp.date() for timestamp in TIMESTAMPS])
    )


@pytest.mark.parametrize(
    ("date_format", "offset_hours"),
    [
        ("%Y-%m-%dT%H:%M:%S", 0),
        ("%Y-%m-%d %H:%M", 0),
        ("%Y-%m-%d %H:%M:%S.%f UTC", 0),
        ("%Y-%m-%dT%H:%M:%SZ", 0),
        ("%Y%m%dT%H%M%SZ", 0),
        ("%Y%m%d %H:%M:%S", 0),
        ("%Y:%m:%d %H:%M:%S", 0),
        ("%d%m%Y%H%M%S", 0),
        ("%Y-%m-%dT%H:%M+01:00[Europe/Paris]", 1),
        ("%Y-%m-%d %H:%M:%S-05", -5),
        ("%Y-%m-%d %H:%M:%S +0000 UTC", 0),
        ("%m/%d/%Y %I:%M %p", 0),
        ("%B %d, %Y at %I:%M%p", 0),
        ("%a, %d %b %Y %H:%M:%S GMT", 0),
        ("%a %b %d %H:%M:%S +0530 %Y", 5.5),
        ("%a %b %d %Y %H:%M:%S GMT+0200 (Central European Summer Time)", 2),
        ("%d/%b/%Y:%H:%M:%S -0700", -7),
    ],
)
def test_timestamp_text_equals_datetime_objects(date_format, offset_hours):
    zone = timezone(timedelta(hours=offset_hours))
    texts = [timestamp.strftime(date_format) for timestamp in TIMESTAMPS]
    expected = [timestamp.replace(tzinfo=zone) for timestamp in TIMESTAMPS]
    assert_same_features(encode_values(texts), encode_values(expected))
    assert parse_values(texts)[0].timestamps.utc_seconds.tolist() == [
        timestamp.timestamp() for timestamp in expected
    ]


def test_non_english_month_names_are_parsed():
    expected = encode_values([date(2021, 3, 1), date(1999, 2, 25), date(2005, 12, 3)])
    for texts in (
        ["1er mars 2021", "25 février 1999", "samedi 3 décembre 2005"],
        ["1. März 2021", "25. Feb. 1999", "Sa, 3. Dezember 2005"],
        ["1 de marzo de 2021", "25 de febrero de 1999", "3-dic-05"],
    ):
        assert_same_features(encode_values(texts), expected)


def test_every_date_type_gives_the_same_features():
    expected = encode_values(TIMESTAMPS)
    array = np.array(TIMESTAMPS, "M8[ns]")
    for values in (
        array,
        list(array),
        pd.Series(TIMESTAMPS),
        [timestamp.replace(tzinfo=UTC) for timestamp in TIMESTAMPS],
    ):
        assert_same_features(encode_values(values), expected)
    assert {"month 1", "weekday 7", "hour 0"} <= set(map(str, expected[1].terms))


def test_calendar_terms_match_the_standard_library():
    _, calendar = encode_values(TIMESTAMPS * 2)
    for row, timestamp in enumerate(TIMESTAMPS):
        terms = {str(calendar.terms[column]) for column in calendar.counts[[row]].indices}
        expected = (
            f"month {timestamp.month}",
            f"weekday {timestamp.isoweekday()}",
            f"hour {timestamp.hour}",
        )
        assert terms == set(expected)


def test_dates_outside_datetime_range_are_parsed():
    texts = ["-0044-03-15", "0000-01-01", "+12000-01-01T00:00:00Z", "2020-03", "0099-12-31"]
    expected = np.array(["-0044-03-15", "0000", "12000", "2020-03", "0099-12-31"], "M8[D]")
    assert parse_values(texts)[0].timestamps.days.tolist() == expected.astype(int).tolist()
    assert_same_features(encode_values(texts), encode_values(list(expected)))


@pytest.mark.parametrize(
    "outlier", ["NULL", "NaT", r"\N", "0000-00-00", "n/a", "TBD", "2021-02-30"]
)
@pytest.mark.parametrize(
    "values",
    [
        TIMESTAMPS,
        list(map(str, TIMESTAMPS)),
        AMOUNTS,
        list(map(str, AMOUNTS)),
        ["[0.5, 1]", "[1, 0]"] * 9,
    ],
    ids=["dates", "date text", "numbers", "number text", "vector text"],
)
def test_unparseable_outlier_is_encoded_as_missing(values, outlier):
    assert_same_features(encode_values([outlier, *values]), encode_values([None, *values]))


def test_repeated_outliers_among_numbers_are_encoded_as_category():
    category, number = encode_values([*map(str, AMOUNTS), "<5", "<5", "n/a", "n/a"])
    assert (category.feature_type, category.terms.to_pylist()) == ("category", ["<5"])
    np.testing.assert_array_equal(number.numeric_values[:, 0], AMOUNTS + [np.nan] * 4)


def test_ambiguous_date_requires_date_order():
    texts = ["03/04/2021", "01/02/2020", "05/05/2019"]
    with pytest.raises(
        gssl.InputError, match=r"'03/04/2021'.*date_order='dmy' or date_order='mdy'"
    ):
        parse_values(texts)
    day_first = [date(2021, 4, 3), date(2020, 2, 1), date(2019, 5, 5)]
    assert_same_features(encode_values(texts, date_order="dmy"), encode_values(day_first))
    month_first = [value.replace(month=value.day, day=value.month) for value in day_first]
    assert_same_features(encode_values(texts, date_order="mdy"), encode_values(month_first))
    with pytest.raises(gssl.InputError, match="date_order"):
        parse_values(["27/07/2021", "07/27/2021"])


def swap_decimal_marks(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "format_amount",
    [
        "{:.2f}".format,
        "{:,.2f}".format,
        "${:,.2f}".format,
        "USD {:,.2f}".format,
        "{:.2f} kg".format,
        "Rs. {:.2f}".format,
        lambda amount: f"{abs(amount):.2f}{'-' if amount < 0 else ''}",
        "{:.12e}".format,
        lambda amount: f"{100 * amount:.1f}%",
        lambda amount: f"{amount / 1000:.5f}k",
        lambda amount: f"{amount:,.2f}".replace(",", " "),
        lambda amount: f"CHF {amount:,.2f}".replace(",", "'").replace("-", "−"),
        lambda amount: swap_decimal_marks(f"{amount:,.2f} €"),
        lambda amount: f"{amount:,.2f}".replace(",", "\N{NARROW NO-BREAK SPACE}").replace(".", ","),
        lambda amount: f"(${-amount:,.2f})" if amount < 0 else f"${amount:,.2f}",
    ],
)
def test_amount_text_equals_numbers(format_amount):
    assert_same_features(encode_values(list(map(format_amount, AMOUNTS))), encode_values(AMOUNTS))


def test_infinite_values_are_clipped_to_finite_range():
    expected = encode_values([1.0, 5.0, 5.0, 1.0])
    assert_same_features(encode_values([1.0, 5.0, np.inf, -np.inf]), expected)
    assert_same_features(encode_values(["1", "5", "Infinity", "-inf"]), expected)
    assert_same_features(
        encode_values([[0.5, np.inf], [1, 2], [2, 3]]), encode_values([[0.5, 3], [1, 2], [2, 3]])
    )


def test_full_width_digits_are_parsed():
    assert_same_features(encode_values(["１２３４．５", "7", "8"]), encode_values([1234.5, 7, 8]))
    assert_same_features(
        encode_values(["２０２１／０９／２５", "2020/01/02"]),
        encode_values(["2021-09-25", "2020-01-02"]),
    )


def test_integers_with_digit_grouping_are_parsed():
    for texts in (["1 234", "950", "12 345 678"], ["$1,234", "$950", "$12,345,678"]):
        assert parse_values(texts)[0].numbers.tolist() == [1234, 950, 12345678]
    assert parse_values(["$1,234", "$950"])[0].numbers.tolist() == [1234, 950]
    assert parse_values(["₹1,23,456", "₹950"])[0].numbers.tolist() == [123456, 950]


@pytest.mark.parametrize(("text", "decimal"), [("1,250", ","), ("1.250 €", ".")])
def test_ambiguous_number_requires_decimal(text, decimal):
    with pytest.raises(gssl.InputError, match=rf"'{text}'.*decimal=',' or decimal='\.'"):
        parse_values([text, "950"])
    assert parse_values([text, "950"], decimal=decimal)[0].numbers.tolist() == [1.25, 950]
    assert parse_values([text, "950"], decimal=swap_decimal_marks(decimal))[0].numbers.tolist() == [
        1250,
        950,
    ]


def test_decimal_is_optional_if_it_only_scales_the_column():
    assert parse_values(["50,000", "120,500", "0"])[0].numbers.tolist() == [50_000, 120_500, 0]


def test_amounts_in_different_units_get_separate_blocks():
    grams, kilograms = encode_values(["5 kg", "500 g", "7 kg", "20 g"])
    np.testing.assert_array_equal(grams.numeric_values[:, 0], [np.nan, 500, np.nan, 20])
    np.testing.assert_array_equal(kilograms.numeric_values[:, 0], [5, np.nan, 7, np.nan])


def test_duration_text_equals_timedeltas():
    durations = [timedelta(hours=7 * i, seconds=i) for i in range(20)]
    for convert in (
        str,
        lambda duration: str(pd.Timedelta(duration)),
        lambda duration: pd.Timedelta(duration).isoformat(),
    ):
        assert_same_features(encode_values(list(map(convert, durations))), encode_values(durations))


VECTORS = np.random.default_rng(0).integers(-8, 8, (20, 4)) / 4


@pytest.mark.parametrize(
    "format_vector",
    [
        str,
        repr,
        lambda row: str(row.tolist()),
        lambda row: str(tuple(row.tolist())),
        lambda row: str(list(row.astype(np.float32))),
        lambda row: repr(row.astype(np.float32)),
        lambda row: f"tensor([{row.tolist()}])",
        lambda row: ",".join(map(str, row)),
        lambda row: ";".join(map(str, row)),
        lambda row: " ".join(map(str, row)),
        lambda row: "{" + ",".join(map(str, row)) + "}",
        lambda row: list(map(str, row)),
    ],
)
def test_printed_vectors_equal_arrays(format_vector):
    assert_same_features(
        encode_values([*map(format_vector, VECTORS), "nan"]), encode_values([*VECTORS, np.nan])
    )


@pytest.mark.parametrize("separator", [",", " ", "|"])
def test_printed_one_hot_vectors_equal_lists(separator):
    rows = np.eye(3, dtype=int)[np.arange(9) % 3].tolist()
    assert_same_features(
        encode_values([separator.join(map(str, row)) for row in rows]), encode_values(rows)
    )


def test_truncated_array_is_rejected():
    texts = [str(np.arange(2000) / (i + 1)) for i in range(5)]
    with pytest.raises(gssl.InputError, match=r"truncated with '\.\.\.'.*'ignore'"):
        parse_values(texts)


@pytest.mark.parametrize(
    "format_tags",
    [
        str,
        lambda tags: str(np.array(tags)),
        lambda tags: str(set(tags)),
        lambda tags: str(tuple(tags)),
    ]
    + [
        lambda tags, brackets=brackets: brackets[0] + ", ".join(tags) + brackets[1]
        for brackets in ("[]", "{}")
    ],
)
def test_printed_tags_equal_lists(format_tags):
    lists = [["red", "dark blue"], ["red"], ["green", "dark blue", "red"], ["green"]]
    assert_same_features(encode_values(list(map(format_tags, lists))), encode_values(lists))


def test_digit_strings_in_lists_of_one_length_are_also_tags():
    assert get_feature_types([["12", "7"], ["7", "30"], ["30", "12"]]) == {"tags", "vector"}


def test_separated_ids_are_tags():
    lists = [[12, 310, 88], [310, 7, 12], [88, 7, 5]]
    texts = ["|".join(map(str, ids)) for ids in lists]
    assert_same_features(encode_values(texts), encode_values(list(map(set, lists))))


@pytest.mark.parametrize("upper_bound", [3, 10**6])
@pytest.mark.parametrize("scale", [1, 0.37])
def test_single_vector_of_wrong_length_is_rejected(upper_bound, scale):
    rows = (scale * np.random.default_rng(0).integers(upper_bound, size=(200, 8))).tolist()
    rows[5].pop()
    with pytest.raises(gssl.InputError, match=r"node 5 has 7 numbers.*feature_types"):
        encode_values(rows)
    assert get_feature_types([[1, 2, 3]] * 99 + [[1, 4]] * 2, "tags") == {"tags"}


def test_lists_of_ids_with_many_lengths_are_tags():
    random = np.random.default_rng(0)
    lists = [random.choice(50, random.integers(1, 4), replace=False).tolist() for _ in range(99)]
    assert get_feature_types(lists) == {"tags"}
    assert get_feature_types([[i % 7] for i in range(99)] + [[1, 2]]) == {"tags"}


@pytest.mark.parametrize("scale", [1, 0.37])
def test_each_vector_length_has_its_own_columns(scale):
    random = np.random.default_rng(0)
    rows = [(scale * random.integers(99, size=8 if i % 2 else 5)).tolist() for i in range(40)]
    matrix = np.hstack([block.numeric_values for block in encode_values(rows)])
    np.testing.assert_array_equal(matrix[::2, :5], rows[::2])
    np.testing.assert_array_equal(matrix[1::2, 5:], rows[1::2])
    assert np.isnan(matrix[::2, 5:]).all()


def test_multiple_values_reduce_to_earliest_date_or_mean():
    dates = [timestamp.date() for timestamp in TIMESTAMPS]
    for convert in (lambda value: value, str):
        values = [{convert(dates[0]), convert(date(2030, 1, 1))}, *map(convert, dates[1:])]
        assert_same_features(encode_values(values), encode_values(dates))
    assert_same_features(encode_values([{1, 3}, 5, 6]), encode_values([2, 5, 6]))


@pytest.mark.parametrize(
    ("values", "expected_type"),
    [
        (["007", "07", "7"] * 4, "category"),
        ([f"{i:05}" for i in range(9000, 12000, 100)] * 2, "category"),
        (["095", *map(str, range(100, 300))], "number"),
        (["NA", "FR", "DE"] * 4, "category"),
        (["May", "June", "April"] * 4, "category"),
        ([f"1.{i}.{i % 3}" for i in range(12)] * 2, "category"),
        ([f"{i} Main Street" for i in range(30)], "text"),
        ([f"555 012 {1000 + i}" for i in range(30)], "text"),
        ([f'{{"size": {i}, "shape": "round"}}' for i in range(30)], "text"),
        ([f"[Study {i} of the liver in aged mice]" for i in range(30)], "text"),
        ([f"+1 555 {200 + i} {1000 + i}" for i in range(30)], "text"),
        ([f"({i},{i % 7})" for i in range(30)], "vector"),
        ([f"Summer {1990 + i % 9}" for i in range(30)], "category"),
        (["TRUE", "false", "NULL"], "boolean"),
        ([f"20-{40 + i}-{10 + i}" for i in range(15)] * 2, "category"),
        ([f'[["a", {i}], ["b", 1]]' for i in range(30)], "text"),
        (["[a, b, ...]", "[c, d, ...]"] * 4, "tags"),
        ([",".join(str(101 + i * j % 23) for j in range(1, 2 + i % 3)) for i in range(69)], "tags"),
        ([f"{10 + i},{10 + 7 * i % 90}" for i in range(30)], "number"),
    ],
)
def test_inference_returns_expected_type(values, expected_type):
    assert get_feature_types(values) == {expected_type}


@pytest.mark.parametrize("template", ["{}MB", "{:,} sq ft", "{:,}円", "${:,}/mo", "~{}"])
def test_numbers_with_units_or_prefixes_equal_numbers(template):
    numbers = list(range(500, 2000, 50))
    assert_same_features(encode_values(list(map(template.format, numbers))), encode_values(numbers))


@pytest.mark.parametrize("template", ["{year}-Q{quarter}", "Q{quarter} {year}"])
def test_a_quarter_equals_its_first_day(template):
    quarters = [(2000 + i // 4, 1 + i % 4) for i in range(12)]
    texts = [template.format(year=year, quarter=quarter) for year, quarter in quarters]
    expected = [date(year, 3 * quarter - 2, 1) for year, quarter in quarters]
    assert_same_features(encode_values(texts), encode_values(expected))


@pytest.mark.parametrize("convert", [list, str])
def test_a_list_of_text_among_vectors_is_a_missing_value(convert):
    vectors = [[amount, 0.5 + amount / 3] for amount in AMOUNTS]
    assert_same_features(
        encode_values([*map(convert, [["error"], *vectors])]), encode_values([None, *vectors])
    )


def test_many_unparsed_strings_among_numbers_are_encoded_as_text():
    values = [*(f"{i}.5" for i in range(60)), *(f"refund {i}" for i in range(40))]
    assert get_feature_types(values) == {"number", "text"}


def test_id_lists_of_two_lengths_are_also_tags():
    values = [[(i + 3 * j) % 20 for j in range(2 + 3 * (i % 2))] for i in range(30)]
    assert get_feature_types(values) == {"tags", "vector"}


def test_declared_types_replace_inference():
    assert get_feature_types([75001, 10115] * 2, "category") == {"category"}
    assert get_feature_types(["007", "07", "8"], "number") == {"number"}
    assert get_feature_types(["a b", "a c"] * 2, "text") == {"text"}
    assert_same_features(
        encode_values(["a;b", "b", "a"], "tags"), encode_values([["a", "b"], ["b"], ["a"]])
    )
    days = [date(2021, 9, 27), date(2020, 1, 1)]
    assert_same_features(encode_values([20210927, 2020], "date"), encode_values(days))
    with pytest.raises(gssl.InputError, match=r"node 1 has 'soon'.*missing='soon'"):
        parse_values(["2021-01-01", "soon"], "date")


@pytest.mark.parametrize("words", [("C++", "C#", "C"), ("A+", "A-", "B"), ("$5", "€5", "5%")])
def test_symbols_distinguish_words(words):
    counts = encode_values([f"we need {word} today" for word in words * 2], "text")[
        0
    ].counts.toarray()
    assert len(np.unique(counts, axis=0)) == 3
