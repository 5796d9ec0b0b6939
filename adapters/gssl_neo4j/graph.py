"""`Neo4jGraph`: the subgraph of a database that a run reads and writes."""

from collections.abc import Iterable
from inspect import signature
from numbers import Real
from typing import Any

lazy from neo4j import Driver

from gssl_graph import InputError, Result, format_parameter
from gssl_neo4j.limits import Limits

DEFAULT_PREFIX: str = signature(Result.write).parameters["prefix"].default
CLASS_COLUMN = "label"
"""The property that `class_labels` are read as."""


class Neo4jGraph:
    """Selects the nodes and relationships of a Neo4j database to classify. It stores no data.

    Parameters
    ----------
    driver
        An open `neo4j.Driver`, which the caller must close.
    nodes
        One or more node labels. A node must have at least one. All nodes by default.
    relationships
        One or more relationship types. All by default. Both ends must be among the nodes.
    key
        A property that is present and unique on the nodes to be written. Those values are
        then the node ids, in place of element ids. It needs no index.
    database
        The database's name, if it is not the user's home database.
    class_labels
        Neo4j labels that are the classes, such as `["Fraud", "Legit"]`. They are read as the node
        property `label`, which `classify` uses by default. If a node has several, the run is
        multi-label.
    targets
        One or more node labels. Walks traverse all the nodes, but only these get a result.
        An earlier result with the same prefix is removed from the others.
    label_threshold
        Writing also gives a node the Neo4j label `<prefix>_is_<class>` if its confidence is at
        least this; in a multi-label result, one for each class with at least this probability. The
        class label itself is never set, so no run reads a prediction as a training label.
    """

    limits = Limits()
    """The names that may be read. A worker restricts them for its jobs."""

    def __init__(
        self,
        driver: Driver,
        nodes: str | Iterable[str] | None = None,
        relationships: str | Iterable[str] | None = None,
        key: str | None = None,
        database: str | None = None,
        *,
        class_labels: str | Iterable[str] | None = None,
        targets: str | Iterable[str] | None = None,
        label_threshold: float | None = None,
    ) -> None:
        if not isinstance(driver, Driver):
            raise InputError(
                "driver must be the result of neo4j.GraphDatabase.driver(...) or "
                f"gssl_neo4j.connect(); got {type(driver).__name__}."
            )
        for parameter, name in (("key", key), ("database", database)):
            if not isinstance(name, str | None):
                raise InputError(
                    f"{format_parameter(parameter)} is {name!r}; give one name, or leave it out."
                )
        if label_threshold is not None and not _is_probability(label_threshold):
            raise InputError(
                f"{format_parameter('label_threshold')} must be a number from 0 to 1; "
                f"got {label_threshold!r}."
            )
        self.driver = driver
        self.nodes = _parse_names("nodes", nodes)
        self.relationships = _parse_names("relationships", relationships)
        self.key = key
        self.database = database
        self.class_labels = _parse_names("class_labels", class_labels)
        self.targets = _parse_names("targets", targets)
        self.label_threshold = label_threshold

    def __repr__(self) -> str:
        options = ", ".join(
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if name != "driver" and value is not None
        )
        return f"<Neo4jGraph: {options or 'the whole database'}>"


def resolve_label_source(name: object, class_labels: object, class_relation: object = None) -> str:
    """Return the property to pass as `labels`. Exactly one argument must be other than None."""
    if sum(source is not None for source in (name, class_labels, class_relation)) != 1:
        raise InputError(
            f"give either {format_parameter('labels')}, the property with the training labels, or "
            f"{format_parameter('class_labels')}, the Neo4j labels that are the classes, or "
            f"{format_parameter('class_relation')}, the type of the class relationships; "
            f"got {name!r}, {class_labels!r} and {class_relation!r}."
        )
    if not isinstance(name, str | None):
        raise InputError(f"{format_parameter('labels')} must be a property name; got {name!r}.")
    return CLASS_COLUMN if name is None else name


def _is_probability(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1


def _parse_names(parameter: str, value: Any) -> tuple[str, ...] | None:
    if value is None:
        return None
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    names = list(value) if is_collection else [value]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(
            f"{format_parameter(parameter)} is {value!r}; give a name, a list of names, or leave "
            "it out."
        )
    return tuple(dict.fromkeys(names))
