"""One fit of a dense matrix that is already on the device."""

from functools import partial

import gpupca
from benchmarks import peers, problems
from benchmarks.contenders import OURS, SOLVER, Contender, fit, floors
from benchmarks.peers import covariance_excuse, svd_excuse

build = problems.dense_problem


def contenders(workload):
    ours = [Contender("gpupca", OURS, fit)]
    if workload.name in ("small", "tall"):
        ours.append(Contender("gpupca.PCA", OURS, estimator))
    others = peers.cpu_peers(workload) if workload.device == "cpu" else peers.gpu_peers(workload)
    return [*ours, *floors(workload), *others, *forced_solvers(workload)]


def forced_solvers(workload):
    excuses = {"covariance_eigh": covariance_excuse(workload), "full": svd_excuse(workload)}
    if workload.k and min(workload.shape) >= 1000:
        excuses["randomized"] = None
    return [
        Contender(
            f"gpupca {solver}",
            SOLVER,
            partial(fit, svd_solver=solver),
            excuse=excuse,
            slow=solver == "full",
        )
        for solver, excuse in excuses.items()
    ]


def estimator(problem):
    return lambda: gpupca.PCA(problem.workload.k).fit(problem.X).singular_values_
