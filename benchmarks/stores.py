"""The peak memory of a fit of each kind of array on disk, at two sizes ten times apart.

    python -m benchmarks.stores [--shrink 100]

Each fit runs in a fresh process, and its memory is the rise in the resident set. It needs Linux.
"""

import argparse
import importlib
import tempfile
from pathlib import Path

import numpy as np

import gpupca
from benchmarks.meters import CpuMeter
from benchmarks.scaling import alone, whole_numbers
from benchmarks.tables import captioned

ROWS, COLUMNS, COMPONENTS = 100_000, 128, 32  # 51 MB, and ten times that is 512 MB
KINDS = "h5py", "h5py, wide", "zarr", "netCDF4", "xarray", "AnnData CSR", "AnnData CSC", "Parquet"


def write(kind, X, path):
    """With each library's own choice of chunks. The sparse ones keep a quarter of the values."""
    if kind == "zarr":
        importlib.import_module("zarr").save_array(path, X)
    elif kind in ("netCDF4", "xarray"):
        importlib.import_module("xarray").DataArray(X, name="x").to_netcdf(path, engine="netcdf4")
    elif kind == "Parquet":
        pa, pq = map(importlib.import_module, ("pyarrow", "pyarrow.parquet"))
        pq.write_table(pa.table({"e": pa.FixedSizeListArray.from_arrays(X.ravel(), COLUMNS)}), path)
    else:
        with importlib.import_module("h5py").File(path, "w") as file:
            if kind.startswith("h5py"):
                X = X.reshape(COLUMNS * 4, -1) if "wide" in kind else X
                file.create_dataset("x", data=X, chunks=True)
            else:
                X[:, np.arange(COLUMNS) % 4 > 0] = 0
                sparse = importlib.import_module("scipy.sparse").csr_matrix(X)
                importlib.import_module("anndata.io").write_elem(
                    file, "x", sparse.asformat(kind[-3:].lower())
                )


def opened(kind, path):
    if kind == "zarr":
        return importlib.import_module("zarr").open_array(path, mode="r")
    if kind == "netCDF4":
        return importlib.import_module("netCDF4").Dataset(path)["x"]
    if kind == "xarray":
        return importlib.import_module("xarray").open_dataarray(path, engine="netcdf4")
    if kind == "Parquet":
        return importlib.import_module("pyarrow.dataset").dataset(path, format="parquet")
    stored = importlib.import_module("h5py").File(path)["x"]
    return (
        stored if "h5py" in kind else importlib.import_module("anndata.io").sparse_dataset(stored)
    )


def peak_megabytes(kind, tiny, path):
    gpupca.fit(opened(kind, tiny), 2)  # so that imports and compilation do not count
    X = opened(kind, path)
    _, peak = CpuMeter().with_peak(lambda: gpupca.fit(X, COMPONENTS, progress=False))
    return peak / 1e6


def tables(shrink=1, kinds=KINDS):
    block, rows = whole_numbers((ROWS // shrink // 4 * 4, COLUMNS)), []
    for kind in kinds:
        with tempfile.TemporaryDirectory() as folder:
            tiny, *paths = (str(Path(folder, name)) for name in ("tiny", "usual", "large"))
            write(kind, block[:1000].copy(), tiny)
            peaks = []
            for path, times in zip(paths, (1, 10), strict=True):
                write(kind, np.tile(block, (times, 1)), path)
                peaks.append(alone(peak_megabytes, kind, tiny, path))
        rows.append([kind, *(f"{peak:.0f}" for peak in peaks)])
    caption = (
        f"The peak memory of a fit of {COMPONENTS} components, in MB, beyond the open file's. The "
        f"data is float32, with {COLUMNS} columns, or {4 * COLUMNS} rows if it is wide. Sizes are "
        "those of the dense matrix."
    )
    sizes = [f"{block.nbytes * times / 1e6:.0f} MB" for times in (1, 10)]
    return [(caption, ["store", *sizes], rows)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shrink", type=int, default=1, help="divide every size by this")
    print(captioned(tables(parser.parse_args().shrink)))
