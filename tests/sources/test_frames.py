"""DataFrames give names, and are matched to a model by them."""

import datetime
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpupca
from gpupca.sources.frames import frame_values

pd = pytest.importorskip("pandas")
X = np.random.default_rng(0).standard_normal((30, 3))
COLUMNS = dict(zip(["height", "weight", "âge"], X.T, strict=True))


@pytest.fixture(
    params=["pandas.DataFrame", "polars.DataFrame", "pyarrow.table", "pyarrow.record_batch"]
)
def frame(request):
    library, maker = request.param.split(".")
    return getattr(pytest.importorskip(library), maker)


@pytest.fixture
def model():
    return gpupca.fit(X, 2).with_feature_names(list(COLUMNS))


def test_a_frame_gives_names_and_numpy_results(frame, model):
    fitted = gpupca.fit(frame(COLUMNS), 2)
    assert fitted.feature_names == ["height", "weight", "âge"]
    assert type(fitted.components) is np.ndarray
    assert_allclose(fitted.components, model.components, atol=1e-13)


def test_a_frame_can_be_fitted_on_a_gpu(cupy, frame, model):
    fitted = gpupca.fit(frame(COLUMNS), 2, device="cuda")
    assert fitted.report.device == "cuda:0"
    assert_allclose(fitted.transform(frame(COLUMNS), device="cuda"), model.transform(X), atol=1e-12)


@pytest.mark.parametrize("method", ["transform", "reconstruction_error", "hotelling_t2"])
def test_order_and_extra_columns_do_not_matter(frame, model, method):
    shuffled = frame({"id": ["x"] * 30, **dict(reversed(COLUMNS.items())), "gaps": [np.nan] * 30})
    assert_allclose(getattr(model, method)(shuffled), getattr(model, method)(X), atol=1e-13)


def test_names_are_never_patterns(frame):
    columns = dict(zip(["*", "^h.*$", "h"], X.T, strict=True))
    model = gpupca.fit(frame(columns))
    assert_allclose(model.transform(frame(dict(reversed(columns.items())))), model.transform(X))


def test_a_missing_column_is_named_with_the_nearest(frame, model):
    renamed = {"height": X[:, 0], "Weight_kg": X[:, 1], "âge": X[:, 2]}
    with pytest.raises(ValueError, match=r"no column 'weight' .*nearest name is 'Weight_kg'"):
        model.transform(frame(renamed))
    with pytest.raises(ValueError, match=r"no column 'weight', nor 1 more .*fitted\. Add"):
        model.transform(frame({"height": X[:, 0]}))


@pytest.mark.parametrize("value", ["1.5", datetime.datetime(2020, 1, 1), ["x"], b"1"], ids=repr)
def test_a_column_that_is_not_numeric_is_named(frame, model, value):
    for call in gpupca.fit, model.transform:
        with pytest.raises(TypeError, match="Column 'weight' is not numeric"):
            call(frame(COLUMNS | {"weight": [value] * 30}))


@pytest.mark.parametrize("dtype", ["category", "complex128", "timedelta64[s]", "string"])
def test_pandas_types_that_only_look_numeric(dtype):
    with pytest.raises(TypeError, match="Column 'code' is not numeric"):
        gpupca.fit(pd.DataFrame({"x": X[:3, 0], "code": pd.Series([1, 2, 3]).astype(dtype)}))


@pytest.mark.parametrize("values", [[1.5, 2.5], [1, 2], [True, False], [Decimal(1), Decimal(2)]])
def test_a_missing_value_is_placed(frame, values):
    with pytest.raises(ValueError, match=r"NaN, first at row 2, column 1 \('b'\)"):
        gpupca.fit(frame({"a": [1, 2, 3], "b": [*values, None]}))


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_pandas_types(backend):
    pytest.importorskip(backend.removesuffix("_nullable"))
    plain = pd.DataFrame({"a": [0.5, 1.5, 4.0], "b": [1, 2, 2**40 + 1], "c": [True, False, True]})
    nullable = plain.convert_dtypes(dtype_backend=backend)
    assert_array_equal(frame_values(nullable, None)[0], plain.to_numpy(float), strict=True)
    nullable.loc[1, "c"] = pd.NA
    with pytest.raises(ValueError, match=r"NaN, first at row 1, column 2 \('c'\)"):
        gpupca.fit(nullable)


