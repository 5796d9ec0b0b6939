"""A third-party package adds a graph source through the entry-point group."""

import copy
import importlib
import sys

import pytest

import gssl_graph as gssl

ADAPTER_SOURCE = """
from gssl_graph import Graph


class Chain:
    def __init__(self, records):
        self.records = records


def read(chain, request):
    count = len(chain.records)
    columns = {name: [row.get(name) for row in chain.records] for name in request.node_columns}
    return Graph(range(count), range(count - 1), range(1, count), columns=columns)


def write(chain, columns):
    for record in chain.records:
        for name in list(filter(columns.owns, record)):
            del record[name]
    for name, values in columns.lists().items():
        for record, value in zip(chain.records, values):
            record[name] = value
"""


@pytest.fixture
def adapter_module(tmp_path, monkeypatch):
    (tmp_path / "chains.py").write_text(ADAPTER_SOURCE)
    metadata = tmp_path / "chains-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: chains\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[gssl_graph.adapters]\nchains = chains\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("chains")
    del sys.modules["chains"]


def test_adapter_is_found_through_base_class(adapter_module):
    class ChainSubclass(adapter_module.Chain):
        pass

    chain = ChainSubclass([{"label": "A"}, {}, {}, {"label": "B"}])
    gssl.classify(chain, method="rendezvous").write(chain)
    assert [record["gssl_p_A"] for record in chain.records] == pytest.approx([1, 2 / 3, 1 / 3, 0])


def test_core_validates_writes_of_third_party_adapter(adapter_module):
    records = [{"label": "A", "race": "X"}, {"topic_p_value": 0.01}, {"label": "B", "race": "Y"}]
    chain = adapter_module.Chain(records)
    gssl.classify(chain, method="rendezvous").write(chain, "topic")
    # The adapter's `read` does not list this property, so the write does not remove it.
    assert records[1]["topic_p_value"] == 0.01

    race_result = gssl.classify(chain, "race", method="rendezvous")
    original_records = copy.deepcopy(records)
    with pytest.raises(gssl.InputError, match=r"'label'.*'race'"):
        race_result.write(chain, "topic")
    assert records == original_records

    records[2]["label"] = "C"
    gssl.classify(chain, method="rendezvous").write(chain, "topic")
    assert {name.removeprefix("topic_p_") for name in records[1] if "_p_" in name} == {
        "A",
        "C",
        "value",
    }

    records[1]["mine_label"] = "mine"
    with pytest.raises(gssl.InputError, match="'mine_label'"):
        race_result.write(chain, "mine")
    race_result.write(chain, "mine", overwrite=True)
    assert records[1]["mine_label"] == "X"
