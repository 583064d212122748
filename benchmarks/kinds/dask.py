"""A Dask array whose chunks are already in memory."""

import dataclasses
from functools import partial

from benchmarks import problems
from benchmarks.contenders import OURS, PEER, Contender, fit, floors

build = problems.dense_problem


def contenders(workload):
    peers = [
        Contender(f"dask-ml {solver}", PEER, partial(dask_ml, solver), "dask_ml")
        for solver in ("full", "randomized")
    ]
    return [Contender("gpupca", OURS, fit_chunks, "dask"), *peers, *floors(workload)]


def fit_chunks(problem):
    return fit(dataclasses.replace(problem, X=chunked(problem)))


def dask_ml(solver, problem):
    from dask_ml.decomposition import PCA

    X, k = chunked(problem), problem.workload.k
    return lambda: PCA(k, svd_solver=solver, random_state=0).fit(X).singular_values_


def chunked(problem):
    import dask.array

    return dask.array.from_array(problem.X, (problem.workload.batch, -1), name=False).persist()
