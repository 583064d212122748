"""What a store's passes cost: loading its blocks, and then what they cost in memory."""

from __future__ import annotations

from ...backends.base import DType, Rates
from ..costs import Costs, SparseCosts
from .store import Store

_RECUT_LOADS = 2  # writing a strip to a temporary file and reading it back is about one more load
_SELECTING_SPEEDUP = 4  # a guess: taking columns from memory, beside decoding them from a file


class StoreCosts(Costs):
    is_at_hand = False

    def __init__(self, store: Store) -> None:
        size, axis = max(store.shape[0] * store.shape[1], 1), int(store.shape[1] > store.shape[0])
        self._block = block = (
            Costs() if store.entries is None else SparseCosts(entries=store.entries)
        )
        self.is_rebuilt, self.keeps_zeros = not store.is_resident, block.keeps_zeros
        self.has_float32_products, self.width_step = block.has_float32_products, block.width_step
        self.step_factor = block.step_factor
        self._loads = store.surplus * (1 if store.entries is None else 2 * store.entries / size)
        if store.is_resident:
            self._loads /= _SELECTING_SPEEDUP
        self._has_lines = store.has_lines(axis)

    def read(self, precision: DType, rates: Rates) -> float:
        return self._loads / rates.reload

    def gram_times(self, size: float, width: int, precision: DType, rates: Rates) -> float:
        loading = size * self.read(precision, rates) * (1 if self._has_lines else 2)
        return loading + self._block.gram_times(size, width, precision, rates)

    def gram(self, length: float, order: float, precision: DType, rates: Rates) -> float:
        loading = length * order * self.read(precision, rates)
        loading *= 1 if self._has_lines else _RECUT_LOADS
        return loading + self._block.gram(length, order, precision, rates)

    def float32_gram_pays(self, size: float) -> bool:
        return self._block.float32_gram_pays(size)
