"""Products, matrices, norms and linear systems."""
