"""A matrix with gaps: both of gpupca's fills beside statsmodels' `fill-em`.

python -m benchmarks.gaps
"""

import importlib.util
import time
from functools import partial

import numpy as np

import gpupca
from benchmarks.meters import CpuMeter
from benchmarks.tables import captioned, duration
from benchmarks.workloads import abbreviated

COLUMNS, K, SHARE = 200, 10, 0.2
HEADER = ["fit", "time", "over iterative's", "extra memory", "variances", "axes", "filled values"]


def problem(rows):
    """Complete data, with K components of deviation 10 down to 3 over noise of 1, and its gaps."""
    rng = np.random.default_rng(0)
    axes, _ = np.linalg.qr(rng.standard_normal((COLUMNS, K)))
    complete = rng.standard_normal((rows, COLUMNS)) + rng.standard_normal(COLUMNS)
    complete += rng.standard_normal((rows, K)) * np.geomspace(10, 3, K) @ axes.T
    return complete, rng.random(complete.shape) < SHARE


# Each fits X, and gives the variances, the axes as rows, and a function for the filled matrix.
def ours(X, missing):
    model = gpupca.fit(X, K, missing=missing)
    return model.explained_variance, model.components, partial(model.impute, X)


def fill_em(X):
    """With "eig", its fastest method, and otherwise its default stopping rule."""
    from statsmodels.multivariate.pca import PCA

    pca = PCA(X, K, standardize=False, method="eig", missing="fill-em")
    return pca.eigenvals / (len(X) - 1), pca.eigenvecs.T, lambda: pca.projection


def tables(rows=100_000):
    complete, gaps = problem(rows)
    X, meter = np.where(gaps, np.nan, complete), CpuMeter()
    true_variances, true_axes = np.linalg.eigh(np.cov(complete.T))
    fits = {f'gpupca, "{way}"': partial(ours, missing=way) for way in ("iterative", "mean")}
    if importlib.util.find_spec("statsmodels"):
        fits["statsmodels, fill-em"] = fill_em
    lines, times = [], []
    for name, fit in fits.items():
        fit(X[:1000])  # loads what it needs
        meter.rest()
        start = time.perf_counter()
        (variances, axes, filled), peak = meter.with_peak(partial(fit, X))
        times.append(time.perf_counter() - start)
        errors = (
            f"{np.abs(variances / true_variances[: -K - 1 : -1] - 1).max():.2%}",
            f"{np.linalg.norm(axes @ true_axes[:, :-K], 2):.5f}",
            f"{np.sqrt(np.mean((filled() - complete)[gaps] ** 2)):.4f}",
        )
        memory = "" if peak is None else f"{peak / 1e6:.0f} MB"
        lines.append([name, duration(times[-1]), f"{times[-1] / times[0]:.1f}×", memory, *errors])
    caption = (
        f"One fit of {abbreviated(rows)} × {COLUMNS} in float64, k = {K}, with {SHARE:.0%} of the "
        "values removed at random. The errors are against the complete data: the largest in a "
        "variance, the sine of the largest angle between the spans, and the root mean square in "
        "the gaps, of which the noise makes 1."
    )
    return [(caption, HEADER, lines)]


if __name__ == "__main__":
    print(captioned(tables()))
