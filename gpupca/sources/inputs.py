"""What every kind of input offers once it is open, whether or not its rows are in one place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from ..backends.base import Array, DType
from ..backends.libraries import wrap
from .base import Source
from .costs import Costs


class Reading(NamedTuple):
    """The arguments of `open_input`, with which a kind that holds other inputs opens those."""

    opener: Callable[[Any, Reading], Input]
    device: str | None
    progress: bool | None
    select: Sequence[str] | None
    flatten: bool
    gaps: bool = False  # masked entries are not refused, and read as NaN

    def open(self, X: Any) -> Input:
        return self.opener(X, self)


class Tally(Protocol):
    """What batches of rows fold into. Each step gives a new one. `stream.state.Stream` is one."""

    @property
    def rows(self) -> int: ...
    @property
    def names(self) -> tuple[str, ...] | None: ...
    def admit(self, given: Input) -> Self: ...
    def add(self, given: Input, sample_weight: Any, kept: bool) -> Self: ...
    def join(self, other: Self) -> Self: ...
    def without_rows(self) -> Self: ...
    def collapsed(self, on_host: bool = False) -> Self: ...


T = TypeVar("T", bound=Tally)
Check = Callable[[T], None] | None


class Input:
    """A kind is a subclass, made from X and a `Reading`, and listed in `opening.KINDS`."""

    is_rereadable = True  # if not, it has no `source` and can only be folded
    is_lazy = False  # its rows are elsewhere: results come from `map_rows`
    costs: Costs | None = None  # with `shape`, if folding it may cost less than using its `source`
    shape: tuple[float, int]  # of infinitely many rows, where counting them would take a pass
    source: Source
    library: str  # the one that results come back in
    names: tuple[str, ...] | None = None
    leading: tuple[int, ...] | None = None  # the dimensions that were flattened into rows

    def __init__(self, X: Any, reading: Reading) -> None:
        raise NotImplementedError

    @staticmethod
    def recognises(X: object) -> bool:
        raise NotImplementedError

    @staticmethod
    def labelled(X: Any) -> Any:
        """A table in memory with X's column labels, or None if X has none. It reads nothing."""
        return None

    def fold(self, tally: T, sample_weight: Any, kept: bool, check: Check[T] = None) -> T:
        """`tally` with all the rows, each read once. `check` sees it before any long wait."""
        return tally.add(self, sample_weight, kept)

    def with_values(self, values: Array) -> Any:
        """X with these in place of the values that were read. X itself stays as it is."""
        return wrap(values, self.library)

    def map_rows(self, function: Callable[[Any], Any]) -> Any:
        """The lazy array of `function` of each batch. It takes (..., n) to (..., k) or to (...)."""
        raise NotImplementedError


def check_dtype(dtype: DType) -> None:
    if dtype.kind in "biuf" or dtype.name == "bfloat16":
        return
    if dtype.kind == "c":
        raise ValueError(
            "Complex data not supported. Pass the real and imaginary parts as separate columns."
        )
    what = "text" if dtype.kind in "SUT" else f"values of type {dtype}"
    raise TypeError(f"X holds {what}, not numbers. Convert it to a numeric type first.")


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        remedy = "Reshape your data, for example with X.reshape(-1, 1) for one feature"
        if len(shape) > 2:
            remedy = (
                f"Use X.reshape(-1, {shape[-1]}) for one PCA of all the rows, gpupca.fit_many(X) "
                "for one of each matrix, or X.reshape(len(X), -1) if each matrix is one sample"
            )
        raise ValueError(
            f"X must have 2 dimensions (rows × features), but has {len(shape)}: shape {shape}. "
            f"{remedy}."
        )
    if not shape[1]:
        raise ValueError(
            f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
