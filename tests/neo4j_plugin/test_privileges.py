"""The limits that the plugin derives from a role, on the kernel classes of both Neo4j releases."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from gssl_neo4j.sandbox import LATEST, LTS, MissingToolError, get_plugin_jar
from gssl_neo4j.sandbox.install import RELEASES
from shared_data import skip_or_fail

GRANT_ALL = "GRANT NODE * *, GRANT RELATIONSHIP * *"
# Each role's rules, in the syntax of PrivilegesHarness.java, and its expected `privileges.*` lists.
ROLES = {
    GRANT_ALL: {},
    f"{GRANT_ALL}, DENY NODE Secret TRAVERSE": {"deniedLabels": "Secret"},
    f"{GRANT_ALL}, DENY NODE Secret TRAVERSE WHERE": {"deniedLabels": "Secret"},
    f"{GRANT_ALL}, DENY NODE Secret TRAVERSE, DENY NODE Secret topic": {"deniedLabels": "Secret"},
    f"{GRANT_ALL}, DENY RELATIONSHIP PAYS TRAVERSE": {"types": "CITES"},
    f"{GRANT_ALL}, DENY NODE Draft salary": {"nodeProperties": "topic,weight"},
    f"{GRANT_ALL}, DENY NODE Paper salary WHERE": {"nodeProperties": "topic,weight"},
    f"{GRANT_ALL}, DENY RELATIONSHIP PAYS weight": {"relationshipProperties": "salary,topic"},
    "GRANT NODE Paper *, GRANT RELATIONSHIP CITES *": {"labels": "Paper", "types": "CITES"},
    "GRANT NODE Paper *, DENY NODE Secret TRAVERSE, DENY NODE Draft salary, "
    "GRANT RELATIONSHIP * TRAVERSE, GRANT RELATIONSHIP * weight": {
        "labels": "Paper",
        "deniedLabels": "Secret",
        "nodeProperties": "topic,weight",
        "relationshipProperties": "weight",
    },
    "GRANT NODE Paper *, GRANT NODE Draft TRAVERSE, GRANT NODE Draft topic": {
        "labels": "Draft,Paper",
        "nodeProperties": "topic",
        "types": "",
    },
    "GRANT NODE Paper * WHERE": {"labels": "", "types": ""},
    f"{GRANT_ALL}, DENY NODE * salary, DENY NODE Secret TRAVERSE, BOOSTED": {},
}
# Neo4j 5.26 has property-based rules for nodes only.
LATEST_ROLES = {f"{GRANT_ALL}, DENY RELATIONSHIP PAYS TRAVERSE WHERE": {"types": "CITES"}}


def build_classpath(version, *directories):
    entries = [*directories, get_plugin_jar(), RELEASES[version].fetch_jars() / "*"]
    return os.pathsep.join(map(str, entries))


@pytest.fixture(scope="module")
def harness_directory(tmp_path_factory):
    if not shutil.which("javac"):
        skip_or_fail("javac is not on the PATH.")
    try:
        classpath = build_classpath(LTS)
    except MissingToolError as error:
        skip_or_fail(str(error))
    output_directory = tmp_path_factory.mktemp("classes")
    source = Path(__file__).with_name("java") / "PrivilegesHarness.java"
    command = ["javac", "-proc:none", "-cp", classpath, "-d", output_directory, source]
    subprocess.run(command, check=True)
    return output_directory


@pytest.mark.parametrize(("version", "roles"), [(LTS, ROLES), (LATEST, ROLES | LATEST_ROLES)])
def test_roles_are_converted_to_limits(harness_directory, version, roles):
    command = ["java", "-cp", build_classpath(version, harness_directory), "gssl.PrivilegesHarness"]
    output = subprocess.check_output(command, input="\n".join(roles), text=True)
    limits = [
        dict(entry.removeprefix("privileges.").split("=") for entry in line.split())
        for line in output.splitlines()
    ]
    assert dict(zip(roles, limits, strict=True)) == roles
