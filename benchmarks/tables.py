"""Markdown tables of results."""

from benchmarks.contenders import FLOOR, OURS, PEER, SOLVER
from benchmarks.kinds import contenders
from benchmarks.race import NOT_MEASURED
from benchmarks.workloads import FASTEST, RIGHT, abbreviated


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(str(text).replace("|", "\\|") for text in line) + " |" for line in lines
    )


def captioned(found):
    """Tables given as (caption, header, rows), as Markdown."""
    return "\n\n".join(f"{caption}\n\n{table(header, rows)}" for caption, header, rows in found)


def headline(races):
    """gpupca beside the fastest peer, and the fastest one that is right."""
    rows = [
        [race.label, result(race), *(against(race, which) for which in (FASTEST, RIGHT))]
        for race in races
    ]
    return table(["workload", "gpupca: time, error", FASTEST, RIGHT], rows)


def targets(races):
    rows = []
    for race in races:
        verdicts = [
            f"{asked}: {', '.join(filter(None, outcome))}" for asked, *outcome in race.checks()
        ]
        distances = [
            f"{race.ours['seconds'] / floor['seconds']:.2f}× `{floor['contender']}`"
            for floor in race.floors
            if race.ours and floor["run"] == race.ours["run"]
        ]
        cells = ("<br>".join(parts) or "–" for parts in (verdicts, distances))
        rows.append([race.label + (origin(race, race.ours) if race.ours else ""), *cells])
    return table(["workload", "target", "time over the floor's"], rows)


def details(race):
    """Every cell of one workload, those that did not run included."""
    rows = [
        [
            cell["contender"] + origin(race, cell),
            *(duration(cell[name]) for name in ("seconds", "median_seconds", "first_seconds")),
            str(cell["rounds"]),
            "–" if cell["peak_bytes"] is None else f"{cell['peak_bytes'] / 1e6:.0f}",
            "floor" if cell["role"] == FLOOR else error(cell),
        ]
        for cell in race.finishers(OURS, SOLVER, PEER, FLOOR)
    ]
    absent = [
        f"- {cell['contender']}{origin(race, cell)}: failed (`{cell['reason'].replace('`', '')}`)"
        if cell["status"] == "failed"
        else f"- {cell['contender']}: {cell['status']} ({cell['reason']})"
        for cell in race.cells
        if cell["status"] != "ok"
    ]
    recorded = {cell["contender"] for cell in race.cells}
    absent += [
        f"- {one.name}: {NOT_MEASURED}"
        for one in contenders(race.workload)
        if one.name not in recorded
    ]
    header = ["contender", "best", "median", "first call", "timings", "peak MB", "error"]
    body = "\n\n".join(filter(None, [table(header, rows), "\n".join(absent)]))
    return f"<details><summary>{race.label}</summary>\n\n{body}\n\n</details>"


def command_line(runs):
    rows = [
        [
            abbreviated(run["rows"]),
            duration(run["gpupca"]),
            f"{duration(run['peer'])} (**{run['peer'] / run['gpupca']:.1f}×**)",
        ]
        for run in runs
    ]
    return table(["rows", "`gpupca fit`", "pandas, scikit-learn and matplotlib"], rows)


def against(race, which):
    peer = race.peer(which)
    if not peer:
        return "none" if race.cells else "–"
    if which == RIGHT and peer is race.peer(FASTEST):
        return "the same"
    comparable = race.ours and race.ours["run"] == peer["run"]
    ratio = f" (**{peer['seconds'] / race.ours['seconds']:.1f}×**)" if comparable else ""
    figures = f"{duration(peer['seconds'])}{ratio}, {error(peer)}"
    return f"{peer['contender']}: {figures}{origin(race, peer)}"


def result(race):
    if cell := race.ours:
        return f"{duration(cell['seconds'])}, {error(cell)}{origin(race, cell)}"
    if race.we_failed:
        return "failed"
    asked = "; ".join(asked for asked, _, _ in race.checks())
    return f"{NOT_MEASURED} (target: {asked})" if asked else NOT_MEASURED


def origin(race, cell):
    return f" (run {cell['run']})" if race.mixed else ""


def error(cell):
    size, mark = cell["error"], "" if cell["right"] else " ✗"
    if size is None:
        return f"not finite{mark}"
    return f"{size:.0%}{mark}" if size >= 0.01 else f"{size:.0e}{mark}".replace("e-0", "e-")


def duration(seconds):
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"
