"""What other programs write by default, embeddings, transposed tables and very wide ones."""

import contextlib
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from five_rows import FIVE, FIVE_SCORES, FIVE_VALUES, FIVE_VARIANCES, numbers, read_csv

from gpupca.cli import main, summary
from gpupca.cli.tables import text as text_tables

X = np.random.default_rng(0).normal(size=(8, 3))
COUNTS = np.random.default_rng(0).integers(0, 50, (8, 3))


def as_r(X, separator, corner):
    rows = [separator.join([f'"{i}"', *map(str, row)]) for i, row in enumerate(X.tolist(), 1)]
    return "\n".join([separator.join([*corner, '"V1"', '"V2"', '"V3"']), *rows])


WRITERS = {
    "pandas": lambda X, path: pd.DataFrame(X).to_csv(path),
    "pandas, no index": lambda X, path: pd.DataFrame(X).to_csv(path, index=False),
    "pandas, named rows": lambda X, path: pd.DataFrame(X, list("abcdefgh")).to_csv(path),
    "pandas, shuffled": lambda X, path: pd.DataFrame(X).sample(frac=1, random_state=1).to_csv(path),
    "pandas, twice": lambda X, path: (pd.DataFrame(X).to_csv(path), pd.read_csv(path).to_csv(path)),
    "pandas, spaces": lambda X, path: pd.DataFrame(X).to_csv(path, sep=" "),
    "pandas, printed": lambda X, path: path.write_text(
        pd.DataFrame(X, columns=list("abc")).to_string(float_format="{:.17f}".format)
    ),
    "pandas, Excel": lambda X, path: pd.DataFrame(X).to_excel(path, engine="openpyxl"),
    "pandas, Parquet": lambda X, path: pd.DataFrame(
        X, pd.Index(np.arange(8) ** 2, name="id"), list("abc")
    ).to_parquet(path),
    "pandas, two levels": lambda X, path: pd.DataFrame(
        X, pd.MultiIndex.from_product([[1, 2], [5, 6, 7, 8]])
    ).to_csv(path),
    "pandas, Feather": lambda X, path: pd.DataFrame(
        X, pd.Index(np.arange(8) ** 2, name="id"), list("abc")
    ).to_feather(path),
    "Polars, Feather": lambda X, path: pl.DataFrame(X).write_ipc(path),
    "Polars": lambda X, path: pl.DataFrame(X).write_csv(path),
    "savetxt": lambda X, path: np.savetxt(path, X),
    "savetxt, names": lambda X, path: np.savetxt(path, X, header="a b c"),
    "savetxt, commas": lambda X, path: np.savetxt(path, X, delimiter=",", header="a,b,c"),
    "write.csv": lambda X, path: path.write_text(as_r(X, ",", ['""'])),
    "write.csv2": lambda X, path: path.write_text(as_r(X, ";", ['""']).replace(".", ",")),
    "write.table": lambda X, path: path.write_text(as_r(X, " ", [])),
}


@pytest.mark.parametrize("X", [X, COUNTS], ids=["floats", "counts"])
@pytest.mark.parametrize("writer", WRITERS)
def test_default_output_of_other_programs(fits, writer, X):
    WRITERS[writer](X, Path("t.xlsx" if "Excel" in writer else "t"))
    (fit,) = fits("t.xlsx" if "Excel" in writer else "t")
    assert (fit["n_samples"], fit["rows_dropped"]) == (8, 0)
    assert fit["explained_variance"] == pytest.approx(np.linalg.eigvalsh(np.cov(X.T))[::-1])


