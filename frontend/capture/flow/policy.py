"""When a loop that Python could run is rolled. Work is counted in ops, as if it were unrolled."""

from edgewise.frontend.capture.conversion import Choice, Conversion
from edgewise.frontend.capture.flow.changes import is_needed, name_of
from edgewise.frontend.capture.flow.rolling import Rolling
from edgewise.frontend.capture.rewriting.liveness import Site
from edgewise.ir.errors import DTypeError, NumericsError

FEWEST_STEPS = 3
_WORTH_ROLLING = [(9, 256), (FEWEST_STEPS, 4096)]
"""So many iterations, and so much work. Backends fuse a shorter loop better unrolled."""
_SHORT = 2000
"""So much is unrolled sooner than to give a Python number another type."""
_VERY_LONG = [(200, 5000), (2, 20_000)]
"""Few iterations are long too, where each holds a loop of its own."""
_HOPELESS = 100_000
"""So much would not compile, and is not unrolled to see whether that avoids a refusal."""
_REHEARSED = 256
"""So many steps show whether an integer outgrows 64 bits."""
_TYPICAL = 16
"""Taken for the count of a loop that has none."""


def is_worth_rolling(count: int, work: int) -> bool:
    return any(count >= steps and work >= ops for steps, ops in _WORTH_ROLLING)


def is_very_long(count: int, work: int) -> bool:
    return any(count >= steps and work >= ops for steps, ops in _VERY_LONG)


def review(
    conversion: Conversion,
    choice: Choice,
    rolling: Rolling,
    site: Site,
    count: int | None,
    size: int,
) -> None:
    """Unrolled, the loop would give Python's answer. It is, if it might give another rolled."""
    carry, lessons, work = rolling.carry, conversion.lessons, size * (count or _TYPICAL)
    demands = lessons.demands.get(choice.place, set())
    for key, form in carry.forms.items():
        if not form.is_exact(carry.starts.get(key), carry.ends.get(key)):
            choice.inexact = f"{name_of(carry.places[key])} changes its type or its shape"
    if rolling.resizes_lists and demands & lessons.lists.keys():
        choice.inexact = "its counter decides what a list holds"
    if choice.inexact and work <= _SHORT:
        conversion.unroll([choice.place], choice.inexact)
    if work > _HOPELESS:
        return
    if lessons.avoids_checks and rolling.has_checks():
        conversion.unroll([choice.place], "it would need a run-time check")

    numbers = rolling.numbers & carry.places.keys()
    leaves_numbers = any(is_needed(carry.places[key], site.live) for key in numbers)
    if leaves_numbers or rolling.has_checks():
        most = _HOPELESS // size if leaves_numbers else _REHEARSED
        try:
            steps = min(most, count or most)
            leaves_numbers &= not rolling.rehearse(steps, is_whole=steps == count)
        except (DTypeError, NumericsError) as error:
            conversion.unroll([choice.place], error.message)
    owners = (x for leaf in carry.leaves(carry.ends).values() for x in leaf.owners)
    has_aliases = carry.doubted or rolling.appended or any(map(carry.is_outer, owners))
    if leaves_numbers or demands or has_aliases or choice.inexact:
        conversion.suspects.append(choice.place)
