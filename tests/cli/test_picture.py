"""`gpupca fit --plot`: each point has its own row's label, whatever rows were dropped."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from gpupca.cli import main, reading

SCORES = np.array([[-6, 3], [-4, -3], [0, 0], [2, -1], [8, 1]]) / np.sqrt(5)


@pytest.fixture
def drawn(run, monkeypatch):
    """The figure that `gpupca fit t.csv --plot p.png` saves with these further options."""
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *a, **k: (figures.append(a[0]), save(*a, **k)))

    def drawn(text, *argv):
        if text is not None:
            Path("t.csv").write_text(text, "utf-8")
        run("fit", "t.csv", "--plot", "p.png", *argv)
        return figures.pop()

    return drawn


def test_colours_follow_their_rows_past_a_dropped_one(drawn):
    text = "kind,x,y\n2,1,3\n1,,1\n2,3,1\n2,4,3\n2,5,3\n1,7,5\n"
    (ax,) = drawn(text, "--color-by", "KIND").axes
    assert ax.get_xlabel() == "PC1 (85.7% explained)"  # of x and y alone
    points, one = ax.collections[0], ax.get_legend().legend_handles[0].get_color()
    is_one = (points.get_facecolors()[:, :3] == one).all(axis=1)
    np.testing.assert_allclose(points.get_offsets()[is_one], np.array([[8, 1]]) / 5**0.5)


def table(header, rows):
    return "\n".join(",".join(map(str, row)) for row in [header, *rows]) + "\n"


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_label_column_is_fitted_only_if_it_is_named(fits):
    Path("t.csv").write_text("id,x,y,z\n1,1,3,0\n2,3,1,1\n3,4,3,1\n4,5,3,0\n5,7,5,0\n")
    plot = ["t.csv", "--plot", "p.png", "--color-by", "z", "--label", "id"]
    assert fits(*plot)[0]["columns"] == ["x", "y"]
    assert fits(*plot, "--columns", "x", "z")[0]["columns"] == ["x", "z"]


def five_samples(form):
    """Save the five rows as t.csv, whose contents and not its name say what it is."""
    frame = pd.read_csv("five.csv").rename(columns={"name": "sample"})
    if form == "transposed":
        frame.set_index("sample").T.to_csv("t.csv")
    elif form == "workbook":
        with open("t.csv", "wb") as file:
            frame.to_excel(file, index=False, engine="openpyxl")
    else:
        frame[["sample"]].assign(e=frame[["x", "y"]].to_numpy(float).tolist()).to_parquet("t.csv")


@pytest.mark.parametrize("form", ["transposed", "workbook", "lists"])
def test_colours_and_labels_in_other_kinds_of_table(drawn, form):
    five_samples(form)
    options = ["--color-by", "sample", "--label", "sample", "--arrows", "0"]
    (ax,) = drawn(None, *options, *(["--transpose"] if form == "transposed" else [])).axes
    at = {text.get_text(): text.xy for text in ax.texts}
    np.testing.assert_allclose([at[name] for name in "abcde"], SCORES, atol=1e-12)
    assert legend_of(ax) == list("abcde")
    points, key = ax.collections[0], [h.get_color() for h in ax.get_legend().legend_handles]
    in_order = points.get_facecolors()[points.get_offsets()[:, 0].argsort(), :3]
    np.testing.assert_array_equal(in_order, key)


def test_axes_count_the_features_of_a_list_column(drawn, refused):
    X = np.random.default_rng(0).normal(size=(9, 4))
    pd.DataFrame({"e": X.tolist()}).to_parquet("t.csv")
    assert drawn(None, "--axes", "3,4").axes[0].get_ylabel().startswith("PC4")
    assert "has only 4 columns" in refused("fit", "t.csv", "--plot", "p.png", "--axes", "1,5")


def test_labels_axes_arrows_and_scree(drawn):
    text = "name,x,y\n007,1,3\ngone,,1\n$b$,3,1\n,4,3\nd,5,3\ne,7,5\n"
    plane, scree = drawn(
        text, "--label", "name", "--axes", "PC2,pc1", "--arrows", "1", "--scree"
    ).axes
    at = {text.get_text(): text.xy for text in plane.texts}
    assert set(at) == {
        "007",
        "$b$",
        "d",
        "e",
        "y",
        "Labels: 4 of 5 points\nArrows: loadings of 1 of 2 columns",
    }
    np.testing.assert_allclose([at["007"], at["$b$"], at["d"], at["e"]], SCORES[[0, 1, 3, 4], ::-1])
    assert plane.get_xlabel() == "PC2 (14.3% explained)"
    assert [bar.get_height() for bar in scree.patches] == pytest.approx([6 / 7, 1 / 7])


@pytest.mark.parametrize(
    ("cells", "legend"),
    [
        (["010", "02", "NA", "", "-9"], ["02", "010", "(missing)"]),
        (["NA", "DE", " DE ", "", "-9"], ["DE", "NA", "(missing)"]),
    ],
)
def test_categories_keep_their_text(drawn, cells, legend):
    rows = zip(cells, [1, 3, 4, 5, 7], [3, 1, 3, 3, 5], strict=True)
    (ax,) = drawn(table("cxy", rows), "--color-by", "c", "--na=-9").axes
    assert legend_of(ax) == legend


def test_measurements_are_read_as_the_files_numbers_for_a_colour_bar(drawn):
    text = "age;x;y\n" + "".join(f"{i},5;{i};{i % 3}\n" for i in range(30)) + "NA;1;1\n"
    (ax,) = drawn(text, "--color-by", "age").axes
    assert (ax.child_axes[0].get_ylabel(), ax.child_axes[0].get_ylim()) == ("age", (0.5, 29.5))
    assert legend_of(ax) == ["(missing)"]


def test_panels_share_their_colours_and_one_legend(drawn):
    kinds = {"f": "aabbb", "m": "bbbbc"}
    rows = [(sex, kinds[sex][i], i, i % 2 / 10) for i in range(5) for sex in "mf"]
    panels = drawn(table("gkxy", rows), "--group-by", "g", "--color-by", "k").axes
    assert panels[0].get_legend() is None
    colours = [handle.get_color() for handle in panels[1].get_legend().legend_handles]
    key = dict(zip(legend_of(panels[1]), colours, strict=True))
    for ax, expected in zip(panels, kinds.values(), strict=True):
        points = ax.collections[0]
        in_order = points.get_facecolors()[points.get_offsets()[:, 0].argsort(), :3]
        np.testing.assert_array_equal(in_order, [key[kind] for kind in expected])


def test_a_streamed_sample_keeps_its_labels(drawn, monkeypatch):
    monkeypatch.setattr(reading, "MEMORY_BYTES", 4000)
    rows = [("low" if i < 500 else "high", f"r{i}", i, i % 2) for i in range(1000)]
    (ax,) = drawn(table("knxy", rows), "--color-by", "k", "--label", "n", "--arrows", "0").axes
    points, high = ax.collections[0], ax.get_legend().legend_handles[0].get_color()
    assert 10 < len(points.get_offsets()) < 1000
    is_high = (points.get_facecolors()[:, :3] == high).all(axis=1)
    np.testing.assert_array_equal(is_high, points.get_offsets()[:, 0] > 0)
    assert all(text.get_text() == f"r{text.xy[0] + 499.5:.0f}" for text in ax.texts[1:])


@pytest.mark.parametrize("by_number", [False, True])
def test_no_text_meets_another_or_leaves_the_image_at_45_letters(drawn, by_number):
    long = ["W" * 44, "from $5 to $9 " * 3 + "or", "공복 혈당 측정값. " * 4]
    random = np.random.default_rng(0)
    values = random.normal(size=(44, 1)) * 1e5 + random.normal(size=(44, 6)) * 4e4
    header = [f"{long[i % 3]}{i}" for i in range(9)]
    rows = [
        (f"{long[2]}{i % 2}", i * 1e4 if by_number else f"{long[0]}{i // 2}", f"{long[1]}{i}", *row)
        for i, row in enumerate(values)
    ]
    options = ["--group-by", header[0], "--color-by", header[1], "--label", header[2], "--scree"]
    figure = drawn(table(header, rows), *options)
    planes, screes = figure.axes[::2], figure.axes[1::2]
    assert all("6 of 6 columns" in ax.texts[0].get_text() for ax in planes)
    parts = [planes[0].child_axes[0] if by_number else planes[0].get_legend()]
    parts += [
        part for ax in planes for part in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts)
    ]
    boxes = [part.get_tightbbox() for part in [*parts, *screes] if part.get_visible()]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--plot p.png --color-by nmae", "did you mean 'name'?"),
        ("--plot p.png --label nmae", "did you mean 'name'?"),
        ("--plot p.png --axes 1,3 -k 2", "--axes needs 3 components, but -k keeps 2"),
        ("--plot p.png --axes 9,1", "the file has only 3 columns"),
        ("--plot p.png --label name -k 1", "--label needs 2 components"),
        ("--color-by name", "--color-by is for the picture: add --plot"),
        ("--arrows 0", "--arrows is for the picture: add --plot"),
    ],
)
def test_bad_options_are_refused_before_the_rows_are_read(refused, monkeypatch, options, message):
    monkeypatch.setattr("gpupca.cli.fit.read", lambda *_: pytest.fail("the rows were read"))
    assert message in refused("fit", "five.csv", *options.split())


def test_axes_beyond_the_fit(refused):
    error = refused("fit", "five.csv", "-k", "0.5", "--plot", "p.png", "--axes", "1,2")
    assert "--axes needs 2 components, but the fit has 1" in error


@pytest.mark.parametrize("axes", ["0,1", "2,2", "1", "1,2,3", "a,b"])
def test_axes_are_two_different_components(capsys, axes):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "five.csv", "--plot", "p.png", "--axes", axes])
    assert "such as 2,3" in capsys.readouterr().err


def test_the_printed_components_are_called_components(run):
    out = run("fit", "five.csv")
    assert "components PC1 PC2 x 0.894 -0.447 y 0.447 0.894" in " ".join(out.split())
    assert "loading" not in out
