"""The measurements behind the CUDA backend's thresholds: python -m benchmarks.gpu_tuning"""

import statistics
import time
from functools import partial
from unittest import mock

import numpy as np

import gpupca
from benchmarks.tables import captioned
from gpupca.backends import backend_named
from gpupca.backends.base import FLOAT32, FLOAT64, Shift

VALUES = 2**29  # 2.1 GB in float32, far more than the L2 cache holds
DIGITS = 2, 3, 4


def milliseconds(run, repeats=5):
    import cupy

    times = []
    for _ in range(repeats + 1):  # the first compiles
        start = time.perf_counter()
        run()
        cupy.cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - start)
    return float(f"{1e3 * statistics.median(times[1:]):.3g}")


def gaussian(rows, columns, dtype=FLOAT32):
    import cupy

    return cupy.random.default_rng(0).standard_normal((rows, columns), dtype=dtype)


def gram_row(columns):
    import cupy.cublas

    from gpupca.backends.cuda import digits as cuda_digits
    from gpupca.backends.cuda import kernels as cuda_kernels

    X = gaussian(VALUES // columns, columns)
    wide, shift = X.astype(FLOAT64), Shift(cupy.ones(columns))
    units = backend_named("cuda").multiprocessors
    return [
        columns,
        milliseconds(lambda: cuda_kernels.gram(X, shift, units)),
        *(milliseconds(partial(cuda_digits.digit_gram, X, shift, d, 0, units), 3) for d in DIGITS),
        milliseconds(lambda: cuda_kernels.prepare(X, shift, FLOAT64, True, units)),
        milliseconds(lambda: wide.T @ wide, 1),
        milliseconds(lambda: cupy.cublas.syrk("T", wide), 1),
        milliseconds(lambda: X.T @ X, 3),
    ]


def eigensolver_row(order):
    import cupy

    sample = gaussian(2 * order, order, FLOAT64)
    gram = sample.T @ sample
    on_host = milliseconds(lambda: np.linalg.eigh(gram.get()))
    return [order, on_host, milliseconds(lambda: cupy.linalg.eigh(gram))]


def leading_row(order):
    import cupy

    X = gaussian(4 * order, order) * cupy.arange(1, order + 1, dtype=FLOAT32) ** -0.5
    row = [order]
    for pays in (True, False):
        with (
            mock.patch("gpupca.solvers.iteration.plan.pays", return_value=pays),
            mock.patch("gpupca.solvers.routes", return_value=["gram"]),
        ):
            row.append(milliseconds(lambda: gpupca.fit(X, 64), 3))
    return row


def tile_row(megabytes):
    X = gaussian(VALUES // 128, 128, FLOAT64)
    X[:, 0] = X[:, 1]  # a null component, which takes the rotated pass and so writes tiles
    host = np.resize(gaussian(4099, 256).get(), (VALUES // 256, 256))
    with mock.patch("gpupca.backends.cuda.backend.TILE_BYTES", megabytes << 20):
        on_device = milliseconds(lambda: gpupca.fit(X), 3)
        return [megabytes, on_device, milliseconds(lambda: gpupca.fit(host, 8, device="cuda"), 3)]


def tables():
    """Tables of milliseconds, each as its caption, its header and its rows."""
    return [
        (
            "Milliseconds for the Gram of 2²⁹ float32 values. Ours include the pivot and the "
            "column sums; cuBLAS's float64 routines need the widening first.",
            [
                "columns",
                "fused float64",
                *(f"{d} digits" for d in DIGITS),
                "widening",
                "dgemm",
                "dsyrk",
                "sgemm",
            ],
            [gram_row(columns) for columns in (16, 64, 128, 256, 384, 512, 1024, 2048)],
        ),
        (
            "Milliseconds for every eigenpair of a float64 Gram that is on the GPU.",
            ["order", "copy and LAPACK", "cuSOLVER"],
            [eigensolver_row(order) for order in (16, 64, 128, 192, 256)],
        ),
        (
            "Milliseconds for a fit of 64 components to 4n × n.",
            ["n", "iteration", "cuSOLVER"],
            [leading_row(order) for order in (768, 1024, 2048, 4096)],
        ),
        (
            "Milliseconds for a fit, by tile size.",
            ["MiB", "float64 4M × 128, rotated", "float32 2M × 256 from the host"],
            [tile_row(megabytes) for megabytes in (16, 64, 256, 1024)],
        ),
    ]


if __name__ == "__main__":
    print(captioned(tables()))
