"""Escaping of labels, relationship types and property names, to prevent Cypher injection."""

from collections.abc import Iterable

from gssl_graph import OWN_EDGE
from gssl_neo4j.limits import Limit

WRITTEN_TYPE_PROPERTY = "gsslType"
"""Stores a predicted relationship's type, so that a copy with another type counts as user data."""
IS_PREDICTED_RELATIONSHIP = (
    f"coalesce(r.{OWN_EDGE} = 1 AND coalesce(r.{WRITTEN_TYPE_PROPERTY}, type(r)) = type(r), false)"
)
"""Cypher for whether a run wrote relationship `r`."""


class NameEscaper:
    """Builds Cypher fragments from names. A query that uses them must be run with `parameters`.

    Names are quoted with backticks, so that the query planner can use them. Cypher parses
    `\\u0060` as a backtick even inside backticks, so a name with a backslash is a parameter.
    """

    def __init__(self) -> None:
        self.parameters: dict[str, str | list[str]] = {}

    def add_parameter(self, value: str | list[str]) -> str:
        """Add `value` to `parameters`, and return the expression that refers to it."""
        parameter = f"name{len(self.parameters)}"
        self.parameters[parameter] = value
        return f"${parameter}"

    def format_property(self, variable: str, name: str) -> str:
        if quoted_name := quote_name(name):
            return f"{variable}.{quoted_name}"
        return f"{variable}[{self.add_parameter(name)}]"

    def format_type(self, name: str) -> str:
        """Return the relationship type `name` for a CREATE pattern, without the colon."""
        return quote_name(name) or f"$({self.add_parameter(name)})"

    def build_label_predicate(self, labels: Iterable[str]) -> str:
        """Cypher for whether node `n` has any of `labels`."""
        return self._build_disjunction("n", labels, "labels(n)")

    def build_type_predicate(self, types: Iterable[str]) -> str:
        """Cypher for whether relationship `r` has one of `types`."""
        return self._build_disjunction("r", types, "[type(r)]")

    def build_limit_filter(self, limit: Limit, list_expression: str) -> str:
        """Cypher for the names in `list_expression` that are on the allow list of `limit`."""
        if limit.names is None:
            return list_expression
        allowed_names = self.add_parameter(sorted(limit.names))
        return f"[name IN {list_expression} WHERE name IN {allowed_names}]"

    def _build_disjunction(self, variable: str, names: Iterable[str], list_expression: str) -> str:
        predicates = (
            f"{variable}:{quoted_name}"
            if (quoted_name := quote_name(name))
            else f"{self.add_parameter(name)} IN {list_expression}"
            for name in names
        )
        return f"({' OR '.join(predicates) or 'false'})"


def quote_name(name: str) -> str | None:
    """Return `name` in backticks, or None if it cannot be quoted safely."""
    if not name or "\\" in name or not name.isprintable():
        return None
    return "`" + name.replace("`", "``") + "`"
