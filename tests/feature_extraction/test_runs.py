"""End-to-end runs on two classes with random edges: an accuracy of 50% means an unused feature."""

import json
import uuid
from datetime import date, timedelta
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gssl_graph as gssl
from gssl_graph.cli import main
from gssl_graph.loading import load_problem
from gssl_graph.methods.auto.principal_components import compute_principal_components
from hosts import GraphSpec

NODE_COUNT = 300
RNG = np.random.default_rng(0)
Y_TRUE = RNG.permutation(NODE_COUNT) % 2
LABELS = {node: "AB"[Y_TRUE[node]] for node in range(0, NODE_COUNT, 3)}
EDGES = pd.DataFrame(nx.random_regular_graph(4, NODE_COUNT, 0).edges, columns=["source", "target"])
NUMBERS = 100 + 450 * Y_TRUE + RNG.integers(400, size=NODE_COUNT)
DATES = [date(2015, 1, 1) + timedelta(3 * number) for number in NUMBERS.tolist()]
RANKS = 1 + np.argsort(np.argsort(NUMBERS))


def make_graph(**columns):
    graph = nx.empty_graph(NODE_COUNT)
    graph.add_edges_from(EDGES.to_numpy().tolist())
    for name, values in columns.items():
        values = values.tolist() if isinstance(values, np.ndarray) else values
        nx.set_node_attributes(graph, {n: v for n, v in enumerate(values) if v is not None}, name)
    return graph


def classify_columns(labels=LABELS, **columns):
    return gssl.classify(make_graph(**columns), labels, features=True)


def get_feature_types(result):
    return result.info.learned.properties


def compute_accuracy(result, to_key=int):
    targets = set(range(NODE_COUNT)) - set(LABELS)
    return np.mean([result.labels[to_key(node)] == "AB"[Y_TRUE[node]] for node in targets])


TEXT_COLUMNS = {
    "price": ["n/a", *(f"${3.5 * number:,.2f}" for number in NUMBERS[1:])],
    "ratio": [f"{number / 7:.2f}" for number in NUMBERS],
    "born": ["NULL", *(day.strftime("%B %d, %Y") for day in DATES[1:])],
    "vector": [str([number / 8, 0.5 + i % 3]) for i, number in enumerate(NUMBERS.tolist())],
}
EXPECTED_TYPES = {"price": "number", "ratio": "number", "born": "date", "vector": "vector"}


def test_every_graph_source_infers_same_types_from_text(store_graph):
    records = {str(n): {k: v[n] for k, v in TEXT_COLUMNS.items()} for n in range(NODE_COUNT)}
    labels = {str(node): label for node, label in LABELS.items()}
    source = store_graph(GraphSpec(EDGES.astype(str).to_numpy().tolist(), labels, extra=records))
    result = source.classify_nodes(method="auto", features=list(TEXT_COLUMNS))
    assert get_feature_types(result) == EXPECTED_TYPES
    assert compute_accuracy(result, lambda node: source.get_node_id(str(node))) > 0.95


def test_tables_and_frames_infer_same_types_from_text(tmp_path):
    frame = pd.DataFrame(TEXT_COLUMNS).rename_axis("id")
    frame.to_csv(path := tmp_path / "nodes.csv")
    expected = classify_columns(**TEXT_COLUMNS)
    assert get_feature_types(expected) == EXPECTED_TYPES
    for result in (
        gssl.classify(make_graph(), LABELS, features=frame[sorted(frame)]),
        gssl.classify(EDGES, LABELS, nodes=frame, features=True),
        gssl.classify(EDGES, {str(n): c for n, c in LABELS.items()}, nodes=path, features=True),
    ):
        assert get_feature_types(result) == EXPECTED_TYPES
        np.testing.assert_allclose(result.probabilities, expected.probabilities, atol=1e-4)


def test_knn_reads_printed_vectors():
    graph = make_graph(
        text=TEXT_COLUMNS["vector"], lists=[*map(json.loads, TEXT_COLUMNS["vector"])]
    )
    actual, expected = (
        gssl.classify(graph, LABELS, knn=k, method="pgp") for k in ("text", "lists")
    )
    np.testing.assert_array_equal(actual.probabilities, expected.probabilities)


