"""XLA's CPU backend and IREE take subnormal numbers for zero, and a divisor or a log shows it.

A value is *faint* if the program itself may make it subnormal: it is such a constant, or comes
from an `exp`. Where a faint value reaches an op that would magnify its loss, the ops between also
compute a *lifted* copy, which is the value times a power of two. That is exact, and in the normal
range where the value is not. It overflows sooner, and there the plain value serves.
"""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, current, inline
from edgewise.ir.calls import Call
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.ir.dtypes import DType
from edgewise.passes.softmax import holds_exp_of_zero

_FLUSHED = dtypes.FLOAT - {dtypes.f16}
_COMPARISONS = {ops.eq, ops.ne, ops.lt, ops.le, ops.gt, ops.ge}
_KEEP_ELEMENTS = {
    *(ops.neg, ops.abs_, ops.select, ops.relu, ops.gather, ops.concat, ops.pad),
    *(ops.stop_gradient, ops.with_slope),
}
_JOIN = {ops.add, ops.sub, ops.maximum, ops.minimum, ops.clip, ops.scatter}
_REDUCE = {ops.sum_, ops.cumsum, ops.running, ops.max_, ops.min_}

_MODERATE = 2.0**-16
"""Nothing subnormal shows beside a number of this size, or when divided by one."""
_MOST_SCANNED = 4096


class Stage(enum.IntEnum):
    """How far a faint value has come. The further, the fewer ops are worth a lifted copy."""

    CONSTANT = enum.auto()
    POWER = enum.auto()
    SUM = enum.auto()
    PRODUCT = enum.auto()  # Of matrices. A second one ends the chain.


class Faint(NamedTuple):
    stage: Stage
    origin: str
    """The function in which it arose. A library function looks after its own intermediates."""


def keep_underflow_gradual(function: Function, parent: Builder | None = None) -> Function:
    if not any(map(_is_source, function.walk())):
        return function
    lifted, magnifying = _chains(function)
    inner = (x for op in function.ops for region in op.regions.values() for x in region.walk())
    if not magnifying and not any(map(_is_source, inner)):
        return function
    copies: dict[Value, Value] = {}

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if op not in lifted and op not in magnifying:
            regions = {k: keep_underflow_gradual(x, builder) for k, x in op.regions.items()}
            return current().emit(op.kind, operands, {**op.attrs, **regions})
        value, copy = _with_copy(op, operands, [copies.get(x) for x in op.operands])
        if copy is not None:
            copies[op.result] = copy
        return [value]

    with Builder(parent) as builder:
        return builder.finish(inline(function, builder.params_like(function), build), function.name)


# Which ops


def _chains(function: Function) -> tuple[set[Op], set[Op]]:
    """The ops that need a lifted copy, and those that magnify a faint operand."""
    faint: dict[Value, Faint] = {}
    moderate: set[Value] = set()
    magnified: dict[Op, list[Value]] = {}
    for op in function.ops:
        if len(op.results) != 1 or op.kind.region_names:
            continue
        origin = Call.of(op).name.removesuffix(" gradient")
        if exposed := [
            x
            for i, x in enumerate(op.operands)
            if x in faint
            and (faint[x].origin != origin or faint[x].stage is Stage.CONSTANT)
            and _magnifies(op, i, faint[x].stage, moderate)
        ]:
            magnified[op] = exposed
        if op.result.dtype not in _FLUSHED:
            continue
        if _is_moderate(op, faint, moderate):
            moderate.add(op.result)
        elif op.kind is ops.exp:
            faint[op.result] = Faint(Stage.POWER, origin)
        elif _is_subnormal_constant(op):
            faint[op.result] = Faint(Stage.CONSTANT, origin)
        elif (found := _passed_on(op, faint)) is not None:
            faint[op.result] = found
    needed = {x for exposed in magnified.values() for x in exposed}
    for op in reversed(function.ops):
        if op.kind is not ops.exp and (op in magnified or not needed.isdisjoint(op.results)):
            needed.update(x for x in op.operands if x in faint)
    # With the copy at hand, a product may as well use it: its other factor can be 1 / sum.
    products = {op for op in function.ops if op.kind is ops.mul and needed & {*op.operands}}
    return {x.op for x in needed if x.op}, {*magnified, *products}


