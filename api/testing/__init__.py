"""Checks for your own functions. Each raises AssertionError with a report."""

from edgewise.testing._check import check

__all__ = ["check"]
