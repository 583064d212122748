"""Arrays on disk are read in blocks: the right answer, in few reads and little memory."""

import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import assert_meets_contract, with_condition, with_decay

import gpupca
from gpupca.backends import CPU
from gpupca.sources.stores import store

# Compiled against another NumPy, netCDF4 says so on import.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(store, "BLOCK_BYTES", 2**14)


@pytest.fixture
def rng():
    return np.random.default_rng(5)


class Counted:
    """A chunked array that counts the reads of each chunk."""

    def __init__(self, values, chunks):
        self.values, self.shape, self.dtype, self.chunks = (
            values,
            values.shape,
            values.dtype,
            chunks,
        )
        self.reads, self.threads = np.zeros(-(-np.array(self.shape) // chunks), int), set()

    def __getitem__(self, key):
        pairs = zip(key, self.chunks, strict=True)
        self.reads[tuple(slice(s.start // c, -(-s.stop // c)) for s, c in pairs)] += 1
        self.threads.add(threading.get_ident())
        return self.values[key].copy()


@pytest.mark.parametrize("chunks", [(1, 1), (70, 3), (2000, 1)])
def test_tall_data_is_read_once_and_ahead(rng, chunks):
    X, weights = with_condition(rng, 2000, 8, 1e10) + 9, rng.integers(0, 3, 2000)
    stored = Counted(X, chunks)
    model = gpupca.fit(stored, sample_weight=weights)
    assert (stored.reads == 1).all()
    assert stored.threads - {threading.get_ident()}
    assert_meets_contract(model, X, sample_weight=weights)
    assert_allclose(model.transform(stored), model.transform(X), atol=1e-12)
    assert_meets_contract(gpupca.fit(stored, 2, svd_solver="full"), X)


@pytest.mark.parametrize("chunks", [(1, 600), (60, 7), (9, 50)])
def test_wide_data_takes_few_passes_on_either_device(rng, xp, chunks):
    X = (with_decay(rng, 60, 600, 0.5) + 3).astype("float32")
    stored, device = Counted(X, chunks), "cpu" if xp is np else "cuda"
    model = gpupca.fit(stored, 2, scale=True, device=device)
    assert stored.reads.max() <= 5
    assert_meets_contract(model, X, scale=True)
    assert_allclose(model.transform(stored, device=device), model.transform(X), atol=1e-3)
    assert_allclose(model.reconstruction_error(stored), model.reconstruction_error(X), rtol=1e-4)
    if xp is np:
        assert_meets_contract(gpupca.fit(stored, 2, svd_solver="randomized"), X)


def test_wide_dask_data_in_columns_takes_few_passes(rng):
    da = pytest.importorskip("dask.array")
    stored = Counted(with_decay(rng, 200, 2000, 0.3), (200, 500))
    model = gpupca.fit(da.from_array(stored, stored.chunks, meta=np.empty((0, 0))), 2)
    assert stored.reads.max() <= 5
    assert_meets_contract(model, stored.values)


@pytest.mark.parametrize("chunks", [(100, 16), (100_000, 1)])
def test_memory_does_not_grow_with_the_array(rng, monkeypatch, chunks):
    monkeypatch.setattr(store, "BLOCK_BYTES", 2**18)
    monkeypatch.setattr(type(CPU), "batch_rows", 2**11)  # the stream gathers blocks up to this
    stored = Counted(rng.standard_normal((100_000, 16)), chunks)
    gpupca.fit(stored, 2)
    tracemalloc.start()
    gpupca.fit(stored, 2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < stored.values.nbytes / 3


def test_hdf5_is_scored_into_zarr(rng, tmp_path):
    h5py, zarr = pytest.importorskip("h5py"), pytest.importorskip("zarr")
    X = rng.standard_normal((1500, 6))
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = file.create_dataset("x", data=X, chunks=(100, 2), compression="gzip")
        model, out = gpupca.fit(stored), zarr.zeros(X.shape, chunks=(400, 6))
        assert_meets_contract(model, X)
        assert model.transform(stored, out=out) is out
        assert_allclose(model.inverse_transform(out), X, atol=1e-12)
        cube = file.create_dataset("cube", data=X.reshape(500, 3, 6))
        assert_allclose(model.transform(cube), out[:].reshape(500, 3, 6), atol=1e-12)
        with pytest.raises(ValueError, match="never written to"):
            model.transform(stored, out=file["x"])
        with pytest.raises(TypeError, match=r"h5py\.File"):
            gpupca.fit(file)
        stored[1400, 4] = np.nan
        for call in gpupca.fit, model.transform, lambda X: model.transform(X, out=out):
            with pytest.raises(ValueError, match="row 1400, column 4"):
                call(stored)


def test_netcdf_is_unpacked_and_its_fill_values_are_gaps(rng, tmp_path):
    netcdf, xr = pytest.importorskip("netCDF4"), pytest.importorskip("xarray")
    with netcdf.Dataset(tmp_path / "x.nc", "w") as file:
        file.createDimension("time", 1500), file.createDimension("site", 4)
        stored = file.createVariable(
            "x", "i2", ("time", "site"), chunksizes=(1500, 1), fill_value=-9999
        )
        stored.scale_factor = 0.01
        stored[:] = rng.standard_normal((1500, 4))
        assert_meets_contract(gpupca.fit(stored), stored[:].data)
        stored[1200, 2] = np.ma.masked
        with pytest.raises(ValueError, match=r"masked.*row 1200, column 2"):
            gpupca.fit(stored)
        X = stored[:].filled(np.nan)
        for missing in "iterative", "mean":
            model, expected = (gpupca.fit(given, 1, missing=missing) for given in (stored, X))
            assert_allclose(model.impute(stored), expected.impute(X), atol=1e-6)
    for chunks in None, {}:
        with xr.open_dataarray(tmp_path / "x.nc", chunks=chunks) as lazy:
            named = lazy.assign_coords(site=list("abcd"))
            model = gpupca.fit(named[:1000])
            assert model.feature_names == list("abcd")
            assert_meets_contract(model, X[:1000])
            assert_allclose(model.transform(named[:9, ::-1]), model.transform(X[:9]), atol=1e-12)
            assert not lazy._in_memory


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow", "fixed", "dataset"])
def test_a_list_column_is_that_many_features(rng, tmp_path, library):
    pa, ds = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.dataset")

    def table(cells):
        kind = pa.list_(pa.float64(), len(cells[0]) if library == "fixed" else -1)
        arrow = pa.table({"a": X[:, 0], "e": pa.array(cells, kind)})
        if library == "dataset":
            ds.write_dataset(arrow, folder := tmp_path / str(rng.random()), format="parquet")
            return ds.dataset(folder)
        if library == "polars":
            return pytest.importorskip("polars").from_arrow(arrow)
        return arrow.to_pandas() if library == "pandas" else arrow

    X = rng.standard_normal((700, 4))
    cells = list(X[:, 1:])
    model = gpupca.fit(table(cells), missing="error")
    assert model.feature_names == ["a", "e[0]", "e[1]", "e[2]"]
    assert_meets_contract(model, X)
    assert_allclose(model.transform(table(cells)), model.transform(X), atol=1e-12)
    with pytest.raises(ValueError, match="list of 4 numbers at row 0, where 3"):
        model.transform(table(list(X)))
    cells[600] = None
    with pytest.raises(ValueError, match=r"row 600, column 1 \('e\[0\]'\)"):
        gpupca.fit(table(cells))
    model = gpupca.fit(table(cells), missing="mean")
    assert_allclose(
        model.transform(model.impute(table(cells))), model.transform(table(cells)), atol=1e-12
    )


def test_what_is_no_matrix_is_refused_by_its_type():
    with pytest.raises(TypeError, match="of type object"):
        gpupca.fit(object())
    with pytest.raises(TypeError, match="of type dict"):
        gpupca.fit(pd.DataFrame(np.eye(3)).to_dict())
