"""Seeded degenerate data, whose rounding errors line up, fitted as arrays, streams and merges.

    python tests/degenerate.py FIRST LAST [LARGEST]

checks those seeds, on matrices of up to LARGEST values, and prints each that fails.
"""

import pickle
import sys
import warnings
from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy.sparse
from reference import assert_meets_contract

import gpupca


def log_uniform(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


def numbers(rng, shape):
    """As people type them, or with every bit in use."""
    return rng.uniform(-3, 9, shape).round(rng.choice([0, 1, 2, 17]))


def few_rows(rng, m, n):
    count = rng.integers(2, 7)
    picks = rng.choice(count, m, p=rng.dirichlet(np.ones(count)))
    rows = numbers(rng, (count, n))
    if rng.random() < 0.3:  # some all but coincide
        rows[1:] = rows[0] + rows[1:] * 10 ** rng.uniform(-11, 0, (count - 1, 1))
    return rows[np.sort(picks) if rng.random() < 0.5 else picks]


def few_values(rng, m, n):
    """Two to four levels, in columns that agree more or less."""
    levels = numbers(rng, rng.integers(2, 5)) * 10.0 ** rng.integers(-2, 2)
    latent = rng.standard_normal((m, 1)) + 10 ** rng.uniform(-1.5, 1) * rng.standard_normal((m, n))
    X = levels[np.digitize(latent, np.sort(rng.normal(0, 0.5, len(levels) - 1)))]
    return np.sort(X, axis=0) if rng.random() < 0.2 else X


def mirrored_signs(rng, m, n):
    """The mean is exactly zero, so every product has the same size."""
    half = rng.standard_normal((m - m // 2, 1)) + rng.uniform(0.05, 3) * rng.standard_normal(
        (m - m // 2, n)
    )
    return rng.uniform(0.01, 2) * np.sign(np.r_[half, -half][:m])


def copies(rng, m, n):
    count = rng.integers(1, min(n, 8) + 1)
    originals = few_values(rng, m, count) if rng.random() < 0.5 else numbers(rng, (m, count))
    units = 10.0 ** rng.integers(-3, 4, n) if rng.random() < 0.3 else 1
    return originals[:, rng.integers(count, size=n)] * units


def spikes(rng, m, n):
    share, height = 10 ** rng.uniform(-3, -1), 10 ** rng.uniform(0, 4)
    return numbers(rng, ()) * (rng.random() < 0.7) + height * (rng.random((m, n)) < share)


def one_hot(rng, m, n):
    picks = np.arange(m) % n if rng.random() < 0.5 else rng.integers(n, size=m)
    return (picks[:, None] == np.arange(n)) * (numbers(rng, ()) or 1.0)


def low_rank(rng, m, n):
    rank = rng.integers(1, 7)
    return rng.standard_normal((m, rank)) @ rng.standard_normal((rank, n))


FAMILIES = [few_rows, few_values, mirrored_signs, copies, spikes, one_hot, low_rank]
ROUTES = ["array", "array", "array", "iteration", "sparse", "stream", "stream", "merge", "merge"]


class Case(NamedTuple):
    family: str
    route: str
    X: np.ndarray
    k: int | None
    options: dict
    weights: np.ndarray | None
    cuts: np.ndarray  # between the batches

    def __str__(self):
        weighted = "" if self.weights is None else ", weighted"
        data = f"{self.X.dtype}{self.X.shape}{weighted}"
        return f"{self.family} by {self.route}: {data}, k={self.k}, {self.options}, {self.cuts}"


def draw(seed, largest=2**15):
    rng = np.random.default_rng(seed)
    family, route = FAMILIES[rng.integers(len(FAMILIES))], ROUTES[rng.integers(len(ROUTES))]
    n = log_uniform(rng, 2, 1.5 * largest**0.5)
    m = log_uniform(rng, 3, largest // n) if rng.random() < 0.5 else largest // n
    X = family(rng, m, n)
    if rng.random() < 0.35:
        X = X + 10 ** rng.uniform(-13, -2) * rng.standard_normal(X.shape)
    if rng.random() < 0.15:
        X = X + 10 ** rng.uniform(0, 4)
    X = X.astype(rng.choice(["float32", "float64"]))
    k = log_uniform(rng, 1, min(m, n)) if route == "iteration" or rng.random() < 0.6 else None
    options = {"center": rng.random() < 0.8, "scale": rng.random() < 0.2}
    weights = rng.choice([0, 1, 2, 0.3], m) + 2 * (np.arange(m) < 2) if rng.random() < 0.1 else None
    cuts = np.sort(rng.integers(0, m, rng.integers(0, 6) * (route in ("stream", "merge"))))
    return Case(family.__name__, route, X, k, options, weights, cuts)


def fit(case, move=np.asarray):
    _, route, X, k, options, weights, cuts = case
    if route in ("array", "iteration", "sparse"):
        given = scipy.sparse.csr_array(X) if route == "sparse" else move(X)
        solver = "randomized" if route == "iteration" else "auto"
        return gpupca.fit(given, k, sample_weight=weights, svd_solver=solver, **options)
    shares = [None] * (len(cuts) + 1) if weights is None else np.split(weights, cuts)
    batches = zip(map(move, np.split(X, cuts)), shares, strict=True)
    if route == "stream":
        whole = reduce(lambda so_far, batch: so_far.update(*batch), batches, gpupca.Accumulator())
    else:
        shards = (pickle.loads(pickle.dumps(gpupca.Accumulator().update(*b))) for b in batches)
        whole = reduce(gpupca.Accumulator.merge, shards)
    return whole.fit(k, **options)


def check(case, move=np.asarray):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = fit(case, move)
    assert_meets_contract(model, case.X, sample_weight=case.weights, **case.options)


if __name__ == "__main__":
    first, last, *largest = map(int, sys.argv[1:])
    failures = 0
    for seed in range(first, last):
        case = draw(seed, *largest)
        try:
            check(case)
        except Exception as error:
            failures += 1
            print(seed, case, type(error).__name__, " ".join(str(error).split())[:110], flush=True)
    print(f"{last - first - failures} passed, {failures} failed")
    sys.exit(failures > 0)
