"""A Parquet file whose columns are decoded on demand, within the size limits."""

from base64 import b64decode
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from gssl_files.limits import check_growth, check_value_size, get_size_limit, limit_arrow_threads
from gssl_graph import InputError

_MIN_BYTES_PER_VALUE = 4
_DELTA_BATCH_ROWS = 256
_SHORT_VALUE_BYTES = 64


class LazyParquetFile:
    """Stores the encoded `content`, because the file may be deleted before a column is read."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._file = pq.ParquetFile(pa.BufferReader(content))
        self.schema = self._file.schema_arrow
        self._decoded_sizes: dict[str, int] = {}
        self._leaf_indices: dict[str, list[int]] = defaultdict(list)
        for index, leaf in enumerate(self._file.schema):
            for prefix in accumulate(leaf.path.split("."), "{}.{}".format):
                self._leaf_indices[prefix].append(index)

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self._content,)

    def read_columns(self, names: Sequence[str]) -> Any:
        """Return an Arrow table. The size limit applies to all columns read so far, in total."""
        with limit_arrow_threads():
            for name in names:
                self._check_decoded_size(name)
            table = self._file.read(list(dict.fromkeys(names)))
        for column in table.columns:
            if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
                check_value_size(pc.max(pc.binary_length(column)).as_py() or 0)
        return table

    def read_column(self, index: int) -> Any:
        """Return the column at `index` in `schema`, in which a name may occur more than once."""
        name = self.schema.field(index).name
        occurrence = self.schema.get_all_field_indices(name).index(index)
        try:
            return self.read_columns([name]).column(occurrence)
        except (InputError, OSError, pa.ArrowException) as error:
            raise InputError(f"column {name!r}: {error}") from None

    def get_dictionary_columns(self) -> frozenset[str]:
        """Return the names of the columns that had a dictionary type when they were written."""
        # `self.schema` restores that type only for strings, so the writer's schema is read.
        encoded = (self._file.metadata.metadata or {}).get(b"ARROW:schema")
        schema = pa.ipc.read_schema(pa.py_buffer(b64decode(encoded))) if encoded else self.schema
        return frozenset(field.name for field in schema if pa.types.is_dictionary(field.type))

    def _check_decoded_size(self, name: str) -> None:
        if name in self._decoded_sizes:
            return
        size = sum(self._decoded_sizes.values())
        column_size = sum(map(self._get_leaf_size, self._leaf_indices[name]))
        check_growth(len(self._content), size + column_size)
        for index in self._leaf_indices[name]:
            column_size += self._measure_expansion(name, index)
        check_growth(len(self._content), size + column_size)
        self._decoded_sizes[name] = column_size

    def _get_chunks(self, leaf_index: int) -> list[Any]:
        row_groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        return [row_group.column(leaf_index) for row_group in row_groups]

    def _get_leaf_size(self, leaf_index: int) -> int:
        """Return the decoded size in bytes that the file's metadata implies."""
        width = max(self._file.schema.column(leaf_index).length, _MIN_BYTES_PER_VALUE)
        chunks = self._get_chunks(leaf_index)
        return sum(max(chunk.total_uncompressed_size, width * chunk.num_values) for chunk in chunks)

    def _measure_expansion(self, name: str, leaf_index: int) -> int:
        """Return the bytes that strings add when a dictionary or shared prefixes are expanded."""
        leaf, chunks = self._file.schema.column(leaf_index), self._get_chunks(leaf_index)
        if leaf.physical_type != "BYTE_ARRAY":
            return 0
        # Arrow reads neither delta encodings nor extension types, such as JSON, as dictionaries.
        is_delta = any("DELTA" in " ".join(chunk.encodings) for chunk in chunks)
        if is_delta or leaf.logical_type.type not in ("STRING", "NONE"):
            return self._measure_batches(name)
        row_groups = [index for index, chunk in enumerate(chunks) if chunk.has_dictionary_page]
        encoded_file = pq.ParquetFile(
            pa.BufferReader(self._content),
            metadata=self._file.metadata,
            read_dictionary=[leaf.path],
        )
        return sum(
            _measure_dictionary(encoded_file, leaf.path, index, chunks[index].num_values)
            for index in row_groups
        )

    def _measure_batches(self, name: str) -> int:
        size = 0
        for batch in self._file.iter_batches(_DELTA_BATCH_ROWS, columns=[name]):
            size += batch.nbytes
            if size > get_size_limit(len(self._content)):
                break
        return size


def _measure_dictionary(file: Any, path: str, row_group: int, value_count: int) -> int:
    """Return the expanded size of a dictionary-encoded column chunk, without expanding it."""
    size = 0
    for batch in file.iter_batches(1, [row_group], [path]):  # Any row has the whole dictionary.
        lengths = pc.binary_length(_get_dictionary_array(batch.column(0)).dictionary)
        if 0 < (pc.max(lengths).as_py() or 0) <= _SHORT_VALUE_BYTES:
            return int(pc.mean(lengths).as_py() * value_count)  # Avoids a pass over id columns.
        break
    for chunk in file.read_row_group(row_group, [path]).column(0).chunks:
        values = _get_dictionary_array(chunk)
        size += pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0
    return size


def _get_dictionary_array(array: Any) -> Any:
    """Return the dictionary array inside any lists and single-field structs."""
    while not pa.types.is_dictionary(array.type):
        array = array.field(0) if pa.types.is_struct(array.type) else array.values
    return array
