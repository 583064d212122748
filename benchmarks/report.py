"""Turn benchmarks/results/ into the tables and figures of docs/ and README.md.

python -m benchmarks.report [--results FOLDER] [--root FOLDER]
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

from benchmarks import figures, tables
from benchmarks.race import measurements, races, ran, runs_of
from benchmarks.results import PUBLISHED, ROOT, library_changed_since, load
from gpupca.breakdown import BROKEN, Study
from gpupca.cli.breakdown import describe

START, END = "<!-- figures -->", "<!-- /figures -->"
HEADLINE_WORKLOADS = {
    "cuda": (
        "tall",
        "ill_conditioned",
        "embeddings",
        "wide",
        "square",
        "cells",
        "activations",
        "many_points",
        "from_host",
    ),
    "cpu": (
        "tall",
        "embeddings",
        "ill_conditioned",
        "wide",
        "square",
        "sparse",
        "stream",
        "many_points",
    ),
}
KEY = (
    "Error is the largest relative error of a singular value, and ✗ marks an answer that misses "
    "the accuracy contract. In bold is the peer's time over gpupca's."
)
# By whether the library has changed since a run's commit. None is where git cannot tell.
CAVEATS = {
    False: "",
    True: " The library has changed since, so they describe that commit, not today's code.",
    None: " That code is not in the project's history, so they may not describe today's.",
}


@dataclass(frozen=True)
class Machine:
    name: str
    content: dict

    def title(self, device):
        facts = self.content["machine"]
        return facts["gpu"] if device == "cuda" else f"{facts['cpu']}, {facts['cores']} cores"

    @property
    def main_title(self):
        return self.title("cuda" if self.content["machine"]["gpu"] else "cpu")

    @property
    def studies(self):
        return self.content["studies"]

    @property
    def page(self):
        return f"results/{self.name}.md"

    @property
    def fields(self):
        """Its main device, and any other on which something ran, each with its races."""
        main = "cuda" if self.content["machine"]["gpu"] else "cpu"
        every = {device: races(self.content, device) for device in ("cuda", "cpu")}
        return {
            device: field for device, field in every.items() if device == main or measured(field)
        }

    @property
    def entries(self):
        return measurements(self.content)

    @property
    def mixed(self):
        return len(runs_of(self.entries)) > 1

    def run(self, number):
        return self.content["runs"][number - 1]


def measured(field):
    return [race for race in field if race.cells]


def main(results=PUBLISHED, root=ROOT):
    machines = [Machine(path.stem, load(path)) for path in sorted(results.glob("*.json"))]
    if not machines:
        raise SystemExit(f"there are no results in {results}: run `make bench` first")
    machines.sort(key=lambda machine: machine.content["machine"]["gpu"] is None)
    studied = [machine for machine in machines if "breakdown" in machine.studies]
    draw(machines, root / "docs" / "figures")
    for machine in machines:
        page = root / "docs" / machine.page
        page.parent.mkdir(exist_ok=True)
        page.write_text("\n\n".join(machine_page(machine)) + "\n", encoding="utf-8")
    fill(root / "docs" / "benchmarks.md", headlines(machines))
    fill(root / "docs" / "breakdown.md", breakdown_section(studied))
    fill(root / "README.md", readme(machines, studied))


def draw(machines, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for machine in machines:
        if saved := machine.studies.get("breakdown"):
            figures.save_breakdown(Study.from_dict(saved), folder / f"{machine.name}-breakdown.png")
        for device, field in machine.fields.items():
            path = folder / f"{machine.name}-{device}.png"
            if drawn := measured(field):
                figures.save_time_against_error(drawn, machine.title(device), path)


def fill(page, parts):
    """Replace what stands between the page's two markers."""
    before, _, rest = page.read_text(encoding="utf-8").partition(START)
    _, found, after = rest.partition(END)
    if not found:
        raise SystemExit(f"{page} needs the lines {START} and {END} where the figures belong")
    page.write_text(before + "\n\n".join([START, *parts, END]) + after, encoding="utf-8")


def readme(machines, studied):
    for machine in studied[:1]:
        yield from breakdown_figure(machine, "docs/")
    for machine in machines:
        for device, field in machine.fields.items():
            chosen = [race for race in field if race.workload.name in HEADLINE_WORKLOADS[device]]
            yield f"**{machine.title(device)}**, float32 unless stated. {shown(machine, chosen)}"
            yield tables.headline(chosen)
    yield f"{KEY} [Every workload, and the method](docs/benchmarks.md)."


