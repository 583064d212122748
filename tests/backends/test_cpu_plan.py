"""However many cores there are, workers' tiles stay within their share of memory."""

import numpy as np
import pytest

from gpupca.backends.base import FLOAT32, FLOAT64, Sweep
from gpupca.backends.cpu import plan as cpu_plan


def divide(monkeypatch, cores, shape, precision):
    monkeypatch.setattr(cpu_plan, "core_count", lambda: cores)
    values = np.broadcast_to(np.float32(0), shape)
    return cpu_plan.divide(values, Sweep(precision, 0, shape[1], "gram"))


@pytest.mark.parametrize("cores", [1, 2, 16, 192])
@pytest.mark.parametrize("columns", [1, 8, 128, 500])
@pytest.mark.parametrize("precision", [FLOAT32, FLOAT64], ids=str)
def test_tiles_of_400_mb_take_under_a_tenth(monkeypatch, cores, columns, precision):
    workers, length = divide(monkeypatch, cores, (10**8 // columns, columns), precision)
    assert min(cores, 2) <= workers <= cores
    assert workers * length * columns * precision.itemsize < 40e6


def test_larger_data_keeps_more_cores_busy(monkeypatch):
    few, many = (divide(monkeypatch, 32, (rows, 64), FLOAT32)[0] for rows in (10**6, 10**8))
    assert 4 <= few < many == 32
