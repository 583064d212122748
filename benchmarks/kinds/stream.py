"""A dense matrix that arrives in batches."""

import importlib
from functools import partial

import gpupca
from benchmarks import problems
from benchmarks.contenders import OURS, PEER, Contender, floors

build = problems.dense_problem


def contenders(workload):
    incremental = partial(partial_fit, "sklearn.decomposition", "IncrementalPCA")
    return [
        Contender("gpupca", OURS, fit_batches),
        Contender("gpupca.PCA", OURS, partial(partial_fit, "gpupca", "PCA")),
        Contender("IncrementalPCA", PEER, incremental),
        *floors(workload),
    ]


def fit_batches(problem):
    pieces, k = batches(problem), problem.workload.k
    return lambda: gpupca.fit(iter(pieces), k, progress=False).singular_values


def partial_fit(module, name, problem):
    estimator_class, pieces = getattr(importlib.import_module(module), name), batches(problem)

    def run():
        pca = estimator_class(problem.workload.k)
        for piece in pieces:
            pca.partial_fit(piece)
        return pca.singular_values_

    return run


def batches(problem):
    X, size = problem.X, problem.workload.batch
    return [X[start : start + size] for start in range(0, len(X), size)]
