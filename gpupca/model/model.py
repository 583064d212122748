"""A fitted PCA: its results, and what can be done with them."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from ..backends import CPU, backend_named, backend_of
from ..backends.base import Array, Backend
from ..backends.libraries import unwrap, wrap
from ..options import Options, Whiten
from ..solvers.spectrum import Spectrum
from . import importing, likelihood, migrations
from .projection import forward_weights
from .record import IMPORTED, Origin, Record, deviations, finish, variance_ratios
from .report import Report, relative_errors, variance_table
from .scoring import Scorer

# For each library that differentiates or traces: whether it is following an array, and how to put
# that array through one of `formulas`. The package's root fills it from `interop`.
TRACERS: list[tuple[Callable[[Any], bool], Callable[[str, Model, Any], Any]]] = []
LAYERS: dict[str, Callable[[Model], Any]] = {}  # likewise: how to make each library's layer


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
    missing : "error", or how it fills the gaps of the rows that it scores: "mean" or "iterative".
    report : how the fit was computed and how accurate it is.

    Members that docs/api.md does not list, such as `record`, are for the rest of the package.
    """

    __module__ = "gpupca"  # the name that pickles hold

    def __init__(
        self, record: Record, library: str = "numpy", device: str = "cpu", edited: bool = False
    ) -> None:
        self.record, self.library, self.device = record, library, device
        self.edited = edited  # so its components need not be orthonormal, nor its σ in order
        self.traced_terms: dict[Any, tuple[Any, ...]] = {}  # kept for `TRACERS`

    @classmethod
    def from_arrays(
        cls,
        components: Any,
        mean: Any = None,
        explained_variance: Any = None,
        *,
        whiten: Whiten = False,
    ) -> Model:
        """A model of weights from elsewhere, taken as they are: (k, n), (n,) and (k,).

        What they do not tell, such as the total variance, is NaN, and a method that needs it raises
        an error. `n_samples` is 0, and `singular_values` are the standard deviations.
        """
        from .storage import is_like_a_fit

        record = importing.record_of(components, mean, explained_variance, whiten)
        array, library = unwrap(components)
        return cls(record, library, backend_of(array).name, edited=not is_like_a_fit(record))

    def __getstate__(self) -> dict[str, Any]:
        place = {"library": self.library, "device": self.device, "edited": self.edited}
        return {**migrations.CURRENT, "record": self.record.on(CPU)._asdict(), **place}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrations.upgraded("Model", state)
        Model.__init__(self, Record(**state.pop("record")), **state)

    def __repr__(self) -> str:
        if self.record.solver == IMPORTED:
            return f"<gpupca.Model: {self.n_components} components of {self.n_features} features>"
        return (
            f"<gpupca.Model: {self.n_components} components of {self.n_features} features, "
            f"{variance_ratios(self.record).sum():.1%} of the variance of {self.n_samples} rows>"
        )

    @cached_property
    def components(self) -> Any:
        return self.export(self.record.components)

    @cached_property
    def singular_values(self) -> Any:
        return self.export(self.record.singular_values)

    @cached_property
    def explained_variance(self) -> Any:
        return self.export(self.record.singular_values**2 / self.record.freedom)

    @cached_property
    def explained_variance_ratio(self) -> Any:
        return self.export(variance_ratios(self.record))

    @cached_property
    def loadings(self) -> Any:
        record = self.record
        with record.backend.active():
            spreads = record.backend.asarray(deviations(record))
            return self.export(record.components * spreads[:, None])

    @cached_property
    def mean(self) -> Any:
        with backend_of(self.record.mean_high).active():
            return self.export(self.record.mean_high + self.record.mean_low)

    @cached_property
    def scale(self) -> Any:
        return self.export(self.record.scale)

    @property
    def noise_variance(self) -> float:
        deviation = likelihood.noise_deviation(self.record)
        return deviation * deviation

    @property
    def n_components(self) -> int:
        return len(self.record.components)

    @property
    def n_features(self) -> int:
        return len(self.record.scale)

    @property
    def n_samples(self) -> int:
        return self.record.n_samples

    @property
    def feature_names(self) -> list[str] | None:
        names = self.record.feature_names
        return None if names is None else list(names)

    @property
    def whiten(self) -> bool | str:
        return self.record.whiten

    @property
    def missing(self) -> str:
        return self.record.missing

    @cached_property
    def report(self) -> Report:
        record = self.record
        real = record.singular_values[~record.null]
        return Report(
            record.solver,
            record.precision,
            record.device,
            record.passes,
            len(real),
            float(real[0] / real[-1]) if len(real) else np.nan,
            self.export(relative_errors(record.singular_values, record.errors)),
        )

    def transform(
        self, X: Any, *, out: Any = None, device: str | None = None, progress: bool | None = None
    ) -> Any:
        """The scores of X, (..., n) → (..., k), in X's library and on its device.

        ZCA gives n columns. `out`, such as a memory map, receives the scores. `device` computes
        somewhere other than where X lives. A tensor that needs gradients, or is being traced, goes
        through ordinary torch operations, here and in the next five methods.
        """
        if type(X) is not np.ndarray and (apply := tracer_of(X)) is not None:
            if out is not None:
                raise ValueError("out cannot carry gradients or be traced. Use the result instead.")
            return apply("transform", self, X)
        return self._scorer.transform(X, out, device, progress)

    def inverse_transform(self, Z: Any) -> Any:
        """The points, (..., k) → (..., n), that have scores Z. It undoes whitening and scaling."""
        return self._rowwise("inverse_transform", Z)

    def impute(self, X: Any) -> Any:
        """A copy of X with its gaps filled, (..., n) → (..., n), in X's library.

        They get their columns' means if `missing` is "mean". Otherwise they get what
        probabilistic PCA expects, given the rest of the row.
        """
        self._require_known(noise=True)
        return self._rowwise("impute", X)

    def reconstruction_error(self, X: Any) -> Any:
        """Each row's squared distance from the components' span after scaling, (..., n) → (...)"""
        return self._rowwise("reconstruction_error", X)

    def hotelling_t2(self, X: Any) -> Any:
        """Each row's sum of squared whitened scores, (..., n) → (...)."""
        self._require_known(noise=False)
        return self._rowwise("hotelling_t2", X)

    def log_likelihood(self, X: Any) -> Any:
        """Each row's log density under probabilistic PCA, (..., n) → (...)."""
        self._require_known(noise=True)
        return self._rowwise("log_likelihood", X)

    def covariance(self) -> Any:
        """The (n, n) covariance under probabilistic PCA, in the units of X."""
        with self.home.active():
            return self.export(likelihood.covariance(self.gaussian.record.on(self.home)))

    def inverse_covariance(self) -> Any:
        """The inverse of `covariance`, with zero for directions that have no variance."""
        with self.home.active():
            return self.export(likelihood.inverse_covariance(self.gaussian.record.on(self.home)))

    def affine(self) -> tuple[Any, Any]:
        """(W, b) with transform(X) ≈ X @ W + b. That form loses digits to a large mean."""
        with self.home.active():
            record = self.record.on(self.home)
            weights = forward_weights(record, record.whiten)
            offset = -(record.mean_high + record.mean_low) @ weights
            return self.export(weights), self.export(offset)

    def truncate(self, k: int) -> Model:
        """The model of the first k components alone."""
        if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= k <= self.n_components:
            raise ValueError(f"k must be a whole number from 1 to {self.n_components}, not {k!r}.")
        record = self.record
        with record.backend.active():
            components = record.backend.publish(record.components[:k].copy())
        return self._with(
            components=components,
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
        return type(self)(self.record, backend.library_for(self.library), backend.name, self.edited)

    def to_torch(self) -> Any:
        """A `torch.nn.Module` that centres, then projects, and returns its input's dtype."""
        return LAYERS["torch"](self)

    def summary(self, limit: int | None = None) -> str:
        """The variance table, of the first `limit` components."""
        return variance_table(deviations(self.record), variance_ratios(self.record), limit)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, atomically, as one `.npz` file that `gpupca.load` opens anywhere."""
        from .storage import write_record

        write_record(self.record.on(CPU), path, self.edited)

    @cached_property
    def home(self) -> Backend:
        """Where the attributes go."""
        try:
            return backend_named(self.device)
        except (RuntimeError, ValueError):  # unpickled on a machine without that GPU
            return CPU

    @cached_property
    def gaussian(self) -> Model:
        """The same distribution with orthonormal components, which `likelihood` relies on."""
        self._require_known(noise=True)
        record = likelihood.diagonalised(self.record) if self.edited else self.record
        return Model(record, self.library, self.device)

    def publish(self, array: Array) -> Array:
        """A copy at home in the result dtype: nothing that is done to it reaches the model."""
        with backend_of(array).active():
            copy = array.astype(self.record.components.dtype, order="C")
        with self.home.active():
            return self.home.publish(copy)

    def wrap(self, array: Array) -> Any:
        """A published array in the model's library, without a copy."""
        with self.home.active():
            return wrap(array, self.library)

    def export(self, array: Array) -> Any:
        return self.wrap(self.publish(array))

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.record)

    def _rowwise(self, method: str, X: Any) -> Any:
        if type(X) is not np.ndarray and (apply := tracer_of(X)) is not None:
            return apply(method, self, X)
        model = self.gaussian if self.edited and method == "log_likelihood" else self
        return model._scorer.apply(method, X)

    def _require_known(self, noise: bool) -> None:
        if self.record.solver == IMPORTED:
            importing.require_known(self.record, noise)

    def _with(self, **changes: Any) -> Model:
        return type(self)(self.record._replace(**changes), self.library, self.device, self.edited)


def tracer_of(X: Any) -> Callable[[str, Model, Any], Any] | None:
    for is_recorded, apply in TRACERS:
        if is_recorded(X):
            return apply
    return None


def fitted(spectrum: Spectrum, origin: Origin, options: Options) -> Model:
    """How every fit ends, whatever its route."""
    return Model(finish(spectrum, origin, options), origin.library, origin.home)
