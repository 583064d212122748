"""Models of weights that another library fitted."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import with_decay
from sklearn.decomposition import PCA

import gpupca
from gpupca import Model
from gpupca.backends import to_host

X = with_decay(np.random.default_rng(0), 60, 5, 1) + 2


@pytest.mark.parametrize("whiten", [False, True])
def test_scikit_learns_weights_give_its_scores(xp, whiten, tmp_path):
    theirs = PCA(3, whiten=whiten).fit(X)
    theirs.components_[1] *= -1  # another library's signs stay
    arrays = theirs.components_, theirs.mean_, theirs.explained_variance_
    model, scores = Model.from_arrays(*map(xp.asarray, arrays), whiten=whiten), theirs.transform(X)
    assert isinstance(model.components, xp.ndarray)
    model.save(tmp_path / "model.npz")
    for each in model, gpupca.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert_allclose(to_host(each.transform(xp.asarray(X))), scores, atol=1e-12)
        assert_allclose(each.inverse_transform(scores), theirs.inverse_transform(scores))
        assert_allclose(each.hotelling_t2(X), gpupca.fit(X, 3).hotelling_t2(X))
        assert_allclose(to_host(each.explained_variance), theirs.explained_variance_)


def test_what_was_not_given_is_not_made_up(tmp_path):
    fitted = gpupca.fit(X.astype(np.float32))
    Model.from_arrays(fitted.components[:2]).save(tmp_path / "bare.npz")
    bare = gpupca.load(tmp_path / "bare.npz")
    assert bare.components.dtype == np.float32
    assert_allclose(bare.transform(X), X @ fitted.components[:2].T)
    assert np.isnan(bare.explained_variance).all()
    with pytest.raises(ValueError, match="needs the variances"):
        bare.hotelling_t2(X)
    some = Model.from_arrays(fitted.components[:2], None, fitted.explained_variance[:2])
    assert np.isnan([some.noise_variance, *some.explained_variance_ratio]).all()
    for call in some.covariance, lambda: some.log_likelihood(X):
        with pytest.raises(ValueError, match="needs the noise variance"):
            call()


def test_every_component_gives_the_likelihood_in_any_order_or_length():
    fitted = gpupca.fit(X)
    model = Model.from_arrays(
        2 * fitted.components[::-1], fitted.mean, fitted.explained_variance[::-1] / 4
    )
    assert_allclose(model.log_likelihood(X), fitted.log_likelihood(X))


def test_the_arrays_are_copied():
    components, mean = np.eye(5), np.zeros(5)
    model = Model.from_arrays(components, mean)
    components[:] = mean[:] = 7
    assert_array_equal(model.transform(X), X)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"components": np.eye(5, 2)}, "Transpose it"),
        ({"components": np.full((2, 5), np.nan)}, "components must be finite"),
        ({"mean": np.zeros(4)}, r"mean has shape \(4,\)"),
        ({"explained_variance": [1, -1]}, "cannot be negative"),
        ({"whiten": True}, "needs explained_variance"),
    ],
)
def test_bad_weights(arguments, message):
    with pytest.raises(ValueError, match=message):
        Model.from_arrays(**{"components": np.eye(2, 5)} | arguments)
