"""Schedules: rewrites that make XLA's CPU backend faster, and change no result."""

from edgewise.ir.core import Function
from edgewise.passes.legalize.segments import expand_segments
from edgewise.passes.targets.cpu import running, selection, sorting, tiling

SCHEDULES = [tiling.tiling, expand_segments, sorting.sorting, selection.selection, running.running]

THRESHOLDS = tuple(sorted({selection.SHORT, selection.LONG, selection.VERY_LONG, selection.SMALL}))
"""Axis lengths around which the choice of schedule changes."""


def schedule_cpu(function: Function) -> Function:
    for rules in SCHEDULES:
        function = rules(function)
    return function
