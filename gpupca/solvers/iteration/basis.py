"""An orthonormal basis of a Krylov space, and the operator within it, with thick restarts."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...backends import backend_of
from ...backends.algebra import descending_eigh, host, random_block, right_svd, square_root
from ...backends.base import EPS, FLOAT64, Array, Vector
from ...matrix.gram import LIKE_TERMS_DRIFT, PROBE_MARGIN
from .. import estimate

# Each round gains a factor of about a million in conditioning, so four bring any block to 1.
_ROUNDS = 4
_DITHER = 1e-15  # stands in for the directions that a block has lost, and is below its rounding
_SKETCH = 2  # combinations of the basis, each tried against every column of a block
_MILD_LOSS = 0.03  # a block that keeps this much through a round needs no other


class Ritz(NamedTuple):
    """Approximate singular values, descending. The other vectors are errors in their squares."""

    sigma: Vector
    residuals: Vector
    asymmetry: Vector  # the products' rounding along each of the basis's smaller directions
    solving: Vector
    steps: int


class Basis:
    """Block Lanczos on a Gram operator, with no wait for the device between looks at `ritz`.

    Mixed vectors all have images as large as σ₁², whose rounding hides any σ below √ε·σ₁. A
    `graded` basis starts from Ritz vectors, and is solved by an SVD, so that it hides none.

    A block that overlaps the basis by less than `slack` is not projected against all of it again.
    """

    def __init__(
        self,
        times: Callable[[Array], Array],
        start: Array,
        graded: bool,
        rng: np.random.Generator,
        slack: float = 0.0,
    ) -> None:
        self._times, self._graded, self._backend = times, graded, backend_of(start)
        self.order, self.width = start.shape
        self.used = self._steps = 0
        self._vectors = self._backend.xp.empty((self.order, 0), order="F")
        self._core = self._backend.xp.zeros((self.width, 0))  # [basis, next]ᵀ·operator·basis
        self._coupled = 0  # but for rounding, the next image overlaps no column before this
        self._inherited = np.empty(0)  # the asymmetry of the vectors that a restart kept
        self._rng, self._dithers = rng, 0
        self._slack, self._overlap = slack, 0.0  # the most that was allowed, and that was seen
        self._sketch = np.zeros((_SKETCH, self.order if slack else 0))
        # Unmixed, one vector could hold all of a direction, and its rounding would look symmetric.
        mixing = np.linalg.qr(rng.standard_normal((self.width, self.width)))[0]
        self._mixing = None if graded or slack else self._backend.asarray(mixing)
        shrinking = 1 / (1 + 2 * LIKE_TERMS_DRIFT * self.width * EPS[FLOAT64])
        self._shrinking = self._backend.asarray(np.where(np.eye(self.width), 1.0, shrinking))
        self._least = self._backend.asarray(1e-300 * np.eye(self.width))
        self._next = self._orthonormal(start)[0]

    @property
    def room(self) -> int:
        return int(self._vectors.shape[1])

    def reserve(self, room: int) -> None:
        if room > self.room:
            xp, used = self._backend.xp, self.used
            vectors, core = (
                xp.empty((self.order, room), order="F"),
                xp.zeros((room + self.width, room)),
            )
            vectors[:, :used] = self._vectors[:, :used]
            core[: used + self.width, :used] = self._core[: used + self.width, :used]
            self._vectors, self._core = vectors, core

    def warm_up(self, rounds: int, products: int) -> None:
        """Steps of the power method, before the first block joins the basis."""
        for _ in range(rounds):
            for _ in range(products):
                self._next = self._times(self._next)
            self._next = self._whitened(self._next)[0]
        self._next = self._orthonormal(self._next)[0]

    def grow(self) -> None:
        new = slice(self.used, self.used + self.width)
        recent = slice(self._coupled, new.stop)
        self._vectors[:, new], self.used, self._coupled = self._next, new.stop, new.start
        image, self._steps = self._times(self._next), self._steps + 1
        image = self._backend.xp.asfortranarray(image)
        self._core[recent, new] = near = self._vectors[:, recent].T @ image
        rest = image - _combined(self._vectors[:, recent], near)
        following = slice(self.used, self.used + self.width)
        if self._slack and (lower := self._take_unprojected(rest, new)) is not None:
            self._core[following, new] = lower.T
            return
        self._next, overlap = self._orthonormal(rest)
        self._core[: self.used, new] += overlap
        self._core[following, new] = self._next.T @ rest

    def _take_unprojected(self, rest: Array, newest: slice) -> Array | None:
        """Make `rest` the next block and give its factor, if a sketch finds it beyond the basis."""
        self._add_to_sketch(newest)
        block, lower = self._whitened(rest)
        spread = np.linalg.cond(lower)
        overlap = PROBE_MARGIN * float(np.linalg.norm(self._sketch @ block))
        overlap += spread**2 * (1 - float(self._shrinking.min()))
        if not overlap < self._slack:
            return None
        self._next, self._overlap = block, max(overlap, self._overlap)
        return lower

    def _add_to_sketch(self, columns: slice) -> None:
        vectors = self._vectors[:, columns]
        shares = self._rng.standard_normal((_SKETCH, vectors.shape[1])) / _SKETCH**0.5
        self._sketch += shares @ vectors.T

    def ritz(self) -> Ritz:
        used = self.used
        both = self._backend.settle(self._core[: used + self.width, :used])
        core, xp = both[:used], backend_of(both).xp
        if self._graded:
            # Of two mirrored entries, that from the later, smaller image has the less rounding.
            symmetric = xp.triu(core) + xp.triu(core, 1).T
            # An entry's rounding is ε·σ₁ times the lengths of its vectors' images.
            lengths = np.sqrt(abs(host(core.diagonal())))
            root = square_root(
                symmetric, lengths.max() * (lengths + 8 * EPS[FLOAT64] * lengths.max())
            )
            sigma, directions = right_svd(root)
            rotation = directions.T
            solving = estimate.root_residuals(symmetric, root, directions)
        else:
            values, rotation = descending_eigh((core + core.T) / 2)
            sigma, solving = (
                np.sqrt(np.maximum(values, 0.0)),
                estimate.eigensolver_bound(values, used) + self._overlap * values[0],
            )
        self._sigma, self._rotation = sigma, rotation.copy()  # a reversed view would not go to BLAS
        rotation, kept = self._rotation, len(self._inherited)
        skew = xp.tril(rotation.T @ (core - core.T) @ rotation)
        inherited = backend_of(both).asarray(self._inherited)[:, None] * rotation[:kept]
        parts = both[used:] @ rotation, xp.concatenate([skew, inherited])
        residuals, self._asymmetry = np.sqrt(host(xp.stack([(p * p).sum(axis=0) for p in parts])))
        return Ritz(sigma, residuals, self._asymmetry, solving, self._steps)

    def vectors(self, count: int) -> Array:
        """The leading Ritz vectors, as columns."""
        rotation = self._backend.asarray(self._rotation[:, :count])
        return _combined(self._vectors[:, : self.used], rotation)

    def restart(self, kept: int) -> None:
        """Shrink to the leading Ritz vectors. `ritz` must have been the last call."""
        backend, used = self._backend, self.used
        outflow = self._core[used : used + self.width, :used] @ backend.asarray(
            self._rotation[:, :kept]
        )
        self._vectors[:, :kept] = self.vectors(kept)
        self._core[:] = 0
        self._core[:kept, :kept] = backend.asarray(np.diag(self._sigma[:kept] ** 2))
        self._core[kept : kept + self.width, :kept] = outflow
        self.used, self._coupled, self._inherited = kept, 0, self._asymmetry[:kept]
        if self._slack:
            self._sketch[:] = 0
            self._add_to_sketch(slice(kept))

    def _orthonormal(self, block: Array) -> tuple[Array, Array]:
        """Orthonormal columns that span `block` beyond the basis, and its overlap with that."""
        basis, backend = self._vectors[:, : self.used], self._backend
        first = overlap = basis.T @ block
        for turn in range(_ROUNDS):
            block, lower = self._whitened(block - _combined(basis, overlap))
            if backend.is_synchronous and _is_mild(overlap, lower):
                block = self._whitened(block)[0]
                break
            if not turn:
                block += self._dither()
            overlap = basis.T @ block if turn < _ROUNDS - 1 else overlap
        return block if self._mixing is None else block @ self._mixing, first

    def _dither(self) -> Array:
        """New noise each time, from one draw on the host."""
        self._dithers += 1
        return self._backend.xp.sin(self._phases * self._dithers) * (_DITHER / self.order**0.5)

    @cached_property
    def _phases(self) -> Array:
        return random_block(self._backend, self.order, self.width, self._rng) * (2 * np.pi)

    def _whitened(self, block: Array) -> tuple[Array, Array]:
        """A step of Cholesky QR that cannot fail, as the Gram's diagonal outweighs its rounding."""
        gram = (block.T @ block) * self._shrinking + self._least
        return self._backend.divided_by_factor(block, gram)


def _combined(vectors: Array, coefficients: Array) -> Array:
    """vectors·coefficients, column-major like them, which BLAS forms far sooner when it is thin."""
    return (coefficients.T @ vectors.T).T


def _is_mild(overlap: Vector, lower: Vector) -> bool:
    """Whether a round magnified the rounding of its projection by little."""
    sizes = np.sqrt((overlap * overlap).sum(axis=0) + (lower * lower).sum(axis=1))
    is_whole = sizes.min() > 1e-140
    return bool(is_whole and np.linalg.svd(lower.T / sizes, compute_uv=False)[-1] > _MILD_LOSS)
