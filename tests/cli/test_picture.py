"""`gpupca fit --plot`: each point has its own row's label, whatever rows were dropped."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure


@pytest.fixture
def drawn(run, monkeypatch):
    """The figure that `gpupca fit t.csv --plot p.png` saves with these further options."""
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *a, **k: (figures.append(a[0]), save(*a, **k)))

    def drawn(text, *argv):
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