def _magnifies(op: Op, i: int, stage: Stage, moderate: set[Value]) -> bool:
    if op.kind is ops.div:
        return i == 1 or (stage <= Stage.POWER and op.operands[1] not in moderate)
    if op.kind is ops.convert:
        return stage is Stage.CONSTANT and op.result.dtype in (dtypes.f64, dtypes.bool_)
    if op.kind in _COMPARISONS or op.kind in (ops.mul, ops.sqrt, ops.sign):
        return stage is Stage.CONSTANT
    return op.kind is ops.log or (op.kind is ops.pow_ and i == 0 and stage is Stage.CONSTANT)


def _passed_on(op: Op, faint: dict[Value, Faint]) -> Faint | None:
    data = op.operands[:1] if op.kind in (ops.div, ops.with_slope) else op.operands
    if not (given := [faint[x] for x in data if x in faint]):
        return None
    found = min(given, key=lambda x: x.stage)
    if Trait.MOVES in op.kind.traits or op.kind in _KEEP_ELEMENTS:
        return found
    if op.kind is ops.convert:
        return found if dtypes.f64 not in (op.operands[0].dtype, op.result.dtype) else None
    if op.kind in (ops.mul, ops.div):
        return found._replace(stage=max(found.stage, Stage.POWER))
    if op.kind is ops.dot:
        return found._replace(stage=Stage.PRODUCT) if found.stage < Stage.PRODUCT else None
    if found.stage is Stage.CONSTANT and op.kind in _JOIN:  # It is there for when the rest is 0.
        return found
    floats = (x for x in op.operands if x.dtype in _FLUSHED)
    if op.attrs.get("combine") == "mul":
        return None
    if op.kind in _REDUCE or (op.kind in _JOIN and all(x in faint or _is_small(x) for x in floats)):
        return found._replace(stage=max(found.stage, Stage.SUM))
    return None


def _is_source(op: Op) -> bool:
    return op.kind is ops.exp or _is_subnormal_constant(op)


def _is_subnormal_constant(op: Op) -> bool:
    return op.kind is ops.constant and holds_subnormals(op.attrs["value"])


def holds_subnormals(numbers: np.ndarray) -> bool:
    """A large table is not searched: it is data."""
    if numbers.dtype not in _FLUSHED or numbers.size > _MOST_SCANNED:
        return False
    tiny = float(dtypes.finfo(numbers.dtype).tiny)
    return any(0 < abs(number) < tiny for number in numbers.ravel().tolist())


def _is_small(x: Value) -> bool:
    """Whether x is a number beside which a subnormal is not rounded away."""
    number, info = ops.splat_value(x), dtypes.finfo(x.dtype)
    return number is not None and abs(float(number)) < float(info.tiny) / float(info.eps)


def _is_moderate(op: Op, faint: dict[Value, Faint], moderate: set[Value]) -> bool:
    """Whether the result is known to be far from 0, as the divisor of a sigmoid or a softmax is."""
    if (number := ops.splat_value(op.result)) is not None:
        return abs(float(number)) >= _MODERATE
    if op.kind is ops.add:
        return all(x in moderate or x in faint for x in op.operands) and any(
            x in moderate for x in op.operands
        )
    if op.kind is ops.sum_:
        return holds_exp_of_zero(op)
    keeps_size = Trait.MOVES in op.kind.traits or op.kind in (ops.mul, ops.convert)
    return keeps_size and moderate.issuperset(op.operands)


# The lifted copies


def _lift(dtype: DType) -> float:
    """More than the type has digits, so that its least subnormal becomes normal."""
    return float(2 ** (8 * dtypes.widened(dtype).itemsize))


def _lifted(x: Value, copy: Value | None) -> Value:
    return x * _lift(x.dtype) if copy is None else copy


def _least_normal(copy: Value) -> float:
    return float(dtypes.finfo(copy.dtype).tiny) * _lift(copy.dtype)


def _is_subnormal(copy: Value) -> Value:
    return ops.abs_(copy) < _least_normal(copy)


def _rounded(copy: Value) -> Value:
    """To the few digits that a subnormal has, as NumPy's result is."""
    least, size = _least_normal(copy), ops.abs_(copy)
    size = (size + least) - least
    return ops.select(_is_subnormal(copy), ops.sign(copy) * size, copy)


