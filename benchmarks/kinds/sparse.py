"""One fit of a sparse matrix that is already on the device."""

from pathlib import Path

import numpy as np

from benchmarks import peers, problems, reference
from benchmarks.contenders import OURS, PEER, Contender, fit


def build(workload):
    X, xp = problems.log_counts(*workload.shape), problems.array_module(workload)
    truth = reference.singular_values(xp, X, workload.components)
    if xp is not np:
        from cupyx.scipy.sparse import csr_matrix

        X = csr_matrix(X)
    return problems.Problem(workload, X, truth)


def contenders(workload):
    ours = Contender("gpupca", OURS, fit)
    if workload.device == "cpu":
        return [ours, *peers.cpu_peers(workload, dense=False)]
    return [
        ours,
        Contender("rapids-singlecell", PEER, rapids_singlecell, "rapids_singlecell"),
        Contender("rapids-singlecell's method", PEER, atomic_covariance_route, "cupy"),
    ]


def rapids_singlecell(problem):
    """Its public function also works out the scores, which the other contenders do not."""
    from anndata import AnnData
    from rapids_singlecell.pp import pca

    cells = AnnData(problem.X)

    def run():
        pca(cells, n_comps=problem.workload.k)
        return np.sqrt(reference.host(cells.uns["pca"]["variance"]) * (cells.n_obs - 1))

    return run


def atomic_covariance_route(problem):
    """An uncentred float32 Gram by atomic additions, less the mean, and all of its eigenpairs."""
    import cupy

    X, (m, n) = problem.X, problem.X.shape
    kernel = cupy.RawKernel(Path(__file__).with_name("row_pairs.cu").read_text(), "row_pairs")

    def run():
        upper = cupy.zeros((n, n), np.float32)
        kernel((m,), (128,), (X.indptr, X.indices, X.data, np.int32(n), upper))
        sums = X.T @ cupy.ones(m, np.float32)
        scatter = upper + cupy.triu(upper, 1).T - cupy.outer(sums, sums / m)
        variances, _components = cupy.linalg.eigh(scatter)
        return cupy.flipud(variances.clip(0, None) ** 0.5)

    return run
