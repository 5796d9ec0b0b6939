"""The compose file is valid, and its commands and the Dockerfile's work without a container."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gssl_neo4j.sandbox import LTS
from neo4j_fixtures import start_server
from shared_data import skip_or_fail
from workers import wait_until

ROOT = Path(__file__).resolve().parents[1]


def run_compose_config(password):
    clients = [["docker-compose"], ["docker", "compose"]]
    for client in (client for client in clients if shutil.which(client[0])):
        version = subprocess.run([*client, "version", "--short"], capture_output=True).stdout
        if version and not version.startswith(b"1."):
            command = [*client, "--env-file", os.devnull, "config", "--format", "json"]
            env = os.environ | {"NEO4J_PASSWORD": password}
            return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    return skip_or_fail("Docker Compose 2 or later is not installed.")


def parse_stages():
    """Return the Dockerfile's instructions by stage name."""
    instructions_by_stage = {}
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        instruction, _, arguments = line.partition(" ")
        if instruction == "FROM":
            instructions_by_stage[arguments.split()[-1]] = steps = []
        if instruction.isupper():
            steps.append((instruction, arguments))
    return instructions_by_stage


def build_stages(directory, env):
    """Execute the Dockerfile's instructions, with a directory as each stage's file system."""
    for name, steps in parse_stages().items():
        working_directory = root = directory / name
        for instruction, arguments in steps:
            if instruction == "WORKDIR":
                (working_directory := root / arguments.lstrip("/")).mkdir(parents=True)
            elif instruction == "RUN" and not arguments.startswith("useradd"):
                tools = {"PATH": os.environ["PATH"]} if name == "plugin" else {}
                python = arguments.replace("python ", f"{sys.executable} ")
                subprocess.run(
                    python, shell=True, cwd=working_directory, env=env | tools, check=True
                )
            elif instruction == "COPY":
                *sources, destination = arguments.split()
                origin = ROOT
                if sources[0].startswith("--from="):
                    origin = directory / sources.pop(0).removeprefix("--from=")
                else:
                    allowed = (ROOT / ".dockerignore").read_text().split()
                    assert {f"!{Path(source).parts[0]}" for source in sources} <= set(allowed)
                (target := working_directory / destination.lstrip("/")).mkdir(
                    parents=True, exist_ok=True
                )
                for source in (origin / path.lstrip("/") for path in sources):
                    if source.is_dir():
                        shutil.copytree(source, target, dirs_exist_ok=True)
                    else:
                        shutil.copy(source, target)


def test_compose_requires_a_password():
    process = run_compose_config("")
    assert process.returncode
    assert "choose a password" in process.stderr


def test_ports_bind_to_loopback_and_worker_is_not_root():
    services = json.loads(run_compose_config("long enough").stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 2
    assert services["neo4j"]["environment"]["NEO4J_AUTH"] == "neo4j/long enough"
    assert "user" not in services["worker"]
    assert int(dict(parse_stages()[services["worker"]["build"]["target"]])["USER"]) > 0


def test_built_server_and_worker_run_a_classification(tmp_path):
    if not shutil.which("mvn"):
        skip_or_fail("Maven is not installed.")
    site = tmp_path / "site"
    # No Java tools are on this PATH. Dependencies come from the running environment.
    env = os.environ | {"PATH": str(site / "bin"), "PYTHONPATH": str(site), "PIP_TARGET": str(site)}
    env |= {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    example_services = json.loads(run_compose_config("long enough").stdout)["services"]
    settings = {
        name.removeprefix("NEO4J_").replace("_", ".").replace("..", "_"): value
        for name, value in example_services["neo4j"]["environment"].items()
        if name != "NEO4J_AUTH"
    }
    build_stages(tmp_path, env | {"XDG_CACHE_HOME": str(tmp_path / "empty cache")})
    (jar,) = (tmp_path / "server/var/lib/neo4j/plugins").iterdir()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gssl_neo4j.sandbox.server.get_plugin_jar", lambda: jar)
        with start_server(LTS, heap="512m", settings=settings) as server:
            services = json.loads(run_compose_config(server.password).stdout)["services"]
            _, *health_check = services["neo4j"]["healthcheck"]["test"]
            subprocess.run(
                [argument.replace("7687", str(server.port)) for argument in health_check],
                check=True,
            )
            env |= services["worker"]["environment"]
            assert env["NEO4J_URI"] == "bolt://neo4j:7687"
            env["NEO4J_URI"] = server.uri
            command = json.loads(dict(parse_stages()["worker"])["ENTRYPOINT"])
            with subprocess.Popen(command, env=env) as worker, server.driver() as driver:
                run_query = driver.execute_query
                try:
                    wait_until(lambda: run_query("MATCH (w:GsslWorker) RETURN w").records)
                    run_query("CREATE (:P {t: 'A'})-[:R]->(:P), (:P {t: 'B'})")
                    run_query("CALL gssl.classify.write({targetProperty: 't', method: 'pgp'})")
                    labels = run_query("MATCH (n:P) WHERE n.t IS NULL RETURN n.gssl_label").records
                finally:
                    worker.terminate()
    assert (labels[0][0], worker.returncode) == ("A", 0)
