"""Rows that are seen once: the accumulator, and its mergeable state."""
