"""Checks for your own functions. Each raises AssertionError with a report."""

from edgewise.testing._check import check
from edgewise.testing._gradients import check_grads

__all__ = ["check", "check_grads"]
