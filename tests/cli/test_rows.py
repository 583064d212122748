"""A guess about rows is certain or a refusal, and every row is fitted or counted."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from five_rows import FIVE, FIVE_SCORES, FIVE_VARIANCES, numbers, read_csv

RATES = "n,a,b,c\nA,1,.2,.3\nB,2,.1,.5\nC,4,.4,.4\nD,3,.1,.9\nE,5,.2,.3\n"


def save(text):
    Path("t.csv").write_text(text, "utf-8")
    return "t.csv"


def variances(X):
    return pytest.approx(np.linalg.eigvalsh(np.cov(np.transpose(X)))[::-1])


def test_every_row_is_counted_and_scored(run):
    body = FIVE.split("\n", 1)[1]
    save(f"Survey\n\nname,x,y\n,cm,kg\n{body}\n,,\nf,,2\nTotal,20,17\ng,9,9\nSource: us\n")
    options = ["fit", "t.csv", "--skip-rows", "14"]
    found = json.loads(run(*options, "--json", "--scores", "s.csv"))
    counts = {"fitted": 5, "gaps": 2, "skipped": 4, "small_groups": 0, "header": 3, "blank": 1}
    assert found["rows"] == {"total": 15, **counts}
    assert found["fits"][0]["rows_dropped"] == 6
    scores = read_csv("s.csv")
    assert [row[0] for row in scores[1:]] == ["", *"abcde", "", "f", "Total", "g", "Source: us"]
    expected = np.full((11, 2), np.nan)
    expected[1:6] = FIVE_SCORES
    np.testing.assert_allclose(numbers(scores, 2), expected, atol=1e-12)
    printed = run(*options)
    assert "Rows dropped: 2" in printed
    assert "Rows skipped: 4, row 4 (no numbers: , cm, kg); row 13 (the total" in printed
    assert "Other lines: 2 above the names, 1 blank" in printed


def test_rows_outside_the_fitted_groups_are_counted(run):
    save("g,x,y\na,1,3\na,3,1\na,4,4\nb,1,1\n,5,5\na,,1\n")
    rows = json.loads(run("fit", "t.csv", "--group-by", "g", "--json"))["rows"]
    assert (rows["total"], rows["fitted"], rows["gaps"], rows["small_groups"]) == (7, 3, 2, 1)


@pytest.mark.parametrize("options", [[], ["--na", "ND"]])
def test_a_first_sample_without_numbers_keeps_its_row(fits, options):
    (fit,) = fits(save(FIVE.replace("a,1", "z,ND,ND\na,1")), *options, "--scores", "s.csv")
    assert (fit["rows_dropped"], fit["explained_variance"]) == (1, pytest.approx(FIVE_VARIANCES))
    assert [row[0] for row in read_csv("s.csv")[1:]] == list("zabcde")


@pytest.mark.parametrize(
    ("text", "row"),
    [
        (FIVE + "합계,20,15\n", 7),
        (FIVE + "Yhteensä,20,15\n", 7),
        (FIVE + "Total,20,3\n", 7),
        (FIVE.replace("a,1", "all,20,15\na,1"), 2),
    ],
)
def test_a_certain_total_is_left_out_and_can_be_kept(run, fits, text, row):
    assert fits(save(text))[0]["explained_variance"] == pytest.approx(FIVE_VARIANCES)
    assert f"row {row} (the total of the others; --keep-rows {row}" in run("fit", "t.csv")
    (fit,) = fits("t.csv", "--keep-rows", str(row))
    assert fit["explained_variance"] == variances(numbers(read_csv("t.csv"), 2))


@pytest.mark.parametrize(
    ("ending", "rows"),
    [
        ("Total,14,.2,.48\n", "7"),
        ("Mean,3,.2,.48\n", "7"),
        ("All,3,.2,.48\n", "7"),
        ("mean,3,.2,.48\nstd,1.6,.1,.2\n", "7,8"),
        (",15,1,2.4\n", "7"),
        ("Total,15,1,2.4\nAverage,3,.2,.48\n", "7,8"),
    ],
)
def test_a_doubtful_total_is_refused_until_it_is_settled(fits, refused, ending, rows):
    message = refused("fit", save(RATES + ending))
    assert "row 7" in message
    assert f"--skip-rows {rows} to leave it out, or --keep-rows {rows} to" in message
    X = numbers(read_csv("t.csv"), 3)
    assert fits("t.csv", "--skip-rows", rows)[0]["explained_variance"] == variances(X[:5])
    assert fits("t.csv", "--keep-rows", rows)[0]["explained_variance"] == variances(X)


@pytest.mark.parametrize("label", ["", "dose,"])
def test_the_top_of_a_dilution_series_is_a_sample(fits, label):
    X = np.array([[2.0**i, 2.0 ** (i - 1), i % 3] for i in range(14, 0, -1)])
    (fit,) = fits(save(f"{label}a,b,c\n" + "".join(f"{label}{a},{b},{c}\n" for a, b, c in X)))
    assert fit["n_samples"] == 14
    assert fit["explained_variance"][0] == pytest.approx(np.linalg.eigvalsh(np.cov(X.T))[-1])


@pytest.mark.parametrize("label", ["Total", "Subtotal", "North total", "소계"])
def test_a_subtotal_far_from_the_ends_is_refused_until_it_is_settled(fits, refused, label):
    body = FIVE.split("\n", 1)[1]
    message = refused("fit", save(f"{FIVE}{label},20,15\n{body}"))
    assert f"row 7 ({label!r}) may summarise the others: add --skip-rows 7" in message
    X = numbers(read_csv("t.csv"), 2)
    (fit,) = fits("t.csv", "--skip-rows", "7")
    assert fit["explained_variance"] == variances(np.delete(X, 5, axis=0))
    assert fits("t.csv", "--keep-rows", "7")[0]["explained_variance"] == variances(X)


@pytest.mark.parametrize("kind", [str, "category"])
def test_totals_in_parquet(fits, refused, kind):
    frame = pd.read_csv(save(FIVE + "Total,20,15\n")).astype({"name": kind})
    frame.to_parquet("t.parquet")
    assert fits("t.parquet")[0]["explained_variance"] == pytest.approx(FIVE_VARIANCES)
    frame.iloc[[0, 1, 5, 2, 3, 4]].to_parquet("t.parquet")
    assert "row 3 ('Total') may summarise" in refused("fit", "t.parquet")


def test_totals_may_be_a_group(fits):
    save("sex,x\n" + "".join(f"f,{i}\nTotal,{3 * i}\nm,{2 * i}\n" for i in range(1, 5)))
    assert [fit["n_samples"] for fit in fits("t.csv", "--group-by", "sex")] == [4, 4, 4]


def test_a_category_called_average_is_no_summary(fits):
    (fit,) = fits(save(FIVE.replace("b,", "average,").replace("e,7", "average,7")))
    assert fit["explained_variance"] == pytest.approx(FIVE_VARIANCES)


@pytest.mark.parametrize(
    "header",
    ["sample,443,490,665", "sample,20,10,15", "sample,0.25,0.5,0.75", "id,812.5,94.1,377.2"],
)
def test_names_that_may_be_data_are_refused_until_they_are_settled(fits, refused, header):
    save(RATES.replace("n,a,b,c", header))
    assert "add --header-row 1, or --header-row 0" in refused("fit", "t.csv")
    assert [fits("t.csv", "--header-row", row)[0]["n_samples"] for row in "10"] == [5, 6]


def test_a_second_row_of_names_and_two_counted_columns_are_refused(refused):
    years = RATES.replace("\nA", "\nyear,2019,2020,2019\nA")
    assert "add --header-row 2, or --header-row 1 if it is data" in refused("fit", save(years))
    assert "row 1 (0, 1, ...) may be names" in refused("fit", save("0,1\n3,1\n4,3\n5,3\n"))


@pytest.mark.parametrize("later", ["f;3;1\n", "f\t3\t1\n", "f;3,5;1\n"])
@pytest.mark.parametrize("count", [1, 900])
def test_a_change_of_separator_is_refused(fits, refused, later, count):
    message = refused("fit", save(FIVE + later * count))
    assert "row 7: the separator changes" in message
    (fit,) = fits("t.csv", "--skip-rows", f"7-{6 + count}")
    assert (fit["rows_dropped"], fit["explained_variance"]) == (count, pytest.approx([6, 1]))


def test_all_columns_of_codes_are_named_at_once(fits, refused):
    rows = [f"{line},{i},{i}" for i, line in enumerate(FIVE.splitlines()[1:] * 100)]
    rows[2] = "c,4,3,A/5 21171,2"
    rows[-1] = "e,7,5,4,C85"
    message = refused("fit", save("\n".join(["name,x,y,ticket no,cabin", *rows])))
    assert "row 4, column 'ticket no': 'A/5 21171' is not a number" in message
    pasted = shlex.split(message[message.rindex("--exclude") :])
    assert pasted == ["--exclude", "ticket no", "cabin"]
    assert fits("t.csv", *pasted)[0]["columns"] == ["x", "y"]


@pytest.mark.parametrize("options", [[], ["--columns", "nothing"]])
def test_messages_are_short(refused, options):
    header = ",".join(f"a long question, number {i}".replace(",", "") * 9 for i in range(300))
    rows = [",".join([cell] * 300) for cell in ("1", "2", "x" * 500, "4")]
    assert len(refused("fit", save("\n".join([header, *rows])), *options)) < 800
