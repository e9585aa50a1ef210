"""Devices, buffers and executables. jax is imported only when something has to run."""
