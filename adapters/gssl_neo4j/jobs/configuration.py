"""Conversion of a job's configuration to a `Neo4jGraph`, a `Settings` and the mode's arguments.

Those validate their own values, so a job, Python and the command accept the same ones. This module
validates only the keys that are specific to jobs, and the types that values have in Cypher.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from inspect import signature
from typing import Any

from neo4j import Driver

from gssl_graph import (
    KNN,
    InputError,
    Settings,
    evaluate,
    make_method,
    make_methods,
    sample_audit_nodes,
    suggest,
)
from gssl_neo4j.graph import DEFAULT_PREFIX, Neo4jGraph, resolve_label_source
from gssl_neo4j.jobs import keys
from gssl_neo4j.jobs.properties import unflatten_properties
from gssl_neo4j.limits import Limits


def _get_defaults(function: Callable[..., object], arguments: Mapping[str, str]) -> dict[str, Any]:
    """The default of each parameter of `function` in `arguments`, by job key."""
    parameters = signature(function).parameters
    return {key: parameters[name].default for key, name in arguments.items()}


_DEFAULTS: dict[str, Any] = {
    "orientation": "UNDIRECTED",
    "tolerance": Settings.tol,
    "prefix": DEFAULT_PREFIX,
    "watch": False,
}
SAMPLE_MODE = "sampleAuditNodes"
_MODE_DEFAULTS = {
    SAMPLE_MODE: _get_defaults(sample_audit_nodes, keys.SAMPLE_ARGUMENTS),
    "evaluate": _get_defaults(evaluate, keys.EVALUATE_ARGUMENTS),
    "suggest": _get_defaults(suggest, keys.SUGGEST_ARGUMENTS),
}
DEFAULT_SUGGESTION_COUNT: int = _MODE_DEFAULTS["suggest"]["count"]
QUERY_MODES = ("explain", "suggest", "suspects", SAMPLE_MODE)
_MODES = ("write", "stream", "stats", "evaluate", *QUERY_MODES)
_REQUIRED_MODES_BY_KEY = {
    "nodeId": ["explain"],
    "influences": ["explain"],
    "count": ["suggest", SAMPLE_MODE],
    "validationFolds": ["evaluate"],
}
RANK = "rank"
_CLASSIFICATION_KEYS = (
    *("topK", "labelThreshold", "precision", "perClass"),
    *("timeProperty", "groupProperty", "auditProperty"),
)
_WILDCARDS = ("*", ["*"])
_WILDCARD_KEYS = ("nodeLabels", "relationshipTypes", "targetNodeLabels")
_NON_RUN_KEYS = ("jobId", "fromJob", "watch", "nodeId", "influences", "count", "overwrite")


def select_run_settings(mode: object, values: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of `values` that determine the run, without those that only query it."""
    query_keys = (*_NON_RUN_KEYS, *(keys.SAMPLE_ARGUMENTS if mode == SAMPLE_MODE else ()))
    return {key: value for key, value in values.items() if key not in query_keys}


