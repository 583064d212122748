"""What a solver is asked for, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends.base import EPS, Array, DType, Vector
from ..contract import Contract, Tail
from ..matrix.weights import Weights
from ..options import Options
from .estimate import tail_of_values


@dataclass(slots=True)
class Request:
    n_components: int | float | str  # a count, a variance fraction, or "mle"
    limit: int  # min(m, n)
    rank: int  # the most σ that can be above zero: centring takes one away from the rows
    samples: float  # the total weight
    contract: Contract
    precision: DType | None  # None lets the solver choose
    seed: int
    thorough: bool = False  # iteration goes on nearly to rounding

    @classmethod
    def of(
        cls, options: Options, shape: tuple[int, int], weights: Weights, dtype: DType
    ) -> Request:
        """What to ask of a solver for a matrix of this shape, these weights and result dtype."""
        limit, samples = min(shape), weights.total
        wanted = limit if options.n_components is None else options.n_components
        if isinstance(wanted, int) and wanted > limit:
            raise ValueError(
                f"n_components={wanted} is out of range: X has {shape[0]} sample(s) and "
                f"{shape[1]} feature(s), so it must be between 1 and {limit}."
            )
        if wanted == "mle" and min(shape[0], samples) < shape[1]:
            raise ValueError(
                "n_components='mle' is only supported if n_samples >= n_features. "
                "Give a count or a variance fraction."
            )
        contract = Contract.of(dtype, options.tol)
        rank = min(weights.rows - options.center, limit)
        return cls(wanted, limit, rank, samples, contract, options.precision, options.seed)

    @property
    def count(self) -> int | None:
        """How many components to keep, if that is known beforehand."""
        return self.n_components if isinstance(self.n_components, int) else None

    def is_within_reach(self, precision: DType) -> bool:
        """Whether the contract leaves room for the few roundings that any pass makes."""
        return self.contract.relative >= 8 * EPS[precision]

    def goal(self, singular_values: Vector) -> Vector:
        """The absolute errors at which iteration stops."""
        contract = self.contract._replace(relative=1e-13) if self.thorough else self.contract
        return contract.allowance(singular_values)

    def kept(self, singular_values: Vector, total: float | None = None) -> int:
        """How many components to keep, from every σ, or the leading ones and the norm of all."""
        if isinstance(self.n_components, int):
            return self.n_components
        if not singular_values[0]:
            return 1
        variances = (singular_values[: self.limit] / singular_values[0]) ** 2
        if isinstance(self.n_components, str):
            from .mle import likeliest_rank

            return likeliest_rank(variances, self.samples, self.contract.floor**2)
        shares = np.cumsum(variances)
        # A share must exceed the fraction, and by more than rounding, so that ties go one way.
        whole = shares[-1] if total is None else (total / singular_values[0]) ** 2
        needed = np.searchsorted(shares, (self.n_components + 4e-15) * whole, "right") + 1
        return min(int(needed), self.limit)

    def select(self, singular_values: Vector, directions: Array, errors: Vector) -> Spectrum:
        """The answer, from every σ and its error."""
        k = self.kept(singular_values)
        tail = Tail()
        if k < self.rank:
            rest = slice(k, self.rank)
            tail = tail_of_values(singular_values[rest], errors[rest])
        return Spectrum(
            singular_values, directions, errors[:k], tail._replace(length=self.limit - k)
        )


class Spectrum(NamedTuple):
    singular_values: Vector  # descending: those kept, and perhaps more
    directions: Array  # rows: one for each value kept, and perhaps more
    errors: Vector  # a cautious estimate of each kept value's absolute error
    tail: Tail = Tail()
    leak: float = np.inf  # see `estimate.leak`
    solver: str = ""
    precision: str = "float64"  # the name of its arithmetic

    @property
    def is_whole(self) -> bool:
        return bool(len(self.directions) == self.directions.shape[1])

    def meets(self, contract: Contract) -> bool:
        sigma = self.singular_values[: len(self.errors)]
        return contract.is_met(sigma, self.errors) and contract.holds_tail(self.tail, sigma[0])

    def is_resolved(self, contract: Contract) -> bool:
        return bool(contract.resolves(self.singular_values[: len(self.errors)], self.errors).all())

    def times(self, factor: float) -> Spectrum:
        """The spectrum of the matrix multiplied by `factor`."""
        norm, error, length = self.tail
        return self._replace(
            singular_values=self.singular_values * factor,
            errors=self.errors * factor,
            tail=Tail(norm * factor, error * factor, length),
            leak=self.leak * factor,
        )
