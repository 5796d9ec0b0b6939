"""igraph drops the underscores from property names when it saves GML."""

import igraph
import pytest

import gssl_graph as gssl

pytestmark = pytest.mark.filterwarnings("ignore:The boolean vertex attribute:RuntimeWarning")


@pytest.fixture(params=["gssl", "my_run"])
def prefix(request):
    return request.param


@pytest.fixture
def reloaded_graph(prefix, tmp_path):
    graph = igraph.Graph.Famous("Zachary")
    graph.vs["topic"] = ["civil law", "art", *[""] * 31, "sport"]
    graph.vs["race"] = ["elf", *[""] * 32, "orc"]
    graph.vs["myrunpopularity"] = [degree / 20 for degree in graph.degree()]
    gssl.classify(graph, "topic", method="pgp").write(graph, prefix)
    graph.write_gml(path := str(tmp_path / "graph.gml"))
    return igraph.Graph.Read_GML(path)


def test_earlier_result_is_not_a_feature(reloaded_graph):
    descriptions = gssl.classify(reloaded_graph, "topic", features=True).info.learned.properties
    result_names = {
        name for name, text in descriptions.items() if text == "left out: an earlier result"
    }
    assert result_names == set(reloaded_graph.vs.attributes()) - {
        "id",
        "topic",
        "race",
        "myrunpopularity",
    }


def test_rerun_replaces_the_earlier_result(reloaded_graph, prefix):
    reloaded_graph.vs[1]["topic"] = ""
    result = gssl.classify(reloaded_graph, "topic", method="pgp")
    result.write(reloaded_graph, prefix)
    expected = {"id", "topic", "race", "myrunpopularity", *result.columns(prefix).values}
    assert set(reloaded_graph.vs.attributes()) == expected


def test_write_for_another_target_is_rejected(reloaded_graph, prefix):
    before = [vertex.attributes() for vertex in reloaded_graph.vs]
    with pytest.raises(gssl.InputError, match=r"'topic'.*'race'"):
        gssl.classify(reloaded_graph, "race", method="pgp").write(reloaded_graph, prefix)
    assert [vertex.attributes() for vertex in reloaded_graph.vs] == before
