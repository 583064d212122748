"""Recognise SciPy's and CuPy's sparse types, and read them onto a backend."""

import sys
from typing import Any

from . import CPU, backend_of
from .base import Backend
from .sparse import SparseMatrix


def is_sparse(X: object) -> bool:
    return _is_from("scipy.sparse", X) or _is_from("cupyx.scipy.sparse", X)


def home_of(X: Any) -> Backend:
    return CPU if _is_from("scipy.sparse", X) else backend_of(X.data)


def read_sparse(X: Any, backend: Backend) -> SparseMatrix:
    """X in tidy compressed rows or columns on `backend`. X itself is left as it was."""
    home = home_of(X)
    with home.active():
        matrix: SparseMatrix = _type_on(home).of(X)
    if backend is home:
        return matrix
    size = matrix.data.nbytes + matrix.indices.nbytes
    backend.require(size, "This sparse matrix", "Leave device=None, or pass batches of rows.")
    with backend.active():
        moved: SparseMatrix = _type_on(backend).moved(matrix)
    return moved


def _is_from(module: str, X: object) -> bool:
    """Imports nothing: a library that is not loaded has made no objects."""
    issparse = getattr(sys.modules.get(module), "issparse", None)
    return issparse is not None and bool(issparse(X))


def _type_on(backend: Backend) -> Any:
    if backend is CPU:
        from .cpu.sparse import HostSparse

        return HostSparse
    from .cuda.sparse import DeviceSparse

    return DeviceSparse
