"""`gpupca fit`: from a file to a variance table, scores and a picture."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import math
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpupca
from gpupca.backends import backend_named
from gpupca.cli import summary
from gpupca.cli.outputs import staged
from gpupca.cli.reading import Reading, open_input, read
from gpupca.cli.scoring import Fits, score
from gpupca.cli.tables.writing import write_scores

_MOST_PANELS = 36


def run(args: argparse.Namespace) -> None:
    backend_named(args.device)  # a missing GPU is refused before a long read
    outputs = {"--model": args.model, "--scores": args.scores, "--plot": args.plot}
    with staged(outputs, [args.file]) as drafts:
        table = open_input(args)
        with _importing("matplotlib.figure") if args.plot else contextlib.nullcontext():
            reading = read(table, args)
        fits = Fits(_fit_groups(reading, args), reading.group_by, args.na)
        if args.plot:
            _draw(fits, reading, drafts["--plot"])
        if args.model:
            fits.save(drafts["--model"])
        if args.scores:
            batches = score(fits, table, reading.columns, reading.total_row)
            write_scores(drafts["--scores"], batches, fits.score_names())
    print(summary.account(table, reading, fits, args.scale), file=sys.stderr if args.json else None)
    print(summary.as_json(reading, fits) if args.json else summary.as_tables(reading, fits))


@contextlib.contextmanager
def _importing(module: str) -> Iterator[None]:
    """Import on another thread meanwhile: matplotlib takes as long to load as a million rows."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)  # or each return from Arrow would wait 5 ms for the interpreter
    try:
        with ThreadPoolExecutor(1) as pool:
            imported = pool.submit(importlib.import_module, module)
            yield
            imported.result()
    finally:
        sys.setswitchinterval(interval)


def _fit_groups(reading: Reading, args: argparse.Namespace) -> dict[str | None, gpupca.Model]:
    # One tiny group must not stop the others; the account names it.
    fewest = max(2, args.k) if reading.group_by and isinstance(args.k, int) else 2
    if isinstance(args.k, int) and args.k > len(reading.columns):
        raise ValueError(f"-k {args.k} is more than the {len(reading.columns)} columns used")
    models = {}
    for key, group in reading.groups.items():
        if group.n_samples >= fewest:
            models[key] = group.fit().with_feature_names(reading.columns)
    if not models:
        where = " in any group" if reading.group_by else ""
        gaps = summary.gaps(reading)
        remedy = f" (gaps: {gaps}): --exclude the columns with most gaps" if gaps else ""
        raise ValueError(f"{args.file} has fewer than {fewest} complete rows{where}{remedy}")
    return models


def _draw(fits: Fits, reading: Reading, path: Path) -> None:
    from matplotlib.figure import Figure

    from gpupca.plot import biplot
    from gpupca.plot.text import literal

    if len(fits.models) > _MOST_PANELS:
        raise ValueError(f"--plot draws up to {_MOST_PANELS} groups, not {len(fits.models)}")
    across = len(fits.models) if len(fits.models) <= 3 else math.ceil(len(fits.models) ** 0.5)
    down = math.ceil(len(fits.models) / across)
    figure = Figure((6 * across, 5 * down), dpi=130)
    margins = {"left": 0.8 / 6 / across, "right": 1 - 0.2 / 6 / across, "wspace": 0.2}
    figure.subplots_adjust(bottom=0.6 / 5 / down, top=1 - 0.4 / 5 / down, hspace=0.25, **margins)
    for index, (key, model) in enumerate(fits.models.items(), 1):
        ax = biplot(model, reading.groups[key].rows(), ax=figure.add_subplot(down, across, index))
        ax.locator_params(nbins=6)
        title = summary.heading(reading, key)
        ax.set_title(title, y=1, **literal([title]))
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        figure.savefig(path)
    # matplotlib warns once for every letter.
    advice = "no installed font has some of the plot's letters: install one, such as Noto Sans CJK"
    for text in {advice if "Glyph" in str(w.message) else str(w.message) for w in caught}:
        print(f"gpupca: warning: {text}", file=sys.stderr)
