"""Class labels, targets, relation weights, top k and predicted labels, by API and by command."""

import re
from functools import partial

import pytest

import gssl_graph as gssl
from gssl_graph.cli import main
from gssl_neo4j import Neo4jGraph

# Along the path, the probability of Fraud decreases linearly: 1, 3/4, 1/2, 1/4, 0.
CREATE_BANK_QUERY = """
CREATE (:Account:Fraud {k: 0})-[:USES]->(:Device {k: 1})<-[:USES]-(:Account {k: 2, label: 'mine'})
       -[:PAYS]->(:Account:Old {k: 3, gssl_note: 1})-[:PAYS]->(:Account:Legit {k: 4}),
       (:Account:other_is_Fraud {k: 5})
"""
CLASSES = ["Fraud", "Legit"]


@pytest.fixture
def bank_driver(neo4j_driver):
    neo4j_driver.execute_query(CREATE_BANK_QUERY)
    return neo4j_driver


def classify_with_api(driver, relation_weights=None, prefix="gssl", top_k=None, **graph_options):
    graph = Neo4jGraph(driver, **graph_options)
    result = gssl.classify(graph, method="rendezvous", relation_weights=relation_weights)
    result.write(graph, prefix, top_k)


@pytest.fixture(params=["api", "command"])
def result_writer(request, neo4j_server, neo4j_driver, monkeypatch, capsys):
    """Classifies and writes through the API or the command. Both raise InputError on bad input."""

    def classify_with_command(relation_weights=(), **options):
        weights = dict(relation_weights)
        flags = [f"--relation-weight={name}={weight}" for name, weight in weights.items()]
        for name, value in options.items():
            values = value if isinstance(value, list) else [value]
            flags += [f"--{name.replace('_', '-')}", *map(str, values)]
        if main(["neo4j", "classify", "--method", "rendezvous", *flags]):
            raise gssl.InputError(capsys.readouterr().err)

    for name, value in neo4j_server.env.items():
        monkeypatch.setenv(name, value)
    classify = (
        classify_with_command
        if request.param == "command"
        else partial(classify_with_api, neo4j_driver)
    )
    return partial(classify, class_labels=CLASSES)


def read_values(driver, expression):
    records = driver.execute_query(f"MATCH (n) RETURN {expression} ORDER BY n.k").records
    return [value for (value,) in records]


def read_predicted_labels(driver):
    return read_values(driver, "[name IN labels(n) WHERE name STARTS WITH 'gssl_is_']")


def read_user_data(driver):
    result_prefixes = (
        "gssl_label",
        "gssl_confidence",
        "gssl_known",
        "gssl_provenance",
        "gssl_p_",
        "gssl_is_",
    )
    return [
        (
            {name for name in node.labels if not name.startswith(result_prefixes)},
            {name: value for name, value in node.items() if not name.startswith(result_prefixes)},
        )
        for node in read_values(driver, "n")
    ]


def test_class_labels_supply_training_labels(bank_driver, result_writer):
    result_writer()
    assert read_values(bank_driver, "n.gssl_p_Fraud") == pytest.approx(
        [1, 0.75, 0.5, 0.25, 0, None]
    )
    assert read_predicted_labels(bank_driver) == [[]] * 6


def test_walks_traverse_non_target_nodes(bank_driver, result_writer):
    device = read_values(bank_driver, "[labels(n), properties(n)]")[1]
    result_writer(label_threshold=0.7)
    assert read_values(bank_driver, "n.gssl_p_Fraud")[1] == pytest.approx(0.75)
    result_writer(targets="Account", label_threshold=0.7)
    assert read_values(bank_driver, "n.gssl_p_Fraud") == pytest.approx(
        [1, None, 0.5, 0.25, 0, None]
    )
    assert read_values(bank_driver, "[labels(n), properties(n)]")[1] == device


@pytest.mark.parametrize("device", [None, 0, 7, [1, 2]])
def test_only_target_nodes_require_a_key(bank_driver, result_writer, device):
    bank_driver.execute_query(
        "MATCH (n) SET n.number = CASE WHEN n:Device THEN $k ELSE n.k END", k=device
    )
    result_writer(targets="Account", key="number")
    assert read_values(bank_driver, "n.gssl_p_Fraud") == pytest.approx(
        [1, None, 0.5, 0.25, 0, None]
    )


