"""The scikit-learn face of `fit`."""

from __future__ import annotations

import inspect
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import (
    OneToOneFeatureMixin,
)
from sklearn.utils.metaestimators import available_if

from ...backends import CPU, to_host
from ...fitting import fit_spectrum
from ...matrix.weights import read_weights
from ...model.model import Model
from ...options import Count, Missing, Precision, Solver, Whiten, read_options
from ...sources.inputs import check_shape
from ...stream.accumulator import Accumulator, checked_stream
from ...stream.resuming import Dropped
from .base import Estimator, Normalizer, contract_if_zero, editable, result

_OPTIONS = tuple(inspect.signature(read_options).parameters)


def _can_stream(pca: Estimator) -> bool:
    if pca.missing in ("mean", "iterative"):
        raise AttributeError(
            f"partial_fit sees each row once, but missing={pca.missing!r} reads them again. "
            "Use fit, with a memory map or a Dask array if they do not fit in memory."
        )
    return True


class PCA(Estimator):
    """Principal component analysis as a scikit-learn transformer.

    The parameters are those of `gpupca.fit`. Arrays stay in their library and on their device.
    Edits to `components_`, `mean_` and `explained_variance_` hold until the next fit.

    scikit-learn's `copy`, `iterated_power`, `n_oversamples` and `power_iteration_normalizer` change
    nothing: X is never written to, and iteration stops when it is accurate. `tol=0` is None.

    Attributes
    ----------
    model_ : the `gpupca.Model`, which has the accuracy report, `save` and more.
    components_ : (k, n)
    explained_variance_, explained_variance_ratio_, singular_values_ : (k,)
    loadings_ : (k, n) components times their standard deviations.
    mean_, scale_ : (n,)
    noise_variance_ : the mean variance of the components that were not kept.
    n_components_, n_features_in_, n_samples_ : k, n and the number of rows.
    n_samples_seen_ : `n_samples_`, which after `partial_fit` is read without decomposing.
    feature_names_in_ : (n,) only if a DataFrame with string column names was fitted.
    """

    __module__ = "gpupca"  # the name that pickles hold

    # For pickles that do not hold them.
    copy: bool = True
    iterated_power: int | Literal["auto"] = "auto"
    n_oversamples: int = 10
    power_iteration_normalizer: Normalizer = "auto"

    _accumulator: Accumulator | None = None
    _dropped: Dropped | None = None  # what `partial_fit` needs besides the model, to follow `fit`
    _fitted_options: dict[str, Any]  # as they were, since `set_params` alone must change no result

    components_ = editable("components")
    explained_variance_ = editable("explained_variance")
    explained_variance_ratio_ = result("explained_variance_ratio")
    singular_values_ = result("singular_values")
    loadings_ = result("loadings")
    mean_ = editable("mean")
    scale_ = result("scale")
    noise_variance_ = result("noise_variance")
    n_components_ = result("n_components")
    n_samples_ = result("n_samples")

    def __init__(
        self,
        n_components: Count = None,
        *,
        center: bool = True,
        scale: bool = False,
        whiten: Whiten = False,
        ddof: float = 1,
        missing: Missing = "error",
        svd_solver: Solver = "auto",
        precision: Precision = "auto",
        tol: float | None = None,
        device: str | None = None,
        random_state: Any = None,
        progress: bool | None = None,
        copy: bool = True,
        iterated_power: int | Literal["auto"] = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: Normalizer = "auto",
    ) -> None:
        self.n_components = n_components
        self.center = center
        self.scale = scale
        self.whiten = whiten
        self.ddof = ddof
        self.missing = missing
        self.svd_solver = svd_solver
        self.precision = precision
        self.tol = tol
        self.device = device
        self.random_state = random_state
        self.progress = progress
        self.copy = copy
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_dropped": self._dropped and self._dropped._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if dropped := self.__dict__.pop("_dropped"):
            self._dropped = Dropped(**dropped)

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None or self._accumulator is not None

    @property
    def n_samples_seen_(self) -> int:
        return (self.model_ if self._accumulator is None else self._accumulator).n_samples

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit anything that `gpupca.fit` takes, forgetting any earlier rows. `y` is ignored."""
        options = self._options()
        checked = read_options(**options)
        model, spectrum = fit_spectrum(X, checked, sample_weight, self.device, self.progress)
        dropped = Dropped.of(spectrum, model.n_samples)
        self._adopt(X, model)
        self._accumulator, self._dropped, self._fitted_options = None, dropped, options
        return self

    @available_if(_can_stream)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. Results equal one `fit` of all the rows, and are computed when next read.

        It can follow a `fit` that kept every component, or a count of a tall matrix's, for up to
        256 features. Otherwise too much of the earlier rows is gone.
        """
        options = self._options()
        checked_stream(read_options(**options))
        if getattr(X, "ndim", 2) > 2:  # here that is more likely images than tokens
            check_shape(tuple(X.shape))
        if self.__sklearn_is_fitted__():
            X = self._checked(X)
        if self._accumulator is not None:
            self._check_count()
            self._accumulator.update(X, sample_weight)
        elif (started := self._start(X, sample_weight)) is not None:
            self._accumulator = started
        else:
            return self
        self._model, self._edits, self._fitted_options = None, None, options
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform`: the same bits as calling them in turn."""
        return self._fit_transform(X, sample_weight=sample_weight)

    def score_samples(self, X: Any) -> Any:
        """Each row's log-likelihood under probabilistic PCA. Whitening does not change it."""
        return self.model_.log_likelihood(self._checked(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of the rows."""
        each = to_host(self.score_samples(X)).astype(np.float64).ravel()
        roots = read_weights(sample_weight, len(each), CPU).roots
        return float(np.average(each, weights=None if roots is None else roots**2))

    def get_covariance(self) -> Any:
        """The (n, n) covariance under probabilistic PCA, in the units of X."""
        return self.model_.covariance()

    def get_precision(self) -> Any:
        """The inverse of `get_covariance`, with zero for directions that have no variance."""
        return self.model_.inverse_covariance()

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names pca0, pca1 and so on, or the input's names for ZCA."""
        if self.model_.whiten == "zca":
            return OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return super().get_feature_names_out(input_features)

    def _options(self) -> dict[str, Any]:
        """The parameters that shape the result. `get_params` would double a small fit's time."""
        return {name: getattr(self, name) for name in _OPTIONS} | {
            "tol": contract_if_zero(self.tol)
        }

    def _decompose(self) -> Model:
        assert self._accumulator is not None
        options = self._fitted_options.copy()
        del options["svd_solver"], options["precision"]  # settled when the rows were read
        options.pop("missing", None)
        return self._accumulator.fit(**options)

    def _start(self, X: Any, sample_weight: Any) -> Accumulator | None:
        """An accumulator of this batch and of what `fit` saw. None if that would add nothing."""
        accumulator = Accumulator(device=self.device, precision=self.precision)
        if self._model is None:
            self._learn_columns(X, accumulator.update(X, sample_weight).n_features)
            return accumulator
        dropped = self._check_resumable(self._model)
        if not accumulator.update(X, sample_weight).n_samples:
            return None
        ddof, scaled = self._fitted_options["ddof"], self._fitted_options["scale"]
        return accumulator.follow(self._model, dropped, ddof, scaled)

    def _check_resumable(self, model: Model) -> Dropped:
        fitted = self._fitted_options
        if self._dropped is None:
            raise _cannot_resume(f"kept only {model.n_components} of the components")
        if not fitted["center"]:
            raise _cannot_resume("had center=False and kept no mean")
        if fitted["scale"] != self.scale:
            raise _cannot_resume(f"had scale={fitted['scale']}")
        self._check_count()
        return self._dropped

    def _check_count(self) -> None:
        count, most = self.n_components, self._dropped.most if self._dropped else None
        if most is not None and not (isinstance(count, int | np.integer) and count <= most):
            raise _cannot_resume(f"kept only {most} of the components")


def _cannot_resume(reason: str) -> ValueError:
    return ValueError(
        f"partial_fit cannot continue exactly from fit, which {reason}. "
        "Use partial_fit for the first rows too, on a new estimator."
    )
