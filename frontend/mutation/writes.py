"""NumPy's ways of changing an array in place. Each computes the new elements, then stores them."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.numpy_protocol import parameters_of
from edgewise.frontend.core.operands import (
    caller,
    common_dtype,
    common_shape,
    is_weak,
    kind_rank,
    operand,
    value,
)
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation import buffers, views
from edgewise.frontend.mutation.memory import InMemory
from edgewise.frontend.numpy.creation import arange
from edgewise.frontend.numpy.cumulative import cumsum
from edgewise.frontend.numpy.indexing.analysis import known_range
from edgewise.frontend.numpy.indexing.reading import take, take_along_axis
from edgewise.frontend.numpy.indexing.subscripts import parse
from edgewise.frontend.numpy.indexing.updates import write
from edgewise.frontend.numpy.inspection import result_type
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.constraints import require_at_least, require_same_shape
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.errors import DTypeError, ShapeError, TraceError
from edgewise.ir.ops.rules import check_choice


def _target(x: Any) -> InMemory:
    if isinstance(x, np.ndarray):
        buffers.demand_traced(x)
    if not isinstance(x, InMemory):
        raise TraceError(
            f"{caller()} cannot write into this {type(x).__name__}",
            "use the result, or write into a copy made in this function",
        )
    return x


def _writer(fn: Callable[..., None]) -> Callable[..., None]:
    """`traceable`, for a function that changes its first argument, which needs a trace."""
    located = traceable(fn)

    @functools.wraps(fn)
    def function(*args: Any, **kwargs: Any) -> None:
        if context.builder is None:
            raise TraceError("a traced array is changed after its trace ended", "return it instead")
        located(*args, **kwargs)

    return function


@_writer
def _assignment(x: Any, index: Any, values: ArrayLike) -> None:
    target = _target(x)
    if views.is_part(values, target, index):
        return  # The last step of x[i] += y, which has been written through the view already.
    old = target._value
    subscript = parse(old.type, index)
    if not subscript.shape and isinstance(values, Tracer) and not values.ndim:
        _check_element(values, old.dtype)
    views.store(target, write(old, subscript, value(values, old.dtype)))


def _check_element(x: Tracer, dtype: dtypes.DType) -> None:
    """NumPy stores one element of a signed type as it would a Python number, which has to fit."""
    if dtype.kind != "i" or x.dtype.kind not in "iuf" or np.can_cast(x.dtype, dtype):
        return
    (low, high), known = dtypes.limits(dtype), known_range(x._value)
    if (x._weak and x.dtype.kind == "i") or (
        known and dims.at_least(known[0], low) and dims.at_least(high, known[1])
    ):
        return
    wide = value(x, dtypes.f64)
    fits = (ops.ceil(wide) >= float(low)) & (wide < float(high) + 1)
    message, hint = f"this number does not fit in {dtype}", "astype saturates a float"
    ops.check.many(fits, error="DTypeError", message=message, hint=hint, marked=True)


assign = _assignment


def check_cast(result: ArrayLike, dtype: dtypes.DType, casting: Any = "same_kind") -> None:
    x = operand(result)
    source = common_dtype([x])
    given, wanted = (dtypes.f16 if d == dtypes.bf16 else d for d in (source, dtype))
    if is_weak(x) and kind_rank(source) <= kind_rank(dtype):
        return
    check_choice(caller(), "casting", casting, ["no", "equiv", "safe", "same_kind", "unsafe"])
    if not np.can_cast(given, wanted, casting):
        raise DTypeError(
            f"{caller()} cannot store {source} in an array of {dtype}",
            "write x = x + y for x += y, or convert with astype",
        )


@_writer
def _update(x: Any, result: ArrayLike, where: ArrayLike, casting: str, broadcast: bool) -> None:
    target = _target(x)
    check_cast(result, target.dtype, casting)
    new = value(result, target.dtype, target.shape if broadcast else None)
    require_same_shape(
        new.shape,
        target.shape,
        lambda: ShapeError(f"cannot store {new.type} in {target._type}", "match its shape"),
    )
    if where is not True:
        new = ops.select(value(where, dtypes.bool_, target.shape), new, target._value)
    views.store(target, new)


def write_result(x: Any, result: Any, where: ArrayLike = True, casting: str = "same_kind") -> Any:
    _update(x, result, where, casting, True)
    return x


def call_ufunc(
    compute: Callable[..., Any],
    ufunc: Any,
    method: str,
    inputs: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    """A ufunc's call, with `out` or by `at`. `compute` answers one that changes nothing."""
    if method == "at":
        return _at(inputs[0], ufunc, *inputs[1:])
    options = dict(options)
    outs = options.pop("out", ())
    if all(out is None for out in outs):
        return compute(*inputs, **options)
    where = options.pop("where", True) if method == "__call__" else True
    casting = options.pop("casting", "same_kind" if method == "__call__" else "unsafe")
    if where is not True:
        inputs = [_gated(x, where, ufunc) for x in inputs]
    if method in ("reduce", "accumulate") and options.get("dtype") is None:
        options |= _accumulator(inputs[0], outs[0])
    results = compute(*inputs, **options)
    if len(outs) == 1:
        return write_result(outs[0], results, where, casting)
    pairs = zip(outs, results, strict=True)
    return tuple(y if out is None else write_result(out, y, where, casting) for out, y in pairs)


