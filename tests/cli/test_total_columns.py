"""A column of totals is left out if it is certain, and is a refusal if it only may be one."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

RANDOM = np.random.default_rng(0)
PARTS = pd.DataFrame(RANDOM.integers(1, 50, (12, 3)), columns=list("abc"))
SUM = PARTS.sum(axis=1)
FRACTIONS = PARTS / 3


def save(frame):
    frame.to_csv("t.csv", index=False)
    return "t.csv"


def check(fit, frame):
    assert fit["columns"] == list(frame)
    expected = np.linalg.eigvalsh(frame.dropna().cov())[::-1]
    assert fit["explained_variance"] == pytest.approx(expected, abs=1e-9)


SURE = {
    "last": (PARTS.assign(Total=SUM), ["Total"]),
    "first": (PARTS.assign(합계=SUM)[["합계", *"abc"]], ["합계"]),
    "beside a year": (PARTS.assign(total_sales=SUM, year=range(2000, 2012)), ["total_sales"]),
    "of signed parts": ((PARTS - 25).assign(Sum=SUM - 75), ["Sum"]),
    "rounded": (FRACTIONS.round(2).assign(Total=(SUM / 3).round(2)), ["Total"]),
    "over gaps": (
        PARTS.where(PARTS < 45).pipe(lambda parts: parts.assign(Total=parts.sum(axis=1))),
        ["Total"],
    ),
    "of hidden parts": (PARTS.where(PARTS < 45).assign(Total=SUM), ["Total"]),
    "of a subtotal": (
        PARTS.assign(Total=SUM, Subtotal=SUM - PARTS.c)[["Total", "Subtotal", *"abc"]],
        ["Total", "Subtotal"],
    ),
}


@pytest.mark.parametrize("case", SURE)
def test_a_certain_total_is_left_out_and_can_be_kept(run, fits, case):
    frame, totals = SURE[case]
    check(fits(save(frame))[0], frame.drop(columns=totals))
    assert f"{', '.join(totals)} (the total of others; --columns" in run("fit", "t.csv")
    check(fits("t.csv", "--columns", *frame)[0], frame)


def test_a_table_with_both_margins(run, fits):
    frame = PARTS.assign(Total=SUM)
    frame.loc["Total"] = frame.sum()
    frame.to_csv("t.csv")
    check(fits("t.csv", "--scores", "s.csv", "--model", "m.npz")[0], PARTS)
    assert pd.read_csv("s.csv")["Total"].tolist() == frame["Total"].tolist()
    assert run("transform", "m.npz", "t.csv", "--skip-rows", "14") == Path("s.csv").read_text()
    frame.T.to_csv("t.csv")
    check(fits("t.csv", "--transpose", "--header-row", "1")[0], PARTS)


def test_a_doubtful_total_is_refused_until_it_is_settled(fits, refused):
    frame = PARTS.assign(Total=SUM + 9 * (SUM.index == 3))
    message = refused("fit", save(frame))
    assert "column 'Total' may be the total" in message
    check(fits("t.csv", "--exclude", "Total")[0], PARTS)
    check(fits("t.csv", *shlex.split(message[message.index("--columns") :]))[0], frame)


ORDINARY = {
    "only named so": PARTS.assign(total_cholesterol=RANDOM.integers(20, 130, 12)),
    "a sum in the few rows without gaps": PARTS.assign(c=PARTS.c[:3], Total=SUM),
    "a copy": PARTS.assign(Total=PARTS.c),
    "a copy among zeros": PARTS.assign(b=0, Total=PARTS.c),
    "near copies": PARTS.assign(start=1.7e9 + SUM, Total=1.7e9 + SUM + 7),
    "too few rows to tell": PARTS.assign(Total=SUM)[:2],
    "a sum under another name": PARTS.assign(d=SUM),
}


@pytest.mark.parametrize("case", ORDINARY)
def test_ordinary_columns_are_fitted(fits, case):
    assert fits(save(ORDINARY[case]))[0]["columns"] == list(ORDINARY[case])
