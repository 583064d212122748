"""`gpupca breakdown`: run the breakdown study on this machine and print it."""

import argparse
import itertools
import json
import re
import statistics
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from gpupca.breakdown import BROKEN, Curve, Row, Study, measure
from gpupca.model.files import replacing

_SUMMARY = "show the condition number at which the covariance route fails on this machine"


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("breakdown", help=_SUMMARY, description=_SUMMARY)
    parser.add_argument("--device", action="append", help="such as cuda; repeatable (default: all)")
    parser.add_argument("--shape", type=_shape, default="200x2", help="default: 200x2")
    parser.add_argument("--draws", type=int, default=200, help="matrices for each κ (default: 200)")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw it: .png, .svg or .pdf")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the tables")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    with replacing(args.plot) if args.plot else nullcontext() as draft:
        if draft:  # before the study, so that a missing library does not cost a wait
            from matplotlib.figure import Figure

            from gpupca import plot

        study = measure(args.device, args.shape, args.draws)
        print(json.dumps(study.to_dict(), indent=1) if args.json else describe(study))
        if draft:
            figure = Figure(figsize=(9, 5), layout="constrained")
            plot.breakdown(study, figure.subplots())
            figure.savefig(draft, dpi=150)


def describe(study: Study) -> str:
    """The study as text: a table for each device and precision."""
    m, n = study.shape
    heading = (
        f"Relative error of the smallest singular value of {m} × {n} matrices: the median of\n"
        f"{study.draws} draws, and the 10th to 90th percentile. κ(C) and `lost` (the share of "
        "draws with\nan eigenvalue ≤ 0) describe covariance_eigh. "
        f"Breakdown is where the median reaches {BROKEN:.0%}."
    )
    groups = itertools.groupby(study.curves, lambda curve: (curve.device, curve.precision))
    return "\n\n".join([heading, *(_table(list(curves)) for _, curves in groups)])


def _table(curves: list[Curve]) -> str:
    def line(start: str, cells: list[str]) -> str:
        return f"{start:>32}   {'   '.join(f'{cell:21}' for cell in cells)}".rstrip()

    first = curves[0]
    lines = [
        f"{first.device}, {first.precision}: predicted breakdown at 1/√ε = {first.predicted:.4g}",
        line(f"{'κ':>6}{'κ²':>10}{'κ(C)':>10}{'lost':>6}", [curve.solver for curve in curves]),
    ]
    for rows in zip(*(curve.rows for curve in curves), strict=True):
        lines.append(line(_conditioning(rows[0]), [_spread(row) for row in rows]))
    points = [f"κ = {curve.measured:.4g}" if curve.measured else "none" for curve in curves]
    times = [statistics.median(row.seconds for row in curve.rows) for curve in curves]
    lines.append(line("measured breakdown", points))
    lines.append(line("time per fit", [f"{seconds * 1e3:.2f} ms" for seconds in times]))
    return "\n".join(lines)


def _conditioning(row: Row) -> str:
    kappa = f"{row.kappa:.0f}" if row.kappa < 1e4 else f"{row.kappa:.0e}"
    found = f"{row.covariance_condition:.1e}" if row.covariance_condition else "inf"
    return f"{kappa:>6}{row.kappa**2:10.1e}{found:>10}{row.lost:6.0%}"


def _spread(row: Row) -> str:
    return f"{row.median_error:.1e} ({row.low_error:.0e}-{row.high_error:.0e})"


def _shape(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"(\d+)\s*[x×,]\s*(\d+)", text.strip().lower())
    if not sides:
        raise argparse.ArgumentTypeError(f"expected rows and columns, as in 400x8, not {text!r}")
    return int(sides[1]), int(sides[2])
