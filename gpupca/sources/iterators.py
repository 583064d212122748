"""An iterator of batches, each of which is any other kind of input."""

from collections.abc import Iterator
from typing import Any

from ..backends import backend_named
from .inputs import Check, Input, Reading, T
from .progress import Progress


class IteratorInput(Input):
    is_rereadable = False

    def __init__(self, X: Any, reading: Reading) -> None:
        backend_named(reading.device)  # refuses one that is not there, before a batch is consumed
        self._batches, self._reading = X, reading

    @staticmethod
    def recognises(X: object) -> bool:
        return isinstance(X, Iterator)

    def fold(self, tally: T, sample_weight: Any, kept: bool, check: Check[T] = None) -> T:
        if sample_weight is not None:
            raise ValueError(
                "sample_weight cannot go with an iterator. Give each batch its own, with "
                "gpupca.Accumulator().update(batch, sample_weight)."
            )
        reading = self._reading._replace(progress=False)
        with Progress(self._reading.progress, None, "rows") as advance:
            for batch in self._batches:
                if tally.names is not reading.select:
                    reading = reading._replace(select=tally.names)
                before, tally = tally.rows, reading.open(batch).fold(tally, None, kept)
                del batch  # or it would be held while the iterator makes the next
                if check:
                    check(tally)
                if advance:
                    advance(tally.rows - before)
        return tally