def test_two_levels_of_repeated_names_over_a_named_index(fits):
    columns = pd.MultiIndex.from_product([["x", "y"], ["p", "q"]])
    wide = np.hstack([X, COUNTS[:, :1]])
    pd.DataFrame(wide, columns=columns).rename_axis("id").to_csv("t.csv")
    (fit,) = fits("t.csv")
    assert fit["explained_variance"] == pytest.approx(np.linalg.eigvalsh(np.cov(wide.T))[::-1])


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz"])
def test_compressed_text(fits, refused, suffix):
    pd.read_csv("five.csv").to_csv(path := Path(f"t.csv.{suffix}"))
    assert fits(path.name)[0]["explained_variance"] == pytest.approx(FIVE_VARIANCES)
    path.write_bytes(path.read_bytes()[:-20])
    refused("fit", path.name)


@pytest.mark.parametrize(
    ("writer", "options"),
    [("stata", {}), ("stata", {"version": 118}), ("pickle", {}), ("csv", {"compression": "xz"})],
)
def test_other_binary_files_are_refused_as_such(refused, writer, options):
    getattr(pd.read_csv("five.csv"), f"to_{writer}")("t.bin", **options)
    assert "t.bin is a binary file of a kind that is not read: save" in refused("fit", "t.bin")


def test_polish_names_point_to_the_encoding(run, refused):
    Path("t.csv").write_text(FIVE.replace("x,y", "długość,wysokość"), "cp1250")
    assert "--encoding" in run("fit", "t.csv")
    assert "--encoding" in refused("fit", "t.csv", "--columns", "długość")
    assert "długość, wysokość" in run("fit", "t.csv", "--encoding", "cp1250")


def test_a_workbook_of_several_sheets_needs_a_choice(fits, refused):
    frame = pd.read_csv("five.csv").rename(columns={"x": 2019, "y": 2020})
    with pd.ExcelWriter("t.xlsx", engine="openpyxl") as book:
        frame[:3].to_excel(book, sheet_name="draft", index=False)
        frame.to_excel(book, sheet_name="final", index=False, startrow=2, startcol=1)
    assert "--sheet of numbers among draft, final" in refused("fit", "t.xlsx")
    (fit,) = fits("t.xlsx", "--sheet", "final")
    assert fit["columns"] == ["2019", "2020"]
    assert fit["explained_variance"] == pytest.approx(FIVE_VARIANCES)


def test_a_lone_sheet_without_data_says_so(refused):
    pd.read_csv("five.csv")[:0].to_excel("t.xlsx", index=False, engine="openpyxl")
    assert "has no rows of data below its names" in refused("fit", "t.xlsx")


def test_a_sheet_of_notes_is_passed_over(fits):
    with pd.ExcelWriter("t.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"Read me": ["Measured in", 2021]}).to_excel(book, sheet_name="a", index=False)
        pd.read_csv("five.csv").to_excel(book, sheet_name="b", index=False)
    assert fits("t.xlsx")[0]["explained_variance"] == pytest.approx(FIVE_VARIANCES)


def test_a_parquet_folder_is_read_in_order_without_its_partitions(fits, capsys):
    for part, (x, y) in zip((1, 2, 9, 10, 11), FIVE_VALUES, strict=True):
        Path(f"d/day={part}").mkdir(parents=True)
        pq.write_table(pa.table({"x": [int(x) if part < 9 else x], "y": [y]}), f"d/day={part}/0.pq")
    Path("d/_SUCCESS").touch()
    assert fits("d", "--scores", "s.csv")[0]["columns"] == ["x", "y"]
    scores = read_csv("s.csv")
    assert [row[0] for row in scores] == ["day", "1", "2", "9", "10", "11"]
    np.testing.assert_allclose(numbers(scores, 2), FIVE_SCORES, atol=1e-12)


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float64()), pa.large_list(pa.float32()), pa.list_(pa.int8(), 3)]
)
def test_a_list_column_is_that_many_features(fits, run, kind):
    lists = pa.array([*COUNTS.tolist(), None], kind)
    pq.write_table(pa.table({"id": range(9), "year": range(2000, 2009), "e": lists}), "t.parquet")
    (fit,) = fits("t.parquet", "--model", "m.npz", "--scores", "s.csv")
    assert (fit["columns"], fit["rows_dropped"]) == (["e[0]", "e[1]", "e[2]"], 1)
    expected = np.linalg.eigvalsh(np.cov(COUNTS.T))[::-1]
    assert fit["explained_variance"] == pytest.approx(expected, 1e-5)
    assert read_csv("s.csv")[0] == ["id", "year", "PC1", "PC2", "PC3"]
    assert run("transform", "m.npz", "t.parquet") == Path("s.csv").read_text()
    assert len(fits("t.parquet", "--columns", "year", "e")[0]["columns"]) == 4


