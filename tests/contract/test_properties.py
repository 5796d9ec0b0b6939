"""Features of every type classify a graph with random edges, in every source and format."""

import json
from datetime import date, datetime, timedelta, timezone

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gssl_graph as gssl
from gssl_graph.cli import main
from hosts import GraphSpec, Neo4jStore

NODE_COUNT = 90
TRUE_LABELS = {f"n{i}": "ABC"[3 * i // NODE_COUNT] for i in range(NODE_COUNT)}
LABELS = dict(list(TRUE_LABELS.items())[::2])
EDGES = [(f"n{a}", f"n{b}") for a, b in nx.random_regular_graph(4, NODE_COUNT, seed=0).edges]
TIME_ZONE = timezone(timedelta(hours=9))
# For each property: its expected feature type, and its value for class k on node i.
PROPERTIES = {
    "title": ("text", lambda k, i: f"On {['graphs', 'cells', 'stars'][k]}, part {i}"),
    "japanese": ("text", lambda k, i: f"これは{['数学', '生物', '天文'][k]}の本{i}"),
    "emoji": ("text", lambda k, i: f"so {i} {'🐍🐈🚀'[k]}"),
    "country": ("category", lambda k, i: ["FR", "DE", "NO"][k]),
    "postcode": ("category", lambda k, i: ["007", "07", "7"][k]),
    "tags": ("tags", lambda k, i: [f"t{k}", "x"][: 1 + i % 2]),
    "amount": ("number", lambda k, i: 10.0 * k + i % 7 / 8),
    "huge": ("number", lambda k, i: 10**18 * (k + 1) + i % 5),
    "vector": ("vector", lambda k, i: [k % 2 + i % 5 / 64, k // 2 + 0.5]),
    "born": ("date", lambda k, i: date(1950 + 20 * k, 1 + k, 1 + i % 9)),
    "seen": ("date", lambda k, i: datetime(2020 + k, 1, 1 + i % 9, 8 * k, tzinfo=TIME_ZONE)),
}


def create_records(names=PROPERTIES):
    return {
        node: {name: PROPERTIES[name][1]("ABC".index(label), i) for name in names}
        for i, (node, label) in enumerate(TRUE_LABELS.items())
    }


def compute_accuracy(result, key=str):
    return np.mean(
        [result.labels[key(n)] == TRUE_LABELS[n] for n in TRUE_LABELS if n not in LABELS]
    )


def check_each_feature(classify, key=str, names=PROPERTIES):
    for name in names:
        result = classify(features=name)
        assert result.info.learned.properties == {name: PROPERTIES[name][0]}
        assert compute_accuracy(result, key) > 0.9, name


def test_each_feature_type_alone_classifies_the_graph(store_graph):
    stored_graph = store_graph(GraphSpec(EDGES, LABELS, extra=create_records()))
    check_each_feature(
        lambda **settings: stored_graph.classify_nodes(method="auto", **settings),
        stored_graph.get_node_id,
    )


def test_all_features_excludes_ids_results_and_label_copies(store_graph):
    properties = {
        node: {"serial": 5000 + 10 * (37 * i % NODE_COUNT), "id": i, "twin": node}
        | {"old_label": label, "old_confidence": 1.0, "old_known": node in LABELS}
        | {f"old_p_{name}": float(label == name) for name in "ABC"}
        | {"nothing": [], "gap": np.nan, "odd": i % 2 == 0 if i % 3 else "maybe"}
        | ({"backup": label, "checked": ord(label)} if node in LABELS else {})
        for i, (node, label) in enumerate(TRUE_LABELS.items())
    }
    stored_graph = store_graph(GraphSpec(EDGES, LABELS, extra=properties))
    result = stored_graph.classify_nodes(method="auto", features=True)
    feature_types = result.info.learned.properties
    used = {
        name: feature_type
        for name, feature_type in feature_types.items()
        if not feature_type.startswith("left out")
    }
    assert used == {"odd": "category and boolean"}
    assert feature_types["old_p_A"] == "left out: an earlier result"
    assert stored_graph.get_probabilities(result) == pytest.approx(
        stored_graph.get_probabilities(stored_graph.classify_nodes("label", "auto", features="odd"))
    )
    result.write(stored_graph.graph)
    second_result = stored_graph.classify_nodes(method="auto", features=True)
    assert stored_graph.get_probabilities(second_result) == pytest.approx(
        stored_graph.get_probabilities(result)
    )


def create_node_table(names=PROPERTIES):
    frame = pd.DataFrame.from_dict(create_records(names), orient="index")
    return frame.assign(label=pd.Series(LABELS)).rename_axis("id").reset_index()


def read_with_edges(nodes, **options):
    return gssl.read(pd.DataFrame(EDGES, columns=["source", "target"]), nodes=nodes, **options)


@pytest.mark.parametrize("file_format", ["pandas", "csv", "parquet", "jsonl", "xlsx"])
def test_feature_types_are_inferred_from_tables(file_format, tmp_path):
    frame, path = create_node_table(), tmp_path / f"nodes.{file_format}"
    frame["country"] = frame["country"].astype("category")
    if file_format == "jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    elif file_format == "xlsx":
        frame.assign(seen=frame["seen"].dt.tz_localize(None)).to_excel(path, index=False)
    elif file_format != "pandas":
        getattr(frame, f"to_{file_format}")(path, index=False)
    graph = read_with_edges(frame if file_format == "pandas" else path)
    feature_types = gssl.classify(graph, "label", features=True).info.learned.properties
    assert feature_types == {name: feature_type for name, (feature_type, _) in PROPERTIES.items()}
    if file_format == "csv":
        check_each_feature(lambda **settings: gssl.classify(graph, "label", **settings))


@pytest.mark.parametrize("file_format", ["graphml", "gexf", "gml", "json"])
def test_feature_types_are_inferred_from_graph_files(file_format, tmp_path, capsys):
    graph, path = nx.Graph(EDGES), tmp_path / f"graph.{file_format}"
    for node, record in create_records().items():
        layout_properties = {"x": ord(TRUE_LABELS[node]), "y": 0.5, "color": TRUE_LABELS[node] * 6}
        graph.add_node(
            node, **{name: str(value) for name, value in record.items()}, **layout_properties
        )
    nx.set_node_attributes(graph, LABELS, "topic")
    if file_format == "json":
        path.write_text(json.dumps(nx.node_link_data(graph, edges="links")))
    else:
        getattr(nx, f"write_{file_format}")(graph, path)
    assert main(["classify", str(path), "--label", "topic", "--all-features", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    summary["properties"].pop("label", None)  # In GEXF and GML, `label` duplicates the ids.
    assert summary["properties"] == {
        name: feature_type for name, (feature_type, _) in PROPERTIES.items()
    }
    assert sum(summary["sources"].values()) == pytest.approx(1)


def test_cli_summary_lists_inferred_feature_types(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(EDGES, columns=["source", "target"]).to_csv("edges.csv", index=False)
    create_node_table(["title"]).assign(row=37 * np.arange(NODE_COUNT) % NODE_COUNT).to_csv(
        "nodes.csv", index=False
    )
    command = "classify edges.csv --nodes nodes.csv --label label --all-features --relabel n1=A"
    assert main(command.split()) == 0
    summary = capsys.readouterr().err
    assert "property  read as\nrow       left out: an id\ntitle     text\n" in summary
    assert "%  its property 'title'\n" in summary


def test_feature_types_are_inferred_from_rdf_literals(tmp_path):
    lines = ["@prefix : <http://x.org/> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> ."]
    lines += [f":{a} :link :{b} ." for a, b in EDGES]
    lines += [f':{node} :topic "{label}"@en, "{label}!"@fr .' for node, label in LABELS.items()]
    for i, (node, record) in enumerate(create_records().items()):
        title = ", ".join([f'"{record["title"]}"@en', f'"{record["japanese"]}"@ja'][i % 3 - 1 :])
        lines.append(
            f':{node} :title {title}; :born "{record["born"]}"^^xsd:date; :amount '
            f"{record['amount']};"
            f" :tags {', '.join(map(json.dumps, record['tags']))} ."
        )
    (path := tmp_path / "graph.ttl").write_text("\n".join(lines), encoding="utf-8")
    result = gssl.classify(gssl.read(path), "topic", features=True)
    names = ("title", "born", "amount", "tags")
    assert result.info.learned.properties == {f"http://x.org/{n}": PROPERTIES[n][0] for n in names}
    assert compute_accuracy(result, "http://x.org/{}".format) > 0.9


def test_missing_value_token_in_numeric_column_becomes_nan(tmp_path):
    frame = create_node_table(["amount"]).astype(object)
    frame.loc[3, "amount"] = "n/a"
    frame.to_csv(path := tmp_path / "nodes.csv", index=False)
    expected = frame["amount"].replace("n/a", np.nan).to_numpy(float)
    for nodes in (frame, path):
        for missing in (None, "n/a", ""):
            result = gssl.classify(
                read_with_edges(nodes, missing=missing), "label", features="amount"
            )
            (feature,) = result.problem.attributed_graph.features.blocks
            np.testing.assert_array_equal(feature.numeric_values[:, 0], expected)


def test_csv_long_ids_and_vectors_with_nan_are_recognized(tmp_path):
    frame = create_node_table([]).assign(
        tweet_id=[10**18 + 4000 * (37 * i % NODE_COUNT) ** 2 for i in range(NODE_COUNT)]
    )
    frame["pair"] = [[i / 7, np.nan if i % 3 else 1.5] for i in range(NODE_COUNT)]
    frame.to_csv(path := tmp_path / "nodes.csv", index=False)
    feature_types = gssl.classify(
        read_with_edges(path), "label", features=True
    ).info.learned.properties
    assert feature_types == {"pair": "vector", "tweet_id": "left out: an id"}


def test_feature_types_are_inferred_for_edge_case_values():
    columns = {
        "too_large": [10**400 + i % 2 for i in range(NODE_COUNT)],
        "half_emoji": [f"cut \ud83d {i}" for i in range(NODE_COUNT)],
        "price_index": [i * 1.01 for i in range(NODE_COUNT)],
        "bands": list(pd.cut(range(NODE_COUNT), 3)),
        "months": list(pd.period_range("2020-01", periods=NODE_COUNT, freq="M")),
        "one_or_more": [["a", "b", None] if i % 2 else "a" for i in range(NODE_COUNT)],
        "flag": [None if i % 5 == 0 else i < 30 for i in range(NODE_COUNT)],
    }
    graph = gssl.Graph(list(TRUE_LABELS), [0], [1], columns=columns)
    assert gssl.classify(graph, LABELS, features=True).info.learned.properties == {
        "too_large": "left out: node 'n0' has a number in 'too_large' that is too large.",
        "half_emoji": "text",
        "price_index": "number",
        "bands": "category",
        "months": "date",
        "one_or_more": "tags",
        "flag": "boolean",
    }


def test_feature_types_are_inferred_from_neo4j_types_and_labels(neo4j_driver):
    from gssl_neo4j import Neo4jGraph

    Neo4jStore(neo4j_driver, GraphSpec(EDGES, LABELS, extra=create_records(["amount"])))
    neo4j_driver.execute_query(
        "MATCH (n) WITH n, toInteger(n.amount / 10) AS k "
        "SET n:$('Kind' + k), n:$(coalesce(n.label, [])), n.place = point({x: k, y: 1}), "
        "n.span = duration({months: k}), n.opens = localtime({hour: k}), "
        "n.days = [date({year: 2000 + k})] REMOVE n.amount"
    )
    graph = Neo4jGraph(neo4j_driver, class_labels=list("ABC"), label_threshold=0.1)
    result = gssl.classify(graph, "label", features=True)
    assert result.info.learned.properties == {
        "Neo4j labels": "tags",
        "days": "date",
        "key": "left out: an id",
        "opens": "date",
        "place": "vector",
        "span": "number",
    }
    result.write(graph)
    tags = gssl.classify(graph, "label", features=True).graph.columns["Neo4j labels"]
    assert set().union(*tags) == {"Item", "Kind0", "Kind1", "Kind2"}
