"""The committed runs of every format load exactly, and support every operation."""

import json

import numpy as np
import pytest

import gssl_graph as gssl
from gssl_graph.api import solve_problem
from gssl_graph.methods.auto.softmax import to_probabilities
from saved_run_fixtures import (
    CURRENT_DIRECTORY,
    FIXTURE_DIRECTORY,
    RELEASED_DIRECTORY,
    RUN_BUILDERS,
    describe_run,
)

FIXTURE_PATHS = sorted(FIXTURE_DIRECTORY.glob("*/*.gssl"))


@pytest.fixture(
    scope="module", params=FIXTURE_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def fixture_path(request):
    return request.param


@pytest.fixture(scope="module")
def loaded_run(fixture_path):
    """Shared between tests, so that a dropped model is refitted only once."""
    return gssl.load(fixture_path)


@pytest.fixture
def expected(fixture_path):
    return json.loads(fixture_path.with_suffix(".json").read_text())


def get_unlabeled_node(result):
    labeled_nodes = set(result.known)
    return next(node for node in result if node not in labeled_nodes)


def has_refitted_model(fixture_path, run):
    return fixture_path.parent != CURRENT_DIRECTORY and run.model is not None


def assert_same_model(updated, original):
    assert original.model is None or updated.model.stacking is original.model.stacking


@pytest.mark.parametrize("directory", [RELEASED_DIRECTORY, CURRENT_DIRECTORY], ids=["1", "3"])
def test_fixtures_cover_every_feature_type(directory):
    blocks = gssl.load(directory / "features.gssl").problem.attributed_graph.features.blocks
    expected = {"text", "date", "category", "tags", "vector", "number", "boolean"}
    assert {block.feature_type for block in blocks} == expected


def test_load_is_exact_and_survives_another_save(fixture_path, expected, tmp_path):
    run = gssl.load(fixture_path)
    assert describe_run(run) == expected["run"]
    run.save(tmp_path / "run.gssl")
    reloaded = gssl.load(tmp_path / "run.gssl")
    assert describe_run(reloaded) == expected["run"]
    assert reloaded.info == run.info


def test_load_write_save_and_to_pandas_do_not_refit(fixture_path, tmp_path, monkeypatch):
    monkeypatch.delattr(gssl.Auto, "fit")
    run = gssl.load(fixture_path)
    run.write(RUN_BUILDERS[fixture_path.stem]()[0])
    run.save(tmp_path / "run.gssl")
    assert len(run.to_pandas()) == len(run)
    assert repr(run)


def test_model_reproduces_the_probabilities(fixture_path, loaded_run):
    """If a stored model fails this, raise `MODEL_VERSION` and record the fixtures again."""
    recomputed = solve_problem(loaded_run.problem, loaded_run.model)
    if not has_refitted_model(fixture_path, loaded_run):
        np.testing.assert_allclose(recomputed.probabilities, loaded_run.probabilities, atol=1e-3)
    else:
        is_target = loaded_run.targets is None or loaded_run.targets
        assert np.mean(recomputed.winners == loaded_run.winners, where=is_target) > 0.9


def test_explanation_sums_to_the_stored_probabilities(loaded_run):
    node = get_unlabeled_node(loaded_run)
    explanation = gssl.explain(loaded_run, node)
    assert explanation.parts
    assert explanation.probabilities == pytest.approx(loaded_run[node])
    scores = np.sum([list(part.by_class.values()) for part in explanation.parts], axis=0)
    probabilities = to_probabilities(scores, loaded_run.multi_label)
    assert probabilities == pytest.approx(list(loaded_run[node].values()), abs=2e-4)


def test_evaluate_matches_the_recorded_accuracy(fixture_path, loaded_run, expected):
    evaluation = gssl.evaluate(loaded_run).to_dict()
    assert evaluation["count"] == expected["evaluation"]["count"]
    accuracy, expected_accuracy = evaluation["accuracy"], expected["evaluation"]["accuracy"]
    if expected_accuracy is not None and has_refitted_model(fixture_path, loaded_run):
        assert accuracy >= expected_accuracy - 0.03
    else:
        assert accuracy == pytest.approx(expected_accuracy, abs=0.03)


def test_update_without_graph_adds_the_label_and_keeps_the_model(loaded_run):
    node = get_unlabeled_node(loaded_run)
    updated = gssl.update(loaded_run, {node: loaded_run.classes[-1]})
    assert set(updated.known) == {*loaded_run.known, node}
    assert updated[node][loaded_run.classes[-1]] == 1
    assert_same_model(updated, loaded_run)


def test_update_with_unchanged_graph_keeps_model_and_labels(fixture_path, loaded_run):
    updated = gssl.update(loaded_run, graph=RUN_BUILDERS[fixture_path.stem]()[0])
    assert_same_model(updated, loaded_run)
    expected_labels = dict(loaded_run.labels)
    if has_refitted_model(fixture_path, loaded_run):
        # A label may change only to that of the refitted model.
        refitted = solve_problem(loaded_run.problem, loaded_run.model)
        for node, label in refitted.labels.items():
            if updated.labels[node] == label:
                expected_labels[node] = label
    assert dict(updated.labels) == expected_labels


def test_large_update_of_a_migrated_run_fits_only_the_new_model():
    run = gssl.load(RELEASED_DIRECTORY / "hub_labels.gssl")
    assert gssl.update(run, dict.fromkeys(range(100, 130), "A")).fitted_model
    assert run.fitted_model is None


def test_migration_keeps_the_keys_added_after_the_release():
    run = gssl.load(FIXTURE_DIRECTORY / "format-1-extended" / "leakage.gssl")
    problem, settings = run.problem, run.problem.settings
    assert (settings.decimal, settings.date_order) == (",", "dmy")
    assert settings.feature_types == {"zone": "category"}
    assert problem.fitted_types["price"].decimal == ","
    assert run.info.leaks == ("the property 'shelf'",)
    assert problem.unfiltered_graph.get_feature_blocks("shelf")
    assert not problem.attributed_graph.get_feature_blocks("shelf")


def test_migration_keeps_the_model_summary():
    learned = gssl.load(RELEASED_DIRECTORY / "trees.gssl").info.learned
    assert (learned.examples, learned.properties) == (420, {"x": "number", "y": "number"})
    assert learned.trees > 0
    assert sum(learned.sources.values()) == pytest.approx(1)


def test_write_sets_the_stored_confidences(fixture_path, loaded_run):
    graph, _ = RUN_BUILDERS[fixture_path.stem]()
    loaded_run.write(graph)
    expected = {node: max(row.values()) for node, row in loaded_run.items() if row}
    written = {node: value for node, value in graph.nodes(data="gssl_confidence") if value}
    assert written == pytest.approx(expected)
