"""The package as a whole: a light import, its wheel and its demo."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import gpupca

ROOT = Path(__file__).parent.parent
HEAVY = {"chardet", "matplotlib", "pandas", "pyarrow", "sklearn"}


def run_python(*arguments, cwd=ROOT, path=ROOT):
    run = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": str(path), "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def test_importing_loads_nothing_heavy():
    loaded = set(run_python("-c", "import sys, gpupca; print(*sys.modules)").split())
    assert "gpupca.model.model" in loaded
    assert not loaded & {"anndata", "h5py", "netCDF4", "scanpy", "xarray", "zarr"}
    assert not loaded & {*HEAVY, "cupy", "dask", "jax", "polars", "scipy", "torch", "tqdm"}


def test_dir_lists_what_is_loaded_late_and_can_be(monkeypatch):
    assert {"PCA", "IncrementalPCA", "TruncatedSVD", "plot", "fit"} <= set(dir(gpupca))
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "plot" not in dir(gpupca)
    assert not hasattr(gpupca, "fitt")


def test_mypy_sees_every_name_and_option(tmp_path):
    """It shares the cache of `make lint`."""
    pytest.importorskip("mypy")
    right = [f"gpupca.{name}" for name in dir(gpupca) if not name.startswith("_")]
    right += ["gpupca.plot.scree", "gpupca.fit([], 'mle', whiten='zca', svd_solver='full')"]
    wrong = [
        "gpupca.fitt",
        "gpupca.plot.screee",
        "gpupca.PCA(whiten='pca')",
        "gpupca.TruncatedSVD(algorithm='lobpcg')",
        "gpupca.fit([], 'all')",
        "gpupca.fit([], svd_solver='fast')",
        "gpupca.Accumulator(precision='half')",
    ]
    lines = ["import gpupca", *right, *wrong]
    (tmp_path / "user.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", tmp_path / "user.py"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    refused = re.findall(r"user\.py:(\d+): error", printed)
    assert [lines[int(number) - 1] for number in refused] == wrong, printed


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The folder of an unpacked wheel, built by way of an sdist from a copy of the tree."""
    pytest.importorskip("build")
    pytest.importorskip("setuptools", minversion="70.1")
    tree, unpacked = tmp_path_factory.mktemp("tree"), tmp_path_factory.mktemp("site")
    for name in "gpupca", "kernels":
        shutil.copytree(ROOT / name, tree / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, tree)
    run_python("-m", "build", "--no-isolation", cwd=tree, path=tree)
    with zipfile.ZipFile(next(tree.glob("dist/*.whl"))) as archive:
        archive.extractall(unpacked)
    return unpacked


def files(folder):
    found = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in found if path.is_file()}


def test_the_wheel_holds_the_tree_and_nothing_else(wheel):
    kernels = {f"kernels/{name}" for name in files(ROOT / "kernels")}
    assert files(wheel / "gpupca") == files(ROOT / "gpupca") | kernels
    assert [path.name for path in wheel.iterdir() if path.suffix != ".dist-info"] == ["gpupca"]


def test_the_wheel_works_outside_the_checkout(wheel, tmp_path):
    program = """
import gpupca
from gpupca.backends.cuda.kernels import instantiations, source
print(gpupca.__file__)
print(all("__global__" in source(file) for file, _ in instantiations()))
print(gpupca.fit([[1, 3], [3, 1], [4, 3], [5, 3], [7, 5]], device="auto").explained_variance)
"""
    module, has_kernels, variances = run_python(
        "-c", program, cwd=tmp_path, path=wheel
    ).splitlines()
    assert Path(module).is_relative_to(wheel)
    assert has_kernels == "True"
    assert variances == "[6. 1.]"


def test_the_demo_prints_tables_and_reports():
    printed = run_python("examples/demo.py")
    assert "14.89%" in printed  # the digits' first component
    assert "44.27%" in printed  # the scaled breast-cancer data's
    assert printed.count("rank 30 of 30") == 2
