"""Fixtures that run each test on both Neo4j releases, with the same jar."""

import pytest

from gssl_neo4j.sandbox import LATEST, LTS
from neo4j_fixtures import VERSION, start_server
from workers import start_worker_thread

# A weighted path a - u - v - b with a shortcut, a venue, and an isolated paper.
CREATE_PAPERS = """
    CREATE (a:Paper {name: 'a', topic: 'A'}), (b:Paper {name: 'b', topic: 'B'}),
           (u:Paper {name: 'u'}), (v:Paper:Draft {name: 'v'}), (:Paper {name: 'isolated'}),
           (a)-[:CITES {weight: 3}]->(u)-[:CITES]->(v)-[:CITES {weight: 2}]->(b),
           (u)-[:THANKS]->(b), (a)-[:IN]->(:Venue {name: 'venue'})"""


@pytest.fixture(scope="session", params=[LTS, LATEST])
def server(request):
    if request.param == VERSION:
        yield request.getfixturevalue("neo4j_server")
    else:
        with start_server(request.param) as other_server:
            yield other_server


@pytest.fixture(scope="module")
def driver(server):
    with server.driver() as driver:
        driver.execute_query("MATCH (n) DETACH DELETE n")
        yield driver
        driver.execute_query("MATCH (n) DETACH DELETE n")


@pytest.fixture(scope="module")
def shared_worker(server, driver):
    with start_worker_thread(server) as worker:
        yield worker


@pytest.fixture
def run_cypher(driver):
    """Load `CREATE_PAPERS`, and return a function that runs a query without retries."""

    def run_query(query, **parameters):
        with driver.session(notifications_min_severity="OFF") as session:
            return list(session.run(query, parameters))

    run_query("MATCH (n:!GsslWorker) DETACH DELETE n")
    run_query(CREATE_PAPERS)
    return run_query
