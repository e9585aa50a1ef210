"""LLVM's code for our elementwise ops. All but the C library's give the interpreter's bits."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder
from edgewise.ir.core import Op, Value
from edgewise.ir.dtypes import DType, f32, i32, u16, u32
from edgewise.ir.formulas import Formula
from edgewise.ir.record import OpDef
from edgewise.ir.types import TensorType
from edgewise.lowering.native.builder import Code, Register, type_of


def _abs(x: Register) -> Register:
    return x.intrinsic("fabs") if x.is_float else (x < 0).select(-x, x)


def _sign(x: Register) -> Register:
    above = (x > 0).select(1, x)
    return above if x.dtype in dtypes.UNSIGNED else (x < 0).select(-1, above)


def _is_short_shift(count: Register) -> Register:
    return (count >= 0) & (count < 8 * count.dtype.itemsize)


def _shift_right(x: Register, count: Register) -> Register:
    shifted_out = x >> (8 * x.dtype.itemsize - 1) if x.is_signed else 0
    return _is_short_shift(count).select(x >> count, shifted_out)


def _divided(name: str, a: Register, b: Register) -> Register:
    """The processor would trap on a divisor of 0, and on the least integer over -1."""
    traps = b.equals(0)
    if a.is_signed:
        traps |= b.equals(-1) & a.equals(dtypes.limits(a.dtype)[0])
    divide = getattr(a.code.llvm, ("s" if a.is_signed else "u") + name)
    return b.equals(0).select(0, a.like(divide(a.value, traps.select(1, b).value)))


def _from_c(name: str, *operands: Register) -> Register:
    """Calls the C library for each lane."""
    code, dtype = operands[0].code, operands[0].dtype
    name += "f" * (dtype == f32)
    lanes = ([x.lane(n).value for x in operands] for n in range(operands[0].width))
    found = [Register(code, code.call(name, type_of(dtype), *lane), dtype) for lane in lanes]
    for attribute in ("readnone", "nounwind"):  # Nothing reads errno.
        code.function.module.globals[name].attributes.add(attribute)
    return code.vector(found)


_INSTRUCTIONS: dict[OpDef, Callable[..., Register]] = {
    ops.neg: operator.neg,
    ops.abs_: _abs,
    ops.sign: _sign,
    ops.add: operator.add,
    ops.sub: operator.sub,
    ops.mul: operator.mul,
    ops.multiply_add: lambda a, b, c: a * b + c,
    ops.div: lambda a, b: a / b if a.is_float else _divided("div", a, b),
    ops.rem: lambda a, b: _from_c("fmod", a, b) if a.is_float else _divided("rem", a, b),
    **{kind: functools.partial(_from_c, kind.name) for kind in ops.ELEMENTARY},
    ops.sqrt: lambda x: x.intrinsic("sqrt"),
    ops.floor: lambda x: x.intrinsic("floor"),
    ops.ceil: lambda x: x.intrinsic("ceil"),
    ops.round_: lambda x: x.intrinsic("rint"),
    ops.maximum: Register.max,
    ops.minimum: Register.min,
    ops.eq: Register.equals,
    ops.ne: Register.differs,
    ops.lt: operator.lt,
    ops.le: operator.le,
    ops.gt: operator.gt,
    ops.ge: operator.ge,
    ops.not_: operator.invert,
    ops.and_: operator.and_,
    ops.or_: operator.or_,
    ops.xor: operator.xor,
    ops.shift_left: lambda x, count: _is_short_shift(count).select(x << count, 0),
    ops.shift_right: _shift_right,
}

# Half precision is converted by integer arithmetic: where a processor has no instruction for it,
# LLVM would call a library that may not be there.
_REBIAS = (127 - 15) << 23
_HALF_AS_BITS = 0x3F000000
"""0.5, whose last place is float16's smallest step."""


def widened(x: Register) -> Register:
    if x.dtype not in dtypes.HALF:
        return x
    bits = x.bitcast(u16).cast(u32)
    if x.dtype == dtypes.bf16:
        return (bits << 16).bitcast(f32)
    size = bits & 0x7FFF
    normal = (size << 13) + _REBIAS
    small = ((size + _HALF_AS_BITS).bitcast(f32) - 0.5).bitcast(u32)
    wide = (size < 0x400).select(small, (size < 0x7C00).select(normal, normal + _REBIAS))
    return (wide | (bits ^ size) << 16).bitcast(f32)


def _without_low_bits(bits: Register, count: int) -> Register:
    """Rounded to the nearest, halves to even."""
    return (bits + ((bits >> count) & 1) + (2 ** (count - 1) - 1)) >> count


def converted(x: Register, dtype: DType) -> Register:
    if dtype not in dtypes.HALF:
        return x.cast(dtype)
    x = x.cast(f32)
    bits, is_nan = x.bitcast(u32), x.differs(x)
    if dtype == dtypes.bf16:
        narrow = is_nan.select(bits >> 16 | 0x40, _without_low_bits(bits, 16))
    else:
        size = bits & 0x7FFFFFFF
        normal = _without_low_bits(size - _REBIAS, 13).min(0x7C00)
        small = (size.bitcast(f32) + 0.5).bitcast(u32) - _HALF_AS_BITS
        narrow = (size.bitcast(i32) < _REBIAS + 2**23).select(small, normal)
        narrow = is_nan.select(0x7E00, narrow) | (bits ^ size) >> 16
    return narrow.cast(u16).bitcast(dtype)


def emit(op: Op, operands: Sequence[Register]) -> Register:
    first, dtype = operands[0], op.result.dtype
    if op.kind is ops.select:
        return first.select(*operands[1:])
    if op.kind is ops.bitcast:
        return first.bitcast(dtype)
    if op.kind.expansion_rule:
        return apply(op.kind.expansion_rule, *operands)
    wide = list(map(widened, operands))
    return converted(wide[0] if op.kind is ops.convert else _INSTRUCTIONS[op.kind](*wide), dtype)


def evaluate(
    code: Code, formula: Formula, given: Mapping[Value, Register], width: int
) -> list[Register]:
    """The leaves must be given. A constant that is not is compiled in."""
    values = {x: register.spread(width) for x, register in given.items()}
    for op in formula.steps:
        if op.operands:
            values[op.result] = emit(op, [values[x] for x in op.operands])
        elif op.result not in values:
            values[op.result] = code.constant(op.attrs["value"], op.result.dtype, width)
    return [values[x] for x in formula.roots]


def apply(build: Callable[..., Value], *operands: Register) -> Register:
    """What a function that builds elementwise IR makes of these registers."""
    with Builder() as builder:
        given = {builder.param(TensorType((), x.dtype)): x for x in operands}
        formula = Formula([build(*given)])
    return evaluate(operands[0].code, formula, given, operands[0].width)[0]
