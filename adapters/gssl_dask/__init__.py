"""The Dask adapter: a DataFrame of edges that stays on the active client's workers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import dask.dataframe
import distributed

from gssl_dask.pieces import DaskPieces
from gssl_graph import Columns, InputError, Pieces, Request

__all__ = ["connect_to_cluster", "read", "write"]


def read(graph_source: Any, request: Request, /) -> Pieces:
    if not isinstance(graph_source, dask.dataframe.DataFrame):
        raise InputError(
            f"a Dask {type(graph_source).__name__} is not a graph; expected a DataFrame with the "
            "columns source and target."
        )
    try:
        client = distributed.get_client()
    except ValueError:
        raise InputError(
            "no dask.distributed client is active. Start one with Client(...), or, if the edges "
            "fit this machine, pass edges.compute()."
        ) from None
    return DaskPieces(client, graph_source.to_delayed())


def write(graph_source: Any, columns: Columns, /) -> None:
    raise InputError(
        "a Dask DataFrame cannot be changed in place. Write to a directory, which gives "
        "partitioned Parquet: result.write('labels')."
    )


@contextmanager
def connect_to_cluster(address: str, files: Sequence[Path]) -> Iterator[Pieces]:
    """For `gssl classify --scheduler`: one partition per file, which a worker reads directly."""
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot connect to a Dask scheduler at {address}: {error}") from None
    with client:
        yield DaskPieces(client, [dask.delayed(path.absolute()) for path in files])
