"""The figures show the model's numbers, and the user's words as typed."""

import io
import itertools
import pickle

import numpy as np
import pytest

pytest.importorskip("matplotlib")
from matplotlib import colormaps, font_manager
from matplotlib.figure import Figure

import gpupca
from gpupca import plot
from gpupca.plot.text import literal

X = np.array([[1.0, 3], [3, 1], [4, 3], [5, 3], [7, 5]])
SCORES = np.array([[-6, 3], [-4, -3], [0, 0], [2, -1], [8, 1]]) / np.sqrt(5)


@pytest.fixture
def ax():
    """Axes that are rendered afterwards, when a missing glyph or bad mathematics would show."""
    ax = Figure().add_subplot()
    yield ax
    ax.figure.draw_without_rendering()


def drawn_points(ax):
    points = np.asarray(ax.collections[0].get_offsets())
    return points[np.argsort(points[:, 0])]


def test_scree(ax):
    assert plot.scree(gpupca.fit(X), ax) is ax
    assert [bar.get_height() for bar in ax.patches] == pytest.approx([6 / 7, 1 / 7])
    assert ax.lines[0].get_ydata() == pytest.approx([6 / 7, 1])


def test_scree_of_many_components(ax):
    model = gpupca.fit(np.random.default_rng(0).normal(size=(200, 100)))
    (steps,) = plot.scree(model, ax).patches
    np.testing.assert_array_equal(steps.get_data().values, model.explained_variance_ratio)


def test_scores(ax):
    assert plot.scores(gpupca.fit(X), X, ax=ax) is ax
    np.testing.assert_allclose(drawn_points(ax), SCORES, atol=1e-12)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("PC1 (85.7% explained)", "PC2 (14.3% explained)")


def test_other_components(ax):
    plot.scores(gpupca.fit(X), X, components=(1, 0), ax=ax)
    np.testing.assert_allclose(drawn_points(ax), SCORES[[1, 3, 2, 4, 0], ::-1], atol=1e-12)
    assert ax.get_xlabel().startswith("PC2")


def test_one_component_is_a_histogram(ax):
    plot.biplot(gpupca.fit(X, 1), X, ax=ax)
    assert ax.patches[0].get_data().values.sum() == 5


def test_device_arrays(ax, cupy):
    data = cupy.asarray(X)
    model = gpupca.fit(data)
    plot.biplot(model, data, cupy.asarray(np.arange(5) % 2), ax=ax)
    np.testing.assert_allclose(drawn_points(ax), SCORES, atol=1e-12)
    bars = plot.scree(model, Figure().add_subplot()).patches
    assert [bar.get_height() for bar in bars] == pytest.approx([6 / 7, 1 / 7])


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_other_array_libraries(ax, library):
    xp = pytest.importorskip(library)
    data = xp.asarray(X.astype(np.float32))
    plot.biplot(gpupca.fit(data), data, xp.asarray([0, 0, 1, 1, 1]), ax=ax)
    np.testing.assert_allclose(drawn_points(ax), SCORES, atol=1e-5)


def test_data_frames(ax):
    frame = pytest.importorskip("pandas").DataFrame(
        {"x": X[:, 0], "y": X[:, 1], "g": list("aabbb")}
    )
    plot.biplot(gpupca.fit(frame[["x", "y"]]), frame[["x", "y"]], frame["g"], ax=ax)
    np.testing.assert_allclose(drawn_points(ax), SCORES, atol=1e-12)
    assert ax.get_legend().get_title().get_text() == "g"
    ax.figure.draw_without_rendering()
    assert {text.get_text() for text in ax.texts} == {
        "x",
        "y",
        "Arrows: loadings of 2 of 2 columns",
    }


@pytest.mark.parametrize("container", [list, np.array, lambda labels: np.array(labels, object)])
def test_group_names_are_drawn_as_typed(ax, container):
    plot.scores(gpupca.fit(X), X, container(["_a", "_a", r"$\oops$", "_a", "_a"]), ax=ax)
    legend = ax.get_legend()
    assert [text.get_text() for text in legend.get_texts()] == [r"$\oops$", "_a"]
    odd_one = np.abs(ax.collections[0].get_offsets()).sum(axis=1).argmin()
    colour = ax.collections[0].get_facecolors()[odd_one, :3]
    np.testing.assert_array_equal(colour, legend.legend_handles[0].get_color())


