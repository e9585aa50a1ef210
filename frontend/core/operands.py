"""From what users pass to IR values: NumPy 2's promotion and broadcasting, made explicit."""

import functools
import operator
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.host import host_array, parts_of
from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.sizes import broadcast_size, may_stretch
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import builder, dtypes, ops
from edgewise.ir.constraints import require_at_least, require_equal
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim, Shape, Symbolic
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import DTypeError, EdgewiseError, ShapeError
from edgewise.ir.example import stretches
from edgewise.ir.ops.rules import Axes, check_axes, pick
from edgewise.ir.types import TensorType

Operand: TypeAlias = Tracer | int | float | complex
Axis: TypeAlias = int | Sequence[int] | None

PYTHON_DTYPES = {bool: dtypes.bool_, int: dtypes.i64, float: dtypes.f64, complex: dtypes.c128}


def caller() -> str:
    """The function that the user called, for messages."""
    return (context.location and context.location.origin) or "this operation"


def operand(x: ArrayLike) -> Operand:
    """A tracer, except that a Python number waits until its partner's type is known."""
    if isinstance(x, Tracer) or type(x) in PYTHON_DTYPES:
        return x
    if isinstance(x, Symbolic):
        return x.as_number()
    if isinstance(x, list | tuple) and holds_arrays(x):
        rows = [operand(row) for row in x]
        try:
            return table.functions[np.stack](rows)
        except ShapeError as error:
            message = f"a list is ragged, or too deep: {error.message}"
            raise DTypeError(message, "give its rows equal lengths") from None
    return Tracer(_embed(x))


def holds_arrays(x: Any) -> bool:
    return any(isinstance(part, Array | Symbolic) for part in parts_of(x))


_embedded: weakref.WeakKeyDictionary[builder.Builder, dict[Any, Value]] = (
    weakref.WeakKeyDictionary()
)


def outermost() -> builder.Builder:
    """The builder of the traced function itself, around any loops and branches."""
    root = builder.current()
    while root.parent:
        root = root.parent
    return root


_swapped: weakref.WeakKeyDictionary[builder.Builder, set[DType]] = weakref.WeakKeyDictionary()


def swapped_types() -> set[DType]:
    """The types of the arrays that came into this trace in the other byte order."""
    return _swapped.setdefault(outermost(), set())


def _embed(data: Any) -> Value:
    """The data as a constant, which loops share and which later uses find again."""
    root = outermost()
    if isinstance(data, np.ndarray) and not data.dtype.isnative:
        swapped_types().add(dtypes.native(data.dtype))
    known = _embedded.setdefault(root, {})
    if (lent := watching.observer.lend(data)) is not None:
        if (key := ("lent", id(lent))) not in known:
            attrs = {"value": lent, "shape": lent.shape, "dtype": lent.dtype}
            (known[key],) = root.emit(ops.constant, [], attrs)
        return known[key]
    array = host_array(data, f"an operand of {caller()}")
    if array.ndim == 0:
        return ops.literal(array.copy())
    old = ops.constant_value(known[id(data)]) if id(data) in known else None
    if (
        old is None
        or (old.shape, old.dtype) != (array.shape, array.dtype)
        or old.tobytes() != array.tobytes()
    ):
        attrs = {"value": array.copy(), "shape": array.shape, "dtype": array.dtype}
        (known[id(data)],) = root.emit(ops.constant, [], attrs)
    return known[id(data)]


def is_embedded(x: Value) -> bool:
    """Whether later uses of the same data will find this constant."""
    return x.made_by(ops.constant) is not None and x in _embedded.get(outermost(), {}).values()


def dtype_of(x: Operand) -> DType:
    return x.dtype if isinstance(x, Array) else PYTHON_DTYPES[type(x)]


def shape_of(x: Operand) -> Shape:
    return x.shape if isinstance(x, Array) else ()


def is_weak(x: Operand) -> bool:
    return x._weak if isinstance(x, Array) else True


def kind_rank(dtype: DType) -> int:
    """0 for bool, 1 for integers, 2 for floats and 3 for complex numbers."""
    return (dtype != dtypes.bool_) + (dtype in dtypes.INEXACT) + (dtype in dtypes.COMPLEX)


