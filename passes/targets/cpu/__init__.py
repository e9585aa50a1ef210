"""Schedules: rewrites that change how fast a target computes a result, and never the result."""

from __future__ import annotations

from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError
from edgewise.passes.targets.cpu.running import running
from edgewise.passes.targets.cpu.selection import LONG, SHORT, SMALL, VERY_LONG, selection
from edgewise.passes.targets.cpu.sorting import sorting
from edgewise.passes.targets.cpu.tiling import tiling

TARGETS = {"portable": [], "cpu": [tiling, sorting, selection, running], "gpu": []}

THRESHOLDS = tuple(sorted({SHORT, LONG, VERY_LONG, SMALL}))
"""Axis lengths around which the choice of schedule changes."""


def schedule(function: Function, target: str) -> Function:
    if target not in TARGETS:
        raise BackendError(f"there is no target {target!r}", f"use one of {', '.join(TARGETS)}")
    for rules in TARGETS[target]:
        function = rules(function)
    return function
