"""Some cards as their drivers would describe them, from the vendor's figures for each."""

from typing import NamedTuple

from gpupca.backends.cuda.rates import Peaks


class Card(NamedTuple):
    capability: int
    multiprocessors: int
    megahertz: int  # boosted
    memory_megahertz: int  # half the transfers a second
    bus_bits: int
    float64_ratio: int

    @property
    def attributes(self):
        return {
            "MultiProcessorCount": self.multiprocessors,
            "ClockRate": 1000 * self.megahertz,
            "MemoryClockRate": 1000 * self.memory_megahertz,
            "GlobalMemoryBusWidth": self.bus_bits,
            "SingleToDoublePrecisionPerfRatio": self.float64_ratio,
        }

    @property
    def peaks(self):
        return Peaks.of(self.attributes, self.capability)


CARDS = {
    "V100": Card(70, 80, 1530, 877, 4096, 2),
    "T4": Card(75, 40, 1590, 5001, 256, 32),
    "A100": Card(80, 108, 1410, 1593, 5120, 2),
    "L4": Card(89, 58, 2040, 6251, 192, 64),
    "RTX 4090": Card(89, 128, 2520, 10501, 384, 64),
    "H100": Card(90, 132, 1980, 2619, 5120, 2),
}
