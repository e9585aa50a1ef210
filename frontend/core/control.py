"""Loops and branches on traced values."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.core import trees
from edgewise.frontend.core.array import ArrayLike
from edgewise.frontend.core.declarations import calls_user
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import (
    PYTHON_DTYPES,
    as_int,
    as_size,
    caller,
    common_dtype,
    dtype_of,
    is_weak,
    kind_rank,
    operand,
    shape_of,
    value,
)
from edgewise.frontend.core.sizes import leaving
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.user_code import call_once, flat_values, tracers_in
from edgewise.frontend.core.zero_fields import has_unwritten_zeros, with_zeros
from edgewise.ir import builder, dims, dtypes, ops
from edgewise.ir.builder import Builder
from edgewise.ir.constraints import require_equal, require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.errors import DTypeError, ShapeError, TraceError
from edgewise.ir.ops.rules import check_shape
from edgewise.ir.types import TensorType


def _predicate(pred: ArrayLike) -> Value:
    v = value(pred, dtypes.bool_)
    if v.type.size != 1:
        raise ShapeError(
            f"{caller()} needs one truth value, but has {v.type}",
            "reduce it with any or all, or use where",
        )
    return ops.reshaped(v, ())


def _flatten(tree: Any) -> tuple[list[Any], trees.Structure]:
    """Unlike in a call's arguments, a bool is data here."""
    return trees.flatten(tree, is_static=lambda x: x is None or isinstance(x, str))


def _traced(fn: Callable[..., Any], *args: Any) -> Any:
    """What a loop's body or a branch returns, in shapes that are known outside it."""
    result = call_once(fn, *args)
    if not builder.current().bindings:
        return result

    def is_sized(x: Any) -> bool:
        return isinstance(x, Tracer) and any(map(dims.depends_on_data, x.shape))

    leaves, structure = _flatten(result)
    if not any(map(is_sized, leaves)):
        return result
    what = f"a value that {caller()} passes on"
    return trees.unflatten(
        structure, (Tracer(leaving(value(x), what)) if is_sized(x) else x for x in leaves)
    )


class _Slot(NamedTuple):
    """The one type of a value that comes from several iterations or branches."""

    name: str
    type: TensorType
    weak: bool

    @classmethod
    def of(cls, name: str, leaf: Any) -> _Slot:
        x = operand(leaf)
        return cls(name, TensorType(shape_of(x), dtype_of(x)), is_weak(x))

    def joined(self, other: _Slot) -> _Slot:
        """A Python number gives way to its partner's type and shape, as it does in Python."""
        if not self.weak:
            return self
        dtype = common_dtype([Tracer(Value(x.type, None), x.weak) for x in (self, other)])
        return _Slot(self.name, other.type.with_dtype(dtype), other.weak)

    def filled(self, leaf: Any) -> Value:
        x = operand(leaf)
        if is_weak(x) and kind_rank(dtype_of(x)) <= kind_rank(self.type.dtype):
            return value(x, self.type.dtype, self.type.shape)
        v = value(x)

        def message() -> str:
            return f"{caller()} needs {self.name} to stay {self.type}, but it becomes {v.type}"

        if v.dtype != self.type.dtype:
            raise DTypeError(message(), "convert one of the two with astype")
        require_same_shape(
            self.type.shape, v.shape, lambda: ShapeError(message(), "give both one shape")
        )
        return v

    def tracer(self, v: Value) -> Tracer:
        return table.mutable(v, self.weak)


class _Carry:
    """The values that a loop passes from one iteration to the next."""

    _slots: list[_Slot]

    def __init__(self, init: Any, step: Callable[[Any], Any]) -> None:
        self._lay_out(init)
        if any(x.type.dtype in dtypes.HALF for x in self._slots) and has_unwritten_zeros(init):
            with self._trial(step) as after:  # An optimizer's state may gain its remainder.
                model = trees.map_leaves(lambda x: Value(value(x).type, None), after)
            init = with_zeros(init, model, lambda x: Tracer(ops.zeros_like(x)))
            self._lay_out(init)
        while any(slot.weak for slot in self._slots):
            slots, self._slots = self._slots, self._after_trial(step)
            if slots == self._slots:
                break
        self.start = self.values(init)

    def _lay_out(self, init: Any) -> None:
        self._init = init
        leaves, self._structure = _flatten(init)
        self._slots = list(map(_Slot.of, trees.leaf_names(self._structure, "carry"), leaves))

    @contextlib.contextmanager
    def _trial(self, step: Callable[[Any], Any]) -> Iterator[Any]:
        """Traces an iteration and throws it away. The block sees the carry after it."""
        with Builder(builder.current()) as trial:
            yield step(self.tree([trial.param(x.type) for x in self._slots]))

    def _after_trial(self, step: Callable[[Any], Any]) -> list[_Slot]:
        """What becomes of Python's numbers."""
        with self._trial(step) as tree:
            after = self._leaves(tree)
            return [x.joined(_Slot.of("", y)) for x, y in zip(self._slots, after, strict=True)]

    def _leaves(self, tree: Any) -> list[Any]:
        tree = with_zeros(tree, self._init)
        return trees.leaves_like(self._structure, tree, f"the carry of {caller()}")

    def tree(self, values: Sequence[Value]) -> Any:
        return trees.unflatten(self._structure, map(_Slot.tracer, self._slots, values))

    def values(self, tree: Any) -> list[Value]:
        return list(map(_Slot.filled, self._slots, self._leaves(tree)))


