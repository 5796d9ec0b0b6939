"""`fromJob` and the workers' run caches."""

import time

import pytest
from neo4j.exceptions import ClientError

from workers import start_worker_process, start_worker_thread

BASE_CONFIG = {"nodeLabels": ["Paper"], "targetProperty": "topic"}
EXPLAIN = """MATCH (n {name: $name}) CALL gssl.explain(n, $config)
    YIELD share, predictedProbabilities, runAgeSeconds, recomputed
    RETURN share, predictedProbabilities.A AS p, runAgeSeconds, recomputed"""


def test_cached_run_is_reused_until_worker_restarts(server, run_cypher):
    def explain_node():
        return run_cypher(EXPLAIN, name="u", config={"fromJob": "first"})[0]

    with start_worker_thread(server), start_worker_thread(server):
        config = BASE_CONFIG | {"jobId": "first", "method": "rendezvous"}
        run_cypher("CALL gssl.classify.stats($config)", config=config)
        run_cypher("MATCH (n {name: 'v'}) SET n.topic = 'B'")
        rows = [explain_node() for _ in range(5)]
        time.sleep(0.1)  # The resolution of `runAgeSeconds`.
        rows.append(explain_node())
        assert [row["p"] for row in rows] == pytest.approx([9 / 14] * 6, abs=1e-6)
        assert {row["recomputed"] for row in rows} == {False}
        assert rows[0]["runAgeSeconds"] < rows[-1]["runAgeSeconds"]
        job_keys = run_cypher("MATCH (j:GsslJob) RETURN keys(j)")[0][0]
        assert not [key for key in job_keys if key.startswith("privileges.")]
    with start_worker_process(server):
        for is_recomputed in (True, False):
            assert explain_node().values("p", "recomputed") == [pytest.approx(3 / 5), is_recomputed]


@pytest.mark.parametrize("key_config", [{}, {"keyProperty": "name"}], ids=["ids", "keys"])
def test_from_job_inspects_cached_auto_run(server, run_cypher, key_config):
    from_job = {"fromJob": "auto"}
    with start_worker_thread(server):
        run_cypher(
            "CALL gssl.classify.write($config)", config=BASE_CONFIG | key_config | {"jobId": "auto"}
        )
        ((stored_probability,),) = run_cypher("MATCH (n {name: 'u'}) RETURN n.gssl_p_A")
        (row,) = run_cypher(EXPLAIN, name="u", config=from_job)
        assert row.values("share", "p") == [None, stored_probability]
        assert len(run_cypher(EXPLAIN, name="u", config=from_job | {"influences": True})) == 2
        assert run_cypher("CALL gssl.suspects($config)", config=from_job | BASE_CONFIG) == []

        run_cypher("MATCH (n {name: 'isolated'}) SET n = {name: 'another', topic: 'A'}")
        rows = run_cypher("CALL gssl.suggest($config)", config=from_job)
        assert sorted(row["node"]["name"] for row in rows) == ["u", "v"]
        for name, config, message in (
            ("another", from_job, "if it is new or has changed"),
            ("u", from_job | {"alpha": 0.5}, "alpha cannot be set"),
            ("u", {"fromJob": "absent"}, "must be the jobId of an existing job; got 'absent'"),
        ):
            with pytest.raises(ClientError, match=message):
                run_cypher(EXPLAIN, name=name, config=config)
