"""`gpupca transform`: the scores of a table under a saved model."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Iterator

import numpy as np

import gpupca
from gpupca.cli.outputs import staged
from gpupca.cli.reading import open_input
from gpupca.cli.scoring import Fits, score
from gpupca.cli.tables import Batch, Table
from gpupca.cli.tables.columns import Census
from gpupca.cli.tables.names import NameFinder
from gpupca.cli.tables.writing import write_scores, write_text


def run(args: argparse.Namespace) -> None:
    with staged({"--scores": args.scores}, [args.model, args.file]) as drafts:
        saved = Fits.load(args.model)
        table = open_input(args, saved.na)
        group_by = saved.group_by and NameFinder(table.names).one(saved.group_by)
        fits = Fits(saved.models, group_by, [*saved.na, *args.na])
        columns = _columns(next(iter(fits.models.values())), table, group_by)
        counts: Counter[str] = Counter()
        batches = _counted(score(fits, table, columns), counts)
        if drafts:
            write_scores(drafts["--scores"], batches, fits.score_names())
        else:
            write_text(sys.stdout.buffer, batches, fits.score_names())
    for note in table.notes.values():
        print(f"Note: {note}.", file=sys.stderr)
    if counts["blank"]:
        why = "a gap, or a group that the model lacks" if group_by else "a gap"
        print(
            f"No scores for {counts['blank']:,} of {counts['all']:,} rows: {why}.", file=sys.stderr
        )


def _columns(model: gpupca.Model, table: Table, group_by: str | None) -> list[str]:
    """The table's columns in the model's order: by name, or else by position."""
    census, n_features = Census(table), model.n_features
    if model.feature_names is not None and table.has_names:
        finder = NameFinder(table.names)
        return [finder.one(name) for name in model.feature_names]
    if model.feature_names is not None and set(model.feature_names) <= set(table.names):
        return list(model.feature_names)
    numeric = [
        name
        for name in table.names
        if census.is_numeric(name) and name not in (group_by, table.index)
    ]
    if len(numeric) != n_features:
        raise ValueError(
            f"the model takes {n_features} columns and {table.path} has {len(numeric)} numeric "
            "ones, with no names to match them by: give a file of the model's columns alone"
        )
    return numeric


def _counted(batches: Iterator[Batch], counts: Counter[str]) -> Iterator[Batch]:
    for batch in batches:
        counts.update(all=len(batch.rows), blank=int(np.isnan(batch.values[:, 0]).sum()))
        yield batch
