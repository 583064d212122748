"""The state of a stream of batches. Each step gives a new state, so a failed one loses nothing."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..backends.base import DType, result_dtype, stored_epsilon
from ..matrix.weights import Weights, read_weights
from ..sources.base import NonFiniteError, Source
from ..sources.inputs import Input
from .batch import factor_accuracy, require_room, summarise
from .buffer import Buffer, capacity
from .summary import Summary, merge

# A running total rounds once per block at the size of the whole. So each tier passes its total
# on to the next after this many, like the digits of a counter.
_RADIX, _TIERS = 16, 4
_GROWTH = 4  # a buffer has room for at most this many times the rows so far


class Layout(NamedTuple):
    """What the first rows showed, besides the widest and the coarsest dtype so far."""

    stored: DType
    coarsest: DType
    library: str
    home: str  # the device that results go to
    device: str  # the one that computes


class Stream(NamedTuple):
    device: str | None = None
    precision: DType | None = None
    tol: float | None = None
    columns: int | None = None
    names: tuple[str, ...] | None = None
    layout: Layout | None = None
    rows: int = 0
    blocks: int = 0  # how many summaries have gone into the tiers
    tiers: tuple[Summary | None, ...] = (None,) * _TIERS
    buffer: Buffer | None = None  # never empty
    inherited: tuple[float, float] = (0.0, 0.0)  # a resumed fit's error, as shares of σᵢ and σ₁

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        layout, summary = state.pop("layout"), Summary(**state.pop("summary"))
        return cls(**state, layout=layout and Layout(**layout))._holding(summary)

    def state(self) -> dict[str, Any]:
        """Named, plain values that need no GPU and do not share the buffer."""
        kept = "precision", "tol", "columns", "names", "rows", "inherited"
        return {name: getattr(self, name) for name in kept} | {
            "device": self.device and str(self.device),  # it may be a torch.device
            "layout": self.layout and self.layout._asdict(),
            "summary": self.summary().on_host()._asdict(),
        }

    def add(self, given: Input, sample_weight: Any, kept: bool) -> Self:
        """With the rows of a batch that is in hand. For `kept`, see `buffer.capacity`."""
        source = given.source
        state = self.admit(given)
        weights = read_weights(sample_weight, source.shape[0], source.home)
        if not source.shape[0]:
            return state
        try:
            return state._take(source, weights, kept)
        except NonFiniteError as error:
            row, column, value, _ = error.args
            raise NonFiniteError(self.rows + row, column, value, state.names) from None

    def join(self, other: Self) -> Self:
        if other.columns is None:
            return self
        state = self._of_width(other.columns, other.names)
        if other.layout is None or not other.rows:
            return state
        state = state._widened(other.layout)
        summary = other._replace(layout=state.layout).summary()
        if state.names and other.names and state.names != other.names:
            summary = summary.reordered(_positions(state.names, other.names))
        return state._push(summary)._replace(rows=self.rows + other.rows)

    def summary(self) -> Summary:
        parts = [tier for tier in self.tiers if tier is not None]
        if self.buffer:
            parts.append(self.buffer.summary(self._accuracy()))
        return self._merge(*parts) if parts else Summary.weightless(0, self.columns or 0)

    def placed_like(self, other: Self) -> Self:
        """With the devices and library of `other`, as far as it knows them."""
        layout = self.layout
        if layout and other.layout:
            layout = other.layout._replace(stored=layout.stored, coarsest=layout.coarsest)
        return self._replace(device=other.device, layout=layout)

    def without_rows(self) -> Self:
        return self._replace(rows=0, blocks=0, tiers=(None,) * _TIERS, buffer=None)

    def collapsed(self, on_host: bool = False) -> Self:
        """The same rows as one summary, which needs no GPU if it is `on_host`."""
        return self._holding(self.summary().on_host() if on_host else self.summary())

    def _holding(self, summary: Summary) -> Self:
        return self.without_rows()._push(summary)._replace(rows=self.rows)

    def admit(self, given: Input) -> Self:
        """Learn a batch's columns and dtype, or refuse them."""
        source, layout = given.source, self.layout
        state = self._of_width(source.shape[1], given.names)
        if source.shape[0] and (layout is None or layout.stored != source.dtype):
            devices = source.home.name, source.backend.name
            state = state._widened(Layout(source.dtype, source.dtype, given.library, *devices))
        if self.columns is None or state.layout != layout:
            require_room(source.backend, source.shape[1], state._accuracy() is not None)
        return state

    def _of_width(self, columns: int, names: tuple[str, ...] | None) -> Self:
        if self.columns is None:
            return self._replace(columns=columns, names=names)
        if columns != self.columns:
            raise ValueError(
                f"X has {columns} features, but the stream is expecting {self.columns} features "
                "as input. Give every batch the same columns."
            )
        return self

    def _widened(self, layout: Layout) -> Self:
        if self.layout is None:
            return self._replace(layout=layout)
        stored = self.layout.stored
        if stored != layout.stored:
            stored = np.promote_types(result_dtype(stored), result_dtype(layout.stored))
        coarsest = max(self.layout.coarsest, layout.coarsest, key=stored_epsilon)
        return self._replace(layout=self.layout._replace(stored=stored, coarsest=coarsest))

    def _accuracy(self) -> float | None:
        return self.layout and factor_accuracy(self.layout.stored, self.precision, self.tol)

    def _take(self, source: Source, weights: Weights, kept: bool) -> Self:
        assert self.layout is not None
        (rows, columns), accuracy = source.shape, self._accuracy()
        dtype = result_dtype(self.layout.stored)
        room = capacity(columns, dtype, source.backend, accuracy is not None, kept)
        if rows <= room // 2:
            state, buffer, size = self, self.buffer, min(room, _GROWTH * (self.rows + rows))
            if not (buffer and buffer.accepts(source, dtype, room)):
                state = self._push(buffer.summary(accuracy)) if buffer else self
                buffer = Buffer.allocate(source, size, dtype)
            elif buffer.rows + rows > len(buffer.values):
                buffer = buffer.enlarged(size)
            if buffer := buffer.add(source, weights):
                return state._replace(buffer=buffer, rows=self.rows + rows)
        return self._push(summarise(source, weights, accuracy))._replace(rows=self.rows + rows)

    def _merge(self, *parts: Summary) -> Summary:
        """float32 data stays a factor only while that is short: Grams merge and solve sooner."""
        height = sum(len(part.matrix) for part in parts)
        if self._accuracy() is None and 2 * height > len(parts[0].scatter):
            parts = tuple(part.as_gram() if part.weight else part for part in parts)
        return merge(*parts)

    def _push(self, summary: Summary) -> Self:
        tiers, blocks = list(self.tiers), self.blocks + 1
        for level, held in enumerate(self.tiers):
            summary = summary if held is None else self._merge(held, summary)
            if blocks % _RADIX ** (level + 1) or level == _TIERS - 1:
                tiers[level] = summary
                break
            tiers[level] = None
        return self._replace(blocks=blocks, tiers=tuple(tiers))


def _positions(names: tuple[str, ...], among: tuple[str, ...]) -> list[int]:
    places = {name: place for place, name in enumerate(among)}
    if missing := [name for name in names if name not in places]:
        raise ValueError(
            f"The other accumulator has no column {missing[0]!r}. Merge ones of the same columns."
        )
    return [places[name] for name in names]
