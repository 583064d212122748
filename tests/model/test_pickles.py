"""What a pickle holds, and that everything stored by an earlier release opens."""

import io
import os
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpupca
from gpupca.backends import available_devices, to_host

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests" / "data" / "released"
TABLE = pd.read_csv(RELEASED / "rows.csv")
T = TABLE[list("abcde")]
X = T.to_numpy()
MORE = X[::2] * 1.01 + 1


def released(name):
    return pickle.loads((RELEASED / f"{name}.pkl").read_bytes())


def again(value):
    """Through a pickle, which may name nothing but public classes and NumPy's."""

    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            is_public = module == "gpupca" and name in dir(gpupca)
            assert is_public or module.split(".")[0] == "numpy", (module, name)
            return super().find_class(module, name)

    return Strict(io.BytesIO(pickle.dumps(value))).load()


def assert_fits(model, rows, scale=False):
    """Against NumPy's SVD."""
    components = to_host(model.components)
    rtol = 1e-5 if components.dtype == np.float32 else 1e-10
    rows = rows.astype(components.dtype).astype(float)
    centred = (rows - rows.mean(0)) / (rows.std(0, ddof=1) if scale else 1)
    _, sigma, axes = np.linalg.svd(centred, full_matrices=False)
    k = model.n_components
    assert (model.n_samples, model.report.rank) == (len(rows), k)
    assert_allclose(to_host(model.singular_values), sigma[:k], rtol)
    assert_allclose(to_host(model.mean), rows.mean(0), rtol)
    assert_allclose(abs(components @ axes[:k].T), np.eye(k), atol=10 * rtol)
    assert model.noise_variance == pytest.approx(np.mean(sigma[k:] ** 2) / (len(rows) - 1), 1e-3)
    scores = centred @ components.T / (sigma[:k] / (len(rows) - 1) ** 0.5 if model.whiten else 1)
    assert_allclose(model.transform(rows), scores, atol=10 * rtol)


@pytest.mark.parametrize("name", ["model", "accumulator_float32", "pca_resumed"])
def test_an_old_pickle_opens_before_gpupca_is_imported(name):
    """One for each module that a pickle can name first."""
    program = (
        "import pickle, sys; found = pickle.load(open(sys.argv[1], 'rb'));"
        "print(type(found).__module__, 'sklearn' in sys.modules)"
    )
    command = [sys.executable, "-c", program, RELEASED / f"{name}.pkl"]
    printed = subprocess.check_output(
        command, env=os.environ | {"PYTHONPATH": str(ROOT)}, text=True
    )
    assert printed.split() == ["gpupca", str(name.startswith("pca"))]


def test_old_models():
    for model in released("model"), again(released("model")), gpupca.load(RELEASED / "model.npz"):
        assert (model.feature_names, model.whiten) == (list("abcde"), True)
        assert_fits(model, X, scale=True)
    assert_fits(released("model_protocol_0"), X)


def test_an_old_archive_of_groups(tmp_path):
    scores = tmp_path / "scores.csv"
    arguments = ["transform", RELEASED / "groups.npz", RELEASED / "rows.csv", "--scores", scores]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-m", "gpupca", *arguments], env=environment, check=True)
    found = pd.read_csv(scores)[["PC1", "PC2"]]
    for _, rows in T.groupby(TABLE["group"]):
        expected = gpupca.fit(rows, 2, scale=True).transform(rows)
        assert_allclose(found.loc[rows.index], expected, atol=1e-5)


def test_an_old_torch_model():
    torch = pytest.importorskip("torch")
    assert isinstance(released("model_torch").components, torch.Tensor)
    assert_fits(released("model_torch"), X)


def test_old_gpu_pickles_go_back_to_the_gpu(cupy):
    for model in released("model_cupy"), released("accumulator_cupy").fit(3):
        assert isinstance(model.components, cupy.ndarray)
        assert_fits(model, X)


