"""A mapping of node properties that loads a column when it is requested."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from gssl_graph.graph.graph import Column


class LazyColumns(Mapping[str, Column]):
    """Maps each of `names` to `load(name)`, so that `check_write` loads only what it needs."""

    def __init__(self, names: Iterable[str], load: Callable[[str], Column]) -> None:
        self._names = dict.fromkeys(names)
        self._load_column = load

    def __getitem__(self, name: str) -> Column:
        if name not in self._names:
            raise KeyError(name)
        return self._load_column(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
