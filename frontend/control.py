"""Loops and branches on traced values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from edgewise.frontend import trees
from edgewise.frontend.array import ArrayLike
from edgewise.frontend.dispatch import traceable
from edgewise.frontend.operands import (
    as_int,
    as_size,
    caller,
    common_dtype,
    dtype_of,
    is_weak,
    operand,
    value,
)
from edgewise.frontend.tracer import Tracer
from edgewise.frontend.tracing import Parameter, call_user, flat_values, trace_flat, tracers_in
from edgewise.ir import builder, dtypes, ops
from edgewise.ir.constraints import require_equal, require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.errors import DTypeError, ShapeError, TraceError
from edgewise.ir.types import TensorType


def _predicate(pred: ArrayLike) -> Value:
    v = value(pred, dtypes.bool_)
    if v.type.size != 1:
        raise ShapeError(
            f"{caller()} needs one truth value, but has {v.type}",
            "reduce it with any or all, or use where",
        )
    return ops.reshaped(v, ())


def _matching(name: str, new: Any, old: Value) -> Value:
    new = operand(new)
    result = value(
        new, old.dtype if common_dtype([new, Tracer(old)]) == old.dtype and is_weak(new) else None
    )
    message = f"{caller()} needs {name} to stay {old.type}, but it becomes {result.type}"
    if result.dtype != old.dtype:
        raise DTypeError(message, "convert one of the two with astype")
    require_same_shape(
        old.shape,
        result.shape,
        lambda: ShapeError(
            f"{caller()} needs {name} to stay {old.type}, but it becomes {result.type}",
            "give both one shape",
        ),
    )
    return result


class _Carry:
    """The values that a loop passes from turn to turn."""

    def __init__(self, init: Any, step: Callable[[Any], Any]) -> None:
        leaves, self.structure = trees.flatten(
            init, is_static=lambda x: x is None or isinstance(x, str)
        )
        self._names = trees.leaf_names(self.structure, "carry")
        operands = [operand(leaf) for leaf in leaves]
        settled: list[Any] = [None] * len(operands)
        if any(map(is_weak, operands)):
            # A Python number takes the type that the first turn gives it, as in a Python loop.
            def first_turn(*tracers: Tracer) -> None:
                after = self._leaves(step(trees.unflatten(self.structure, tracers)))
                for i, (old, new) in enumerate(zip(operands, after, strict=True)):
                    settled[i] = common_dtype([old, operand(new)]) if is_weak(old) else None

            parameters = [Parameter("", value(x).type, is_weak(x)) for x in operands]
            trace_flat(first_turn, parameters, nested=True)
        self.start = list(map(value, operands, settled))

    def _leaves(self, tree: Any) -> list[Any]:
        return trees.leaves_like(self.structure, tree, f"the carry of {caller()}")

    def tree(self, values: Sequence[Value]) -> Any:
        return tracers_in(self.structure, values)

    def values(self, tree: Any) -> list[Value]:
        return list(map(_matching, self._names, self._leaves(tree), self.start))


@traceable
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
    carry = _Carry(init, lambda tree: call_user(body, tree))
    results = ops.build_while(
        lambda *state: _predicate(call_user(cond, carry.tree(state))),
        lambda *state: carry.values(call_user(body, carry.tree(state))),
        carry.start,
        limit,
    )
    return carry.tree(results)


@traceable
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
    turns = arrays[0].shape[0] if length is None else as_size(length, "length")

    def complaint() -> ShapeError:
        shown = ", ".join(str(x.type) for x in arrays)
        return ShapeError(f"scan cannot take {turns} turns over {shown}", "give all one first size")

    for x in arrays:
        require_equal(turns, x.shape[0], complaint)

    def step(tree: Any, rows: Sequence[Value]) -> Any:
        result = call_user(fn, tree, tracers_in(structure, rows))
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

    results = ops.build_scan(body, carry.start, arrays, turns, bool(reverse))
    state, stacks = ops.split(results, len(carry.start))
    return carry.tree(state), tracers_in(outputs, stacks)


@traceable
def cond(
    pred: ArrayLike, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """`if_true(*operands)` or `if_false(*operands)`. Only the one chosen runs, and can fail."""
    structure: list[trees.Structure] = []
    seen: list[list[Any]] = []

    def branch(fn: Callable[..., Any]) -> Any:
        def leaves() -> list[Any]:
            result = call_user(fn, *operands)
            if not structure:
                structure.append(
                    trees.flatten(result, is_static=lambda x: x is None or isinstance(x, str))[1]
                )
            seen.append(
                [operand(x) for x in trees.leaves_like(structure[0], result, "the result of cond")]
            )
            return seen[-1]

        return trace_flat(lambda: [Tracer(value(x)) for x in leaves()], [], nested=True)

    chosen, branches = _predicate(pred), [branch(if_true), branch(if_false)]
    # A Python number in one branch takes the type that the other gives.
    targets = [
        common_dtype(pair) if any(map(is_weak, pair)) else dtype_of(pair[0])
        for pair in zip(*seen, strict=True)
    ]
    shapes = [x.shape for x in branches[0].function.results]

    def built(side: int) -> list[Value]:
        values = builder.inline(branches[side].function, branches[side].captured)
        names = trees.leaf_names(structure[0], "result")
        weak = map(Tracer, values, map(is_weak, seen[side]))
        likes = (
            Value(TensorType(shape, dtype), None)
            for shape, dtype in zip(shapes, targets, strict=True)
        )
        return list(map(_matching, names, weak, likes))

    return tracers_in(structure[0], ops.build_cond(chosen, lambda: built(0), lambda: built(1)))


@traceable
def stop_gradient(x: Any) -> Any:
    """The same values, through which no gradient passes. They may be nested."""
    return trees.map_leaves(lambda leaf: Tracer(ops.stop_gradient(value(leaf))), x)
