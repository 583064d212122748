"""Loaders and other iterables of batches."""

import numpy as np
import pytest
import scipy.sparse
from reference import assert_meets_contract, with_decay

import gpupca

X = with_decay(np.random.default_rng(0), 40, 5, 1) + 2
PARTS = np.split(X, [5, 25])
LABELLED = [(part, np.arange(len(part))) for part in PARTS]


class Loader:
    def __iter__(self):
        yield from PARTS


@pytest.mark.parametrize(
    "batches",
    [
        Loader(),
        PARTS,
        dict(enumerate(PARTS)).values(),
        LABELLED,
        [list(pair) for pair in LABELLED],
        [(part, -part) for part in PARTS],
        [scipy.sparse.dok_array(part) for part in PARTS],
        [PARTS[0], list(PARTS[1]), tuple(map(tuple, PARTS[2]))],
        [PARTS[0], (PARTS[1].tolist(), "labels"), [PARTS[2]]],
    ],
)
def test_any_iterable_of_batches(batches):
    model = gpupca.fit(batches, 3)
    assert (model.n_samples, model.report.solver) == (40, "stream_factor")
    assert_meets_contract(model, X)


@pytest.mark.parametrize("rows", [X.tolist(), list(X), tuple(map(tuple, X))])
def test_a_list_of_rows_is_one_matrix(rows):
    assert_meets_contract(gpupca.fit(rows, 3, svd_solver="full"), X)


def test_transform_still_stacks_a_list_of_matrices():
    assert gpupca.fit(X, 2).transform([X, X]).shape == (2, 40, 2)
    with pytest.raises(TypeError, match="Only fit takes"):
        gpupca.fit(X, 2).transform(Loader())


def test_a_list_that_may_be_all_rows_is_refused():
    with pytest.raises(ValueError, match="list of 3 matrices of one width"):
        gpupca.fit(iter([PARTS]))


@pytest.mark.parametrize("batch", [{"pixels": X, "label": 0}, ({"pixels": X}, 0)])
@pytest.mark.parametrize("container", [iter, list])
def test_a_dict_batch_is_told_how_to_pick_its_field(batch, container):
    with pytest.raises(TypeError, match=r"fit\(batch\['pixels'\] for batch in batches\)"):
        gpupca.fit(container([batch]))


def test_data_loaders():
    torch = pytest.importorskip("torch")
    from torch.utils.data import DataLoader, TensorDataset

    rows = torch.from_numpy(X)
    for dataset in rows, TensorDataset(rows, torch.arange(40)), TensorDataset(rows, -rows):
        pca = gpupca.PCA(3).fit(DataLoader(dataset, 13, shuffle=True))
        assert isinstance(pca.components_, torch.Tensor)
        assert_meets_contract(pca.model_, X)
    with pytest.raises(TypeError, match="change its order"):
        pca.fit_transform(DataLoader(rows, 13, shuffle=True))
    columns = DataLoader(X.tolist(), 10)  # it collates lists into a list of columns
    for batches in columns, iter(columns):
        with pytest.raises(ValueError, match="must have 2 dimensions"):
            gpupca.fit(batches)
