"""The StableHLO for each primitive."""

from collections.abc import Sequence
from typing import Any

from jaxlib.mlir import ir as mlir
from jaxlib.mlir.dialects import stablehlo

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.ir.ops.layout import span, steps
from edgewise.ir.types import TensorType
from edgewise.lowering.stablehlo.emitter import Emitter, compare, i64_array, is_static, lowers

_DIRECT = {
    ops.neg: stablehlo.negate,
    ops.abs_: stablehlo.abs,
    ops.sign: stablehlo.sign,
    ops.add: stablehlo.add,
    ops.sub: stablehlo.subtract,
    ops.mul: stablehlo.multiply,
    ops.multiply_add: lambda a, b, c: stablehlo.add(stablehlo.multiply(a, b), c),
    ops.div: stablehlo.divide,
    ops.rem: stablehlo.remainder,
    ops.pow_: stablehlo.power,
    ops.floor: stablehlo.floor,
    ops.ceil: stablehlo.ceil,
    ops.round_: stablehlo.round_nearest_even,
    ops.sqrt: stablehlo.sqrt,
    ops.exp: stablehlo.exponential,
    ops.expm1: stablehlo.exponential_minus_one,
    ops.log: stablehlo.log,
    ops.log1p: stablehlo.log_plus_one,
    ops.sin: stablehlo.sine,
    ops.cos: stablehlo.cosine,
    ops.tanh: stablehlo.tanh,
    ops.atan2: stablehlo.atan2,
    ops.maximum: stablehlo.maximum,
    ops.minimum: stablehlo.minimum,
    ops.select: stablehlo.select,
    ops.not_: stablehlo.not_,
    ops.and_: stablehlo.and_,
    ops.or_: stablehlo.or_,
    ops.xor: stablehlo.xor,
    ops.shift_left: stablehlo.shift_left,
    ops.real: stablehlo.real,
    ops.imag: stablehlo.imag,
    ops.complex_: stablehlo.complex,
}


@lowers(*_DIRECT)
def _direct(emit: Emitter, op: Op, *operands: Any) -> Any:
    return _DIRECT[op.kind](*operands)


@lowers(ops.eq, ops.ne, ops.lt, ops.le, ops.gt, ops.ge)
def _compare(emit: Emitter, op: Op, a: Any, b: Any) -> Any:
    return compare(a, b, op.kind.name.upper(), op.operands[0].dtype)


@lowers(ops.shift_right)
def _shift_right(emit: Emitter, op: Op, a: Any, b: Any) -> Any:
    signed = op.result.dtype in dtypes.SIGNED
    return (stablehlo.shift_right_arithmetic if signed else stablehlo.shift_right_logical)(a, b)


@lowers(ops.convert)
def _convert(emit: Emitter, op: Op, x: Any) -> Any:
    source = op.operands[0]
    if source.dtype == dtypes.bf16 and source.op is not None:
        # XLA computes bfloat16 in float32, and may hand that on without rounding it.
        x = stablehlo.convert(emit.type(source.type.with_dtype(dtypes.f32)), x)
        x = stablehlo.reduce_precision(x, exponent_bits=8, mantissa_bits=7)
    type = emit.type(op.result.type)
    return x if x.type == type else stablehlo.convert(type, x)


@lowers(ops.bitcast)
def _bitcast(emit: Emitter, op: Op, x: Any) -> Any:
    return stablehlo.bitcast_convert(emit.type(op.result.type), x)


@lowers(ops.constant)
def _constant(emit: Emitter, op: Op) -> Any:
    value = emit.constant(op.attrs["value"])
    return (
        value if op.attrs["value"].ndim == op.result.rank else emit.broadcast(value, op.result.type)
    )


@lowers(ops.iota)
def _iota(emit: Emitter, op: Op) -> Any:
    type, axis = op.result.type, op.attrs["axis"]
    if type.is_static:
        return stablehlo.iota(emit.type(type), axis)
    return stablehlo.dynamic_iota(emit.type(type), emit.sizes(type.shape), axis)


@lowers(ops.dim)
def _dim(emit: Emitter, op: Op) -> Any:
    return emit.size(op.attrs["size"])


@lowers(ops.broadcast)
def _broadcast(emit: Emitter, op: Op, x: Any) -> Any:
    return emit.broadcast(x, op.result.type, op.attrs["axes"])


@lowers(ops.reshape)
def _reshape(emit: Emitter, op: Op, x: Any) -> Any:
    return emit.reshape(x, op.result.type)


@lowers(ops.transpose)
def _transpose(emit: Emitter, op: Op, x: Any) -> Any:
    return stablehlo.transpose(x, i64_array(op.attrs["axes"]))


