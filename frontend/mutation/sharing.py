"""Decides which results of a call are views of its operands, as NumPy's would be."""

import functools
import inspect
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.declarations import Declared, Result, Via, declared
from edgewise.frontend.core.table import Arguments
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.memory import InMemory
from edgewise.frontend.mutation.tracer import MutableTracer, on_host
from edgewise.frontend.mutation.views import View, is_strided
from edgewise.ir import builder, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.interpreter import evaluate


def hand_out(fn: Callable[..., Any], arguments: Arguments, returned: Any) -> Any:
    """A call's results as new tracers, since it may have returned an operand, with their links."""
    leaves, structure = trees.flatten(returned)
    (args, kwargs), how = arguments, declared(fn)
    bound = with_defaults(fn, arguments) if how.view_of else {}

    def handed_out(position: int, leaf: Any) -> Any:
        if not isinstance(leaf, Tracer):
            return leaf
        x = MutableTracer(leaf._value, leaf._weak)
        if not (how.view_of and _link(how, Result(x, position, bound))):
            x._is_scalar &= not how.never_scalar
            x._contiguous |= how.keeps_order and all(map(_in_c_order, [*args, *kwargs.values()]))
        return x

    return trees.unflatten(structure, itertools.starmap(handed_out, enumerate(leaves)))


_signature = functools.cache(inspect.signature)


def with_defaults(fn: Callable[..., Any], arguments: Arguments) -> dict[str, Any]:
    """A call's arguments, as `Result` holds them."""
    bound = _signature(fn).bind(*arguments[0], **arguments[1])
    bound.apply_defaults()
    return bound.arguments


def _in_c_order(x: Any) -> bool:
    if isinstance(x, Tracer):
        return x._contiguous if isinstance(x, InMemory) else x.ndim < 2
    return not isinstance(x, np.ndarray) or x.flags.c_contiguous


def is_basic(index: Any, x: Array) -> bool:
    """Whether a subscript gives a view: it has no index array, and x is no single element."""

    def is_plain(item: Any) -> bool:
        if isinstance(item, Tracer):
            if item.dtype == bool:
                return False
            return item._is_scalar if isinstance(item, InMemory) else item.ndim == 0
        is_size = isinstance(item, int | np.integer | Symbolic) and not isinstance(item, bool)
        return is_size or item is None or item is Ellipsis or isinstance(item, slice)

    items = index if isinstance(index, tuple) else [index]
    return (x.ndim > 0 or any(item is Ellipsis for item in items)) and all(map(is_plain, items))


def _link(how: Declared, result: Result) -> bool:
    """Makes the result a view, if NumPy's is or may be one."""
    assert how.view_of is not None
    x, parent = result.array, how.view_of(result)
    index = result.argument(1) if how.via is Via.SUBSCRIPT else None
    is_array = isinstance(parent, InMemory) and not parent._is_scalar
    if not (is_array or isinstance(parent, np.ndarray)) or not how.when(result):
        return False
    if how.via is Via.SUBSCRIPT and not is_basic(index, x):
        return False
    parent = parent if is_array else on_host(parent)
    base = parent._value
    path = _path(base, x._held)
    if how.via in (Via.RESHAPE, Via.RAVEL):
        in_c_order = all(op.kind is ops.reshape for op in path or ())
        shares = _reshape_shares(how.via, parent, x) if in_c_order else None
        if shares is False:
            x._contiguous = True
            return False
        path = path if shares else None
    x._view, x._is_scalar = View(parent, base, path, index), False
    x._contiguous = path is not None and parent._contiguous and all(map(_keeps_order, path))
    return True


def _reshape_shares(via: Via, parent: InMemory, x: InMemory) -> bool | None:
    """Whether NumPy's reshape would be a view; None if that depends on what we do not know."""
    before, after = ([size for size in y.shape if size != 1] for y in (parent, x))
    if parent._contiguous or (via is Via.RESHAPE and (before == after or len(before) == 1)):
        return True
    if (model := _model(parent)) is None or not x._type.is_static:
        return None
    if via is Via.RAVEL:
        return model.flags.c_contiguous
    try:
        np.reshape(model, x.shape, copy=False)
    except ValueError:
        return False
    return True


def _model(x: InMemory) -> np.ndarray | None:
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
        if not is_strided(op):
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
