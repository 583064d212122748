"""NumPy and SciPy, on every core."""
