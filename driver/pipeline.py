"""The passes by name, and the order in which a program goes through them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import NamedTuple

import edgewise.passes.legalize.convolution  # noqa: F401  (it adds rules to decompose)
from edgewise.ir.core import Function
from edgewise.passes.canonicalize import canonicalize, simplify
from edgewise.passes.check_shapes import check_shapes
from edgewise.passes.legalize.decompose import decompose
from edgewise.passes.legalize.donation import keep_on_failure, pair_donations
from edgewise.passes.legalize.expand_complex import keep_digits
from edgewise.passes.legalize.guard_empty_axes import guard_empty_axes
from edgewise.passes.legalize.harden import harden
from edgewise.passes.legalize.thread_status import Failure, thread_status
from edgewise.passes.targets.cpu import TARGETS, schedule
from edgewise.passes.transforms.check_numerics import check_numerics

PASSES: dict[str, Callable[[Function], Function]] = {
    "check-shapes": check_shapes,
    "check-numerics": check_numerics,
    "canonicalize": canonicalize,
    **{f"schedule-{target}": functools.partial(schedule, target=target) for target in TARGETS},
    "decompose": decompose,
    "thread-status": lambda function: thread_status(function)[0],
    "guard-empty-axes": guard_empty_axes,
    "keep-digits": keep_digits,
    "harden": harden,
}


class Prepared(NamedTuple):
    """A function that can be lowered, and what a caller must know to run it."""

    function: Function
    failures: list[Failure]
    """If there are any, the last result is the status."""
    aliases: dict[int, int]
    """The result that takes over each donated parameter's memory."""


def prepare(function: Function, target: str, donated: Collection[int] = ()) -> Prepared:
    """Schedules come before `decompose`, as they need to know an argmax when they see one.

    `donated` holds positions of parameters, or a dict that has paired them with results already.
    """
    function = canonical = canonicalize(function)
    aliases = donated if isinstance(donated, dict) else pair_donations(function, donated)
    function, failures = thread_status(decompose(schedule(function, target)))
    if failures and aliases:
        function = keep_on_failure(function, aliases)
    function = keep_digits(guard_empty_axes(function))
    return Prepared(
        harden(function if function is canonical else simplify(function)), failures, aliases
    )
