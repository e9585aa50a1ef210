"""Which traced arrays share memory, as NumPy's would, and how a change reaches all of them.

A view remembers the ops that made it from its parent. To read it after the parent has changed, they
are built again; to write to it, they are undone one by one.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from edgewise.frontend import buffers, trees
from edgewise.frontend.dispatch import Sharing
from edgewise.frontend.operands import value
from edgewise.frontend.subscripts import Range, Subscript
from edgewise.frontend.tracer import Tracer
from edgewise.frontend.updates import write
from edgewise.ir import builder, ops
from edgewise.ir.context import context
from edgewise.ir.core import Op, Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import TraceError
from edgewise.ir.interpreter import evaluate
from edgewise.ir.ops.layout import steps
from edgewise.ir.ops.rules import inverse

_OF_EACH = {"atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "ix_"}
_IF_IDLE = {"diff": 0, "matrix_power": 1}
"""The functions that return their operand itself, for this `n`."""
VIEWS = {
    *_OF_EACH,
    *_IF_IDLE,
    *("index", "reshape", "ravel", "expand_dims", "squeeze", "real", "imag", "einsum"),
    *("transpose", "permute_dims", "matrix_transpose", "swapaxes", "moveaxis", "rollaxis"),
    *("flip", "fliplr", "flipud", "rot90", "diag", "diagonal", "broadcast_to", "view"),
    *("split", "array_split", "hsplit", "vsplit", "dsplit", "unstack", "sliding_window_view"),
}
"""The functions whose results, in NumPy, can be views of their first operand."""
if np.round(_integers := np.zeros(1, int)) is _integers:  # Before NumPy 2.4.
    VIEWS.add("round")

_CREATING = {"zeros", "ones", "empty", "full", "eye", "identity", "copy", "where"}
_CREATING |= {f"{name}_like" for name in ("zeros", "ones", "empty", "full")}
_KEEPING_ORDER = {*_CREATING, "astype", "clip", "round", "outer"}


class View:
    """Elements of `parent`, picked by `path`. Without a path, NumPy may have made a copy.

    Views of views can be thousands deep, so nothing here recurses, and a read asks only the owner
    of the memory whether it has changed.
    """

    def __init__(self, parent: Tracer, base: Value, path: Sequence[Op] | None, index: Any) -> None:
        self.parent, self.path = parent, path
        self.index = index
        """The subscript that made it, if one did."""
        self._agree_with(base)

    def _agree_with(self, base: Value) -> None:
        """Notes what the parent, which is up to date, and the owner hold now."""
        above = self.parent._view
        self.base = base
        self._owner: Tracer = above._owner if isinstance(above, View) else self.parent
        self._owned: Value = above._owned if isinstance(above, View) else base

    def _is_current(self, x: Tracer) -> bool:
        if isinstance(self._owner._view, _Doubtful) or self._owner._value is not self._owned:
            return False
        return self.path is None or builder.current().sees(x._held)

    def read(self, x: Tracer) -> Value:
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

    def write(self, x: Tracer, new: Value) -> None:
        if self.path is None:
            owner = _owner(x)
            store(owner, owner._held)  # Refuses, if the owner may not change.
            owner._view, x._view, x._held = _Doubtful(), None, new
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


class _Doubtful:
    """An array that a write may or may not have reached."""

    def __init__(self) -> None:
        self._where = context.location

    def read(self, x: Tracer, *_: Value) -> NoReturn:
        raise _in_doubt(f"its reshaped form was changed at {self._where}")

    write = read


class _OnHost:
    """A NumPy array, which NumPy itself may still change."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def read(self, x: Tracer) -> Value:
        now = value(self._array)
        if now.rank:
            return now
        # A scalar becomes a new constant each time, which its views would take for a change.
        new, old = (np.asarray(ops.constant_value(y)).tobytes() for y in (now, x._held))
        return x._held if new == old else now

    def write(self, x: Tracer, new: Value) -> NoReturn:
        buffers.demand_traced(self._array)


def _in_doubt(reason: str) -> TraceError:
    return TraceError(
        f"cannot use this array: {reason}, and whether NumPy shares the two depends on their "
        "order in memory",
        "call .copy() after the reshape to part them, or before it to share them",
    )


def _owner(x: Tracer) -> Tracer:
    while isinstance(x._view, View):
        x = x._view.parent
    return x


def on_host(array: np.ndarray) -> Tracer:
    x = Tracer(value(array))
    x._view, x._is_scalar, x._contiguous = _OnHost(array), False, array.flags.c_contiguous
    return x


def is_part(x: Any, parent: Tracer, index: Any) -> bool:
    """Whether x is the view that this very subscript made of `parent`."""
    view = x._view if isinstance(x, Tracer) else None
    return isinstance(view, View) and view.parent is parent and view.index is index is not None


def store(x: Tracer, new: Value) -> None:
    """Makes x, and all that shares its memory, hold new elements of the same type."""
    if x._view is not None:
        x._view.write(x, new)
    elif x._is_scalar:
        raise TraceError(f"cannot write into the scalar {x._type}", "assign to its name instead")
    elif x._lent:
        raise TraceError(
            f"cannot write into {x._lent}: the caller's arrays never change",
            "copy it first, with x = x.copy(), or write x = x + y for x += y",
        )
    elif x._home is not context.builder:
        raise TraceError(
            "cannot write into an array from outside this loop, branch or transformed function",
            "copy it first, or pass it in the carry, and return the new array",
        )
    else:
        x._held = new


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


