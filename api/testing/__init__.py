"""Checks for your own functions. Each raises AssertionError with a report."""

import edgewise._tracing  # noqa: F401  (the user's code is traced here)
from edgewise.testing._check import check
from edgewise.testing._gradients import check_grads

__all__ = ["check", "check_grads"]