def test_an_embedding_of_another_length_is_refused(refused):
    pq.write_table(pa.table({"id": range(9), "e": [*X.tolist(), [1.0]]}), "t.parquet")
    assert "row 9, column 'e': '[1.0]' is not 3 finite numbers" in refused("fit", "t.parquet")


@pytest.mark.parametrize("as_list", [np.ndarray.tolist, np.asarray, list])
def test_embeddings_saved_as_text_are_refused(fits, refused, as_list):
    columns = {"id": range(8), "year": COUNTS[:, 0], "e": [as_list(row) for row in X]}
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    assert "'e' holds lists of numbers as text" in refused("fit", "t.csv")
    assert fits("t.csv", "--exclude", "e")[0]["columns"] == ["id", "year"]


def test_intervals_and_tags_are_labels(fits):
    bins = pd.cut(X[:, 0], [-9.5, 0.5, 9.5], right=False)
    pd.DataFrame(X).assign(bin=bins, tags="[1, 2]").to_csv("t.csv")
    assert fits("t.csv")[0]["columns"] == ["0", "1", "2"]


@pytest.mark.parametrize(
    "text",
    [
        "x\n1,5\n2,25\n3,75\n",
        "x\n1,5\n1,25\n3,75\n",
        "1,5\n2\n3,75\n",
        "1,5\n2,05\n3,7\n",
        "1,5\n-0,5\n3,7\n",
        "x\n1,5%\n2,25%\n3,75%\n",
        "x\n1,5E-03\n2,2E+00\n3,7E-01\n",
    ],
)
def test_one_column_of_decimal_commas_is_refused_until_it_is_settled(fits, refused, text):
    Path("t.csv").write_text(text)
    assert "--separator ';'" in refused("fit", "t.csv")
    column = np.array(text.strip("x").replace("%", "").replace(",", ".").split(), float)
    (fit,) = fits("t.csv", "--separator", ";")
    assert fit["explained_variance"] == pytest.approx([column.var(ddof=1)])


def test_bare_pairs_are_two_columns_and_a_note_names_the_other_reading(run, fits):
    Path("t.csv").write_text("1,3\n3,1\n4,3\n5,3\n7,5\n")
    assert fits("t.csv")[0]["explained_variance"] == pytest.approx(FIVE_VARIANCES)
    assert "if it is 1.5, add --separator ';'" in run("fit", "t.csv")
    assert "--separator" not in run("fit", "t.csv", "--separator", ",") + run("fit", "five.csv")


GENES = "gene,a,b,c,d,e\nx,1,3,4,5,7\ny,3,1,3,3,5\n"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (GENES, []),
        (GENES.replace("gene", ""), []),
        (GENES.replace("x,", "z,9,0,2,2,1\nx,"), ["--exclude", "z"]),
        (GENES + "z,9,0,2,2,1\n", ["--skip-rows", "4"]),
        (GENES + ",,,,,\nSource: us\n", []),
        ("gene,kind,bp,a,b,c,d,e\nx,k,90,1,3,4,5,7\ny,k,80,3,1,3,3,5\n", ["--exclude", "bp"]),
    ],
)
def test_transpose(fits, run, text, options):
    Path("t.csv").write_text(text)
    (fit,) = fits("t.csv", "--transpose", *options, "--scores", "s.csv", "--model", "m.npz")
    assert fit["columns"] == ["x", "y"]
    scores = read_csv("s.csv")
    assert [row[scores[0].index("sample")] for row in scores[1:]] == list("abcde")
    np.testing.assert_allclose(numbers(scores, 2), FIVE_SCORES, atol=1e-12)
    assert run("transform", "m.npz", "t.csv", "--transpose", *options) == Path("s.csv").read_text()


