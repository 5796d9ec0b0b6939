"""The expected content of a table, and the naming conventions of its id columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from typing import Self

from gssl_files.column_names import normalize_name
from gssl_files.options import Options
from gssl_graph import InputError
from gssl_graph.utils import format_parameter

_ID_NAMES = {
    "edge": "source target, sourceid targetid, from to, src dst, source destination, source dest, "
    "startid endid, fromid toid, fromnodeid tonodeid, srcnid dstnid, node1 node2, id1 id2, "
    "sourcenode targetnode, vertex1 vertex2, head tail, subject object, startnodeid endnodeid",
    "node": "id, nodeid, node, vertex, name",
}
_REPEATED_ENDPOINT_NAME = re.compile(r"(?i:node|vertex|(node|.*[\W_])?id)|.*[a-z]I[dD]")
_BULK_ID = re.compile(r".*?:(ID|START_ID|END_ID)(?:\((.*?)\))?(?:\{.*\})?", re.IGNORECASE)
_APOC_IDS = {"_id": ":ID", "_start": ":START_ID", "_end": ":END_ID"}


@dataclass(frozen=True)
class TableSpec:
    """Specifies whether a table contains edges or nodes, and locates its id columns."""

    element_type: str
    """`"edge"` or `"node"`."""
    options: Options = field(default_factory=Options)
    allow_nodes: bool = False
    """Whether a table without edge id columns may be a node table."""
    inherited_header: Sequence[str] | None = None
    """An earlier file's header, for a file that has none."""
    index_names: Sequence[str] = ()
    """The names of a pandas index's levels."""

    @property
    def candidates(self) -> list[Self]:
        """A spec for each allowed element type, in order of precedence."""
        if self.allow_nodes:
            return [self, replace(self, element_type="node", allow_nodes=False)]
        return [self]

    @property
    def explicit_id_names(self) -> list[str]:
        """The id columns that `options` names, if any."""
        options = self.options
        names = [options.source, options.target] if self.element_type == "edge" else [options.id]
        return [name for name in names if name is not None]

    @property
    def explicit_column_names(self) -> Sequence[str] | None:
        """The names for all columns in `options`. If set, the table has no header."""
        if self.element_type == "edge":
            return self.options.edge_columns
        return self.options.node_columns

    @property
    def id_name_aliases(self) -> list[list[str]]:
        """The accepted names of the id columns, in order of precedence."""
        if self.explicit_id_names:
            return [self.explicit_id_names]
        aliases = [names.split() for names in _ID_NAMES[self.element_type].split(", ")]
        if self.element_type == "node" and len(self.index_names) == 1 and self.index_names[0]:
            aliases[-1] = [*self.index_names]  # A named index replaces the last alias, `name`.
        return aliases

    def match_header(self, header: Sequence[str]) -> Self | None:
        """Return the first of `candidates` whose id columns are in `header`."""
        return next((spec for spec in self.candidates if spec.find_id_indices(header)), None)

    def find_id_indices(self, header: Sequence[str]) -> list[int]:
        """Return the indices of the id columns in `header`; empty if any is absent."""
        return [indices[0] for indices in self.find_all_id_indices(header)]

    def find_all_id_indices(self, header: Sequence[str]) -> list[list[int]]:
        """For each id column, return the indices of all the columns in `header` with its name."""
        explicit_names = self.explicit_id_names
        if explicit_names and set(explicit_names) <= set(header):
            return [_find_indices(header, name) for name in explicit_names]
        # neo4j-admin's and Neptune's system columns take precedence over similar property names.
        system_names = [_parse_system_name(name.strip()) for name in rename_apoc_columns(header)]
        variants: list[Sequence[str | None]] = [system_names, list(map(normalize_name, header))]
        for names, aliases in product(variants, self.id_name_aliases):
            if all(normalize_name(alias) in names for alias in aliases):
                return [_find_indices(names, normalize_name(alias)) for alias in aliases]
        if self.element_type == "edge" and not explicit_names:
            for index, (name, next_name) in enumerate(pairwise(header)):
                # pandas renames a second `node_id` to `node_id.1`.
                is_repeated = next_name in (name, f"{name}.1")
                if is_repeated and _REPEATED_ENDPOINT_NAME.fullmatch(name.strip()):
                    return [[index], [index + 1]]
        return []

    def create_missing_id_error(self, header: Sequence[str]) -> InputError:
        if self.explicit_id_names:
            normalized_header = set(map(normalize_name, header))
            missing_names = (
                name
                for name in self.explicit_id_names
                if normalize_name(name) not in normalized_header
            )
            return InputError.from_unknown_name("column", next(missing_names), header)
        default_names = self.id_name_aliases[0]
        expected = " and ".join(map(repr, default_names))
        names = [name for name in header if name]
        if len(names) < len(default_names):
            return InputError(
                f"a table of {self.element_type}s requires {expected}; got the columns {names}."
            )
        return InputError(
            f"no header names {expected}; the columns are {list(header)!s:.200}. "
            f"Specify the id columns, as in {self._format_id_parameters(names)}."
        )

    def _format_id_parameters(self, id_names: Sequence[str]) -> str:
        """Format the id parameters with `id_names`, or with placeholders if the counts differ."""
        parameters = ("source", "target") if self.element_type == "edge" else ("id",)
        values = id_names if len(id_names) == len(parameters) else ["NAME"] * len(parameters)
        return " ".join(map(format_parameter, parameters, values, strict=True))

    def get_default_names(self, column_count: int) -> list[str]:
        """Return the column names of a table that has no header."""
        names = ["source", "target", "weight"] if self.element_type == "edge" else ["id", "label"]
        names += [f"column{index + 1}" for index in range(len(names), column_count)]
        return names[:column_count]

    def format_header_advice(
        self, row: Sequence[str], id_names: Sequence[str], column_names: Sequence[str] = ()
    ) -> str:
        """Return the advice for a first `row` that could be a header or data."""
        column_names = list(column_names or self.get_default_names(len(row)))
        return (
            f"If {list(row)!s:.120} is the header, name its id columns: "
            f"{self._format_id_parameters(id_names)}. If there is no header, name every column: "
            f"{format_parameter(f'{self.element_type}_columns', column_names)}."
        )


def _find_indices(names: Sequence[str | None], name: str) -> list[int]:
    return [index for index, candidate in enumerate(names) if candidate == name]


def parse_id_space(name: str) -> str:
    """Return the id space in a neo4j-admin column `name`: `Movie` for `:ID(Movie)`, else ""."""
    match = _BULK_ID.fullmatch(name)
    return (match and match[2]) or ""


def rename_apoc_columns(header: Sequence[str]) -> list[str]:
    """Rename the id columns of an APOC `header` to neo4j-admin's. Other headers are unchanged."""
    names = [re.sub(r"^(_\w+):(id|label)$", r"\1", name) for name in header]
    if names[:2] != ["_id", "_labels"] and not {"_start", "_end"} <= set(names):
        return list(header)
    return [_APOC_IDS.get(name, name) for name in names]


def is_bulk_header(header: Sequence[str]) -> bool:
    """Whether `header` has an id column of neo4j-admin's bulk import, such as `:START_ID`."""
    return any(map(_BULK_ID.fullmatch, header))


def _parse_system_name(name: str) -> str | None:
    """Return the normalized `name` of a system column, such as `:ID` or `~from`; else None."""
    if match := _BULK_ID.fullmatch(name):
        return normalize_name(match[1])
    return normalize_name(name) if name.startswith("~") else None
