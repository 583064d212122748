"""Scores from a fitted model. A timed call returns (scores, mean, components)."""

from functools import partial

import gpupca
from benchmarks import problems, reference
from benchmarks.contenders import FLOOR, OURS, PEER, Contender, library_array
from benchmarks.workloads import DEFAULT

TRAINING_ROWS = 5000


class Transform:
    def __init__(self, workload):
        m, n = workload.shape
        rows = problems.dense(problems.array_module(workload), workload, max(m, TRAINING_ROWS), n)
        self.workload, self.X, self.training = workload, rows[:m], rows[:TRAINING_ROWS]

    def score(self, answer):
        return reference.score_transform(self.X, *answer)


build = Transform


def contenders(workload):
    common = [
        Contender("gpupca", OURS, model_transform),
        Contender("gpupca.PCA", OURS, estimator_transform),
        Contender("X @ W", FLOOR, bare_product),
    ]
    if workload.device == "cpu":
        return [*common, Contender(DEFAULT, PEER, scikit_learn_transform)]
    return common + [
        Contender(f"{library} (X - mean) @ W", PEER, partial(centred_product, library), library)
        for library in ("torch", "cupy")
    ]


def trained(problem):
    return gpupca.fit(problem.training, problem.workload.k)


def model_transform(problem):
    model, X = trained(problem), problem.X
    mean, components = model.mean, model.components
    return lambda: (model.transform(X), mean, components)


def fitted_transform(pca, problem):
    X, mean, components = problem.X, pca.fit(problem.training).mean_, pca.components_
    return lambda: (pca.transform(X), mean, components)


def estimator_transform(problem):
    return fitted_transform(gpupca.PCA(problem.workload.k), problem)


def scikit_learn_transform(problem):
    from sklearn.decomposition import PCA

    return fitted_transform(PCA(problem.workload.k), problem)


def centred_product(library, problem):
    model = trained(problem)
    X, mean, components = (
        library_array(library, array, problem.workload.device)
        for array in (problem.X, model.mean.copy(), model.components.copy())
    )
    return lambda: ((X - mean) @ components.T, mean, components)


def bare_product(problem):
    X, weights = problem.X, trained(problem).components.T.copy()
    return lambda: X @ weights
