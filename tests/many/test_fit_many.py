"""`fit_many`: each matrix against the contract and against `fit`, on both devices."""

import pickle
import pickletools
import tracemalloc

import degenerate_stacks
import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from counting import counted, per_byte
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_meets_contract, with_condition

import gpupca
from gpupca.backends import to_host

ATTRIBUTES = "components singular_values explained_variance explained_variance_ratio mean scale"


def stack(*shape, kappa=10, dtype="f8"):
    rng, (*leading, m, n) = np.random.default_rng(0), shape
    matrices = [with_condition(rng, m, n, kappa) + 3 for _ in np.ndindex(*leading)]
    return np.array(matrices, dtype).reshape(shape)


def assert_same(found, expected, **tolerances):
    for name in ATTRIBUTES.split():
        ours, theirs = (to_host(getattr(models, name)) for models in (found, expected))
        assert_allclose(ours, theirs, **{"rtol": 0, **tolerances}, err_msg=name, strict=True)


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_degenerate_stacks_meet_the_contract(first):
    for seed in range(first, first + 30):
        degenerate_stacks.check(seed)


def test_degenerate_stacks_meet_the_contract_on_a_gpu(cupy):
    for seed in range(200, 230):
        degenerate_stacks.check(seed, 2**9, cupy.asarray)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(2100, 2), (37, 5), (150, 17), (70, 67), (3, 40), (35, 90)])
def test_every_kernel_meets_the_contract_without_help_from_fit(xp, shape, dtype, monkeypatch):
    monkeypatch.setattr("gpupca.fitting_many.fit_spectrum", None)
    X = np.concatenate([stack(1, *shape, kappa=kappa, dtype=dtype) for kappa in (3, 1e12)])
    weights = np.random.default_rng(1).choice([0, 0.5, 2], X.shape[:2]) + (np.arange(shape[0]) < 2)
    for i, model in enumerate(gpupca.fit_many(xp.asarray(X), sample_weight=xp.asarray(weights))):
        assert_meets_contract(model, X[i], sample_weight=weights[i])


@pytest.mark.parametrize("shape", [(30, 4), (6, 20)])
@pytest.mark.parametrize(
    "options",
    [{}, {"center": False, "ddof": 0}, {"scale": True, "whiten": True}, {"whiten": "zca"}],
    ids=str,
)
def test_each_model_is_the_one_that_fit_gives(xp, shape, options):
    X = xp.asarray(stack(2, 3, *shape))
    models = gpupca.fit_many(X, 3, **options)
    scores = models.transform(X)
    points = models.inverse_transform(scores)
    assert type(scores) is type(points) is type(models.components) is xp.ndarray
    for index in np.ndindex(2, 3):
        alone = gpupca.fit(X[index], 3, **options)
        assert_same(models[index], alone, atol=1e-11)
        assert models[index].noise_variance == pytest.approx(alone.noise_variance)
        for name in ATTRIBUTES.split():
            found = to_host(getattr(models, name))[index]
            assert_allclose(found, to_host(getattr(alone, name)), atol=1e-11)
        expected = alone.transform(X[index])
        assert_allclose(to_host(scores)[index], to_host(expected), atol=1e-10)
        assert_allclose(to_host(points)[index], to_host(alone.inverse_transform(expected)))


def test_only_the_matrices_that_need_a_further_step_take_it(xp):
    X = stack(20, 16, 3)
    X[[4, 11], :, 2] = X[[4, 11], :, 0] - X[[4, 11], :, 1]
    models = gpupca.fit_many(xp.asarray(X), whiten=True)
    reports = [(model.report.solver, model.report.rank) for model in models]
    assert reports == [("gram_rotated", 2) if i in (4, 11) else ("gram", 3) for i in range(20)]
    assert not to_host(models.transform(xp.asarray(X)))[[4, 11], :, 2].any()
    assert_same(models[3:6], gpupca.fit_many(xp.asarray(X[3:6])))  # whatever their neighbours