@functools.cache
def promote_types(a: DType, b: DType) -> DType:
    """NumPy's rule, with bfloat16 beside float16."""
    if a == b or dtypes.bf16 not in (a, b):
        return np.promote_types(a, b)
    other = b if a == dtypes.bf16 else a
    return dtypes.bf16 if other.itemsize == 1 else np.promote_types(other, dtypes.f32)


def common_dtype(operands: Iterable[Operand]) -> DType:
    strong = weak = dtypes.bool_
    # Floats come first: int8 and uint16 would otherwise meet in int32, and push float32 to float64.
    for x in sorted(operands, key=lambda x: dtype_of(x) not in dtypes.INEXACT):
        if is_weak(x):
            weak = promote_types(weak, dtype_of(x))
        else:
            strong = promote_types(strong, dtype_of(x))
    if kind_rank(weak) <= kind_rank(strong):
        return strong
    return dtypes.complex_like(strong) if strong in dtypes.FLOAT else weak


def inexact(dtype: DType) -> DType:
    """The float type in which NumPy takes, say, the square root of this type."""
    return dtype if dtype in dtypes.INEXACT else promote_types(dtype, dtypes.f16)


def floating(dtype: DType) -> DType:
    """The type of a quotient or a mean: float64 for integers."""
    return dtype if dtype in dtypes.INEXACT else dtypes.f64


def converted(x: Value, dtype: DType) -> Value:
    if x.dtype in dtypes.COMPLEX and dtype not in dtypes.COMPLEX:
        return ops.ne(x, 0) if dtype == dtypes.bool_ else ops.cast(ops.real(x), dtype)
    return ops.cast(x, dtype)


def value(x: ArrayLike, dtype: DType | None = None, shape: Shape | None = None) -> Value:
    """`x` in the IR, converted and broadcast if a type and a shape are given."""
    x = operand(x)
    if dtype is None:
        dtype = dtypes.u64 if type(x) is int and x >= 2**63 else dtype_of(x)
    if isinstance(x, Tracer):
        if x._weak and x.dtype == dtypes.i64 != dtype and dtype in dtypes.INTEGER:
            _check_fits(x._value, dtype)
        result = converted(x._value, dtype)
        return result if shape is None else broadcast_value(result, shape)
    if dtype == dtypes.bool_:
        x = bool(x)
    elif type(x) is int:
        low, high = dtypes.limits(dtype) if dtype in dtypes.INTEGER else (-1e308, 1e308)
        if not low <= x <= high:
            raise DTypeError(*_does_not_fit(x if abs(x) < 2**128 else "given", dtype))
        x = x if dtype in dtypes.INTEGER else float(x)
    elif kind_rank(dtype_of(x)) > kind_rank(dtype):
        return value(Tracer(ops.literal(np.array(x))), dtype, shape)
    return ops.splat(x, TensorType(shape or (), dtype))


def _does_not_fit(number: object, dtype: DType) -> tuple[str, str]:
    return (
        f"the Python integer {number} does not fit in {dtype}",
        "convert the array to a wider type",
    )


def _check_fits(number: Value, dtype: DType) -> None:
    low, high = dtypes.limits(dtype)
    if size := number.made_by(ops.dim):

        def complaint() -> DTypeError:
            return DTypeError(*_does_not_fit(size.attrs["size"], dtype))

        require_at_least(size.attrs["size"], low, complaint)
        require_at_least(min(high, 2**63 - 1), size.attrs["size"], complaint)
        return
    message, hint = _does_not_fit("{0}", dtype)
    fits = (number >= low) & (number <= min(high, 2**63 - 1))
    ops.check.many(fits, number, error="DTypeError", message=message, hint=hint)


def broadcast_shape(*types: TensorType) -> Shape:
    """Unless a size `stretches`, it must be equal to the others."""

    def complaint() -> ShapeError:
        return ShapeError(
            f"{caller()} cannot broadcast {' with '.join(str(x) for x in types if x.rank)}",
            "counted from the last axis, sizes must be equal or 1",
        )

    shape: list[Dim] = [1] * max((x.rank for x in types), default=0)
    for x in types:
        for axis, size in enumerate(x.shape, len(shape) - x.rank):
            if stretches(shape[axis], size):
                shape[axis] = size
            elif stretches(size, shape[axis]):
                continue
            elif may_stretch(shape[axis], size) or may_stretch(size, shape[axis]):
                shape[axis] = broadcast_size(shape[axis], size, complaint)
            else:
                require_equal(shape[axis], size, complaint)
                shape[axis] = size if isinstance(size, int) else shape[axis]
    return tuple(shape)


