"""A fitted PCA: its results, and what can be done with them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from ..backends import backend_named
from ..backends.libraries import is_recorded, wrap
from . import likelihood
from .projection import forward_weights
from .record import Record, deviations, variance_ratios
from .report import Report, relative_errors, variance_table
from .scoring import Scorer


class Model:
    """The result of `gpupca.fit`, for n features and k components. It never changes.

    Arrays are in the library and on the device of the data that was fitted.

    Attributes
    ----------
    components : (k, n) orthonormal directions, each with its largest entry positive.
    singular_values : (k,) of the centred, scaled, weighted data, descending.
    explained_variance : (k,) the variance of the scores along each component.
    explained_variance_ratio : (k,) its share of the total variance.
    loadings : (k, n) components times their standard deviations.
    mean : (n,) zeros if `center` was False.
    scale : (n,) ones if `scale` was False.
    noise_variance : the mean variance of the components that were not kept.
    n_components, n_features, n_samples : k, n and the number of rows.
    feature_names : the column names, or None.
    whiten : False, True or "zca".
    report : how the fit was computed and how accurate it is.
    """

    def __init__(self, record: Record, library: str = "numpy", device: str = "cpu") -> None:
        self._record, self._library, self._device = record, library, device
        self._placed: dict[Any, tuple[Any, ...]] = {}  # what `interop` has copied to each device

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._record, self._library, self._device)  # nothing that needs a GPU

    def __repr__(self) -> str:
        return (
            f"<gpupca.Model: {self.n_components} components of {self.n_features} features, "
            f"{variance_ratios(self._record).sum():.1%} of the variance of {self.n_samples} rows>"
        )

    @cached_property
    def components(self) -> Any:
        return self._export(self._record.components)

    @cached_property
    def singular_values(self) -> Any:
        return self._export(self._record.singular_values)

    @cached_property
    def explained_variance(self) -> Any:
        return self._export(self._record.singular_values**2 / self._record.freedom)

    @cached_property
    def explained_variance_ratio(self) -> Any:
        return self._export(variance_ratios(self._record))

    @cached_property
    def loadings(self) -> Any:
        return self._export(self._record.components * deviations(self._record)[:, None])

    @cached_property
    def mean(self) -> Any:
        return self._export(self._record.mean_high + self._record.mean_low)

    @cached_property
    def scale(self) -> Any:
        return self._export(self._record.scale)

    @property
    def noise_variance(self) -> float:
        deviation = likelihood.noise_deviation(self._record)
        return deviation * deviation

    @property
    def n_components(self) -> int:
        return len(self._record.components)

    @property
    def n_features(self) -> int:
        return len(self._record.scale)

    @property
    def n_samples(self) -> int:
        return self._record.n_samples

    @property
    def feature_names(self) -> list[str] | None:
        names = self._record.feature_names
        return None if names is None else list(names)

    @property
    def whiten(self) -> bool | str:
        return self._record.whiten

    @cached_property
    def report(self) -> Report:
        record = self._record
        real = record.singular_values[~record.null]
        return Report(
            record.solver,
            record.precision,
            record.device,
            record.passes,
            len(real),
            float(real[0] / real[-1]) if len(real) else np.nan,
            self._export(relative_errors(record.singular_values, record.errors)),
        )

    def transform(
        self, X: Any, *, out: Any = None, device: str | None = None, progress: bool | None = None
    ) -> Any:
        """The scores of X, (..., n) → (..., k), in X's library and on its device.

        ZCA gives n columns. `out`, such as a memory map, receives the scores. `device` computes
        somewhere other than where X lives. A tensor that needs gradients, or is being traced, goes
        through ordinary torch operations, here and in the next four methods.
        """
        if type(X) is not np.ndarray and is_recorded(X):
            if out is not None:
                raise ValueError("out cannot carry gradients or be traced. Use the result instead.")
            return self._rowwise("transform", X)
        return self._scorer.transform(X, out, device, progress)

    def inverse_transform(self, Z: Any) -> Any:
        """The points, (..., k) → (..., n), that have scores Z. It undoes whitening and scaling."""
        return self._rowwise("inverse_transform", Z)

    def reconstruction_error(self, X: Any) -> Any:
        """Each row's squared distance from the components' span after scaling, (..., n) → (...)"""
        return self._rowwise("reconstruction_error", X)

    def hotelling_t2(self, X: Any) -> Any:
        """Each row's sum of squared whitened scores, (..., n) → (...)."""
        return self._rowwise("hotelling_t2", X)

    def log_likelihood(self, X: Any) -> Any:
        """Each row's log density under probabilistic PCA, (..., n) → (...)."""
        return self._gaussian._rowwise("log_likelihood", X)

    def covariance(self) -> Any:
        """The (n, n) covariance under probabilistic PCA, in the units of X."""
        return self._export(likelihood.covariance(self._gaussian._record))

    def inverse_covariance(self) -> Any:
        """The inverse of `covariance`, with zero for directions that have no variance."""
        return self._export(likelihood.inverse_covariance(self._gaussian._record))

    def affine(self) -> tuple[Any, Any]:
        """(W, b) with transform(X) ≈ X @ W + b. That form loses digits to a large mean."""
        record = self._record
        weights = forward_weights(record, record.whiten)
        return self._export(weights), self._export(-(record.mean_high + record.mean_low) @ weights)

    def truncate(self, k: int) -> Model:
        """The model of the first k components alone."""
        if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= k <= self.n_components:
            raise ValueError(f"k must be a whole number from 1 to {self.n_components}, not {k!r}.")
        record = self._record
        return self._with(
            components=record.components[:k].copy(),
            singular_values=record.singular_values[:k],
            errors=record.errors[:k],
            null=record.null[:k],
            dropped=float(np.hypot.reduce(record.singular_values[k:], initial=record.dropped)),
        )

    def with_feature_names(self, names: Sequence[str] | None) -> Model:
        """The same model, which picks a DataFrame's columns by these names."""
        if names is None:
            return self._with(feature_names=None)
        texts = (names,) if isinstance(names, str) else tuple(map(str, names))
        if not len(texts) == len(set(texts)) == self.n_features:
            raise ValueError(f"Give {self.n_features} different names, one for each feature.")
        return self._with(feature_names=texts)

    def to(self, device: str) -> Model:
        """The same model with its attributes on `device`."""
        backend = backend_named(device)
        return type(self)(self._record, backend.library_for(self._library), backend.name)

    def summary(self, limit: int | None = None) -> str:
        """The variance table, of the first `limit` components."""
        return variance_table(deviations(self._record), variance_ratios(self._record), limit)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, atomically, as one `.npz` file that `gpupca.load` opens anywhere."""
        from .storage import write_record

        write_record(self._record, path)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._record)

    @property
    def _gaussian(self) -> Model:
        """The same distribution with orthonormal components, which `likelihood` relies on."""
        return self

    def _rowwise(self, method: str, X: Any) -> Any:
        if type(X) is np.ndarray or not is_recorded(X):
            return getattr(self._scorer, method)(X)
        from ..interop.torch import apply

        return apply(method, self, X)

    def _with(self, **changes: Any) -> Model:
        return type(self)(self._record._replace(**changes), self._library, self._device)

    def _export(self, array: Any) -> Any:
        return self._wrap(self._publish(array))

    def _wrap(self, array: Any) -> Any:
        with backend_named(self._device).active():
            return wrap(array, self._library)

    def _publish(self, array: Any) -> Any:
        """A copy in the result dtype, so that nothing the caller does to it reaches the model."""
        with np.errstate(over="ignore"):
            array = np.array(array, self._record.components.dtype, order="C")
        backend = backend_named(self._device)
        with backend.active():
            return backend.publish(array)


def load(path: str | os.PathLike[str], device: str | None = None) -> Model:
    """Open a model that `Model.save` wrote, with its attributes on `device` (else the CPU)."""
    from .storage import read_record

    return Model(read_record(path)).to(device or "cpu")
