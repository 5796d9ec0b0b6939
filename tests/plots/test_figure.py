import io

import networkx as nx
import numpy as np
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

import gssl_graph as gssl


def draw_result(graph, labels, *arguments, **options):
    result = gssl.classify(graph, labels, method="rendezvous")
    ax = gssl.plot(result, *arguments, ax=Figure().subplots(), **options)
    ax.figure.savefig(io.BytesIO())
    return ax


def get_legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_color_encodes_class_and_confidence_and_names_are_literal():
    graph = nx.path_graph(6)
    graph.add_node(r"$\alone$")
    ax = draw_result(graph, {0: r"$\broken{$", 5: "_hidden"})
    assert get_legend_texts(ax) == [r"$\broken{$", "_hidden", "unreached", "known"]
    predicted, labeled = (artist.get_facecolors() for artist in ax.collections[1:])
    legend_colors = [
        to_rgba(artist.get_markerfacecolor()) for artist in ax.get_legend().legend_handles
    ]
    np.testing.assert_allclose([*labeled, predicted[-1]], legend_colors[:3])
    assert labeled[0].sum() < predicted[0].sum() < predicted[1].sum()


def test_neighborhood_ignores_edge_direction():
    ax = draw_result(nx.path_graph(20, nx.DiGraph), {0: "a", 19: "b"}, 7)
    assert sorted(int(artist.get_text()) for artist in ax.texts) == [5, 6, 7, 8, 9]


def test_large_graph_is_sampled_and_legend_is_truncated():
    ax = draw_result(nx.cycle_graph(3000), {i: i for i in range(0, 3000, 3)}, max_nodes=200)
    assert ax.get_title("left") == "200 of 3,000 nodes"
    assert len(get_legend_texts(ax)) == 14


def test_plot_draws_single_node_graph():
    assert get_legend_texts(draw_result(nx.empty_graph(1), {0: "a"})) == ["a", "known"]


@pytest.mark.parametrize("options", [{"node": 9}, {"hops": 0}, {"max_nodes": 10**6}])
def test_plot_error_names_invalid_parameter(options):
    with pytest.raises(gssl.InputError, match=next(iter(options))):
        draw_result(nx.path_graph(3), {0: "a"}, **options)


def test_captions_use_names_and_non_targets_use_background_color():
    graph = nx.path_graph(4)
    nx.set_node_attributes(graph, {0: "Ada", 1: "$Bo$"}, "name")
    result = gssl.classify(graph, {0: "a", 3: "b"}, method="pgp", names="name", targets=[0, 1, 3])
    ax = gssl.plot(result, ax=Figure().add_subplot())
    assert [artist.get_text() for artist in ax.texts] == ["Ada", "$Bo$", "2", "3"]
    assert get_legend_texts(ax) == ["a", "b", "not a target", "known"]
    background_color = to_rgba(ax.get_legend().legend_handles[2].get_markerfacecolor())
    np.testing.assert_allclose(ax.collections[1].get_facecolors()[1], background_color)
