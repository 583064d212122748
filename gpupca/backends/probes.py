"""Fixed random vectors, with which rounding is measured."""

from functools import lru_cache

import numpy as np

from .base import Vector


@lru_cache(maxsize=8)
def random_probes(length: int, count: int) -> Vector:
    """Columns Z for which ‖Zᵀx‖ is about ‖x‖, whatever x. They are the same in every fit."""
    reach = (3 / count) ** 0.5
    probes = np.random.default_rng(length).uniform(-reach, reach, (length, count))
    probes.flags.writeable = False
    return probes
