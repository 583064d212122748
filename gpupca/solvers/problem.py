"""All that the choice of route depends on."""

import math
from typing import NamedTuple

from ..backends import CPU
from ..backends.base import FLOAT32, FLOAT64, DType, Rates
from ..sources.costs import Costs


class Problem(NamedTuple):
    rows: float  # inf if they have not been counted
    columns: int
    k: int | float | str | None  # `n_components`
    double: bool = False  # the results are float64
    svd_solver: str = "auto"
    precision: DType | None = None
    tol: float | None = None
    weighted: bool = False
    costs: Costs = Costs()  # the source's
    rates: Rates = CPU.rates  # the backend's
    memory: float = math.inf  # free bytes

    @property
    def order(self) -> int:
        return int(min(self.rows, self.columns))

    @property
    def is_wide(self) -> bool:
        return self.columns > self.rows

    @property
    def needed(self) -> int:
        """How many components must be found. A fraction or "mle" needs them all."""
        return self.k if isinstance(self.k, int) else self.order

    @property
    def dtype(self) -> DType:
        """That of the passes."""
        return self.precision or (FLOAT64 if self.double else FLOAT32)