def test_transpose_asks_whether_numbers_name_the_features(fits, refused):
    Path("t.csv").write_text(GENES.replace("x,", "7157,").replace("y,", "672,"))
    assert "--exclude gene if it names them" in refused("fit", "t.csv", "--transpose")
    (fit,) = fits("t.csv", "--transpose", "--exclude", "gene")
    assert (fit["columns"], fit["explained_variance"]) == (["7157", "672"], pytest.approx([6, 1]))
    assert fits("t.csv", "--transpose", "--keep-rows", "1")[0]["n_samples"] == 6


def test_transpose_a_matrix(fits):
    np.save("t.npy", FIVE_VALUES.T)
    assert fits("t.npy", "--transpose")[0]["explained_variance"] == pytest.approx(FIVE_VARIANCES)


@pytest.fixture(scope="module")
def wide_file():
    """The values and the text of a table of 20 × 100,000."""
    levels = np.arange(-999, 999) / 100
    picks = np.random.default_rng(0).integers(len(levels), size=(20, 100_000))
    rows = [[f"g{j}" for j in range(100_000)], *levels.astype(str).astype(object)[picks]]
    return levels[picks], "\n".join(map(",".join, rows))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("n_fitted", [100_000, 2])
def test_a_very_wide_file_takes_little_memory(wide_file, n_fitted):
    wide, text = wide_file
    Path("t.csv").write_text(text)
    options = "--columns g0 g1" if n_fitted == 2 else "--plot p.png --model m.npz"
    program = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r}); "
        "from gpupca.cli import main; "
        f"main('fit t.csv --device cpu --scores s.csv {options}'.split()); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert int(printed.split()[-1]) * 1024 < 500e6
    fitted = wide[:, :n_fitted]
    expected = np.linalg.svd(fitted - fitted.mean(axis=0), compute_uv=False)
    scores = numbers(read_csv("s.csv"), len(expected))
    np.testing.assert_allclose(np.linalg.norm(scores, axis=0)[:19], expected[:19])


def test_json_holds_one_component_at_a_time(monkeypatch):
    np.save("t.npy", wide := np.random.default_rng(0).normal(size=(40, 500)))
    print_json, peaks = summary.print_json, []

    def measured(*args):
        tracemalloc.start()
        print_json(*args)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    monkeypatch.setattr(summary, "print_json", measured)
    with open("t.json", "w") as file, contextlib.redirect_stdout(file):
        assert main(["fit", "t.npy", "--json", "--device", "cpu"]) == 0
    assert peaks[0] < wide.nbytes  # as Python's floats, the components are four times that


def test_wide_parquet_scores_have_few_row_groups(run, monkeypatch):
    """Each group costs memory for every column, until the file is closed."""
    monkeypatch.setattr(text_tables, "_MOST_ARROW_COLUMNS", 0)
    monkeypatch.setattr(text_tables, "_CELLS_AT_ONCE", 1)
    run("fit", "five.csv", "--scores", "s.parquet")
    assert pq.read_metadata("s.parquet").num_row_groups == 1
    scores = pd.read_parquet("s.parquet", columns=["name", "PC1", "PC2"]).set_index("name")
    np.testing.assert_allclose(scores.loc[list("abcde")], FIVE_SCORES, atol=1e-12)


def test_a_row_past_the_limit_is_refused(refused):
    Path("t.csv").write_text("1," * text_tables.MOST_COLUMNS + "1\n")
    assert "over 1,000,000 cells in a row" in refused("fit", "t.csv")
