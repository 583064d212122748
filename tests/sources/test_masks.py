"""Fill values are never taken for data, however the mask arrives."""

from collections import deque

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpupca

X = np.random.default_rng(0).random((8, 3))
MASKED = np.ma.masked_equal(X, X[3, 2])


class Variable:
    """As netCDF4's."""

    def __init__(self, values):
        self.values, self.shape = values, values.shape

    def __array__(self, dtype=None, copy=None):
        return self.values


def as_objects(rows):
    objects = np.empty(rows.shape, object)
    for place in np.ndindex(rows.shape):
        objects[place] = rows[place]
    return objects


FORMS = {
    "array": lambda rows: rows,
    "variable": Variable,
    "list": list,
    "tuple": tuple,
    "deque": deque,
    "variables": lambda rows: [Variable(np.ma.asarray(row)) if row.ndim else row for row in rows],
    "elements": lambda rows: as_objects(rows).tolist(),
    "objects": as_objects,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_masked_rows(form):
    model = gpupca.fit(X)
    for call in (
        *(gpupca.fit, gpupca.Accumulator().update, lambda rows: gpupca.fit(iter([X, rows]))),
        *(model.transform, model.inverse_transform, gpupca.PCA().fit(X).transform),
    ):
        with pytest.raises(ValueError, match=r"^X has masked entries, first at \(3, 2\)"):
            call(form(MASKED))
    assert_array_equal(gpupca.fit(form(np.ma.masked_invalid(X))).components, model.components)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_masked_weights(form):
    with pytest.raises(ValueError, match=r"sample_weight has masked entries, first at \(3,\)"):
        gpupca.fit(X, sample_weight=form(MASKED[:, 2]))


@pytest.mark.parametrize("solver", ["auto", "randomized"])
@pytest.mark.parametrize("chunks", [(4, 3), (4, 2)])
def test_dask_chunks(solver, chunks):
    da = pytest.importorskip("dask.array")
    masked, clean = da.from_array(MASKED, chunks), da.from_array(X, chunks)
    for rows, weights in (masked, None), (clean, masked[:, 2]), (clean, list(MASKED[:, 2])):
        with pytest.raises(ValueError, match="masked entries"):
            gpupca.fit(rows, 1, sample_weight=weights, svd_solver=solver)
    with pytest.raises(ValueError, match="masked entries"):
        gpupca.fit(X).transform(masked).compute()
    with pytest.raises(ValueError, match="masked entries"):
        gpupca.fit(X, sample_weight=masked[:, 2])
