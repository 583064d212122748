"""Sorting a table's rows into groups, and keeping each group's rows or a summary of them."""

import argparse
import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

import gpupca
from gpupca.cli.tables import Batch
from gpupca.cli.tables.columns import as_text
from gpupca.cli.tables.names import clipped, tidy

_MOST_GROUPS = 1000


def split(
    batch: Batch, group_by: str | None, na: Sequence[str]
) -> Iterator[tuple[str | None, NDArray[np.intp] | slice]]:
    """Each group in `batch`, with its rows. The group is None without `group_by`, "" for a gap."""
    if group_by is None:
        yield None, slice(None)
        return
    encoded = as_text(batch.labels[group_by]).dictionary_encode()
    check_count(len(encoded.dictionary), group_by)
    keys = [_key(cell, na) for cell in encoded.dictionary.to_pylist()]
    number = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    indices: np.ndarray = np.from_dlpack(encoded.indices)
    codes = np.array([number[key] for key in keys], np.int16)[indices]
    order = np.argsort(codes, kind="stable")
    yield from zip(number, np.split(order, np.bincount(codes).cumsum()[:-1]), strict=True)


def check_count(count: int, name: str) -> None:
    if count > _MOST_GROUPS:
        raise ValueError(
            f"{clipped(name)!r} has over {_MOST_GROUPS} values: group by a column of categories"
        )


def _key(cell: str, na: Sequence[str]) -> str:
    text = tidy(cell)
    # A column of codes that has a gap comes out of pandas as 1.0 and 2.0.
    key = re.sub(r"^(-?\d+)[.,]0$", r"\1", text)
    return "" if key in na or text in na else key


def is_usable(gaps: NDArray[np.bool_], fills: bool) -> NDArray[np.bool_]:
    """Which rows are complete or, if gaps are filled, have any value to go by."""
    return ~np.asarray(gaps.all(axis=1) if fills else gaps.any(axis=1))


class Group:
    """One group's usable rows. Once streaming, a summary of them and a sample for the plot."""

    def __init__(self, n_columns: int, args: argparse.Namespace) -> None:
        self._args, self._fills = args, args.missing != "drop"
        self.n_samples = 0
        self.rows_dropped = 0
        self.rows_filled = 0
        self.bytes_held = 0
        self.gaps = np.zeros(n_columns, np.int64)
        self._blocks: list[np.ndarray] = []
        self._row_numbers: list[NDArray[np.int64]] = []  # in the file, of the rows in the blocks
        self._summary: gpupca.Accumulator | None = None
        self._share_kept = 1.0
        self._random = np.random.default_rng(0)

    @property
    def is_streaming(self) -> bool:
        return self._summary is not None

    def add(self, values: np.ndarray, row_numbers: NDArray[np.int64]) -> None:
        if (missing := np.isnan(values)).any():
            usable = self.count(missing)
            values = values.T.compress(usable, axis=1).T
            row_numbers = row_numbers[usable]
        self.n_samples += len(values)
        if self._summary is not None and len(values):
            self._summary.update(values)
            values, row_numbers = self._thinned(values, row_numbers, self._share_kept)
        if len(values):
            self._blocks.append(values)
            self._row_numbers.append(row_numbers)
            self.bytes_held += values.nbytes

    def count(self, gaps: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Take note of some rows' gaps, and say which of the rows are usable."""
        usable = is_usable(gaps, self._fills)
        self.gaps += gaps.sum(axis=0)
        self.rows_dropped += len(gaps) - int(usable.sum())
        self.rows_filled += int((usable & gaps.any(axis=1)).sum())
        return usable

    def use(self, matrix: np.ndarray) -> None:
        """Take a matrix of usable rows as the group's rows, uncopied."""
        self._blocks, self.n_samples = [matrix], len(matrix)

    def shed_rows(self) -> None:
        """Halve the memory held, keeping every row in the summary."""
        if self._summary is None:
            if self._args.solver != "auto" or self._args.precision == "float32" or self._fills:
                raise ValueError(
                    "a file this large is streamed, which rules out --missing, --solver and "
                    "--precision float32: drop those, or save the numbers as .npy"
                )
            self._summary = gpupca.Accumulator(
                device=self._args.device, precision=self._args.precision
            )
            for block in self._blocks:
                self._summary.update(block)
        self._share_kept /= 2
        for i, held in enumerate(zip(self._blocks, self._row_numbers, strict=True)):
            self._blocks[i], self._row_numbers[i] = self._thinned(*held, 0.5)
        self.bytes_held = sum(block.nbytes for block in self._blocks)

    def rows(self) -> np.ndarray:
        if len(self._blocks) > 1:
            shape = (sum(map(len, self._blocks)), len(self.gaps))
            # Arrow's columns stay columns: turning them into rows costs as much as the fit.
            out = np.empty_like(self._blocks[0], shape=shape)
            self._blocks = [np.concatenate(self._blocks, out=out)]
        return self._blocks[0]

    def row_numbers(self) -> NDArray[np.int64]:
        """Where each of `rows()` is in the file, so that the plot can look up its labels."""
        return np.concatenate(self._row_numbers or [np.arange(1, self.n_samples + 1)])

    def fit(self) -> gpupca.Model:
        args = self._args
        shared = {"n_components": args.k, "scale": args.scale, "whiten": args.whiten}
        if self._summary is not None:
            return self._summary.fit(**shared)
        method = {"svd_solver": args.solver, "precision": args.precision, "device": args.device}
        return gpupca.fit(
            self.rows(), **shared, **method, missing=args.missing if self._fills else "error"
        )

    def _thinned(
        self, values: np.ndarray, row_numbers: NDArray[np.int64], share: float
    ) -> tuple[np.ndarray, NDArray[np.int64]]:
        kept = self._random.random(len(values)) < share
        return values[kept], row_numbers[kept]
