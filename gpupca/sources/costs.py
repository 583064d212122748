"""What each kind of source tells the solvers: the seconds that its passes take, and what pays."""

from dataclasses import dataclass

from ..backends.base import FLOAT32, DType, Rates
from ..backends.cpu.sparse_costs import FLOAT32_DENSITY, PRODUCT_ENTRY, TRANSPOSED_ENTRY, gram_cost

_GRAM_READS = 3  # a Gram's tile is read, written shifted, and read again
_USUAL_DIGITS = 3


@dataclass
class Costs:
    """Of a dense array. `streamed` if each pass copies it from another device."""

    streamed: bool = False
    is_at_hand = True  # its rows can be taken all at once, for next to nothing
    is_rebuilt = False  # each pass loads or computes it again, and whole columns take a shuffle
    keeps_zeros = False  # so subtracting a pivot fills a column in
    has_float32_products = True
    width_step = 8  # BLAS multiplies this many columns at a time, so rounding up to it is free
    step_factor = 1.0  # iteration takes this many times the usual steps
    is_formed = False  # it is a Gram already

    def read(self, precision: DType, rates: Rates) -> float:
        """For each value."""
        return precision.itemsize / (rates.transfer if self.streamed else rates.read)

    def gram_times(self, size: float, width: int, precision: DType, rates: Rates) -> float:
        """Both products of all `size` values with `width` vectors."""
        multiplying = 4 * width / rates.of(precision)
        # A CPU's tile is still in cache for the second product, and fetching overlaps the first.
        return size * (multiplying + self.read(precision, rates) * (2 if rates.wait else 0.5))

    def gram(self, length: float, order: float, precision: DType, rates: Rates) -> float:
        multiplying = rates.gram_pair * order / rates.of(precision)
        if rates.int8 and precision == FLOAT32:
            multiplying = min(multiplying, rates.gram_pair * order * _USUAL_DIGITS**2 / rates.int8)
        return length * order * (multiplying + _GRAM_READS * self.read(precision, rates))

    def float32_gram_pays(self, size: float) -> bool:
        return True


class FormedCosts(Costs):
    """Of a Gram matrix in float64, whose products need no tiles."""

    is_formed = True

    def gram_times(self, size: float, width: int, precision: DType, rates: Rates) -> float:
        return size * (2 * width / rates.float64 + self.read(precision, rates) / _GRAM_READS)


class FilledCosts(Costs):
    is_at_hand = False  # whole rows would round what fills their gaps


class ChunkedCosts(Costs):
    is_at_hand, is_rebuilt = False, True

    def read(self, precision: DType, rates: Rates) -> float:
        return 1 / rates.reload


@dataclass
class SparseCosts(Costs):
    entries: int = 0
    is_at_hand, keeps_zeros, has_float32_products = False, True, False
    width_step = 4
    step_factor = 2.0  # counts have flatter spectra

    def gram_times(self, size: float, width: int, precision: DType, rates: Rates) -> float:
        return 2 * self.entries * width * PRODUCT_ENTRY / rates.float32

    def gram(self, length: float, order: float, precision: DType, rates: Rates) -> float:
        if not rates.has_sparse_gram:
            return super().gram(length, order, precision, rates)
        all_sparse = gram_cost(length, 0, self.entries, precision)
        forming: float = min(all_sparse, gram_cost(length, order, 0, precision))
        return (forming + TRANSPOSED_ENTRY * self.entries) / rates.float32

    def float32_gram_pays(self, size: float) -> bool:
        return self.entries >= FLOAT32_DENSITY * size
