"""Reads the user's Python: runs it on tracers, with hooks where NumPy offers none."""
