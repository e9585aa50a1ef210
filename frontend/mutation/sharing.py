"""Decides which results of a call are views of its operands, as NumPy's would be."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from edgewise.frontend.core import trees
from edgewise.frontend.core.dispatch import Sharing
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.views import View, on_host
from edgewise.ir import builder, ops
from edgewise.ir.core import Op, Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.interpreter import evaluate

_OF_EACH = {"atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "ix_"}
_IF_IDLE = {"diff": 0, "matrix_power": 1}
"""The functions that return their operand itself, for this `n`."""
_VIEWS = {
    *_OF_EACH,
    *_IF_IDLE,
    *("index", "reshape", "ravel", "expand_dims", "squeeze", "real", "imag", "einsum"),
    *("transpose", "permute_dims", "matrix_transpose", "swapaxes", "moveaxis", "rollaxis"),
    *("flip", "fliplr", "flipud", "rot90", "diag", "diagonal", "broadcast_to", "view"),
    *("split", "array_split", "hsplit", "vsplit", "dsplit", "unstack", "sliding_window_view"),
}
"""The functions whose results, in NumPy, can be views of their first operand."""
if np.round(_integers := np.zeros(1, int)) is _integers:  # Before NumPy 2.4.
    _VIEWS.add("round")

_CREATING = {"zeros", "ones", "empty", "full", "eye", "identity", "copy", "where"}
_CREATING |= {f"{name}_like" for name in ("zeros", "ones", "empty", "full")}
_KEEPING_ORDER = {*_CREATING, "astype", "clip", "round", "outer"}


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
    if name not in _VIEWS:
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