def test_many_points_are_an_image_in_which_one_outlier_shows(ax):
    data = np.random.default_rng(0).normal(size=(50_000, 2)) * [2, 1]
    data[0] = [30, -20]
    model = gpupca.fit(data)
    plot.scores(model, data, np.arange(len(data)) == 0, ax=ax)
    assert not ax.collections
    pixels, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    x, y = model.transform(data[0])
    where = np.array([(y - bottom) / (top - bottom), (x - left) / (right - left)]) * len(pixels)
    *colour, alpha = pixels[tuple(where.astype(int))] / 255
    assert alpha > 0.3
    assert colour == pytest.approx(ax.get_legend().legend_handles[1].get_color(), abs=1 / 255)


def test_arrows_are_proportional_to_the_loadings(ax):
    model = gpupca.fit(X).with_feature_names([r"$\oops$", "y"])
    tips = {text.get_text(): text.xy for text in plot.biplot(model, X, ax=ax).texts}
    stretch = np.array([tips[r"$\oops$"], tips["y"]]) / model.loadings.T
    assert stretch[0, 0] > 0
    np.testing.assert_allclose(stretch, stretch[0, 0])


def shown(ax):
    """The caption, and the names that found room, once it is seen that all are apart and inside."""
    ax.figure.draw_without_rendering()
    texts = [text for text in ax.texts if text.get_visible()]
    boxes = [(text.get_bbox_patch() or text).get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())
    caption, *names = (text.get_text() for text in texts)
    return caption, names


def legend_of(ax):
    legend = ax.get_legend()
    pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text(): tuple(handle.get_color()) for text, handle in pairs}


def colours_along_a_line(ax, groups):
    """Each row's colour, from a plot in which the rows lie in order along PC1."""
    data = np.column_stack([np.arange(len(groups)), np.arange(len(groups)) % 2 / 10])
    (points,) = plot.scores(gpupca.fit(data), data, groups, ax=ax).collections
    return [tuple(rgb) for rgb in points.get_facecolors()[points.get_offsets()[:, 0].argsort(), :3]]


def two_factors(strong, weak):
    """Columns x0... follow a strong factor, and the last `weak` follow a weak one, ever more."""
    factors = np.linalg.qr(np.random.default_rng(0).normal(size=(60, 2)))[0]
    return np.hstack(
        [
            np.outer(factors[:, 0], np.linspace(5, 6, strong)),
            np.outer(factors[:, 1], np.linspace(1, 2, weak)),
        ]
    )


@pytest.mark.parametrize("whiten", [False, True])
def test_the_weaker_axis_gets_half_of_the_arrows(ax, whiten):
    data = two_factors(20, 5)
    plot.biplot(gpupca.fit(data, 2, whiten=whiten), data, arrows=6, ax=ax)
    assert shown(ax) == (
        "Arrows: loadings of 6 of 25 columns",
        ["x19", "x24", "x18", "x23", "x17", "x22"],
    )


def test_a_column_that_neither_axis_uses_has_no_arrow(ax):
    data = np.column_stack([X, np.ones(5)])
    plot.biplot(gpupca.fit(data), data, ax=ax)
    assert shown(ax) == ("Arrows: loadings of 2 of 3 columns", ["x0", "x1"])


@pytest.mark.parametrize(("units", "aspect"), [(1, 1), (100, "auto")])
def test_the_axes_share_a_scale_unless_the_cloud_would_be_a_line(ax, units, aspect):
    data = X * [units, 1]
    assert plot.biplot(gpupca.fit(data), data, ax=ax).get_aspect() == aspect


def test_rounding_error_is_not_magnified_into_a_second_axis(ax):
    data = np.outer(np.random.default_rng(0).normal(size=30), [1, 2, 3])
    plot.biplot(gpupca.fit(data), data, ax=ax)
    assert shown(ax)[1] == ["x2", "x1", "x0"]
    assert np.ptp(ax.get_ylim()) > np.ptp(ax.get_xlim()) / 2