@pytest.mark.parametrize(
    ("other", "result"), [("f4", "f4"), ("f8", "f8"), ("i8", "f8"), ("u4", "f8")]
)
def test_mixed_types_lose_no_digits(frame, other, result):
    large = np.array([2**24 + 1, 0, 5]).astype(other)
    mixed = frame({"a": np.float32([0.1, 2, 3]), "b": large})
    assert gpupca.fit(mixed).components.dtype == result
    assert frame_values(mixed, None)[0][:, 1].tolist() == large.tolist()


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_of_one_type_is_not_copied(library):
    whole = pytest.importorskip(library).DataFrame(np.asfortranarray(X))
    values, names = frame_values(whole, None)
    assert np.shares_memory(values, frame_values(whole, names)[0])


def test_duplicate_names_matter_only_where_they_are_used(model):
    twice = pd.DataFrame(X[:, [0, 0, 1, 2, 1]], columns=["id", "height", "weight", "âge", "id"])
    assert_allclose(model.transform(twice), model.transform(X))
    with pytest.raises(ValueError, match=r"2 columns named 'id'.*Rename"):
        gpupca.fit(twice)
    with pytest.raises(ValueError, match="3 columns named 'height'"):
        model.transform(twice.rename(columns={"id": "height"}))


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ([2020, 2021, 2022], ["2020", "2021", "2022"]),
        ([2, 0, 1], ["2", "0", "1"]),
        (["a", 1, 2.5], ["a", "1", "2.5"]),
        (
            pd.MultiIndex.from_product([["a"], ["x", "y", "z"]]),
            ["('a', 'x')", "('a', 'y')", "('a', 'z')"],
        ),
    ],
)
def test_other_labels_are_matched_as_text(labels, names):
    labelled = pd.DataFrame(X, columns=labels)
    model = gpupca.fit(labelled)
    assert model.feature_names == names
    assert_allclose(model.transform(labelled.iloc[:, ::-1]), model.transform(X))


def test_default_labels_are_not_names():
    model = gpupca.fit(pd.DataFrame(X))
    assert model.feature_names is None
    assert_allclose(model.transform(pd.DataFrame(COLUMNS)), model.transform(X))


def test_a_series_is_one_row_by_name(model):
    table = pd.DataFrame(COLUMNS).iloc[:, ::-1]
    for row in table.iloc[4], table.assign(id="x").iloc[4], table.convert_dtypes().iloc[4]:
        assert_allclose(model.transform(row), model.transform(X[4]), strict=True)
    with pytest.raises(TypeError, match="Column 'weight' is not numeric: it holds '70'"):
        model.transform(table.assign(weight="70").iloc[4])
    with pytest.raises(ValueError, match="must have 2 dimensions"):
        gpupca.fit(table["height"])


def test_streams_and_the_estimator_use_the_names(frame, model):
    table, backward = frame(COLUMNS), frame(dict(reversed(COLUMNS.items())))
    streamed = gpupca.Accumulator().update(table[:10]).update(backward[10:]).fit(2)
    assert_allclose(streamed.transform(backward), model.transform(X), atol=1e-12)
    pca = gpupca.PCA(2).fit(table)
    assert list(pca.feature_names_in_) == list(COLUMNS)
    assert_allclose(pca.transform(table), model.transform(X), atol=1e-12)
    with pytest.raises(ValueError, match="same order"):
        pca.transform(backward)


def test_empty_frames(frame, model):
    empty = frame(COLUMNS)[:0]
    assert model.transform(empty).shape == (0, 2)
    with pytest.raises(ValueError, match="no rows"):
        gpupca.fit(empty)
    with pytest.raises(ValueError, match="no columns"):
        gpupca.fit(frame({}))
