"""`check_numerics`, as a wrapper that puts its checks into whatever trace calls it."""

import functools
from collections.abc import Callable
from typing import Any

from edgewise.frontend.capture.hooks import adapted
from edgewise.frontend.capture.tracing import trace_nested
from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.operands import outermost
from edgewise.frontend.core.user_code import tracers_in
from edgewise.ir import ops
from edgewise.ir.context import context
from edgewise.ir.errors import DTypeError
from edgewise.passes.transforms.check_numerics import Wanted, build_checked
from edgewise.passes.transforms.masks import masked_in


def call_checked(fn: Callable[[], Any], wanted: Wanted) -> Any:
    """Calls `fn` in the current trace, and checks the calls in it that are `wanted`."""
    function, structure, captured = trace_nested(fn, [])
    # Infinities in an array that the function closes over count as literal.
    watching.observer.read([ops.constant_value(x) for op in outermost().ops for x in op.results])
    masked = masked_in(context.builder)
    flags = [x in masked for x in captured]
    return tracers_in(structure, build_checked(function, captured, flags, wanted))


def checking(fn: Callable[..., Any], mode: bool | str) -> Callable[..., Any]:
    if mode is False:
        return fn
    if mode is not True and not (isinstance(mode, str) and mode == "gradients"):
        raise DTypeError(f"check_numerics cannot be {mode!r}", 'use True, False or "gradients"')
    wanted: Wanted = (lambda _: True) if mode is True else lambda call: call.gradient

    @functools.wraps(fn, updated=())
    def checked(*args: Any, **kwargs: Any) -> Any:
        return call_checked(lambda: adapted(fn)(*args, **kwargs), wanted)

    return checked
