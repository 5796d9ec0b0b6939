"""Creates a driver from the NEO4J_* variables, which the driver itself does not read."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

lazy from dotenv import dotenv_values
lazy from neo4j import Driver, GraphDatabase
lazy from neo4j.exceptions import ConfigurationError

from gssl_graph import InputError

# Aura and firewalls silently drop idle connections, and a solve can leave them idle for long. A
# liveness check on a dropped connection would time out, so old connections are replaced instead.
_MAX_CONNECTION_LIFETIME_SECONDS = 30
_URI_PATTERN = re.compile(r"(bolt|neo4j)(\+s|\+ssc)?://[^@]+", re.IGNORECASE)
# The message omits the URI, which may contain a password.
_INVALID_URI_MESSAGE = (
    "NEO4J_URI must look like neo4j://host:7687, neo4j+s://host or bolt://host:7687, with no user "
    "or password in it."
)


def connect(env_file: str | Path | None = None) -> Driver:
    """Return a driver for NEO4J_URI, NEO4J_USERNAME, NEO4J_PASSWORD and NEO4J_DATABASE.

    They are read from the environment, or else all from `env_file`, a dotenv file such as the one
    that Aura provides. The two are never mixed, so one server's password is not sent to another.
    """
    environment = read_connection_variables(env_file)
    if not (uri := environment.get("NEO4J_URI")):
        raise InputError(
            f"NEO4J_URI is not set in {env_file or 'the environment'}. Set it with NEO4J_USERNAME "
            "and NEO4J_PASSWORD, or start a temporary server: gssl neo4j sandbox"
        )
    if not _URI_PATTERN.fullmatch(uri):
        raise InputError(_INVALID_URI_MESSAGE)
    password = environment.get("NEO4J_PASSWORD")
    try:
        return GraphDatabase.driver(
            uri,
            auth=(environment.get("NEO4J_USERNAME") or "neo4j", password) if password else None,
            # The driver documents this option only for sessions. Set here, it also applies to the
            # caller's queries, which therefore use the same database.
            database=environment.get("NEO4J_DATABASE") or None,
            max_connection_lifetime=_MAX_CONNECTION_LIFETIME_SECONDS,
        )
    except ConfigurationError, ValueError:
        raise InputError(_INVALID_URI_MESSAGE) from None


def read_connection_variables(env_file: str | Path | None) -> Mapping[str, str | None]:
    if env_file is None:
        return os.environ
    try:
        with open(env_file, encoding="utf-8-sig") as stream:
            return dotenv_values(stream=stream, interpolate=False)
    except OSError as error:
        raise InputError(f"cannot read {env_file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{env_file} is not UTF-8 text. Save it as UTF-8.") from None
