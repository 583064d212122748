"""Dask arrays and DataFrames, on Dask's threads and on a real cluster of two processes."""

import os
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_meets_contract, with_condition, with_decay, with_spectrum
from threadpoolctl import threadpool_info, threadpool_limits

import gpupca
from gpupca.backends.cpu.threads import core_count

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def counted(X):
    """X, and how often each of its chunks has been computed."""
    counts = Counter()

    def count(chunk, block_id):
        counts[block_id] += 1
        return chunk

    return X.map_blocks(count, meta=X._meta, name=f"counted-{id(counts)}"), counts


def frame_of(X, parts=4):
    return dd.from_pandas(pd.DataFrame(X, columns=list("abcdefgh")[: X.shape[1]]), parts)


@pytest.mark.parametrize(("dtype", "kappa"), [("float32", 1e4), ("float64", 1e11)])
@pytest.mark.parametrize("chunks", [(100, 8), (700, 3), (5, 8), -1, ((0, 1, 1999, 0), (8,))])
def test_tall_data_is_computed_once_with_any_chunking(rng, dtype, kappa, chunks):
    X = (with_condition(rng, 2000, 8, kappa) + 50).astype(dtype)
    lazy, counts = counted(da.from_array(X, chunks))
    model = gpupca.fit(lazy)
    assert set(counts.values()) == {1}
    assert isinstance(model.components, np.ndarray)
    assert_meets_contract(model, X)
    assert_array_equal(gpupca.fit(lazy).components, model.components)


@pytest.mark.parametrize("chunks", [(100, 6), (100, 4)])
def test_unknown_chunk_sizes(rng, chunks):
    X = with_condition(rng, 1000, 6, 1e9)
    kept = (np.arange(1000) > 250) & (X[:, 0] > 0)
    lazy, counts = counted(da.from_array(X, chunks))
    rows = lazy[da.from_array(kept, 100)]
    model = gpupca.fit(rows, scale=True)
    assert set(counts.values()) == {1}
    assert model.n_samples == kept.sum()
    assert_meets_contract(model, X[kept], scale=True)
    assert_allclose(model.transform(rows).compute(), model.transform(X[kept]), atol=1e-12)

    columns = lazy[:, da.from_array(np.arange(6) != 2, chunks[1])]
    assert_meets_contract(gpupca.fit(columns), np.delete(X, 2, axis=1))
    assert np.isnan(columns.shape[1]), "the caller's array was changed"


