"""Saved models: the same bits back, whole files or none, and errors that name the file."""

import os
import re
import stat
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import with_decay

import gpupca
from gpupca.backends import to_host

X = with_decay(np.random.default_rng(0), 50, 4, 1) + 1e4
# Never write this file again: it stands for the models that users have saved.
VERSION_1 = Path(__file__).parents[1] / "data" / "model_v1.npz"


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model.npz"
    gpupca.fit(X, 2).with_feature_names(list("abcd")).save(path)
    return path


def rewrite(path, **changes):
    with np.load(path) as saved:
        arrays = dict(saved) | changes
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})


def assert_refused(path, reason="is not a gpupca model, or is truncated or damaged"):
    with pytest.raises(ValueError, match=f"^{re.escape(str(path))} {reason}"):
        gpupca.load(path)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "options", [{}, {"whiten": True, "scale": True}, {"whiten": "zca"}], ids=str
)
def test_a_loaded_model_gives_the_same_bits(xp, path, dtype, options):
    rows = xp.asarray(X.astype(dtype))
    model = gpupca.fit(rows, 3, sample_weight=np.linspace(0.5, 2, 50), **options)
    model.save(path)
    assert type(gpupca.load(path).components) is np.ndarray
    loaded = gpupca.load(path, device=model.report.device)
    assert isinstance(loaded.components, xp.ndarray)
    for saved, read in zip(model.record, loaded.record, strict=True):
        assert_array_equal(read, saved)
    for name in "transform", "reconstruction_error", "hotelling_t2", "log_likelihood":
        found, expected = getattr(loaded, name)(rows), getattr(model, name)(rows)
        assert_array_equal(to_host(found), to_host(expected), strict=True)
    assert (loaded.summary(), str(loaded.report)) == (model.summary(), str(model.report))


def test_version_1_still_loads():
    """The first component of the five points, whitened."""
    model = gpupca.load(VERSION_1)
    assert (model.feature_names, model.whiten, model.n_samples) == (["x", "größe"], True, 5)
    assert_allclose(model.transform([7, 5]), [8 / 30**0.5])
    assert_allclose(model.explained_variance_ratio, [6 / 7])
    assert model.noise_variance == pytest.approx(1)
    assert model.report.rank == 1


def test_numpy_alone_can_apply_the_file(path):
    model = gpupca.fit(X, 2, scale=True, whiten=True)
    model.save(path)
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    scores = (X - arrays["mean"]) / arrays["scale"] @ arrays["components"].T
    assert_allclose(scores / arrays["standard_deviations"], model.transform(X), atol=1e-10)


def test_the_page_lists_every_array(path):
    page = (Path(__file__).parents[2] / "docs" / "model-format.md").read_text("utf-8")
    page = page.partition("## Pickles")[0]
    with np.load(path) as file:
        assert set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) == {*file, "gap_values"}


@pytest.mark.parametrize(
    "names",
    [["007", "1e3", "None", "nan"], ["", " a ", "b\0", "\0"], ["日本", "🙂", "a\n,", "\udc80"]],
)
def test_names_stay_the_same_text(path, names):
    gpupca.fit(X).with_feature_names(names).save(path)
    assert gpupca.load(path).feature_names == names


@pytest.mark.parametrize("name", ["model", "model.pca", "a b.NPZ"])
def test_the_path_is_used_as_given(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    gpupca.fit(X).save(name)
    assert os.listdir() == [name]
    assert gpupca.load(name).n_components == 4


def test_an_interrupted_save_leaves_the_old_file(path, monkeypatch):
    def interrupted(file, **arrays):
        file.write(b"PK")
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gpupca.fit(X).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_links_and_permissions(path):
    link = path.with_name("latest")
    link.symlink_to(path)
    path.chmod(0o600)
    gpupca.fit(X, 3).save(link)
    assert link.is_symlink()
    assert gpupca.load(path).n_components == 3
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_paths_that_cannot_be_used_are_named(tmp_path):
    missing = tmp_path / "nowhere" / "model.npz"
    for call in gpupca.fit(X).save, gpupca.load:
        with pytest.raises(FileNotFoundError, match=re.escape(str(missing))):
            call(missing)
        with pytest.raises(OSError, match=re.escape(str(tmp_path))):
            call(tmp_path)


def test_a_truncated_file(path):
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        assert_refused(path)


def test_a_changed_byte_is_noticed_or_harmless(path):
    whole, record = path.read_bytes(), gpupca.load(path).record
    for place in range(0, len(whole), 13):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x11]) + whole[place + 1 :])
        try:
            read = gpupca.load(path).record
        except ValueError:
            assert_refused(path, "")
        else:
            np.testing.assert_equal(tuple(read), tuple(record))