def _settle(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> Any:
    """A call's results as new tracers, since it may have returned an operand, with their links."""
    leaves, structure = trees.flatten(result)
    given = [*args, *kwargs.values()]
    arrays = [x for x in given if isinstance(x, Tracer | np.ndarray)]

    def settled(position: int, leaf: Any) -> Any:
        if not isinstance(leaf, Tracer):
            return leaf
        x = Tracer(leaf._value, leaf._weak)
        parent = _source(name, position, given, kwargs)
        if _is_view(name, x, parent, given, kwargs):
            parent = parent if isinstance(parent, Tracer) else on_host(parent)
            _link(name, x, parent, given[1] if name == "index" else None)
        elif name in _KEEPING_ORDER or isinstance(getattr(np, name, None), np.ufunc):
            x._is_scalar &= name not in _CREATING
            x._contiguous |= all(map(_is_contiguous, arrays))
        return x

    return trees.unflatten(structure, (settled(*item) for item in enumerate(leaves)))


Sharing.settle = _settle


def _source(name: str, position: int, given: list[Any], kwargs: dict[str, Any]) -> Any:
    """The operand that the result at this position may be a view of."""
    if (name, position) in (("histogram", 1), ("histogram_bin_edges", 0)):
        return kwargs["bins"] if getattr(kwargs.get("bins"), "ndim", 0) else None
    if name not in VIEWS:
        return None
    return given[position if name in _OF_EACH else isinstance(given[0], str)]


def _is_contiguous(x: Tracer | np.ndarray) -> bool:
    return x._contiguous if isinstance(x, Tracer) else x.flags.c_contiguous


def _is_view(name: str, x: Tracer, parent: Any, given: list[Any], kwargs: dict[str, Any]) -> bool:
    rest = given[1:]
    if not isinstance(parent, np.ndarray) and (not isinstance(parent, Tracer) or parent._is_scalar):
        return False
    if name == "index":
        items = rest[0] if isinstance(rest[0], tuple) else rest
        is_array = x.ndim > 0 or any(item is Ellipsis for item in items)
        return is_array and all(map(_is_basic, items))
    if name == "einsum":
        alone = sum(isinstance(item, Tracer | np.ndarray) for item in given) == 1
        return alone and x._held.made_by(ops.sum_, ops.reduce) is None and x.ndim > 0
    if name in _IF_IDLE:
        return kwargs.get("n", rest[0] if len(given) > len(kwargs) + 1 else None) == _IF_IDLE[name]
    if name == "round":
        return x.dtype.kind in "iu" and x._held is value(parent)
    if name == "imag":
        return parent.dtype.kind == "c"
    if name == "unstack":
        return x.ndim > 0
    return kwargs.get("copy") is not True and (name != "diag" or parent.ndim == 2)


def _is_basic(item: Any) -> bool:
    if isinstance(item, Tracer):
        return item._is_scalar
    plain = isinstance(item, int | np.integer | slice | Symbolic) and not isinstance(item, bool)
    return plain or item is None or item is Ellipsis


def _link(name: str, x: Tracer, parent: Tracer, index: Any) -> None:
    base = parent._value
    path = _path(base, x._held)
    if name in ("reshape", "ravel"):
        in_c_order = all(op.kind is ops.reshape for op in path or ())
        shares = _reshape_shares(name, parent, x) if in_c_order else None
        if shares is False:
            x._contiguous = True
            return
        path = path if shares else None
    x._view, x._is_scalar = View(parent, base, path, index), False
    x._contiguous = path is not None and parent._contiguous and all(map(_keeps_order, path))


def _reshape_shares(name: str, parent: Tracer, x: Tracer) -> bool | None:
    """Whether NumPy's reshape would be a view; None if that depends on what we do not know."""
    before, after = ([size for size in y.shape if size != 1] for y in (parent, x))
    if parent._contiguous or (name == "reshape" and (before == after or len(before) == 1)):
        return True
    if (model := _model(parent)) is None or not x._type.is_static:
        return None
    if name == "ravel":
        return model.flags.c_contiguous
    try:
        np.reshape(model, x.shape, copy=False)
    except ValueError:
        return False
    return True


def _model(x: Tracer) -> np.ndarray | None:
    """An array with the strides that NumPy's would have. It has no memory, and is never read."""
    paths = []
    while x._type.is_static and not x._contiguous:
        if not isinstance(x._view, View) or x._view.path is None:
            return None
        paths.append(x._view.path)
        x = x._view.parent
    if not x._type.is_static:
        return None
    strides = [math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]
    model = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), x.shape, strides)
    for op in itertools.chain(*reversed(paths)):
        if op.kind not in (ops.reshape, ops.transpose, ops.reverse, ops.slice_):
            return None
        (model,) = evaluate(op, [model], {})
    return model


def _path(base: Value, end: Value) -> list[Op] | None:
    """The ops that lead from one value to another, through their first operands."""
    path: list[Op] = []
    captured = builder.current().captures.get(base)
    while end is not base and end is not captured:
        if end.op is None or not end.op.operands or len(end.op.results) > 1:
            return None
        path.insert(0, end.op)
        end = end.op.operands[0]
    return path


def _keeps_order(op: Op) -> bool:
    if op.kind is ops.slice_:
        shape, whole = op.result.shape, op.operands[0].shape
        inner = next((axis + 1 for axis, size in enumerate(shape) if size != 1), len(shape))
        return not op.attrs["step"] and shape[inner:] == whole[inner:]
    is_row = op.kind is ops.gather and op.attrs["axes"] == (0,) and op.operands[1].rank == 0
    return is_row or op.kind is ops.reshape
