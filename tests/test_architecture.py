"""The rules of docs/architecture.md, read off the source."""

import ast
import functools
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "gpupca"
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
    for path in sorted(PACKAGE.rglob("*.py"))
}
# From the bottom. `contract` and `options` are plain data. The rest of the root is entry points.
LAYERS = ["backends", "contract", "options", "sources", "matrix", "solvers", "model", "stream"]
FACES = {"__init__", "__main__", "breakdown", "cli", "interop", "plot"}
# Who may import each outside library, besides the faces.
OUTSIDE = {
    "backends": {"cupy", "cupyx", "cupy_backends", "jax", "llvmlite", "numba", "nvmath", "torch"},
    "sources": {"dask", "pandas", "polars", "pyarrow"},
}
FOR_FACES = {"chardet", "matplotlib", "sklearn"}


def part(name):
    return name.split(".")[1] if "." in name else "__init__"


def level(name):
    own = part(name)
    return LAYERS.index(own) if own in LAYERS else len(LAYERS) + (own in FACES)


def tree(name):
    return ast.parse(MODULES[name].read_bytes())


def imports(name):
    """Each module that `name` imports, even inside a function."""
    for node in ast.walk(tree(name)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
            for alias in node.names:
                found = (f"{source}.{alias.name}", f"{source}.{alias.name}.__init__")
                yield next((m for m in (*found, f"{source}.__init__") if m in MODULES), source)


def matches(pattern, allowed):
    """The lines of code that match, in the library's modules outside the `allowed` parts."""
    return [
        f"{name}: {line.strip()}"
        for name in MODULES
        if part(name) not in {*allowed, "cli", "plot", "breakdown"}
        for line in ast.unparse(without_docstrings(tree(name))).splitlines()
        if re.search(pattern, line)
    ]


def without_docstrings(module):
    for node in ast.walk(module):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
    return module


def test_the_root_holds_few_modules():
    assert len(MODULES) > 30
    assert len(list(PACKAGE.glob("*.py"))) <= 8


def test_imports_point_down_the_layers():
    wrong = []
    for name in MODULES:
        for other in imports(name):
            top = other.split(".")[0]
            if top == "gpupca":
                allowed = level(other) <= level(name)
            elif part(name) in FACES:
                allowed = not top.startswith("cupy")
            else:
                reserved = FOR_FACES.union(*OUTSIDE.values())
                allowed = top not in reserved or top in OUTSIDE.get(part(name), ())
            if not allowed:
                wrong.append(f"{name} imports {other}")
    assert not wrong


def test_no_import_cycle():
    graph = {name: {other for other in imports(name) if other in MODULES} for name in MODULES}
    graph["gpupca.__init__"] -= {"gpupca.breakdown", "gpupca.plot.__init__"}  # for type checkers
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as cycle:
        pytest.fail(" <- ".join(cycle.args[1]))


def test_only_sources_asks_the_kind_of_input():
    asking = (
        r"is_(dask|frame|sparse)|(Dense|Sparse|Dask)Source|source\.kind|['\"](sparse|dask)['\"]"
    )
    assert not matches(asking + r"|isinstance\(\w+, Iterator", {"sources", "backends"})


def test_only_backends_asks_the_device():
    asking = r"is (not )?CPU|CPU is|CPU\.holds|[=!]= ['\"](cpu|cuda)|\bgpu\b|on_gpu|'cupy'|'cuda'"
    assert not matches(asking, {"backends"})


def test_no_module_reads_anothers_private_names():
    wrong = []
    for name in MODULES:
        nodes = list(ast.walk(tree(name)))
        own = {"_replace", "_asdict", "_make", "_fields"}  # a named tuple's public methods
        for node in nodes:
            if isinstance(node, ast.FunctionDef):
                own.add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                own.add(node.id)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                own.update([node.attr] if ast.unparse(node.value) == "self" else [])
        for node in nodes:
            is_foreign = isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"
            used = [node.attr] if is_foreign else []
            if isinstance(node, ast.ImportFrom) and (node.level or "gpupca" in node.module):
                used = [alias.name for alias in node.names]
            wrong += [(name, word) for word in used if word not in own and word in private_names()]
    assert not wrong


@functools.cache
def private_names():
    """Those that the package defines. Other libraries' are not this test's business."""
    words = set()
    for name in MODULES:
        text = MODULES[name].read_text("utf-8")
        words.update(re.findall(r"(?:def |class |self\.|^ *)(_[A-Za-z]\w*)", text, re.MULTILINE))
    return words