def broadcast_value(x: Value, shape: Shape) -> Value:
    if x.shape == shape:
        return x

    given = x.type

    def complaint() -> ShapeError:
        return ShapeError(
            f"{caller()} cannot broadcast {given} to {given.with_shape(shape)}",
            "counted from the last axis, each size must be the target's or 1",
        )

    offset = len(shape) - x.rank
    if offset < 0:
        raise complaint()
    kept = [axis for axis, size in enumerate(x.shape) if not stretches(size, shape[offset + axis])]
    for axis in kept:
        size, wanted = x.shape[axis], shape[offset + axis]
        if may_stretch(size, wanted):  # An index past the end reads the last element.
            require_equal((size - wanted) * (size - 1), 0, complaint)
            at = ops.iota(axis=0, shape=(wanted,), dtype=dtypes.i64)
            x = ops.moved(ops.gather(x, at, axes=(axis,)), 0, axis)
        else:
            require_equal(size, wanted, complaint)
    x = ops.reshaped(x, pick(x.shape, kept))
    if x.rank == len(shape):
        return ops.broadcast(x, axes=tuple(kept), shape=shape)
    return ops.spread(x, shape, [offset + axis for axis in kept])


def common_shape(operands: Iterable[Operand]) -> Shape:
    return broadcast_shape(*(x._type for x in operands if isinstance(x, Tracer)))


def promoted(*xs: ArrayLike, to: Any = lambda dtype: dtype) -> list[Value]:
    """The operands in one shape and one type: their common type, passed through `to`."""
    operands = [operand(x) for x in xs]
    dtype, shape = to(common_dtype(operands)), common_shape(operands)
    if to is inexact and not any(map(is_weak, operands)):  # NumPy converts each, then promotes.
        dtype = functools.reduce(promote_types, (inexact(dtype_of(x)) for x in operands))
    return [value(x, dtype, shape) for x in operands]


def as_int(x: Any, name: str) -> int:
    try:
        if not isinstance(x, bool):
            return operator.index(x)
    except EdgewiseError:
        raise
    except TypeError:
        pass
    raise DTypeError(f"{caller()} needs an integer for {name}, but has {x!r}", "pass an int")


def as_size(x: Any, name: str = "a size") -> Dim:
    if isinstance(x, Tracer) and (size := table.size_of(x._value)) is not None:
        return size
    return Symbolic(x.terms) if isinstance(x, Symbolic) else as_int(x, name)


def as_items(x: Any) -> Sequence[Any]:
    """A sequence as it is, and anything else as a sequence of one."""
    watching.observer.read(x)
    many = isinstance(x, list | tuple | range) or (isinstance(x, np.ndarray) and x.ndim == 1)
    return x if many else [x]


def as_shape(shape: Any) -> Shape:
    return tuple(map(as_size, as_items(shape)))


def as_axis(x: Value, axis: Any) -> int:
    """One axis of x, counted from the front."""
    return check_axes(caller(), x.type, [as_int(axis, "axis")])[0]


def along_or_flat(x: ArrayLike, axis: int | None, dtype: DType | None = None) -> tuple[Value, int]:
    """x and the axis counted from the front. For None, x is flattened."""
    v = value(x, dtype)
    return (ops.reshaped(v, [v.type.size]), 0) if axis is None else (v, as_axis(v, axis))


def as_axes(x: Value, axis: Axis) -> Axes:
    """Checked axes of x, as the user wrote them. None means all."""
    axes = tuple(range(x.rank) if axis is None else (as_int(a, "axis") for a in as_items(axis)))
    check_axes(caller(), x.type, axes)
    return axes


def reduced(result: Value, x: Value, axes: Axes, keepdims: bool) -> Tracer:
    """The result of reducing x, with the axes back as size 1 if asked."""
    gone = {axis % x.rank for axis in axes}
    shape = [1 if axis in gone else size for axis, size in enumerate(x.shape)]
    return Tracer(ops.reshaped(result, shape) if keepdims else result)
