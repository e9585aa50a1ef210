"""Walks a function, and holds what the rule for each op needs: types, constants and sizes."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from jaxlib.mlir import ir as mlir
from jaxlib.mlir.dialects import stablehlo

from edgewise.ir import dims, dtypes
from edgewise.ir.calls import Call
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.dims import Dim, Shape
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import BackendError
from edgewise.ir.record import OpDef, registrar
from edgewise.ir.strides import Strides
from edgewise.ir.types import TensorType

Rule = Callable[..., Any]
"""`rule(emitter, op, *operands)` builds an op's MLIR value, or a list of them."""

RULES: dict[OpDef, Rule] = {}
lowers = registrar(RULES)


def element_type(dtype: DType) -> Any:
    if dtype in dtypes.COMPLEX:
        return mlir.ComplexType.get(element_type(dtypes.real_part(dtype)))
    if dtype in dtypes.UNSIGNED:
        return mlir.IntegerType.get_unsigned(8 * dtype.itemsize)
    return mlir.Type.parse("i1" if dtype == dtypes.bool_ else dtypes.SHORT_NAMES[dtype])


def i64_array(numbers: Sequence[Dim]) -> Any:
    return mlir.DenseI64ArrayAttr.get([int(number) for number in numbers])


def is_static(*groups: Sequence[Dim]) -> bool:
    return all(isinstance(dim, int) for group in groups for dim in group)


class Emitter:
    def __init__(self, use_kernel: Callable[[Any], object] = id) -> None:
        self.use_kernel = use_kernel
        self.lent: dict[Any, Strides] = {}
        """The values that are only an array's address, with that array's strides."""
        self._types: dict[TensorType, Any] = {}
        self._sizes: dict[str, Any] = {}
        self._computed: ChainMap[Dim | Shape, Any] = ChainMap()
        """The sizes and shapes built so far, in this block and those around it."""

    def type(self, type: TensorType) -> Any:
        if type not in self._types:
            unknown = mlir.ShapedType.get_dynamic_size()
            shape = [dim if isinstance(dim, int) else unknown for dim in type.shape]
            self._types[type] = mlir.RankedTensorType.get(shape, element_type(type.dtype))
        return self._types[type]

    def result_types(self, op: Op) -> list[Any]:
        return [self.type(result.type) for result in op.results]

    def constant(self, value: Any, dtype: DType | None = None) -> Any:
        array = np.array(value, dtype, order="C", copy=None)
        type = self.type(TensorType(array.shape, array.dtype))
        if array.dtype == dtypes.bool_:
            bytes_ = self.constant(array.astype(np.int8))
            return stablehlo.convert(type, bytes_)
        raw = array.reshape(-1).view(np.uint8)
        return stablehlo.constant(mlir.DenseElementsAttr.get(raw, type=type))

    def bind_sizes(self, function: Function, args: Sequence[Any]) -> None:
        """Reads each named size from the first argument that has it."""
        for param, arg in zip(function.params, args, strict=True):
            for axis, dim in enumerate(param.shape):
                if (name := dims.name_of(dim)) and name not in self._sizes:
                    size = stablehlo.get_dimension_size(arg, axis)
                    wide = self.type(TensorType((), dtypes.i64))
                    self._sizes[name] = stablehlo.convert(wide, size)

    def size(self, dim: Dim) -> Any:
        """A dimension as a scalar."""

        def leaf(x: int | str) -> _Size:
            return _Size(self, self._sizes[x] if isinstance(x, str) else x)

        def floor_divide(a: _Size, b: _Size) -> _Size:
            zero, one = leaf(0).value, leaf(1).value
            by_zero = compare(b.value, zero, "EQ")
            divisor = stablehlo.select(by_zero, one, b.value)
            remainder = stablehlo.remainder(a.value, divisor)
            remainder = stablehlo.remainder(stablehlo.add(remainder, divisor), divisor)
            quotient = stablehlo.divide(stablehlo.subtract(a.value, remainder), divisor)
            return _Size(self, stablehlo.select(by_zero, zero, quotient))

        def least(a: _Size, b: _Size) -> _Size:
            return _Size(self, stablehlo.minimum(a.value, b.value))

        if dim not in self._computed:
            self._computed[dim] = dims.fold(dim, leaf, floor_divide, least).value
        return self._computed[dim]

    def sizes(self, shape: Sequence[Dim]) -> Any:
        """Several dimensions as a vector."""
        if is_static(shape):
            return self.constant(list(shape), dtypes.i64)
        shape = tuple(shape)
        if shape not in self._computed:
            self._computed[shape] = (
                stablehlo.concatenate([self.sizes([dim]) for dim in shape], 0)
                if len(shape) > 1
                else stablehlo.reshape(self.type(TensorType((1,), dtypes.i64)), self.size(*shape))
            )
        return self._computed[shape]

    def conform(self, x: Any, type: TensorType) -> Any:
        """x with exactly this type's shape.

        A constraint such as n == 3 lets f32[n] stand for f32[3], which MLIR tells apart.
        """
        if x.type.shape == self.type(type).shape or x in self.lent:
            return x
        return self._dynamic_broadcast(x, type, range(type.rank))

    def broadcast(self, x: Any, type: TensorType, axes: Sequence[int] = ()) -> Any:
        if type.is_static and x.type.has_static_shape:
            return stablehlo.broadcast_in_dim(self.type(type), x, i64_array(axes))
        return self._dynamic_broadcast(x, type, axes)

    def _dynamic_broadcast(self, x: Any, type: TensorType, axes: Sequence[int]) -> Any:
        return stablehlo.dynamic_broadcast_in_dim(
            self.type(type),
            x,
            self.sizes(type.shape),
            i64_array(axes),
            known_nonexpanding_dimensions=i64_array(range(len(axes))),
        )

    def reshape(self, x: Any, type: TensorType) -> Any:
        if type.is_static and x.type.has_static_shape:
            return stablehlo.reshape(self.type(type), x)
        return stablehlo.dynamic_reshape(self.type(type), x, self.sizes(type.shape))

    def inline(self, function: Function, args: Sequence[Any]) -> list[Any]:
        values = {
            param: self.conform(arg, param.type)
            for param, arg in zip(function.params, args, strict=True)
        }
        for op in function.ops:
            if op.kind not in RULES:
                message = f"{op.kind.name} has no StableHLO form"
                raise BackendError(message, "run the decompose pass first", op.location)
            with _location(op):
                operands = [values[x] for x in op.operands]
                if op.kind.elementwise:
                    operands = self.alike(op.operands, operands, op.result.shape)
                built = RULES[op.kind](self, op, *operands)
                results = [built] if isinstance(built, mlir.Value) else built
                for result, value in zip(op.results, results, strict=True):
                    values[result] = self.conform(value, result.type)
        return [values[result] for result in function.results]

    def alike(self, originals: Sequence[Value], built: Sequence[Any], shape: Shape) -> list[Any]:
        """Values that must have one shape, all conformed to it."""
        pairs = zip(originals, built, strict=True)
        return [self.conform(x, original.type.with_shape(shape)) for original, x in pairs]

    @contextmanager
    def block(self, region: Any, types: Sequence[TensorType]) -> Iterator[list[Any]]:
        """Builds inside a new block of `region`, and gives that block's arguments."""
        block = region.blocks.append(*map(self.type, types))
        self._computed = self._computed.new_child()
        with mlir.InsertionPoint(block):
            yield list(block.arguments)
        self._computed = self._computed.parents