def test_a_column_in_tiny_units_is_real_and_rounding_is_null(xp):
    X = stack(2, 50, 4, dtype="f4") - 3
    X[0, :, 3] *= 1e-12
    X[1, :, 3] = X[1, :, :3].sum(axis=1)
    ranks = [model.report.rank for model in gpupca.fit_many(xp.asarray(X))]
    assert ranks == [gpupca.fit(matrix).report.rank for matrix in X] == [4, 3]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_low_rank_matrices_have_the_rank_that_fit_finds(xp, dtype):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((2, 200, 5)) @ rng.standard_normal((2, 5, 60))).astype(dtype)
    X[1, :, 0] = 1e-20 * rng.standard_normal(200)  # in other units, and so real
    for model, matrix in zip(gpupca.fit_many(xp.asarray(X)), X, strict=True):
        assert_meets_contract(model, matrix)
        assert model.report.rank == gpupca.fit(matrix).report.rank


@pytest.mark.parametrize("n", [3, 9, 30])
def test_zero_weights_pad(xp, n):
    X, lengths = stack(4, 12, n), np.array([12, 2, 7, 3])
    inside = np.arange(12) < lengths[:, None]
    X[~inside] = 1e30
    models = gpupca.fit_many(xp.asarray(X[:, ::-1]), 2, sample_weight=inside[:, ::-1])
    for model, matrix, length in zip(models, X, lengths, strict=True):
        assert_meets_contract(model, matrix[:length])
        assert model.report.rank == min(length - 1, 2)


@pytest.mark.parametrize("shape", [(7, 3), (20, 9), (3, 7)])
def test_a_constant_matrix_gives_zeros(xp, shape):
    X = stack(3, *shape)
    X[1] = 0.1 * np.arange(shape[1])
    X = xp.asarray(X)
    models = gpupca.fit_many(X, scale=True, whiten=True)
    for zeros in models.singular_values, models.explained_variance_ratio, models.transform(X):
        assert not to_host(zeros)[1].any()
    assert_meets_contract(models[1], to_host(X)[1], scale=True)


@pytest.mark.parametrize("shape", [(9, 4), (12, 8), (4, 9)])
@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", ml_dtypes.bfloat16])
def test_every_dtype(xp, shape, dtype):
    X = np.random.default_rng(0).integers(0, 3, (2, *shape)).astype(dtype)
    for model, matrix in zip(gpupca.fit_many(xp.asarray(X)), X, strict=True):
        assert_meets_contract(model, matrix.astype(float))
        assert model.components.dtype == gpupca.fit(matrix).components.dtype


def test_what_the_steps_cannot_settle_goes_to_fit(xp):
    small = np.random.default_rng(0).integers(0, 100, (2, 9, 3))
    expected = to_host(gpupca.fit_many(small).singular_values)
    integers = gpupca.fit_many(xp.asarray(small + np.array([0, 2**60])[:, None, None]))
    assert_allclose(to_host(integers.singular_values), expected)
    tiny = gpupca.fit_many(xp.asarray(small * np.array([1, 1e-148])[:, None, None]))
    assert_allclose(to_host(tiny.singular_values), expected * [[1], [1e-148]])


def test_large_matrices_go_to_fit():
    X = stack(2, 300, 260, dtype="f4")
    assert_same(gpupca.fit_many(X, 3)[1], gpupca.fit(X[1], 3))


def test_any_layout_and_any_blocks_give_the_same(xp, monkeypatch):
    X = stack(3, 5, 10, 4)
    expected = gpupca.fit_many(xp.asarray(X))
    monkeypatch.setattr("gpupca.fitting_many._COLUMN_BYTES", 2**40)
    heads = xp.asarray(X.transpose(0, 2, 1, 3).copy()).transpose(0, 2, 1, 3)
    for same in heads, xp.asarray(np.asfortranarray(X)):
        assert_same(gpupca.fit_many(same), expected)
        assert_allclose(*(to_host(expected.transform(Y)) for Y in (same, xp.asarray(X))))


def test_indexing_follows_numpy():
    X = stack(3, 4, 8, 2)
    models = gpupca.fit_many(X)
    assert (len(models), models.shape, [len(part) for part in models]) == (3, (3, 4), [4, 4, 4])
    for index in -1, (2, -3), np.s_[:, 1], np.s_[::2, 1:], X[..., 0, 0] > 3, [2, 0], np.s_[:0]:
        assert_array_equal(models[index].components, models.components[index])
    with pytest.raises(IndexError):
        models[3]
    assert isinstance(gpupca.fit_many(X[0, 0])[()], gpupca.Model)
    assert gpupca.fit_many(X[:0]).transform(X[:0]).shape == (0, 4, 8, 2)