@traceable
@calls_user
def while_loop(
    cond: Callable[[Any], Any],
    body: Callable[[Any], Any],
    init: Any,
    *,
    max_iterations: int | None = None,
) -> Any:
    """`while cond(carry): carry = body(carry)`, at most `max_iterations` times.

    Only a loop with `max_iterations` can be differentiated.
    """
    limit = -1 if max_iterations is None else as_int(max_iterations, "max_iterations")
    if max_iterations is not None and limit < 0:
        raise ShapeError(f"max_iterations is {limit}", "use 0 or more, or None")
    carry = _Carry(init, lambda tree: _traced(body, tree))
    results = ops.build_while(
        lambda *state: _predicate(call_once(cond, carry.tree(state))),
        lambda *state: carry.values(_traced(body, carry.tree(state))),
        carry.start,
        limit,
    )
    return carry.tree(results)


@traceable
@calls_user
def scan(
    fn: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    *,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Runs `carry, y = fn(carry, x)` along the first axis of `xs`. Gives `(carry, ys)`."""
    arrays, structure = flat_values(xs, "xs")
    if any(x.rank == 0 for x in arrays) or (not arrays and length is None):
        raise ShapeError(
            "scan has no axis to run along", "pass arrays with a first axis, or length"
        )
    count = arrays[0].shape[0] if length is None else as_size(length, "length")

    def complaint() -> ShapeError:
        shown = ", ".join(str(x.type) for x in arrays)
        return ShapeError(f"scan cannot take {count} steps over {shown}", "give all one first size")

    check_shape("scan", (count,))
    for x in arrays:
        require_equal(count, x.shape[0], complaint)

    def step(tree: Any, rows: Sequence[Value]) -> Any:
        row = trees.unflatten(structure, (table.mutable(x, lent="a row of xs") for x in rows))
        result = _traced(fn, tree, row)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TraceError("scan's function must return a pair", "return carry, y; y may be None")
        return result

    row_types = [x.type.with_shape(x.shape[1:]) for x in arrays]
    carry = _Carry(init, lambda tree: step(tree, [ops.splat(0, type) for type in row_types])[0])
    outputs: trees.Structure = None

    def body(*values: Value) -> list[Value]:
        nonlocal outputs
        state, rows = ops.split(values, len(carry.start))
        tree, y = step(carry.tree(state), rows)
        ys, outputs = flat_values(y, "y")
        return [*carry.values(tree), *ys]

    results = ops.build_scan(body, carry.start, arrays, count, bool(reverse))
    state, stacks = ops.split(results, len(carry.start))
    return carry.tree(state), tracers_in(outputs, stacks)


@traceable
@calls_user
def cond(
    pred: ArrayLike, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """`if_true(*operands)` or `if_false(*operands)`. Only the one chosen runs, and can fail."""
    chosen = _predicate(pred)
    yes = _Branch(if_true, operands, None)
    no = _Branch(if_false, operands, yes)
    if len(no.slots) > len(yes.slots):  # An optimizer's state has gained its remainder.
        yes = _Branch(if_true, operands, no)
    slots = [a.joined(b) for a, b in zip(yes.slots, no.slots, strict=True)]
    results = ops.build_cond(chosen, lambda: yes.build(slots), lambda: no.build(slots))
    return trees.unflatten(yes.structure, map(_Slot.tracer, slots, results))


class _Branch:
    """Traced ahead of its region, whose result types depend on the other branch too."""

    slots: list[_Slot]

    def __init__(self, fn: Callable[..., Any], args: Sequence[Any], other: _Branch | None) -> None:
        with Builder(builder.current()) as inner:
            result = model = _traced(functools.partial(fn, *args) if callable(fn) else fn)
            if other:
                model = trees.unflatten(other.structure, [np.False_] * len(other.slots))
                result, model = with_zeros(result, model), with_zeros(model, result)
            self.structure: trees.Structure = _flatten(model)[1]
            leaves = trees.leaves_like(self.structure, result, "the result of cond")
            self.slots = list(map(_Slot.of, trees.leaf_names(self.structure, "result"), leaves))
            self._numbers = [x if type(x) in PYTHON_DTYPES else None for x in leaves]
            self._function = inner.finish([value(x) for x in leaves])
        self._captured = list(inner.captures)

    def build(self, slots: Sequence[_Slot]) -> list[Value]:
        tracers = map(_Slot.tracer, self.slots, builder.inline(self._function, self._captured))
        leaves = [x if n is None else n for x, n in zip(tracers, self._numbers, strict=True)]
        return list(map(_Slot.filled, slots, leaves))


@traceable
def stop_gradient(x: Any) -> Any:
    """The same values, through which no gradient passes. They may be nested."""
    return trees.map_leaves(lambda leaf: Tracer(ops.stop_gradient(value(leaf))), x)
