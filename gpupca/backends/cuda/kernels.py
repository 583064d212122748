"""Compile the sources in kernels/ at first use, and launch them with the types they declare."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import cupy
import numpy as np

from ..base import FLOAT32, FLOAT64, Array, DType, Shift, is_column_major
from .rates import DIGIT_COUNTS

_TYPES = {
    "float32": "float",
    "float64": "double",
    "float16": "float16",
    "bfloat16": "bfloat16",
    "uint8": "unsigned char",
    "int8": "signed char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "uint64": "unsigned long long",
}
# The fused kernels read these directly. Rarer types go through `prepare` first.
FUSED_TYPES = ("float32", "float64", "float16", "bfloat16", "uint8")
PAIRED_TYPES = ("float32", "float16", "bfloat16")  # whose moments need no more than 48 bits
_SPLIT_TYPES = (*PAIRED_TYPES, "uint8", "int8")
SPARSE_TYPES = ("float32", "float64", "uint8", "int32", "int64", "uint64")
_SIDES = (8, 16, 32, 64, 128)
_GROUPS = (1, 2, 4)
STACK_WIDTHS, STACK_SIDES = (3, 6), (16, 32, 64)
_NULL = np.uint64(0)
OPTIONS: tuple[str, ...] = ("--std=c++17",)

_DIAGONAL_COST = 0.55  # of a block on the Gram's diagonal, beside one off it
_LOADING_COST = 0.25  # the share of a block's time that does not shrink with its products


def source(file: str) -> str:
    """A kernel file with its headers pasted in, so that CuPy's cache sees a change to any."""
    package = Path(__file__).parents[2]
    folder = package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"
    pasted = set()

    def paste(name: str) -> str:
        if name in pasted:
            return ""
        pasted.add(name)
        text = (folder / name).read_text("utf-8").replace("#pragma once", "")
        return re.sub(r'#include "(.*)"', lambda line: paste(line[1]), text)

    text = paste(file)
    return text.encode("ascii", "replace").decode()  # CuPy writes it out in the locale's encoding


def instantiations() -> Iterator[tuple[str, str]]:
    """The file and name of every kernel that can be launched."""
    yield from (instance("stacks.cu", name) for name in ("stack_jacobi", "stack_orthonormal"))
    for function, sizes in ("stack_spectra", STACK_WIDTHS), ("stack_gram", STACK_SIDES):
        yield from (instance("stacks.cu", function, t, size) for t in FUSED_TYPES for size in sizes)
    yield from _sparse_instantiations()
    yield instance("survey.cu", "pack_rows", 256)
    yield from (instance("survey.cu", "survey", stored) for stored in _SPLIT_TYPES)
    yield instance("digits.cu", "weigh_errors", 128)
    yield from (instance("digits.cu", "join_digits", count) for count in DIGIT_COUNTS)
    yield from (instance("digits.cu", "split_digits", stored) for stored in _SPLIT_TYPES)
    for side in _SIDES:
        yield instance("gram.cu", "gram_reduce", side)
        function = "gram_narrow" if side <= 32 else "gram_blocked"
        yield from (instance("gram.cu", function, stored, side) for stored in FUSED_TYPES)
    for out in ("float32", "float64"):
        yield from (instance("prepare.cu", "prepare", stored, out) for stored in _TYPES)
        for groups in _GROUPS:
            yield from (
                instance("project.cu", "project", kind, out, groups) for kind in FUSED_TYPES
            )


@cache
def instance(file: str, function: str, *parameters: str | int) -> tuple[str, str]:
    """A template's file and instance, for these dtype names and sizes."""
    words = (_TYPES[word] if isinstance(word, str) else str(word) for word in parameters)
    return file, f"{function}<{', '.join(words)}>" if parameters else function


@cache
def _compiled(file: str, name: str, device: int, options: tuple[str, ...], shared: int) -> Any:
    module = cupy.RawModule(code=source(file), options=options, name_expressions=[name])
    kernel = module.get_function(name)
    if shared > 48 * 1024:
        kernel.max_dynamic_shared_size_bytes = shared
    return kernel


