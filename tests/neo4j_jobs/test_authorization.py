"""On a server with roles, a worker starts only with allow-lists or `--allow-all`.

Community Edition has no roles, so these tests replace the rows of `dbms.components()`.
"""

from itertools import combinations

import pytest

from gssl_graph import InputError
from gssl_neo4j.jobs import authorization
from gssl_neo4j.jobs.worker import Worker
from gssl_neo4j.limits import Limits

ALLOW_LISTS = {"labels": ["P"], "types": ["R", "S"], "properties": ["topic", "weight"]}


@pytest.fixture(autouse=True)
def enterprise_edition(monkeypatch):
    rows = "UNWIND [['Neo4j Kernel', 'enterprise'], ['Cypher', '']] AS row "
    rows += "WITH row[0] AS name, row[1] AS edition"
    call = "CALL dbms.components() YIELD name, edition"
    query = authorization._EDITION_QUERY.replace(call, rows)
    monkeypatch.setattr(authorization, "_EDITION_QUERY", query)


def test_incomplete_allow_lists_are_rejected(neo4j_driver):
    subsets = (subset for length in range(3) for subset in combinations(ALLOW_LISTS, length))
    for list_names in subsets:
        limits = Limits().apply_worker_limits(**{name: ALLOW_LISTS[name] for name in list_names})
        missing_flags = ", ".join(
            f"--allow-{name}" for name in ALLOW_LISTS if name not in list_names
        )
        with pytest.raises(InputError, match=f"with {missing_flags}, or pass --allow-all"):
            Worker(neo4j_driver, None, 20, limits)


def test_failed_startup_check_leaves_jobs_queued(small_db, run_worker_command, capsys):
    job_id = small_db.submit_job()
    queued_job = small_db.get_job(job_id)
    for variables in ({}, {"GSSL_ALLOW_ALL": "false"}, {"GSSL_DENY_LABELS": "Secret"}):
        assert run_worker_command(**variables)
        assert "this server has roles" in capsys.readouterr().err
    assert run_worker_command(GSSL_ALLOW_ALL="no")
    assert "GSSL_ALLOW_ALL must be true or false" in capsys.readouterr().err
    assert small_db.get_job(job_id) == queued_job


def test_allow_lists_pass_startup_check_and_deny_other_properties(small_db, run_worker_command):
    allowed_id, denied_id = (
        small_db.submit_job(),
        small_db.submit_job(targetProperty="other", prefix="copy"),
    )
    run_worker_command(
        "--allow-labels", "P", GSSL_ALLOW_TYPES="R,S", GSSL_ALLOW_PROPERTIES="topic,weight"
    )
    assert small_db.get_job(allowed_id)["status"] == "DONE"
    assert "may not read the node property 'other'" in small_db.get_job(denied_id)["error"]


def test_allow_all_passes_startup_check_and_enforces_explicit_lists(small_db, run_worker_command):
    small_db.submit_job()
    assert not run_worker_command(GSSL_ALLOW_ALL="true")
    small_db.assert_probabilities()
    job_id = small_db.submit_job(targetProperty="other", prefix="copy")
    run_worker_command("--allow-all", "--allow-properties", "topic")
    assert "--allow-properties" in small_db.get_job(job_id)["error"]
