"""Traces NumPy-style Python into IR. It inserts every broadcast and conversion."""
