"""Bring the state in a pickle up to today's version. docs/model-format.md describes it.

gpupca 0.1.0 wrote no version, and named private tuples, to be read by position. This module stands
in for the modules that held them, so its tuples must never change.
"""

import sys
from collections import namedtuple
from typing import Any

import numpy as np

from ..matrix.columns import Columns

State = dict[str, Any]
CURRENT = {"state_version": 1}

Record = namedtuple(
    "Record",
    "components singular_values errors null dropped mean_high mean_low scale n_samples freedom "
    "dimensions whiten feature_names solver precision device passes",
)
Summary = namedtuple(
    "Summary", "rows weighted_rows weight mean_high mean_low scatter noise matrix factored depth"
)
Stream = namedtuple("Stream", "device precision tol columns names layout rows blocks tiers buffer")
Layout = namedtuple("Layout", "stored coarsest library home device")
Dropped = namedtuple("Dropped", "factor most")


def answer_to_old_names(model: Any, accumulator: Any) -> None:
    """Let `pickle` find all that 0.1.0 named. It imports the package before it looks for them."""

    def from_tuple(record: Record, library: str, device: str) -> Any:
        made = model.__new__(model)
        place = {"library": library, "device": device, "edited": False}
        made.__setstate__({"state_version": 1, "record": record._asdict(), **place})
        return made

    for name in "accumulator", "estimator":
        sys.modules[f"gpupca.{name}"] = sys.modules["gpupca"]
    for name in "data", "data.summary", "data.summary_stream", "record", "resuming":
        sys.modules[f"gpupca.{name}"] = sys.modules[__name__]
    vars(sys.modules["gpupca.model"])["Model"] = from_tuple
    globals()["Resumed"] = accumulator


def upgraded(kind: str, state: State) -> State:
    """The state of a model, accumulator or estimator as it is today, less its version."""
    state = state.copy()
    version, newest = state.pop("state_version", 0), CURRENT["state_version"]
    if version > newest:
        raise ValueError(
            f"This pickle holds a gpupca.{kind} in state version {version}, but this gpupca reads "
            f"up to version {newest}. Upgrade gpupca."
        )
    if version == 0:
        return _first_accumulator(state) if kind == "Accumulator" else _first_pca(state)
    return state


def _first_pca(state: State) -> State:
    dropped = state.get("_dropped")
    return state | {"_dropped": dropped and dropped._asdict(), "_edits": None}


def _first_accumulator(state: State) -> State:
    stream = state["_stream"]
    layout, summary = stream.layout, stream.tiers[0]  # pickling had collapsed the tiers into one
    # It did not follow each row's rounding, so charge them all with the coarsest dtype's.
    columns = Columns(summary.mean_high, summary.mean_low, summary.scatter, None)
    noise = np.zeros_like(summary.scatter)
    if layout:
        noise = columns.storage_noise(layout.coarsest, summary.weight)
    relative, floor, storage = state.get("_contract", (0.0, 0.0, 0.0))  # if it followed a `fit`
    used = state.get("_used", 0.0)
    kept = "device", "precision", "tol", "columns", "names", "rows"
    return {name: getattr(stream, name) for name in kept} | {
        "layout": layout and layout._asdict(),
        "summary": summary._asdict() | {"storage_noise": noise, "drift": 0.0},
        "inherited": (used * (relative - storage), used * floor),
    }
