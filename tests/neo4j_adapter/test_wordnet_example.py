"""The WordNet example, from an empty database through the procedure and a worker."""

import re
import subprocess
import sys
from pathlib import Path

from shared_data import skip_or_fail

EXAMPLE = Path(__file__).parents[2] / "examples/neo4j_wordnet.py"


def test_wordnet_is_classified_from_cypher(neo4j_server):  # The fixture skips without Java.
    if not Path("/usr/share/wordnet/data.noun").exists():
        skip_or_fail("needs Debian's wordnet-base")
    output = subprocess.check_output([sys.executable, EXAMPLE], text=True)
    assert "Wrote 82,115 senses from 4,106 known ones" in output
    assert int(re.search(r"(\d+)% of the rest right", output)[1]) >= 85
    assert re.search(r"crane, large long-necked wading bird.*: animal ", output)
    assert re.search(r"crane, lifts and moves heavy objects.*: artifact ", output)
