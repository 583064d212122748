"""`gpupca fit`: from a file to a variance table, scores and a picture."""

import argparse
import sys

import gpupca
from gpupca.backends import backend_named
from gpupca.cli import summary
from gpupca.cli.outputs import staged
from gpupca.cli.reading import Reading, open_input, read
from gpupca.cli.scoring import Fits, score
from gpupca.cli.tables.writing import write_scores

_NEED_PLOT = ("color_by", "label", "axes", "arrows", "scree")


def run(args: argparse.Namespace) -> None:
    given = [option for option in _NEED_PLOT if getattr(args, option) is not None]
    if args.plot:
        from gpupca.cli import picture  # matplotlib is slow to import
    elif given:
        raise ValueError(f"--{given[0].replace('_', '-')} is for the picture: add --plot PATH")
    if args.missing == "iterative" and not isinstance(args.k, int):
        raise ValueError("--missing iterative fills gaps from a count of components: give -k COUNT")
    backend_named(args.device)  # a missing GPU is refused before a long read
    outputs = {"--model": args.model, "--scores": args.scores, "--plot": args.plot}
    with staged(outputs, [args.file]) as drafts:
        table, excluded = open_input(args)
        reading = read(table, excluded, args, picture.prepare(table, args) if args.plot else ())
        fits = Fits(_fit_groups(reading, args), reading.group_by, args.na)
        if args.plot:
            picture.draw(table, reading, fits, args, drafts["--plot"])
        if args.model:
            fits.save(drafts["--model"])
        if args.scores:
            batches = score(fits, table, reading.columns)
            write_scores(drafts["--scores"], batches, fits.score_names())
    print(summary.account(table, reading, fits, args.scale), file=sys.stderr if args.json else None)
    if args.json:
        summary.print_json(table, reading, fits)
    else:
        print(summary.as_tables(reading, fits))


def _fit_groups(reading: Reading, args: argparse.Namespace) -> dict[str | None, gpupca.Model]:
    # One tiny group must not stop the others; the account names it.
    spare = 2 if args.missing == "iterative" else 0  # for the mean, and for the noise
    fewest = max(2, args.k + spare) if reading.group_by and isinstance(args.k, int) else 2
    if isinstance(args.k, int) and args.k > len(reading.features):
        raise ValueError(f"-k {args.k} is more than the {len(reading.features)} columns used")
    models = {}
    for key, group in reading.groups.items():
        if group.n_samples >= fewest:
            models[key] = group.fit().with_feature_names(reading.features)
    if not models:
        where = " in any group" if reading.group_by else ""
        gaps = summary.gaps(reading)
        remedy = f" (gaps: {gaps}): --exclude the columns with most gaps" if gaps else ""
        remedy += f", or {summary.FILL_REMEDY}" if gaps and args.missing == "drop" else ""
        raise ValueError(f"{args.file} has fewer than {fewest} complete rows{where}{remedy}")
    return models
