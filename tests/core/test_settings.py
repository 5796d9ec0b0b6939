"""`Settings`, and the flags, job keys and validation that follow from its declarations."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest

import gssl_graph as gssl

PATH_GRAPH = nx.path_graph(6)
LABELS = {0: "A", 1: "A", 4: "B", 5: "B"}

NEW_FIELDS = """\
    max_hops: int | None = declare_setting(None, "the maximum length of a path")
    use_cache: bool = declare_setting(True, "do not cache")
    merge_mode: Literal["sum", "max"] = declare_setting("sum", "how edges are merged")
    class_costs: Mapping[str, float] | None = declare_setting(None, "a cost per class")
"""
INTERFACE_SCRIPT = """
import json
from argparse import ArgumentParser

import gssl_graph as gssl
from gssl_graph.cli import add_classify_options, classify_options
from gssl_neo4j.jobs.configuration import Configuration
from gssl_neo4j.jobs.keys import format_job_key

parser = ArgumentParser()
add_classify_options(parser)
flags = "--label topic --max-hops 3 --no-use-cache --merge-mode max --class-costs A=2"
command_settings = gssl.Settings(**classify_options(parser.parse_args(flags.split())))
job = {"targetProperty": "topic", "maxHops": 3, "useCache": False, "mergeMode": "max"}
job_settings = Configuration("stats", job | {"classCosts.A": 2.0}).settings
output = {"help": " ".join(parser.format_help().split()), "errors": []}
for interface, settings in (("command", command_settings), ("job", job_settings)):
    output[interface] = [
        settings.max_hops, settings.use_cache, settings.merge_mode, settings.class_costs
    ]
for invalid_entry in ({"maxHops": 1.5}, {"useCache": 0}, {"mergeMode": "min"}):
    try:
        with gssl.use_parameter_formatter(format_job_key):
            Configuration("stats", job | invalid_entry)
    except gssl.InputError as error:
        output["errors"].append(str(error))
print(json.dumps(output))
"""


def test_keywords_override_settings_object():
    settings = gssl.Settings(LABELS, method="rendezvous")
    assert gssl.classify(PATH_GRAPH, settings)[2]["A"] == pytest.approx(2 / 3)
    assert gssl.classify(PATH_GRAPH, settings, method="pgp").info.method.name == "pgp"


def test_only_evaluate_accepts_several_methods():
    settings = gssl.Settings(LABELS, method=["pgp", "rendezvous"])
    comparison = gssl.evaluate(PATH_GRAPH, settings, folds=4)
    assert list(comparison) == ["pgp", "rendezvous"]
    assert comparison["rendezvous"].accuracy == 1
    with pytest.raises(gssl.InputError, match="list of methods is for evaluate"):
        gssl.classify(PATH_GRAPH, settings)


def test_new_field_gets_flag_job_key_and_validation(tmp_path):
    package = shutil.copytree(Path(gssl.__file__).parent, tmp_path / "gssl_graph")
    source = (package / "settings.py").read_text("utf-8")
    marker = "    _: KW_ONLY\n"
    (package / "settings.py").write_text(source.replace(marker, marker + NEW_FIELDS), "utf-8")
    # With `-c`, the working directory comes first on the import path.
    output = json.loads(
        subprocess.check_output([sys.executable, "-c", INTERFACE_SCRIPT], cwd=tmp_path)
    )
    assert output["command"] == output["job"] == [3, False, "max", {"A": 2.0}]
    assert "--merge-mode {sum,max} how edges are merged (default: sum)" in output["help"]
    assert output["errors"] == [
        "maxHops is 1.5; expected an integer.",
        "useCache is 0; expected true or false.",
        "mergeMode is 'min'; expected one of 'sum', 'max'.",
    ]


@pytest.mark.parametrize(("attribute", "page"), [("flag", "command.md"), ("job_key", "jobs.md")])
def test_declared_spellings_are_unique_and_documented(attribute, page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    spellings = list(filter(None, (getattr(spec, attribute) for spec in gssl.list_setting_specs())))
    assert len(set(spellings)) == len(spellings)
    assert [spelling for spelling in spellings if f"`{spelling}" not in text] == []


@pytest.mark.parametrize(
    "keywords",
    [
        {"time": "year", "group": "customer"},
        {"labels": "topic", "class_relation": "IN_GENRE"},
        {"labels": LABELS, "class_relation": "IN_GENRE"},
    ],
)
def test_mutually_exclusive_settings_are_rejected(keywords):
    with pytest.raises(gssl.InputError, match=f"{' and '.join(keywords)} are mutually exclusive"):
        gssl.Settings(**keywords)
