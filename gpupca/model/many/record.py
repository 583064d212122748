"""What many fits found: a `Record` whose arrays all have a further, last axis of matrices."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

from ...backends.algebra import host
from ...backends.base import EPS, Array, Backend, DType, result_dtype
from ...matrix.stack import Survey
from ...options import Options
from ...solvers.many import MOST_ROTATIONS, Spectra
from ..record import Record, is_lost, is_rounding, signed

# The fields that differ between matrices, with their shapes in one.
STACKED = {
    "components": "kn",
    **dict.fromkeys(("singular_values", "errors", "null"), "k"),
    **dict.fromkeys(("mean_high", "mean_low", "scale"), "n"),
    **dict.fromkeys(("dropped", "freedom", "dimensions"), ""),
}
Route = tuple[str, str, int]  # a record's solver, precision and passes
_STEPS = MOST_ROTATIONS + 1  # the routes that start from one Gram in float64


class Records(NamedTuple):
    """All of its arrays are on one device."""

    record: Record  # its solver, precision and passes are not used
    route: Array  # each matrix's, as an index into `routes`
    routes: list[Route]

    @classmethod
    def empty(
        cls, backend: Backend, shape: tuple[int, ...], k: int, stored: DType, options: Options
    ) -> Self:
        """Room for the results of count × m × n values, to be filled by `finish` and `put`."""
        xp, (count, m, n) = backend.xp, shape
        size = count * (k * n * result_dtype(stored).itemsize + 24 * (k + n + 1))
        backend.require(
            size, "The result", "Pass fewer matrices at a time, or keep fewer components."
        )
        sizes = {"k": (k,), "n": (n,), "": ()}
        fields: dict[str, Any] = {
            name: xp.empty((*sizes[axes], count), bool if name == "null" else float)
            for name, axes in STACKED.items()
            if axes in sizes
        }
        components = xp.empty((count, k, n), result_dtype(stored)).transpose(1, 2, 0)
        fields |= {"components": components, "n_samples": m, "whiten": options.whiten}
        fields |= {"feature_names": None, "solver": "", "precision": "float64", "passes": 0}
        name = "gram" if m >= n else "row_gram"
        routes = [
            (name + ("_rotated" if turns else ""), "float64", 1 + wasted + turns)
            for wasted in (0, 1)
            for turns in range(_STEPS)
        ]
        routes.append((name, "float32", 1))
        return cls(Record(**fields, device=backend.name), xp.empty(count, "int16"), routes)

    def changed(self, change: Callable[[Array], Array]) -> Self:
        """With `change` applied to each array."""
        fields = {name: change(getattr(self.record, name)) for name in STACKED}
        return self._replace(record=self.record._replace(**fields), route=change(self.route))

    def one(self, position: int) -> Record:
        backend = self.record.backend
        with backend.active():
            record, route, _ = self.changed(lambda array: array[..., position].copy())
            solver, precision, passes = self.routes[int(route)]
            small: dict[str, Any] = {"solver": solver, "precision": precision, "passes": passes}
            for name, axes in STACKED.items():
                if "n" not in axes:
                    values = host(getattr(record, name))
                    small[name] = values if axes else float(values)
        return record._replace(**small | {"null": small["null"] > 0})

    def put(self, position: int, record: Record) -> None:
        """Take one matrix's results from an ordinary fit."""
        for name in STACKED:
            value = getattr(record, name)
            placed = self.record.backend.asarray(value) if STACKED[name] else value
            getattr(self.record, name)[..., position] = placed
        if (route := (record.solver, record.precision, record.passes)) not in self.routes:
            self.routes.append(route)
        self.route[position] = self.routes.index(route)

    def finish(
        self, which: Any, found: Spectra, seen: Survey, stored: DType, ddof: float, wasted: bool
    ) -> None:
        """Fix the signs and find the null components of a block, as `record.finish` does.

        `wasted` says that a pass in float32 came first.
        """
        xp, columns, sigma = self.record.backend.xp, seen.columns, found.singular_values
        dtype = result_dtype(stored)
        components = signed(found.directions, dtype)
        is_beyond_rank = xp.arange(len(sigma))[:, None] >= seen.counts - seen.center
        errors = xp.maximum(found.errors, sigma * is_beyond_rank)
        noise = columns.storage_noise(stored, seen.totals)
        lost = is_lost(sigma, errors)
        doubtful = xp.where(lost, xp.inf, sigma)  # which as a rule leaves none to weigh
        fields = {
            "components": components,
            "singular_values": sigma,
            "errors": errors + EPS[dtype] / 2 * sigma,
            "null": lost | is_rounding(components, doubtful, columns, noise),
            "mean_high": columns.pivot,
            "mean_low": columns.remainder,
            "scale": 1.0 if columns.scale is None else columns.scale,
            "dropped": found.dropped,
            "freedom": seen.totals - ddof,
            "dimensions": xp.minimum(xp.maximum(seen.totals, seen.counts), len(columns.pivot)),
        }
        for name, values in fields.items():
            getattr(self.record, name)[..., which] = values
        route = found.rotations + _STEPS if wasted else found.rotations
        if seen.probed:
            route = xp.where(seen.probed.is_single, 2 * _STEPS, route)
        self.route[which] = route
