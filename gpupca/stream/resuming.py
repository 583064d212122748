"""Add rows to a finished fit. Its components and singular values are a factor of its scatter."""

from typing import NamedTuple, Self

import numpy as np

from ..backends.algebra import host
from ..backends.base import Vector, result_dtype
from ..contract import Contract
from ..matrix.columns import Columns
from ..matrix.weights import Weights
from ..model.record import Record
from ..solvers.spectrum import Spectrum
from .state import Stream
from .summary import Summary

_MOST_FEATURES = 256  # so that what is kept in case of `partial_fit` stays under 1 MB


class Dropped(NamedTuple):
    """The components that a fit found and did not keep."""

    factor: Vector  # a row σ·v for each
    most: int | None  # the count that later fits may keep: only these were held to the contract

    @classmethod
    def of(cls, spectrum: Spectrum, rows: int) -> Self | None:
        """None unless the solver found them all, and they are small enough to keep."""
        k, n = len(spectrum.errors), spectrum.directions.shape[1]
        if k == min(rows, n):
            return cls(np.empty((0, n)), None)
        if n > _MOST_FEATURES or len(spectrum.directions) < min(rows, n):
            return None
        return cls(host(spectrum.directions)[k:] * spectrum.singular_values[k:, None], k)


def resumed(later: Stream, record: Record, dropped: Dropped, ddof: float, scaled: bool) -> Stream:
    """The rows of a stream that is not empty, and those of a centred fit on the host."""
    layout, dtype = later.layout, record.components.dtype
    assert layout is not None
    if result_dtype(layout.stored) != dtype:
        layout = layout._replace(stored=dtype, coarsest=dtype)
    # More rows only raise each σ, so the first fit's share of the contract is not exceeded.
    contract = Contract.of(dtype, None)
    allowed = contract.allowance(record.singular_values)
    used = float((record.errors / np.where(allowed > 0, allowed, np.inf)).max())
    earlier = Stream(
        columns=len(record.scale),
        names=record.feature_names,
        layout=layout,
        rows=record.n_samples,
        tiers=(_summary(record, dropped.factor, ddof, scaled),),
    )
    inherited = used * (contract.relative - contract.storage), used * contract.floor
    return later.join(earlier)._replace(inherited=inherited)


def _summary(record: Record, dropped: Vector, ddof: float, scaled: bool) -> Summary:
    factor = np.vstack([record.components * record.singular_values[:, None], dropped])
    if scaled:  # a column then has unit variance or none, and its rounding must not be scaled up
        factor *= record.scale * ((factor * factor).sum(axis=0) > record.freedom / 2)
    columns = Columns(record.mean_high, record.mean_low, (factor * factor).sum(axis=0), None)
    weights = Weights(record.freedom + ddof, int(min(record.n_samples, record.dimensions)))
    return Summary.of(factor, columns, weights, record.n_samples, record.components.dtype)
