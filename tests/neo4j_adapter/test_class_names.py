"""A class node is never named by its element id."""

import pytest

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph
from gssl_neo4j.limits import Limits


def create_movies(driver, first_genre, second_genre, relationship="-[:IN]->"):
    driver.execute_query(
        f"""CREATE (a:Movie {{k: 0, title: 'a'}})-[:R]->(:Movie {{k: 1, title: 'b'}}),
                   (c:Movie {{k: 2, title: 'c'}})-[:R]->(:Movie {{k: 3, title: 'd'}}),
                   (a){relationship}(:Genre $first), (c){relationship}(:Genre $second)""",
        first=first_genre,
        second=second_genre,
    )


def classify_genres(graph, **settings):
    return gssl.classify(graph, class_relation="IN", method="rendezvous", **settings)


@pytest.mark.parametrize(
    ("first", "second", "key", "names"),
    [
        ({"name": "Noir"}, {"name": "Western"}, None, None),
        ({"name": "Noir"}, {"name": "Western"}, "k", None),
        ({"name": "Noir"}, {"name": "Western"}, None, "title"),
        ({"Name": "Noir", "about": "x"}, {"Name": "Western", "about": "y"}, None, None),
        (
            {"text": "Noir", "name": "x", "n": 1},
            {"text": "Western", "name": "x", "n": 2},
            None,
            None,
        ),
    ],
)
def test_unique_string_property_names_the_classes(neo4j_driver, first, second, key, names):
    create_movies(neo4j_driver, first, second)
    graph = Neo4jGraph(neo4j_driver, "Movie", key=key)
    classify_genres(graph, names=names).write(graph)
    query = "MATCH (n)-[:gssl_IN]->() RETURN n.gssl_label, n.gssl_p_Noir ORDER BY n.k"
    assert list(map(tuple, neo4j_driver.execute_query(query).records)) == [
        ("Noir", 1),
        ("Western", 0),
    ]


def test_class_relationships_may_start_at_class_nodes(neo4j_driver):
    create_movies(neo4j_driver, {"name": "Noir"}, {"name": "Western"}, "<-[:IN]-")
    assert classify_genres(Neo4jGraph(neo4j_driver)).classes == ("Noir", "Western")


def test_key_takes_precedence_over_inferred_name(neo4j_driver):
    create_movies(neo4j_driver, {"name": "Noir", "k": 7}, {"name": "Western", "k": 8})
    assert classify_genres(Neo4jGraph(neo4j_driver, "Movie", key="k")).classes == (7, 8)


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ({"n": 1}, {"n": 2}, None),
        ({"name": "Noir"}, {"name": " "}, None),
        ({"en": "Noir", "de": "Krimi"}, {"en": "Comedy", "de": "Komödie"}, None),
        ({"name": "Noir"}, {"name": "Noir"}, "name"),
        ({"name": "Noir"}, {"name": "Western", "title": "Noir"}, "title"),
    ],
)
def test_missing_or_ambiguous_class_names_are_rejected(neo4j_driver, first, second, names):
    create_movies(neo4j_driver, first, second)
    with pytest.raises(gssl.InputError, match=r"has no unique name.* Set names"):
        classify_genres(Neo4jGraph(neo4j_driver, "Movie"), names=names)


def test_property_excluded_by_limits_is_not_a_class_name(neo4j_driver):
    create_movies(neo4j_driver, {"name": "Noir"}, {"name": "Western"})
    graph = Neo4jGraph(neo4j_driver, "Movie")
    graph.limits = Limits().apply_worker_limits(properties=["k"])
    with pytest.raises(gssl.InputError, match="has no unique name"):
        classify_genres(graph)