@pytest.mark.parametrize("n", [3, 8, 40])
def test_errors_name_the_first_matrix_at_fault(xp, n):
    X, weights = stack(2, 3, 10, n), np.ones((2, 3, 10))
    for bad, message in (0, "sums to 0"), (-1, "not negative"), (np.nan, "finite"):
        weights[1, 1:] = bad
        with pytest.raises(ValueError, match=rf"index \[1, 1\]: sample_weight .*{message}"):
            gpupca.fit_many(xp.asarray(X), sample_weight=weights)
    X[1, 2] = 0
    X[1, 2, 1:3, 0] = 1e-170, -1e-170
    with pytest.raises(ValueError, match=r"index \[1, 2\]: X varies by amounts too small"):
        gpupca.fit_many(xp.asarray(X), scale=True, center=False, sample_weight=None, ddof=0)
    X[0, 2, 5, 1] = X[1, 0, 0, 0] = np.nan
    with pytest.raises(ValueError, match=r"index \[0, 2\]: X contains NaN, first at row 5, col"):
        gpupca.fit_many(xp.asarray(X))


def test_bad_arguments():
    X = stack(4, 5, 3)
    models, spoilt = gpupca.fit_many(X, 2), X.copy()
    spoilt[2, 1, 0] = np.inf
    for call, message in [
        (lambda: gpupca.fit_many(X, 0.9), "Give a count"),
        (lambda: gpupca.fit_many(X, 4), "between 1 and 3"),
        (lambda: gpupca.fit_many(X[:, :1]), "too few rows"),
        (lambda: gpupca.fit_many(X[0, 0]), r"\(..., rows, features\)"),
        (lambda: gpupca.fit_many([X[0], X[1, :3]]), "ragged"),
        (lambda: gpupca.fit_many(X, sample_weight=np.ones(5)), r"needs \(4, 5\)"),
        (lambda: models.transform(X[:3]), r"\(4, rows, columns\)"),
        (lambda: models.transform(X[..., :2]), "3"),
        (lambda: models.transform(spoilt), r"index \[2\]: X contains infinity, first at row 1"),
        (lambda: gpupca.fit(X), r"X.reshape\(-1, 3\).*fit_many"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="one NumPy"):
        gpupca.fit_many(scipy.sparse.eye_array(3))


@pytest.mark.parametrize("shape", [(2, 3), (), (0,)])
def test_files_and_pickles_hold_everything(xp, shape, tmp_path):
    X = xp.asarray(stack(*shape, 9, 4, kappa=1e9))
    models = gpupca.fit_many(X, 3, scale=True, whiten=True)
    models.save(tmp_path / "many")
    device = "cpu" if xp is np else "cuda"
    for copy in gpupca.load(tmp_path / "many", device), pickle.loads(pickle.dumps(models)):
        assert type(copy.components) is xp.ndarray
        assert_same(copy, models)
        assert_array_equal(to_host(copy.transform(X)), to_host(models.transform(X)))
        for index in np.ndindex(shape):
            assert str(copy[index].report) == str(models[index].report)


def test_a_pickle_names_only_the_public_class_and_has_a_version():
    models = gpupca.fit_many(stack(2, 5, 3))
    named = [text for op, text, _ in pickletools.genops(pickle.dumps(models, 2)) if op.code == "c"]
    assert [name for name in named if "gpupca" in name] == ["gpupca Models"]
    with pytest.raises(ValueError, match="Upgrade gpupca"):
        models.__setstate__(models.__getstate__() | {"state_version": 99})


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("components", lambda a: a * [[[1]], [[2]]], "orthonormal"),
        ("singular_values", lambda a: a[:, ::-1], "out of order"),
        ("degrees_of_freedom", lambda a: a * [1, 0], "not positive"),
        ("mean_high", lambda a: a[:1], "shape"),
        ("route", lambda a: a + 9, "route"),
        ("version", lambda a: a + 1, "Upgrade"),
    ],
)
def test_a_damaged_file_is_refused(name, change, message, tmp_path):
    gpupca.fit_many(stack(2, 9, 3)).save(path := tmp_path / "many.npz")
    with np.load(path) as saved:
        arrays = dict(saved)
    np.savez(path, **arrays | {name: change(arrays[name])})
    with pytest.raises(ValueError, match=message):
        gpupca.load(path)


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_results_are_in_the_library_of_the_data(library):
    module, X = pytest.importorskip(library), stack(3, 9, 4, dtype="f4")
    given = module.asarray(X)
    models = gpupca.fit_many(given, 2, sample_weight=module.ones((3, 9)))
    scores = models.transform(given)
    results = scores, models.inverse_transform(scores), models.mean, models[1].components
    assert {type(result) for result in results} == {type(given)}
    assert_same(models, gpupca.fit_many(X, 2))


