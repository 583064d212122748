"""The options of a fit, validated once."""

import math
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from .backends.base import FLOAT32, FLOAT64, DType

Count = int | float | Literal["mle"] | None
Whiten = bool | Literal["zca"]
Solver = Literal["auto", "covariance_eigh", "full", "randomized", "arpack"]
Precision = Literal["auto", "float32", "float64"]
Missing = Literal["error", "mean", "iterative"]

_SOLVERS, MISSING = get_args(Solver), get_args(Missing)
_PRECISIONS = {"auto": None, "float32": FLOAT32, "float64": FLOAT64}


class Options(NamedTuple):
    n_components: int | float | str | None
    center: bool
    scale: bool
    whiten: bool | str
    ddof: float
    svd_solver: str
    precision: DType | None
    tol: float | None
    seed: int
    missing: str


def read_options(
    n_components: Any = None,
    center: Any = True,
    scale: Any = False,
    whiten: Any = False,
    ddof: Any = 1,
    svd_solver: Any = "auto",
    precision: Any = "auto",
    tol: Any = None,
    random_state: Any = None,
    missing: Any = "error",
) -> Options:
    wanted = _n_components(n_components)
    solver = _one_of("svd_solver", svd_solver, _SOLVERS).replace("arpack", "randomized")
    if solver == "randomized" and isinstance(wanted, float | str):
        raise ValueError(
            f"n_components={wanted!r} needs the whole spectrum, which svd_solver={svd_solver!r} "
            "does not compute. Give a count, or use svd_solver='auto'."
        )
    if _one_of("missing", missing, MISSING) == "iterative" and not isinstance(wanted, int):
        raise ValueError(
            f"missing='iterative' fills the gaps from a count of components, not from "
            f"n_components={wanted!r}. Give a count, or use missing='mean'."
        )
    if not (_is_number(ddof) and 0 <= ddof < math.inf):
        raise ValueError(f"ddof must be a number that is not negative, not {ddof!r}.")
    if not (tol is None or (_is_number(tol) and 0 < tol < 1)):
        raise ValueError(f"tol must be None or a relative error between 0 and 1, not {tol!r}.")
    return Options(
        wanted,
        _flag("center", center),
        _flag("scale", scale),
        "zca"
        if isinstance(whiten, str) and whiten == "zca"
        else _flag("whiten", whiten, ", 'zca'"),
        ddof.item() if isinstance(ddof, np.generic) else ddof,
        solver,
        _PRECISIONS[_one_of("precision", precision, _PRECISIONS)],
        None if tol is None else float(tol),
        _seed(random_state),
        missing,
    )


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Real) and not isinstance(value, bool)


def _n_components(value: Any) -> int | float | str | None:
    if value is None or (isinstance(value, str) and value == "mle"):
        return value
    if _is_number(value):
        if isinstance(value, int | Integral) and int(value) >= 1:
            return int(value)
        if 0 < value < 1:
            return float(value)
    raise ValueError(
        f"n_components={value!r} is out of range. Give a whole number from 1 up, a variance "
        "fraction strictly between 0 and 1, 'mle', or None for all."
    )


def _flag(name: str, value: object, others: str = "") -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise ValueError(f"{name} must be True{others} or False, not {value!r}.")


def _one_of(name: str, value: object, allowed: Any) -> str:
    if isinstance(value, str) and value in allowed:
        return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")


def _seed(random_state: Any) -> int:
    if random_state is None:
        return 0
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(8))
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    raise ValueError(
        "random_state must be None, a whole number that is not negative, or a NumPy generator, "
        f"not {random_state!r}."
    )
