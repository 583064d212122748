"""Step 3: read the data again along its own principal axes, where squaring hides nothing."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...backends import backend_of
from ...backends.algebra import square_root
from ...backends.base import Array, Vector
from ...matrix.gram import Gram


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
