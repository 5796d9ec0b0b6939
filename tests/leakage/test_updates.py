"""A mask does not depend on how a run came about, nor on the order of the nodes."""

import numpy as np
import pytest

import gssl_graph as gssl
from gssl_graph.problem.leakage import have_equal_inputs
from leaky_graphs import choose_values, make_accounts

ACCOUNTS = make_accounts((0.8, 0.2), size=900, label_count=300)
NOTES = ACCOUNTS.columns["notes"]
HAS_STATUS = ACCOUNTS.is_known | (np.arange(900) % 5 < 2)
GRAPH = ACCOUNTS.build_graph(
    {
        "status": choose_values(HAS_STATUS, [("won", "lost")[index] for index in ACCOUNTS.y_true]),
        "tier": choose_values(ACCOUNTS.is_known_fraud, "blocked", list("abc" * 300)),
        "notes": choose_values(
            ACCOUNTS.is_known_fraud, [f"{note} refund" for note in NOTES], NOTES
        ),
    }
)


@pytest.fixture(scope="module")
def result():
    return ACCOUNTS.classify(GRAPH)


def find_status_holders(problem):
    return problem.attributed_graph.get_feature_blocks("status")[0].has_value


def test_update_masks_what_a_fresh_run_masks(result, tmp_path):
    labels = {node: int(ACCOUNTS.y_true[node]) for node in range(300, 305)}
    fresh = ACCOUNTS.load_problem(GRAPH, ACCOUNTS.labels | labels)
    result.save(tmp_path / "run.gssl")
    for run in (result, gssl.load(tmp_path / "run.gssl")):
        updated = gssl.update(run, labels)
        assert updated.info.leaks == fresh.leaks == result.info.leaks
        assert have_equal_inputs(updated.problem.attributed_graph, fresh.attributed_graph)
        assert updated.model.stacking is run.model.stacking
    assert (find_status_holders(fresh) != find_status_holders(result.problem)).sum() <= 5


def test_update_with_an_unchanged_mask_keeps_the_cached_graph(result):
    assert gssl.update(result, {}).problem.attributed_graph is result.problem.attributed_graph


def test_audit_nodes_are_masked_like_the_other_nodes(result):
    audited = gssl.update(result, dict(list(ACCOUNTS.labels.items())[:50]), audit=True)
    block = audited.problem.attributed_graph.get_feature_blocks("tier")[0]
    assert block.counts[:, [block.terms.to_pylist().index("blocked")]].nnz == 0


def test_mask_does_not_depend_on_the_order_of_the_nodes(result):
    order = np.random.default_rng(0).permutation(900)
    columns = {name: [values[node] for node in order] for name, values in GRAPH.columns.items()}
    graph = gssl.Graph(order.tolist(), *np.argsort(order)[ACCOUNTS.edges], columns=columns)
    problem = ACCOUNTS.load_problem(graph)
    pairs = zip(
        problem.attributed_graph.get_feature_blocks(),
        result.problem.attributed_graph.get_feature_blocks(),
        strict=True,
    )
    for actual, expected in pairs:
        assert expected.counts is None or not (actual.counts != expected.counts[order]).nnz


def test_summary_describes_the_masked_properties(result):
    descriptions = result.info.learned.properties
    assert descriptions["score"] == "number"
    assert descriptions["status"].startswith("category, masked in part")
