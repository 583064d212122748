"""Many records as the arrays of one model file, each with the leading dimensions in front."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...backends import CPU
from ..record import Record, deviations, variance_ratios
from ..storage import LAYOUT, WHITEN, check_record, header, read_components, read_entry
from .record import STACKED, Records

FORMAT = "gpupca.Models"
_ROUTE = "solver", "precision", "passes"


def to_arrays(records: Records, shape: tuple[int, ...]) -> dict[str, Any]:
    record, route, routes = records.changed(CPU.asarray)

    def leading(array: Any) -> Any:
        return np.moveaxis(array, -1, 0).reshape((*shape, *array.shape[:-1]))

    arrays = header(FORMAT, record)
    arrays |= {"components": leading(record.components), "route": leading(route)}
    for name, (field, dtype, _) in LAYOUT.items():
        if field in _ROUTE:
            arrays[name] = np.array([each[_ROUTE.index(field)] for each in routes], dtype)
        else:
            values: Any = np.asarray(getattr(record, field), dtype)
            arrays[name] = leading(values) if field in STACKED else values
    # Derived, for readers with NumPy alone.
    arrays["mean"] = leading(record.mean_high + record.mean_low)
    arrays["standard_deviations"] = leading(deviations(record))
    arrays["explained_variance_ratio"] = leading(variance_ratios(record))
    return {name: np.asarray(array) for name, array in arrays.items()}


def from_arrays(arrays: Mapping[str, Any]) -> tuple[Records, tuple[int, ...]]:
    """The records and their leading dimensions, once checked."""
    components = read_components(arrays, FORMAT)
    shape, (k, n) = components.shape[:-2], components.shape[-2:]

    def stacked(array: Any) -> Any:
        array = np.asarray(array)
        return np.moveaxis(array.reshape(math.prod(shape), *array.shape[len(shape) :]), 0, -1)

    fields = {"components": stacked(components)}
    listed = (read_entry(arrays, "passes", np.int64, None).size,)
    for name, (field, dtype, axis) in LAYOUT.items():
        if field in STACKED:
            size = {"k": (k,), "n": (n,), "": ()}[axis]
            fields[field] = stacked(read_entry(arrays, name, dtype, shape + size))
        else:
            fields[field] = read_entry(arrays, name, dtype, listed if field in _ROUTE else ())
    routes = list(zip(*(fields[field].tolist() for field in _ROUTE), strict=True))
    route = stacked(read_entry(arrays, "route", np.int16, shape))
    if not routes or ((route < 0) | (route >= len(routes))).any():
        raise ValueError("route is not an index into solver")
    whiten = WHITEN[read_entry(arrays, "whiten", np.str_)]
    fields |= {"solver": "", "precision": "float64", "passes": 0}
    record = Record(**fields, whiten=whiten, feature_names=None)
    for precision, passes in {route[1]: route[2] for route in routes}.items():
        check_record(record._replace(precision=precision, passes=passes))
    return Records(record, route, routes), shape
