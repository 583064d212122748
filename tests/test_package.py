"""The package as a whole: its layers, a light import, its wheel and its demo."""

import ast
import os
import shutil
import subprocess
import sys
import zipfile
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MODULES = sorted((ROOT / "gpupca").rglob("*.py"))
FACES = {"__init__", "__main__", "breakdown", "cli", "estimator", "plot"}
# From the bottom. Every module that is not named is in the layer of `fit` and `Model`.
LEVELS = {"backends": 0, "files": 0, "contract": 1, "data": 2, "solvers": 3} | dict.fromkeys(
    FACES, 5
)
FOR_FACES = {"chardet", "matplotlib", "pandas", "pyarrow", "sklearn"}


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


def imports(module):
    """Each imported name in full, split at its dots, including those inside functions."""
    package = ".".join(module.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(module.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*source.split("."), alias.name] for alias in node.names)


def test_imports_point_down_the_layers():
    assert len(MODULES) > 30
    wrong = []
    for module in MODULES:
        part = module.relative_to(ROOT).with_suffix("").parts[1]
        for top, *rest in imports(module):
            if top == "gpupca":
                allowed = LEVELS.get(rest[0] if rest else "__init__", 4) <= LEVELS.get(part, 4)
            elif top in ("cupy", "cupyx", "cupy_backends", "torch", "jax"):
                allowed = part == "backends" or (part, module.stem) == ("interop", top)
            else:
                allowed = top not in FOR_FACES or part in FACES
                allowed |= (module.stem, top) == ("frames", "pyarrow")  # once given its tables
            if not allowed:
                wrong.append(f"{module.relative_to(ROOT)} imports {'.'.join([top, *rest])}")
    assert not wrong


def test_importing_loads_nothing_heavy():
    loaded = set(run_python("-c", "import sys, gpupca; print(*sys.modules)").split())
    assert "gpupca.model" in loaded
    assert not loaded & {*FOR_FACES, "cupy", "dask", "jax", "polars", "scipy", "torch", "tqdm"}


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
from gpupca.backends.cuda_kernels import instantiations, source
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
