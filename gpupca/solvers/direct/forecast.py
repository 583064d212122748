"""The digits' bound, before any product is formed. A wrong guess costs time, never accuracy."""

from functools import cached_property

import numpy as np

from ...backends.base import FINE_DIGITS, FLOAT32, Vector
from ...backends.cpu.threads import blas_threads
from ...matrix.centred import CentredMatrix
from ...matrix.preview import CREST, Preview
from .. import estimate
from ..spectrum import Request
from .predict import sample_size

# Guesses at the last σ kept, beside a typical column's norm: if it is in the first quarter, or not.
_LEADING_SIGMA, _TRAILING_SIGMA = 0.5, 0.02
_DOMINANT = 4  # a column with this many times the mean squares is nearly a component by itself


class Forecast:
    """Which counts of digits, up to `most`, are worth their products."""

    def __init__(self, matrix: CentredMatrix, request: Request, most: int) -> None:
        self._matrix, self._request, self._most = matrix, request, most
        wanted = request.n_components
        self._is_leading = isinstance(wanted, float) or 4 * (request.count or 0) <= request.limit

    def may_do(self, count: int) -> bool:
        matrix, request = self._matrix, self._request
        if count >= FINE_DIGITS and request.is_within_reach(FLOAT32):
            return True
        if request.n_components == "mle":
            return False
        rows, columns = matrix.shape
        if matrix.source.dtype.itemsize == 1 and rows >= columns and matrix.weights.roots is None:
            return True  # less a pivot of few bits, these values are seldom rounded at all
        if (preview := self._preview) is None:
            return self._suits_the_shape(count)
        noise = preview.digit_noise(count)
        if preview.sample is None:
            return self._suits_the_columns(preview.squares, noise)
        return self._suits_the_sample(noise)

    @cached_property
    def _preview(self) -> Preview | None:
        """Where even Gaussian columns would need float64, no survey is spent on finding that."""
        matrix, (rows, columns) = self._matrix, self._matrix.shape
        if columns > rows or matrix.source.costs.is_rebuilt:
            return None
        is_fine = self._most >= FINE_DIGITS and self._request.is_within_reach(FLOAT32)
        if not is_fine and not self._suits_the_shape(self._most):
            return None
        return matrix.preview(sample_size(rows, columns))

    @cached_property
    def _eigenpairs(self) -> tuple[Vector, Vector]:
        assert self._preview is not None
        with blas_threads().single():  # BLAS's threads would spin on into the pass
            values, vectors = np.linalg.eigh(self._preview.gram())
        return np.maximum(values[::-1], 0.0), vectors.T[::-1]

    def _suits_the_sample(self, noise: Vector) -> bool:
        request, (values, directions) = self._request, self._eigenpairs
        along = noise @ (directions * directions).T
        sigma, of_values = np.sqrt(values), estimate.digit_error(values, along, len(values))
        found = request.select(sigma, directions, estimate.root_error(sigma, of_values))
        kept, contract = sigma[: len(found.errors)], request.contract
        # The trace measures the tail better than its values do, unless it is faint.
        in_trace = estimate.digit_trace_error(values @ directions**2, noise)
        doubt = float(of_values[: len(kept)].sum() + in_trace) ** 0.5
        tail = estimate.tail_of_trace(estimate.norm(sigma), kept, doubt)
        found = found._replace(tail=found.tail._replace(error=min(found.tail.error, tail.error)))
        return found.meets(contract) and found.is_resolved(contract)

    def _suits_the_columns(self, squares: Vector, noise: Vector) -> bool:
        """Leading components lie among the large columns, and trailing ones anywhere."""
        live = squares > 0
        if not live.any():
            return True
        squares, shares = squares[live], noise[:, live] / squares[live]
        s, b = np.average(shares, axis=1, weights=squares if self._is_leading else None)
        largest = np.argsort(-squares)[: self._request.count or 1]
        alone = shares[:, largest[squares[largest] > _DOMINANT * squares.mean()]]
        is_met = estimate.digit_bound(1.0, *alone) <= self._request.contract.relative
        return bool(is_met.all()) and self._suits_a_guessed_sigma(s, b)

    def _suits_the_shape(self, count: int) -> bool:
        """For Gaussian columns of norm one."""
        matrix, (rows, columns) = self._matrix, self._matrix.shape
        crest, length = float(CREST), max(rows, columns)
        if columns > rows:  # a row's peak is in the largest column
            crest *= columns**0.5 / (matrix.norm or 1.0)
        s = (crest / 2 ** (8 * count - 1)) ** 2 / length / 2  # a step is a power of two
        return self._suits_a_guessed_sigma(s, s * length**0.5)

    def _suits_a_guessed_sigma(self, s: float, b: float) -> bool:
        sigma = _LEADING_SIGMA if self._is_leading else _TRAILING_SIGMA
        return bool(estimate.digit_bound(sigma, s, b) <= self._request.contract.relative * sigma**2)
