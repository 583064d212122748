"""A record as one `.npz` file of plain arrays. docs/model-format.md describes it."""

import math
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Mapping
from tokenize import TokenError
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED

import numpy as np
from numpy.lib import format as npy

from ..backends.base import T
from ..options import MISSING
from .files import replacing
from .record import IMPORTED, Record, deviations, variance_ratios

VERSION = 1
_FORMAT = "gpupca"
WHITEN: dict[str, bool | str] = {"none": False, "pca": True, "zca": "zca"}

# Name in the file: the record's field, the dtype, and the shape in terms of k and n.
LAYOUT = {
    "singular_values": ("singular_values", np.float64, "k"),
    "singular_value_errors": ("errors", np.float64, "k"),
    "is_null": ("null", np.bool_, "k"),
    "mean_high": ("mean_high", np.float64, "n"),
    "mean_low": ("mean_low", np.float64, "n"),
    "scale": ("scale", np.float64, "n"),
    "residual_norm": ("dropped", np.float64, ""),
    "n_samples": ("n_samples", np.int64, ""),
    "degrees_of_freedom": ("freedom", np.float64, ""),
    "max_components": ("dimensions", np.float64, ""),
    "solver": ("solver", np.str_, ""),
    "precision": ("precision", np.str_, ""),
    "device": ("device", np.str_, ""),
    "passes": ("passes", np.int64, ""),
}
# A saved model is not compressed. This leaves room for one that somebody has compressed since.
_MOST_EXPANSION = 100
# Far above rounding, since `tol` and a forced precision loosen the components too.
_MOST_SKEW = 0.01
_ROUNDING_SKEW = 1e-5  # about a hundred roundings of float32
# What zipfile and NumPy raise on bytes that are not what they expect.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,
    EOFError,
    KeyError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


class _NewerFormat(Exception):
    pass


def write_record(record: Record, path: str | os.PathLike[str], edited: bool) -> None:
    if edited:
        try:
            check_record(record)
        except ValueError as error:
            raise ValueError(
                f"A model file cannot hold these edits or weights: {error}. Pickle it."
            ) from None
    write_arrays(_to_arrays(record), path)


def write_arrays(arrays: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    # Given a name instead of a file, NumPy would append ".npz" to it.
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def read_arrays(path: str | os.PathLike[str], build: Callable[[Mapping[str, Any]], T]) -> T:
    """What `build` makes of a file's arrays. Its refusals are reported as damage."""
    with open(os.fspath(path), "rb") as file:
        try:
            return build(_unpack(file))
        except _NewerFormat as version:
            raise ValueError(
                f"{path} holds a model in format version {version}, but this gpupca reads up to "
                f"version {VERSION}. Upgrade gpupca."
            ) from None
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is not a gpupca model, or is truncated or damaged ({error}). "
                "Give a file that Model.save wrote."
            ) from None


def is_like_a_fit(imported: Record) -> bool:
    """Whether its components are orthonormal to rounding, and its σ are in order or unknown."""
    is_sorted = not (np.diff(imported.singular_values) > 0).any()
    return is_sorted and _is_orthonormal(imported.components, _ROUNDING_SKEW)


def check_record(record: Record) -> None:
    """Refuse what no fit could have given."""
    if record.solver == IMPORTED:  # stand in for what it may not know
        known = np.where(np.isnan(record.singular_values), 1.0, record.singular_values)
        dropped = 0.0 if np.isnan(record.dropped) else record.dropped
        record = record._replace(singular_values=known, dropped=dropped, n_samples=1)
    (k, n), sigma, errors = record.components.shape[:2], record.singular_values, record.errors
    for name, (field, dtype, _) in LAYOUT.items():
        if dtype not in (np.float64, np.int64):
            continue
        values = np.asarray(getattr(record, field))
        if field != "errors" and not np.isfinite(values).all():
            raise ValueError(f"{name} is not finite")
        if field in ("scale", "n_samples", "freedom", "dimensions") and not (values > 0).all():
            raise ValueError(f"{name} is not positive")
        if not field.startswith("mean") and not (values >= 0).all():
            raise ValueError(f"{name} is negative")
    names, gap_values = record.feature_names, record.gap_values
    with np.errstate(all="ignore"):
        faults = {
            "there are more components than features": k > n or np.any(record.dimensions > n),
            "singular_values is out of order": (
                np.diff(sigma, axis=0) > errors[1:] + errors[:-1]
            ).any(),
            "is_null misses a component with no variance": not sigma[~record.null].all(),
            "the mean is not finite": not np.isfinite(record.mean_high + record.mean_low).all(),
            "components is not orthonormal": not _is_orthonormal(record.components, _MOST_SKEW),
            "precision is unknown": record.precision not in ("int8", "float32", "float64"),
            "missing is unknown": record.missing not in MISSING,
            "gap_values is not finite": gap_values is not None
            and not np.isfinite(gap_values).all(),
            "feature_names has repeats": names is not None and len(set(names)) < n,
        }
    if any(faults.values()):
        raise ValueError(", and ".join(fault for fault, found in faults.items() if found))


def _is_orthonormal(rows: Any, most: float) -> bool:
    """Whether rows·rowsᵀ leaves a few vectors as they are, which takes O(k·n) and not O(k²·n)."""
    probes = np.cos(np.outer(np.arange(len(rows)), [0, 1, 2])).astype(rows.dtype)
    return bool((np.abs(rows.T.mT @ (rows.T @ probes) - probes) <= most).all())