def launch(
    kernel: tuple[str, str], grid: tuple[int, ...], threads: int, *arguments: Any, shared: int = 0
) -> None:
    function = _compiled(*kernel, cupy.cuda.runtime.getDevice(), OPTIONS, shared)
    passed = tuple(_NULL if argument is None else argument for argument in arguments)
    function(grid, (threads,), passed, shared_mem=shared)


def _matrix(x: Array, column_type: Any) -> tuple[Any, ...]:
    """The first five arguments of every kernel that reads X."""
    strides = (np.int64(stride // x.itemsize) for stride in x.strides)
    return x, np.int64(x.shape[0]), column_type(x.shape[1]), *strides


def ceil(count: int, size: int) -> int:
    return -(-count // size)


def gram(x: Array, shift: Shift, multiprocessors: int) -> Array:
    """(n + 2) × n: the float64 Gram of the shifted x, then its column sums and squares."""
    rows, columns = x.shape
    side = next((side for side in _SIDES if columns <= side), _SIDES[-1])
    across = ceil(columns, side)
    blocks = across * (across + 1) // 2
    resident = {64: 3, 128: 1}.get(side, 2) * multiprocessors
    splits = _splits(columns, side, resident, max(rows // 512, 1))
    counts = np.int64(sum(count << 16 * case for case, count in enumerate(splits)))
    partials = cupy.empty((max(splits), blocks, side + 2, side), FLOAT64)
    arguments = (*_matrix(x, np.int32), shift.pivot, shift.row_scale, partials)
    if side <= 32:
        name = instance("gram.cu", "gram_narrow", x.dtype.name, side)
        launch(name, (max(splits),), 256, *arguments)
    else:
        name = instance("gram.cu", "gram_blocked", x.dtype.name, side)
        grid, threads = (blocks, max(splits)), side * side // 32
        launch(name, grid, threads, *arguments, counts, shared=512 * side)
    out = cupy.empty((columns + 2, columns), FLOAT64)
    name, grid = instance("gram.cu", "gram_reduce", side), (ceil(out.size, 128), 1)
    launch(name, grid, 128, partials, counts, np.int32(columns), out)
    return out


@lru_cache(maxsize=64)
def _splits(columns: int, side: int, resident: int, most: int) -> tuple[int, ...]:
    """Row ranges for each kind of block, so that all take as long and they fill whole waves.

    The kinds are off the diagonal and on it, then the same in the last column, which may be thin.
    """
    inner = (columns - 1) // side
    filled = ceil(columns - inner * side, 32) / 4
    numbers = np.array([inner * (inner - 1) // 2, inner, inner, 1])
    costs = np.array([1, _DIAGONAL_COST, 0, 0], float)
    costs[2:] = costs[:2] * (_LOADING_COST + (1 - _LOADING_COST) * filled)
    slots = resident * min(ceil(int(numbers.sum()), 6), 16)
    shares = slots / (numbers @ costs) * costs * (numbers > 0)
    return tuple(np.clip(shares + 1e-6, 1, most).astype(int).tolist())


class Shifted(NamedTuple):
    """A matrix and its shift, as the kernels that work in pairs of floats take them."""

    x: Array
    shift: Shift
    row_pivot: Array | None
    packed_rows: Array | None

    @classmethod
    def of(cls, x: Array, shift: Shift, axis: int = 0) -> Self:
        """The shifted x, or its transpose if `axis` is 1."""
        x, row_pivot, packed = _readable(x), None, None
        if axis:
            x, row_pivot, shift = x.T, shift.pivot, Shift(None, shift.column_scale, shift.row_scale)
        if row_pivot is not None or shift.row_scale is not None:
            packed = cupy.empty((len(x), 4), FLOAT32)
            arguments = np.int64(len(x)), row_pivot, shift.row_scale, packed
            launch(instance("survey.cu", "pack_rows", 256), (ceil(len(x), 256),), 256, *arguments)
        return cls(x, shift, row_pivot, packed)

    def arguments(self, across: int) -> tuple[Any, ...]:
        layout = np.int32(across), np.int32(is_column_major(self.x))
        return *_matrix(self.x, np.int64), *self.shift, self.row_pivot, self.packed_rows, *layout


def _readable(x: Array) -> Array:
    return x.view(np.uint8) if x.dtype == bool else x


def prepare(
    x: Array,
    shift: Shift,
    precision: DType | None,
    moments: bool,
    multiprocessors: int,
    paired: bool = False,
) -> tuple[Array, Array]:
    """The shifted x in `precision` and x's own order, and its 2 × n moments. Either may be None.

    `paired` works in pairs of floats, and cannot give a float64 tile.
    """
    shifted = Shifted.of(x, shift) if paired else Shifted(_readable(x), shift, None, None)
    tile, partials = _prepare(shifted, precision, moments, multiprocessors, paired)
    return tile, None if partials is None else partials[:, :2].sum(axis=0)


def survey(shifted: Shifted, multiprocessors: int) -> Array:
    """Each column's sum and sum of squares, as in `Tile.moments`, and its largest magnitude."""
    # Whole numbers have float64 results, but only their columns' moments go into those.
    paired = shifted.x.dtype.name in PAIRED_TYPES or shifted.row_pivot is not None
    _, partials = _prepare(shifted, None, True, multiprocessors, paired)
    found = partials.sum(axis=0)
    partials[:, 2].max(axis=0, out=found[2])
    return found


def _prepare(
    shifted: Shifted, precision: DType | None, moments: bool, multiprocessors: int, paired: bool
) -> tuple[Array, Array]:
    x = shifted.x
    rows, columns = x.shape
    column_major = is_column_major(x)
    if column_major:
        across = 256 // min(256, 1 << (ceil(rows, 8) - 1).bit_length())
        if paired:  # a thread's set-up is in float64, so give it more rows
            across = max(across, min(8, 1 << (columns - 1).bit_length()))
    else:
        across = min(128, 1 << (columns - 1).bit_length())
    order = "F" if column_major else "C"
    strips = ceil(columns, across)
    splits = min(max(6 * multiprocessors // strips, 1), ceil(rows, 8 * 256 // across))
    tile = None if precision is None else cupy.empty(x.shape, precision, order)
    partials = cupy.empty((splits, 3, columns), FLOAT64) if moments else None
    if paired:
        name, arguments = instance("survey.cu", "survey", x.dtype.name), shifted.arguments(across)
    else:
        name = instance("prepare.cu", "prepare", x.dtype.name, (precision or FLOAT64).name)
        arguments = *_matrix(x, np.int64), *shifted.shift, np.int32(across), np.int32(column_major)
    launch(name, (strips, splits), 256, *arguments, tile, partials)
    return tile, partials


def project(x: Array, pivot: Array, weights: Array, offset: Array, out: Array) -> None:
    """out = (x − pivot)·weights − offset. The last three are C-contiguous and of one dtype."""
    width = weights.shape[1]
    groups = next((groups for groups in _GROUPS if width <= 8 * groups), _GROUPS[-1])
    name = instance("project.cu", "project", x.dtype.name, out.dtype.name, groups)
    # Blocks that share rows are neighbours, so all but the first find them in the L2 cache.
    grid = ceil(width, 8 * groups), min(ceil(len(x), 128), 4096)
    launch(name, grid, 128, *_matrix(x, np.int32), pivot, weights, offset, np.int32(width), out)


def _sparse_instantiations() -> Iterator[tuple[str, str]]:
    yield from (instance("sparse.cu", "sparse_join", real) for real in ("float32", "float64"))
    arithmetics = [("float32", "float32"), *((stored, "float64") for stored in SPARSE_TYPES)]
    for index in "int32", "int64":
        yield from (
            instance("sparse.cu", name, index) for name in ("sparse_search", "sparse_check")
        )
        for name in "sparse_spread", "sparse_pick":
            for bits in "uint8", "uint32", "uint64":
                yield instance("sparse.cu", name, bits, index)
        for name in "sparse_gather", "sparse_scatter":
            for stored, real in arithmetics:
                yield instance("sparse.cu", name, stored, index, real)
