"""The breakdown study as a log-log figure of error against condition number."""

import itertools

import numpy as np
from matplotlib.axes import Axes

from gpupca.breakdown import BROKEN, Curve, Study
from gpupca.plot.axes import axes_or_new

_COLOURS = {"covariance_eigh": "#d55e00", "full": "#0072b2", "auto": "#009e73"}
_BOTTOM, _TOP = 1e-16, 1e3


def breakdown(study: Study, ax: Axes | None = None) -> Axes:
    """Draw what `gpupca.breakdown.measure` found, on `ax` or on new axes, and return the axes.

    Each line is a solver's median error on a device, in a band from the 10th to the 90th
    percentile. Behind them are the theory's ε·κ²/2, ε·κ and 1/√ε for each precision.
    """
    ax = axes_or_new(ax)
    curves = study.curves
    devices = dict.fromkeys(curve.device for curve in curves)
    markers = dict(zip(devices, itertools.cycle(".x+1")))
    for curve in curves:
        _draw_curve(ax, curve, markers[curve.device])
    for curve in {curve.precision: curve for curve in curves}.values():
        _draw_theory(ax, curve)
    ax.axhline(BROKEN, color="0.2", linewidth=0.8, label=f"breakdown: {BROKEN:.0%} error")
    m, n = study.shape
    ax.set(xscale="log", yscale="log", ylim=(_BOTTOM, _TOP), xlabel="condition number κ of X")
    ax.set_ylabel("relative error of the smallest singular value")
    ax.set_title(f"{m} × {n} matrices, median of {study.draws} draws")
    # Both precisions share a style, so each label is listed once.
    entries = {str(line.get_label()): line for line in ax.lines}
    ax.legend(
        handles=list(entries.values()),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        fontsize="small",
        frameon=False,
    )
    return ax


def _draw_curve(ax: Axes, curve: Curve, marker: str) -> None:
    kappas = [row.kappa for row in curve.rows]
    errors = [(row.low_error, row.median_error, row.high_error) for row in curve.rows]
    low, median, high = np.maximum(errors, _BOTTOM).T  # a log axis has no place for an exact result
    colour, label = _COLOURS[curve.solver], f"{curve.solver} on {curve.device}"
    ax.fill_between(kappas, low, high, color=colour, alpha=0.12, linewidth=0)
    ax.plot(kappas, median, color=colour, marker=marker, markersize=7, linewidth=1.2, label=label)


def _draw_theory(ax: Axes, curve: Curve) -> None:
    eps = float(np.finfo(curve.precision).eps)
    kappas = np.array([curve.rows[0].kappa, curve.rows[-1].kappa])
    steep = np.array([kappas[0], 3 * curve.predicted])
    ax.plot(steep, eps * steep**2 / 2, "--", color="0.45", linewidth=1, label="ε·κ²/2")
    ax.plot(kappas, eps * kappas, ":", color="0.45", linewidth=1.2, label="ε·κ")
    ax.axvline(curve.predicted, color="0.75", linewidth=0.8, zorder=0, label="κ = 1/√ε")
    text = f"{curve.precision} \nκ = {curve.predicted:.1e} ".replace("e+0", "e")
    ax.text(curve.predicted, _TOP / 2, text, fontsize="small", ha="right", va="top")
