"""How fast a card works, and the arithmetics in which it forms a Gram. Nothing here needs CuPy."""

from ..base import DOUBLE, FLOAT32, Arithmetic, Rates

# About what an H100 sustains (the "tuning" benchmarks). Other cards are taken to be in proportion.
RATES = Rates(
    float32=5e13,
    float64=5e13,
    gram_pair=1.1,
    read=1e12,
    transfer=2.5e10,
    reload=6.25e9,
    host=5e11,
    wait=2e-4,
    has_sparse_gram=False,
)
FUSED_ORDER = 32  # up to here one fused float64 read beats writing a tile, on any card
_DIGITS_ORDER = 576  # below it, splitting the digits costs more than multiplying them saves


def ladder(order: int, has_fast_float64: bool) -> tuple[Arithmetic, ...]:
    if has_fast_float64 and order >= _DIGITS_ORDER:
        return Arithmetic("int8", FLOAT32, speedup=1.7, digits=3), DOUBLE
    float32_pays = order > FUSED_ORDER and not has_fast_float64
    return Arithmetic("float32", FLOAT32, speedup=16.0 if float32_pays else 1.0), DOUBLE
