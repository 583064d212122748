"""Step 3: read the data again along its own principal axes, where squaring hides nothing."""

from collections.abc import Callable

import numpy as np

from ...backends import backend_of
from ...backends.algebra import host, square_root
from ...backends.base import EPS, FLOAT64, Array, Vector
from ...matrix.gram import Gram

_CANCELLED = 1e-3  # of a column's squares: any less, and float64's contract is lost in its Gram


def rotated_root(
    form: Callable[[Array], Gram], sigma: Vector, directions: Array, epsilon: float
) -> tuple[Gram, Array]:
    """The Gram of A·directionsᵀ/σ₁ and its square root, where `form(basis)` is that of A·basis.

    Dividing each direction by about its σ keeps the rotated columns within range during the pass.
    """
    largest = float(sigma[0]) or 1.0
    lengths = np.hypot(sigma / largest, epsilon**0.5)
    gram = form(directions.T / backend_of(directions).asarray(lengths * largest)).scaled(lengths)
    return gram, square_root(gram.matrix, gram.squares)


def is_still_squared(gram: Gram, root: Array) -> bool:
    """Whether rotated columns cancel, where they are large enough for their rounding to show."""
    cancels = host(root.diagonal()) ** 2 < _CANCELLED * gram.squares
    return bool(gram.shared * gram.squares[cancels].sum() > (4 * EPS[FLOAT64]) ** 2)
