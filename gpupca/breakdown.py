"""The breakdown study: at which condition number does each solver lose the smallest component?"""

from __future__ import annotations

import dataclasses
import itertools
import math
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

import gpupca
from gpupca.backends import available_devices

SOLVERS = ("covariance_eigh", "full", "auto")
KAPPAS = {
    "float32": (10.0, 100.0, 300.0, 1000.0, 2900.0, 1e4, 3e4, 1e5),
    "float64": (1e2, 1e4, 1e6, 1e7, 3e7, 1e8, 1e9, 1e10, 1e12),
}
# A solver has broken down once the median draw has less than one correct digit.
BROKEN = 0.1


@dataclass(frozen=True)
class Row:
    """One solver at one condition number, over all draws.

    `precision` is the data's type. Errors are relative errors of the smallest singular value:
    the median, and the 10th and 90th percentiles. `lost` is the share of draws in which that
    value came back as zero, and `warned` the share with an `AccuracyWarning`.
    `covariance_condition` is the median of the largest variance found over the smallest: κ² in
    exact arithmetic, and None where the median draw lost it. `seconds` is the median time of a fit.
    """

    device: str
    precision: str
    solver: str
    kappa: float
    median_error: float
    low_error: float
    high_error: float
    lost: float
    warned: float
    covariance_condition: float | None
    seconds: float


@dataclass(frozen=True)
class Curve:
    """One solver's rows on one device and in one precision, by rising condition number."""

    device: str
    precision: str
    solver: str
    rows: tuple[Row, ...]

    @property
    def predicted(self) -> float:
        """1/√ε: where theory has the covariance route fail in this precision."""
        return 1 / math.sqrt(np.finfo(self.precision).eps)

    @property
    def measured(self) -> float | None:
        """The κ at which the median error first reaches `BROKEN`, or None if it never does.

        Between two points of the sweep the curve is taken as straight on log-log axes.
        """
        for index, row in enumerate(self.rows):
            if row.median_error >= BROKEN:
                ends = self.rows[max(index - 1, 0) : index + 1]
                errors = np.log([max(end.median_error, np.finfo(float).tiny) for end in ends])
                kappas = np.log([end.kappa for end in ends])
                return math.exp(np.interp(math.log(BROKEN), errors, kappas))
        return None


@dataclass(frozen=True)
class Study:
    """What `measure` found: a row for each device, precision, solver and condition number."""

    shape: tuple[int, int]
    draws: int
    rows: tuple[Row, ...]

    @property
    def curves(self) -> list[Curve]:
        groups = defaultdict(list)
        for row in self.rows:
            groups[row.device, row.precision, row.solver].append(row)
        return [Curve(*key, tuple(rows)) for key, rows in groups.items()]

    def to_dict(self) -> dict[str, Any]:
        """The study and its breakdown points, in types that JSON can hold."""
        fields = ("device", "precision", "solver", "predicted", "measured")
        return {
            "rows": [dataclasses.asdict(row) for row in self.rows],
            "breakdown": [{name: getattr(c, name) for name in fields} for c in self.curves],
            "threshold": BROKEN,
            "shape": list(self.shape),
            "draws": self.draws,
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Study:
        m, n = saved["shape"]
        return cls((m, n), saved["draws"], tuple(Row(**row) for row in saved["rows"]))


def measure(
    devices: str | Sequence[str] | None = None,
    shape: tuple[int, int] = (200, 2),
    draws: int = 200,
    seed: int = 0,
) -> Study:
    """Fit matrices of known singular values with each solver, over a sweep of condition numbers.

    `devices` defaults to every one available. Each of the `draws` takes new random singular
    vectors for a centred matrix of `shape`, whose singular values fall geometrically from 1 to 1/κ.
    """
    m, n = shape
    if not m > n >= 2:
        raise ValueError(
            f"the shape needs at least 2 columns and more rows than columns, but is {m} x {n}: "
            "try 200 x 2"
        )
    if draws < 1:
        raise ValueError(f"draws must be at least 1, but is {draws}")
    chosen = [devices] if isinstance(devices, str) else devices or available_devices()
    names = list(dict.fromkeys(chosen))
    rng = np.random.default_rng(seed)
    trials = defaultdict(list)
    for _ in tqdm(range(draws), "breakdown", unit="draw", disable=None, delay=1, leave=False):
        for precision, kappa, X in _sweep(rng, m, n):
            for device, solver in itertools.product(names, SOLVERS):
                trials[device, precision, solver, kappa].append(_try(X, device, solver))
    order = sorted(trials, key=lambda key: (names.index(key[0]), key[1], SOLVERS.index(key[2])))
    return Study((m, n), draws, tuple(_summarise(*key, trials[key]) for key in order))


def _sweep(rng: np.random.Generator, m: int, n: int) -> Iterator[tuple[str, float, NDArray[Any]]]:
    """One draw of singular vectors, as a centred matrix for each precision and κ."""
    # Left vectors orthogonal to the vector of ones give columns with zero mean.
    left = np.linalg.qr(np.c_[np.ones(m), rng.standard_normal((m, n))])[0][:, 1:]
    right = np.linalg.qr(rng.standard_normal((n, n)))[0]
    for precision, kappas in KAPPAS.items():
        for kappa in kappas:
            X = (left * np.geomspace(1, 1 / kappa, n)) @ right.T
            yield precision, kappa, X.astype(precision)


def _try(X: NDArray[Any], device: str, solver: Any) -> list[float]:
    """The largest σ, the smallest, whether the fit warned, and its seconds."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", gpupca.AccuracyWarning)
        start = time.perf_counter()
        sigma = gpupca.fit(X, svd_solver=solver, device=device, progress=False).singular_values
        seconds = time.perf_counter() - start
    warned = any(issubclass(warning.category, gpupca.AccuracyWarning) for warning in caught)
    return [float(sigma[0]), float(sigma[-1]), warned, seconds]


def _summarise(device: str, precision: str, solver: str, kappa: float, trials: list[Any]) -> Row:
    largest, smallest, warned, seconds = np.array(trials).T
    low, median, high = np.percentile(np.abs(smallest * kappa - 1), [10, 50, 90]).tolist()
    with np.errstate(divide="ignore"):
        condition = float(np.median((largest / smallest) ** 2))
    return Row(
        device,
        precision,
        solver,
        kappa,
        median_error=median,
        low_error=low,
        high_error=high,
        lost=float(np.mean(smallest == 0)),
        warned=float(np.mean(warned)),
        covariance_condition=condition if math.isfinite(condition) else None,
        seconds=float(np.median(seconds)),
    )
