"""What each kind of source tells the solvers: the seconds that its passes take, and what pays."""

from dataclasses import dataclass

from ..backends.base import FLOAT32, DType, Rates

_GRAM_READS = 3  # a Gram's tile is read, written shifted, and read again
_USUAL_DIGITS = 3
# Sparse loops, in float32 operations at the speed of a large matrix product. They are fitted to
# benchmarks/routes.py on a CPU.
_PRODUCT_ENTRY = 45.0  # for each entry and each column of a dense operand
_PAIR = 110.0  # for each pair of entries in a line of a Gram
_PAIRED_ENTRY = 1500.0  # to find an entry, and to add up its column
_GRAM_VALUE = 1500.0  # to clear, total and mirror a value of the Gram
_WARP = 32
_DEVICE_ACCESSES = 5  # on a GPU, an operand's value is read, and a compensated sum read and written
_FLOAT32_DENSITY = 0.16  # above it, float32 tiles beat pairs of entries


@dataclass
class Costs:
    """Of a dense array. `streamed` if each pass copies it from another device."""

    streamed: bool = False
    is_at_hand = True  # its rows can be taken all at once, for next to nothing
    is_rebuilt = False  # each pass loads or computes it again
    shuffles_columns = False  # whole columns take moving all of it between workers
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


@dataclass
class ChunkedCosts(Costs):
    shuffles_columns: bool = False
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
        return 2 * self.entries * width * _PRODUCT_ENTRY / rates.float32

    def gram(self, length: float, order: float, precision: DType, rates: Rates) -> float:
        tiles = self.gram_of_tiles(length, order, precision, rates)
        return (
            min(tiles, self.gram_of_pairs(length, order, rates)) if rates.has_sparse_gram else tiles
        )

    def gram_of_tiles(self, length: float, order: float, precision: DType, rates: Rates) -> float:
        return super().gram(length, order, precision, rates)

    def gram_of_pairs(self, length: float, order: float, rates: Rates) -> float:
        each = _PAIR * self.entries / (2 * length) + _PAIRED_ENTRY
        return (self.entries * each + _GRAM_VALUE * order * order) / rates.float32

    def float32_gram_pays(self, size: float) -> bool:
        return self.entries >= _FLOAT32_DENSITY * size


class DeviceSparseCosts(SparseCosts):
    """On a GPU, where every Gram is formed from dense tiles."""

    has_float32_products = True

    def gram_times(self, size: float, width: int, precision: DType, rates: Rates) -> float:
        width = max(width, _WARP)  # narrower blocks only leave lanes idle
        return self.entries * (width * _DEVICE_ACCESSES * precision.itemsize / rates.read)

    def float32_gram_pays(self, size: float) -> bool:
        return True
