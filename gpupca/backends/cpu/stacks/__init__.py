"""Stacks of small matrices on the CPU. Every module but `routines` loads Numba."""
