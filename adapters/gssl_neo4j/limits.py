"""The labels, relationship types and properties that a job may read, and the run cache's size."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from gssl_graph import InputError

DEFAULT_CACHE_MEGABYTES = 1024

_CALLER_SOURCE = "the caller's privileges"
_MAX_LISTED_NAMES = 20


class LimitError(InputError):
    """A job requires a name that its limits exclude. The message names the limit."""


@dataclass(frozen=True)
class Limit:
    """The readable names of one `token_type`: `names`, or all if it is None, except `denied`."""

    token_type: str
    names: frozenset[str] | None = None
    denied: frozenset[str] = frozenset()
    sources: tuple[str, ...] = field(default=(), compare=False)
    """The flags or privileges that set the limit, for errors. Empty if every name may be read."""

    def __contains__(self, name: str) -> bool:
        return (self.names is None or name in self.names) and name not in self.denied

    def filter_names(self, names: Iterable[str]) -> list[str]:
        return sorted(name for name in names if name in self)

    def check_names(self, names: Iterable[str]) -> None:
        """Raise `LimitError` for an excluded name, whether or not it exists in the database."""
        for name in names:
            if name not in self:
                raise LimitError(
                    f"this job may not read the {self.token_type} {name!r}. "
                    f"{self.format_description()}"
                )

    def format_description(self) -> str:
        """Return a sentence that names the limit's sources and lists only readable names."""
        sources = " and ".join(self.sources)
        if self.names is None:
            return f"Some {self.token_type}s are excluded by {sources}."
        names = self.filter_names(self.names)
        listing = str(names[:_MAX_LISTED_NAMES])
        if len(names) > _MAX_LISTED_NAMES:
            listing += f" and {len(names) - _MAX_LISTED_NAMES:,} more"
        return f"The {self.token_type} limits, set by {sources}, allow {listing}."

    def restrict_to_names(self, names: Collection[str] | None, source: str) -> Limit:
        """Return the intersection with `names`. None leaves the limit unchanged."""
        if names is None:
            return self
        allowed = frozenset(names) if self.names is None else self.names.intersection(names)
        return replace(self._add_source(source), names=allowed)

    def deny_names(self, names: Collection[str] | None, source: str) -> Limit:
        return replace(self._add_source(source), denied=self.denied.union(names)) if names else self

    def _add_source(self, source: str) -> Limit:
        return self if source in self.sources else replace(self, sources=(*self.sources, source))


@dataclass(frozen=True)
class Limits:
    """A node is read if it has an allowed label and no denied label."""

    labels: Limit = Limit("node label")
    types: Limit = Limit("relationship type")
    properties: Limit = Limit("node property")
    relationship_properties: Limit = Limit("relationship property")

    def apply_worker_limits(
        self,
        labels: Collection[str] | None = None,
        types: Collection[str] | None = None,
        properties: Collection[str] | None = None,
        denied_labels: Collection[str] | None = None,
    ) -> Limits:
        """Apply a worker's lists. `properties` applies to nodes and to relationships."""
        return Limits(
            self.labels.restrict_to_names(labels, "--allow-labels").deny_names(
                denied_labels, "--deny-labels"
            ),
            self.types.restrict_to_names(types, "--allow-types"),
            self.properties.restrict_to_names(properties, "--allow-properties"),
            self.relationship_properties.restrict_to_names(properties, "--allow-properties"),
        )

    def apply_caller_privileges(self, job_properties: Mapping[str, Any]) -> Limits:
        """Apply the lists that a procedure stored on a job. Release 0.2 stored `readable.*`."""

        def restrict_limit(limit: Limit, name: str, legacy_name: str) -> Limit:
            limit = limit.restrict_to_names(
                job_properties.get(f"readable.{legacy_name}"), _CALLER_SOURCE
            )
            return limit.restrict_to_names(job_properties.get(f"privileges.{name}"), _CALLER_SOURCE)

        denied_labels = job_properties.get("privileges.deniedLabels")
        return Limits(
            restrict_limit(self.labels, "labels", "labels").deny_names(
                denied_labels, _CALLER_SOURCE
            ),
            restrict_limit(self.types, "types", "types"),
            restrict_limit(self.properties, "nodeProperties", "properties"),
            restrict_limit(self.relationship_properties, "relationshipProperties", "properties"),
        )

    @contextmanager
    def annotate_errors(self) -> Iterator[None]:
        """Append the limits to an `InputError`, whose cause may be data that they exclude.

        The text never depends on that data, so it does not reveal whether any exists.
        """
        try:
            yield
        except InputError as error:
            descriptions = [
                limit.format_description() for limit in vars(self).values() if limit.sources
            ]
            if isinstance(error, LimitError) or not descriptions:
                raise
            raise LimitError(
                f"within the data that this job may read, {error} {' '.join(descriptions)}"
            ) from error