@pytest.mark.parametrize("shape", [(900, 20), (20, 900)])
@pytest.mark.parametrize("kind", ["csr_array", "coo_matrix", "pydata"])
def test_sparse_chunks(rng, shape, kind):
    convert = pytest.importorskip("sparse").COO if kind == "pydata" else getattr(sp, kind)
    X = rng.poisson(0.3, shape) * 0.1
    lazy = da.from_array(X, (shape[0] // 3, -1)).map_blocks(convert)
    model = gpupca.fit(lazy, 5)
    assert_meets_contract(model, X)
    assert_allclose(model.transform(lazy).compute(), model.transform(X), atol=1e-12)


@pytest.mark.parametrize("shape", [(300, 6), (6, 300)])
def test_gpu_chunks(cupy, rng, shape):
    X, weights = with_condition(rng, *shape, 1e8), rng.integers(1, 4, shape[0])
    lazy = da.from_array(X, (shape[0] // 2, -1)).map_blocks(cupy.asarray, meta=cupy.empty((0, 0)))
    model = gpupca.fit(lazy, 4, sample_weight=weights)
    assert isinstance(model.components, cupy.ndarray)
    assert_meets_contract(model, X, sample_weight=weights)


def test_dataframes_carry_their_names(rng):
    X = with_condition(rng, 600, 4, 1e7)
    frame = frame_of(X)
    model = gpupca.fit(frame[frame.a > 0], 3)
    assert model.feature_names == list("abcd")
    assert_meets_contract(model, X[X[:, 0] > 0])
    scores = model.transform(frame[list("dcba")].assign(label="text"))
    assert_allclose(scores.compute(), model.transform(X), atol=1e-12)
    assert_allclose(model.hotelling_t2(frame).compute(), model.hotelling_t2(X), rtol=1e-9)
    assert gpupca.fit(frame, 2, svd_solver="full").feature_names == list("abcd")
    with pytest.raises(TypeError, match="'label' is not numeric"):
        gpupca.fit(frame.assign(label="text"))


@pytest.mark.parametrize("weights_as", ["numpy", "dask", "series"])
@pytest.mark.parametrize("rows_as", ["dask", "frame", "wide"])
def test_weights(rng, rows_as, weights_as):
    X = with_condition(rng, 12, 40, 1e6) if rows_as == "wide" else with_condition(rng, 400, 5, 1e6)
    weights = rng.integers(0, 4, len(X)).astype(float)
    given = {
        "numpy": weights,
        "dask": da.from_array(weights, len(X) // 4 + 7),
        "series": dd.from_pandas(pd.Series(weights), 4),
    }[weights_as]
    lazy = frame_of(X) if rows_as == "frame" else da.from_array(X, (len(X) // 4 + 1, -1))
    model = gpupca.fit(lazy, 4, sample_weight=given)
    assert_meets_contract(model, X, sample_weight=weights)
    with pytest.raises(ValueError, match="Give one per row"):
        gpupca.fit(lazy, sample_weight=np.ones(3))


def test_a_weight_column_is_read_with_its_frame(rng):
    X, reads = np.abs(with_condition(rng, 400, 4, 10)), []

    def read(start):
        reads.append(start)
        return pd.DataFrame(X[start : start + 100], columns=list("abcw"))

    frame = dd.from_map(read, range(0, 400, 100), meta=dict.fromkeys("abcw", float))
    model = gpupca.fit(frame[list("abc")], sample_weight=frame.w, ddof=0)
    assert sorted(reads) == [0, 100, 200, 300]
    assert_meets_contract(model, X[:, :3], sample_weight=X[:, 3], ddof=0)


@pytest.mark.parametrize(("dtype", "kappa"), [("float32", 1e3), ("float64", 1e9)])
@pytest.mark.parametrize("chunks", [(30, 200), (7, -1), (11, 250)])
def test_every_component_of_wide_data(rng, dtype, kappa, chunks):
    X = (with_condition(rng, 30, 600, kappa) + 5).astype(dtype)
    model = gpupca.fit(da.from_array(X, chunks))
    assert model.report.solver.startswith("row_gram")
    assert_meets_contract(model, X)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_few_components_of_wide_data_come_by_iteration(rng, dtype):
    X = (with_decay(rng, 200, 900, 2) + 5).astype(dtype)
    model = gpupca.fit(da.from_array(X, (120, 500)), 2, scale=True)
    assert model.report.solver == "randomized"
    assert_meets_contract(model, X, scale=True)


@pytest.mark.parametrize(
    "options",
    [{"svd_solver": "covariance_eigh"}, {"svd_solver": "randomized"}, {"precision": "float32"}],
    ids=str,
)
def test_other_solvers_on_tall_data(rng, options):
    X = with_condition(rng, 500, 5, 2).astype(np.float32)
    assert_meets_contract(gpupca.fit(da.from_array(X, (200, 3)), **options), X)


@pytest.mark.parametrize(
    "method", ["transform", "inverse_transform", "reconstruction_error", "hotelling_t2"]
)
@pytest.mark.parametrize("shape", [(60, 5), (6, 10, 5)])
def test_scoring_is_lazy(rng, method, shape):
    X = with_condition(rng, 60, 5, 10).astype(np.float32)
    apply = getattr(gpupca.fit(X, 3, whiten="zca"), method)
    lazy, counts = counted(da.from_array(X.reshape(shape), 4))
    result, expected = apply(lazy), apply(X.reshape(shape))
    assert not counts
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert_allclose(result.compute(), expected, atol=1e-4)
    with pytest.raises(ValueError, match="has 4"):
        apply(lazy[..., :4])


def test_out_is_refused(rng):
    X = with_condition(rng, 20, 3, 10)
    with pytest.raises(ValueError, match="Store the lazy result"):
        gpupca.fit(X).transform(da.from_array(X), out=np.empty_like(X))


@pytest.mark.parametrize("rows_as", ["dask", "frame", "wide"])
def test_the_first_nan_is_placed_among_all_the_rows(rng, rows_as):
    X = rng.standard_normal((40, 90 if rows_as == "wide" else 4))
    X[23, 3], X[24, 0], X[39, 0] = np.nan, np.inf, np.inf
    with pytest.raises(ValueError, match="NaN, first at row 23, column 3"):
        gpupca.fit(frame_of(X) if rows_as == "frame" else da.from_array(X, (10, 2)))


@pytest.mark.parametrize(
    ("X", "message"),
    [(da.ones(5), "2 dimensions"), (da.ones((0, 3)), "no rows"), (da.ones((5, 2)) * 1j, "Complex")],
)
def test_bad_arrays(X, message):
    with pytest.raises(ValueError, match=message):
        gpupca.fit(X)


def test_an_accumulator_takes_a_collection_as_a_batch(rng):
    X = with_condition(rng, 600, 4, 1e9)
    accumulator = gpupca.Accumulator().update(X[:50]).update(da.from_array(X[50:], (100, 4)))
    assert_meets_contract(accumulator.fit(), X)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


THREADS_SEEN = set()


class Watched:
    """A chunk that notes the threads of the task that reads it."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        THREADS_SEEN.update({core_count()}, blas_threads())
        return self.values


@pytest.mark.sets_blas_limits
def test_a_task_keeps_to_one_core(rng):
    lazy = da.from_array(with_condition(rng, 400, 4, 10), (100, 4))
    model = gpupca.fit(lazy)
    watched = lazy.map_blocks(Watched, meta=np.empty((0, 4)))
    with threadpool_limits(3, "blas"):
        before = blas_threads()
        gpupca.fit(watched)
        assert {1} == THREADS_SEEN
        model.transform(lazy).compute()  # where any thread may be first in, and any other last out
        assert blas_threads() == before
        assert core_count() == min(before) > 2


def test_progress_counts_chunks(capsys, rng):
    gpupca.fit(da.from_array(rng.random((40, 2)), (10, 2)), progress=True)
    assert "chunks" in capsys.readouterr().err


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(client):
    import dask

    with dask.config.set(scheduler=client):
        yield client


def test_a_cluster_fits_and_transforms(cluster, rng):
    X = with_condition(rng, 2000, 6, 1e10) + 7
    lazy = da.from_array(X, (200, 6))
    model = gpupca.fit(lazy, progress=True)
    assert_meets_contract(model, X)
    assert_allclose(model.transform(lazy).compute(), model.transform(X), atol=1e-12)

    wide = with_spectrum(rng, 100, 400, np.array([3.0, 2, 1]))
    model = gpupca.fit(da.from_array(wide, (50, 200)), 2, svd_solver="randomized")
    assert_meets_contract(model, wide)

    X[1234, 5] = np.nan
    with pytest.raises(ValueError, match="row 1234, column 5"):
        gpupca.fit(da.from_array(X.copy(), (200, 6)))


def test_a_worker_lost_in_the_middle_changes_nothing(cluster, rng, tmp_path):
    X = with_condition(rng, 4000, 6, 1e10)

    def load(chunk, block_id):
        """The first worker to reach its fourth chunk dies, with the summaries that it holds."""
        log = tmp_path / str(os.getpid())
        with log.open("a") as file:
            file.write(".")
        if len(log.read_text()) == 4:
            try:
                (tmp_path / "lost").touch(exist_ok=False)
                os._exit(1)
            except FileExistsError:
                pass
        time.sleep(0.01)
        return chunk

    lazy = da.from_array(X, (200, 6))
    model = gpupca.fit(lazy.map_blocks(load, meta=X[:0]))
    assert (tmp_path / "lost").exists()
    assert sum(len(log.read_text()) for log in tmp_path.iterdir()) > 20, "nothing was recomputed"
    assert_array_equal(model.components, gpupca.fit(lazy).components)
    assert_meets_contract(model, X)


def test_the_estimator_learns_a_frames_names(rng):
    X = with_condition(rng, 100, 3, 10)
    pca = gpupca.PCA(2).fit(frame_of(X))
    assert list(pca.feature_names_in_) == list("abc")
    assert_allclose(pca.transform(frame_of(X)).compute(), pca.model_.transform(X), atol=1e-12)
