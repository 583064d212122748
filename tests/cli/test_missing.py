"""`--missing`: dropping rows with gaps, or filling them."""

import json
from pathlib import Path

import numpy as np
import pytest

import gpupca
from gpupca.cli import reading


@pytest.fixture
def X():
    """Also as gaps.csv, where row 3 is empty but for its name."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 1)) * [3, 2, -2, 1] + rng.standard_normal((40, 4))
    X[np.arange(12), np.arange(12) % 4] = np.nan
    X[3] = np.nan
    rows = [",".join([f"r{i}", *map(str, row)]).replace("nan", "") for i, row in enumerate(X)]
    Path("gaps.csv").write_text("\n".join(["name,a,b,c,d", *rows]))
    return X


def test_dropping_over_a_fifth_suggests_the_option(run, X):
    assert "30% of the rows were dropped: to keep them, fill the gaps with --missing" in run(
        "fit", "gaps.csv"
    )
    assert "--missing" not in run("fit", "gaps.csv", "--exclude", "c", "d")


@pytest.mark.parametrize("missing", ["mean", "iterative"])
def test_filled_rows_are_fitted_scored_and_drawn(run, X, missing):
    options = ["--missing", missing, "-k", "2", "--skip-rows", "41"]
    outputs = ["--model", "m.npz", "--scores", "fit.npy", "--plot", "p.svg"]
    result = json.loads(run("fit", "gaps.csv", *options, *outputs, "--json"))
    model = gpupca.fit(np.delete(X, [3, 39], axis=0), 2, missing=missing)
    np.testing.assert_allclose(result["fits"][0]["explained_variance"], model.explained_variance)
    assert [result["rows"][name] for name in ("fitted", "gaps", "skipped")] == [38, 1, 1]
    scores = model.transform(X)
    scores[[3, 39]] = np.nan
    run("transform", "m.npz", "gaps.csv", "--skip-rows", "41", "-o", "again.npy")
    for name in "fit.npy", "again.npy":
        np.testing.assert_allclose(np.load(name), scores, atol=1e-10)
    assert "Rows filled in: 11, for gaps in " in run("fit", "gaps.csv", *options)


def test_a_large_file_is_filled_only_as_npy(run, refused, X, monkeypatch):
    monkeypatch.setattr(reading, "MEMORY_BYTES", 100)
    np.save("gaps.npy", np.delete(X, 3, axis=0))
    assert "rules out --missing" in refused("fit", "gaps.csv", "--missing", "mean")
    assert "Rows used: 39\nRows filled in: 11" in run("fit", "gaps.npy", "--missing", "mean")


def test_iterative_needs_a_count(refused, X):
    assert "give -k" in refused("fit", "gaps.csv", "--missing", "iterative", "-k", "0.9")
