"""The items that a rolled loop has appended to a list: rows of an array, built when read."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.operands import PYTHON_DTYPES, value
from edgewise.frontend.core.scalars import python_number
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.mutation.views import View
from edgewise.ir import builder, ops
from edgewise.ir.core import Op, Value


class Row(View):
    def __init__(self, parent: MutableTracer, index: int, unread: Value) -> None:
        self.parent, self.index = parent, index
        self._agree_with(unread)

    @cached_property
    def path(self) -> Sequence[Op]:  # type: ignore[override]
        shape = self.parent.shape[1:]
        part = {"start": (self.index, *[0] * len(shape)), "step": (), "shape": (1, *shape)}
        steps: list[Any] = [(ops.slice_, part), (ops.reshape, {"shape": shape})]
        typed = self.base.type.with_shape
        return [Op(kind, [self.base], x, [typed(x["shape"])], None, None) for kind, x in steps]


def rows_of(stack: MutableTracer, weak: bool, are_arrays: bool) -> list[MutableTracer]:
    unread = Value(stack._type.with_shape(stack.shape[1:]), builder.current().scope)
    rows = [MutableTracer(unread, weak) for _ in range(len(stack))]
    for i, x in enumerate(rows):
        x._view, x._is_scalar = Row(stack, i, unread), not (are_arrays or unread.rank)
    return rows


def _row(x: Any) -> Row | None:
    view = getattr(x, "_view", None) if type(x) is MutableTracer else None
    return view if type(view) is Row else None


def _runs(items: Sequence[Any]) -> list[Any]:
    """The items, with [array, start, stop] for neighbouring rows of one array."""
    runs: list[Any] = []
    for x, row in zip(items, map(_row, items), strict=True):
        last = runs[-1] if runs and type(runs[-1]) is list else None
        if row and last and last[0] is row.parent and last[2] == row.index:
            last[2] += 1
        else:
            runs.append([row.parent, row.index, row.index + 1] if row else (x,))
    return runs


def stacked(items: Any) -> Callable[[], MutableTracer] | None:
    """What builds `np.array(items)` without a look at each row, if the list ends in such rows."""
    if type(items) not in (list, tuple) or len(items) < 2:
        return None
    if type(items[-1]) in (list, tuple) and any(_has_rows(x) for x in items[-2:]):
        if {(type(x) in (list, tuple) and len(x)) for x in items} != {len(items[-1])}:
            return None
        columns = [stacked(list(x)) for x in zip(*items, strict=True)]
        if all(columns):
            return lambda: np.stack([column() for column in columns if column], 1)  # type: ignore[return-value]
    if not any(map(_row, items[-2:] + items[:2])):
        return None
    runs = _runs(items)
    shapes = {np.shape(x[0])[type(x) is list :] for x in runs}
    return (lambda: _joined(runs)) if len(shapes) == 1 else None


def alike(items: Any) -> Callable[[], MutableTracer] | None:
    """`stacked`, if each item would act the same as a row of that array."""
    if not (build := stacked(items)) or type(items[-1]) is not MutableTracer:
        return None
    found = {PYTHON_DTYPES.get(type(x), getattr(x, "dtype", None)) for x in items}
    return build if len(found) == 1 and not any(x is None for x in found) else None


def are_numbers(items: Sequence[Any]) -> bool:
    """Whether all are Python's."""
    return all(type(x) in PYTHON_DTYPES or getattr(x, "_weak", False) for x in items)


def row_at(items: Sequence[Any], index: Tracer) -> Any:
    """For items that are `alike`."""
    build: Any = stacked(items)
    stack = build()
    stack._lent = "the item of a list that a traced index picks"
    return python_number(stack[index]) if are_numbers(items) else stack[index]


def _has_rows(x: Any) -> bool:
    return any(map(_has_rows, x)) if type(x) in (list, tuple) else _row(x) is not None


def _joined(runs: list[Any]) -> Any:
    with on_behalf_of("stack"):
        parts: list[Any] = [
            x[0][x[1] : x[2]] if type(x) is list else Tracer(value(x[0]))[None] for x in runs
        ]
        return MutableTracer(value(np.concatenate(parts) if len(parts) > 1 else parts[0]))


JOINING = (np.stack, np.concatenate, np.vstack, np.hstack, np.column_stack)


def joining(fn: Any, stack: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`fn(list(stack), ...)` for one of `JOINING`. None for a case that has no short way."""
    axis = args[0] if args else kwargs.get("axis", 0)
    if len(args) > 1 or kwargs.keys() - {"axis"} or type(axis) is not int:
        return None
    rank = stack.ndim - 1
    if fn is np.stack:
        return np.moveaxis(stack, 0, axis).copy()
    if (fn is np.vstack and rank == 1) or (fn is np.hstack and rank == 0):
        return stack
    if fn is np.column_stack and rank == 1:
        return stack.T.copy()
    axis = {np.concatenate: axis, np.vstack: 0, np.hstack: int(rank > 1)}.get(fn)
    if axis is None or not -rank <= axis < rank:
        return None
    moved = np.moveaxis(stack, 0, axis := axis % rank).copy()
    return moved.reshape(*moved.shape[:axis], -1, *moved.shape[axis + 2 :])