class Configuration:
    """A validated configuration. In `properties`, `a.b` is the entry `b` of the map `a`.

    `source_settings` are the run settings of the job that `fromJob` refers to.
    """

    def __init__(
        self,
        mode: str,
        properties: Mapping[str, Any],
        source_settings: Mapping[str, Any] = frozendict(),
    ) -> None:
        if mode not in _MODES:
            raise InputError.from_unknown_name("mode", mode, _MODES)
        values = _DEFAULTS | _MODE_DEFAULTS.get(mode, {})
        values |= unflatten_properties({**source_settings, **properties})
        _check_keys(values)
        _check_value_types(values)
        _check_mode(mode, values)
        self._values = {key: value for key, value in values.items() if not _is_default(key, value)}
        self.mode = mode
        self.is_ranking = RANK in _to_list(values.get("method"))
        if self.is_ranking:
            _check_ranking(mode, values)
        self.prefix: str = values["prefix"]
        self.watch: bool = values["watch"]
        self.overwrite: bool = values.get("overwrite", False)
        self.node_id: str = values.get("nodeId", "")
        self.influences: bool | None = values.get("influences")
        self.run_settings = select_run_settings(mode, properties) | dict(source_settings)
        self.count: int = values.get("count", 0)
        self.settings = self._create_settings()
        self.evaluate_options = self._get_arguments(keys.EVALUATE_ARGUMENTS)
        self.sample_options = self._get_arguments(keys.SAMPLE_ARGUMENTS)
        self.accept_options = self._get_arguments(keys.ACCEPT_ARGUMENTS)
        self.write_options = self._get_arguments(keys.WRITE_ARGUMENTS)

    def create_graph(self, driver: Driver, database: str | None, limits: Limits) -> Neo4jGraph:
        graph = Neo4jGraph(driver, database=database, **self._get_arguments(keys.GRAPH_ARGUMENTS))
        graph.limits = limits
        return graph

    def get_effective_values(self) -> dict[str, Any]:
        """Every key with its value, including the defaults."""
        methods = self.settings.methods
        method_fields = {
            name: value for method in methods for name, value in asdict(method).items()
        }
        method_values = {
            key: method_fields[name]
            for key, name in keys.METHOD_ARGUMENTS.items()
            if name in method_fields
        }
        names = [RANK] if self.is_ranking else [method.name for method in methods]
        method_entry = {"method": names if self.mode == "evaluate" else names[0]}
        return method_values | self._values | method_entry

    def _create_method(self) -> Any:
        """One method; or a list of methods in mode evaluate."""
        name, arguments = self._values.get("method"), self._get_arguments(keys.METHOD_ARGUMENTS)
        if self.mode == SAMPLE_MODE:  # Its `randomSeed` is for the sample, and not for the run.
            del arguments["seed"]
            if "randomSeed" in self.run_settings:
                arguments["seed"] = self.run_settings["randomSeed"]
        if self.is_ranking:
            return make_method("auto", **arguments)
        if self.mode != "evaluate":
            return make_method(name, **arguments)
        return make_methods(None if name is None else _to_list(name), **arguments)

    def _create_settings(self) -> Settings:
        options = self._get_arguments(keys.SETTINGS_ARGUMENTS)
        options["method"] = self._create_method()
        options["labels"] = resolve_label_source(
            options.get("labels"), self._values.get("classLabels"), options.get("class_relation")
        )
        options["direction"] = keys.DIRECTIONS_BY_ORIENTATION[options["direction"].upper()]
        if options.get("features") in _WILDCARDS:
            options["features"] = True
        # A node property cannot be null, so false represents None.
        if options.get("weight") is False:
            options["weight"] = None
        if knn_options := self._get_arguments(keys.KNN_ARGUMENTS):
            if "vectors" not in knn_options:
                knn_keys = ", ".join(key for key in keys.KNN_ARGUMENTS if key in self._values)
                raise InputError(
                    "the knn keys need knnProperties, which names the vectors; "
                    f"got only {knn_keys}."
                )
            options["knn"] = KNN(**knn_options)
        return Settings(**options)

    def _get_arguments(self, arguments: Mapping[str, str]) -> dict[str, Any]:
        """The configured values by Python keyword. `arguments` maps job keys to keywords."""
        return {name: self._values[key] for key, name in arguments.items() if key in self._values}


def _check_keys(values: Mapping[str, Any]) -> None:
    for key, value in values.items():
        if key in keys.ADVICE_BY_GDS_KEY:
            raise InputError(f"there is no setting {key!r}. {keys.ADVICE_BY_GDS_KEY[key]}")
        if key not in keys.ALL_KEYS and key in keys.KEYS_BY_ARGUMENT:
            raise InputError(
                f"there is no setting {key!r}. In Cypher it is {keys.KEYS_BY_ARGUMENT[key]}."
            )
        if key not in keys.ALL_KEYS:
            raise InputError.from_unknown_name("setting", key, keys.ALL_KEYS)
        if isinstance(value, dict) and key not in keys.MAP_KEYS:
            raise InputError(
                f"{key} is a map, {value!r}; only {', '.join(keys.MAP_KEYS)} accept maps."
            )