LONG = ["W" * 43, "costs from $5 to $9 in the year of the poll", "공복_혈당" * 8 + "측정값"]


@pytest.mark.filterwarnings("ignore:Glyph", "ignore:Matplotlib currently does not support")
@pytest.mark.parametrize("layout", [None, "constrained"])
@pytest.mark.parametrize("stem", LONG, ids=["wide", "dollars", "korean"])
def test_45_letter_names_of_parallel_arrows_stay_whole_apart_and_inside(stem, layout):
    data, names = two_factors(6, 4), [f"{stem}#{i}" for i in range(10)]
    assert len(names[0]) == 45
    ax = Figure((8, 6), layout=layout).add_subplot()
    plot.biplot(gpupca.fit(data, 2).with_feature_names(names), data, ax=ax)
    caption, drawn = shown(ax)
    assert caption == "Arrows: loadings of 10 of 10 columns"
    assert {"".join(name.split()) for name in drawn} == {"".join(name.split()) for name in names}


def test_labels_are_placed_anew_and_recounted_when_the_figure_changes(ax):
    data = two_factors(6, 4)
    model = gpupca.fit(data, 2).with_feature_names([f"{LONG[1]} {i}" for i in range(10)])
    plot.biplot(model, data, ax=ax)
    ax.figure.set(size_inches=(3.5, 2), dpi=200)
    caption, drawn = shown(ax)
    assert 0 < len(drawn) < 10
    assert caption == f"Arrows: loadings of {len(drawn)} of 10 columns"
    assert sum(arrow.get_visible() for arrow in ax.patches) == len(drawn)
    ax.figure.set_size_inches(9, 7)
    assert len(shown(pickle.loads(pickle.dumps(ax)))[1]) == 10


@pytest.mark.parametrize("kind", ["svg", "pdf"])
def test_vector_formats_place_labels_at_their_own_resolution(ax, kind):
    plot.biplot(gpupca.fit(X), X, labels=list("abcde"), ax=ax).figure.savefig(
        io.BytesIO(), format=kind
    )
    assert ax.texts[0].get_text() == "Labels: 5 of 5 points\nArrows: loadings of 2 of 2 columns"
    assert max(np.hypot(*text.xyann) for text in ax.texts) < 15


def test_each_label_is_at_its_own_point(ax):
    plot.scores(gpupca.fit(X), X, labels=["a", r"$\oops$", None, 4.0, "e"], ax=ax)
    caption, names = shown(ax)
    assert (caption, sorted(names)) == ("Labels: 4 of 5 points", [r"$\oops$", "4", "a", "e"])
    at = {text.get_text(): text.xy for text in ax.texts}
    np.testing.assert_allclose([at["a"], at[r"$\oops$"], at["4"], at["e"]], SCORES[[0, 1, 3, 4]])


@pytest.mark.parametrize("n_rows", [300, 20_000])
def test_in_a_crowd_the_outlier_is_named_first(ax, n_rows):
    data = np.random.default_rng(0).normal(size=(n_rows, 2))
    data[77] = 9
    plot.biplot(gpupca.fit(data), data, labels=[f"row {i}" for i in range(n_rows)], ax=ax)
    caption, names = shown(ax)
    assert names[0] == "row 77"
    assert caption.startswith(f"Labels: {len(names) - 2} of {n_rows:,} points")


def test_points_out_of_view_are_not_named(ax):
    plot.scores(gpupca.fit(X), X, labels=list("abcde"), ax=ax).set_xlim(0.5, 5)
    assert shown(ax) == ("Labels: 2 of 5 points", ["e", "d"])


