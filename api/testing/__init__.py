"""Checks for your own functions. Each raises AssertionError with a report."""

from edgewise.testing._gradients import check_grads

__all__ = ["check_grads"]
