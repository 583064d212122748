"""Parquet: one file, or a folder of them as Spark, Dask and Polars write it. Also Feather."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpupca.cli.tables.columns import holds_numbers
from gpupca.cli.tables.names import Names
from gpupca.cli.tables.table import BATCH_CELLS, Batch, Dialect, Table
from gpupca.sources.embeddings import Lists, arrow_lengths, element_names


class ParquetTable(Table):
    def __init__(self, path: Path, dialect: Dialect, is_feather: bool = False) -> None:
        if is_feather or path.is_dir():
            folder, partitions = _open_dataset(path, is_feather)
            schema, self._n_rows = folder.schema, folder.count_rows()
            self._read = partial(folder.to_batches, batch_readahead=1, fragment_readahead=1)
        else:
            file = pq.ParquetFile(pa.OSFile(bytes(path)), pre_buffer=False, buffer_size=1 << 16)
            schema, self._n_rows, partitions = file.schema_arrow, file.metadata.num_rows, set()
            self._read = file.iter_batches
        if len(set(stored := schema.names)) < len(stored) or not self._n_rows:
            raise ValueError(f"{path} has no rows, or two columns of the same name")
        super().__init__(path, [re.sub(r"^__index_level_\d+__", "", n) for n in stored], dialect)
        self._stored = dict(zip(self.names, stored, strict=True))
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        for name, column in zip(self.names, next(self._tables(self.names)).columns, strict=True):
            self.census.update(name, column)
            if length := _embedding_length(column):
                self.lists[name] = element_names(name, length)
            if self._stored[name] in index or self._stored[name].startswith("__index_level_"):
                self.labelling[name] = "row labels"
            elif self._stored[name] in partitions:
                self.labelling[name] = "in the folders' names"

    def _batches(self, numeric: Names, labels: Names) -> Iterator[Batch]:
        names, done = list(dict.fromkeys([*numeric, *labels])), 0
        for cells in self._tables(names, max(BATCH_CELLS // len(self.features(names)), 256)):
            done += len(cells)
            self._share_read = done / self._n_rows
            yield self._batch(cells, np.arange(done - len(cells), done) + 1, numeric, labels)

    def _tables(self, names: Names, n_rows: int = 1000) -> Iterator[pa.Table]:
        stored = [self._stored[name] for name in names]
        for part in filter(len, self._read(batch_size=n_rows, columns=stored)):
            yield pa.Table.from_batches([part]).select(stored).rename_columns(names)

    def _values(self, name: str, column: pa.ChunkedArray) -> np.ndarray:
        if name not in self.lists:
            return super()._values(name, column)
        flat = pc.list_flatten(column)
        found = super()._values(name, flat).ravel() if len(flat) else np.empty(0, np.float32)
        return Lists(arrow_lengths(column), found).as_rows(len(self.lists[name]))


def _embedding_length(column: pa.ChunkedArray) -> int:
    """How many numbers each cell holds, or 0 if the column is not one of embeddings."""
    kind = getattr(column.type, "value_type", pa.null())
    if not (pa.types.is_nested(column.type) and holds_numbers(kind)):
        return 0
    lengths = Counter(filter(None, pc.list_value_length(column).to_pylist())) or Counter([0])
    ((length, count),) = lengths.most_common(1)
    # Lists of integers that vary in length at all are tags or tokens.
    regular = 2 * count > lengths.total() if pa.types.is_floating(kind) else len(lengths) == 1
    return int(length) if regular and length > 1 else 0


def _open_dataset(path: Path, is_feather: bool) -> tuple["pa.dataset.Dataset", set[str]]:
    """A Feather file or a Parquet folder, and the columns that come from names like year=2020."""
    import pyarrow.dataset as ds

    if is_feather:
        return ds.dataset(path, format="feather"), set()
    try:
        found = ds.dataset(path, format="parquet", partitioning="hive")
        schemas = [file.physical_schema for file in found.get_fragments()]
        schema = pa.unify_schemas([*schemas, found.schema], promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"{path} is a folder, but not of like Parquet files: {error}") from None
    files = sorted(found.files, key=partial(re.sub, r"\d+", lambda n: n[0].zfill(20)))  # 2, then 10
    folder = ds.dataset(files, schema, "parquet", partitioning="hive", partition_base_dir=str(path))
    return folder, set(schema.names).difference(*(stored.names for stored in schemas))
