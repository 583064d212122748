"""What a contender is, and the pieces that several kinds of workload share.

A contender's `prepare(problem)` does the untimed setup and returns the call to time. That call
returns what the problem's `score` takes: for a fit, the singular values.
"""

import importlib.util
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import gpupca

# Roles: gpupca with default options, gpupca with a solver forced, another library, a lower bound.
OURS, SOLVER, PEER, FLOOR = "gpupca", "solver", "peer", "floor"


@dataclass(frozen=True)
class Contender:
    name: str
    role: str
    prepare: Callable
    needs: str | None = None  # a module that may be missing
    excuse: str | None = None  # why it is not run on this workload
    slow: bool = False  # may hang or bring down the CUDA context, so it runs after all the rest

    @property
    def id(self):
        return re.sub(r"\W+", "_", self.name).strip("_").lower()

    @property
    def missing(self):
        return self.needs is not None and importlib.util.find_spec(self.needs) is None


def fit(problem, **options):
    call = partial(gpupca.fit, problem.X, problem.workload.k, progress=False, **options)
    return lambda: call().singular_values


def floors(workload):
    read = Contender("X.max()", FLOOR, lambda problem: problem.X.max)
    if workload.shape[0] < 5 * workload.shape[1]:
        return [read]
    return [read, Contender("X.T @ X", FLOOR, lambda problem: lambda: problem.X.T @ problem.X)]


def library_array(library, X, device):
    """X as a torch or CuPy array: a view, unless it must first be copied to the GPU."""
    module = importlib.import_module(library)
    return module.asarray(X) if library == "cupy" else module.from_dlpack(X).to(device)
