"""A record of weights that another library fitted. What they do not tell is NaN."""

from typing import Any

import numpy as np

from ..backends import to_host
from ..backends.base import FLOAT64, Array, result_dtype
from ..options import read_options
from ..sources.dense import read_array
from .record import IMPORTED, Record


def record_of(components: Any, mean: Any, variances: Any, whiten: Any) -> Record:
    """Its σ are the standard deviations, since the number of rows is not known."""
    whiten = read_options(whiten=whiten).whiten
    components = _checked("components", components, None)
    if components.ndim != 2 or not 0 < len(components) <= components.shape[1]:
        raise ValueError(
            f"components has shape {components.shape}, but must be (k, n), with a row for each "
            "component and k at most n. Transpose it if they are columns."
        )
    (k, n), dtype = components.shape, result_dtype(components.dtype)
    mean = np.zeros(n) if mean is None else _checked("mean", mean, (n,))
    if variances is not None:
        variances = _checked("explained_variance", variances, (k,)).astype(FLOAT64)
        if (variances < 0).any():
            raise ValueError("explained_variance cannot be negative.")
    elif whiten:
        raise ValueError("Whitening needs explained_variance.")
    sigma = np.full(k, np.nan) if variances is None else np.sqrt(variances)
    return Record(
        components=components.astype(dtype, order="C"),
        singular_values=sigma,
        errors=np.full(k, np.inf),
        null=sigma == 0,
        dropped=np.nan if k < n else 0.0,
        mean_high=mean.astype(FLOAT64),
        mean_low=np.zeros(n),
        scale=np.ones(n),
        n_samples=0,
        freedom=1.0,
        dimensions=n,
        whiten=whiten,
        feature_names=None,
        solver=IMPORTED,
        precision=dtype.name,
        device="cpu",
        passes=0,
    )


def require_known(record: Record, noise: bool) -> None:
    """Refuse to use variances, or with `noise` what they leave unexplained, that were not given."""
    if np.isnan(record.singular_values[0]):
        raise ValueError("This needs the variances. Give Model.from_arrays explained_variance.")
    if noise and np.isnan(record.dropped):
        raise ValueError(
            "This needs the noise variance, which Model.from_arrays knows only if it is given "
            "every component."
        )


def _checked(name: str, value: Any, shape: tuple[int, ...] | None) -> Array:
    array = to_host(read_array(value)[0])
    if shape is not None and array.shape not in (shape, (1, *shape)):
        raise ValueError(f"{name} has shape {array.shape}, but these components need {shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite.")
    return array.reshape(shape or array.shape)
