"""The scikit-learn face of `fit`."""

from __future__ import annotations

import inspect
from functools import wraps
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from ...backends import CPU, to_host
from ...fitting import fit_spectrum
from ...matrix.weights import read_weights
from ...model import migrations
from ...model.model import Model
from ...options import read_options
from ...sources.opening import kind_of, with_shape
from ...stream.accumulator import Accumulator, checked_stream
from ...stream.resuming import Dropped
from ..torch import is_recorded, run_while_compiling, uncompiled
from .editing import Edits

_OPTIONS = tuple(inspect.signature(read_options).parameters)


def _result(name: str) -> property:
    """A fitted attribute, which is the model's attribute of this name."""

    def read(self: PCA) -> Any:
        value = getattr(self.model_, name)
        if isinstance(value, np.ndarray):
            # Editing it would change nothing else: fail loudly.
            value = value.view()
            value.flags.writeable = False
        return value

    return property(read, doc=f"`model_.{name}`")


def _editable(name: str) -> property:
    """A fitted attribute whose edits, in place or by assignment, reach `model_`."""

    def edits(self: PCA) -> Edits:
        if self._edits is None:
            self._edits = Edits(self.model_)
        return self._edits

    return property(
        lambda self: edits(self).lend(name),
        lambda self, value: edits(self).assign(name, value),
        doc=f"`model_.{name}`, which may be edited.",
    )


@run_while_compiling
def _bring_up_to_date(pca: PCA) -> None:
    """Decompose what `partial_fit` has gathered, or take in edits."""
    if pca._model is None:
        check_is_fitted(pca)
        assert pca._accumulator is not None
        options = pca._fitted_options.copy()
        del options["svd_solver"], options["precision"]  # settled when the rows were read
        pca._model = pca._accumulator.fit(**options)
    elif pca._edits is not None:
        pca._edits.update()


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Principal component analysis as a scikit-learn transformer.

    The parameters are those of `gpupca.fit`. Arrays stay in their library and on their device.
    Edits to `components_`, `mean_` and `explained_variance_` hold until the next fit.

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

    _model: Model | None = None  # None again after each `partial_fit`, until a result is read
    _edits: Edits | None = None  # of `_model`, which stays as it was fitted
    _accumulator: Accumulator | None = None
    _dropped: Dropped | None = None  # what `partial_fit` needs besides the model, to follow `fit`
    _fitted_options: dict[str, Any]  # as they were, since `set_params` alone must change no result

    components_ = _editable("components")
    explained_variance_ = _editable("explained_variance")
    explained_variance_ratio_ = _result("explained_variance_ratio")
    singular_values_ = _result("singular_values")
    loadings_ = _result("loadings")
    mean_ = _editable("mean")
    scale_ = _result("scale")
    noise_variance_ = _result("noise_variance")
    n_components_ = _n_features_out = _result("n_components")
    n_samples_ = _result("n_samples")

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        center: bool = True,
        scale: bool = False,
        whiten: bool | str = False,
        ddof: float = 1,
        svd_solver: str = "auto",
        precision: str = "auto",
        tol: float | None = None,
        device: str | None = None,
        random_state: Any = None,
        progress: bool | None = None,
    ) -> None:
        self.n_components = n_components
        self.center = center
        self.scale = scale
        self.whiten = whiten
        self.ddof = ddof
        self.svd_solver = svd_solver
        self.precision = precision
        self.tol = tol
        self.device = device
        self.random_state = random_state
        self.progress = progress

    def __getstate__(self) -> dict[str, Any]:
        dropped, edits = self._dropped, self._edits
        plain = {"_dropped": dropped and dropped._asdict(), "_edits": edits and edits.state()}
        return {**super().__getstate__(), **migrations.CURRENT, **plain}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrations.upgraded("PCA", state)
        dropped, edits = state.pop("_dropped"), state.pop("_edits")
        super().__setstate__(state)
        if dropped:
            self._dropped = Dropped(**dropped)
        if edits:
            self._edits = Edits(state["_model"], edits)

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None or self._accumulator is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def model_(self) -> Model:
        _bring_up_to_date(self)
        if self._edits is None:
            assert self._model is not None
            return self._model
        self._edits.watch()
        return self._edits.model

    @property
    def n_samples_seen_(self) -> int:
        return (self.model_ if self._accumulator is None else self._accumulator).n_samples

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit anything that `gpupca.fit` takes, forgetting any earlier rows. `y` is ignored."""
        options = self._options()
        checked = read_options(**options)
        model, spectrum = fit_spectrum(X, checked, sample_weight, self.device, self.progress)
        dropped = Dropped.of(spectrum, model.n_samples)
        self._learn_columns(X, model.n_features)
        self._model, self._accumulator, self._fitted_options = model, None, options
        self._dropped, self._edits = dropped, None
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. Results equal one `fit` of all the rows, and are computed when next read.

        It can follow a `fit` that kept every component, or a count of a tall matrix's, for up to
        256 features. Otherwise too much of the earlier rows is gone.
        """
        options = self._options()
        checked_stream(read_options(**options))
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
        if not kind_of(X).is_rereadable:
            raise TypeError(
                "fit_transform reads X twice, but an iterator can be read only once. "
                "Call fit on it, then transform on each batch."
            )
        uncompiled(self.fit)(X, y, sample_weight)
        return self.model_.transform(X, progress=self.progress)

    def transform(self, X: Any) -> Any:
        """The scores, (..., m, n) → (..., m, k), computed where X lives. ZCA gives n columns."""
        return self.model_.transform(self._checked(X), progress=self.progress)

    def inverse_transform(self, X: Any) -> Any:
        """The points, (..., k) → (..., n), that have these scores."""
        return self.model_.inverse_transform(X)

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
        return {name: getattr(self, name) for name in _OPTIONS}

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

    def _learn_columns(self, X: Any, count: int | None) -> None:
        if (table := kind_of(X).labelled(X)) is not None:
            validate_data(self, table, skip_check_array=True)
        else:
            self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = count

    def _checked(self, X: Any) -> Any:
        """Hold X to scikit-learn's rules, which are stricter than `Model`'s, without moving it."""
        named = "feature_names_in_" in self.__dict__
        if type(X) is np.ndarray:
            if not named and X.shape[1:] == (self.__dict__.get("n_features_in_"),):
                return X
        elif is_recorded(X):
            return X  # the model checks its width in a way that can be traced
        if (table := kind_of(X).labelled(X)) is None:
            X = with_shape(X)
        seen = X if table is None else with_shape(table)
        flat = len(seen.shape) == 2
        # validate_data takes longer than transforming a row, so call it only if it may object.
        if named or table is not None or (flat and seen.shape[1] != self.n_features_in_):
            validate_data(self, seen, reset=False, skip_check_array=True, ensure_2d=flat)
        return X


def _traceable(method: Any) -> Any:
    """Take recorded tensors past `set_output`'s wrapper, which torch.compile will not enter."""
    plain = method.__wrapped__

    @wraps(plain)
    def choose(self: PCA, X: Any, *args: Any, **options: Any) -> Any:
        recorded = type(X) is not np.ndarray and is_recorded(X)
        return (plain if recorded else method)(self, X, *args, **options)

    return choose


PCA.transform = _traceable(PCA.transform)  # type: ignore[method-assign]


def _cannot_resume(reason: str) -> ValueError:
    return ValueError(
        f"partial_fit cannot continue exactly from fit, which {reason}. "
        "Use partial_fit for the first rows too, on a new PCA."
    )