def test_old_gpu_pickles_need_no_gpu():
    for model in released("model_cupy"), released("accumulator_cupy").fit(3):
        assert isinstance(model.components, np.ndarray) == ("cuda" not in available_devices())
        assert_fits(model, X)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_old_accumulators_go_on(dtype):
    old, more = released(f"accumulator_{dtype}"), MORE.astype(dtype)
    assert old.feature_names == (list("abcde") if dtype == "float64" else None)
    assert_fits(old.fit(3), X)
    assert_fits(gpupca.Accumulator().update(more).merge(old).fit(3), np.vstack([X, more]))
    assert_fits(again(again(old).update(more)).fit(3), np.vstack([X, more]))
    new = gpupca.Accumulator().update(X.astype(dtype))
    noises = [each.__getstate__()["summary"]["storage_noise"] for each in (old, new)]
    assert_allclose(*noises, rtol=1e-5)


@pytest.mark.parametrize("name", ["pca", "pca_partial", "pca_resumed"])
def test_old_estimators_go_on(name):
    more = MORE.astype("float32" if name == "pca" else "float64")
    for pca in released(name), again(released(name)):
        assert pca.get_params() == gpupca.PCA(3).get_params()
        assert_fits(pca.model_, X)
        assert_fits(again(pca.partial_fit(more)).model_, np.vstack([X, more]))


def test_a_resumed_fit_keeps_its_inherited_error():
    resumed = gpupca.PCA(3).fit(X[:25].astype("float32")).partial_fit(X[25:].astype("float32"))
    errors = again(resumed).model_.report.error_estimate
    assert_allclose(errors, resumed.model_.report.error_estimate, rtol=0.01)
    accumulator = released("pca_resumed").__getstate__()["_accumulator"]
    assert min(accumulator.__getstate__()["inherited"]) > 0


def test_old_joblib_and_empty_objects():
    assert_fits(joblib.load(RELEASED / "pca.joblib").model_, X)
    assert_fits(again(released("pca_unfitted")).fit(X).model_, X)
    assert_fits(again(released("accumulator_empty")).update(X).fit(3), X)


def test_state_version_1_still_opens():
    """Renaming a field of the state needs a new version, and a migration from this one."""
    model, edited, resumed = pickle.loads((RELEASED.parent / "state_v1.pkl").read_bytes())
    assert_fits(model, X)
    assert_allclose(edited.transform(X), -model.transform(X), atol=1e-10)
    assert_fits(resumed.partial_fit(MORE).model_, np.vstack([X, MORE]))


def test_new_pickles_are_public_and_plain(xp):
    rows = xp.asarray(X)
    assert_fits(again(gpupca.fit(rows, 3)), X)
    assert_fits(again(gpupca.Accumulator().update(rows)).fit(3), X)
    pca = gpupca.PCA(3).fit(rows)
    pca.components_[0] *= 2
    expected = to_host(pca.transform(rows)), to_host(pca.score_samples(rows))
    for model in again(pca).model_, again(pca.model_):
        assert_array_equal(to_host(model.transform(rows)), expected[0])
        assert_array_equal(to_host(model.log_likelihood(rows)), expected[1])


@pytest.mark.parametrize("name", ["IncrementalPCA", "TruncatedSVD"])
def test_the_other_estimators_pickle_likewise(xp, name):
    fitted = getattr(gpupca, name)(3).fit(xp.asarray(X))
    copy, state = again(fitted), fitted.__getstate__()
    assert_array_equal(copy.transform(X), fitted.transform(X))
    assert_array_equal(to_host(copy.explained_variance_), to_host(fitted.explained_variance_))
    if name == "IncrementalPCA":
        assert_fits(copy.partial_fit(MORE).model_, np.vstack([X, MORE]))
    with pytest.raises(ValueError, match=f"{name} in state version 2"):
        copy.__setstate__(state | {"state_version": state["state_version"] + 1})


@pytest.mark.parametrize("name", ["model", "pca", "accumulator_empty"])
def test_a_newer_version_is_refused(name):
    stored = released(name)
    state = stored.__getstate__()
    assert state["state_version"] == 1
    with pytest.raises(ValueError, match=r"state version 2.*Upgrade gpupca"):
        stored.__setstate__(state | {"state_version": 2})
