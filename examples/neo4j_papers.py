"""Predict the topics of papers in Neo4j from their citations, and query the result in Cypher.

If NEO4J_URI and the other NEO4J_* variables are set, the script uses that server: it adds a few
nodes with a unique label and removes them on exit. Otherwise it starts a temporary server.
"""

import os
from contextlib import ExitStack
from uuid import uuid4

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph, connect
from gssl_neo4j.sandbox import Sandbox

PAPER = f"ExamplePaper_{uuid4().hex}"

with ExitStack() as stack:
    if "NEO4J_URI" in os.environ:
        driver = stack.enter_context(connect())
    else:
        driver = stack.enter_context(stack.enter_context(Sandbox()).driver())

    stack.callback(driver.execute_query, f"MATCH (p:{PAPER}) DETACH DELETE p")
    driver.execute_query(f"""
        CREATE (:{PAPER} {{title: 'Random walks', topic: 'graphs'}})
               <-[:CITES]-(:{PAPER} {{title: 'Spectral clustering'}})
               <-[:CITES]-(:{PAPER} {{title: 'Protein networks'}})
               -[:CITES]->(:{PAPER} {{title: 'Gene expression', topic: 'biology'}})
    """)

    papers = Neo4jGraph(driver, nodes=PAPER, relationships="CITES", key="title")
    gssl.classify(papers, "topic").write(papers)

    predictions = driver.execute_query(f"""
        MATCH (p:{PAPER}) WHERE p.topic IS NULL
        RETURN p.title, p.gssl_label, p.gssl_confidence ORDER BY p.title
    """)
    for title, topic, confidence in predictions.records:
        print(f"{title}: {topic} ({confidence:.2f})")
