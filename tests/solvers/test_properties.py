"""What PCA must ignore, on generated shapes and conditioning. Each change is exact in float32."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_less
from reference import CONTRACT, assert_meets_contract, with_condition
from scipy.linalg import hadamard

import gpupca

seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)


@st.composite
def matrices(draw, columns=(1, 2, 3, 7, 16, 33)):
    """Whole numbers below 2¹⁶, which leave room to shift and rotate without rounding."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = draw(st.sampled_from([2, 3, 17, 300, 5000, 40_000]))
    X = with_condition(rng, rows, draw(st.sampled_from(columns)), 10 ** draw(st.floats(0, 5)))
    return np.rint(X / np.abs(X).max() * 60_000).astype(draw(st.sampled_from(list(CONTRACT))))


def assert_same_spectrum(X, changed, factor=1.0):
    relative, floor = CONTRACT[X.dtype]
    before = gpupca.fit(X).singular_values.astype(float)
    after = gpupca.fit(changed).singular_values.astype(float) / factor
    assert_array_less(np.abs(after - before), 2 * (relative * before + floor * before[0]))


@seeded
@given(matrices(), st.booleans(), st.booleans())
def test_contract_holds(X, center, scale):
    assert_meets_contract(gpupca.fit(X, center=center, scale=scale), X, center=center, scale=scale)


@seeded
@given(matrices(), st.integers(-(2**23), 2**23))
def test_shift(X, shift):
    assert_same_spectrum(X, X + shift)


@seeded
@given(matrices(columns=(4, 16)))
def test_rotation(X):
    order = X.shape[1]
    assert_same_spectrum(X, X @ (hadamard(order) / order**0.5).astype(X.dtype))


@seeded
@given(matrices(), st.integers(-100, 90), st.sampled_from([1, 3, -7]))
def test_scaling(X, exponent, digit):
    factor = digit * 2.0**exponent
    assert_same_spectrum(X, X * factor, abs(factor))


@seeded
@given(matrices(), st.integers(0, 100))
def test_row_order(X, seed):
    assert_same_spectrum(X, np.random.default_rng(seed).permutation(X))
