"""A model's bfloat16 activations, batch by batch as torch tensors. Only the updates are timed.

So each contender's call returns a function, which gives the singular values when it is scored.
"""

import dataclasses
from functools import partial

import gpupca
from benchmarks import problems, reference
from benchmarks.contenders import OURS, PEER, Contender, library_array


class Activations(problems.Problem):
    def score(self, answer):
        return reference.score_fit(answer(), self.singular_values, "float32")


def build(workload):
    import torch

    xp, single = problems.array_module(workload), dataclasses.replace(workload, dtype="float32")
    X = problems.dense(xp, single, *workload.shape)
    shared = library_array("torch", X, workload.device)
    batches = [batch.to(torch.bfloat16) for batch in shared.split(workload.batch)]
    for batch, rounded in zip(shared.split(workload.batch), batches, strict=True):
        batch.copy_(rounded)  # the reference is that of the values as stored
    return Activations(workload, batches, reference.singular_values(xp, X, workload.components))


def contenders(workload):
    return [
        Contender("gpupca", OURS, accumulate, "torch"),
        Contender("torch XᵀX, float64", PEER, partial(add_products, "float64"), "torch"),
        Contender("torch XᵀX, float32", PEER, partial(add_products, "float32"), "torch"),
        Contender("TorchDR ExactIncrementalPCA", PEER, torchdr, "torchdr"),
    ]


def accumulate(problem):
    def run():
        accumulator = gpupca.Accumulator()
        for batch in problem.X:
            accumulator.update(batch)
        return lambda: accumulator.fit(problem.workload.k).singular_values

    return run


def add_products(precision, problem):
    import torch

    (m, n), dtype = problem.workload.shape, getattr(torch, precision)

    def run():
        gram, sums = (problem.X[0].new_zeros(shape, dtype=dtype) for shape in ((n, n), (n,)))
        for batch in problem.X:
            wide = batch.to(dtype)
            gram.addmm_(wide.T, wide)
            sums += wide.sum(0)
        return lambda: roots(gram - sums.outer(sums) / m)

    return run


def torchdr(problem):
    """It works in the batches' dtype, so they are widened, and it needs a pass for the mean."""
    from torchdr import ExactIncrementalPCA

    def run():
        pca = ExactIncrementalPCA(problem.workload.k)
        pca.compute_mean(batch.float() for batch in problem.X)
        for batch in problem.X:
            pca.partial_fit(batch.float())
        return lambda: roots(pca._XtX)

    return run


def roots(scatter):
    import torch

    return torch.linalg.eigvalsh(scatter).clip(0).sqrt().flip(0)
