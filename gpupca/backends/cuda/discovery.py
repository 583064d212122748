"""Find a GPU, or say why there is none. CuPy is imported only from here on."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .backend import CudaBackend


def has_gpu() -> bool:
    # Importing CuPy takes a second, which a machine with no driver need not spend.
    return ("cupy" in sys.modules or _has_driver()) and not (why_no_gpu() or _why_unusable(None))


@cache
def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def why_no_gpu() -> str | None:
    try:
        import cupy
    except ImportError as error:
        return f"CuPy cannot be imported ({error}). Install gpupca's cuda12 or cuda13 extra"
    try:
        found = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        return f"CUDA reports {error}. Check the driver with nvidia-smi"
    return None if found else "CUDA finds no device. Check CUDA_VISIBLE_DEVICES"


def _why_unusable(index: int | None) -> str | None:
    import cupy

    if cupy.cuda.runtime.is_hip:
        return "this CuPy is built for ROCm, and the kernels are CUDA's. Use an NVIDIA card"
    capability = int(cupy.cuda.Device(index).compute_capability)
    if capability < 75 and cupy.cuda.runtime.runtimeGetVersion() >= 13_000:
        return (
            f"CUDA 13 cannot compile for compute capability {capability / 10}. Uninstall "
            "cupy-cuda13x and install gpupca's cuda12 extra, which works with newer drivers too"
        )
    return None


def cuda_backend(index: int | None) -> CudaBackend:
    """The backend of GPU `index`, or of CuPy's current one."""
    if index is None:
        _refuse(why_no_gpu())
        import cupy

        index = cupy.cuda.runtime.getDevice()
    return _numbered(index)


@cache
def _numbered(index: int) -> CudaBackend:
    _refuse(why_no_gpu())
    import cupy

    from .backend import CudaBackend

    if index >= (count := cupy.cuda.runtime.getDeviceCount()):
        raise ValueError(f"There is no cuda:{index}. Choose from cuda:0 to cuda:{count - 1}.")
    _refuse(_why_unusable(index))
    return CudaBackend(index)


def _refuse(reason: str | None) -> None:
    if reason:
        raise RuntimeError(f"No GPU is available: {reason}, or use device='auto' or 'cpu'.")