@pytest.mark.parametrize(
    "source", ["features", "nodes", "pandas parquet", "arrow parquet", "Graph"]
)
@pytest.mark.parametrize("code_type", [int, str])
def test_a_declared_category_is_not_a_number(source, code_type, tmp_path):
    codes = [code_type(10_000 + 2 * (node % 20) + k) for node, k in enumerate(Y_TRUE.tolist())]
    frame = pd.DataFrame({"id": range(NODE_COUNT), "postcode": pd.Categorical(codes)})
    path = tmp_path / "nodes.parquet"
    if source == "features":
        result = gssl.classify(make_graph(), LABELS, features=frame)
    elif source == "Graph":
        columns = {"postcode": frame["postcode"]}
        graph = gssl.Graph(range(NODE_COUNT), EDGES["source"], EDGES["target"], columns=columns)
        result = gssl.classify(graph, LABELS, features=True)
    else:
        frame.to_parquet(path)
        if source == "arrow parquet":
            dictionary = pa.array(codes).dictionary_encode()
            pq.write_table(pa.table({"id": range(NODE_COUNT), "postcode": dictionary}), path)
        graph = gssl.read(EDGES, nodes=frame if source == "nodes" else path)
        labels = {type(graph.nodes[0])(node): label for node, label in LABELS.items()}
        result = gssl.classify(graph, labels, features=True)
    assert get_feature_types(result) == {"postcode": "category"}


def test_rdf_date_types_are_inferred_as_dates(tmp_path):
    lines = ["@prefix : <http://x.org/> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> ."]
    lines += [f":{source} :link :{target} ." for source, target in EDGES.to_numpy()]
    lines += [f':{node} :topic "{label}" .' for node, label in LABELS.items()]
    for node, number in enumerate(NUMBERS.tolist()):
        second_date = f', "{DATES[node] + timedelta(1)}"^^xsd:date' if node % 4 == 0 else ""
        lines.append(
            f':{node} :year "{number - 300:0{4 + (number < 300)}}"^^xsd:gYear; '
            f':founded "{number - 1000:05}-03-15"^^xsd:date; '
            f':month "{DATES[node]:%Y-%m}"^^xsd:gYearMonth; '
            f':born "{DATES[node]}"^^xsd:date{second_date} .'
        )
    (path := tmp_path / "graph.ttl").write_text("\n".join(lines))
    for name in ("year", "founded", "month", "born"):
        result = gssl.classify(path, "topic", features=name)
        assert get_feature_types(result) == {name: "date"}
        assert compute_accuracy(result, "http://x.org/{}".format) > 0.95


INFORMATIVE_COLUMNS = {
    "row_count": (1000 * NUMBERS + np.arange(NODE_COUNT), "number"),
    "key_size": (1000 * NUMBERS + np.arange(NODE_COUNT), "number"),
    "sales_rank": (RANKS, "number"),
    "created": (16 * 10**17 + 10**13 * RANKS, "number"),
    "items": ([f"{12 + k}|{310 + n}|{880 + n % 9}" for n, k in enumerate(Y_TRUE)], "tags"),
    "url": ([f"https://x.org/{['news', 'shop'][k]}/{n}" for n, k in enumerate(Y_TRUE)], "text"),
    "day": ([day.strftime("%d/%m/%Y") for day in DATES], "date"),
    "cost": ([f"${number + node / 1000:.3f}" for node, number in enumerate(NUMBERS)], "number"),
}


@pytest.mark.parametrize("name", INFORMATIVE_COLUMNS)
def test_informative_property_is_not_excluded_as_id(name):
    values, expected_type = INFORMATIVE_COLUMNS[name]
    result = classify_columns(**{name: values})
    assert get_feature_types(result) == {name: expected_type}
    assert compute_accuracy(result) > 0.95
    few_labels = dict(list(LABELS.items())[:8])
    assert get_feature_types(classify_columns(few_labels, **{name: values})) == {
        name: expected_type
    }


