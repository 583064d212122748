"""One fit of a sparse matrix."""

import numpy as np

from benchmarks import peers, problems, reference
from benchmarks.contenders import OURS, Contender, fit


def build(workload):
    X = problems.log_counts(*workload.shape)
    return problems.Problem(workload, X, reference.singular_values(np, X, workload.components))


def contenders(workload):
    return [Contender("gpupca", OURS, fit), *peers.cpu_peers(workload, dense=False)]