def test_gradients_pass_through():
    torch = pytest.importorskip("torch")
    X = torch.tensor(stack(2, 5, 3), requires_grad=True)
    models = gpupca.fit_many(X, 2, whiten=True)
    assert torch.autograd.gradcheck(lambda X: models.inverse_transform(models.transform(X)), X)
    assert_allclose(models.transform(X).detach(), models.transform(X.detach()))


def test_jax_traces_the_maps_and_keeps_a_large_mean():
    jax = pytest.importorskip("jax")
    X = stack(2, 5, 3, dtype="f4") + 1000
    models = gpupca.fit_many(X, 2)
    assert_allclose(jax.jit(models.transform)(X), models.transform(X), atol=1e-6)
    assert_allclose(
        jax.jit(models.inverse_transform)(X[..., :2]), models.inverse_transform(X[..., :2]), 1e-6
    )


@pytest.mark.parametrize("shape", [(60_000, 16, 3), (3000, 8, 120)])
def test_extra_memory_is_under_a_quarter_of_the_input(shape, monkeypatch):
    monkeypatch.setattr(
        "gpupca.backends.cpu.stacks.routines._LEAST_ROOM", 0
    )  # so this counts as large
    X = np.random.default_rng(0).standard_normal(shape)
    X[:, :, 0] = X[:, :, 1]
    gpupca.fit_many(X[:2], 3)
    tracemalloc.start()
    models = gpupca.fit_many(X, 3)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(models) == len(X)
    assert peak - kept < X.nbytes / 4


@pytest.mark.parametrize("kappa", [3, 1e12])
@pytest.mark.parametrize("shape", [(16, 3), (30, 9), (50, 33), (5, 12)])
def test_gpu_calls_do_not_grow_with_the_number_of_matrices(cupy, emulator, shape, kappa):
    def calls(count):
        X = cupy.asarray(np.repeat(stack(1, *shape, kappa=kappa), count, axis=0))
        counts = counted(emulator, gpupca.fit_many, X)
        return counts.kernels, counts.library_calls, counts.synchronisations, counts.downloaded

    assert calls(2) == calls(7)


@pytest.mark.parametrize(("n", "launches"), [(3, 1), (9, 2)])
def test_a_gpu_reads_the_data_once_and_transform_does_not_wait(cupy, emulator, n, launches):
    X = cupy.asarray(stack(4, 400, n, dtype="f4"))
    assert len(counted(emulator, gpupca.fit_many, X).kernels) == launches
    moved = per_byte(emulator, lambda x: gpupca.fit_many(x.swapaxes(0, 1)), X.swapaxes(0, 1))
    assert moved == [1, 0, 0, 0]
    models = gpupca.fit_many(X, whiten=True)
    for method in models.transform, models.inverse_transform:
        counts = counted(emulator, method, X)
        assert (counts.synchronisations, counts.downloaded, counts.uploaded) == (0, 0, 0)


def test_results_go_to_the_data_wherever_they_were_computed(cupy):
    X = stack(40, 9, 4)
    expected = gpupca.fit_many(X)
    with cupy.cuda.Stream(non_blocking=True):
        for given, device in (X, "cuda"), (cupy.asarray(X), "cpu"):
            models = gpupca.fit_many(given, device=device)
            assert type(models.components) is type(given)
            assert_same(models, expected, atol=1e-12)
            assert_allclose(models.transform(X), to_host(models.transform(cupy.asarray(X))))