def headlines(machines):
    yield f"Data is float32 unless stated. {KEY}"
    for machine in machines:
        for device, field in machine.fields.items():
            yield f"## {machine.title(device)}"
            yield shown(machine, field)
            yield tables.headline(field)
            yield f"[Targets, every contender and the other studies]({machine.page})."


def breakdown_section(studied):
    for machine in studied[:1]:
        yield from breakdown_figure(machine, "")
    links = [f"[{machine.main_title}]({machine.page}#breakdown)" for machine in studied]
    yield f"The whole sweep on each machine: {'; '.join(links) or 'not measured'}."


def breakdown_figure(machine, docs):
    yield f"![Error against condition number]({docs}figures/{machine.name}-breakdown.png)"
    yield (
        f"`gpupca breakdown` on {machine.main_title}. {breakdown_points(machine)} "
        + commits(machine, [machine.studies["breakdown"]])
    )


def breakdown_points(machine):
    points = [
        f"{curve.measured:.2g} ({curve.precision}, {curve.device})".replace("e+0", "e")
        for curve in Study.from_dict(machine.studies["breakdown"]).curves
        if curve.solver == "covariance_eigh" and curve.measured
    ]
    return f"The covariance route is {BROKEN:.0%} wrong from κ = {', '.join(points)}."


def machine_page(machine):
    yield f"# Results on {machine.main_title}"
    yield f"<!-- `make report` writes this page from benchmarks/results/{machine.name}.json. -->"
    yield commits(machine, machine.entries)
    yield "[Benchmarks](../benchmarks.md) has the headline tables and the method."
    yield f"Processor: {machine.title('cpu')}, {machine.content['machine']['system']}."
    yield from (software(machine, number) for number in runs_of(machine.entries))
    for device, field in machine.fields.items():
        yield f"## {'GPU' if device == 'cuda' else 'CPU'} workloads"
        yield "Data is float32 unless stated, and ✗ marks an answer that misses the contract."
        if measured(field):
            yield f"![Error against time for each workload](../figures/{machine.name}-{device}.png)"
        yield tables.targets(field)
        yield from map(tables.details, measured(field))
    yield from study_sections(machine)


def study_sections(machine):
    def heading(title, saved):
        return f"## {title}" + (f"\n\nFrom run {saved['run']}." if machine.mixed else "")

    if saved := machine.studies.get("breakdown"):
        yield heading("Breakdown", saved)
        yield "[The method](../breakdown.md#the-method) explains each figure."
        yield f"![Error against condition number](../figures/{machine.name}-breakdown.png)"
        yield f"```text\n{describe(Study.from_dict(saved))}\n```"
    if saved := machine.studies.get("command_line"):
        yield heading("The command line", saved)
        yield (
            "From a survey's CSV file to a variance table and a picture, each in a new process. "
            "`benchmarks/survey.py` has the job and the peer's script."
        )
        yield tables.command_line(saved["runs"])
    for saved in filter(lambda study: "tables" in study, machine.studies.values()):
        yield heading(saved["heading"], saved)
        yield tables.captioned(saved["tables"])
    if times := machine.studies.get("compile_time"):
        cold, warm = (tables.duration(times[f"{state}_seconds"]) for state in ("cold", "warm"))
        yield heading("Compile time", times)
        yield (
            f"A new process's first GPU fit (100k × 128) takes {cold} with CuPy's kernel cache "
            f"empty and {warm} with it filled. The difference is compilation, paid once."
        )


def shown(machine, field):
    return commits(machine, [cell for race in field for cell in race.cells if ran(cell)])


def commits(machine, entries):
    """Which code these cells or studies describe, and whether that is still the library."""
    sentences = []
    for number in runs_of(entries):
        commit = machine.run(number)["commit"]
        subject = f"The figures of run {number} were" if machine.mixed else "These figures were"
        sentences.append(
            f"{subject} measured at commit `{commit}`.{CAVEATS[library_changed_since(commit)]}"
        )
    return " ".join(sentences) or "Nothing here has been measured yet."


def software(machine, number):
    run = machine.run(number)
    days = sorted({entry["date"][:10] for entry in machine.entries if entry["run"] == number})
    versions = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
    return (
        f"{f'Run {number}' if machine.mixed else 'Measured'} on {', '.join(days)}. "
        f"BLAS: {'; '.join(run['blas'])}. Versions: {versions}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--results", type=Path, default=PUBLISHED, help="the folder of JSON files")
    parser.add_argument("--root", type=Path, default=ROOT, help="holds README.md and docs/")
    main(**vars(parser.parse_args()))
