"""pandas and Polars DataFrames, and Arrow tables, as a matrix and its column names."""

import difflib
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import groupby
from numbers import Real
from typing import Any

import numpy as np

from ..backends.base import FLOAT64, Array, DType, is_instance
from .dense import DenseInput
from .embeddings import (
    Lists,
    arrow_lists,
    by_column,
    columns_behind,
    element_names,
    pandas_lists,
    polars_lists,
)
from .inputs import Reading


class FrameInput(DenseInput):
    def __init__(self, X: Any, reading: Reading) -> None:
        values, self.names = frame_values(X, reading.select)
        super().__init__(values, reading)
        self._frame = X

    @staticmethod
    def recognises(X: object) -> bool:
        """A pandas Series counts: it is one labelled row."""
        return (
            is_instance(X, "pandas", "DataFrame")
            or is_instance(X, "polars", "DataFrame")
            or is_instance(X, "pandas", "Series")
            or _is_arrow(X)
        )

    @staticmethod
    def labelled(X: Any) -> Any:
        if not is_instance(X, "pyarrow", "RecordBatch"):
            return X
        import pyarrow

        return pyarrow.Table.from_batches([X])  # whose names scikit-learn can see

    def with_values(self, values: Array) -> Any:
        """Columns that were not read, such as labels, stay where they are."""
        frame, names = self._frame, self.names or ()
        if is_instance(frame, "polars", "DataFrame"):
            import polars

            columns = by_column(values, names, frame.columns)
            return frame.with_columns(map(polars.Series, columns, columns.values()))
        if _is_arrow(frame):
            columns = by_column(values, names, frame.column_names)
            pairs = zip(frame.column_names, frame.columns, strict=True)
            arrays = [
                _cells(columns[name]) if name in columns else column for name, column in pairs
            ]
            return type(frame).from_arrays(arrays, frame.column_names)
        labels = tuple(map(str, frame.axes[-1]))
        if frame.ndim == 1:
            places = places_of(labels, names or labels)
            row = frame.astype(values.dtype if len(places) == len(labels) else object)
            row.iloc[places] = values
            return row
        if labels == (names or labels):
            return type(frame)(values, frame.index, frame.columns, copy=False)
        frame = frame.copy()
        for name, column in by_column(values, names, labels).items():
            frame.isetitem(labels.index(name), _cells(column))
        return frame


def _cells(column: Array) -> Array:
    """A matrix as one array for each row."""
    return column if column.ndim == 1 else np.fromiter(column, object, len(column))


def _is_arrow(X: object) -> bool:
    return is_instance(X, "pyarrow", "Table") or is_instance(X, "pyarrow", "RecordBatch")


def frame_values(frame: Any, select: Sequence[str] | None) -> tuple[Array, tuple[str, ...] | None]:
    """The frame's numbers, with NaN for missing ones, and its labels as text.

    `select` picks and orders the columns. pandas' default labels, 0 to n − 1, are not names.
    The numbers are a view wherever the frame already holds them as one matrix.
    """
    read: Callable[..., Array]
    find: Callable[[Any], dict[int, Lists]]
    if _is_arrow(frame):
        labels, read, find = frame.column_names, _arrow_values, arrow_lists
    elif is_instance(frame, "polars", "DataFrame"):
        labels, read, find = frame.columns, _polars_values, polars_lists
    else:
        labels, find = frame.axes[-1].tolist(), pandas_lists
        read = _row_values if frame.ndim == 1 else _pandas_values
    names, lengths = tuple(map(str, labels)), {}
    if select is not None and names != tuple(select):
        lengths = columns_behind(select, names)
        frame, names = _take(frame, places_of(names, list(lengths))), tuple(lengths)
    _check_unique(names, names)
    if not (lists := find(frame)) and not any(lengths.values()):
        unnamed = select is None and labels == list(range(len(labels)))
        return read(frame, names), None if unnamed else names

    parts, features = [], list[str]()
    for is_list, run in groupby(range(len(names)), lists.__contains__):
        places = list(run)
        for j in places if is_list else ():
            parts.append(lists[j].checked_rows(names[j], lengths.get(names[j], 0)))
            features += element_names(names[j], parts[-1].shape[1])
        if not is_list:
            parts.append(read(_take(frame, places), plain := [names[j] for j in places]))
            features += plain
    values = np.hstack(parts) if parts[1:] else parts[0]
    _check_unique(features, features)
    if select is not None and features != list(select):
        return values[..., places_of(features, select)], tuple(select)
    return values, tuple(features)