def test_non_target_node_may_be_deleted_before_write(bank_driver):
    graph = Neo4jGraph(bank_driver, key="k", class_labels=CLASSES, targets="Account")
    result = gssl.classify(graph, method="rendezvous")
    bank_driver.execute_query("MATCH (n:Device) DETACH DELETE n")
    result.write(graph)
    assert read_values(bank_driver, "n.gssl_p_Fraud") == pytest.approx([1, 0.5, 0.25, 0, None])
    bank_driver.execute_query("MATCH (n:Old) DETACH DELETE n")
    with pytest.raises(gssl.InputError, match="node 3 of the result is not in the target"):
        result.write(graph)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [({"USES": 3}, [1, 7 / 8, 6 / 8, 3 / 8, 0]), ({"PAYS": 0, "USES": 0.5}, [1, 1, 1, None, 0])],
)
def test_relation_weights_scale_relationship_types(bank_driver, result_writer, weights, expected):
    result_writer(relation_weights=weights)
    assert read_values(bank_driver, "n.gssl_p_Fraud")[:5] == pytest.approx(expected)


def test_top_k_removes_stale_probabilities(bank_driver, result_writer):
    result_writer()
    result_writer(top_k=1, relation_weights={"USES": 3})
    assert read_values(bank_driver, "n.gssl_p_Fraud") == pytest.approx(
        [1, 7 / 8, 6 / 8, None, None, None]
    )
    assert read_values(bank_driver, "n.gssl_p_Legit") == pytest.approx(
        [None, None, None, 5 / 8, 1, None]
    )


def test_predicted_labels_are_replaced_and_never_used_for_training(bank_driver, result_writer):
    fraud, legit = ["gssl_is_Fraud"], ["gssl_is_Legit"]
    before = read_user_data(bank_driver)
    result_writer(label_threshold=0.7)
    assert read_predicted_labels(bank_driver) == [fraud, fraud, [], legit, legit, []]
    assert read_user_data(bank_driver) == before

    result_writer(label_threshold=1)
    assert read_values(bank_driver, "n.gssl_p_Fraud") == pytest.approx(
        [1, 0.75, 0.5, 0.25, 0, None]
    )
    assert read_predicted_labels(bank_driver) == [fraud, [], [], [], legit, []]

    result_writer(label_threshold=0, relation_weights={"USES": 0.1})
    assert read_predicted_labels(bank_driver) == [fraud, fraud, legit, legit, legit, []]
    result_writer()
    assert read_predicted_labels(bank_driver) == [[]] * 6
    assert read_user_data(bank_driver) == before


def test_multiple_class_labels_make_a_multi_label_run(bank_driver, result_writer):
    bank_driver.execute_query("MATCH (n:Fraud) SET n:Old")
    result_writer(class_labels=["Fraud", "Old"])
    assert read_values(bank_driver, "n.gssl_p_Fraud") == pytest.approx(
        [1, 2 / 3, 1 / 3, 0, 0, None]
    )
    assert read_values(bank_driver, "n.gssl_p_Old") == pytest.approx([1, 1, 1, 1, 1, None])


@pytest.mark.parametrize("write_options", [{}, {"top_k": 0}, {"top_k": 1}])
def test_multi_label_write_sets_every_label_above_threshold(
    bank_driver, result_writer, write_options
):
    bank_driver.execute_query("MATCH (n:Fraud) SET n:Old")
    result_writer(class_labels=["Fraud", "Old"], label_threshold=0.6, **write_options)
    both, old = ["gssl_is_Fraud", "gssl_is_Old"], ["gssl_is_Old"]
    assert list(map(sorted, read_predicted_labels(bank_driver))) == [both, both, old, old, old, []]


