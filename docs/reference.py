"""Writes reference.md from the docstrings of the public names."""

import inspect
import re
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import is_protocol

from numpydoc.docscrape import NumpyDocString
from sphinx.pycode import ModuleAnalyzer

import gssl_graph
import gssl_neo4j
import gssl_neo4j.sandbox
from gssl_graph.sklearn import GraphClassifier

PAGE_PATH = Path(__file__).with_suffix(".md")
INTRODUCTION = """# API reference

This page is generated from the docstrings by `python run.py docs`, and `help()` shows the same
text. [Python](api.md) explains how the pieces fit together. Every name is in `gssl_graph`, unless
its heading says otherwise."""
SECTIONS = {
    "Running": "classify rank evaluate read knn_graph",
    "After a run": "explain suggest suspects sample_audit_nodes update load plot report",
    "Methods and settings": "Auto PGP Rendezvous KNN make_method make_methods",
    "Results": """Result Info Learned Accepted ClassAcceptance Ranking Evaluation Comparison
        RareClass RankingEvaluation Explanation Part Influence""",
    "Progress and threads": "on_progress set_threads thread_count",
    "Errors": "GsslError InputError ConvergenceError InputWarning",
}
OTHER_MODULES = {
    "gssl_neo4j.connect": gssl_neo4j.connect,
    "gssl_neo4j.Neo4jGraph": gssl_neo4j.Neo4jGraph,
    "gssl_neo4j.sandbox.Sandbox": gssl_neo4j.sandbox.Sandbox,
    "gssl_graph.sklearn.GraphClassifier": GraphClassifier,
}
# Only the library creates instances of these, so the page omits their signatures.
NOT_CONSTRUCTED = {*SECTIONS["Results"].split(), *SECTIONS["Errors"].split(), "Columns"}
# Names from release 0.2.0, each with the name under which its object is documented.
ALIASES = {"setting": "format_parameter", "spelling_settings": "use_parameter_formatter"}
# Attributes without a leading underscore that only the library's own modules use.
INTERNAL_MEMBERS = {
    "Result": {
        "cache",
        "fitted_model",
        "weighted_graph",
        "audit_probabilities",
        "predicted_probabilities",
    },
    "Accepted": {"indices", "multi_label"},
}


def render_page() -> str:
    sections = {title: names.split() for title, names in SECTIONS.items()}
    listed_names = {name for names in sections.values() for name in names}
    sections["Neo4j and scikit-learn"] = list(OTHER_MODULES)
    sections["For adapters"] = [name for name in gssl_graph.__all__ if name not in listed_names]
    blocks = [INTRODUCTION]
    for title, names in sections.items():
        blocks.append(f"## {title}")
        for name in names:
            api_object = OTHER_MODULES.get(name) or getattr(gssl_graph, name)
            if name in ALIASES:
                blocks += [f"### `{name}`", f"An alias of [`{ALIASES[name]}`](#{ALIASES[name]})."]
            elif inspect.isclass(api_object) or inspect.isfunction(api_object):
                blocks += _render_entry(name, api_object, "###")
    return "\n\n".join(blocks) + "\n"


def _render_entry(name, api_object, level):
    yield f"{level} `{name}`"
    if name not in NOT_CONSTRUCTED and not is_protocol(api_object):
        yield f"`{name.rpartition('.')[2]}{_format_signature(api_object)}`"
    parsed = NumpyDocString(_get_docstring(api_object))
    yield from filter(
        None, ("\n".join(parsed[section]) for section in ("Summary", "Extended Summary"))
    )
    tables = {
        title: {row.name or row.type: " ".join(row.desc) for row in parsed[section]}
        for title, section in (
            ("Parameter", "Parameters"),
            ("Member", "Attributes"),
            ("Raises", "Raises"),
        )
    }
    methods = {}
    if inspect.isclass(api_object):
        members, methods = _collect_members(api_object, name in NOT_CONSTRUCTED)
        described_names = [*tables["Parameter"], *", ".join(tables["Member"]).split(", ")]
        tables["Member"] |= {
            names: text
            for names, text in members.items()
            if names.split(",")[0] not in described_names
        }
    for title, rows in tables.items():
        if rows:
            lines = (
                f"| `{key.replace(', ', '`, `')}` | {_format_cell(text)} |"
                for key, text in rows.items()
            )
            yield "\n".join([f"| {title} | Meaning |", "|---|---|", *lines])
    if returns := " ".join(" ".join([row.type, *row.desc]) for row in parsed["Returns"]):
        yield f"**Returns.** {returns}"
    if examples := "\n".join(parsed["Examples"]).replace("  # doctest: +SKIP", ""):
        yield f"```pycon\n{examples}\n```"
    for method, function in methods.items():
        yield from _render_entry(f"{name.rpartition('.')[2]}.{method}", function, "####")


def _get_docstring(api_object):
    text = api_object.__doc__ or ""
    is_generated = text.startswith(f"{api_object.__name__}(")
    return "" if is_generated else inspect.cleandoc(text).replace("::\n", ":\n")


def _format_signature(api_object):
    """The signature without annotations, so that the names and the defaults are readable."""
    parameters = inspect.signature(api_object).parameters.values()
    unannotated_parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in parameters
        if parameter.name != "self"
    ]
    return str(inspect.Signature(unannotated_parameters))


def _collect_members(cls, lists_fields):
    """The descriptions of the documented attributes, and the documented methods, by name.

    Both include the members of internal base classes, such as `FittedRun`. `lists_fields` adds the
    dataclass fields that have no docstring.
    """

    def is_public(name):
        return not name.startswith("_") and name not in INTERNAL_MEMBERS.get(cls.__name__, ())

    descriptions, attributes = {}, {}
    for base in cls.__mro__:
        has_own_entry = base is not cls and base.__name__ in gssl_graph.__all__
        if base.__module__.startswith("gssl_") and not has_own_entry:
            attribute_docs = ModuleAnalyzer.for_module(base.__module__).find_attr_docs()
            descriptions |= {
                name: " ".join(lines)
                for (owner, name), lines in attribute_docs.items()
                if owner == base.__name__ and is_public(name) and name not in descriptions
            }
            attributes |= {
                name: value
                for name, value in vars(base).items()
                if is_public(name) and name not in attributes
            }
    field_names = [field.name for field in fields(cls)] if is_dataclass(cls) else []
    undocumented = [name for name in field_names if is_public(name) and name not in descriptions]
    if lists_fields and undocumented:
        descriptions[", ".join(undocumented)] = "As their names say."
    documented = {name: value for name, value in attributes.items() if value.__doc__}
    descriptions |= {
        name: value.__doc__
        for name, value in documented.items()
        if isinstance(value, property | cached_property)
    }
    methods = {name: value for name, value in documented.items() if inspect.isfunction(value)}
    return descriptions, methods


def _format_cell(text):
    return re.sub(r"\s+", " ", text).strip().replace("|", r"\|")


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8")
