"""scikit-learn's `IncrementalPCA`, with nothing truncated between batches."""

from typing import Any, Self

from ...backends.base import Vector
from ...matrix.variances import column_variances
from ...options import Whiten, read_options
from ...sources.opening import open_input
from ...stream.accumulator import Accumulator
from .pca import PCA

# Above this, an n × n summary takes over 128 MB and many seconds to decompose.
_MOST_FEATURES = 4096
_ROWS_PER_FEATURE = 5  # of scikit-learn's default batch


class IncrementalPCA(PCA):
    """A `PCA` with the signature of scikit-learn's class. `partial_fit` can follow its `fit`.

    The result is that of one fit of all the rows, so `batch_size` and `copy` change nothing.

    Attributes
    ----------
    Those of `PCA`, and:
    var_ : (n,) each column's variance, over m.
    batch_size_ : the batch size that scikit-learn's `fit` would have used.
    """

    __module__ = "gpupca"  # the name that pickles hold

    center, scale, ddof, svd_solver, precision = True, False, 1, "auto", "auto"
    tol = device = random_state = progress = None
    _variances: Vector  # of the columns, where `fit` left no accumulator

    def __init__(
        self,
        n_components: int | None = None,
        *,
        whiten: Whiten = False,
        copy: bool = True,
        batch_size: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size

    @property
    def var_(self) -> Any:
        model, gathered = self.model_, self._accumulator
        return model.export(self._variances if gathered is None else gathered.variances())

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Fit anything that `gpupca.fit` takes, forgetting any earlier rows. `y` is ignored."""
        read_options(**self._options())  # before X is consumed
        given = open_input(X, consume=True)
        if given.is_rereadable and not given.is_lazy and given.source.shape[1] > _MOST_FEATURES:
            variances = column_variances(given.source)
            super().fit(X)
            self._variances = variances
        else:
            gathered = Accumulator.of(given)
            self._adopt(X, gathered.fit(self.n_components, whiten=self.whiten))
            self._accumulator, self._dropped = gathered, None
            self._fitted_options = self._options()
        self.batch_size_ = self.batch_size or _ROWS_PER_FEATURE * self.model_.n_features
        return self

    def partial_fit(self, X: Any, y: Any = None, check_input: bool = True) -> Self:
        """Add a batch of any length. It is checked whatever `check_input` says."""
        super().partial_fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:  # type: ignore[override]
        """`fit`, then `transform`."""
        return self._fit_transform(X)
