"""Shapes, options and interfaces beyond the matrix, beside scikit-learn's default, to find cliffs.

python -m benchmarks.variations [WORD]
"""

import argparse
import importlib
import importlib.util
from typing import NamedTuple

import numpy as np

import gpupca
from benchmarks import problems, reference
from benchmarks.meters import CpuMeter, best_time
from benchmarks.tables import captioned, duration
from benchmarks.workloads import Workload, abbreviated


class Variation(NamedTuple):
    rows: int
    columns: int
    k: int | None = None
    change: str = ""
    dtype: str = "float32"

    @property
    def label(self):
        shape = f"{abbreviated(self.rows)} × {abbreviated(self.columns)}"
        details = [shape, self.dtype != "float32" and self.dtype, self.k and f"k = {self.k}"]
        return ", ".join(filter(None, [*details, self.change]))


SHAPES = [
    *[(100, 4), (1000, 11), (300, 40), (5000, 3), (2000, 100), (20_000, 30), (500, 500)],
    *[(100, 3000), (3000, 640), (5_000_000, 3), (2_000_000, 11), (300_000, 100)],
]
CHANGES = ["column-major", "scale", "weights", "mean 1e4", "PCA", "partial_fit"]
LIBRARIES = ["pandas", "polars", "torch", "dask"]
VARIATIONS = [
    *(Variation(*shape, dtype=dtype) for shape in SHAPES for dtype in ("float32", "float64")),
    *(Variation(2000, 100, k, dtype=dtype) for k in (2, 30) for dtype in ("float32", "float64")),
    *(Variation(40_000, 640, k) for k in (10, 200, None)),
    *(Variation(20_000, 1900, k) for k in (2, 100)),
    Variation(40_000, 640, 10, dtype="float64"),
    Variation(1500, 1200, 10),
    Variation(300, 20_000, 10),
    *(Variation(300_000, 100, 10, change) for change in ["", *CHANGES, *LIBRARIES]),
    *(Variation(2_000_000, 11, 2, change) for change in ["", *CHANGES, *LIBRARIES]),
    *(Variation(300_000, 100, 10, dtype=dtype) for dtype in ("float16", "uint8", "int64")),
]


def build(variation):
    m, n, _, change, dtype = variation
    mean = 1e4 if change == "mean 1e4" else 0.05
    workload = Workload("cpu", "any", (m, n), dtype="float64", mean=mean)
    X = problems.dense(np, workload, max(m, n), min(m, n))
    X = X if m >= n else X.T
    if np.dtype(dtype).kind != "f":
        X = np.clip(128 + 100 * X, 0, 255)
    return X.astype(dtype, order="F" if change == "column-major" else "C")


def calls(variation, X):
    """Our fit and scikit-learn's, which has no weights and so is given none."""
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import scale

    k, change, given = variation.k, variation.change, X
    options = {"scale": {"scale": True}, "weights": {"sample_weight": 1.0 + np.arange(len(X)) % 3}}
    if change in ("pandas", "polars"):
        X = given = importlib.import_module(change).DataFrame(X)
    elif change == "torch":
        given = importlib.import_module("torch").from_numpy(X)
    elif change == "dask":
        given = importlib.import_module("dask.array").from_array(X, (len(X) // 8, -1), name=False)

    def ours():
        if change == "PCA":
            return gpupca.PCA(k).fit(X).singular_values_
        if change == "partial_fit":
            pca = gpupca.PCA(k)
            for batch in np.array_split(X, 20):
                pca.partial_fit(batch)
            return pca.singular_values_
        return gpupca.fit(given, k, **options.get(change, {})).singular_values

    def theirs():
        return PCA(k, random_state=0).fit(scale(X) if change == "scale" else X).singular_values_

    return ours, theirs


def compare(variation):
    X = build(variation)
    times = []
    for call in (pair := calls(variation, X)):
        CpuMeter().rest()
        times.append(best_time(call))
    ours, theirs = times
    mark = ""
    if variation.change != "scale":
        truth = reference.singular_values(np, X, variation.k or min(X.shape))
        contract = "float32" if variation.dtype in ("float16", "float32") else "float64"
        mark = "" if reference.score_fit(pair[1](), truth, contract)[1] <= 1 else " ✗"
    return [variation.label, duration(ours), duration(theirs) + mark, f"{theirs / ours:.1f}×"]


def tables(word=""):
    caption = (
        "Inputs beyond the matrix, float32 unless stated. ✗ marks an answer of scikit-learn's that "
        "misses the contract. It is given no weights, and whole arrays in place of batches. "
        "Where it is right, the target is 1×, batches and Dask aside."
    )
    chosen = [
        variation
        for variation in VARIATIONS
        if word in variation.label
        and (variation.change not in LIBRARIES or importlib.util.find_spec(variation.change))
    ]
    header = ["input", "gpupca", "scikit-learn's default", "speed-up"]
    return [(caption, header, [compare(variation) for variation in chosen])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("word", nargs="?", default="", help="only the inputs whose label has it")
    print(captioned(tables(parser.parse_args().word)))
