"""`fit_anndata` beside scanpy, on each kind of matrix that an AnnData holds."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from reference import assert_meets_contract

import gpupca
from gpupca.sources.stores import store

ad = pytest.importorskip("anndata")
pytestmark = pytest.mark.filterwarnings("ignore:::anndata", "ignore:::scanpy")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(store, "BLOCK_BYTES", 2**14)


def cells(shape=(300, 40)):
    rng = np.random.default_rng(3)
    X = np.log1p(rng.poisson(rng.gamma(0.4, 2, shape[1]), shape)).astype("float32")
    index = np.array([f"g{j}" for j in range(shape[1])], object)
    return ad.AnnData(X, var={"var_names": index, "highly_variable": np.arange(shape[1]) % 4 == 1})


@pytest.mark.parametrize("shape", [(300, 40), (20, 600)])
@pytest.mark.parametrize(
    "kind", ["dense", "csr", "csc", "backed dense", "backed csr", "backed csc", "dask csr", "gpu"]
)
def test_each_kind_of_matrix(kind, shape, tmp_path, request):
    adata = cells(shape)
    X, used = adata.X, adata.var["highly_variable"].to_numpy()
    if kind == "dask csr":
        adata.X = pytest.importorskip("dask.array").from_array(sp.csr_matrix(X), (100, -1))
    elif kind == "gpu":  # past AnnData's check, which does not know the emulator's arrays
        adata._X = request.getfixturevalue("cupy").asarray(X)
    elif "cs" in kind:
        adata.X = sp.csr_matrix(X).asformat(kind[-3:])
    if "backed" in kind:
        for frame in adata.obs, adata.var:  # AnnData 0.12 cannot write the strings of pandas 3
            frame.index = frame.index.astype(object)
        adata.write_h5ad(tmp_path / "cells.h5ad")
        adata = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    model = gpupca.fit_anndata(adata, 3).to("cpu")
    assert_meets_contract(model, X[:, used])
    assert_allclose(adata.obsm["X_pca"], (X - X.mean(0)) @ adata.varm["PCs"], atol=1e-4)
    assert not adata.varm["PCs"][~used].any()


def test_the_mask_makes_no_copy():
    adata = cells((4000, 400))
    adata.var["highly_variable"] = np.arange(400) > 0
    gpupca.fit_anndata(adata, 2, svd_solver="randomized", tol=0.1)
    tracemalloc.start()
    gpupca.fit_anndata(adata, 2, svd_solver="randomized", tol=0.1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < adata.X.nbytes / 2


@pytest.mark.filterwarnings("ignore")
def test_scanpy_fills_and_reads_the_same_slots():
    sc = pytest.importorskip("scanpy")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    for options in {"layer": "squared", "mask_var": None}, {}:
        ours = cells()
        ours.layers["squared"] = ours.X**2
        theirs = ours.copy()
        gpupca.fit_anndata(ours, **options)
        sc.pp.pca(theirs, **options)
        assert ours.uns["pca"]["params"] == theirs.uns["pca"]["params"]
        for key in "variance", "variance_ratio":
            assert_allclose(ours.uns["pca"][key], theirs.uns["pca"][key], rtol=1e-3, atol=1e-5)
        assert_allclose(ours.varm["PCs"][:, :3], theirs.varm["PCs"][:, :3], atol=1e-3)
        assert_allclose(ours.obsm["X_pca"][:, :3], theirs.obsm["X_pca"][:, :3], atol=1e-2)
        assert ours.obsm["X_pca"].dtype == theirs.obsm["X_pca"].dtype
    pyplot.switch_backend("agg")
    axes = sc.pl.pca(ours, annotate_var_explained=True, show=False)
    assert f"{100 * ours.uns['pca']['variance_ratio'][0]:.1f}"[:3] in axes.get_xlabel()
    pyplot.close("all")
    sc.pp.neighbors(ours, 5, use_rep="X_pca", method="gauss")
    assert ours.obsp["distances"].nnz


def test_refusals():
    with pytest.raises(TypeError, match="fit_anndata"):
        gpupca.fit(cells())
    with pytest.raises(ValueError, match="True or False for each of the 40 genes"):
        gpupca.fit_anndata(cells(), mask_var=np.arange(40))
