"""A table's column of lists, such as embeddings, as that many features: e[0], e[1] and so on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_ELEMENT = re.compile(r"(.*)\[(\d+)\]", re.DOTALL)


class Lists(NamedTuple):
    lengths: NDArray[Any]  # of each cell. A null has 0
    flat: NDArray[Any]  # their numbers end to end, with NaN for null
    declared: int = 0  # the length that the column's type gives, if any

    def as_rows(self, length: int) -> NDArray[Any]:
        """NaN for a null or empty cell, and infinity for one of any other length."""
        fits = self.lengths == length
        if fits.all():
            return self.flat.reshape(len(fits), length)
        values = np.full((len(fits), length), np.nan, self.flat.dtype)
        values[self.lengths > 0] = np.inf
        values[fits] = self.flat[np.repeat(fits, self.lengths)].reshape(-1, length)
        return values

    def checked_rows(self, name: str, expected: int) -> NDArray[Any]:
        """`as_rows`, if the lists are of one length: `expected`, unless that is 0."""
        filled = np.flatnonzero(self.lengths)
        length = expected or self.declared or int(self.lengths[filled[:1]].sum())
        if not length:
            raise ValueError(
                f"Column {name!r} has no list to show how many features it is. Drop it."
            )
        if len(odd := filled[self.lengths[filled] != length]):
            raise ValueError(
                f"Column {name!r} has a list of {self.lengths[odd[0]]} numbers at row {odd[0]}, "
                f"where {length} were expected. Give every list the same length, or drop it."
            )
        return self.as_rows(length)


def element_names(name: str, length: int) -> list[str]:
    return [f"{name}[{i}]" for i in range(length)]


def columns_behind(features: Sequence[str], columns: Sequence[str]) -> dict[str, int]:
    """The columns that hold these features, each with the length of its lists, or 0."""
    present, behind = set(columns), dict[str, int]()
    for feature in features:
        match = None if feature in present else _ELEMENT.fullmatch(feature)
        if match and match[1] in present:
            behind[match[1]] = max(behind.get(match[1], 0), int(match[2]) + 1)
        else:
            behind[feature] = 0
    return behind


def by_column(
    values: NDArray[Any], features: Sequence[str], columns: Sequence[str]
) -> dict[str, Any]:
    """The values that belong in each column: a vector, or a matrix for one of lists."""
    place = {name: j for j, name in enumerate(features)}
    return {
        name: values[:, [place[e] for e in element_names(name, length)] if length else place[name]]
        for name, length in columns_behind(features, columns).items()
    }


def arrow_lengths(column: Any) -> NDArray[Any]:
    import pyarrow.compute as pc

    return np.asarray(pc.list_value_length(column).fill_null(0))


def arrow_lists(frame: Any) -> dict[int, Lists]:
    """The columns that hold lists of numbers, by their places. The next two do likewise."""
    from pyarrow import types

    found = {}
    for j, kind in enumerate(frame.schema.types):
        inner = getattr(kind, "value_type", None) if types.is_nested(kind) else None
        if inner is not None and (types.is_floating(inner) or types.is_integer(inner)):
            import pyarrow.compute as pc

            flat = pc.list_flatten(frame[j])
            flat = flat if types.is_floating(inner) else flat.cast("float64", safe=False)
            declared = getattr(kind, "list_size", 0)
            found[j] = Lists(arrow_lengths(frame[j]), np.asarray(flat), declared)
    return found


def polars_lists(frame: Any) -> dict[int, Lists]:
    found = {}
    for j, kind in enumerate(frame.dtypes):
        if (inner := getattr(kind, "inner", None)) is not None and inner.is_numeric():
            column, declared = frame.to_series(j), getattr(kind, "size", 0)
            lengths = (column.arr if declared else column.list).len().fill_null(0).to_numpy()
            flat = column.filter(lengths > 0) if not lengths.all() else column
            flat = (flat.arr.to_list() if declared else flat).reshape((-1,))
            flat = flat if inner.is_float() else flat.cast(float)
            found[j] = Lists(lengths, flat.to_numpy(), declared)
    return found


def pandas_lists(frame: Any) -> dict[int, Lists]:
    found = {}
    for j, kind in enumerate(frame.dtypes.tolist() if frame.ndim == 2 else ()):
        if kind.kind != "O":
            continue
        column = frame.iloc[:, j]
        present = column.notna().to_numpy()
        cells = column[present].tolist()
        if cells and all(isinstance(cell, list | tuple | np.ndarray) for cell in cells):
            flat = (
                np.ma.concatenate(cells)  # type: ignore[no-untyped-call]
                if any(map(np.ma.is_masked, cells))
                else np.concatenate(cells)
            )
            if flat.ndim == 1 and flat.dtype.kind in "biuf":
                lengths = np.zeros(len(column), int)
                lengths[present] = list(map(len, cells))
                flat = flat if flat.dtype.kind == "f" else flat.astype(float)
                found[j] = Lists(lengths, np.ma.filled(flat, np.nan))
    return found
