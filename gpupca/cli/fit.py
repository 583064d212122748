"""`gpupca fit`: from a file to a variance table, scores and a picture."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import gpupca
from gpupca.backends import backend_named
from gpupca.cli import picture, summary
from gpupca.cli.outputs import staged
from gpupca.cli.reading import Reading, open_input, read
from gpupca.cli.scoring import Fits, score
from gpupca.cli.tables.writing import write_scores


def run(args: argparse.Namespace) -> None:
    backend_named(args.device)  # a missing GPU is refused before a long read
    outputs = {"--model": args.model, "--scores": args.scores, "--plot": args.plot}
    with staged(outputs, [args.file]) as drafts:
        table = open_input(args)
        label_columns = picture.prepare(table, args)
        with _importing("matplotlib.figure") if args.plot else contextlib.nullcontext():
            reading = read(table, args, label_columns)
        fits = Fits(_fit_groups(reading, args), reading.group_by, args.na)
        if args.plot:
            picture.draw(table, reading, fits.models, args, drafts["--plot"])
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
