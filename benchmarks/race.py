"""One workload's results on one machine: who was fastest, who was right, and the verdict."""

from dataclasses import dataclass

from benchmarks.contenders import FLOOR, OURS, PEER
from benchmarks.workloads import FASTEST, RIGHT, WORKLOADS, Workload

MET, MISSED, NOT_MEASURED = "met", "**missed**", "not measured"
NO_PEER = "not judged, as no such peer ran"
OTHER_RUN = "not judged, as the peers are from another run"
SET_LATER = "not judged, as the target was set after this run"


@dataclass(frozen=True)
class Race:
    workload: Workload
    cells: list[dict]
    card: str | None
    mixed: bool = False  # the machine's figures come from several runs, so each must name its own

    @property
    def label(self):
        return self.cells[0]["label"] if self.cells else self.workload.label

    def finishers(self, *roles):
        """The measured cells of these roles, fastest first."""
        done = [cell for cell in self.cells if cell["status"] == "ok" and cell["role"] in roles]
        return sorted(done, key=lambda cell: cell["seconds"])

    @property
    def ours(self):
        return next((cell for cell in self.finishers(OURS) if cell["contender"] == "gpupca"), None)

    @property
    def we_failed(self):
        return any(
            cell["contender"] == "gpupca" and cell["status"] == "failed" for cell in self.cells
        )

    @property
    def floors(self):
        return self.finishers(FLOOR)

    def peer(self, which):
        """The cell of the FASTEST peer, the fastest RIGHT one, or one by name; or None."""
        for cell in self.finishers(PEER):
            if which in (FASTEST, cell["contender"]) or (which == RIGHT and cell["right"]):
                return cell
        return None

    def checks(self):
        """Each part of the target as (what is asked, what was found, the verdict)."""
        parts = self.workload.target.parts if self.workload.target else {}
        if "H100" not in (self.card or ""):
            parts.pop("h100_ms", None)
        return [(asked, *self.judge(part, asked)) for part, asked in parts.items()]

    def judge(self, part, asked):
        target, ours = self.workload.target, self.ours
        if not ours:
            return None, MISSED if self.we_failed else NOT_MEASURED
        if not ours["right"]:  # speed counts only with the right answer
            return "a wrong answer", MISSED
        if part == "speedup":
            rival = self.peer(target.over)
            if not rival:
                return None, NO_PEER
            rivals = [rival] if target.over == rival["contender"] else self.finishers(PEER)
            if any(cell["run"] != ours["run"] for cell in rivals):
                return None, OTHER_RUN
            speedup = rival["seconds"] / ours["seconds"]
            found, met = f"{speedup:.2f}×", speedup >= target.speedup
        elif part == "h100_ms":
            ms = ours["seconds"] * 1e3
            found, met = f"{ms:.1f} ms", ms <= target.h100_ms
        elif ours["peak_bytes"] is None:
            return None, NOT_MEASURED
        else:
            found, met = (
                f"{ours['peak_bytes'] / 1e9:.3g} GB",
                ours["peak_bytes"] < target.peak_bytes,
            )
        if asked not in ours.get("targets", []):
            return found, SET_LATER
        return found, MET if met else MISSED


def races(content, device):
    """A machine's race for every workload of one device, measured or not."""
    found, mixed = [], len(runs_of(measurements(content))) > 1
    for workload in WORKLOADS:
        if workload.device == device:
            found.append(
                Race(workload, cells_of(content, workload), content["machine"]["gpu"], mixed)
            )
    return found


def cells_of(content, workload):
    """Its cells, if any ran. Those from when the workload had another shape no longer count."""
    labels = (workload.label, workload.tiny().label)
    cells = [
        cell
        for cell in content["cells"].values()
        if cell["workload"] == workload.id and cell["label"] in labels
    ]
    return cells if any(map(ran, cells)) else []


def ran(cell):
    return cell["status"] in ("ok", "failed")


def measurements(content):
    """Every cell and study that the report shows a result of."""
    cells = [cell for workload in WORKLOADS for cell in cells_of(content, workload) if ran(cell)]
    return [*cells, *content["studies"].values()]


def runs_of(entries):
    return sorted({entry["run"] for entry in entries})
