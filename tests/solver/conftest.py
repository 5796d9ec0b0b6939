import pytest

from gssl_graph.solver import selection, transition_matrix


@pytest.fixture
def use_engine(monkeypatch):
    """A function that makes graphs of any size use the named solver."""

    def force_engine(name):
        if name != "scipy":
            monkeypatch.setattr(transition_matrix, "_COMPILED_NODES", 0)
        if name == "iteration":
            monkeypatch.setattr(selection, "_plan_direct", lambda *_: None)
        if name == "banded":
            monkeypatch.setattr(selection, "analyze_multifrontal", lambda *_: None)
        if name == "dissection":
            monkeypatch.setattr(selection, "factorize_banded_matrix", lambda *_: None)

    return force_engine


@pytest.fixture(params=["scipy", "iteration", "banded", "dissection"])
def engine(request, use_engine):
    use_engine(request.param)
    return request.param
