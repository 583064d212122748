"""Batches of (..., n), with a mask as their weights."""

import ml_dtypes
import numpy as np
import pytest
from reference import assert_meets_contract, with_decay

import gpupca

H = (with_decay(np.random.default_rng(0), 60, 5, 1) + 2).reshape(6, 10, 5)
MASK = np.arange(10) < np.array([10, 3, 0, 7, 9, 1])[:, None]


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("padding", [np.nan, np.inf, 1e30])
def test_padding_may_hold_anything(xp, dtype, padding):
    padded = xp.asarray(np.where(MASK[..., None], H, padding).astype(dtype))
    accumulator = gpupca.Accumulator().update(padded, xp.zeros(MASK.shape))
    accumulator.update(padded, xp.asarray(MASK)).update(padded, MASK.astype(int))
    assert accumulator.n_samples == 2 * MASK.sum()
    assert_meets_contract(accumulator.fit(), np.tile(H[MASK].astype(dtype), (2, 1)))


def test_weights_follow_their_positions_in_any_layout():
    weights = MASK * np.random.default_rng(1).uniform(1, 3, MASK.shape)
    model = gpupca.Accumulator().update(H.swapaxes(0, 1), weights.T).fit()
    assert_meets_contract(model, H[MASK], sample_weight=weights[MASK])
    assert_meets_contract(gpupca.Accumulator().update(H[None]).fit(), H.reshape(60, 5))


@pytest.mark.parametrize(
    ("batch", "mask", "message"),
    [
        (H, MASK.T, r"shape \(10, 6\), but X has positions of shape \(6, 10\)"),
        (H, MASK - 1, "not negative"),
        (H * np.nan, MASK, "NaN"),
        (H[0, 0], None, "must have 2 dimensions"),
    ],
)
def test_a_bad_batch_changes_nothing(batch, mask, message):
    accumulator = gpupca.Accumulator().update(H)
    with pytest.raises(ValueError, match=message):
        accumulator.update(batch, mask)
    assert accumulator.n_samples == 60
