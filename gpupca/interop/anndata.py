"""PCA of an AnnData, left in the slots that scanpy fills and reads."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..backends import to_host
from ..backends.base import is_instance
from ..fitting import fit
from ..model.model import Model
from ..options import Count
from ..sources.opening import kind_of
from ..sources.stores.opening import select_columns

_USUAL_COUNT, _USUAL_MASK = 50, "highly_variable"  # scanpy's


def fit_anndata(
    adata: Any,
    n_comps: Count = _USUAL_COUNT,
    *,
    layer: str | None = None,
    mask_var: Any = ...,
    key_added: str | None = None,
    dtype: DTypeLike = "float32",
    **options: Any,
) -> Model:
    """`scanpy.pp.pca`, for a matrix that is in memory, backed, in Dask or on a GPU.

    It sets `obsm["X_pca"]` (cells × k), `varm["PCs"]` (genes × k, zero for masked genes) and
    `uns["pca"]` (params, variance and variance_ratio), and returns the model of the genes used.

    Parameters
    ----------
    adata : an AnnData. Its matrix is not written to, and is not copied to apply the mask.
    n_comps : as `fit`'s n_components, except that 50 and None both mean 50, or one less than the
        number of cells or of genes if that is fewer.
    layer : the layer to use in place of X.
    mask_var : the genes to use: a boolean array, the name of such a column of `var`, or None for
        all. By default it is "highly_variable" if `var` has that column.
    key_added : one key for all three slots.
    dtype : that of the scores.
    options : `fit`'s. scanpy's `zero_center` is another name for `center`.
    """
    X = _matrix(adata, layer)
    if mask_var is ...:
        mask_var = _USUAL_MASK if _USUAL_MASK in adata.var.columns else None
    genes = _genes(adata, mask_var)
    if "zero_center" in options:
        options = dict(center=options.pop("zero_center"), **options)
    if n_comps is None or n_comps == _USUAL_COUNT:
        n_comps = max(min(_USUAL_COUNT, adata.n_obs - 1, len(genes) - 1), 1)

    X = select_columns(X, genes)
    model = fit(X, n_comps, **options)
    scores = model.transform(X, device=options.get("device"), progress=options.get("progress"))
    scores = scores.astype(dtype) if kind_of(X).is_lazy else np.asarray(to_host(scores), dtype)
    components = to_host(model.components)
    loadings = np.zeros((adata.n_vars, len(components)), components.dtype)
    loadings[genes] = components.T
    params = {
        "zero_center": bool(options.get("center", True)),
        "use_highly_variable": isinstance(mask_var, str) and mask_var == _USUAL_MASK,
        "mask_var": mask_var if isinstance(mask_var, str | None) else np.array(mask_var, bool),
    }

    keys = ("X_pca", "PCs", "pca") if key_added is None else (key_added,) * 3
    adata.obsm[keys[0]], adata.varm[keys[1]] = scores, loadings
    adata.uns[keys[2]] = {
        "params": params if layer is None else params | {"layer": layer},
        "variance": np.array(to_host(model.explained_variance)),
        "variance_ratio": np.array(to_host(model.explained_variance_ratio)),
    }
    names = adata.var_names[genes]
    return model.with_feature_names(names) if names.is_unique else model


def _matrix(adata: Any, layer: str | None) -> Any:
    if not is_instance(adata, "anndata", "AnnData"):
        raise TypeError(f"fit_anndata takes an AnnData, not {type(adata).__name__}. Use fit.")
    if adata.is_view and adata.isbacked:
        raise ValueError(
            "A view of a backed AnnData cannot hold results. Pass the whole one, with mask_var to "
            "choose genes, or the view's to_memory() or copy(filename)."
        )
    if layer is not None and layer not in adata.layers:
        raise ValueError(f"adata has no layer {layer!r}. Its layers are {list(adata.layers)}.")
    X = adata.X if layer is None else adata.layers[layer]
    if X is None:
        raise ValueError(f"adata has no X. Give one of its layers, {list(adata.layers)}, as layer.")
    return X


def _genes(adata: Any, mask: Any) -> NDArray[Any]:
    if mask is None:
        return np.arange(adata.n_vars)
    if isinstance(mask, str):
        if mask not in adata.var.columns:
            raise ValueError(
                f"adata.var has no column {mask!r}. Add it, or give mask_var an array."
            )
        mask = adata.var[mask]
    mask = np.asarray(mask)
    if mask.dtype != bool or mask.shape != (adata.n_vars,):
        raise ValueError(
            f"mask_var must be True or False for each of the {adata.n_vars} genes, but it has "
            f"shape {mask.shape} and dtype {mask.dtype}."
        )
    if not mask.any():
        raise ValueError("mask_var leaves no genes. Use mask_var=None for all of them.")
    return np.flatnonzero(mask)
