"""Reading one label for each row from a list, an array of any library, or a Series."""

from numbers import Real
from typing import Any

import numpy as np

from gpupca.backends import to_host
from gpupca.plot.colours import Colours, by_category, by_quantity, is_quantity

_NO_VALUE = {"None", "nan", "<NA>", "NaT"}  # as Python, NumPy and pandas print their gaps


def one_for_each_row(labels: Any, argument: str, n_rows: int) -> np.ndarray:
    # NumPy would turn a list's NaN into the text "nan" if the list also has text.
    is_list = isinstance(labels, list | tuple)
    array = np.array(labels, object) if is_list else np.asarray(to_host(labels))
    if array.shape != (n_rows,):
        raise ValueError(
            f"{argument} has shape {array.shape}: give one label for each of {n_rows} rows"
        )
    return array


def as_text(label: Any) -> str:
    """A label as it is drawn, which for a gap is empty."""
    text = str(label)
    if isinstance(label, str):
        return text.strip()
    return "" if text in _NO_VALUE else text.removesuffix(".0")  # a gap makes codes into floats


def colours_of(groups: Any, n_rows: int) -> Colours:
    labels = one_for_each_row(groups, "groups", n_rows)
    title = as_text(getattr(groups, "name", None))
    if labels.dtype == object:
        number: dict[Any, int] = {}
        codes = np.array([number.setdefault(label, len(number)) for label in labels], np.intp)
        distinct: Any = list(number)
        is_numeric = all(isinstance(label, Real) for label in distinct if as_text(label))
        values = np.array([x if as_text(x) else np.nan for x in distinct if is_numeric], float)
    else:
        distinct, codes = np.unique(labels, return_inverse=True)
        values = distinct.astype(np.float64) if labels.dtype.kind in "iuf" else np.empty(0)
    if is_quantity(int(np.isfinite(values).sum()), n_rows):
        return by_quantity(values[codes], title)
    return by_category([as_text(label) for label in distinct], codes, title)
