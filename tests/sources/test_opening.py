"""Each kind of input is recognised once, and refused where it cannot be used."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import gpupca
from gpupca.sources.opening import KINDS, kind_of

X = np.random.default_rng(0).poisson(1.0, (40, 3)).astype(float)


def test_no_two_kinds_claim_one_input():
    da = pytest.importorskip("dask.array")
    examples = pd.DataFrame(X), sp.csr_array(X), da.from_array(X), iter([X])
    for example in examples:
        assert [kind for kind in KINDS if kind.recognises(example)] == [kind_of(example)]
    assert kind_of(X) is kind_of(X.tolist())
    assert kind_of(X) not in KINDS


def test_an_iterator_may_mix_every_other_kind():
    da = pytest.importorskip("dask.array")
    kinds = pd.DataFrame, sp.csr_array, da.from_array, np.ndarray.tolist
    model = gpupca.fit(kind(part) for kind, part in zip(kinds, np.split(X, 4), strict=True))
    assert_allclose(model.singular_values, gpupca.fit(X).singular_values, rtol=1e-10)


def test_a_refused_iterator_is_left_unread():
    pca, batches = gpupca.PCA().fit(X), iter([X])
    for call in pca.transform, pca.partial_fit, pca.model_.transform, gpupca.Accumulator().update:
        with pytest.raises(TypeError, match="Only fit takes an iterator"):
            call(batches)
    assert next(batches) is X


def test_the_sparse_packages_arrays_are_sparse_input():
    given = pytest.importorskip("sparse").COO(X)
    model = gpupca.fit(given)
    assert_allclose(model.transform(given), gpupca.fit(X).transform(X), atol=1e-10)
