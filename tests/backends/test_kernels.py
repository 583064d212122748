"""Each kernel alone against NumPy. Small whole numbers make every expected value exact."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less

from gpupca.backends.base import FLOAT32, FLOAT64, Shift
from gpupca.backends.cuda import kernels
from gpupca.backends.cuda.digits import digit_gram
from gpupca.backends.cuda.rates import DIGIT_COUNTS, DIGIT_TYPES

SMS = 3  # few, so that a block loops over its rows even in a small matrix
HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
FUSED = [np.dtype(name) for name in kernels.FUSED_TYPES]
INTEGERS = [np.dtype(code) for code in "?bhHiIqQ"]
# Each layout is a view into a larger array, given as that array's order and the view's slices.
LAYOUTS = {
    "C": ("C", np.s_[1:-1, :]),
    "F": ("F", np.s_[:, 1:-1]),
    "window": ("C", np.s_[1:-1, 1:-3]),  # the rows are aligned with each other, but not with 16
    "strided": ("C", np.s_[::2, ::3]),
    "reversed": ("C", np.s_[::-1, ::-1]),
    "reversed F": ("F", np.s_[::-2, ::-1]),
}


def place(cupy, X, layout="C"):
    """X on the device, surrounded by set bits, which are NaN in every float type."""
    order, view = LAYOUTS[layout]
    shape = [
        size * abs(cut.step or 1) + (cut.start or 0) - (cut.stop or 0)
        for size, cut in zip(X.shape, view, strict=True)
    ]
    bits = np.dtype(f"u{X.itemsize}")
    whole = np.full(shape, np.iinfo(bits).max, bits, order)
    whole[view] = X.view(bits)
    return cupy.asarray(whole).view(X.dtype)[view]


def upload(cupy, *arrays):
    return [None if array is None else cupy.asarray(array) for array in arrays]


def whole_numbers(shape, dtype, seed=0):
    dtype = np.dtype(dtype)
    low, high = {"b": (0, 2), "u": (0, 250)}.get(dtype.kind, (-120, 120))
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def make_shift(shape, parts):
    """A `Shift` with the named parts, all in quarters. Some rows have a scale of zero."""
    rng, (m, n) = np.random.default_rng(1), shape
    sizes = {"pivot": n, "row_scale": m, "column_scale": n}
    return Shift(**{part: rng.integers(0, 9, sizes[part]) / 4 for part in parts})


def shifted(X, shift):
    """The shifted matrix and its moments."""
    pivot, rows, columns = (d if v is None else v for v, d in zip(shift, (0, 1, 1), strict=True))
    rows = np.broadcast_to(rows, len(X))
    P = (X.astype(float) - pivot) * rows[:, None] * columns
    return P, np.stack([rows @ P, (P * P).sum(axis=0)])


def check_gram(cupy, X, layout="C", parts=("pivot",)):
    shift = make_shift(X.shape, parts)
    found = kernels.gram(place(cupy, X, layout), Shift(*upload(cupy, *shift)), SMS).get()
    P, moments = shifted(X, shift)
    assert_array_equal(found, np.vstack([P.T @ P, moments]), err_msg=f"{X.shape}, {layout}")


def check_prepare(cupy, X, precision, layout="C", parts=("pivot",), paired=False):
    shift = make_shift(X.shape, parts)
    x, on_device = place(cupy, X, layout), Shift(*upload(cupy, *shift))
    tile, found = kernels.prepare(x, on_device, precision, True, SMS, paired)
    P, moments = shifted(X, shift)
    assert tile.dtype == precision
    assert tile.flags.f_contiguous if "F" in layout else tile.flags.c_contiguous
    assert_array_equal(tile.get(), P, err_msg=f"{X.shape}, {layout}")
    assert_array_equal(found.get(), moments, err_msg=f"{X.shape}, {layout}")


def check_project(cupy, X, width, precision, layout="C", centred=True):
    (m, n), pivot, offset = X.shape, None, None
    weights = whole_numbers((n, width), precision, seed=1) // 16
    expected = X.astype(float) @ weights
    if centred:
        pivot, offset = make_shift(X.shape, ["pivot"]).pivot, whole_numbers((width,), precision)
        expected -= pivot @ weights + offset
    # An odd margin shows any write past the ends, and misaligns the result.
    margin = 8 if layout == "C" else 7
    room = cupy.full(m * width + 2 * margin, 0.1, precision)
    out = room[margin:-margin].reshape(m, width)
    kernels.project(place(cupy, X, layout), *upload(cupy, pivot, weights, offset), out)
    expected = np.pad(expected.ravel(), margin, constant_values=precision.type(0.1))
    assert_array_equal(room.get(), expected, err_msg=f"{X.shape} to {width}, {layout}")


def check_digit_gram(cupy, X, layout="C", parts=("pivot",), count=3, axis=0):
    shift = make_shift(X.shape, parts)
    x, on_device = place(cupy, X, layout), Shift(*upload(cupy, *shift))
    gram, found = (a.get() for a in digit_gram(x, on_device, count, 0, SMS, axis))
    P, moments = shifted(X, shift)
    exact = P @ P.T if axis else P.T @ P
    assert_array_equal(gram, exact, err_msg=f"{X.shape}, {layout}")
    assert_array_equal(found[1:3], [exact.diagonal()] * 2)
    assert not found[3:].any(), "nothing was rounded"
    if not axis:
        assert_array_equal(found[0], moments[0])


@pytest.mark.parametrize("dtype", FUSED, ids=str)
@pytest.mark.parametrize("n", [5, 12, 27, 50, 131])
def test_gram_of_every_type(cupy, dtype, n):
    check_gram(cupy, whole_numbers((75, n), dtype), parts=("pivot", "row_scale"))


@pytest.mark.parametrize("n", [1, 7, 8, 9, 16, 17, 31, 32, 33, 63, 64, 65, 96, 97, 128, 129, 257])
def test_gram_around_each_boundary(cupy, n):
    for m in (1, 3, 16, 17, 32, 33, 65):
        check_gram(cupy, whole_numbers((m, n), "float32"))


@pytest.mark.parametrize("n", [3, 16, 20, 40, 130])
@pytest.mark.parametrize("parts", [(), ("pivot", "row_scale")], ids=["plain", "scaled"])
def test_gram_split_over_rows(cupy, n, parts):
    check_gram(cupy, whole_numbers((1571, n), "float32"), parts=parts)


@pytest.mark.parametrize("dtype", FUSED + INTEGERS, ids=str)
@pytest.mark.parametrize("precision", [FLOAT32, FLOAT64], ids=str)
def test_prepare_of_every_type(cupy, dtype, precision):
    check_prepare(cupy, whole_numbers((70, 37), dtype), precision, parts=Shift._fields)


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("n", [1, 2, 3, 64, 65, 127, 128, 129, 257])
def test_prepare_around_each_boundary(cupy, n, layout):
    for m in (1, 2, 8, 9, 17, 255, 2049, 4100 * (n < 4) + 5):
        X = whole_numbers((m, n), "float32")
        for paired in (False, True):
            check_prepare(cupy, X, FLOAT32, layout if min(m, n) > 1 else "C", paired=paired)


@pytest.mark.parametrize("parts", [("pivot",), Shift._fields], ids=["plain", "scaled"])
def test_pairs_of_floats_hold_46_bits_at_every_size(cupy, parts):
    rng = np.random.default_rng(0)
    X = ((rng.standard_normal((500, 80)) + 3) * np.geomspace(1e-44, 1e37, 80)).astype(np.float32)
    scales = 10 ** rng.uniform(-9, 1, len(X)), 10 ** rng.uniform(-9, 9, 80)
    shift = Shift(X[0].astype(float), *scales[: len(parts) - 1])
    on_device = Shift(*upload(cupy, *shift))
    found = kernels.prepare(place(cupy, X), on_device, None, True, SMS, paired=True)[1].get()
    P, moments = shifted(X, shift)
    assert_array_less(
        np.abs(found - moments), 2.0**-46 * np.stack([10 * abs(P).sum(0), moments[1]])
    )


def test_prepare_gives_only_what_is_asked(cupy):
    X = whole_numbers((300, 9), "float32")
    x, (P, moments) = place(cupy, X), shifted(X, Shift())
    tile, absent = kernels.prepare(x, Shift(), FLOAT64, False, SMS)
    missing, found = kernels.prepare(x, Shift(), None, True, SMS)
    assert absent is missing is None
    assert_array_equal(tile.get(), P)
    assert_array_equal(found.get(), moments)


@pytest.mark.parametrize("dtype", FUSED, ids=str)
@pytest.mark.parametrize("precision", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("width", [3, 12, 35])
def test_project_of_every_type(cupy, dtype, precision, width):
    for n in (21, 44):  # a multiple of four is read in wider loads
        check_project(cupy, whole_numbers((37, n), dtype), width, precision)


@pytest.mark.parametrize("n", [1, 3, 4, 5, 16, 17, 32, 36, 64, 65, 127, 128, 129, 132, 260])
def test_project_around_each_boundary(cupy, n):
    shapes = [(1, 1), (7, 8), (31, 9), (33, 16), (127, 17), (128, 32), (129, 33), (257, 2)]
    for m, width in shapes:
        check_project(cupy, whole_numbers((m, n), "float32"), width, FLOAT32, centred=m > 100)


def test_project_of_more_rows_than_its_grid(cupy):
    check_project(cupy, whole_numbers((2**19 + 200, 2), "float32"), 1, FLOAT32)


@pytest.mark.parametrize("dtype", [np.dtype(name) for name in DIGIT_TYPES], ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_digit_gram_of_every_type(cupy, dtype, axis):
    for shape in ((1, 1), (255, 15), (256, 16), (257, 17), (33, 70)):
        check_digit_gram(cupy, whole_numbers(shape, dtype), parts=Shift._fields, axis=axis)


@pytest.mark.parametrize("count", DIGIT_COUNTS)
@pytest.mark.parametrize("layout", ["C", "F"])
def test_digit_gram_in_slabs_and_bands(cupy, count, layout):
    for shape in ((9000, 1), (4097, 3), (6200, 9), (40, 1100 // count), (4100, 2)):
        check_digit_gram(cupy, whole_numbers(shape, "float32"), layout, count=count)


def test_digit_gram_in_both_slabs_and_bands(cupy):
    X = whole_numbers((4100, 210), "float32")
    gram, _ = digit_gram(cupy.asarray(X), Shift(), 5, 0, multiprocessors=100)
    assert_array_equal(gram.get(), X.T.astype(float) @ X)


def test_digit_gram_does_not_overflow(cupy):
    """Every lower digit is −128, so the sums of their products are as large as they can be."""
    X = np.full((2**19 + 3, 1), -(2.0**22 + 0x8080), np.float32)
    gram, _ = digit_gram(place(cupy, X), Shift(), 3, 0, multiprocessors=1)
    assert_allclose(gram.get(), len(X) * X[:1].astype(float) ** 2, rtol=1e-15)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n", [12, 44, 132])
def test_every_layout(cupy, layout, n):
    X = whole_numbers((141, n), "float32")
    check_gram(cupy, X, layout, ("pivot", "row_scale"))
    check_digit_gram(cupy, X, layout)
    check_digit_gram(cupy, X, layout, Shift._fields, axis=1)
    check_prepare(cupy, X, FLOAT32, layout, Shift._fields, paired=True)
    check_prepare(cupy, X, FLOAT64, layout, Shift._fields)
    check_project(cupy, X, 6, FLOAT32, layout)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_every_half_value_is_widened_exactly(cupy, dtype):
    X = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(-1, 128)
    tile, _ = kernels.prepare(place(cupy, X), Shift(), FLOAT64, False, SMS)
    with np.errstate(invalid="ignore"):  # signalling NaNs
        assert_array_equal(tile.get(), X.astype(float))
    usual = np.where(np.abs(tile.get()) < 2.0**-126, 0, tile.get())  # a card flushes the others
    tile, _ = kernels.prepare(place(cupy, X), Shift(), FLOAT32, False, SMS, paired=True)
    assert_array_equal(np.where(np.abs(tile.get()) < 2.0**-126, 0, tile.get()), usual)


@pytest.mark.parametrize("dtype", [FLOAT32, *HALVES], ids=str)
@pytest.mark.parametrize("n", [5, 50])
def test_subnormals_are_not_flushed(cupy, dtype, n):
    P = whole_numbers((40, n), float) * float(ml_dtypes.finfo(dtype).smallest_subnormal)
    x, out = place(cupy, P.astype(dtype)), cupy.empty((40, 3))
    assert_array_equal(kernels.gram(x, Shift(), SMS).get()[:n], P.T @ P)
    assert_array_equal(kernels.prepare(x, Shift(), FLOAT64, False, SMS)[0].get(), P)
    assert_array_equal(digit_gram(x, Shift(), 2, 0, SMS)[0].get(), P.T @ P)
    kernels.project(x, None, cupy.asarray(np.eye(n, 3)), None, out)
    assert_array_equal(out.get(), P[:, :3])


@pytest.mark.parametrize("dtype", [FLOAT32, *HALVES], ids=str)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("n", [5, 50])
def test_a_bad_value_spoils_only_its_own_column_and_row(cupy, dtype, value, n):
    """Even in the last corner, which padding repeats, and even in a row of no weight."""
    X = whole_numbers((41, n), dtype)
    X[-1, -1] = value
    x, out = place(cupy, X), cupy.empty((41, 3))
    shift = Shift(None, cupy.asarray(np.arange(40.0, -1, -1)))
    squares = [
        kernels.gram(x, shift, SMS)[-1],
        kernels.prepare(x, shift, None, True, SMS)[1][1],
        kernels.prepare(x, shift, None, True, SMS, paired=True)[1][1],
        digit_gram(x, shift, 3, 0, SMS)[1][1],
    ]
    for found in squares:
        assert np.flatnonzero(~np.isfinite(found.get())).tolist() == [n - 1]
    kernels.project(x, None, cupy.zeros((n, 3)), None, out)
    assert np.flatnonzero(np.isnan(out.get()[:, 0])).tolist() == [40]


@pytest.mark.parametrize(
    ("dtype", "pivot"), [("int64", 2**62), ("int64", -(2**62)), ("uint64", 2**64 - 2**40)]
)
def test_integers_beyond_a_double_keep_their_last_digits(cupy, dtype, pivot):
    small = whole_numbers((50, 3), "int64")
    X = (small.astype(object) + pivot).astype(dtype)
    shift = Shift(cupy.full(3, float(pivot)))
    assert_array_equal(kernels.prepare(place(cupy, X), shift, FLOAT64, False, SMS)[0].get(), small)


@pytest.mark.parametrize("n", [20, 130])
def test_results_have_float64_rounding_and_repeat_bit_for_bit(cupy, n):
    X = np.random.default_rng(0).standard_normal((1100, n), np.float32) + 1000
    x, shift = place(cupy, X), Shift(cupy.full(n, 1000.0))
    P = X.astype(float) - 1000
    weights = np.random.default_rng(1).standard_normal((n, 5))

    def results():
        out = cupy.empty((len(X), 5))
        kernels.project(x, shift.pivot, cupy.asarray(weights), None, out)
        return out, kernels.gram(x, shift, SMS)[:n], kernels.prepare(x, shift, None, True, SMS)[1]

    expected = P @ weights, P.T @ P, shifted(P, Shift())[1]
    for first, second, exact in zip(results(), results(), expected, strict=True):
        assert first.get().tobytes() == second.get().tobytes()
        assert_allclose(first.get(), exact, rtol=0, atol=1e-14 * np.abs(exact).max())


@pytest.mark.parametrize("architecture", [0, 800])
def test_the_matrix_product_of_older_cards(cupy, monkeypatch, architecture):
    if architecture > 10 * int(cupy.cuda.Device().compute_capability):
        pytest.skip("this card lacks that instruction")
    monkeypatch.setattr(kernels, "OPTIONS", (*kernels.OPTIONS, f"-DMMA_ARCH={architecture}"))
    for n in (27, 131):
        check_gram(cupy, whole_numbers((75, n), "float32"), parts=("pivot", "row_scale"))
    check_project(cupy, whole_numbers((75, 44), "float32"), 12, FLOAT32)
