"""What the estimators share: a model behind scikit-learn's conventions."""

from functools import wraps
from numbers import Real
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ...backends.libraries import uncompiled
from ...model import migrations
from ...model.model import Model, tracer_of
from ...options import Missing
from ...sources.opening import kind_of, with_shape
from ..torch import run_while_compiling
from .editing import Edits

Normalizer = Literal["auto", "QR", "LU", "none"]


def contract_if_zero(tol: Any) -> Any:
    """scikit-learn's `tol=0` asks for no looser a result than the solver's own."""
    return None if isinstance(tol, Real) and float(tol) == 0 else tol


def is_traced(X: Any) -> bool:
    return tracer_of(X) is not None


def result(name: str) -> property:
    """A fitted attribute, which is the model's attribute of this name."""

    def read(self: "Estimator") -> Any:
        value = getattr(self.model_, name)
        if isinstance(value, np.ndarray):
            # Editing it would change nothing else: fail loudly.
            value = value.view()
            value.flags.writeable = False
        return value

    return property(read, doc=f"`model_.{name}`")


def editable(name: str) -> property:
    """A fitted attribute whose edits, in place or by assignment, reach `model_`."""

    def edits(self: "Estimator") -> Edits:
        if self._edits is None:
            self._edits = Edits(self.model_)
        return self._edits

    return property(
        lambda self: edits(self).lend(name),
        lambda self, value: edits(self).assign(name, value),
        doc=f"`model_.{name}`, which may be edited.",
    )


@run_while_compiling
def _bring_up_to_date(estimator: "Estimator") -> None:
    """Decompose what has been gathered, or take in edits."""
    if estimator._model is None:
        check_is_fitted(estimator)
        estimator._model = estimator._decompose()
    elif estimator._edits is not None:
        estimator._edits.update()


class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    progress: bool | None = None
    missing: Missing = "error"  # also for a pickle that is older than the option
    _model: Model | None = None  # None again after each `partial_fit`, until a result is read
    _edits: Edits | None = None  # of `_model`, which stays as it was fitted
    _n_features_out = result("n_components")

    def __getstate__(self) -> dict[str, Any]:
        edits = self._edits and self._edits.state()
        return {**super().__getstate__(), **migrations.CURRENT, "_edits": edits}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrations.upgraded(type(self).__name__, state)
        edits = state.pop("_edits")
        super().__setstate__(state)
        if edits:
            self._edits = Edits(state["_model"], edits)

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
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

    def transform(self, X: Any) -> Any:
        """The scores, (..., m, n) → (..., m, k), computed where X lives. ZCA gives n columns."""
        return self.model_.transform(self._checked(X), progress=self.progress)

    def inverse_transform(self, X: Any) -> Any:
        """The points, (..., k) → (..., n), that have these scores."""
        return self.model_.inverse_transform(X)

    def _decompose(self) -> Model:
        """The model of an estimator that is fitted, but has put off making one."""
        raise NotImplementedError

    def _fit_transform(self, X: Any, **options: Any) -> Any:
        self._require_rereadable(X, "fit_transform")
        uncompiled(type(self).fit)(self, X, **options)
        return self.model_.transform(X, progress=self.progress)

    @staticmethod
    def _require_rereadable(X: Any, reader: str) -> None:
        if not kind_of(X).is_rereadable:
            raise TypeError(
                f"{reader} reads X twice, but an iterator can be read only once, and a loader may "
                "change its order. Call PCA.fit on it, then transform on each batch."
            )

    def _adopt(self, X: Any, model: Model) -> None:
        self._learn_columns(X, model.n_features)
        self._model, self._edits = model, None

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
        elif is_traced(X):
            return X  # the model checks its width in a way that can be traced
        if (table := kind_of(X).labelled(X)) is None:
            X = with_shape(X, gaps=self.missing != "error")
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
    def choose(self: Estimator, X: Any, *args: Any, **options: Any) -> Any:
        recorded = type(X) is not np.ndarray and is_traced(X)
        return (plain if recorded else method)(self, X, *args, **options)

    return choose


Estimator.transform = _traceable(Estimator.transform)  # type: ignore[method-assign]
