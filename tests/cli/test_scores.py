"""`--scores` and `gpupca transform`: the right numbers, beside labels that stay text."""

import csv
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from five_rows import FIVE, FIVE_SCORES, numbers, read_csv

import gpupca
from gpupca.cli.tables import blocks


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


def test_a_link_to_the_input_is_not_overwritten(refused):
    Path("link.csv").symlink_to("five.csv")
    assert "would overwrite the input" in refused("fit", "five.csv", "--scores", "link.csv")


def test_a_late_error_leaves_the_old_output(run, refused, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 256)
    run("fit", "five.csv", "--model", "m.npz", "--scores", "s.csv")
    Path("t.csv").write_text(FIVE + "f,1,2\n" * 200 + "g,oops,2\n")
    assert "row 207" in refused("transform", "m.npz", "t.csv", "-o", "s.csv")


def test_an_archive_of_groups_from_the_first_release(run):
    """Fitted with `--group-by group -k 2 --scale`. Each group's own model is the reference."""
    archive = Path(__file__).parents[1] / "data" / "groups_v1.npz"
    with zipfile.ZipFile(archive) as files:
        groups = json.loads(files.read("gpupca-fit.json"))["groups"]
        models = [gpupca.load(files.extract(f"{i}.npz")) for i in range(len(groups))]
    Path("t.csv").write_text("group,a,b,c,d,e\n" + "".join(f"{g},3,1,4,1,5\n" for g in groups))
    run("transform", str(archive), "t.csv", "-o", "s.npy")
    expected = [model.transform([[3, 1, 4, 1, 5]])[0] for model in models]
    assert np.shape(expected) == (len(groups), 2) != (1, 2)
    np.testing.assert_allclose(np.load("s.npy"), expected)
