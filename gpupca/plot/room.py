"""Finding a free place for each label in a rectangle. All lengths are in points."""

import numpy as np
from numpy.typing import NDArray

_CELL = 1.5  # fine enough that rounding a label up to whole cells wastes little
_PULL = 0.2  # the cost of straying a point from the ideal place, against 1 for leaving the anchor


class Room:
    """A grid of cells: some taken, which no label may cover, and some that cost more to cover."""

    def __init__(self, size: np.ndarray) -> None:
        self._shape = (size // _CELL).astype(np.intp)
        self._taken = np.zeros(self._shape, np.bool_)
        self._clutter = np.zeros(self._shape)

    def take(self, low: np.ndarray, high: np.ndarray) -> None:
        self._taken[_cells(low, high)] = True

    def add_cost(self, low: np.ndarray, high: np.ndarray, cost: float) -> None:
        self._clutter[_cells(low, high)] += cost

    def avoid(self, spots: np.ndarray, cost: float) -> None:
        """A label would rather move `cost` points than cover one of `spots` (m × 2)."""
        cells = spots // _CELL
        x, y = cells[((cells >= 0) & (cells < self._shape)).all(axis=1)].astype(np.intp).T
        self._clutter[x, y] = np.maximum(self._clutter[x, y], cost)

    def avoid_line(self, start: np.ndarray, end: np.ndarray, cost: float) -> None:
        steps = min(np.hypot(*(end - start)) / _CELL, self._shape.sum())
        self.avoid(np.linspace(start, end, int(steps) + 2), cost)

    def place(
        self, size: np.ndarray, anchor: np.ndarray, side: np.ndarray, reach: float
    ) -> np.ndarray | None:
        """Take the best free box within `reach` of `anchor`, and return its centre, if any.

        Ideally the box lies just off the anchor, in the direction of the unit vector `side`.
        """
        span = np.ceil(size / _CELL).astype(np.intp)
        first = np.clip((anchor - size - reach) // _CELL, 0, self._shape).astype(np.intp)
        last = np.clip((anchor + size + reach) // _CELL, 0, self._shape).astype(np.intp)
        if (last - first < span).any():
            return None
        window = np.s_[first[0] : last[0], first[1] : last[1]]
        x, y = ((np.arange(first[i], last[i] - span[i] + 1) + span[i] / 2) * _CELL for i in (0, 1))
        x, y = x[:, None] - anchor[0], y - anchor[1]  # each candidate's centre, from the anchor
        near_x, near_y = (c - np.clip(c, -s / 2, s / 2) for c, s in ((x, size[0]), (y, size[1])))
        gap = np.hypot(near_x, near_y)
        ideal = np.clip(2 * side, -1, 1) * size / 2
        cost = gap + _PULL * np.hypot(x - ideal[0], y - ideal[1])
        cost += _box_sums(self._clutter[window], span)
        halfway = [(anchor[0] + near_x / 2) // _CELL, (anchor[1] + near_y / 2) // _CELL]
        i, j = (
            np.clip(c, 0, n - 1).astype(np.intp) for c, n in zip(halfway, self._shape, strict=True)
        )
        cost += self._taken[i, j] * gap  # a line to the anchor would cross another label
        cost[(_box_sums(self._taken[window], span) > 0) | (gap > reach)] = np.inf
        best = np.array(np.unravel_index(cost.argmin(), cost.shape))
        if np.isinf(cost[tuple(best)]):
            return None
        self.take((first + best) * _CELL, (first + best + span) * _CELL)
        return np.asarray((first + best + span / 2) * _CELL)


def _cells(low: np.ndarray, high: np.ndarray) -> tuple[slice, slice]:
    left, bottom = np.maximum(low // _CELL, 0).astype(np.intp)
    right, top = np.maximum(np.ceil(high / _CELL), 0).astype(np.intp)
    return slice(left, right), slice(bottom, top)


def _box_sums(cells: np.ndarray, span: NDArray[np.intp]) -> np.ndarray:
    """The sum of `cells` under a box of `span` cells, for each position of the box."""
    sums = np.zeros(np.add(cells.shape, 1))
    sums[1:, 1:] = cells.cumsum(axis=0).cumsum(axis=1)
    w, h = span
    return np.asarray(sums[w:, h:] - sums[:-w, h:] - sums[w:, :-h] + sums[:-w, :-h])