def compare(a: Any, b: Any, direction: str, dtype: DType = dtypes.i64) -> Any:
    order = "FLOAT" if dtype in dtypes.INEXACT else "SIGNED" if dtype.kind == "i" else "UNSIGNED"
    return stablehlo.compare(
        a,
        b,
        stablehlo.ComparisonDirectionAttr.get(direction),
        compare_type=stablehlo.ComparisonTypeAttr.get(order),
    )


class _Size:
    """A scalar with the operators that `dims.fold` uses."""

    def __init__(self, emit: Emitter, size: Any) -> None:
        self._emit, self._size = emit, size

    @property
    def value(self) -> Any:
        is_number = isinstance(self._size, int)
        return self._emit.constant(self._size, dtypes.i64) if is_number else self._size

    def __add__(self, other: _Size) -> _Size:
        return _Size(self._emit, stablehlo.add(self.value, other.value))

    def __mul__(self, other: _Size) -> _Size:
        if isinstance(self._size, int) and self._size == 1:
            return other
        return _Size(self._emit, stablehlo.multiply(self.value, other.value))


def _location(op: Op) -> Any:
    if op.location is None:
        return mlir.Location.unknown()
    file = op.location.without_folder().file.encode(errors="replace").decode()
    line = mlir.Location.file(file, op.location.line % 2**31, op.location.column or 0)
    return mlir.Location.name(Call.of(op).name, line)