def test_keys_and_uninformative_identifiers_are_excluded():
    rng = np.random.default_rng(1)
    columns = {
        "key_copy": [str(node) for node in range(NODE_COUNT)],
        "serial": 5000 + 10 * rng.permutation(NODE_COUNT),
        "paper_id": rng.choice(10**9, NODE_COUNT, replace=False),
        "token": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(NODE_COUNT)],
        # The labeled rows come first, sorted by class.
        "line": np.argsort(np.argsort([LABELS.get(n, "C") for n in range(NODE_COUNT)])),
    }
    assert get_feature_types(classify_columns(**columns)) == dict.fromkeys(
        columns, "left out: an id"
    )


def test_time_step_is_not_excluded_as_id():
    assert get_feature_types(classify_columns(time=list(range(NODE_COUNT)))) == {"time": "number"}


def test_a_high_cardinality_category_gets_no_principal_axes():
    """Averaging 48 axes over the edges would take several times the memory of the whole run."""
    node_count = 40_000
    columns = {
        "session": [f"s{node // 2}" for node in range(node_count)],
        "x": np.arange(node_count) % 7,
    }
    graph = gssl.Graph(range(node_count), [0], [1], columns=columns)
    for features, axis_count in ((["session"], 0), (["session", "x"], 1)):
        attributed_graph = load_problem(
            graph, gssl.Settings({0: "A", 2: "B"}, features=features)
        ).attributed_graph
        assert compute_principal_components(attributed_graph).values.shape == (
            node_count,
            axis_count,
        )


@pytest.mark.parametrize(("label_count", "is_included"), [(6, True), (100, False)])
def test_flag_is_excluded_as_label_copy_only_if_match_is_significant(label_count, is_included):
    flags = [("no", "yes")[k] for k in Y_TRUE]
    result = classify_columns(dict(enumerate(flags[:label_count])), flag=flags)
    assert (get_feature_types(result)["flag"] == "category") == is_included


def test_flag_that_matches_few_labels_is_included():
    def classify_flag(label_count, flags):
        return classify_columns(dict(enumerate(Y_TRUE[:label_count].tolist())), flag=flags)

    assert get_feature_types(classify_flag(6, Y_TRUE)) == {"flag": "number"}
    for result in (classify_flag(6, Y_TRUE[:6]), classify_flag(100, Y_TRUE)):
        assert get_feature_types(result) == {"flag": "left out: a copy of the label"}


@pytest.mark.parametrize(
    "make_value",
    [
        lambda node: "tor",
        lambda node: True,
        lambda node: ["tor"],
        lambda node: node % 7 / 3,
        lambda node: f"exit relay {node}",
        lambda node: np.random.default_rng(node).normal(size=40).tolist(),
    ],
    ids=["category", "boolean", "tags", "number", "text", "vector"],
)
def test_missing_value_indicator_predicts_class(make_value):
    result = classify_columns(via=[make_value(n) if k else None for n, k in enumerate(Y_TRUE)])
    assert compute_accuracy(result) > 0.97


def test_cpp_and_c_sharp_are_distinct_tokens():
    skills = [f"senior {['C++', 'C#'][k]} developer number {n}" for n, k in enumerate(Y_TRUE)]
    assert compute_accuracy(classify_columns(skills=skills)) > 0.97


def test_each_node_type_may_have_its_own_vector_length():
    rng = np.random.default_rng(0)
    vectors = [(k + rng.normal(0, 0.3, 8 if n % 2 else 5)).tolist() for n, k in enumerate(Y_TRUE)]
    result = classify_columns(embedding=vectors)
    assert get_feature_types(result) == {"embedding": "vector"}
    assert compute_accuracy(result) > 0.97


def test_all_features_rejects_ambiguous_values_unless_ignored():
    graph = make_graph(day=[f"0{1 + k}/0{3 + n % 5}/2021" for n, k in enumerate(Y_TRUE)], x=NUMBERS)
    with pytest.raises(gssl.InputError, match="date_order"):
        gssl.classify(graph, LABELS, features=True)
    result = gssl.classify(graph, LABELS, features=True, feature_types={"day": "ignore"})
    assert get_feature_types(result) == {"day": "left out: ignored on request", "x": "number"}
    with pytest.raises(gssl.InputError, match=r"'dya'\. Did you mean 'day'"):
        gssl.classify(graph, LABELS, features=True, feature_types={"dya": "ignore"})
    with pytest.raises(gssl.InputError, match="one of number, date"):
        gssl.classify(graph, LABELS, features=True, feature_types={"day": "dates"})


