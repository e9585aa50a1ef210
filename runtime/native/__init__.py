"""Compiles kernels, loads them into the process, and lends them NumPy's arrays."""
