"""torch and JAX arrays go in and come out, on the CPU and on a real GPU."""

import os
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_meets_contract, with_decay

import gpupca
from gpupca.backends import to_host
from gpupca.backends.libraries import unwrap, wrap

# Otherwise JAX takes three quarters of the GPU's memory when it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

X = (with_decay(np.random.default_rng(0), 600, 12, 1) + 1).astype(np.float32)
DEVICES = ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture(params=DEVICES)
def tensor(request, torch):
    if request.param != "cpu" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    return torch.tensor(X, device=request.param)


@pytest.fixture(params=DEVICES)
def jax_array(request, jax):
    if request.param != "cpu" and jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    return jax.device_put(X, jax.devices("cpu" if request.param == "cpu" else "gpu")[0])


def results(model, rows):
    scores = model.transform(rows)
    return [
        *(model.components, model.mean, model.report.error_estimate, *model.affine()),
        *(scores, model.inverse_transform(scores), model.transform(rows[0])),
        *(model.hotelling_t2(rows), model.reconstruction_error(rows[0])),
    ]


def assert_right(model, rows, stored):
    """`stored` is `rows` as a NumPy array, by the framework's own conversion."""
    assert_meets_contract(model, stored)
    exact = (stored - stored.mean(axis=0, dtype=float)) @ to_host(model.components).T
    assert_allclose(to_host(model.transform(rows)), exact, atol=1e-5)


def address(array):
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "int32", "bool"])
@pytest.mark.parametrize("strided", [False, True])
def test_torch_in_torch_out(torch, tensor, dtype, strided):
    rows = (tensor > 1 if dtype == "bool" else 3 * tensor).to(getattr(torch, dtype))
    rows = rows.T.contiguous().T[1::2, 1:] if strided else rows
    assert address(unwrap(rows)[0]) == rows.data_ptr()
    model = gpupca.fit(rows, 4)
    assert model.report.device == str(tensor.device)
    assert_right(model, rows, rows.cpu().double().numpy())
    result = torch.float32 if dtype in ("float32", "float16", "bfloat16") else torch.float64
    for found in results(model, rows):
        assert (type(found), found.device, found.dtype) == (torch.Tensor, rows.device, result)


def test_torch_results_are_not_copied(tensor):
    assert wrap(unwrap(tensor)[0], "torch").data_ptr() == tensor.data_ptr()


def test_a_fit_is_a_constant_and_scores_are_not(torch, tensor):
    rows, weights = torch.nn.Parameter(tensor), torch.ones_like(tensor[:, 0], requires_grad=True)
    model = gpupca.fit(rows, 4, sample_weight=weights.bfloat16())
    assert_right(model, rows * 1, X)
    assert [found.requires_grad for found in results(model, rows)] == [False] * 5 + [True] * 5
    with torch.no_grad():
        assert not model.transform(rows).requires_grad


def test_masked_tensors(torch):
    rows = torch.tensor(X)
    with pytest.warns(UserWarning, match="prototype"):
        masked = torch.masked.masked_tensor(rows, rows != rows[3, 2])
    with warnings.catch_warnings(action="ignore"):
        for call in gpupca.fit, gpupca.fit(X).transform:
            with pytest.raises(ValueError, match=r"masked entries, first at \(3, 2\)"):
                call(masked)


def test_torch_tokens_out_and_streams_of_batches(torch, tensor):
    model = gpupca.fit(iter(tensor.split(250)), 4)
    assert model.components.device == tensor.device
    assert_right(model, tensor, X)
    tokens, out = tensor.reshape(20, 30, 12).transpose(0, 1), tensor.new_empty((30, 20, 4))
    assert model.transform(tokens, out=out) is out
    assert torch.allclose(out.transpose(0, 1).reshape(600, 4), model.transform(tensor), atol=1e-5)


def test_affine_fills_a_linear_layer(torch, tensor):
    model = gpupca.fit(tensor, 4, whiten=True)
    W, b = model.affine()
    scores = torch.nn.functional.linear(tensor.double(), W.T.double(), b.double())
    assert torch.allclose(scores.float(), model.transform(tensor), atol=1e-4)


def test_a_torch_model_moves_and_saves(torch, tensor, tmp_path):
    model = gpupca.fit(tensor, 4, device=tensor.device)
    assert model.to("cpu").components.device.type == "cpu"
    assert type(model.transform(X)) is np.ndarray
    model.save(tmp_path / "model")
    assert torch.equal(gpupca.load(tmp_path / "model").transform(tensor), model.transform(tensor))


def test_the_estimator_keeps_tensors(torch, tensor):
    pca = gpupca.PCA(4)
    for found in pca.fit_transform(tensor.bfloat16()), pca.components_, pca.get_precision():
        assert (found.device, found.dtype) == (tensor.device, torch.float32)
    assert pca.fit(tensor).score(tensor) == pytest.approx(gpupca.PCA(4).fit(X).score(X), rel=1e-4)


def test_tensors_that_cannot_be_read(torch):
    rows = torch.tensor(X)
    for bad in rows.to("meta"), rows.to(torch.float8_e4m3fn):
        with pytest.raises(TypeError, match="not supported"):
            gpupca.fit(bad)
    with pytest.raises(ValueError, match="Complex data"):
        gpupca.fit(rows.cfloat().conj())


@pytest.mark.gpu
@pytest.mark.parametrize("into", [False, True])
def test_work_on_a_torch_side_stream_is_ordered(torch, into):
    if not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    model, source = gpupca.fit(X, 4), torch.tensor(X, device="cuda").repeat(2000, 1)
    expected, rows = model.transform(source), torch.zeros_like(source)
    out = torch.zeros_like(expected) if into else None
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # so that an unordered read finds the zeros
        rows.copy_(source)
        scores = model.transform(rows, out=out).clone()
    torch.cuda.synchronize()
    assert torch.equal(scores, expected)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_jax_in_jax_out(jax, jax_array, dtype):
    rows = jax_array.astype(dtype)
    assert address(unwrap(rows)[0]) == rows.unsafe_buffer_pointer()
    model = gpupca.fit(rows, 4)
    assert (model.report.device == "cpu") == (rows.device.platform == "cpu")
    assert_right(model, rows, np.asarray(rows).astype(float))
    for found in results(model, rows):
        assert isinstance(found, jax.Array)
        assert (found.device, found.dtype) == (rows.device, np.float32)


def test_jax_has_float64_results_only_if_it_allows_them(jax, jax_array):
    counts = (10 * jax_array).astype("int32")
    narrow = gpupca.fit(counts, 4).transform(counts)
    jax.config.update("jax_enable_x64", True)
    try:
        wide = np.asarray(gpupca.fit(counts, 4).transform(counts))
    finally:
        jax.config.update("jax_enable_x64", False)
    assert wide.dtype == np.float64
    assert_array_equal(np.asarray(narrow), wide.astype(np.float32), strict=True)


def test_reading_a_rounded_jax_attribute_is_not_an_edit(jax_array):
    pca = gpupca.PCA(4).fit((10 * jax_array).astype("int32"))
    before = pca.transform(X)
    assert pca.components_.dtype == np.float32
    assert_array_equal(pca.transform(X), before)


def test_a_jax_array_is_never_written_to(jax_array):
    with pytest.raises(ValueError, match="out must be a writable"):
        gpupca.fit(X).transform(jax_array, out=jax_array + 1)
