"""The CUDA backend beside other libraries, on old cards and past cuSOLVER's sizes."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from emulator.hardware import MEMORY_BYTES
from reference import assert_meets_contract, with_condition

import gpupca
from gpupca.backends import backend_named, libraries

X = with_condition(np.random.default_rng(0), 300, 40, 3).astype(np.float32)


class JaxArray:
    """The little of `jax.Array` that is used to borrow one from a GPU."""

    def __init__(self, resident, dlpack_kind=2):
        self.resident, self.__dlpack_device__ = resident, lambda: (dlpack_kind, 0)

    def __array__(self, dtype=None, copy=None):
        raise AssertionError("It was copied to the host.")

    def devices(self):
        return [SimpleNamespace(platform="gpu")]


@pytest.fixture
def jax(emulator, monkeypatch):
    numpy = SimpleNamespace(from_dlpack=lambda array: array)
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(Array=JaxArray, numpy=numpy))
    monkeypatch.setitem(sys.modules, "jax.numpy", numpy)


@pytest.mark.parametrize("method", ["transform", "inverse_transform", "hotelling_t2", "update"])
@pytest.mark.parametrize("shape", [(300, 40), (3, 100, 40)])
def test_jax_may_reuse_an_input_once_the_call_returns(cupy, jax, method, shape):
    owner = gpupca.Accumulator() if method == "update" else gpupca.fit(X)
    buffer = cupy.asarray(X if method == "update" else X.reshape(shape))
    getattr(owner, method)(JaxArray(buffer))
    with cupy.cuda.Stream(non_blocking=True):
        buffer[...] = 0  # the emulator raises RaceError if it may still be read


def test_an_array_on_an_amd_card_is_refused(jax):
    with pytest.raises(TypeError, match=r"ROCm.*CPU"):
        libraries.unwrap(JaxArray(None, dlpack_kind=10))


@pytest.mark.parametrize(("foreign", "kept"), [(0, 2**28), (MEMORY_BYTES - 2**30, 0)])
def test_idle_memory_goes_back_to_a_framework_that_is_short(cupy, emulator, jax, foreign, kept):
    emulator.foreign, emulator.idle = foreign, 2**28
    gpupca.fit(cupy.asarray(X), 2)
    assert emulator.idle == 2**28
    gpupca.fit(JaxArray(cupy.asarray(X)), 2)
    assert emulator.idle == kept


def test_a_card_that_jax_has_filled_gives_an_error_with_the_remedy(cupy, emulator, jax):
    resident = cupy.asarray(X)
    emulator.foreign = MEMORY_BYTES - emulator.used[0] - 100
    with pytest.raises(MemoryError, match=r"cuda:0 has too little.*PREALLOCATE=false"):
        gpupca.fit(resident)
    with pytest.raises(MemoryError, match=r"needs 1\.0 GB.*0\.0 GB free.*PREALLOCATE=false"):
        backend_named("cuda").require(1e9, "This", "")


@pytest.fixture
def torch_cache(emulator, monkeypatch):
    """torch holds `emulator.foreign` bytes, and uses one GiB of them."""
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        memory_reserved=lambda device: emulator.foreign,
        memory_allocated=lambda device: 2**30,
        empty_cache=lambda: setattr(emulator, "foreign", 2**30),
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))


def test_torchs_idle_cache_is_emptied_only_when_it_is_needed(emulator, torch_cache):
    backend, emulator.foreign = backend_named("cuda"), 7 * 2**30
    assert backend.free_bytes() == MEMORY_BYTES - 2**30 - emulator.used[0]
    backend.require(2**29, "This", "")
    assert emulator.foreign == 7 * 2**30
    backend.require(2**32, "This", "")
    assert emulator.foreign == 2**30


@pytest.mark.parametrize(("left", "is_emptied"), [(2**16, True), (2**28, False)])
def test_stacks_plan_only_on_memory_that_cupy_can_have(
    cupy, emulator, torch_cache, left, is_emptied
):
    stack = cupy.asarray(X.reshape(-1, 10, 3)[:200])
    emulator.foreign = held = MEMORY_BYTES - emulator.used[0] - left
    models = gpupca.fit_many(stack)
    assert emulator.foreign == (2**30 if is_emptied else held)
    emulator.foreign = held = MEMORY_BYTES - emulator.used[0] - left
    models.transform(stack)
    assert emulator.foreign == (2**30 if is_emptied else held)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda a: a.astype(">f4")[::-1]])
def test_a_stack_from_the_host_is_never_pinned_whole(emulator, monkeypatch, layout):
    stack = layout(X.reshape(-1, 100, 3))
    expected = gpupca.fit_many(stack, device="cuda").components
    monkeypatch.setattr("gpupca.backends.cuda.staging.TILE_BYTES", 5000)
    counts = emulator.count()
    np.testing.assert_array_equal(gpupca.fit_many(stack, device="cuda").components, expected)
    assert counts.pinned <= 5000 < stack.nbytes <= counts.uploaded


def test_another_allocator_is_asked_what_its_pool_has(emulator):
    def allocate(size):
        if size > 2e9:
            raise MemoryError("std::bad_alloc")

    emulator.foreign, emulator.allocator = MEMORY_BYTES - 2**20, allocate
    backend_named("cuda").require(1e9, "This", "")
    with pytest.raises(MemoryError, match=r"This needs 3\.0 GB"):
        backend_named("cuda").require(3e9, "This", "")


@pytest.mark.parametrize("solver", ["auto", "full"])
@pytest.mark.parametrize("shape", [(300, 140), (140, 300)])
def test_matrices_too_large_for_cusolver_go_to_lapack(cupy, emulator, monkeypatch, solver, shape):
    routines = "eigh", "svd", "qr", "cholesky"
    monkeypatch.setattr("gpupca.backends.cuda.backend.MOST_VALUES", dict.fromkeys(routines, 100))
    for routine in routines:
        monkeypatch.setattr(cupy.linalg, routine, None)
    emulator.cuda_version = 12_090
    rows = with_condition(np.random.default_rng(0), *shape, 1e8 if solver == "auto" else 10)
    assert_meets_contract(gpupca.fit(cupy.asarray(rows), 100, svd_solver=solver), rows)


def test_a_v100_needs_cuda_12(emulator):
    emulator.capability = 70
    with pytest.raises(RuntimeError, match=r"capability 7\.0.*cuda12 extra"):
        gpupca.fit(X, device="cuda")
    assert gpupca.fit(X, device="auto").report.device == "cpu"
    emulator.cuda_version = 12_090
    assert gpupca.fit(X, device="auto").report.device == "cuda:0"


@pytest.mark.parametrize(
    ("banner", "capability", "extras"),
    [
        ("Driver Version: 550.54   CUDA Version: 12.4", "8.0", "cli,cuda12"),
        ("Driver Version: 580.65   CUDA Version: 13.0", "12.0", "cli,cuda13"),
        ("Driver Version: 580.65   CUDA Version: 13.0", "7.0", "cli,cuda12"),
        ("KMD Version: 610.47   CUDA UMD Version: 13.3", "7.5", "cli,cuda13"),
        ("NVIDIA-SMI has failed", "", "cli"),
    ],
)
def test_make_demo_installs_the_cupy_for_the_card(tmp_path, banner, capability, extras):
    smi = tmp_path / "nvidia-smi"
    smi.write_text(f'#!/bin/sh\n[ $# = 0 ] && echo "| {banner} |" || echo "{capability}"\n')
    smi.chmod(0o755)
    commands = subprocess.check_output(
        ["make", "--dry-run", "demo", f"VENV={tmp_path}/venv"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        text=True,
    )
    assert f'".[{extras}]"' in commands