@lowers(ops.reverse)
def _reverse(emit: Emitter, op: Op, x: Any) -> Any:
    return stablehlo.reverse(x, i64_array(op.attrs["axes"]))


@lowers(ops.slice_)
def _slice(emit: Emitter, op: Op, x: Any) -> Any:
    start, step = op.attrs["start"], steps(op.attrs["step"], op.result.rank)
    limit = [a + span(n, s) for a, n, s in zip(start, op.result.shape, step, strict=True)]
    if is_static(start, limit, op.operands[0].shape):
        return stablehlo.slice(x, i64_array(start), i64_array(limit), i64_array(step))
    bounds = map(emit.sizes, (start, limit, step))
    return stablehlo.real_dynamic_slice(emit.type(op.result.type), x, *bounds)


@lowers(ops.pad)
def _pad(emit: Emitter, op: Op, x: Any, filler: Any) -> Any:
    low, step = op.attrs["start"], steps(op.attrs["step"], op.result.rank)
    parts = zip(op.result.shape, low, op.operands[0].shape, step, strict=True)
    high = [whole - first - span(n, s) for whole, first, n, s in parts]
    padding = low, high, [s - 1 for s in step]
    if is_static(low, high):
        return stablehlo.pad(x, filler, *map(i64_array, padding))
    return stablehlo.dynamic_pad(emit.type(op.result.type), x, filler, *map(emit.sizes, padding))


@lowers(ops.concat)
def _concat(emit: Emitter, op: Op, *parts: Any) -> Any:
    return stablehlo.concatenate(parts, op.attrs["axis"])


@lowers(ops.barrier)
def _barrier(emit: Emitter, op: Op, *operands: Any) -> Any:
    return stablehlo.OptimizationBarrierOp(operands).results


@lowers(ops.dot)
def _dot(emit: Emitter, op: Op, a: Any, b: Any) -> Any:
    numbers = stablehlo.DotDimensionNumbers.get(
        *(list(op.attrs[name]) for name in ("left_batch", "right_batch", "left", "right"))
    )
    # Anything less lets a GPU round float32 operands to 10 bits.
    precision = mlir.ArrayAttr.get([stablehlo.PrecisionAttr.get("HIGHEST")] * 2)
    type = op.result.type
    wide = type.with_dtype(dtypes.widened(type.dtype))
    product = stablehlo.dot_general(emit.type(wide), a, b, numbers, precision_config=precision)
    return product if wide == type else stablehlo.convert(emit.type(type), product)


@lowers(ops.reduce)
def _reduce(emit: Emitter, op: Op, *operands: Any) -> Any:
    arrays, initial = ops.split(operands, len(op.results))
    arrays = emit.alike(op.operands[: len(arrays)], arrays, op.operands[0].shape)
    built = stablehlo.ReduceOp(emit.result_types(op), arrays, initial, i64_array(op.attrs["axes"]))
    with emit.block(built.body, op.attrs["combiner"].param_types) as scalars:
        stablehlo.return_(emit.inline(op.attrs["combiner"], scalars))
    return built.results


@lowers(ops.sort)
def _sort(emit: Emitter, op: Op, *operands: Any) -> Any:
    operands = tuple(map(emit.conform, operands, (x.type for x in op.results)))
    built = stablehlo.SortOp(
        emit.result_types(op), operands, dimension=op.attrs["axis"], is_stable=True
    )
    pairs = [x.type.with_shape(()) for x in op.operands for _ in range(2)]
    with emit.block(built.comparator, pairs) as scalars:
        stablehlo.return_([compare(scalars[0], scalars[1], "LT", op.operands[0].dtype)])
    return built.results


@lowers(ops.cond)
def _cond(emit: Emitter, op: Op, pred: Any, *operands: Any) -> Any:
    built = stablehlo.IfOp(emit.result_types(op), pred)
    for region, branch in zip(built.regions, op.regions.values(), strict=True):
        with emit.block(region, []):
            _return(emit, emit.inline(branch, operands), [x.type for x in op.results])
    return built.results


@lowers(ops.while_)
def _while(emit: Emitter, op: Op, *operands: Any) -> Any:
    state, fixed = ops.split(operands, len(op.results))
    built = stablehlo.WhileOp(emit.result_types(op), state)
    types = [result.type for result in op.results]
    with emit.block(built.cond, types) as carried:
        stablehlo.return_(emit.inline(op.attrs["test"], [*carried, *fixed]))
    with emit.block(built.body, types) as carried:
        _return(emit, emit.inline(op.attrs["body"], [*carried, *fixed]), types)
    return built.results


def _return(emit: Emitter, values: Sequence[Any], types: Sequence[TensorType]) -> None:
    stablehlo.return_(list(map(emit.conform, values, types)))
