"""A wide model's components stay on the GPU that computed them."""

import pickle

import numpy as np
import pytest
from counting import counted
from numpy.testing import assert_allclose
from reference import with_decay

import gpupca
from gpupca.backends import to_host

M, N, K = 60, 1500, 48
X = with_decay(np.random.default_rng(0), M, N, 0.5) + 3
VECTOR = 8 * N  # bytes, of which the components have K times as many
USES = {
    "components": lambda model, _: model.components,
    "loadings": lambda model, _: model.loadings,
    "truncate": lambda model, _: model.truncate(K - 1).components,
    "affine": lambda model, _: model.affine()[0],
    "transform": lambda model, rows: model.transform(rows),
    "inverse_transform": lambda model, rows: model.inverse_transform(rows[:, :K]),
    "hotelling_t2": lambda model, rows: model.hotelling_t2(rows),
    "log_likelihood": lambda model, rows: model.log_likelihood(rows),
}


def test_a_fit_moves_no_components(cupy, emulator):
    rows = cupy.asarray(X)
    few, many = (counted(emulator, gpupca.fit, rows, k) for k in (2, K))
    # Only the k × k matrices grow. The further components would be 46 vectors.
    assert many.downloaded - few.downloaded < 2 * VECTOR
    assert many.uploaded - few.uploaded < 4 * VECTOR


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize("whiten", [False, True])
def test_nor_does_using_them_from_any_stream(cupy, emulator, use, whiten):
    with cupy.cuda.Stream(non_blocking=True):
        model = gpupca.fit(cupy.asarray(X), K, whiten=whiten, scale=True)
    with cupy.cuda.Stream(non_blocking=True):
        rows, counts = cupy.asarray(X), emulator.count()
        found = use(model, rows)
        assert counts.downloaded <= 8  # whether the mean is small, or the scales' volume
        assert counts.uploaded < 8 * VECTOR
        found = to_host(found)
    expected = use(gpupca.fit(X, K, whiten=whiten, scale=True), X)
    assert_allclose(found, expected, atol=1e-7 * abs(expected).max())


def test_only_the_first_transform_waits(cupy, emulator):
    rows = cupy.asarray(X)
    model = gpupca.fit(rows, K)
    model.transform(rows)
    counts = counted(emulator, model.transform, rows)
    assert (counts.synchronisations, counts.downloaded) == (0, 0)


def test_nor_does_the_estimator(cupy, emulator):
    rows = cupy.asarray(X)
    pca, counts = gpupca.PCA(K).fit(rows), emulator.count()
    kept = pca.components_
    scores = pca.transform(rows)
    assert counts.downloaded + counts.uploaded < 8 * VECTOR
    kept *= -1
    assert_allclose(to_host(pca.transform(rows)), -to_host(scores), atol=1e-12)


@pytest.mark.parametrize("moved", [False, True], ids=["mean on the host", "all on the GPU"])
def test_host_rows_other_devices_and_files(cupy, emulator, tmp_path, moved):
    rows = X[:, :200]
    model, expected = gpupca.fit(cupy.asarray(rows), 5, scale=True), gpupca.fit(rows, 5, scale=True)
    if moved:
        model = gpupca.Model(model.record.on(model.home), "cupy", model.device)
    model.save(tmp_path / "model")
    assert b"cupy." not in pickle.dumps(model)
    copies = pickle.loads(pickle.dumps(model)), gpupca.load(tmp_path / "model"), model.to("cuda:1")
    for each in model, *copies:
        for device in "cpu", "cuda:0", "cuda:1":
            assert_allclose(
                each.transform(rows, device=device), expected.transform(rows), atol=1e-9
            )
        assert_allclose(each.log_likelihood(rows), expected.log_likelihood(rows))
        assert_allclose(to_host(each.mean), expected.mean)
        assert_allclose(to_host(each.covariance()), expected.covariance(), atol=1e-12)
