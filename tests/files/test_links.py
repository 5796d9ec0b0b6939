"""Reading a table of events as a graph with `links`."""

import pandas as pd
import pytest

import gssl_graph as gssl
from gssl_graph.cli import main

PAYMENTS = "id,payer,payee,fraud\n1,ann,shop,no\n2,ann,cafe,\n3,eve,bob,yes\n4,bob,,\n5,,,\n"


@pytest.fixture
def payments(tmp_path):
    (path := tmp_path / "payments.csv").write_text(PAYMENTS)
    return path


def predict_labels(table, links, **keywords):
    return dict(
        gssl.classify(gssl.read(table, links=links, **keywords), "fraud", method="pgp").labels
    )


def test_equal_values_are_one_node_only_within_a_namespace(payments):
    common_labels = {"1": "no", "2": "no", "3": "yes", "5": None}
    assert predict_labels(payments, ["payer=account", "payee=account"]) == common_labels | {
        "4": "yes"
    }
    assert predict_labels(payments, ["payer=payer", "payee"]) == common_labels | {"4": None}
    assert predict_labels(payments, "payer", missing="ann")["2"] is None


def test_overlapping_or_unknown_link_columns_are_rejected(payments):
    with pytest.raises(gssl.InputError, match=r"'bob' is in both.*payer=party.*payer=payer"):
        gssl.read(payments, links=["payer", "payee"])
    with pytest.raises(gssl.InputError, match=r"'buyer'.*payer"):
        gssl.read(payments, links="buyer")


def test_event_table_errors_suggest_links_and_id(payments):
    payments.write_text(PAYMENTS.replace("id,", "payment,"))
    with pytest.raises(gssl.InputError, match="links="):
        gssl.read(payments)
    with pytest.raises(gssl.InputError, match="id="):
        gssl.read(payments, links="payer")
    assert len(gssl.read(payments, links="payer", id="payment").nodes) == 8


def test_nullable_numeric_column_links_to_other_rows():
    posts = pd.DataFrame(
        {"id": [1, 2, 3, 4], "parent": [None, 1, None, 3], "fraud": ["a", None, "b", None]}
    )
    gssl.classify(gssl.read(posts, links="parent=id"), "fraud", method="pgp").write(posts)
    assert posts["gssl_label"].tolist() == ["a", "a", "b", "b"]


def test_ids_that_differ_in_number_format_are_rejected(tmp_path):
    (path := tmp_path / "payments.csv").write_text("id,payer,payee\na,1,2.0\nb,2,\n")
    with pytest.raises(gssl.InputError, match="number format"):
        gssl.read(path, links=["payer=account", "payee=account"])


def test_cli_adds_result_columns_to_the_event_table(payments):
    flags = "--links payer=account payee=account --label fraud --method pgp --overwrite -q -o"
    assert main(["classify", str(payments), *flags.split(), str(payments)]) == 0
    table = pd.read_csv(payments, keep_default_na=False)
    assert table["gssl_label"].tolist() == ["no", "no", "yes", "yes", ""]
    assert table["payee"].tolist() == ["shop", "cafe", "bob", "", ""]
