"""Hold the stand-in to the installed CuPy: a name or keyword that CuPy lacks fails here too."""

import ast
import functools
import inspect
import re
from pathlib import Path

import cupy
import cupyx
import cupyx.scipy.sparse

_ROOTS = {"cupy": cupy, "cupyx": cupyx}
# These cannot be imported without the CUDA libraries, so their source is read.
_UNIMPORTABLE = ("cupy.cublas", "cupyx.cusparse", "cupyx.cusolver")


def find(path):
    """The real object with this dotted name. Raises AttributeError if there is none."""
    module, _, name = path.rpartition(".")
    if module in _UNIMPORTABLE:
        return _declared(module, name)
    root, *names = path.split(".")
    return functools.reduce(getattr, names, _ROOTS[root])


def checked(path, function):
    """`function`, refusing the calls that the real `path` would refuse for their arguments."""
    signature = signature_of(find(path))

    @functools.wraps(function)
    def call(*args, **kwargs):
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{path}{signature}: {error}") from None
        return function(*args, **kwargs)

    return call


def mirrors(path):
    """A decorator for a stand-in class, all of whose public members must be the real one's."""

    def decorate(cls):
        for name, member in list(vars(cls).items()):
            if name.startswith("_"):
                continue
            find(f"{path}.{name}")
            if inspect.isfunction(member):
                setattr(cls, name, checked(f"{path}.{name}", member))
        if "__init__" in vars(cls):
            initialise, check = cls.__init__, checked(path, lambda *_, **__: None)

            def __init__(self, *args, **kwargs):
                check(*args, **kwargs)
                initialise(self, *args, **kwargs)

            cls.__init__ = __init__
        return cls

    return decorate


def signature_of(real):
    if isinstance(real, cupy.ufunc):
        return _parsed("*operands, out=None, dtype=None, casting=None")
    try:
        return inspect.signature(real)
    except ValueError:  # Cython puts it in the docstring's first line, with C types
        found = re.match(r"[\w.]+\((.*)\)", (real.__doc__ or "").strip())
        if not found:
            return _parsed("*args, **kwargs")
        declared = re.sub(r"=(\([^)]*\)|[^,]*)", "=None", found[1]).split(",")
        return _parsed(", ".join(words.split()[-1] for words in declared if words))


def _parsed(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


def _declared(module, name):
    root, file = module.split(".")
    source = Path(_ROOTS[root].__file__).with_name(f"{file}.py").read_text("utf-8")
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef) and node.name == name:
            return eval(f"lambda {ast.unparse(node.args)}: None")
    raise AttributeError(f"module {module!r} has no attribute {name!r}")
