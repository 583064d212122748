"""An Arrow data set, such as a folder of Parquet files, whose batches are frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..embeddings import columns_behind
from ..frames import frame_values, places_of
from .store import Block, LinedStore, block_values, lines_block

_BUFFER_BYTES = 2**16  # for each column
_FIRST_ROWS = 256  # show how long the lists are
_BATCHES_PER_BLOCK = 8  # Arrow decodes several ahead, and in several times their final room


class DatasetStore(LinedStore):
    def __init__(self, X: Any, select: Sequence[str] | None) -> None:
        self.origin, self._columns = X, X.schema.names
        if select is not None:
            wanted = list(columns_behind(select, self._columns))
            self._columns = [self._columns[place] for place in places_of(self._columns, wanted)]
        nothing = X.schema.empty_table().select(self._columns)
        first, self.names = frame_values(next(self._batches(_FIRST_ROWS), nothing), select)
        self.shape, self.dtype = (X.count_rows(), first.shape[1]), first.dtype

    def parts(self) -> Iterator[Block]:
        height = max(block_values(self.dtype) // (_BATCHES_PER_BLOCK * self.shape[1]), 1)
        start = 0
        for batch in self._batches(height):
            rows = slice(start, start + len(batch))
            try:
                values, _ = frame_values(batch, self.names)
            except ValueError as error:
                error.add_note(f"This is in one batch, and rows count from its start, row {start}.")
                raise
            yield lines_block(rows, values, 0)
            start = rows.stop

    def _batches(self, height: int) -> Iterator[Any]:
        """Arrow's scanner runs ahead of a slow reader, so plain Parquet files are read directly."""
        import pyarrow.dataset as ds
        import pyarrow.parquet as pq

        schema = self.origin.schema.empty_table().select(self._columns).schema
        try:
            files = list(self.origin.get_fragments())
        except ValueError:  # it is filtered
            files = []
        if not files or not all(
            isinstance(file, ds.ParquetFileFragment) and {*schema} <= {*file.physical_schema}
            for file in files
        ):
            yield from filter(len, self._scanner(height).to_batches())
            return
        for file in files:
            groups = [group.id for group in file.row_groups]
            with file.open() as opened:
                reader = pq.ParquetFile(opened, pre_buffer=False, buffer_size=_BUFFER_BYTES)
                for batch in filter(len, reader.iter_batches(height, groups, self._columns)):
                    yield batch.select(self._columns)

    def _scanner(self, height: int) -> Any:
        """By default, Arrow reads whole row groups and several files ahead."""
        import pyarrow.dataset as ds

        options = None
        if isinstance(getattr(self.origin, "format", None), ds.ParquetFileFormat):
            options = ds.ParquetFragmentScanOptions(pre_buffer=False, use_buffered_stream=True)
        return self.origin.scanner(
            columns=self._columns,
            batch_size=height,
            batch_readahead=0,
            fragment_readahead=0,
            fragment_scan_options=options,
            use_threads=False,
        )