def test_command_accepts_parsing_flags(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    EDGES.to_csv("edges.csv", index=False)
    columns = {"day": [f"0{1 + k}/03/2021" for k in Y_TRUE], "size": [f"1,25{k}" for k in Y_TRUE]}
    frame = pd.DataFrame(
        {**columns, "zip": 10_000 + Y_TRUE, "label": pd.Series(LABELS)}, range(300)
    )
    frame.to_csv("nodes.csv", index_label="id")
    command = "classify edges.csv --nodes nodes.csv --label label --all-features --json"
    assert main(command.split()) != 0
    assert "--date-order dmy or --date-order mdy" in capsys.readouterr().err
    assert main(f"{command} --date-order dmy --decimal , --feature-type zip=category".split()) == 0
    feature_types = json.loads(capsys.readouterr().out)["properties"]
    assert feature_types == {"day": "date", "size": "number", "zip": "category"}


@pytest.mark.parametrize("key_name", ["id", "node_id", "paperId"])
@pytest.mark.parametrize("reset_index", [True, False])
def test_a_frame_is_joined_by_its_id_column(key_name, reset_index):
    frame = pd.DataFrame({key_name: range(NODE_COUNT), "x": NUMBERS}).sample(frac=1, random_state=0)
    frame = frame.reset_index(drop=True)
    if not reset_index:
        frame = frame.sample(frac=1, random_state=1)
    expected = gssl.classify(make_graph(), LABELS, features=NUMBERS)
    actual = gssl.classify(make_graph(), LABELS, features=frame)
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-6)


def test_frame_with_ambiguous_key_is_rejected():
    frame = pd.DataFrame({"paper": RANKS - 1, "x": NUMBERS})
    with pytest.raises(gssl.InputError, match=r"set_index\('paper'\).*rename_axis"):
        gssl.classify(make_graph(), LABELS, features=frame)
    result = gssl.classify(make_graph(), LABELS, features=frame.rename_axis("node"))
    assert compute_accuracy(result) > 0.95
    with pytest.raises(gssl.InputError, match="2 rows for node 0"):
        gssl.classify(make_graph(), LABELS, features=pd.DataFrame({"x": [1, 2]}, [0, 0]))


@pytest.mark.parametrize("container", [dict, pd.Series])
@pytest.mark.parametrize(
    "values",
    [[["a", "bc"[k]] for k in Y_TRUE], DATES, ["xy"[k] for k in Y_TRUE]],
    ids=lambda v: str(v[0]),
)
def test_a_mapping_is_read_as_the_same_property(container, values):
    actual = gssl.classify(make_graph(), LABELS, features=container(dict(enumerate(values))))
    expected = classify_columns(features=values)
    assert get_feature_types(actual) == get_feature_types(expected)
    np.testing.assert_array_equal(actual.probabilities, expected.probabilities)


