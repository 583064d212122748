"""Expected times on cards that nothing has run on, by arithmetic: python -m benchmarks.expected

tests/backends/test_cuda_work.py holds `digit_work` to what the emulator counts.
"""

from typing import NamedTuple

from benchmarks import tables
from benchmarks.cards import CARDS
from benchmarks.results import ROOT
from benchmarks.workloads import WORKLOADS
from gpupca.backends.cuda.rates import FLOAT_SHARE, INT8_SHARE, MEMORY_SHARE, bands

PAGE = ROOT / "docs" / "gpu.md"
SHOWN = "T4", "L4", "RTX 4090"
# The digits that the bound asks for, given each workload's length and spectrum.
DIGITS = {"tall": 2, "ill_conditioned": 3, "narrow": 2, "embeddings": 2, "activations": 4}


class Work(NamedTuple):
    """For each value."""

    moved: float  # bytes
    int8: float
    float64: float  # instructions, each of which could have been two operations

    def seconds(self, peaks):
        return (
            self.moved / (MEMORY_SHARE * peaks.memory)
            + self.int8 / (INT8_SHARE * peaks.int8)
            + 2 * self.float64 / (FLOAT_SHARE * peaks.float64)
        )


def digit_work(order, itemsize, digits):
    """X is read twice, and its digits are written once. Each band reads those from its own on."""
    count = bands(digits * order)
    moved = 2 * itemsize + digits + digits * (count + 1) / 2
    return Work(moved, digits**2 * order * (1 + 1 / count), 1)


def float64_work(order, itemsize):
    """The least that it could be: one read, and half of the products."""
    return Work(itemsize, 0, (order + 1) / 2)


def table():
    rows = []
    for workload in (w for w in WORKLOADS if w.device == "cuda" and w.name in DIGITS):
        (m, n), digits = workload.shape, DIGITS[workload.name]
        itemsize = 2 if workload.dtype == "bfloat16" else 4
        routes = digit_work(n, itemsize, digits), float64_work(n, itemsize)
        times = ([m * n * work.seconds(CARDS[card].peaks) for work in routes] for card in SHOWN)
        cells = (f"{rounded(ours)} ({rounded(wide)})" for ours, wide in times)
        rows.append([workload.label, digits, *cells])
    return tables.table(["workload", "digits", *(f"{card}: ms" for card in SHOWN)], rows)


def rounded(seconds):
    return f"{float(f'{1e3 * seconds:.2g}'):,.0f}"


if __name__ == "__main__":
    from benchmarks.report import fill

    fill(PAGE, [table()])