_IN_DOMAIN = {np.arcsin: 0, np.arccos: 0, np.arctanh: 0, np.arccosh: 2}
"""These have no finite slope at 1."""


def _gated(x: ArrayLike, mask: ArrayLike, ufunc: Any) -> Any:
    """An operand, with a harmless number where the mask is off: its own may give NaN."""
    if not isinstance(x, Tracer) or x._weak or x.dtype == dtypes.bool_:
        return x
    shape = common_shape([x, operand(mask)])
    harmless = value(_IN_DOMAIN.get(ufunc, 1), x.dtype, shape)
    return Tracer(ops.select(value(mask, dtypes.bool_, shape), value(x, shape=shape), harmless))


def _accumulator(x: ArrayLike, out: Any) -> dict[str, Any]:
    """NumPy accumulates in a type that holds both the operand and `out`."""
    wide = np.promote_types(np.result_type(getattr(x, "dtype", out.dtype)), out.dtype)
    return {"dtype": wide} if wide != getattr(x, "dtype", None) else {}


def call_function(
    compute: Callable[..., Any], function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Like `call_ufunc`, for NumPy's other functions."""
    if function in WRITERS:
        return WRITERS[function](*args, **kwargs)
    if function is np.where and len(args) == 1 and not kwargs:
        return np.nonzero(*args)
    _check_casting(function, args, kwargs)
    names, kwargs = _positional_names(function), dict(kwargs)
    if "out" in names[: len(args)]:
        place = names.index("out")
        args, kwargs = args[:place], kwargs | dict(zip(names[place:], args[place:], strict=False))
    if function is np.nan_to_num and not kwargs.pop("copy", args[1] if args[1:] else True):
        args, kwargs["out"] = (args[0], *[True] * len(args[1:2]), *args[2:]), args[0]
    if (out := kwargs.pop("out", None)) is None:
        return compute(args, kwargs)
    if "dtype" in names and "dtype" not in kwargs and "dtype" not in names[: len(args)]:
        kwargs |= _accumulator(args[0], out)
    if function is np.einsum and kwargs.get("dtype") is None:
        kwargs["dtype"] = result_type(out, *filter(_is_array, args))
    is_ufunc = function is np.clip
    _update(out, compute(args, kwargs), True, "same_kind", is_ufunc)
    return out


def _check_casting(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """NumPy's functions that join or contract arrays convert them to `dtype` only by a rule."""
    rule = kwargs.get("casting", _CASTING.get(function, "unsafe"))
    if function in _CASTING and kwargs.get("dtype") is not None:
        wanted = dtypes.as_dtype(kwargs["dtype"])
        for x in filter(_is_array, trees.outer_leaves(args)):
            if dtypes.bf16 not in (x.dtype, wanted) and not np.can_cast(x.dtype, wanted, rule):
                raise DTypeError(
                    f"numpy.{function.__name__} cannot convert {x.dtype} to {wanted}",
                    "convert it with astype",
                )


_CASTING: dict[Any, str] = {
    **dict.fromkeys([np.concatenate, np.stack, np.hstack, np.vstack], "same_kind"),
    np.einsum: "safe",
}


def _is_array(x: Any) -> bool:
    return isinstance(x, Array | np.ndarray)


def _positional_names(function: Any) -> list[str]:
    parameters = parameters_of(function).values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


_SCATTERS = {np.add: "add", np.minimum: "min", np.maximum: "max"}


@_writer
def _at(x: Any, ufunc: Any, index: Any, *values: ArrayLike) -> None:
    target = _target(x)
    old = target._value
    subscript = parse(old.type, index)
    wide = common_dtype([target, *map(operand, values)])
    # Wrapping an integer first changes no sum, but does change which of two is larger.
    wraps = ufunc in (np.minimum, np.maximum) and wide != old.dtype in dtypes.INTEGER
    exact = kind_rank(wide) == kind_rank(old.dtype) and not wraps
    if exact and (ufunc in _SCATTERS or (ufunc is np.subtract and old.dtype != dtypes.bool_)):
        updates = value(values[0], old.dtype)
        updates = -updates if ufunc is np.subtract else updates
        views.store(target, write(old, subscript, updates, _SCATTERS.get(ufunc, "add")))
        return

    def step(flat: Value, position: Value, *others: Value) -> list[Value]:
        element = ufunc(*map(Tracer, [ops.gather(flat, position, axes=(0,)), *others]))
        return [ops.scatter(flat, value(element, old.dtype), position, axes=(0,), unique=True)]

    columns = [value(_positions(target)[index])]
    columns += [value(y, wide, subscript.result_shape) for y in values]
    flat, *columns = (ops.reshaped(y, [y.type.size]) for y in (old, *columns))
    (flat,) = ops.build_scan(step, [flat], columns, columns[0].shape[0])
    views.store(target, ops.reshaped(flat, old.shape))


def _positions(x: Tracer) -> Tracer:
    return Tracer(ops.reshaped(ops.iota(axis=0, shape=(x.size,), dtype=dtypes.i64), x.shape))


def _cycled(values: ArrayLike, positions: Array) -> Any:
    """The values, repeated as often as it takes, at these positions."""
    flat = Tracer(value(values)).reshape(-1)
    require_at_least(
        flat.size, 1, lambda: ShapeError(f"{caller()} is given no values", "pass at least one")
    )
    if flat.size == 1:
        return values if np.ndim(values) == 0 else flat[0]
    return take(flat, positions, mode="wrap")


@_writer
def copyto(dst: Any, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    write_result(dst, src, where, casting)


@_writer
def putmask(a: Any, /, mask: ArrayLike, values: ArrayLike) -> None:
    target = _target(a)
    chosen = Tracer(value(mask, dtypes.bool_)).reshape(target.shape)
    write_result(target, _cycled(values, _positions(target)), chosen, "unsafe")


@_writer
def place(arr: Any, mask: ArrayLike, vals: ArrayLike) -> None:
    target = _target(arr)
    chosen = Tracer(value(mask, dtypes.bool_)).reshape(target.shape)
    ordinals = cumsum(chosen).reshape(target.shape) - 1
    write_result(target, _cycled(vals, ordinals), chosen, "unsafe")


@_writer
def put(a: Any, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    check_choice("put", "mode", mode, ["raise", "wrap", "clip"])
    target, index = _target(a), Tracer(value(ind)).reshape(-1)
    if mode != "raise":
        index = index % target.size if mode == "wrap" else index.clip(0, target.size - 1)
    Flat(target)[index] = _cycled(v, _positions(index))  # type: ignore[arg-type]


@_writer
def put_along_axis(arr: Any, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    target = _target(arr)
    Flat(target)[take_along_axis(_positions(target), indices, axis)] = values


@_writer
def fill_diagonal(a: Any, val: ArrayLike, wrap: bool = False) -> None:
    target = _target(a)
    if target.ndim < 2 or (target.ndim > 2 and len(set(target.shape)) > 1):
        raise ShapeError(f"{target._type} has no diagonal to fill", "pass a matrix or a cube")
    stride = sum(dims.product(target.shape[axis + 1 :]) for axis in range(target.ndim))
    count = (target.size + stride - 1) // stride if wrap else dims.minimum(*target.shape[:2])
    ordinals = arange(count)
    if target.ndim == 2 and not wrap and np.ndim(val) == 0:
        rows, columns = (ops.iota(axis=i, shape=target.shape, dtype=dtypes.i64) for i in (0, 1))
        write_result(target, val, Tracer(ops.eq(rows, columns)), "unsafe")
    else:
        Flat(target)[ordinals * stride] = _cycled(val, ordinals)


WRITERS = {getattr(np, f.__name__): f for f in (copyto, putmask, place, put, put_along_axis)}
WRITERS[np.fill_diagonal] = fill_diagonal


class Flat:
    """`x.flat`: the elements in C order, whatever their order in memory."""

    def __init__(self, x: Any) -> None:
        self._x = x

    def _copy(self) -> Any:
        return type(self._x)(ops.reshaped(self._x._value, [self._x.size]))

    def __len__(self) -> int:
        return len(self._copy())

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return self._copy()[index]

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        flat = self._copy()
        flat[index] = values
        self._x[...] = flat.reshape(self._x.shape)
