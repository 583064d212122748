"""Borrow torch and JAX arrays as NumPy or CuPy arrays and hand results back, without copying."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numpy as np

from .base import Array, is_instance

F = TypeVar("F", bound=Callable[..., Any])
_DLPACK_ROCM = 10
_UNCOMPILED: dict[object, object] = {}


@contextmanager
def unrecorded() -> Iterator[None]:
    """Suspend every torch mode that would trace, wrap or fake the work."""
    import torch
    from torch.utils._python_dispatch import _disable_current_modes

    tracer = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)
    try:
        with _disable_current_modes(), torch._C._DisableFuncTorch(), torch.inference_mode(False):
            yield
    finally:
        torch._C._set_tracing_state(tracer)


def uncompiled(function: F) -> F:
    """`function`, as a break in the graph if torch.compile is at work. Pass no bound method."""
    if "torch._dynamo" not in sys.modules:
        return function
    if function not in _UNCOMPILED:  # wrapping takes longer than a short update
        _UNCOMPILED[function] = sys.modules["torch"].compiler.disable(function)
    return cast(F, _UNCOMPILED[function])


def unwrap(value: Any) -> tuple[Array, str]:
    """A NumPy or CuPy view of `value`, and the library that results should come back in."""
    if isinstance(value, np.ndarray):
        return value, "numpy"
    if is_instance(value, "cupy", "ndarray"):
        return value, "cupy"
    if is_instance(value, "torch", "Tensor"):
        return _from_torch(value), "torch"
    if is_instance(value, "jax", "Array"):
        on_gpu = any(device.platform == "gpu" for device in value.devices())
        # XLA reuses a freed buffer in the order of its own stream, which does not wait for ours.
        return _borrow_from_gpu(value, wait=True) if on_gpu else np.asarray(value), "jax"
    return np.asanyarray(value), "numpy"  # `__array__` may give a masked array


def writable_view(value: Any) -> Array | None:
    """`unwrap`, or None if writing to the result would fail, be lost, or change a JAX array."""
    if isinstance(value, np.ndarray):
        return np.asarray(value) if value.flags.writeable else None
    array, library = unwrap(value)
    return array if library in ("cupy", "torch") else None


def wrap(array: Array, library: str) -> Any:
    """A NumPy or CuPy array as an array of `library`, on the same device."""
    if library == "torch":
        import torch

        return torch.from_dlpack(array)
    if library == "jax":
        import jax.numpy as jnp

        return jnp.from_dlpack(array)
    return array


def _from_torch(tensor: Any) -> Array:
    import torch

    if tensor.device.type not in ("cpu", "cuda") or tensor.layout != torch.strided:
        raise TypeError(
            f"A {tensor.layout} tensor on {tensor.device} is not supported. "
            "Pass a dense tensor on the CPU or a CUDA device, or a SciPy sparse array."
        )
    if tensor.is_quantized or (tensor.is_floating_point() and tensor.element_size() < 2):
        raise TypeError(f"{tensor.dtype} is not supported. Convert it to half precision or wider.")
    if torch._C._functorch.is_gradtrackingtensor(tensor):  # a fit inside `torch.func.grad`
        with unrecorded():
            return _from_torch(torch._C._functorch.get_unwrapped(tensor))
    tensor = tensor.detach().resolve_conj().resolve_neg()
    borrow = _borrow_from_gpu if tensor.is_cuda else np.from_dlpack
    if tensor.dtype != torch.bfloat16:
        return borrow(tensor)
    import ml_dtypes

    return borrow(tensor.view(torch.int16)).view(ml_dtypes.bfloat16)


def _borrow_from_gpu(value: Any, wait: bool = False) -> Array:
    from .cuda.discovery import cuda_backend

    kind, index = value.__dlpack_device__()
    if kind == _DLPACK_ROCM:  # which torch calls "cuda" too
        raise TypeError("An array on an AMD GPU (ROCm) is not supported. Move it to the CPU first.")
    return cuda_backend(int(index)).borrow(value, wait)
