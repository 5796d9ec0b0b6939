"""The protocol for partitioned data that stays on a cluster's workers."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Pieces(Protocol):
    """A partitioned edge table, which an adapter returns for edges that do not fit one machine.

    Each piece (partition) starts as an input that `read` accepts. The functions must be pure, since
    the cluster may run one again after losing a worker.
    """

    def capacity(self) -> tuple[int, int]:
        """The number of tasks that the cluster runs at once, and the bytes that each may use."""

    def map(self, function: Callable[..., Any], *shared: Any) -> Pieces:
        """`function(piece, *shared)` for each piece, evaluated lazily."""

    def fold(self, combine: Callable[[Sequence[Any]], Any]) -> Any:
        """Reduce the pieces with `combine`, a few at a time and in order, and fetch the result."""

    def regroup(self, count: int, types: dict[str, str]) -> Pieces:
        """Shuffle rows into `count` pieces by the column `"part"`. `types` has the dtypes."""

    def keep(self, function: Callable[..., Any], each: Sequence[Sequence[Any]]) -> Pieces:
        """`function(piece, *each[k])` for every piece k, computed now and persisted."""

    def ask(
        self, function: Callable[..., Any], *shared: Any, arrival: Callable[[Any], Any]
    ) -> list[Any]:
        """Fetch `function(piece, *shared)` for each piece that `keep` persisted.

        Each worker applies `arrival` to the `shared` values once for all its pieces.
        """
