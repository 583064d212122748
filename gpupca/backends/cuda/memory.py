"""Share the current card's memory with other libraries, each of which keeps what it has freed."""

import sys
from typing import Any

import cupy

# Beside a framework, CuPy's pool may keep this much idle, or this share of what the card has left.
_IDLE_BYTES, _IDLE_SHARE = 2**26, 1 / 16


def free_bytes(with_torch: bool = True) -> int:
    """What the card has left, with what lies idle in CuPy's pool and perhaps torch's cache."""
    free, device = cupy.cuda.Device().mem_info[0], cupy.cuda.Device().id
    if with_torch and (torch := _torch_on_gpu()):
        free += torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    if pool := _pool():
        free += pool.free_bytes()
        if limit := pool.get_limit():
            free = min(free, limit - pool.used_bytes())
    return int(free)


def usable_bytes(wanted: int) -> int:
    """What CuPy can have at once. torch's cache is emptied only if that is under `wanted`."""
    if (torch := _torch_on_gpu()) and free_bytes(with_torch=False) < wanted:
        torch.cuda.empty_cache()
    return free_bytes(with_torch=False)


def make_room(size: int) -> bool:
    """Whether `size` bytes can be had, if need be by emptying torch's cache."""
    pool = _pool()
    idle = pool.free_bytes() if pool else 0
    if size <= idle:
        return True
    if size <= idle + cupy.cuda.Device().mem_info[0] and not (pool and pool.get_limit()):
        return True
    if torch := _torch_on_gpu():
        torch.cuda.empty_cache()
    try:  # only the allocator knows of RMM's pool, or of managed memory
        cupy.cuda.alloc(size)
    except MemoryError:
        return False
    return True


def give_back() -> None:
    """Leave torch or JAX the memory that we are done with. It waits for the card, so is rare."""
    pool = _pool()
    idle = pool.free_bytes() if pool else 0
    if idle > _IDLE_BYTES and idle > _IDLE_SHARE * cupy.cuda.Device().mem_info[0]:
        pool.free_all_blocks()


def hint() -> str:
    """Who else may hold the card's memory, for the end of an error message."""
    if "jax" in sys.modules:
        return " JAX takes 75% of a card unless XLA_PYTHON_CLIENT_PREALLOCATE=false."
    return " torch.cuda.empty_cache() frees what torch holds idle." if _torch_on_gpu() else ""


def _pool() -> Any:
    """CuPy's pool in use, or None under another allocator, such as RMM's after `import cuml`."""
    owner = getattr(cupy.cuda.get_allocator(), "__self__", None)
    return owner if isinstance(owner, cupy.cuda.MemoryPool) else None


def _torch_on_gpu() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None