def _take(frame: Any, places: list[int]) -> Any:
    if _is_arrow(frame):
        return frame.select(places)
    if is_instance(frame, "polars", "DataFrame"):
        return frame[:, places]
    return frame.take(places, axis=frame.ndim - 1)


def places_of(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    place = {name: i for i, name in enumerate(names)}
    if missing := [name for name in wanted if name not in place]:
        spare = {name.casefold(): name for name in sorted(place.keys() - set(wanted))}
        nearest = difflib.get_close_matches(missing[0].casefold(), spare, n=1)
        others = f", nor {len(missing) - 1} more" if missing[1:] else ""
        hint = f" The nearest name is {spare[nearest[0]]!r}." if nearest else ""
        raise ValueError(
            f"X has no column {missing[0]!r}{others} of those that were fitted.{hint} "
            "Add or rename columns, or pass an array with the columns in the fitted order."
        )
    _check_unique(names, wanted)
    return [place[name] for name in wanted]


def _check_unique(names: Sequence[str], used: Sequence[str]) -> None:
    counts = Counter(names)
    if len(counts) == len(names):
        return
    for name in used:
        if counts[name] > 1:
            raise ValueError(
                f"X has {counts[name]} columns named {name!r}, so they cannot be told apart. "
                "Rename them, or pass an array."
            )


def _pandas_values(frame: Any, names: Sequence[str]) -> Array:
    dtypes = frame.dtypes.tolist()
    distinct = set(dtypes)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in distinct):
        return frame.to_numpy(np.result_type(*distinct or [FLOAT64]))
    common = np.result_type(*map(_float_holding, distinct))
    values = np.empty(frame.shape, common, order="F")
    for j, (_, column) in enumerate(frame.items()):
        _check_pandas_column(column, names[j])
        values[:, j] = column.to_numpy(common, na_value=np.nan)
    return values


def _float_holding(dtype: Any) -> DType:
    """The floating type for a pandas column that may have missing values."""
    plain = getattr(dtype, "numpy_dtype", dtype)
    return plain if isinstance(plain, np.dtype) and plain.kind == "f" else FLOAT64


def _check_pandas_column(column: Any, name: str) -> None:
    if column.dtype.kind in "biuf":
        return
    if column.dtype.kind != "O" or column.dtype.name == "category":
        raise _not_numeric(name, f"values of type {column.dtype}")
    for value in column.dropna():
        _check_number(value, name)


def _row_values(row: Any, names: Sequence[str]) -> Array:
    if isinstance(row.dtype, np.dtype) and row.dtype.kind in "biuf":
        return row.to_numpy()
    for name, value, missing in zip(names, row, row.isna(), strict=True):
        if not missing:
            _check_number(value, name)
    return row.to_numpy(_float_holding(row.dtype), na_value=np.nan)


def _polars_values(frame: Any, names: Sequence[str]) -> Array:
    import polars

    dtypes = frame.dtypes
    for name, dtype in zip(names, dtypes, strict=True):
        if not (dtype.is_numeric() or dtype == polars.Boolean):
            raise _not_numeric(name, f"values of type {dtype}")
    # Polars itself gives objects for some types, and float32 for short integers with nulls.
    if not all(dtype.is_float() for dtype in dtypes):
        frame = frame.cast(polars.Float64)
    return frame.to_numpy()


def _arrow_values(frame: Any, names: Sequence[str]) -> Array:
    from pyarrow import types

    dtypes = frame.schema.types
    numeric = types.is_floating, types.is_integer, types.is_decimal, types.is_boolean
    for name, dtype in zip(names, dtypes, strict=True):
        if not any(is_kind(dtype) for is_kind in numeric):
            raise _not_numeric(name, f"values of type {dtype}")
    bits = max((t.bit_width if types.is_floating(t) else 64 for t in dtypes), default=64)
    values = np.empty(frame.shape, f"float{bits}", order="F")
    for j, column in enumerate(frame.columns):
        values[:, j] = column.cast(f"float{bits}", safe=False).to_numpy(zero_copy_only=False)
    return values


def _check_number(value: object, name: str) -> None:
    if not isinstance(value, Real | Decimal | np.bool_):
        raise _not_numeric(name, repr(value))


def _not_numeric(name: str, content: str) -> TypeError:
    return TypeError(
        f"Column {name!r} is not numeric: it holds {content}. Drop it, or convert it to numbers."
    )
