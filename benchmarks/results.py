"""One JSON file for each machine. A run replaces the cells that it measures and keeps the rest.

The file's `runs` lists each commit and software that anything was measured with. Every cell and
study holds the number of its run, counted from 1.
"""

import importlib.metadata
import json
import os
import platform
import re
import shlex
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is described too)
from threadpoolctl import threadpool_info

from gpupca.backends import available_devices

ROOT = Path(__file__).resolve().parent.parent
PUBLISHED = ROOT / "benchmarks" / "results"
LIBRARY = ["gpupca", "kernels"]
HARNESS = ["benchmarks/*.py"]
PACKAGES = "numpy scipy scikit-learn torch cupy-cuda12x cupy-cuda13x cuml dask dask-ml pandas"


class Results:
    """Saves into `folder` after every change, or nowhere if that is None."""

    def __init__(self, folder, tiny=False):
        machine = describe_machine()
        title = machine["gpu"] or f"{machine['cpu']} {machine['cores']} cores"
        name = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-") + "-tiny" * tiny + ".json"
        self.path = folder and Path(folder) / name
        # A run elsewhere starts from the published file, so that its own can replace that one.
        earlier = [path for path in (self.path, PUBLISHED / name) if path and path.exists()]
        self.content = load(earlier[0]) if earlier else {"cells": {}, "studies": {}, "runs": []}
        self.content["machine"] = machine
        self.commit = current_commit()
        runs, run = self.content["runs"], {"commit": self.commit} | describe_software()
        if run not in runs:
            runs.append(run)
        self.run = runs.index(run) + 1

    def record(self, section, key, entry):
        origin = {"commit": self.commit, "run": self.run, "date": now()}
        self.content[section][key] = entry | origin
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft = self.path.with_suffix(".draft")
            text = json.dumps(self.content, indent=1, ensure_ascii=False, allow_nan=False)
            draft.write_text(text + "\n", encoding="utf-8")
            draft.replace(self.path)

    def recorded_since(self, date):
        sections = (self.content["cells"], self.content["studies"])
        return {key for part in sections for key, entry in part.items() if entry["date"] >= date}


def load(path):
    return json.loads(path.read_text(encoding="utf-8"))


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def current_commit():
    """GPUPCA_COMMIT, for a copy of the tree with no history; otherwise what git says."""
    if given := os.environ.get("GPUPCA_COMMIT"):
        return given
    commit = git("rev-parse", "--short", "HEAD").stdout.strip()
    if not commit:
        return "unknown"
    # Only code counts: a run itself rewrites the results, and the report the docs.
    edited = git("status", "--porcelain", "--", *LIBRARY, *HARNESS).stdout
    return f"{commit}-dirty" if edited else commit


def library_changed_since(commit):
    """Whether the library's files differ from that commit's, or None if git cannot tell."""
    return {0: False, 1: True}.get(git("diff", "--quiet", commit, "--", *LIBRARY).returncode)


def git(*arguments):
    command = shlex.join(["git", *arguments])  # through a shell, a missing git is just a failure
    return subprocess.run(command, shell=True, cwd=ROOT, capture_output=True, text=True)


def describe_software():
    versions = {"python": platform.python_version()}
    for package in PACKAGES.split():
        for found in importlib.metadata.distributions(name=package):
            versions[package] = found.version
    blas = {
        f"{pool['internal_api']} {pool['version']} "
        f"({pool.get('architecture', 'own')} kernels, {pool['num_threads']} threads)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    return {"blas": sorted(blas), "versions": versions}


def describe_machine():
    return {
        "cpu": processor(),
        "cores": os.cpu_count(),
        "gpu": graphics_card(),
        "system": f"{platform.system()} {platform.machine()}",
    }


def processor():
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return named[1] if named else platform.processor() or platform.machine()


def graphics_card():
    if "cuda" not in available_devices():
        return None
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
