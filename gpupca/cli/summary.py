"""What `gpupca fit` prints."""

import json
import math
import sys
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

import gpupca
from gpupca.cli.reading import Reading
from gpupca.cli.scoring import Fits
from gpupca.cli.tables import Table
from gpupca.cli.tables.names import clipped, listed

FILL_REMEDY = "fill the gaps with --missing mean, or --missing iterative and -k"
_DOMINANT_SHARE, _DROPPED_SHARE = 0.9, 0.2
_VARIANCE_ROWS, _COMPONENT_ROWS, _COMPONENT_COLUMNS = 20, 20, 5


def account(table: Table, reading: Reading, fits: Fits, scaled: bool) -> str:
    """Which columns and rows were used, and anything else that the reader should know."""
    lines = [f"Columns used ({len(reading.features):,}): {listed(reading.features)}"]
    if left_out := {n: why for n, why in reading.left_out.items() if n not in table.filler}:
        lines.append(f"Left out: {_by_reason(left_out)}")
    counts = _row_counts(table, reading, fits)
    lines.append(f"Rows used: {counts['fitted']:,}")
    if filled := sum(reading.groups[key].rows_filled for key in fits.models):
        lines.append(f"Rows filled in: {filled:,}, for gaps in {gaps(reading)}")
    if counts["gaps"]:
        why = "with no value or no group" if fits.fills else f"for gaps in {gaps(reading)}"
        lines.append(f"Rows dropped: {counts['gaps']:,}, {why}")
    if reading.skipped:
        rows = {f"row {row}": why for row, why in reading.skipped.items()}
        lines.append(f"Rows skipped: {len(rows):,}, {_by_reason(rows)}")
    if table.header_rows > 1 or table.blank_lines:
        above = max(table.header_rows - 1, 0)
        lines.append(f"Other lines: {above:,} above the names, {table.blank_lines:,} blank")
    notes = [*reading_notes(table), *_notes(reading, fits, scaled)]
    return "\n".join([*lines, *(f"Note: {note}." for note in notes)])


def reading_notes(table: Table) -> list[str]:
    """What was assumed in reading the file."""
    mark = "," if table.numbers.decimal == "." else "."
    counts = f"1{mark}234 is read as 1234; if not, add --decimal {mark!r}"
    return [*table.notes.values(), *([counts] if table.numbers.customary else [])]


def _row_counts(table: Table, reading: Reading, fits: Fits) -> dict[str, int]:
    """Every row of the file, under one heading each."""
    groups = reading.groups
    counts = {
        "fitted": sum(groups[key].n_samples for key in fits.models),
        "gaps": reading.ungrouped + sum(group.rows_dropped for group in groups.values()),
        "skipped": len(reading.skipped),
        "small_groups": sum(groups[key].n_samples for key in groups if key not in fits.models),
        "header": table.header_rows,
        "blank": table.blank_lines,
    }
    return {"total": sum(counts.values()), **counts}


def _by_reason(reasons: dict[str, str]) -> str:
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    parts = [f"{listed(some, width=160)} ({reason})" for reason, some in names.items()]
    return listed(parts, "; ", 400)


def gaps(reading: Reading) -> str:
    """Each column that has gaps, with their number, worst first."""
    counts = Counter({str(reading.group_by): reading.ungrouped})
    for group in reading.groups.values():
        counts.update(dict(zip(reading.features, group.gaps.tolist(), strict=True)))
    return listed([f"{name} ({count:,})" for name, count in counts.most_common() if count])


def heading(reading: Reading, key: str | None) -> str:
    rows = f"{reading.groups[key].n_samples:,} rows"
    return rows if key is None else f"{reading.group_by} = {key} ({rows})"


def as_tables(reading: Reading, fits: Fits) -> str:
    parts = []
    for key, model in fits.models.items():
        if key is not None:
            parts.append(f"== {heading(reading, key)} ==")
        components = _components(model, reading.features)
        parts += [model.summary(_VARIANCE_ROWS), components, str(model.report)]
    return "\n" + "\n\n".join(parts)


def print_json(table: Table, reading: Reading, fits: Fits) -> None:
    skipped = 0 if reading.group_by else len(reading.skipped)  # they belong to no group
    records = [
        {
            "group": key,
            "columns": reading.features,
            "n_samples": reading.groups[key].n_samples,
            "rows_dropped": reading.groups[key].rows_dropped + skipped,
            "explained_variance": _finite(model.explained_variance),
            "explained_variance_ratio": _finite(model.explained_variance_ratio),
            "components": list(model.components),
        }
        for key, model in fits.models.items()
    ]
    # Components become Python floats one at a time: all at once, they take four times the memory.
    result = {"fits": records, "rows": _row_counts(table, reading, fits)}
    json.dump(result, sys.stdout, default=lambda component: component.tolist())
    print()


def _finite(values: Any) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def _notes(reading: Reading, fits: Fits, scaled: bool) -> list[str]:
    notes = []
    if small := [heading(reading, key) for key in reading.groups if key not in fits.models]:
        notes.append(f"too few complete rows to fit {listed(small)}")
    dropped = sum(group.rows_dropped for group in reading.groups.values())
    rows = dropped + sum(group.n_samples for group in reading.groups.values())
    if not fits.fills and dropped > _DROPPED_SHARE * rows:
        notes.append(f"{dropped / rows:.0%} of the rows were dropped: to keep them, {FILL_REMEDY}")
    if any(group.is_streaming for group in reading.groups.values()):
        notes.append("the file was streamed: the fit uses every row, and a plot shows a sample")
    if not scaled and len(reading.features) > 1:
        shares: dict[int, float] = {}
        for model in fits.models.values():
            # Column j's variance is Σᵢ λᵢ·vᵢⱼ², and the kept components bound it from below.
            share = model.explained_variance_ratio @ model.components**2
            if share.max() > _DOMINANT_SHARE:
                shares.setdefault(int(share.argmax()), share.max())
        notes += [
            f"{clipped(reading.features[j])!r} holds {share:.1%} of the variance, "
            "so PC1 is little else: add --scale, or --exclude it if it is an ID"
            for j, share in shares.items()
        ]
    return notes


def _components(model: gpupca.Model, columns: list[str]) -> str:
    weights = model.components[:_COMPONENT_COLUMNS].T
    spreads = model.explained_variance_ratio[:_COMPONENT_COLUMNS] ** 0.5
    strength = np.abs(weights * spreads).max(axis=1)
    shown = np.sort(np.argsort(-strength, kind="stable")[:_COMPONENT_ROWS])
    title = "components"
    if len(shown) < len(columns):
        title += f" ({len(shown)} of {len(columns):,} columns)"
    rows = [(title, [f"PC{i + 1}" for i in range(weights.shape[1])])]
    rows += [(columns[j], [f"{weight:z.3f}" for weight in weights[j]]) for j in shown]
    width = max(_width(name) for name, _ in rows)
    return "\n".join(
        name + " " * (width - _width(name)) + "".join(cell.rjust(8) for cell in cells)
        for name, cells in rows
    )


def _width(text: str) -> int:
    """The terminal columns that `text` fills: two for each Korean syllable."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
