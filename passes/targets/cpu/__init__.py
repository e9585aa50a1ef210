"""Schedules: rewrites that make XLA's CPU backend faster, and change no result."""

from edgewise.ir.core import Function
from edgewise.passes.legalize.segments import expand_segments
from edgewise.passes.legalize.windows.tiling import tile_windows
from edgewise.passes.targets.cpu import running, selection, sorting, tiling

SCHEDULES = [
    tiling.tiling(),
    expand_segments,
    sorting.sorting,
    selection.selection,
    running.running,
]

THRESHOLDS = tuple(sorted({selection.SHORT, selection.LONG, selection.VERY_LONG, selection.SMALL}))
"""Axis lengths around which the choice of schedule changes."""


def schedule_cpu(function: Function) -> Function:
    """Windows are tiled first, while a selection from them is still one op."""
    function = tile_windows(function)
    for rules in SCHEDULES:
        function = rules(function)
    return function
