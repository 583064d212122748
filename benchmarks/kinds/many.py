"""A separate fit of each matrix in a stack that is already on the device."""

import importlib
from functools import partial

import numpy as np

import gpupca
from benchmarks import problems, reference
from benchmarks.contenders import FLOOR, OURS, PEER, Contender, library_array


def build(workload):
    """The reference has a column for each matrix, so that it is scored as one fit's is."""
    xp, (count, m, n) = problems.array_module(workload), workload.shape
    X, grams = problems.dense(xp, workload, count * m, n).reshape(count, m, n), []
    for matrices in reference.row_ranges(xp, count, m * n, least=1):
        block = X[matrices].astype(np.float64)
        block -= block.mean(axis=1, keepdims=True)
        grams.append(reference.host(block.swapaxes(1, 2) @ block))
    variances = np.linalg.eigvalsh(np.concatenate(grams))
    return problems.Problem(workload, X, np.sqrt(variances.T[::-1][: workload.components]))


def contenders(workload):
    field = [Contender("gpupca", OURS, ours), Contender("X.max()", FLOOR, lambda p: p.X.max)]
    for library in "numpy" if workload.device == "cpu" else "cupy", "torch":
        for precision in sorted({workload.dtype, "float64"}):
            prepare = partial(stacked_eigh, library, precision)
            field.append(
                Contender(f"{library} eigh, {precision}", PEER, prepare, library, slow=True)
            )
        svd = partial(stacked_svd, library)
        field.append(Contender(f"{library}.linalg.svd", PEER, svd, library, slow=True))
    return field


def ours(problem):
    def run():
        models = gpupca.fit_many(problem.X, problem.workload.k)
        _components = models.components
        return models.singular_values.T

    return run


def stacked_eigh(library, precision, problem):
    """Centre a copy, multiply each matrix by itself and find every eigenpair."""
    xp, X = _placed(library, problem)
    # cuSOLVER's batched eigensolvers refuse a million matrices at once.
    most = len(X) if problem.workload.device == "cpu" else 2**14

    def run():
        if precision == problem.workload.dtype:
            centred = X - X.mean(1)[:, None]
        else:
            centred = xp.asarray(X, dtype=getattr(xp, precision))
            centred -= centred.mean(1)[:, None]
        grams = centred.swapaxes(1, 2) @ centred
        pairs = [xp.linalg.eigh(grams[first : first + most]) for first in range(0, len(X), most)]
        variances = xp.concatenate([values for values, _ in pairs])
        return xp.flipud(variances.T.clip(0, None) ** 0.5)

    return run


def stacked_svd(library, problem):
    xp, X = _placed(library, problem)
    return lambda: xp.linalg.svd(X - X.mean(1)[:, None], full_matrices=False)[1].T


def _placed(library, problem):
    X = problem.X
    if library != "numpy":
        X = library_array(library, X, problem.workload.device)
    return importlib.import_module(library), X
