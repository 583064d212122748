"""Make all the components of a few rows depend on the data alone, not on rounding or weighting."""

from __future__ import annotations

import numpy as np

from ...backends.base import FLOAT64
from ...model.record import Record, signed

_MOST_FEATURES = 256


def completed(record: Record) -> Record:
    """As many components as the rows have when each is repeated by its weight.

    Those with no variance could point anywhere beyond the rest. These point the same way each time,
    which scikit-learn's checks of `sample_weight` rely on.
    """
    k, n = record.components.shape
    if k == n or n > _MOST_FEATURES:
        return record
    real = int(np.count_nonzero(record.singular_values > record.errors))
    count = max(int(record.dimensions), real)
    basis, _ = np.linalg.qr(record.components[:real].T.astype(FLOAT64), mode="complete")
    spare = signed(basis.T[real:count], record.components.dtype)
    noise = 2 * record.errors[real:].max(initial=0.0)
    return record._replace(
        components=np.vstack([record.components[:real], spare]),
        singular_values=np.append(record.singular_values[:real], np.zeros(count - real)),
        errors=np.append(record.errors[:real], np.full(count - real, noise)),
        null=np.append(record.null[:real], np.ones(count - real, bool)),
    )
