"""Edits to a fitted PCA's attributes have the effects that they have in scikit-learn."""

import copy
import pickle

import numpy as np
import pytest
import sklearn.decomposition
from counting import counted
from numpy.testing import assert_allclose, assert_array_equal
from reference import with_decay

import gpupca
from gpupca.backends import to_host

X = with_decay(np.random.default_rng(0), 60, 5, 1) + 3


@pytest.fixture(params=["numpy", "cupy", "torch"])
def rows(request):
    if request.param == "cupy":
        return request.getfixturevalue("cupy").asarray(X)
    return pytest.importorskip(request.param).asarray(X)


def flip(pca):
    pca.components_[0] *= -1


def shrink(pca):
    pca.components_[1] *= 0.5


def move(pca):
    pca.mean_ += 1


def widen(pca):
    pca.explained_variance_[1] *= 9


def pick(pca):
    pca.components_ = to_host(pca.components_)[[2, 0]]
    pca.explained_variance_ = to_host(pca.explained_variance_)[[2, 0]]


@pytest.mark.parametrize("edit", [flip, shrink, move, widen, pick])
@pytest.mark.parametrize("whiten", [False, True])
def test_edits_do_what_they_do_in_scikit_learn(rows, edit, whiten):
    ours = gpupca.PCA(3, whiten=whiten).fit(rows)
    theirs, plain = (sklearn.decomposition.PCA(3, whiten=w).fit(X) for w in (whiten, False))
    ours.transform(rows)
    for pca in ours, theirs, plain:
        edit(pca)
    for pca in pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours), ours:
        scores = pca.transform(rows)
        for found, expected in (
            (scores, theirs.transform(X)),
            (pca.components_, theirs.components_),
            (pca.inverse_transform(scores), theirs.inverse_transform(theirs.transform(X))),
            (pca.score_samples(rows), plain.score_samples(X)),
            (pca.get_precision(), plain.get_precision()),
        ):
            assert_allclose(to_host(found), expected, rtol=1e-9, atol=1e-10)


def test_a_kept_view_stays_live(rows):
    pca = gpupca.PCA(2).fit(rows)
    first, view = to_host(pca.transform(rows))[:, 0], pca.components_[0]
    for sign in -1, 1, -1:
        view *= -1
        assert_allclose(to_host(pca.transform(rows))[:, 0], sign * first)


def test_what_is_not_edited_keeps_its_bits():
    far = X + 1e12
    pca = gpupca.PCA(3, whiten=True).fit(far)
    before = pca.transform(far)
    pca.mean_, pca.explained_variance_ = pca.mean_.copy(), pca.explained_variance_.copy()
    flip(pca)
    assert_array_equal(pca.transform(far), before * [-1, 1, 1])


def test_a_gpu_is_read_only_while_an_array_is_held(cupy, emulator):
    rows = cupy.asarray(X)
    pca = gpupca.PCA(2).fit(rows)
    flip(pca)
    pca.transform(rows)
    ours, models = (
        counted(emulator, pca.transform, rows),
        counted(emulator, pca.model_.transform, rows),
    )
    assert ours == models


def test_fitting_again_forgets_edits():
    pca = gpupca.PCA().fit(X[:30])
    move(pca)
    assert_allclose(pca.partial_fit(X[30:]).mean_, X.mean(axis=0))
    move(pca)
    assert_allclose(pca.fit(X).mean_, X.mean(axis=0))


def test_fewer_components_need_variances_only_where_they_are_used():
    pca = gpupca.PCA(3).fit(X)
    scores = pca.transform(X)
    pca.components_ = pca.components_[1:]
    assert_allclose(pca.transform(X), scores[:, 1:])
    with pytest.raises(ValueError, match="Give explained_variance_ as many"):
        pca.score(X)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("mean_", np.nan, "finite"),
        ("explained_variance_", [-1, 1], "negative"),
        ("components_", np.eye(4), "shape"),
    ],
)
def test_bad_edits(name, value, message):
    pca = gpupca.PCA(2).fit(X)
    with pytest.raises(ValueError, match=message):  # noqa: PT012
        setattr(pca, name, value)
        pca.transform(X)


def test_a_saved_model_has_the_edits_or_is_refused(tmp_path):
    pca = gpupca.PCA(2).fit(X)
    flip(pca)
    pca.model_.save(tmp_path / "model")
    flipped = pca.transform(X)
    shrink(pca)
    with pytest.raises(ValueError, match=r"cannot hold these edits.*orthonormal"):
        pca.model_.save(tmp_path / "model")
    assert_array_equal(gpupca.load(tmp_path / "model").transform(X), flipped)
