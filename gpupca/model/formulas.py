"""A model's row-wise maps in operators alone, so any array library can trace or differentiate them.

Each takes the model's `Terms` and rows with any leading dimensions, all of one library and dtype.
"""

from typing import Any, NamedTuple

import numpy as np

from ..backends.base import FLOAT64, Backend, DType
from ..sources.gaps import expected_factors
from . import likelihood
from .gaps import ridge_of
from .projection import split_mean, whitening
from .record import Record, deviations


class Terms(NamedTuple):
    pivot: Any  # the mean is pivot + remainder
    remainder: Any
    scale: Any
    components: Any
    gain: Any  # what `transform` multiplies each score by
    inverse_gain: Any
    whitening: Any
    peak: Any  # these three are from `likelihood.density`
    along: Any
    across: Any
    gap_values: Any  # what fills a gap, before any factors
    ridge: Any
    zca: bool


def terms_of(record: Record, backend: Backend, dtype: DType = FLOAT64) -> Terms:
    """As new arrays of `dtype` on the active `backend`, for the caller to convert."""
    density, record = map(np.asarray, likelihood.density(record)), record.on(backend)
    white, ones = whitening(record), np.ones(len(record.null))
    gains = (white, deviations(record) * ~record.null) if record.whiten else (ones, ones)
    arrays: tuple[Any, ...] = (
        *split_mean(record, dtype),
        record.scale,
        record.components,
        *gains,
        white,
        *density,
    )
    means = record.mean_high + record.mean_low if record.gap_values is None else record.gap_values
    arrays += means, ridge_of(record, dtype)
    copies = (backend.publish(backend.asarray(array).astype(dtype)) for array in arrays)
    return Terms._make([*copies, record.whiten == "zca"])


def apply(method: str, terms: Terms, X: Any, missing: str, xp: Any) -> Any:
    """One of the maps below, or "impute". Only filling gaps needs the library's functions, `xp`."""
    if method == "impute" or (missing != "error" and method != "inverse_transform"):
        seen = X == X
        filled = xp.where(seen, X, terms.gap_values)
        if missing != "mean":
            centred, present = _centred(terms, filled) * seen, xp.ones_like(X) * seen
            factors = expected_factors(xp, terms.components, terms.ridge, centred, present)
            filled = xp.where(seen, X, filled + factors @ terms.components * terms.scale)
        X = filled
    return X if method == "impute" else _MAPS[method](terms, X)


def transform(terms: Terms, X: Any) -> Any:
    scores = _centred(terms, X) @ terms.components.T * terms.gain
    return scores @ terms.components if terms.zca else scores


def inverse_transform(terms: Terms, Z: Any) -> Any:
    scores = Z @ terms.components.T if terms.zca else Z
    centred = (scores * terms.inverse_gain) @ terms.components
    return (centred * terms.scale + terms.remainder) + terms.pivot


def hotelling_t2(terms: Terms, X: Any) -> Any:
    return _squared_norms(_centred(terms, X) @ terms.components.T * terms.whitening)


def reconstruction_error(terms: Terms, X: Any) -> Any:
    return _squared_norms(_scores_and_residual(terms, X)[1])


def log_likelihood(terms: Terms, X: Any) -> Any:
    scores, residual = _scores_and_residual(terms, X)
    distance = _squared_norms(scores * terms.along) + _squared_norms(residual * terms.across)
    return terms.peak - distance / 2


def _centred(terms: Terms, X: Any) -> Any:
    return ((X - terms.pivot) - terms.remainder) / terms.scale


def _scores_and_residual(terms: Terms, X: Any) -> tuple[Any, Any]:
    centred = _centred(terms, X)
    scores = centred @ terms.components.T
    return scores, centred - scores @ terms.components


def _squared_norms(rows: Any) -> Any:
    return (rows * rows).sum(-1)


_MAPS = {
    formula.__name__: formula
    for formula in (
        transform,
        inverse_transform,
        hotelling_t2,
        reconstruction_error,
        log_likelihood,
    )
}
