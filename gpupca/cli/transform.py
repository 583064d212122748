"""`gpupca transform`: the scores of a table under a saved model."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator

import numpy as np

import gpupca
from gpupca.cli.outputs import staged
from gpupca.cli.reading import is_feature, not_features, open_input
from gpupca.cli.scoring import Fits, score
from gpupca.cli.summary import reading_notes
from gpupca.cli.tables import Batch, Table
from gpupca.cli.tables.names import NameFinder
from gpupca.cli.tables.writing import write_scores, write_text


def run(args: argparse.Namespace) -> None:
    with staged({"--scores": args.scores}, [args.model, args.file]) as drafts:
        saved = Fits.load(args.model)
        table, excluded = open_input(args, saved.na)
        group_by = saved.group_by and NameFinder(table.names).one(saved.group_by)
        fits = Fits(saved.models, group_by, [*saved.na, *args.na])
        columns = _columns(next(iter(fits.models.values())), table, [*excluded, group_by or ""])
        counts: Counter[str] = Counter()
        batches = _counted(score(fits, table, columns), counts)
        if drafts:
            write_scores(drafts["--scores"], batches, fits.score_names())
        else:
            write_text(sys.stdout.buffer, batches, fits.score_names())
    for note in reading_notes(table):
        print(f"Note: {note}.", file=sys.stderr)
    if counts["blank"]:
        why = "an empty or skipped row" if fits.fills else "a gap or a skipped row"
        why += ", or a group that the model lacks" if group_by else ""
        blank = f"{counts['blank']:,} of {counts['all']:,} rows"
        print(f"No scores for {blank}: {why}.", file=sys.stderr)


def _columns(model: gpupca.Model, table: Table, unused: list[str]) -> list[str]:
    """The table's columns in the model's order: by name, or else by position."""
    names = model.feature_names
    if names is not None and (table.has_names or set(names) <= set(table.names)):
        finder = NameFinder(table.names)
        owners = {feature: name for name, features in table.lists.items() for feature in features}
        columns = list(dict.fromkeys(owners.get(name) or finder.one(name) for name in names))
    else:
        ruled_out = {*unused, *not_features(table, unused)}
        columns = [n for n in table.names if is_feature(table, n) and n not in ruled_out]
    if (found := len(table.features(columns))) != model.n_features:
        raise ValueError(
            f"the model takes {model.n_features} columns and {table.path} has {found} numeric "
            "ones: give a file of the model's columns alone, or --exclude the others"
        )
    return columns


def _counted(batches: Iterator[Batch], counts: Counter[str]) -> Iterator[Batch]:
    for batch in batches:
        counts.update(all=len(batch.rows), blank=int(np.isnan(batch.values[:, 0]).sum()))
        yield batch
