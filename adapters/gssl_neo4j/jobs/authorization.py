"""The start-up check that prevents privilege escalation through a worker."""

from gssl_graph import InputError
from gssl_neo4j.database import Database
from gssl_neo4j.limits import Limits

_EDITION_QUERY = """
CALL dbms.components() YIELD name, edition WHERE name = 'Neo4j Kernel' RETURN collect(edition)
"""


def check_allow_lists(database: Database, limits: Limits) -> None:
    """Raise `InputError` if the server has roles and `limits` lacks one of the three allow-lists.

    A job that is created with plain Cypher runs with the worker's privileges, and roles can deny
    labels, types and properties independently. So no allow-list substitutes for another.
    """
    allow_lists = {"labels": limits.labels, "types": limits.types, "properties": limits.properties}
    missing_flags = [
        f"--allow-{name}" for name, limit in allow_lists.items() if limit.names is None
    ]
    if missing_flags and _has_roles(database):
        raise InputError(
            "this server has roles (Enterprise Edition or Aura), and any user who can create a "
            ":GsslJob node could read data with the worker's privileges. List the names that "
            f"every such user may read with {', '.join(missing_flags)}, or pass --allow-all if "
            "they may read everything that the worker's user can."
        )


def _has_roles(database: Database) -> bool:
    try:
        (editions,) = database.run_read_query(_EDITION_QUERY)
    except InputError:  # The procedure is forbidden, which only a role can cause.
        return True
    return bool(editions != ["community"])
