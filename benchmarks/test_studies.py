"""Measurements that are not cells of the matrix, saved in the same file."""

import os
import subprocess
import sys
from functools import partial

import pytest

from benchmarks import gaps, gpu_tuning, routes, scaling, stores, survey, variations
from benchmarks.results import ROOT
from benchmarks.tables import captioned
from gpupca import breakdown
from gpupca.backends import available_devices
from gpupca.cli.breakdown import describe

FIRST_FIT = """
import time, cupy, numpy, gpupca
X = cupy.asarray(numpy.random.default_rng(0).standard_normal((100_000, 128), numpy.float32))
start = time.perf_counter()
gpupca.fit(X, 32).singular_values.get()
print(time.perf_counter() - start)
"""


@pytest.mark.breakdown
def test_breakdown(results, tiny):
    study = breakdown.measure(draws=3 if tiny else 100)
    results.record("studies", "breakdown", study.to_dict())
    print("\n" + describe(study))
    assert all(curve.measured is None for curve in study.curves if curve.solver == "auto")


@pytest.mark.extra
def test_compile_time(results, tmp_path):
    """The first fit of a new process, with CuPy's kernel cache empty and then filled."""
    if "cuda" not in available_devices():
        pytest.skip("no GPU")
    command, env = [sys.executable, "-c", FIRST_FIT], os.environ | {"CUPY_CACHE_DIR": str(tmp_path)}
    cold, warm = (float(subprocess.check_output(command, env=env, cwd=ROOT)) for _ in range(2))
    results.record("studies", "compile_time", {"cold_seconds": cold, "warm_seconds": warm})
    assert any(tmp_path.iterdir()), "nothing was compiled, so the first run was not cold"


@pytest.mark.cpu
def test_command_line(results, tiny):
    """`survey.measure` also checks that the two agree."""
    pytest.importorskip("pyarrow")
    sizes, repeats = ([500], 1) if tiny else ([1_000_000, 2000], 3)
    runs = [{"rows": rows} | survey.measure(rows, repeats) for rows in sizes]
    results.record("studies", "command_line", {"runs": runs})


# Each has a heading, and a function that gives tables as (caption, header, rows).
TABULATED = {
    "cuda-thresholds": ("The CUDA backend's thresholds", gpu_tuning.tables),
    "cuda-routes": ("The choice of route on the GPU", partial(routes.tables, "cuda")),
    "cpu-variations": ("Other shapes, options and interfaces", variations.tables),
    "cpu-routes": ("The choice of route on the CPU", routes.tables),
    "cpu-gaps": ("Missing values", gaps.tables),
    "cpu-stores": ("Arrays on disk", stores.tables),
    "cpu-scaling": ("Scaling", scaling.tables),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.cpu if name.startswith("cpu") else pytest.mark.tuning)
        for name in TABULATED
    ],
)
def test_tabulated(name, results, tiny):
    if tiny or name.split("-")[0] not in available_devices():
        pytest.skip("it only measures time" if tiny else "no GPU")
    heading, measure = TABULATED[name]
    found = measure()
    results.record("studies", name, {"heading": heading, "tables": found})
    print("\n" + captioned(found))
    for _, header, rows in found:
        assert {len(row) for row in rows} == {len(header)}
