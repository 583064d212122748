"""How fast a card works, and the arithmetics in which it forms a Gram. Nothing here needs CuPy."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from ..base import DOUBLE, FLOAT32, Arithmetic, DType, Rates

FUSED_ORDER = 32  # up to here one fused float64 read beats writing a tile, on any card
DIGIT_TYPES = ("float32", "float16", "bfloat16", "uint8", "int8", "bool")
DIGIT_COUNTS = (2, 3, 4, 5)

# The shares of its peak rates that an H100 sustains (the "tuning" benchmarks): in floating-point
# and int8 products, in one kernel's read, and through tiles. Other cards are taken to do the same.
FLOAT_SHARE, INT8_SHARE, MEMORY_SHARE, _TILED_SHARE = 0.75, 0.65, 0.75, 0.3
_GRAM_PAIR = 1.1
_LEAST_GAIN = 1.25  # digits take more launches than float64, so they must clearly save work
_BAND_LINES, _MOST_BANDS = 512, 16

# What no attribute states, by compute capability: a multiprocessor's operations in one clock.
_NARROW = (60, 70, 72, 75, 80)  # 128 in float32, where the others do 256
_INT8_PER_CLOCK, _LEAST_INT8_PER_CLOCK = {80: 4096, 90: 8192, 100: 16384}, 2048
_FIRST_INT8, _FIRST_FLOAT64_TENSORS = 75, 80
# For a driver that does not say: the capabilities with fast float64, a clock in kHz, and bytes a
# second for each multiprocessor.
_FAST_FLOAT64, _USUAL_CLOCK, _USUAL_BANDWIDTH = (60, 70, 80, 90, 100), 1_700_000, 1e10


class Peaks(NamedTuple):
    """A card's highest rates: operations, or bytes, a second."""

    float32: float
    float64: float
    int8: float  # zero without integer tensor cores
    memory: float
    widening_is_free: bool  # float64 runs on tensor cores, as fast as float32 does without them

    @classmethod
    def of(cls, attributes: Mapping[str, int], capability: int) -> Self:
        """From `cupy.cuda.Device.attributes`, which leaves out whatever the runtime lacks."""
        units = attributes["MultiProcessorCount"]
        clocks = units * 1e3 * (attributes.get("ClockRate") or _USUAL_CLOCK)
        float32 = clocks * (128 if capability in _NARROW else 256)
        ratio = attributes.get("SingleToDoublePrecisionPerfRatio")
        ratio = ratio or (2 if capability in _FAST_FLOAT64 else 64)
        is_free = ratio <= 2 and capability >= _FIRST_FLOAT64_TENSORS
        int8 = _INT8_PER_CLOCK.get(capability, _LEAST_INT8_PER_CLOCK) * (capability >= _FIRST_INT8)
        transfers = 2e3 * attributes.get("MemoryClockRate", 0)  # on both edges of the clock
        memory = transfers * attributes.get("GlobalMemoryBusWidth", 0) / 8
        float64 = float32 if is_free else float32 / ratio
        return cls(float32, float64, clocks * int8, memory or units * _USUAL_BANDWIDTH, is_free)

    def rates(self) -> Rates:
        return Rates(
            float32=FLOAT_SHARE * self.float32,
            float64=FLOAT_SHARE * self.float64,
            gram_pair=_GRAM_PAIR,
            read=_TILED_SHARE * self.memory,
            transfer=2.5e10,
            reload=6.25e9,
            host=5e11,
            wait=2e-4,
            has_sparse_gram=False,
            int8=INT8_SHARE * self.int8,
        )

    def ladder(self, order: int, stored: DType) -> tuple[Arithmetic, ...]:
        """Digits, float32, then float64. Where that is fast, only digits that are less work."""
        reading = 1 / (MEMORY_SHARE * self.memory)
        multiplying = _GRAM_PAIR * order / (FLOAT_SHARE * self.float64)  # seconds for each value
        in_float64 = max(multiplying, stored.itemsize * reading)
        rungs = []
        for count in DIGIT_COUNTS if self.int8 and stored.name in DIGIT_TYPES else ():
            lines = count * order
            products = count * lines * (1 + 1 / bands(lines)) / (INT8_SHARE * self.int8)
            # X is read twice, and its digits are written and read.
            speedup = in_float64 / (products + 2 * (stored.itemsize + count) * reading)
            if speedup >= _LEAST_GAIN or not self.widening_is_free:
                rungs.append(Arithmetic("int8", FLOAT32, speedup, count))
        float32_pays = order > FUSED_ORDER and not rungs and not self.widening_is_free
        speedup = self.float32 / self.float64 / 2 if float32_pays else 1.0  # it has no symmetry
        return *rungs, Arithmetic("float32", FLOAT32, speedup), DOUBLE


def bands(lines: int) -> int:
    """How many products form the upper triangle. More waste less, but small ones idle the card."""
    return min(max(lines // _BAND_LINES, 1), _MOST_BANDS)
