"""Schedules: rewrites that change how fast a target computes a result, and never the result."""

from __future__ import annotations

from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError
from edgewise.passes.schedule.selection import selection

TARGETS = {"portable": [], "cpu": [selection], "gpu": []}


def schedule(function: Function, target: str) -> Function:
    if target not in TARGETS:
        raise BackendError(f"there is no target {target!r}", f"use one of {', '.join(TARGETS)}")
    for rules in TARGETS[target]:
        function = rules(function)
    return function
