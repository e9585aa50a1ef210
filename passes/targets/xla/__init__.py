"""Workarounds for XLA alone. They are IR, so an export needs no compiler flag."""
