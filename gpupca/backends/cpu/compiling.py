"""How our loops are compiled. Importing this loads Numba."""

from typing import Any

from numba import njit


def compiled(function: Any, **options: Any) -> Any:
    """Free of the interpreter's lock, and cached on disk."""
    try:
        return njit(function, nogil=True, error_model="numpy", cache=True, **options)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written to
        return njit(function, nogil=True, error_model="numpy", **options)


def reassociated(function: Any) -> Any:
    """Its sums may be taken in any order, so that LLVM vectorises them."""
    return compiled(function, fastmath={"reassoc", "contract"})


def inlined(function: Any) -> Any:
    return njit(function, error_model="numpy", inline="always")