def _check_value_types(values: Mapping[str, Any]) -> None:
    def check_value(key: str, is_valid: Callable[[Any], bool], expected: str) -> None:
        if key in values and not is_valid(values[key]):
            raise InputError(f"{key} is {values[key]!r}; give {expected}.")

    for key in keys.PROPERTY_LIST_KEYS:
        if not (key == "featureProperties" and isinstance(values.get(key), bool)):
            check_value(
                key,
                lambda value: all(type(name) is str for name in _to_list(value)),
                "a list of property names",
            )
    check_value(
        "count", lambda value: type(value) is int and value >= 0, "an integer of at least 0"
    )
    check_value(
        "classRelationshipType", lambda value: isinstance(value, str), "one relationship type"
    )
    check_value(
        "precision",
        lambda value: isinstance(value, float) and 0 < value < 1,
        "a number between 0 and 1",
    )
    for key in ("watch", "influences", "overwrite", "perClass"):
        check_value(key, lambda value: isinstance(value, bool), "true or false")
    check_value(
        "relationshipWeightProperty",
        lambda value: value is False or isinstance(value, str),
        "a property's name, or false for none",
    )
    check_value(
        "relationshipTypeWeights",
        lambda value: isinstance(value, dict),
        "a map from type to weight, or on a job node `relationshipTypeWeights.TYPE`: weight",
    )
    if str(values["orientation"]).upper() not in keys.DIRECTIONS_BY_ORIENTATION:
        raise InputError.from_unknown_name(
            "orientation", values["orientation"], keys.DIRECTIONS_BY_ORIENTATION
        )


def _check_mode(mode: str, values: Mapping[str, Any]) -> None:
    for key, required_modes in _REQUIRED_MODES_BY_KEY.items():
        if key in values and mode not in required_modes:
            procedures = " and ".join(f"gssl.{name}" for name in required_modes)
            modes = " or ".join(required_modes)
            raise InputError(f"{key} is for {procedures}, or mode {modes}; got mode {mode}.")
    if "fromJob" in values and mode not in QUERY_MODES:
        raise InputError(f"fromJob is for {', '.join(QUERY_MODES)}; got mode {mode}.")
    if mode != "evaluate" and isinstance(values.get("method"), list):
        raise InputError(
            "a list of methods is for gssl.evaluate, or mode evaluate; "
            f"got method {values['method']!r} in mode {mode}."
        )
    if mode == "explain" and not isinstance(values.get("nodeId"), str):
        raise InputError(
            "mode explain needs nodeId, the elementId() of the node to explain; "
            f"got {values.get('nodeId')!r}."
        )
    if mode != "write" and values["watch"]:
        raise InputError(
            f"watch keeps written properties up to date, so it needs mode write; got mode {mode}."
        )


def _check_ranking(mode: str, values: Mapping[str, Any]) -> None:
    if len(_to_list(values["method"])) > 1:
        raise InputError(
            "method rank has different metrics from the other methods, so it must be evaluated "
            f"separately; got {values['method']!r}."
        )
    if mode in ("suggest", "suspects", SAMPLE_MODE):
        raise InputError(
            f"{mode} needs known classes, and method rank uses only positives. Omit method."
        )
    for key in _CLASSIFICATION_KEYS:
        if key in values:
            raise InputError(f"rank takes no {key}; got {values[key]!r}. Omit that key.")


def _is_default(key: str, value: object) -> bool:
    """Whether `value` is GDS's `'*'` for all labels or types, or its `[]` for no properties."""
    if key in _WILDCARD_KEYS:
        return value in _WILDCARDS
    return key in keys.PROPERTY_LIST_KEYS and value == []


def _to_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
