"""Classify WordNet's 82,115 noun senses into 26 categories in Cypher, with 5% of them labeled.

The script starts a temporary server and a worker. WordNet 3.0 is Princeton University's, and comes
from `apt install wordnet-base`.
"""

import os
import subprocess
import sys
from pathlib import Path

from gssl_neo4j.sandbox import Sandbox

NOUNS = Path("/usr/share/wordnet/data.noun")
WORKER = [sys.executable, "-m", "gssl_graph", "neo4j", "worker"]
# The lexicographers' files, which WordNet numbers from 3.
CATEGORIES = """top act animal artifact attribute body cognition communication event feeling food
    group location motive object person phenomenon plant possession process quantity relation shape
    state substance time"""
TYPES = {"@": "IS_A", "@i": "IS_A", "#m": "MEMBER_OF", "#p": "PART_OF", "#s": "SUBSTANCE_OF"}

CREATE_SENSES = "UNWIND $rows AS row CREATE (s:Sense) SET s = row"
CREATE_LINKS = """
UNWIND $rows AS row MATCH (a:Sense {id: row[0]}), (b:Sense {id: row[2]})
CREATE (a)-[:$(row[1])]->(b)"""

# IS_A links senses of the same category more often than MEMBER_OF, which gets a lower weight.
CLASSIFY = """
CALL gssl.classify.write({nodeLabels: ['Sense'], keyProperty: 'id', targetProperty: 'category',
                          relationshipTypeWeights: {MEMBER_OF: 0.1}, topK: 2})
YIELD nodesWritten, knownCount"""
ACCURACY = """
MATCH (s:Sense) WHERE s.category IS NULL RETURN avg(toInteger(s.gssl_label = s.truth))"""
CRANES = """
MATCH (s:Sense) WHERE 'crane' IN s.words
RETURN s.gssl_label, s.gssl_confidence, coalesce(s.gssl_p_animal, 0) AS animal, s.gloss
ORDER BY animal DESC"""


def read_wordnet():
    """Parse lines of: id, file, n, word count in hex, words, pointer count, pointers | gloss."""
    categories = dict(enumerate(CATEGORIES.split(), start=3))
    senses, links = [], []
    for line in NOUNS.read_text("utf-8").splitlines():
        if line.startswith(" "):  # The licence.
            continue
        head, _, gloss = line.partition(" | ")
        offset, file_number, _, word_count, *fields = head.split()
        word_field_count = 2 * int(word_count, 16)  # Each word is followed by its lexical id.
        words = fields[:word_field_count:2]
        pointers = fields[word_field_count + 1 :]
        true_category = categories[int(file_number)]
        sense = {"id": int(offset), "words": words, "gloss": gloss[:40], "truth": true_category}
        senses.append(sense if len(senses) % 20 else sense | {"category": true_category})
        for symbol, target in zip(pointers[::4], pointers[1::4], strict=True):
            if symbol in TYPES:
                links.append([int(offset), TYPES[symbol], int(target)])
    return senses, links


def load_wordnet(driver):
    driver.execute_query("CREATE CONSTRAINT FOR (s:Sense) REQUIRE s.id IS UNIQUE")
    for query, rows in zip((CREATE_SENSES, CREATE_LINKS), read_wordnet(), strict=True):
        for start in range(0, len(rows), 10_000):
            driver.execute_query(query, rows=rows[start : start + 10_000])


if not NOUNS.exists():
    sys.exit(f"{NOUNS} is missing. Install it with: apt install wordnet-base")

with (
    Sandbox() as server,
    server.driver() as driver,
    subprocess.Popen(WORKER, env=os.environ | server.env, stderr=subprocess.PIPE) as worker,
):
    try:
        load_wordnet(driver)
        worker.stderr.readline()  # The worker logs a line when it is ready.
        ((written_count, labeled_count),) = driver.execute_query(CLASSIFY).records
    finally:
        worker.terminate()

    ((accuracy,),) = driver.execute_query(ACCURACY).records
    print(
        f"Wrote {written_count:,} senses from {labeled_count:,} known ones; {accuracy:.0%} of the "
        "rest right."
    )
    for category, confidence, animal, gloss in driver.execute_query(CRANES).records:
        print(f"crane, {gloss}...: {category} ({confidence:.2f}), animal with {animal:.2f}")
