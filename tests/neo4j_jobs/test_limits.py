"""A worker's read limits, and the memory limit of its run cache."""

import re

import pytest

from gssl_neo4j.jobs.worker import Worker
from gssl_neo4j.limits import Limits

ALLOW_LISTS = {"labels": ["P"], "types": ["R", "S"], "properties": ["topic", "weight", "color"]}


@pytest.fixture
def secret_db(small_db):
    small_db.run_query(
        "MATCH (n:P) SET n:Hidden, n.secret = 'confidential' + n.k % 2, n.color = 'c' + n.k % 2"
    )
    small_db.run_query(
        "MATCH (a {k: 1}), (b {k: -2}) CREATE (a)-[:CONFIDENTIAL {confidential_weight: 1}]->(b)"
    )
    small_db.run_query("MATCH (a {k: 2}) CREATE (a)-[:R]->(:Restricted {topic: 'confidential'})")
    return small_db


CALLER_LIMITS = {
    "caller": {
        "privileges.labels": ALLOW_LISTS["labels"],
        "privileges.types": ALLOW_LISTS["types"],
        "privileges.nodeProperties": ["topic", "color"],
        "privileges.relationshipProperties": ["weight"],
    },
    "caller-0.2": {f"readable.{list_name}": names for list_name, names in ALLOW_LISTS.items()},
}


@pytest.fixture(params=["worker", *CALLER_LIMITS])
def run_limited_job(request, secret_db):
    """Return a function that runs a job under worker limits, or under caller privileges."""

    def run_job(**settings):
        if request.param in CALLER_LIMITS:
            return secret_db.run_job(**settings, **CALLER_LIMITS[request.param])
        job_id = secret_db.submit_job(**settings)
        Worker(secret_db.driver, None, 20, Limits().apply_worker_limits(**ALLOW_LISTS)).serve_jobs(
            once=True
        )
        return secret_db.get_job(job_id)

    return run_job


def test_job_reads_only_allowed_names(secret_db, run_limited_job):
    job = run_limited_job()
    assert (job["nodeCount"], job["relationshipCount"]) == (5, 6)
    secret_db.assert_probabilities()
    (node,) = secret_db.run_query("MATCH (n {k: 1}) RETURN elementId(n)")
    job = run_limited_job(method="auto", featureProperties="*", mode="explain", nodeId=node)
    assert "learned.properties.color" in job
    jobs = [job, *(run_limited_job(**{key: "typo"}) for key in ("nodeLabels", "targetProperty"))]
    for word in ("confidential", "secret", "hidden", "restricted"):
        assert word not in str(jobs).lower()


def test_name_outside_allow_list_is_rejected(run_limited_job):
    for key, name in {
        **dict.fromkeys(("targetProperty", "nameProperty", "keyProperty"), "secret"),
        **dict.fromkeys(("nodeLabels", "targetNodeLabels"), "Hidden"),
        "relationshipTypes": "CONFIDENTIAL",
        "relationshipWeightProperty": "confidential_weight",
    }.items():
        assert "may not read the" in run_limited_job(**{key: name})["error"], key


@pytest.mark.parametrize("source", ["--deny-labels", "the caller's privileges"])
def test_denied_label_excludes_nodes_that_also_have_allowed_labels(small_db, source):
    small_db.run_query("MATCH (n {k: 3}) SET n:Secret")
    is_worker_limit = source.startswith("--")
    privileges = {} if is_worker_limit else {"privileges.deniedLabels": ["Secret"]}
    allowed_id = small_db.submit_job(nodeLabels=["P"], **privileges)
    denied_id = small_db.submit_job(nodeLabels=["Secret"], **privileges)
    limits = Limits().apply_worker_limits(denied_labels=["Secret"] if is_worker_limit else None)
    Worker(small_db.driver, None, 20, limits).serve_jobs(once=True)
    assert small_db.get_job(allowed_id)["nodeCount"] == 4
    assert small_db.read_values() == pytest.approx({1: 1 / 2, 2: 2 / 3})
    assert f"Some node labels are excluded by {source}." in small_db.get_job(denied_id)["error"]


