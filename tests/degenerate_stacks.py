"""The families of degenerate.py, stacked and fitted at once.

    python tests/degenerate_stacks.py FIRST LAST [LARGEST]

checks those seeds, on matrices of up to LARGEST values, and prints each that fails. With
a LARGEST of 32768 or more, every other seed is long and float32, as step 1 needs.
"""

import sys

import numpy as np
from degenerate import FAMILIES, log_uniform
from reference import assert_meets_contract, with_condition

import gpupca


def ill_conditioned(rng, m, n):
    return with_condition(rng, m, n, 10 ** rng.uniform(0, 16))


def in_mixed_units(rng, m, n):
    return with_condition(rng, m, n, 10) * 10 ** rng.uniform(-9, 3, n)


def with_far_first_row(rng, m, n):
    X = ill_conditioned(rng, m, n)
    X[0] *= 10 ** rng.uniform(1, 6)
    return X


def draw(seed, largest=2**11, is_long=False):
    """One matrix of each family, their weights, and the options."""
    rng = np.random.default_rng(seed)
    n = log_uniform(rng, 1, 1.5 * largest**0.5)
    m = log_uniform(rng, 2, largest // n) if rng.random() < 0.7 else largest // n
    if is_long:
        n = log_uniform(rng, 28, largest**0.5 // 4)
        m = largest // n
    matrices = []
    for family in *FAMILIES, ill_conditioned, in_mixed_units, with_far_first_row:
        X = family(rng, m, n)
        if rng.random() < 0.35:
            X = X + 10 ** rng.uniform(*((-3, 0.5) if is_long else (-13, -2))) * rng.standard_normal(
                X.shape
            )
        matrices.append(X + (rng.random() < 0.15) * 10 ** rng.uniform(0, 4))
    X = np.array(matrices, "float32" if is_long else rng.choice(["float32", "float64"]))
    weights = None
    if rng.random() < 0.2:
        weights = rng.choice([0, 1, 2, 0.3], X.shape[:2]) + 2 * (np.arange(m) < 2)
    elif rng.random() < 0.2:
        weights = np.arange(m) < rng.integers(2, m + 1, (len(X), 1))
    k = log_uniform(rng, 1, min(m, n)) if rng.random() < 0.6 else None
    return X, k, weights, {"center": rng.random() < 0.8, "scale": rng.random() < 0.2}


def check(seed, largest=2**11, move=np.asarray, is_long=False):
    X, k, weights, options = draw(seed, largest, is_long)
    models = gpupca.fit_many(move(X), k, sample_weight=weights, **options)
    for i, model in enumerate(models):
        own = None if weights is None else weights[i]
        try:
            assert_meets_contract(model, X[i], sample_weight=own, **options)
        except AssertionError as error:
            case = f"{X.dtype}{X.shape}[{i}], k={k}, {options}, weighted={own is not None}"
            raise AssertionError(f"{seed} {case} by {model.report.solver}: {error}") from None
    return models


if __name__ == "__main__":
    first, last, *largest = map(int, sys.argv[1:])
    failures = 0
    for seed in range(first, last):
        try:
            check(seed, *largest, is_long=seed % 2 and largest >= [2**15])
        except AssertionError as error:
            failures += 1
            print(error, flush=True)
    print(f"{last - first - failures} stacks passed, {failures} failed")
    sys.exit(failures > 0)
