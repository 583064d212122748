"""What a model puts in the gaps of new rows: column means, or what probabilistic PCA expects."""

import numpy as np

from ..backends.algebra import host
from ..backends.base import FLOAT64, DType, Vector
from ..sources.base import Source
from ..sources.gaps import Fill, Prior, ridge
from . import likelihood
from .record import Record, deviations


def filled(source: Source, record: Record) -> Source:
    """`source` with its gaps filled. Unless by means, that reads it once. Its backend is active."""
    if record.gap_values is not None:
        return source.filled(Fill(record.gap_values, np.zeros(len(record.gap_values))))
    mean = Fill(host(record.mean_high), host(record.mean_low))
    if record.missing == "mean" or not source.may_have_gaps():
        return source.filled(mean)
    likelihood.check_variances(record)
    prior = Prior(mean, host(record.scale), record.components, ridge_of(record))
    return source.filled(prior.fill(source.factors(prior), source.backend))


def ridge_of(record: Record, dtype: DType = FLOAT64) -> Vector:
    return ridge(deviations(record) * ~record.null, likelihood.noise_deviation(record), dtype)
