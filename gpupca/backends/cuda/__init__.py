"""CuPy and the kernels. Only `discovery` may be imported without CuPy."""