def test_foreign_files(path):
    path.write_text("a,b\n1,2\n")
    assert_refused(path)
    for write in np.save, np.savez:
        with path.open("wb") as file:
            write(file, X)
        assert_refused(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("format", "a spreadsheet")
    assert_refused(path)


@pytest.mark.parametrize(
    "changes",
    [
        {"scale": None},
        {"scale": np.ones(3)},
        {"scale": np.zeros(4)},
        {"components": np.ones(4)},
        {"components": np.full((2, 4), np.nan)},
        {"components": np.full((2, 4), np.inf)},
        {"components": np.eye(4)[[0, 0]]},
        {"components": 1.1 * np.eye(2, 4)},
        {"singular_values": [-1.0, -2.0]},
        {"singular_values": [1.0, 2.0]},
        {"singular_values": [np.inf, 2.0]},
        {"singular_values": [1.0, 0.0]},
        {"singular_value_errors": [np.nan, 0.0]},
        {"mean_low": np.full(4, np.inf)},
        {"scale": np.full(4, np.inf)},
        {"residual_norm": -1.0},
        {"n_samples": 0},
        {"degrees_of_freedom": np.inf},
        {"max_components": 5.0},
        {"passes": -1},
        {"precision": "float8"},
        {"version": 0},
        {"feature_names": list("abca")},
        {"feature_names": np.full(4, 2**31, np.uint32).view("U1")},
        {"feature_names": None, "feature_name_lengths": None},
        {"feature_name_lengths": np.full(4, 10**9)},
        {"feature_name_lengths": np.zeros(4, np.int64)},
        {"whiten": "other"},
        {"version": "one"},
        {"feature_names": np.array(list("abcd"), object)},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_inconsistent_or_pickled_arrays(path, changes):
    rewrite(path, **changes)
    assert_refused(path)


@pytest.mark.parametrize("claim", ["header", "entry"])
def test_a_claimed_size_is_not_allocated(path, claim):
    rewrite(path, components=None)
    with zipfile.ZipFile(path, "a") as archive:
        with archive.open("components.npy", "w") as member:
            header = {"descr": "<f8", "fortran_order": False, "shape": (10**4, 10**4)}
            np.lib.format.write_array_header_1_0(member, header)
        if claim == "entry":
            archive.getinfo("components.npy").file_size += 8 * 10**8
    assert_refused(path, ".*claims")


def test_a_directory_that_hides_its_last_entries(path):
    rewrite(path, has_feature_names=None)  # which the first release did not write
    data = bytearray(path.read_bytes())
    data[data.rindex(b"passes.npy") - 13] = 0x10  # the length of that entry's comment
    path.write_bytes(data)
    assert_refused(path)


@pytest.mark.parametrize("solver", ["auto", "covariance_eigh", "full", "randomized"])
@pytest.mark.filterwarnings("ignore::gpupca.AccuracyWarning")
def test_degenerate_fits_load(path, solver):
    huge = (X - 1e4).astype(np.float32) * 1e25
    cases = [np.ones((5, 3)), X.T, X[:, [0, 0, 1, 1]], np.eye(6)]
    for rows in [*cases, huge] if solver == "auto" else cases:
        model = gpupca.PCA(svd_solver=solver).fit(rows).model_
        for saved in model, model.truncate(1):
            saved.save(path)
            assert_array_equal(gpupca.load(path).explained_variance, saved.explained_variance)


def test_a_newer_file(path):
    rewrite(path, version=2, components=None)
    assert_refused(path, "holds a model in format version 2.*Upgrade gpupca")
