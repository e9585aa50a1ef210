"""How a change reaches all the traced arrays that share memory.

A view remembers the ops that made it from its parent. To read it after the parent has changed, they
are built again; to write to it, they are undone one by one.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from edgewise.frontend.core.operands import value
from edgewise.frontend.mutation import buffers
from edgewise.frontend.mutation.memory import InMemory, change
from edgewise.frontend.numpy.indexing.subscripts import Range, Subscript
from edgewise.frontend.numpy.indexing.updates import write
from edgewise.ir import builder, dims, ops
from edgewise.ir.context import context
from edgewise.ir.core import Op, Value
from edgewise.ir.errors import TraceError
from edgewise.ir.location import Location
from edgewise.ir.ops.layout import steps
from edgewise.ir.ops.rules import inverse


def is_strided(op: Op) -> bool:
    """Whether the op's reference gives a view of a NumPy array, and needs no data for that."""
    sizes = (*op.attrs.get("start", ()), *op.attrs.get("shape", ()))
    is_fixed = not any(map(dims.depends_on_data, sizes))
    return is_fixed and op.kind in (ops.reshape, ops.transpose, ops.reverse, ops.slice_)


class View:
    """Elements of `parent`, picked by `path`. Without a path, NumPy may have made a copy.

    Views of views can be thousands deep, so nothing here recurses, and a read asks only the owner
    of the memory whether it has changed.
    """

    def __init__(
        self, parent: InMemory, base: Value, path: Sequence[Op] | None, index: Any
    ) -> None:
        self.parent, self.path = parent, path
        self.index = index
        """The subscript that made it, if one did."""
        self._agree_with(base)

    def _agree_with(self, base: Value) -> None:
        """Notes what the parent, which is up to date, and the owner hold now."""
        above = self.parent._view
        self.base = base
        self._owner: InMemory = above._owner if isinstance(above, View) else self.parent
        self._owned: Value = above._owned if isinstance(above, View) else base

    def _is_current(self, x: InMemory) -> bool:
        if isinstance(self._owner._view, Doubtful) or self._owner._value is not self._owned:
            return False
        return self.path is None or builder.current().sees(x._held)

    def read(self, x: InMemory) -> Value:
        if context.builder is None:
            return x._held
        stale = []
        while isinstance(view := x._view, View) and not view._is_current(x):
            stale.append((x, view))
            x = view.parent
        now = x._held if isinstance(view, View) else x._value
        for x, view in reversed(stale):
            if view.path is None and now is not view.base:
                raise _in_doubt("the array that it came from has changed since")
            if view.path is not None and not (now is view.base and context.builder.sees(x._held)):
                x._held = view._stages(now)[-1]
            view._agree_with(now)
            now = x._held
        return now

    def write(self, x: InMemory, new: Value) -> None:
        if self.path is None:
            owner = owner_of(x)
            store(owner, owner._held)  # Refuses, if the owner may not change.
            reason = f"its reshaped form was changed at {context.location}"
            change(owner, owner._held, Doubtful(lambda: _in_doubt(reason)))
            change(x, new, None)
            return
        written = []
        while isinstance(view := x._view, View) and view.path is not None:
            written.append((x, view, new))
            x = view.parent
            stages = view._stages(x._value)
            for op, before in zip(reversed(view.path), reversed(stages[:-1]), strict=True):
                new = _undo(op, before, new, is_subscript=view.index is not None)
        store(x, new)
        for x, view, new in reversed(written):
            x._held = new
            view._agree_with(view.parent._value)

    def _stages(self, start: Value) -> list[Value]:
        stages = [start]
        for op in self.path or ():
            stages += builder.copy_op(op, [stages[-1], *op.operands[1:]])
        return stages


class Doubtful:
    """An array that a write may or may not have reached."""

    def __init__(self, refusal: Callable[[], TraceError]) -> None:
        self._refusal = refusal

    def read(self, x: InMemory, *_: Value) -> NoReturn:
        raise self._refusal()

    write = read


class OnHost:
    """A NumPy array, which NumPy itself may still change."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def read(self, x: InMemory) -> Value:
        now = value(self.array)
        if now.rank:
            return now
        # A scalar becomes a new constant each time, which its views would take for a change.
        new, old = (np.asarray(ops.constant_value(y)).tobytes() for y in (now, x._held))
        return x._held if new == old else now

    def write(self, x: InMemory, new: Value) -> NoReturn:
        buffers.demand_traced(self.array)


class Passed(OnHost):
    """A NumPy array as it was when it was passed to a jitted function in a trace."""

    def read(self, x: InMemory) -> Value:
        return x._held


def _in_doubt(reason: str) -> TraceError:
    return TraceError(
        f"cannot use this array: {reason}, and whether NumPy shares the two depends on their "
        "order in memory",
        "call .copy() after the reshape to part them, or before it to share them",
    )


def owner_of(x: InMemory) -> InMemory:
    while isinstance(x._view, View):
        x = x._view.parent
    return x


def is_part(x: Any, parent: InMemory, index: Any) -> bool:
    """Whether x is the view that this very subscript made of `parent`."""
    view = x._view if isinstance(x, InMemory) else None
    return isinstance(view, View) and view.parent is parent and view.index is index is not None


def store(x: InMemory, new: Value) -> None:
    """Makes x, and all that shares its memory, hold new elements of the same type."""
    if x._view is not None:
        x._view.write(x, new)
    elif x._is_scalar:
        raise TraceError(f"cannot write into the scalar {x._type}", "assign to its name instead")
    elif x._lent:
        raise TraceError(
            f"cannot write into {x._lent}: the change could not be handed back",
            "copy it first, with x = x.copy(), or write x = x + y for x += y",
        )
    elif x._home is not builder.current().home:
        raise TraceError(
            "cannot write into an array from outside this loop, branch or transformed function",
            "copy it first, or pass it in the carry, and return the new array",
        )
    else:
        change(x, new, None)
        for other in sharers_of(x):
            change(other, other._held, may_be_changed(context.location))


def sharers_of(owner: InMemory) -> list[InMemory]:
    return [x for x in owner._sharers if builder.current().sees(x._held)]


def may_be_changed(where: Location | None) -> Doubtful:
    message = (
        f"cannot use this array: a traced branch, a loop or a transformed function decides whether "
        f"the write at {where} has changed it"
    )
    return Doubtful(lambda: TraceError(message, "keep the two apart, as in best = x.copy()"))


def _undo(op: Op, before: Value, after: Value, *, is_subscript: bool) -> Value:
    """The operand that would make `op` give `after`, and is `before` where it does not look."""
    if op.kind is ops.reshape:
        return ops.reshaped(after, before.shape)
    if op.kind is ops.transpose:
        return ops.transposed(after, inverse(op.attrs["axes"]))
    if op.kind is ops.reverse:
        return ops.reverse(after, **op.attrs)
    if op.kind is ops.slice_:
        ranges = map(Range, op.attrs["start"], after.shape, steps(op.attrs["step"], after.rank))
        return write(before, Subscript(dict(enumerate(ranges)), {}, 0, after.shape), after)
    if op.kind is ops.gather and is_subscript:
        return ops.scatter(before, after, *op.operands[1:], **op.attrs, unique=True)
    if op.kind is ops.bitcast:
        return ops.bitcast(after, dtype=before.dtype)
    if op.kind is ops.real:
        return ops.complex_(after, ops.imag(before))
    if op.kind is ops.imag:
        return ops.complex_(ops.real(before), after)
    raise TraceError(
        "cannot write into a broadcast, a diagonal, sliding windows or a view of another width"
        ": they are read-only",
        "copy it first, with x = x.copy()",
    )