@pytest.mark.parametrize(
    ("groups", "legend"),
    [
        (["s10", None, "s2", float("nan"), "", "nan"], ["nan", "s2", "s10", "(missing)"]),
        (np.array([10, np.nan, -2, np.nan, np.nan, 9]), ["-2", "9", "10", "(missing)"]),
        ([True, None, False, None, None, True], ["False", "True", "(missing)"]),
    ],
)
def test_categories_are_in_order_and_gaps_are_grey(ax, groups, legend):
    colours = colours_along_a_line(ax, groups)
    key = legend_of(ax)
    assert list(key) == legend
    assert colours[1] == colours[3] == colours[4] == key["(missing)"] == (0.8, 0.8, 0.8)
    assert colours[0] == key[legend[-2]]


def test_the_twenty_commonest_of_many_categories_have_colours(ax):
    groups = [f"rare {i}" for i in range(30)] + [f"common {i}" for i in range(20)] * 2
    colours = colours_along_a_line(ax, groups)
    key = legend_of(ax)
    assert list(key) == [*groups[30:50], "(30 more)"]
    assert len(set(key.values())) == 21
    assert colours == [key.get(group, key["(30 more)"]) for group in groups]


@pytest.mark.parametrize("container", [list, np.array])
def test_measurements_have_a_colour_bar(ax, container):
    colours = colours_along_a_line(ax, container([*range(10, 40), np.nan]))
    (bar,) = ax.child_axes
    assert bar.get_ylim() == (10, 39)
    np.testing.assert_allclose(
        colours[:-1], colormaps["viridis"](np.arange(30) / 29)[:, :3], atol=0.02
    )
    assert legend_of(ax) == {"(missing)": colours[-1]}


def test_a_density_image_has_the_colour_of_each_pixels_mean_value(ax):
    data = np.repeat([[-2.0, 0], [2, 0], [0, 1]], 4000, axis=0)
    values = np.concatenate(
        [
            np.resize([0, 100, np.nan, np.nan], 4000),
            np.full(4000, np.nan),
            np.resize(np.arange(21), 4000),
        ]
    )
    pixels = plot.scores(gpupca.fit(data), data, values, ax=ax).images[0].get_array() / 255
    expected = [colormaps["viridis"](0.5)[:3], (0.8, 0.8, 0.8), colormaps["viridis"](0.1)[:3]]
    np.testing.assert_allclose(pixels[pixels[..., 3] > 0][:, :3], expected, atol=0.02)


@pytest.mark.parametrize("layout", [None, "constrained", "new"])
@pytest.mark.parametrize(
    "groups", [[f"{LONG[1]}{i}" for i in range(60)], np.arange(60) * 1e3], ids=["legend", "bar"]
)
def test_the_key_is_beside_the_points_and_inside_the_image(groups, layout, monkeypatch):
    monkeypatch.setattr("matplotlib.pyplot.figure", Figure)
    data = two_factors(2, 2)
    ax = None if layout == "new" else Figure(layout=layout).add_subplot()
    ax = plot.scores(gpupca.fit(data), data, groups, ax=ax)
    ax.figure.draw_without_rendering()
    box = (ax.get_legend() or ax.child_axes[0]).get_tightbbox()
    assert box.x0 >= ax.bbox.x1
    assert all(ax.figure.bbox.contains(*corner) for corner in box.corners())


# The first needs a font that comes with matplotlib, so it runs everywhere.
@pytest.mark.parametrize("name", ["𝒜", "체중"])
def test_a_font_is_found_for_letters_that_the_default_lacks(ax, name):
    fonts = [f.fname for f in font_manager.fontManager.ttflist if "Last" not in f.name]
    if not any(font_manager.get_font(font).get_char_index(ord(name[0])) for font in fonts):
        pytest.skip("no installed font has these letters")
    assert len(literal([name])["fontfamily"]) == len(literal(["é"])["fontfamily"]) + 1
    plot.biplot(gpupca.fit(X).with_feature_names([name, "y"]), X, [name] * 5, ax=ax)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"components": (1, 2)}, "from 0 to 1"),
        ({"groups": [1, 2]}, "groups .* one label for each of 5"),
        ({"labels": ["a"]}, "labels .* one label for each of 5"),
        ({"arrows": -1}, "0 or more"),
    ],
)
def test_bad_arguments(ax, options, message):
    with pytest.raises(ValueError, match=message):
        plot.biplot(gpupca.fit(X), X, ax=ax, **options)