def test_features_classify_isolated_nodes(neo4j_driver, capsys, neo4j_server, monkeypatch):
    neo4j_driver.execute_query("""UNWIND range(0, 41) AS k
        CREATE (n:$(CASE WHEN k >= 40 THEN 'New' WHEN k % 2 = 0 THEN 'Fraud' ELSE 'Legit' END))
        SET n = {k: k, vector: [k % 2 - 0.5, sin(k)]}""")
    for name, value in neo4j_server.env.items():
        monkeypatch.setenv(name, value)
    flags = ["--class-labels", *CLASSES, "--features", "vector"]
    assert not main(["neo4j", "evaluate", *flags])
    assert re.search(r"^ *auto +1\.000", capsys.readouterr().out, re.MULTILINE)
    assert read_values(neo4j_driver, "n.gssl_label") == [None] * 42
    assert not main(["neo4j", "classify", *flags])
    assert read_values(neo4j_driver, "n.gssl_label") == CLASSES * 21


def test_predicted_label_does_not_change_fingerprint(neo4j_driver):
    neo4j_driver.execute_query("CREATE ({k: 0, topic: 1})-[:R]->({k: 1})")
    graph = Neo4jGraph(neo4j_driver, label_threshold=0.5)
    result = gssl.classify(graph, "topic", method="rendezvous")
    result.write(graph)
    result.write(graph, prefix="b")
    assert list(map(set, read_values(neo4j_driver, "labels(n)"))) == [{"gssl_is_1", "b_is_1"}] * 2


@pytest.mark.parametrize(
    ("name", "sanitized_name"),
    [
        ("a`b", "a_b"),
        ("a\\u0060) DELETE n //", "a_u0060_DELETE_n"),
        ('it\'s "so" $ids={x}', "it_s_so_ids_x"),
        ("論 \n", "u8ad6"),
    ],
)
def test_labels_and_types_are_escaped(neo4j_driver, result_writer, name, sanitized_name):
    neo4j_driver.execute_query(
        "CREATE (:$($name) {k: 0})-[:$($name)]->(:$($target) {k: 1})-[:R]->(:B {k: 2})",
        name=name,
        target=f"to {name}",
    )
    before = read_user_data(neo4j_driver)
    graph_options = {"class_labels": [name, "B"], "targets": f"to {name}"}
    result_writer(**graph_options, relation_weights={name: 3}, label_threshold=0.7)
    assert read_values(neo4j_driver, "n.gssl_label") == [None, name, None]
    assert read_values(neo4j_driver, f"n.gssl_p_{sanitized_name}")[1] == pytest.approx(0.75)
    assert read_predicted_labels(neo4j_driver) == [[], [f"gssl_is_{sanitized_name}"], []]
    assert read_user_data(neo4j_driver) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_labels": ["Fraud", "legit"]}, "no node label 'legit'. Did you mean 'Legit'"),
        ({"nodes": "Device"}, "no selected node has a label in (--)?class.labels"),
        ({"targets": "Acount"}, "no node label 'Acount'. Did you mean 'Account'"),
        ({"nodes": "Account", "targets": "Device"}, "no selected node has a label in (--)?targets"),
        ({"relation_weights": {"USE": 2}}, "'USE'. Did you mean 'USES'"),
        ({"relation_weights": {"USES": -1}}, "give a number from 0 up"),
        ({"label_threshold": 90}, "must be a number from 0 to 1"),
        ({"label_threshold": float("nan")}, "must be a number from 0 to 1"),
        ({"label_threshold": 0.5, "prefix": "gssl_is"}, "from those of prefix 'gssl'"),
        ({"class_labels": "other_is_Fraud", "prefix": "other"}, "would replace the label"),
    ],
)
def test_invalid_options_raise_before_writing(bank_driver, result_writer, options, message):
    before = read_values(bank_driver, "[labels(n), properties(n)]")
    with pytest.raises(gssl.InputError, match=message):
        result_writer(**options)
    assert read_values(bank_driver, "[labels(n), properties(n)]") == before


def test_class_labels_and_label_property_are_mutually_exclusive(bank_driver):
    with pytest.raises(gssl.InputError, match=r"only one of class_labels and labels; .* and 'k'"):
        gssl.classify(Neo4jGraph(bank_driver, class_labels=CLASSES), "k")
