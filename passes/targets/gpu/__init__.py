"""Schedules and workarounds for XLA's GPU backend. They are IR, so they need no compiler option."""
