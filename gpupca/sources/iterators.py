"""An iterable of batches, such as a generator or a DataLoader. Each is any other kind of input."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..backends import backend_named
from ..backends.base import is_instance
from .inputs import Check, Input, Reading, T
from .progress import Progress

_OF_ARRAYS = "shape", "__array__", "__array_interface__"


class IteratorInput(Input):
    is_rereadable = False  # a loader may shuffle or augment, and so give other rows each time

    def __init__(self, X: Any, reading: Reading) -> None:
        backend_named(reading.device)  # refuses one that is not there, before a batch is consumed
        self._batches, self._reading = X, reading

    @staticmethod
    def recognises(X: object) -> bool:
        """Arrays and lists are iterable too, but by rows. See `is_list_of_batches`."""
        return (
            isinstance(X, Iterable)
            and not isinstance(X, Sequence | Mapping | set | frozenset)
            and not any(hasattr(X, name) for name in _OF_ARRAYS)
        )

    def fold(self, tally: T, sample_weight: Any, kept: bool, check: Check[T] = None) -> T:
        if sample_weight is not None:
            raise ValueError(
                "sample_weight cannot go with an iterator or other batches. Give each batch its "
                "own, with gpupca.Accumulator().update(batch, sample_weight)."
            )
        reading, is_loader = self._reading._replace(progress=False), _is_loader(self._batches)
        with Progress(self._reading.progress, None, "rows") as advance:
            for batch in self._batches:
                if tally.names is not reading.select:
                    reading = reading._replace(select=tally.names)
                batch = _features(batch, is_loader)
                before, tally = tally.rows, reading.open(batch).fold(tally, None, kept)
                del batch  # or it would be held while the iterator makes the next
                if check:
                    check(tally)
                if advance:
                    advance(tally.rows - before)
        return tally


def is_list_of_batches(X: Any) -> bool:
    """Whether a sequence starts with a batch and not a row. Only a fit reads it so."""
    if not _has_items(X):
        return False
    first = X[0][0] if _has_items(X[0]) else X[0]
    return _is_dict(first) or len(getattr(first, "shape", ())) == 2


def _has_items(value: Any) -> bool:
    return isinstance(value, list | tuple | deque) and len(value) > 0


def _dimensions(value: Any) -> int:
    return 1 + _dimensions(value[0]) if _has_items(value) else len(getattr(value, "shape", ()))


def _is_loader(batches: object) -> bool:
    kinds = "DataLoader", "_BaseDataLoaderIter"
    return any(is_instance(batches, "torch.utils.data.dataloader", kind) for kind in kinds)


def _features(batch: Any, is_loader: bool) -> Any:
    """The matrix in a batch, which may come with labels."""
    # A loader's list holds fields, so its vectors are columns. Any other list of vectors is rows.
    if _has_items(batch) and (is_loader or _dimensions(batch[0]) > 1 or _is_dict(batch[0])):
        if not (is_loader or isinstance(batch, tuple)):
            _refuse_pieces(batch)
        batch = batch[0]
    if _is_dict(batch):
        keys = list(batch)
        raise TypeError(
            f"A batch is a dict, with keys {keys}. Pick the field that holds the features, as in "
            f"gpupca.fit(batch[{next(iter(keys), 'x')!r}] for batch in batches)."
        )
    return batch


def _is_dict(value: object) -> bool:
    return isinstance(value, Mapping) and not hasattr(value, "shape")  # as a sparse DOK matrix has


def _refuse_pieces(items: Sequence[Any]) -> None:
    """Taking the first item of a list would lose the rest, if they are more of the same rows."""
    widths = {tuple(getattr(item, "shape", ()))[1:] for item in items}
    if len(items) > 1 and len(widths) == 1 and _dimensions(items[-1]) > 1:
        raise ValueError(
            f"A batch is a list of {len(items)} matrices of one width, which may be features and "
            "targets or may all be rows. Pass batch[0] for the first, or concatenate them."
        )