@pytest.mark.parametrize(
    ("values", "new_value"),
    [
        ([str(day) for day in DATES], "unknown"),
        ([str(day) for day in DATES], "some day"),
        ([str(100 + 100 * k + n % 3) for n, k in enumerate(Y_TRUE)], "095"),
        ([f"{1 + k},{n % 9}5" for n, k in enumerate(Y_TRUE)], "1.5"),
        ([day.strftime("%d/%m/%Y") for day in DATES], "07/27/2021"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_update_keeps_the_fitted_types(values, new_value, tmp_path):
    graph = make_graph(x=values)
    gssl.classify(graph, LABELS, features="x").save(tmp_path / "run.gssl")
    result = gssl.load(tmp_path / "run.gssl")
    graph.add_edge(0, "new")
    graph.nodes["new"]["x"] = new_value
    updated = gssl.update(result, graph=graph)
    assert updated.problem.fitted_types == result.problem.fitted_types
    assert get_feature_types(updated) == get_feature_types(result)
    assert [updated.labels[node] for node in result] == list(result.labels.values())


@pytest.mark.parametrize("new_value", [{"amount": 1}, [1.5, 2.5]])
def test_update_rejects_value_that_would_exclude_a_feature(new_value):
    graph = make_graph(x=[[number / 8] * (3 + 2 * (number % 2)) for number in NUMBERS])
    result = gssl.classify(graph, LABELS, features=True)
    graph.add_node("new", x=new_value)
    with pytest.raises(gssl.InputError, match=r"node 'new' has .*feature_types=\{'x'"):
        gssl.update(result, graph=graph)
    updated = gssl.update(result, graph=graph, feature_types={"x": "ignore"})
    assert get_feature_types(updated) == {"x": "left out: ignored on request"}


def test_all_features_skips_numeric_lists_of_many_lengths():
    ratings = [[0.5] * (2 if node % 5 < 3 else 3 + node % 11) for node in range(NODE_COUNT)]
    result = classify_columns(ratings=ratings, x=NUMBERS)
    assert get_feature_types(result)["ratings"].startswith("left out")
    assert compute_accuracy(result) > 0.95


def test_a_saved_run_explains_a_date_as_a_date(tmp_path):
    classify_columns(x=DATES).save(tmp_path / "run.gssl")
    assert f"the date {DATES[1]}\n" in str(gssl.explain(gssl.load(tmp_path / "run.gssl"), 1))


def test_update_infers_a_new_type_for_replaced_values():
    result = gssl.classify(make_graph(x=["ab"[n % 2] for n in range(300)]), LABELS, features="x")
    updated = gssl.update(result, graph=make_graph(x=[str(day) for day in DATES]))
    assert get_feature_types(updated) == {"x": "date"}
    assert compute_accuracy(updated) > 0.95


def evaluate_by_time(values, **settings):
    scores = gssl.evaluate(make_graph(t=values), LABELS, time="t", method="pgp", **settings)
    return scores.to_dict()


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%B %d, %Y", "%Y%m%d", "%Y-%m-%d %H:%M UTC"])
def test_a_time_split_orders_text_as_dates(date_format):
    actual = evaluate_by_time([day.strftime(date_format) for day in DATES])
    np.testing.assert_equal(actual, evaluate_by_time(DATES))


def test_time_split_orders_year_month_text():
    actual = evaluate_by_time([f"{day:%Y-%m}" for day in DATES])
    np.testing.assert_equal(actual, evaluate_by_time([day.replace(day=1) for day in DATES]))


@pytest.mark.parametrize(
    ("date_format", "convert"), [*product(["%d%m%Y", "%d%m%y", "%d%m%Y%H%M"], [str, int])]
)
def test_time_split_rejects_day_first_digits(date_format, convert):
    values = [convert(day.strftime(date_format)) for day in DATES]
    with pytest.raises(gssl.InputError, match="date_order='dmy'"):
        evaluate_by_time(values)
    np.testing.assert_equal(evaluate_by_time(values, date_order="dmy"), evaluate_by_time(DATES))


@pytest.mark.parametrize(
    "values",
    [[f"{day:%m.%Y}" for day in DATES], ["00000000", *(f"{day:%d%m%Y}" for day in DATES[1:])]],
)
def test_a_time_split_does_not_sort_other_dates_as_numbers(values):
    with pytest.raises(gssl.InputError, match="date_order='dmy'"):
        evaluate_by_time(values)


def test_time_split_rejects_missing_zones_only_if_they_affect_the_split():
    start = pd.Timestamp("2021-01-01")

    def format_times(unit):
        times = (start + pd.Timedelta(int(rank), unit) for rank in RANKS)
        return [time.isoformat() + ("Z" if node % 2 else "") for node, time in enumerate(times)]

    np.testing.assert_equal(evaluate_by_time(format_times("D")), evaluate_by_time(RANKS))
    with pytest.raises(gssl.InputError, match="only some values of 't' have a time zone"):
        evaluate_by_time(format_times("m"))
