"""The only layer that knows which device it is on."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .base import Array, Backend, is_instance
from .cpu.backend import CPU
from .cpu.stacks.routines import CpuStacks
from .cuda.discovery import cuda_backend, has_gpu
from .libraries import unwrap
from .stacks import Stacks

__all__ = ["CPU", "Backend"]


def backend_of(array: Array) -> Backend:
    """The backend that holds a NumPy or CuPy array."""
    if isinstance(array, np.ndarray) or not is_instance(array, "cupy", "ndarray"):
        return CPU
    return backend_named(f"cuda:{array.device.id}")


def backend_among(arrays: Iterable[Array]) -> Backend:
    """Where to combine arrays: on the first GPU that holds one, or else the CPU."""
    return next((backend for backend in map(backend_of, arrays) if backend is not CPU), CPU)


def backend_like(example: object) -> Backend:
    """The backend for arrays of this one's type, dense or sparse: CuPy's go to its current GPU."""
    return cuda_backend(None) if type(example).__module__.startswith("cupy") else CPU


def backend_named(device: str | None, home: Backend = CPU) -> Backend:
    """The backend for a `device` option, given where the data lives."""
    if device is None:
        return home
    name = str(device)  # torch.device prints as its name
    if name == "cpu":
        return CPU
    if not re.fullmatch(r"auto|cuda(:\d+)?", name):
        raise ValueError(f"device must be None, 'cpu', 'cuda', 'cuda:N' or 'auto', not {device!r}.")
    if ":" not in name and home is not CPU:
        return home
    if name == "auto" and not has_gpu():
        return CPU
    return cuda_backend(int(name[5:]) if ":" in name else None)


def available_devices() -> list[str]:
    """["cpu"], and "cuda" too if CuPy is installed and finds a GPU."""
    return ["cpu", "cuda"] if has_gpu() else ["cpu"]


def to_host(array: Any) -> NDArray[Any]:
    """An array of any supported library, on any device, as a NumPy array."""
    host: NDArray[Any] = CPU.asarray(unwrap(array)[0])
    return host


def stacks_on(backend: Backend) -> Stacks:
    """A device's routines for stacks of small matrices."""
    if backend is CPU:
        return CpuStacks(backend)
    from .cuda.stacks import CudaStacks

    return CudaStacks(backend)