def test_access_errors_name_the_responsible_flag(secret_db):
    secret_db.run_query(
        "MATCH (n:P) WHERE n.k < 0 CREATE (n)-[:IN_CLASS]->(:Class {name: n.topic})"
    )
    secret_db.run_query("MATCH (n:Restricted) SET n.level = 'high'")
    limits = Limits().apply_worker_limits(["P"], ["R", "S", "IN_CLASS"], ["topic", "level", "name"])
    cases = [
        ({"targetProperty": None, "classRelationshipType": "IN_CLASS"}, "--allow-labels"),
        ({"targetProperty": "level"}, "--allow-labels"),
        ({"relationshipTypeWeights.CONFIDENTIAL": 2.0}, "--allow-types"),
        ({"targetProperty": None, "classRelationshipType": "CONFIDENTIAL"}, "--allow-types"),
        ({"knnProperties": ["k"]}, "--allow-properties"),
        ({"mode": "evaluate", "timeProperty": "k"}, "--allow-properties"),
    ]
    job_ids = [secret_db.submit_job(**settings) for settings, _ in cases]
    Worker(secret_db.driver, None, 20, limits).serve_jobs(once=True)
    for job_id, (_, flag) in zip(job_ids, cases, strict=True):
        error = secret_db.get_job(job_id)["error"]
        assert flag in error
        assert re.search("may (not )?read", error.partition(". ")[0])


def test_overwrite_cannot_replace_unreadable_properties(secret_db, run_limited_job):
    secret_db.run_query("MATCH (n:P) SET n.credit_label = 'confidential'")
    error = run_limited_job(prefix="credit", overwrite=True)["error"]
    assert "may not read" in error
    assert "confidential" not in error
    assert set(secret_db.read_values("credit_label").values()) == {"confidential"}


def test_from_job_enforces_caller_privileges(secret_db):
    source_id = secret_db.submit_job(nameProperty="secret")
    settings = {"mode": "suggest", "fromJob": source_id}
    unrestricted_id = secret_db.submit_job(**settings)
    restricted_id = secret_db.submit_job(**settings, **{"readable.properties": []})
    secret_db.drain_queue()
    assert secret_db.get_job(unrestricted_id)["answer.name"][0].startswith("confidential")
    assert "may not read" in secret_db.get_job(restricted_id)["error"]


def test_env_file_sets_allow_lists(secret_db, run_worker_command):
    job_id = secret_db.submit_job(targetProperty="other")
    run_worker_command(GSSL_ALLOW_PROPERTIES="topic, weight")
    assert "allow ['topic', 'weight']" in secret_db.get_job(job_id)["error"]


def test_least_recently_used_run_is_evicted(small_db, monkeypatch):
    monkeypatch.setattr("gssl_neo4j.jobs.run_cache.estimate_size_bytes", lambda _: 2**20)
    worker = Worker(small_db.driver, None, 20, cache_megabytes=2)

    def run_job(**settings):
        job_id = small_db.submit_job(**settings)
        worker.serve_jobs(once=True)
        return small_db.get_job(job_id)

    def is_recomputed(job_id):
        return run_job(mode="suspects", fromJob=job_id)["recomputed"]

    run_job(mode="stats", jobId="a")
    run_job(mode="stats", jobId="b")
    assert not is_recomputed("a")
    run_job(mode="stats", jobId="c")
    assert [is_recomputed(job_id) for job_id in "acb"] == [False, False, True]


def test_run_above_memory_limit_is_not_cached(empty_db):
    empty_db.load_graph(2000)
    for megabytes, is_recomputed in ((0.2, True), (5, False)):
        job_id = empty_db.submit_job(mode="suspects", fromJob=empty_db.submit_job(mode="stats"))
        Worker(empty_db.driver, None, 20, cache_megabytes=megabytes).serve_jobs(once=True)
        assert empty_db.get_job(job_id)["recomputed"] is is_recomputed
