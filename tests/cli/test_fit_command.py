"""`gpupca fit`, against NumPy's SVD of the same rows."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from five_rows import FIVE, FIVE_SCORES, numbers, read_csv

import gpupca
from gpupca import cli
from gpupca.cli import main, reading
from gpupca.cli.tables import blocks

ROOT = Path(__file__).parents[2]
MEASURES = ["신장(5cm 단위)", "체중", "총 콜레스테롤"]


@pytest.fixture
def survey():
    rng = np.random.default_rng(0)
    sex = rng.integers(1, 3, 3000)
    X = np.round(rng.normal(size=(3000, 3)) @ rng.normal(size=(3, 3)) * 9 + 100 * sex[:, None], 1)
    X[::7, 2] = X[::50, 0] = np.nan
    rows = [f"{i:05},{sex[i]},{','.join(map(str, X[i]))}".replace("nan", "") for i in range(3000)]
    Path("survey.csv").write_text("\n".join([f"번호,성별,{','.join(MEASURES)}", *rows]), "euc-kr")
    return sex, X


def reference(X, scale=False):
    """Variances, components and scores."""
    centred = (X - X.mean(axis=0)) / (X.std(axis=0, ddof=1) if scale else 1)
    _, sigma, Vt = np.linalg.svd(centred, full_matrices=False)
    Vt *= np.sign(Vt[np.arange(len(Vt)), np.abs(Vt).argmax(axis=1)])[:, None]
    return sigma**2 / (len(X) - 1), Vt, centred @ Vt.T


def test_json(fits):
    (fit,) = fits("five.csv")
    assert fit == {
        "group": None,
        "columns": ["x", "y"],
        "n_samples": 5,
        "rows_dropped": 0,
        "explained_variance": pytest.approx([6, 1]),
        "explained_variance_ratio": pytest.approx([6 / 7, 1 / 7]),
        "components": [pytest.approx(v / np.sqrt(5)) for v in np.array([[2, 1], [-1, 2]])],
    }


def test_a_named_device(run, cupy):
    assert "on cuda" in run("fit", "five.csv", "--device", "cuda", "--scores", "s.npy")
    np.testing.assert_allclose(np.load("s.npy"), FIVE_SCORES, atol=1e-12)


def test_the_printed_account(run):
    Path("t.csv").write_text(FIVE + "f,,1\ng,NA,\n")
    out = run("fit", "t.csv", "--device", "cpu")
    assert "Columns used (2): x, y" in out
    assert "Left out: name (text such as 'a')" in out
    assert "Rows dropped: 2, for gaps in x (2), y (1)" in out
    model = gpupca.fit(numbers(read_csv("five.csv"), 2))
    assert model.summary() in out
    assert str(model.report) in out
    assert "x 0.894 -0.447" in " ".join(out.split())
    assert out.count("Note") == out.count("Note: 29% of the rows were dropped") == 1


@pytest.mark.parametrize("streamed", [False, True])
def test_each_group_is_fitted_and_scored_on_its_own(fits, run, survey, monkeypatch, streamed):
    if streamed:
        monkeypatch.setattr(reading, "MEMORY_BYTES", 10_000)
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 8000)
    sex, X = survey
    options = ["--columns", "신장(5CM단위),체중", "총콜레스테롤", "--group-by", "성별", "--scale"]
    found = fits("survey.csv", *options, "--scores", "s.csv", "--model", "m.npz")
    expected = np.full(X.shape, np.nan)
    for code, fit in zip((1, 2), found, strict=True):
        rows = (sex == code) & ~np.isnan(X).any(axis=1)
        variances, components, expected[rows] = reference(X[rows], scale=True)
        assert (fit["group"], fit["columns"]) == (str(code), MEASURES)
        assert (fit["n_samples"], fit["rows_dropped"]) == (
            rows.sum(),
            (sex == code).sum() - rows.sum(),
        )
        np.testing.assert_allclose(fit["explained_variance"], variances, rtol=1e-9)
        np.testing.assert_allclose(fit["components"], components, atol=1e-9)
    scores = read_csv("s.csv")
    assert scores[0] == ["번호", "성별", "PC1", "PC2", "PC3"]
    assert [row[0] for row in scores[1:]] == [f"{i:05}" for i in range(3000)]
    np.testing.assert_allclose(numbers(scores, 3), expected, atol=1e-9)
    run("transform", "m.npz", "survey.csv", "-o", "again.csv")
    assert Path("again.csv").read_bytes() == Path("s.csv").read_bytes()
    assert ("streamed" in run("fit", "survey.csv", *options)) == streamed


@pytest.mark.parametrize(
    ("cells", "groups"),
    [(["10", "2.0", " 2", "NA"], ["2", "10"]), (["NA", "EU", "EU ", ""], ["EU", "NA"])],
)
def test_group_labels(fits, cells, groups):
    Path("t.csv").write_text("g,x,y\n" + "".join(f"{c},1,3\n{c},4,2\n{c},2,9\n" for c in cells))
    found = fits("t.csv", "--group-by", "G")
    assert [(fit["group"], fit["n_samples"]) for fit in found] == list(
        zip(groups, [6, 3], strict=True)
    )


def test_streaming_holds_few_rows_and_refuses_a_textbook_solver(refused, survey, monkeypatch):
    monkeypatch.setattr(reading, "MEMORY_BYTES", 10_000)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4000)
    args = cli._parser().parse_args(["fit", "survey.csv", "--device", "cpu"])
    (group,) = reading.read(*reading.open_input(args), args).groups.values()
    assert 2500 < group.bytes_held <= 10_000 < group.n_samples * 5 * 8
    assert "is streamed" in refused("fit", "survey.csv", "--solver", "full")


def test_a_tiny_group_is_named_and_the_rest_are_fitted(run):
    Path("t.csv").write_text("g,x,y\na,1,3\na,3,1\na,4,4\nb,1,1\n")
    out = run("fit", "t.csv", "--group-by", "g")
    assert "too few complete rows to fit g = b" in out
    assert "== g = a (3 rows) ==" in out


def test_an_id_column_is_pointed_out(run, survey):
    assert "'번호' holds 9" in run("fit", "survey.csv")
    assert "holds" not in run("fit", "survey.csv", "--scale")
    assert "holds" not in run("fit", "survey.csv", "--exclude", "번호")


def test_a_saved_index_is_a_label(fits):
    Path("t.csv").write_text(",x,y\n0,1,3\n1,3,1\n2,4,4\n")
    assert fits("t.csv")[0]["columns"] == ["x", "y"]


def test_a_column_that_starts_blank_is_used(fits):
    Path("t.csv").write_text("x,y\n" + "1,\n" * 500 + "1,3\n3,1\n4,3\n5,3\n7,5\n")
    (fit,) = fits("t.csv")
    assert (fit["rows_dropped"], fit["explained_variance"]) == (500, pytest.approx([6, 1]))


def test_a_mostly_numeric_column_that_starts_as_text_names_the_cell(refused):
    Path("t.csv").write_text("x,y\n" + "1,low\n" * 300 + "1,3\n" * 900)
    assert "row 2, column 'y': 'low' is not a number" in refused("fit", "t.csv")


def test_options_reach_the_fit(fits, run):
    assert len(fits("five.csv", "-k", "0.8")[0]["components"]) == 1
    options = ["--solver", "full", "--precision", "float64", "--whiten"]
    run("fit", "five.csv", "-k", "1", *options, "--model", "m.npz", "--scores", "s.npy")
    model = gpupca.load("m.npz")
    assert (model.report.solver, model.feature_names) == ("full", ["x", "y"])
    np.testing.assert_allclose(np.load("s.npy"), FIVE_SCORES[:, :1] / np.sqrt(6), atol=1e-12)


def test_plot_has_a_panel_for_each_group(run):
    Path("t.csv").write_text(
        "g,$x$,y\n" + "".join(f"{g},1,3\n{g},3,1\n{g},4,3\n{g},5,3\n{g},7,5\n" for g in "ab")
    )
    run("fit", "t.csv", "--group-by", "g", "--plot", "p.svg")
    svg = Path("p.svg").read_text("utf-8")
    assert svg.count("PC1 (85.7% explained)") == 2
    assert "g = a (5 rows)" in svg
    assert "g = b (5 rows)" in svg


def test_letters_that_no_font_has_cost_one_warning(capsys):
    Path("t.csv").write_text(FIVE.replace("x,y", "\u0378,\u0379"), "utf-8")  # never assigned
    assert main(["fit", "t.csv", "--plot", "p.png"]) == 0
    assert capsys.readouterr().err.count("no installed font") == 1


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("fit none.csv", "none.csv: No such file"),
        ("fit .", "is a folder, but"),
        ("fit five.csv --columns nmae", "did you mean 'name'?"),
        ("fit five.csv --columns name x", "row 2, column 'name': 'a' is not a number"),
        ("fit five.csv --exclude x,y", "no numeric column"),
        ("fit five.csv -k 3", "more than the 2 columns"),
        ("fit five.csv --group-by name", "fewer than 2 complete rows in any group"),
        ("fit five.csv --na 3 --na 1", "gaps: y (4), x (2)"),
        ("fit five.csv --device tpu", "tpu"),
        ("fit five.csv --scores ./five.csv", "would overwrite the input"),
        ("fit five.csv --scores s.csv --model s.csv", "would overwrite --model"),
        ("fit five.csv --scores none/s.csv", "cannot write none/s.csv"),
        ("fit five.csv --plot p.txt", "must end in"),
        ("transform five.csv five.csv", "is not a model"),
    ],
)
def test_errors_are_one_line(refused, argv, message):
    assert message in refused(*argv.split())


def test_a_bad_option_is_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "five.csv", "-k", "0"])
    assert capsys.readouterr().err.count("\n") == 1


def python(code):
    code = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from gpupca.cli import main; {code}"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_a_missing_extra_names_the_install_command():
    result = python("sys.modules['pyarrow'] = None; sys.exit(main(['fit', 'five.csv']))")
    assert result.returncode == 1
    assert result.stderr.endswith(
        "pyarrow is not installed: in your clone of gpupca, run pip install '.[cli]'\n"
    )


def test_slow_libraries_are_not_imported():
    result = python(
        "assert not {'pyarrow', 'chardet', 'matplotlib'} & set(sys.modules); "
        "assert main(['fit', 'five.csv', '--scores', 's.csv', '--plot', 'p.png']) == 0; "
        "assert not {'sklearn', 'matplotlib.pyplot'} & set(sys.modules)"
    )
    assert (result.returncode, result.stderr) == (0, "")
