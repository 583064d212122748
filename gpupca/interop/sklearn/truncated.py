"""scikit-learn's `TruncatedSVD`: a fit that does not centre."""

from numbers import Integral
from typing import Any, Literal, Self

from ...backends.base import Vector
from ...fitting import fit
from ...matrix.variances import column_variances
from ...sources.opening import open_input
from .base import Estimator, Normalizer, contract_if_zero, editable, is_traced, result


class TruncatedSVD(Estimator):
    """The leading singular vectors of X as it is, with scikit-learn's signature and meanings.

    The result meets the accuracy contract, so `n_iter`, `n_oversamples` and
    `power_iteration_normalizer` change nothing. With `algorithm="arpack"`, a `tol` above zero is
    the relative error allowed in each singular value.

    Attributes
    ----------
    model_ : the uncentred `gpupca.Model`, which has the accuracy report, `save` and more.
    components_ : (k, n)
    singular_values_ : (k,)
    explained_variance_ : (k,) the variance of each column of scores, over m. It need not descend.
    explained_variance_ratio_ : (k,) its share of the sum of the variances of X's columns.
    n_features_in_, feature_names_in_ : as in `PCA`.
    """

    __module__ = "gpupca"  # the name that pickles hold

    _variances: Vector  # of the scores
    _total: float

    components_ = editable("components")
    singular_values_ = result("singular_values")

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: Literal["arpack", "randomized"] = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: Normalizer = "auto",
        random_state: Any = None,
        tol: float = 0.0,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.n_iter = n_iter
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.tol = tol

    @property
    def explained_variance_(self) -> Any:
        return self.model_.export(self._variances)

    @property
    def explained_variance_ratio_(self) -> Any:
        return self.model_.export(self._variances / (self._total or 1.0))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit any matrix that `gpupca.fit` takes, but not batches. `y` is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform`: the same bits as calling them in turn."""
        return self._fit_transform(X) if is_traced(X) else self._fit(X)

    def _fit(self, X: Any) -> Any:
        """It returns the scores. Their variances would cancel if taken from σ and the mean."""
        self._require_rereadable(X, "TruncatedSVD")
        source, count = open_input(X).source, self.n_components
        if isinstance(count, Integral) and source.shape[0] < count <= source.shape[1]:
            count = source.shape[0]  # as scikit-learn does
        tol = contract_if_zero(self.tol) if self.algorithm == "arpack" else None
        model = fit(X, count, center=False, ddof=0, tol=tol, random_state=self.random_state)
        scores = model.transform(X)
        variances = column_variances(open_input(scores).source), column_variances(source)
        self._adopt(X, model)
        self._variances, self._total = variances[0], float(variances[1].sum())
        return scores
