"""Other libraries' ways to fit one matrix, and which of them run on a workload."""

import importlib
import os
from functools import partial

import numpy as np

from benchmarks.contenders import PEER, Contender, library_array
from benchmarks.workloads import DEFAULT


def cpu_peers(workload, dense=True):
    excuses = {"covariance_eigh": covariance_excuse(workload)}
    if dense:
        excuses["full"] = svd_excuse(workload)
    if dense and workload.k:
        excuses |= {"randomized": None, "arpack": None}
    peers = [Contender(DEFAULT, PEER, scikit_learn)]
    for solver, excuse in excuses.items():
        prepare = partial(scikit_learn, svd_solver=solver)
        peers.append(Contender(f"scikit-learn {solver}", PEER, prepare, excuse=excuse))
    if workload.dtype == "float32":
        # Widening serves the quickest solver that is exact in exact arithmetic.
        solver = "covariance_eigh" if dense and not excuses["covariance_eigh"] else "arpack"
        prepare = partial(scikit_learn, widen=True, svd_solver=solver)
        peers.append(Contender(f"scikit-learn {solver}, float64", PEER, prepare))
    if dense:
        peers.append(Contender("torch.pca_lowrank", PEER, pca_lowrank, "torch"))
    return peers


def gpu_peers(workload):
    unset = None if os.environ.get("SCIPY_ARRAY_API") == "1" else "needs SCIPY_ARRAY_API=1"
    covariance, svd = covariance_excuse(workload), svd_excuse(workload)
    gram = partial(scikit_learn_on_gpu, svd_solver="covariance_eigh")
    # Randomized SVDs, scikit-learn's default past 1000 features, take QRs as long as the data.
    long = workload.shape[0] >= 10**6
    randomized = long and workload.shape[1] > 1000
    return [
        *covariance_routes(workload),
        *tf32_routes(workload),
        Contender("TorchDR ExactIncrementalPCA", PEER, torchdr, "torchdr", covariance),
        Contender("cuML", PEER, cuml, "cuml", covariance),
        Contender(DEFAULT, PEER, scikit_learn_on_gpu, "torch", unset, slow=randomized),
        Contender("scikit-learn covariance_eigh", PEER, gram, "torch", unset or covariance),
        Contender("torch.pca_lowrank", PEER, pca_lowrank, "torch", slow=long),
        Contender("torch.linalg.svd", PEER, partial(direct_svd, "torch"), "torch", svd, slow=True),
        Contender("cupy.linalg.svd", PEER, partial(direct_svd, "cupy"), "cupy", svd, slow=True),
    ]


def covariance_routes(workload):
    return [
        Contender(
            f"{library} covariance, {precision}",
            PEER,
            partial(covariance_route, library, precision),
            library,
        )
        for library in ("torch", "cupy")
        for precision in sorted({workload.dtype, "float64"})
    ]


def tf32_routes(workload):
    if workload.dtype != "float32":
        return []
    return [Contender("torch covariance, TF32", PEER, tf32_covariance_route, "torch")]


def covariance_excuse(workload):
    n = workload.shape[1]
    if n > (4096 if workload.device == "cpu" else 16384):
        return f"a full eigendecomposition of order {n} is past the time allowed"
    return None


def svd_excuse(workload):
    m, n = workload.shape
    if workload.device == "cuda" and m * n >= 2**31:
        return "cuSOLVER's SVD takes fewer than 2³¹ elements"
    if m * n * min(m, n) > (1e11 if workload.device == "cpu" else 3e11):
        return "a direct SVD of this size is past the time allowed"
    return None


def scikit_learn(problem, widen=False, **options):
    from sklearn.decomposition import PCA

    def run():
        X = problem.X.astype(np.float64) if widen else problem.X
        # A widened array is already a copy, which scikit-learn may as well overwrite.
        pca = PCA(problem.workload.k, copy=not widen, random_state=0, **options)
        return pca.fit(X).singular_values_

    return run


def scikit_learn_on_gpu(problem, **options):
    """The array-API path, on torch because it sums columns far faster than CuPy does."""
    from sklearn import config_context
    from sklearn.decomposition import PCA

    X = library_array("torch", problem.X, problem.workload.device)

    def run():
        with config_context(array_api_dispatch=True):
            return PCA(problem.workload.k, random_state=0, **options).fit(X).singular_values_

    return run


def cuml(problem):
    from cuml import PCA

    return lambda: PCA(n_components=problem.workload.components).fit(problem.X).singular_values_


def torchdr(problem):
    from torchdr import ExactIncrementalPCA

    X, k = library_array("torch", problem.X, problem.workload.device), problem.workload.components
    return lambda: (ExactIncrementalPCA(k).fit(X).explained_variance_ * len(X)) ** 0.5


def pca_lowrank(problem):
    import torch

    torch.manual_seed(0)
    X = library_array("torch", problem.X, problem.workload.device)
    return lambda: torch.pca_lowrank(X, q=problem.workload.components)[1]


def covariance_route(library, precision, problem):
    """Centre a copy, multiply it by itself and find every eigenpair, as cuML does.

    Wide data takes the product the short way round, which cuML does not.
    """
    xp = importlib.import_module(library)

    def run():
        X = library_array(library, problem.X, problem.workload.device)
        if precision == problem.workload.dtype:
            X = X - X.mean(0)
        else:
            X = xp.asarray(X, dtype=getattr(xp, precision))
            X -= X.mean(0)
        if X.shape[0] < X.shape[1]:
            variances, left = xp.linalg.eigh(X @ X.T)
            _components = left[:, -problem.workload.components :].T @ X
        else:
            variances, _components = xp.linalg.eigh(X.T @ X)
        return xp.flipud(variances.clip(0, None) ** 0.5)

    return run


def tf32_covariance_route(problem):
    """The float32 route on tensor cores. The switch is global, so each call puts it back."""
    import torch

    route, matmul = covariance_route("torch", "float32", problem), torch.backends.cuda.matmul

    def run():
        before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
        try:
            return route()
        finally:
            matmul.fp32_precision = before

    return run


def direct_svd(library, problem):
    xp = importlib.import_module(library)
    X = library_array(library, problem.X, problem.workload.device)
    return lambda: xp.linalg.svd(X - X.mean(0), full_matrices=False)[1]