def _settled(plain: Value, copy: Value) -> tuple[Value, Value]:
    """The value and its copy, from the copy unless that has overflowed on the way."""
    serves, lift = (ops.abs_(copy) < np.inf) | ops.is_nan(plain), _lift(copy.dtype)
    return ops.select(serves, copy * (1 / lift), plain), ops.select(serves, copy, plain * lift)


Copies = Sequence[Value | None]


def _with_copy(op: Op, operands: Sequence[Value], copies: Copies) -> tuple[Value, Value | None]:
    """The result, computed with the operands' lifted copies, and its own if it can have one."""
    kind, dtype = op.kind, op.result.dtype

    def again(*values: Value) -> Value:
        return kind(*values, **op.attrs)

    if kind is ops.constant:
        with np.errstate(all="ignore"):
            numbers = (op.attrs["value"].astype(np.float64) * _lift(dtype)).astype(dtype)
        return again(), kind(**{**op.attrs, "value": np.asarray(numbers)})
    if kind is ops.exp:
        return _exp(*operands)
    if kind is ops.div or kind in _COMPARISONS:
        a, b = _lifted_together(operands, copies)
        if kind is not ops.div:
            return again(a, b), None
        return a / b, _settled(a / b, _rounded(a * _lift(dtype) / b))[1]
    if kind in (ops.mul, ops.dot):
        copy = again(
            *(x if copy is None else copy for x, copy in zip(operands, copies, strict=True))
        )
        copy = copy if None in copies else copy * (1 / _lift(dtype))
        return _settled(again(*operands), _rounded(copy))
    if kind in (ops.log, ops.sqrt, ops.pow_, ops.sign) or (
        kind is ops.convert and dtype in (dtypes.f64, dtypes.bool_)
    ):
        return _magnified(op, operands, _lifted(operands[0], copies[0])), None
    pairs = zip(operands, copies, strict=True)
    copy = again(*(_lifted(x, copy) if x.dtype in _FLUSHED else x for x, copy in pairs))
    if kind is ops.convert:
        copy = _rounded(copy)
    if kind in _JOIN or kind in _REDUCE:
        return _settled(again(*operands), copy)
    return again(*operands), copy


def _exp(x: Value) -> tuple[Value, Value]:
    """One `exp` serves both, and where its result is normal it is the usual one."""
    lift, wide = _lift(x.dtype), dtypes.widened(x.dtype)
    is_low, shift = x < math.log(dtypes.finfo(x.dtype).tiny) + 1, math.log2(lift)
    x, dtype = ops.cast(x, wide), x.dtype
    power = ops.exp(ops.select(is_low, x + shift, x))
    scale = ops.select(is_low, lift * math.exp(-shift), ops.splat(lift, x.type))
    copy = _rounded(ops.cast(power * scale, dtype))
    return ops.select(is_low, copy * (1 / lift), ops.cast(power, dtype)), copy


def _lifted_together(operands: Sequence[Value], copies: Copies) -> list[Value]:
    """Both operands, lifted where one is subnormal. A quotient and an order stay the same."""
    first, *more = (_is_subnormal(copy) for copy in copies if copy is not None)
    either = first | more[0] if more else first
    return [ops.select(either, _lifted(x, c), x) for x, c in zip(operands, copies, strict=True)]


def _magnified(op: Op, operands: Sequence[Value], copy: Value) -> Value:
    """A function of the first operand, taken of the copy where that is subnormal, and corrected."""
    (x, *others), lift, is_subnormal = operands, _lift(copy.dtype), _is_subnormal(copy)
    x = ops.select(is_subnormal, copy, x)
    if op.kind is ops.convert or op.kind is ops.sign:
        y = op.kind(x, **op.attrs)
        is_scaled = op.kind is ops.convert and y.dtype == dtypes.f64
        return ops.select(is_subnormal, y * (1 / lift), y) if is_scaled else y
    x, *others = (ops.cast(each, dtypes.widened(x.dtype)) for each in (x, *others))
    y = op.kind(x, *others)
    if op.kind is ops.log:
        corrected = y - math.log(lift)
    elif op.kind is ops.sqrt:
        corrected = y * lift**-0.5
    else:  # Past these exponents, the power is 0 or infinite whatever it is multiplied by.
        corrected = y * ops.pow_(lift, -ops.clip(others[0], -2, 2))
    return ops.cast(ops.select(is_subnormal, corrected, y), op.result.dtype)
