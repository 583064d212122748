"""Scores of arrays that JAX is tracing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import with_decay

import gpupca

jax = pytest.importorskip("jax")

X = with_decay(np.random.default_rng(0), 60, 5, 1)
FAR = (X / X.std() + 1e5).astype(np.float32)


def test_jit_keeps_every_digit_of_a_large_mean():
    model = gpupca.fit(jax.numpy.asarray(FAR), 3, scale=True, whiten=True)

    def results(rows):
        scores = model.transform(rows)
        measures = model.hotelling_t2, model.reconstruction_error, model.log_likelihood
        return scores, model.inverse_transform(scores), *(each(rows) for each in measures)

    for found, exact in zip(jax.jit(results)(FAR), results(FAR.astype(float)), strict=True):
        assert found.dtype == np.float32
        assert_allclose(found, exact, rtol=0, atol=1e-6 * abs(exact).max())
    one_row = jax.jit(model.transform)(FAR[0])  # where XLA would join the two parts of the mean
    assert_allclose(one_row, model.transform(FAR[0].astype(float)), rtol=0, atol=1e-6)


@pytest.mark.parametrize("x64", [False, True])
def test_grad_and_vmap(x64):
    pca = gpupca.PCA(3, whiten="zca").fit(X)
    with jax.enable_x64(x64):
        both = jax.vmap(jax.value_and_grad(lambda row: pca.transform(row).sum()))
        sums, slopes = jax.jit(both)(X)
    assert sums.dtype == (np.float64 if x64 else np.float32)
    tolerance = 1e-12 if x64 else 1e-5
    assert_allclose(sums, pca.transform(X).sum(1), atol=tolerance)
    assert_allclose(slopes[7], pca.model_.affine()[0].sum(1), tolerance)


def test_every_product_asks_for_the_highest_precision():
    model = gpupca.fit(FAR, 3)
    with jax.default_matmul_precision("bfloat16"):
        program = str(jax.make_jaxpr(jax.grad(lambda rows: model.transform(rows).sum()))(FAR))
    assert program.count("dot_general") == program.count("precision=(Precision.HIGHEST") == 2


def test_bad_input():
    transform = jax.jit(gpupca.fit(FAR, 3).transform)
    with pytest.raises(ValueError, match="X has 1 features"):
        transform(FAR[:, :1])
    with pytest.raises(ValueError, match="Complex"):
        transform(FAR * 1j)
