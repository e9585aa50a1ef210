"""Takes the prints out of a function. Their values leave as results, so nothing calls back.

A print in a loop or a branch appends to a *log*: an array for each of its values, which the loops
and branches around it carry. A log that runs out of room goes on counting, so that the driver can
ask for the right room in a *replay*. That is the function with only its effects, which does not
raise at a failed check: it logs the check's values, and nothing after them.
"""

from collections.abc import Mapping

from edgewise.ir import ops
from edgewise.ir.builder import inline
from edgewise.ir.calls import inline_calls
from edgewise.ir.core import Function, Op
from edgewise.ir.types import SIZE
from edgewise.passes.flow import scan_by_while
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.transforms.narrow_checks import has_long_message
from edgewise.passes.transforms.prints import has_prints, only_effects
from edgewise.passes.transforms.transcript.lines import Transcript
from edgewise.passes.transforms.transcript.transcriber import Transcriber


def transcribe(function: Function) -> tuple[Function, Transcript]:
    """One without prints is returned as it is."""
    is_long = function.has_effect and any(map(has_long_message, function.walk()))
    if not has_prints(function):
        return function, Transcript((), len(function.results), has_long_messages=is_long)
    function, transcript = Transcriber(function, {}, is_replay=False).finish()
    return function, transcript._replace(has_long_messages=is_long)


def replay(function: Function, room: Mapping[int, int]) -> tuple[Function, Transcript]:
    """Needs fixed sizes. The logs with these numbers get room for so many lines."""
    function = _with_exits(inline_calls(only_effects(function)))
    return Transcriber(function, room, is_replay=True).finish()


_with_exits = RuleSet(repeat=False)


@_with_exits.rule(ops.scan)
def scan_with_exit(op: Op) -> Replacement:
    """A `while` can end at a failure."""
    return scan_by_while(
        op,
        op.operands,
        lambda: map(ops.zeros_like, op.results[op.attrs["carried"] :]),
        lambda args: inline(op.attrs["body"], args),
        lambda size: ops.splat(size, SIZE),
        op.attrs["length"],
    )