def _unpack(file: BinaryIO) -> dict[str, Any]:
    """Every array. Each claimed size is held to the file's own before anything is allocated."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        if sum(e.file_size for e in entries) > _MOST_EXPANSION * os.fstat(file.fileno()).st_size:
            raise ValueError("it claims more data than it can hold")
        for entry in entries:
            name = entry.filename.removesuffix(".npy")
            if name in arrays or entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise ValueError(f"{name} is repeated, or packed in an unknown way")
            with archive.open(entry) as member:  # which checks its name, and later its CRC
                if name == entry.filename:
                    continue
                short = npy.read_magic(member) == (1, 0)
                read_header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
                shape, _, dtype = read_header(member)
                size = math.prod(shape) * max(dtype.itemsize, 1)
                if member.tell() + size != entry.file_size:
                    raise ValueError(f"{name} does not hold the {dtype} {shape} that it claims")
                member.seek(0)
                arrays[name] = npy.read_array(member, allow_pickle=False)
    return arrays


def header(kind: str, record: Record) -> dict[str, Any]:
    whiten = next(name for name, value in WHITEN.items() if value == record.whiten)
    return {"format": kind, "version": np.int64(VERSION), "whiten": whiten}


def _to_arrays(record: Record) -> dict[str, Any]:
    arrays = header(_FORMAT, record)
    arrays["has_feature_names"] = record.feature_names is not None
    arrays["components"] = record.components
    for name, (field, dtype, _) in LAYOUT.items():
        arrays[name] = np.asarray(getattr(record, field), dtype)
    arrays["missing"] = record.missing
    if record.gap_values is not None:
        arrays["gap_values"] = record.gap_values
    if record.feature_names is not None:
        arrays["feature_names"] = np.array(record.feature_names, np.str_)
        # NumPy's strings lose their trailing NUL characters.
        arrays["feature_name_lengths"] = np.array([len(name) for name in record.feature_names])
    # Derived, for readers with NumPy alone.
    arrays["mean"] = record.mean_high + record.mean_low
    arrays["standard_deviations"] = deviations(record)
    arrays["explained_variance_ratio"] = variance_ratios(record)
    return arrays


def read_components(arrays: Mapping[str, Any], kind: str) -> Any:
    """The components, if this is a whole file of that format."""
    if "format" not in arrays or read_entry(arrays, "format", np.str_) != kind:
        raise ValueError("it is an archive of something else")
    if (version := read_entry(arrays, "version", np.int64)) > VERSION:
        raise _NewerFormat(version)
    # This one is written last, so a directory that has lost its end lacks it.
    if version < 1 or "explained_variance_ratio" not in arrays:
        raise ValueError("its version or its list of arrays is wrong")
    components = read_entry(arrays, "components", np.floating, None)
    is_shaped = components.ndim == 2 or (components.ndim > 2 and kind != _FORMAT)
    if not (is_shaped and all(components.shape[-2:]) and components.itemsize in (4, 8)):
        raise ValueError("components is not a float32 or float64 matrix")
    return components


def from_arrays(arrays: Mapping[str, Any]) -> Record:
    components = read_components(arrays, _FORMAT)
    shapes = {"k": components.shape[:1], "n": components.shape[1:], "": ()}
    fields = {
        field: read_entry(arrays, name, dtype, shapes[shape])
        for name, (field, dtype, shape) in LAYOUT.items()
    }
    for name, dtype, shape in ("missing", np.str_, ()), ("gap_values", np.float64, shapes["n"]):
        if name in arrays:
            fields[name] = read_entry(arrays, name, dtype, shape)
    record = Record(
        components=components,
        whiten=WHITEN[read_entry(arrays, "whiten", np.str_)],
        feature_names=_read_names(arrays, shapes["n"]),
        **fields,
    )
    check_record(record)
    return record


def _read_names(arrays: Mapping[str, Any], shape: tuple[int, ...]) -> tuple[str, ...] | None:
    flagged = "has_feature_names" in arrays and read_entry(arrays, "has_feature_names", np.bool_)
    if not (flagged or "feature_names" in arrays or "feature_name_lengths" in arrays):
        return None
    texts = read_entry(arrays, "feature_names", np.str_, shape)
    lengths = read_entry(arrays, "feature_name_lengths", np.int64, shape)
    if ((lengths < np.char.str_len(texts)) | (lengths > texts.itemsize // 4)).any():
        raise ValueError("feature_name_lengths does not match feature_names")
    names = texts.tolist()
    return tuple(name.ljust(length, "\0") for name, length in zip(names, lengths, strict=True))


def read_entry(arrays: Mapping[str, Any], name: str, dtype: Any, shape: Any = ()) -> Any:
    """One checked entry, as a Python value if it has no dimensions. A shape of None is any."""
    if (array := arrays.get(name)) is None:
        raise ValueError(f"{name} is missing")
    if not np.issubdtype(array.dtype, dtype) or shape not in (None, array.shape):
        raise ValueError(f"{name} has type {array.dtype} and shape {array.shape}")
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    if array.dtype.kind == "U" and (array.ravel().view(np.uint32) > sys.maxunicode).any():
        raise ValueError(f"{name} is not text")
    return array.item() if shape == () else array
