"""`check_numerics`, as a wrapper that puts its checks into whatever trace calls it."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from edgewise.driver.containers import is_outer
from edgewise.frontend.capture.hooks import adapted
from edgewise.frontend.capture.tracing import trace_nested
from edgewise.frontend.core import trees
from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.operands import outermost
from edgewise.frontend.core.user_code import tracers_in
from edgewise.frontend.mutation.memory import InMemory, change
from edgewise.frontend.mutation.views import View, owner_of
from edgewise.ir import ops
from edgewise.ir.builder import current
from edgewise.ir.context import context
from edgewise.ir.errors import DTypeError, EdgewiseError, TraceError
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
        call = functools.partial(adapted(fn), *args, **kwargs)
        return _call_writing(call, trees.leaves((args, kwargs)), wanted)

    return checked


def _call_writing(fn: Callable[[], Any], given: Iterable[Any], wanted: Wanted) -> Any:
    """`call_checked`, where `fn` may write into those of the `given` arrays that its caller may."""
    owners = {id(y := owner_of(x)): y for x in given if isinstance(x, InMemory)}.values()
    home = current().home
    arrays = [x for x in owners if x._home is home and x._view is None]
    before = [x._held for x in arrays]
    written: dict[int, InMemory] = {}

    def is_written(x: Any) -> bool:
        """A view is made again outside, unless an index from inside picks it."""
        while isinstance(view := getattr(x, "_view", None), View):
            if view.path is None or any(len(op.operands) > 1 for op in view.path):
                return False
            x = view.parent
        return id(x) in written

    def inside() -> Any:
        for x in arrays:
            x._home = current().home
        result = fn()
        written.update({id(x): x for x, y in zip(arrays, before, strict=True) if x._value is not y})
        leaves, structure = trees.flatten(result, is_leaf=is_outer)
        if kept := {id(x) for x in leaves if is_written(x) or is_outer(x)}:
            marked = (trees.Static(x, by_identity=True) if id(x) in kept else x for x in leaves)
            result = trees.unflatten(structure, marked)
        return result, list(written.values())

    try:
        result, new = call_checked(inside, wanted)
    except EdgewiseError:
        raise
    except Exception as error:
        if any(x._held is not y for x, y in zip(arrays, before, strict=True)):
            raise TraceError(
                f"with check_numerics, the function writes into an argument, then raises {error!r}",
                "write only after what can fail",
            ) from error
        raise
    finally:
        for x, old in zip(arrays, before, strict=True):
            x._home, x._held = home, old
    for x, y in zip(written.values(), new, strict=True):
        change(x, y._value, None)
    return result
