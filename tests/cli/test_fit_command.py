"""`gpupca fit` and `gpupca transform`, against NumPy's SVD of the same rows."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("duckdb")
import pyarrow as pa
import pyarrow.parquet as pq

import gpupca
from gpupca import cli
from gpupca.cli import main, reading
from gpupca.cli.tables import blocks

ROOT = Path(__file__).parents[2]
FIVE = "name,x,y\na,1,3\nb,3,1\nc,4,3\nd,5,3\ne,7,5\n"
FIVE_SCORES = np.array([[-6, 3], [-4, -3], [0, 0], [2, -1], [8, 1]]) / np.sqrt(5)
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


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def numbers(rows, last):
    return np.array([[float(cell or "nan") for cell in row[-last:]] for row in rows[1:]])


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
    assert "Note" not in out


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
    (group,) = reading.read(reading.open_input(args), args).groups.values()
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


@pytest.mark.parametrize("text", [FIVE + "합계,20,15\n", FIVE.replace("a,1", "all,20,15\na,1")])
def test_a_total_row_is_left_out(run, fits, text):
    Path("t.csv").write_text(text, "utf-8")
    assert fits("t.csv")[0]["explained_variance"] == pytest.approx([6, 1])
    assert "is the total of the others" in run("fit", "t.csv")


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


@pytest.mark.parametrize("gap", [False, True])
def test_npy_in_and_out(fits, run, gap):
    X = np.vstack([numbers(read_csv("five.csv"), 2), np.full((int(gap), 2), np.nan)])
    np.save("x.npy", X)
    (fit,) = fits("x.npy", "--model", "m.npz")
    assert (fit["rows_dropped"], fit["explained_variance"]) == (gap, pytest.approx([6, 1]))
    run("transform", "m.npz", "x.npy", "-o", "s.npy")
    np.testing.assert_allclose(np.load("s.npy"), np.vstack([FIVE_SCORES, X[5:]]), atol=1e-12)


def test_parquet_in_and_out_keeps_label_types(run):
    labels = {"ok": [True] * 5, "tags": [[1], [], None, [2], [3]], "formula": ["=1"] * 5}
    pq.write_table(pa.table({**labels, "x": [1, 3, 4, 5, 7], "y": [3.0, 1, 3, 3, 5]}), "t.parquet")
    run("fit", "t.parquet", "--scores", "s.parquet")
    scores = pq.read_table("s.parquet").to_pydict()
    np.testing.assert_allclose([scores.pop("PC1"), scores.pop("PC2")], FIVE_SCORES.T, atol=1e-12)
    assert scores == labels
    run("fit", "t.parquet", "--scores", "s.csv")
    assert read_csv("s.csv")[1][:3] == ["true", "[1]", "'=1"]


def test_text_stays_text_in_a_spreadsheet(run):
    labels = ["=1+1", "@SUM(A1)", "-2+3", "-5", '가 "b",\nc']
    with open("t.csv", "w", encoding="utf-8", newline="") as file:
        rows = [[label, "p", i, i**3] for i, label in enumerate(labels)]
        csv.writer(file).writerows([["+name", "PC1", "x", "y"], *rows])
    run("fit", "t.csv", "--scores", "s.csv")
    header, *rows = read_csv("s.csv")
    assert header == ["'+name", "PC1 (2)", "PC1", "PC2"]
    assert [row[0] for row in rows] == ["'=1+1", "'@SUM(A1)", "'-2+3", *labels[3:]]
    assert Path("s.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_transform_finds_columns_by_name_and_remembers_gap_codes(run):
    run("fit", "five.csv", "--na", "-200", "--model", "m.npz")
    Path("new.csv").write_text("Y;id;X\n3;p;1\n-200;q;4\n5;r;7\n")
    rows = list(csv.reader(io.StringIO(run("transform", "m.npz", "new.csv"))))
    assert [row[0] for row in rows] == ["id", "p", "q", "r"]
    np.testing.assert_allclose(numbers(rows, 2), [FIVE_SCORES[0], [np.nan] * 2, FIVE_SCORES[4]])


@pytest.mark.parametrize("whiten", [False, "zca"])
def test_transform_takes_a_model_saved_from_python(run, refused, whiten):
    X = numbers(read_csv("five.csv"), 2)
    model = gpupca.fit(X, 1, whiten=whiten)
    model.save("m.npz")
    run("transform", "m.npz", "five.csv", "-o", "s.npy")
    np.testing.assert_allclose(np.load("s.npy"), model.transform(X), atol=1e-12)
    Path("wide.csv").write_text("a,b,c\n1,5,3\n4,2,6\n")
    assert "takes 2 columns" in refused("transform", "m.npz", "wide.csv")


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
        ("fit .", "is a folder"),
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


def test_a_link_to_the_input_is_not_overwritten(refused):
    Path("link.csv").symlink_to("five.csv")
    assert "would overwrite the input" in refused("fit", "five.csv", "--scores", "link.csv")


def test_a_late_error_leaves_the_old_output(run, refused, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 256)
    run("fit", "five.csv", "--model", "m.npz", "--scores", "s.csv")
    Path("t.csv").write_text(FIVE + "f,1,2\n" * 200 + "g,oops,2\n")
    assert "row 207" in refused("transform", "m.npz", "t.csv", "-o", "s.csv")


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
    assert result.stderr == "gpupca: error: pyarrow is not installed: pip install 'gpupca[cli]'\n"


def test_slow_libraries_are_not_imported():
    result = python(
        "assert not {'pyarrow', 'duckdb', 'matplotlib'} & set(sys.modules); "
        "assert main(['fit', 'five.csv', '--scores', 's.csv', '--plot', 'p.png']) == 0; "
        "assert not {'pandas', 'sklearn', 'matplotlib.pyplot'} & set(sys.modules)"
    )
    assert (result.returncode, result.stderr) == (0, "")
