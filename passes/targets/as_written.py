"""Keeps a backend from contracting or regrouping float arithmetic (XLA in jaxlib 0.10 to 0.12).

XLA's simplifier and LLVM match an op together with the one that made its operand: `a * b + c`
becomes one multiply-add, `(a / b) / c` becomes `a / (b * c)`. Neither matches through
`select(x != x, nan, x)`, which changes no number. A barrier would not do: it is gone by the time
that ops are fused. Where LLVM could prove that x is no NaN, as of a converted integer, the test is
for the bits of one.

LLVM also narrows a float64 quotient or root of float32 operands, which a GPU then approximates.
"""

import enum
import functools
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, inline
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.ir.keys import to_bits


class Use(enum.Flag):
    """How a value is read, once a backend has simplified away the ops that only pass it on."""

    NONE = 0
    ADDED = enum.auto()
    SHIFTED = enum.auto()  # Added to what may be a constant.
    SUMMED = enum.auto()
    MULTIPLIED = enum.auto()
    SQUARED = enum.auto()
    DIVIDED = enum.auto()
    DIVISOR = enum.auto()
    INVERTED = enum.auto()  # By a root, a power or a logarithm.
    WIDENED = enum.auto()
    NARROWED = enum.auto()
    RECAST = enum.auto()  # To another float type.
    CONVOLVED = enum.auto()
    RESCALED = enum.auto()  # Or rectified: what a GPU's libraries offer to do to a product.


_ANY = ~Use.NONE
_ON_A_GPU = Use.NARROWED | Use.RECAST | Use.CONVOLVED | Use.RESCALED
_PASS_ON = {
    *(ops.neg, ops.abs_, ops.select, ops.minimum, ops.bitcast),
    *(ops.complex_, ops.real, ops.imag, ops.concat, ops.pad, ops.gather, ops.barrier),
}
_SHIFTED = Use.ADDED | Use.SHIFTED
_OF_A_PRODUCT = Use.ADDED | Use.SUMMED | Use.INVERTED
_OF_A_SCALING = _OF_A_PRODUCT | Use.MULTIPLIED | Use.DIVIDED
_OF_A_POWER = Use.DIVISOR | Use.INVERTED | Use.MULTIPLIED | Use.SQUARED
_OF_ANY_ARITHMETIC = ~(Use.WIDENED | Use.RECAST | Use.CONVOLVED | Use.RESCALED)


def keep_as_written(function: Function, inlined: bool = False, on_cpu: bool = False) -> Function:
    """With `inlined`, the function will stand among a stranger's arithmetic.

    With `on_cpu`, only XLA's CPU backend will compile it.
    """
    return _guard(function, None, _ANY if inlined else Use.NONE, on_cpu, hides_params=inlined)


def _guard(
    function: Function,
    parent: Builder | None,
    leaves: Use,
    on_cpu: bool,
    hides_params: bool = False,
) -> Function:
    """`leaves` is how the results may be read."""
    varying = _varying(function, params_vary=parent is None)
    uses = _uses(function, varying, leaves, on_cpu)
    possible = ~_ON_A_GPU if on_cpu else _ANY
    exposed = {
        op
        for op in function.ops
        if op.results and uses[op.results[0]] & _risks(op, varying) & possible
    }
    if not (exposed or hides_params or any(map(_is_rebuilt, function.ops))):
        return function

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if (kept := _beside_zero(op)) is not None:
            return [ops.select(ops.eq(operands[kept], 0), 0, operands[kept])]
        leaves = Use.NONE if op.kind is ops.reduce else _ANY
        entered = op.regions.items() if op.kind.has_open_regions else ()
        regions = {name: _guard(x, builder, leaves, on_cpu) for name, x in entered}
        types = [x.type for x in op.results]  # Known, and slow to infer again.
        copy = Op(op.kind, operands, {**op.attrs, **regions}, types, op.location, builder.scope)
        results = builder.insert(copy)
        return [opaque(results[0], op.results[0]), *results[1:]] if op in exposed else results

    def opaque(x: Value, old: Value) -> Value:
        if old in may_be_nan or x.dtype in dtypes.HALF:  # LLVM does not contract those.
            return ops.select(ops.is_nan(x), nan(x.type), x)
        bits = to_bits(x)
        return ops.select(ops.eq(bits | dtypes.limits(bits.dtype)[0], -1), nan(x.type), x)

    may_be_nan = _may_be_nan(function)
    nan = functools.cache(functools.partial(ops.splat, np.nan))
    with Builder(parent) as builder:
        args = builder.params_like(function)
        for i, x in enumerate(function.params if hides_params else ()):
            if x.dtype in dtypes.FLOAT and uses[x]:
                args[i] = opaque(ops.barrier(args[i]), x)
        return builder.finish(inline(function, args, build), function.name)


def _is_rebuilt(op: Op) -> bool:
    return op.kind.has_open_regions or _beside_zero(op) is not None


def _beside_zero(op: Op) -> int | None:
    """The position of x in `x + 0`, which XLA takes for x, though -0 + 0 is +0."""
    if op.kind not in (ops.add, ops.sub) or op.result.dtype not in dtypes.FLOAT:
        return None
    for kept in (0, 1) if op.kind is ops.add else (0,):
        other = ops.constant_value(op.operands[1 - kept])
        if other is not None and not other.any():
            return kept if np.all(np.signbit(other) == (op.kind is ops.sub)) else None
    return None


def _varying(function: Function, params_vary: bool) -> set[Value]:
    """The floats in which a backend cannot see a constant or a broadcast."""
    found = set(function.params if params_vary else ())
    for op in function.ops:
        keeps = op.kind.elementwise or op.kind in (ops.reshape, ops.transpose, ops.slice_)
        if op.kind is ops.select:
            varies = found.issuperset(op.operands[1:])
        else:
            varies = op.kind is ops.dot or (keeps and not found.isdisjoint(op.operands))
        if varies and op.result.dtype in dtypes.INEXACT:
            found.add(op.result)
    return found


def _may_be_nan(function: Function) -> set[Value]:
    """The floats that a NaN in memory would reach, so that no analysis rules one out."""
    found = {x for x in function.params if x.dtype in dtypes.FLOAT}
    for op in function.ops:
        passes_on = op.kind.elementwise or Trait.MOVES in op.kind.traits
        if op.kind in (ops.dot, ops.conv, ops.reduce, ops.kernel) or (
            passes_on and op.kind is not ops.select and not found.isdisjoint(op.operands)
        ):
            found.update(x for x in op.results if x.dtype in dtypes.FLOAT)
    return found


def _uses(function: Function, varying: set[Value], leaves: Use, on_cpu: bool) -> dict[Value, Use]:
    uses: dict[Value, Use] = defaultdict(lambda: Use.NONE)
    uses.update(dict.fromkeys(function.results, leaves))
    for op in reversed(function.ops):
        if on_cpu and _is_reduced_apart(op):
            continue
        for i, x in enumerate(op.operands):
            uses[x] |= _use(op, i, uses[op.results[0]] if op.results else Use.NONE, varying)
    return uses


def _is_reduced_apart(op: Op) -> bool:
    """Whether XLA's CPU backend splits this reduction, or hands it to a library.

    Both read rounded products, and a guard would make them write all of those out first.
    """
    if op.kind is not ops.reduce or len(op.results) > 1 or not op.operands[0].type.is_static:
        return False
    shape = op.operands[0].type.static_shape
    longest = max((shape[axis] for axis in op.axes), default=0)
    return longest > 32 or (longest >= 8 and math.prod(shape) >= 2**16)


def _use(op: Op, i: int, later: Use, varying: set[Value]) -> Use:
    """How an op reads operand i, if its own result is read as `later` says."""
    kind = op.kind
    if _transposed_dot(op):
        return Use.NONE
    if kind is ops.maximum:
        return later | Use.RESCALED
    if kind in _PASS_ON or Trait.MOVES in kind.traits:
        return _ANY if len(op.results) > 1 else later
    if kind is ops.convert:
        is_widened = op.result.dtype.itemsize > op.operands[0].dtype.itemsize
        use = later | (Use.WIDENED if is_widened else Use.NONE)
        if op.result.dtype in dtypes.INEXACT:
            use |= Use.RECAST if is_widened else Use.RECAST | Use.NARROWED
        return use
    if kind in (ops.dot, ops.conv):  # A thin one of float16 is widened, and made a reduction.
        use = Use.RECAST if op.result.dtype == dtypes.f16 else Use.NONE
        return use | Use.CONVOLVED if kind is ops.conv else use
    if kind is ops.reduce:  # Over one element, it goes.
        return later | Use.SUMMED
    if kind is ops.scatter:
        return later | (Use.SUMMED if op.attrs["combine"] == "add" else Use.NONE)
    if kind.has_open_regions:
        return _ANY
    if kind is ops.mul and op.operands[0] is op.operands[1]:
        return Use.SQUARED
    if kind in (ops.add, ops.sub, ops.mul, ops.div):
        other = op.operands[1 - i]
        if kind in (ops.add, ops.sub):
            use = Use.ADDED if other in varying else _SHIFTED
        else:
            use = Use.MULTIPLIED if kind is ops.mul else (Use.DIVIDED, Use.DIVISOR)[i]
            use |= Use.NONE if other in varying else Use.RESCALED
        known = ops.constant_value(other)
        may_go = known is not None and bool(np.all((known == 0) | (abs(known) == 1)))
        return use | later if may_go else use
    if kind is ops.multiply_add:
        return _SHIFTED if i == 2 else Use.MULTIPLIED
    if kind in (ops.log1p, ops.expm1):  # A backend spells these out with additions.
        return Use.ADDED
    return Use.INVERTED if kind in (ops.sqrt, ops.log, ops.pow_) else Use.NONE


def _risks(op: Op, varying: set[Value]) -> Use:
    """The uses with which a backend may merge this op."""
    kind = op.kind
    if op.results[0].dtype not in dtypes.FLOAT:
        return Use.NONE
    if product := _transposed_dot(op):
        return _risks(product, varying)
    has_constant = not varying.issuperset(op.operands)
    if kind is ops.mul:  # (x * 2) * 3 to x * 6, and sqrt(x * x) to |x|
        if any(map(_is_literal, op.operands)):
            return _OF_A_SCALING | Use.SQUARED
        return _OF_A_SCALING if has_constant else _OF_A_PRODUCT
    if kind is ops.div:  # By a power of two, it is a product.
        is_product = ops.constant_value(op.operands[1]) is not None
        return _OF_ANY_ARITHMETIC if is_product else Use.DIVIDED | Use.DIVISOR | Use.NARROWED
    if kind is ops.multiply_add:
        return Use.NONE if op.operands[2] in varying else Use.SHIFTED
    if kind in (ops.add, ops.sub):  # (x + 2) + 3 to x + 5
        return Use.SHIFTED if has_constant else Use.NONE
    if kind is ops.sqrt:  # x / sqrt(y) to x * rsqrt(y), and log(sqrt(x)) to log(x) / 2
        return _OF_A_POWER | Use.NARROWED
    if kind is ops.exp:  # exp(x) * exp(y) to exp(x + y), and log(exp(x)) to x
        return _OF_A_POWER
    if kind is ops.pow_:  # With a small constant exponent, it is a product or a quotient.
        return _OF_ANY_ARITHMETIC
    if kind is ops.convert:
        return _risks_of_conversion(op.operands[0], op.result)
    if kind in (ops.dot, ops.conv):  # One of float16 ends in a cast. cuBLAS's relu may lose NaN.
        use = Use.ADDED | Use.RESCALED
        return use | Use.RECAST if op.result.dtype == dtypes.f16 else use
    return Use.ADDED if _starts_from_its_addend(op) else Use.NONE


def _transposed_dot(op: Op) -> Op | None:
    """The dot that this op transposes. XLA makes one dot of the two, so the guard comes after."""
    return op.operands[0].made_by(ops.dot) if op.kind is ops.transpose else None


def _is_literal(x: Value) -> bool:
    while x.op and Trait.MOVES in x.op.kind.traits:
        x = x.op.operands[0]
    return x.made_by(ops.constant) is not None


def _risks_of_conversion(x: Value, y: Value) -> Use:
    """A cast cancels the rounding of the one before it. A product with a mask becomes a select."""
    if x.dtype in dtypes.INEXACT:
        if y.dtype.itemsize < x.dtype.itemsize:
            return Use.WIDENED | Use.RECAST
        return Use.RECAST if y.dtype.itemsize == x.dtype.itemsize else Use.NONE
    if x.dtype.itemsize == 1:  # cuDNN would get the bytes, which it takes only in some layouts.
        return Use.CONVOLVED | (
            Use.MULTIPLIED | Use.DIVIDED if x.dtype == dtypes.bool_ else Use.NONE
        )
    return Use.RECAST if x.dtype.itemsize >= y.dtype.itemsize else Use.NONE


def _starts_from_its_addend(op: Op) -> bool:
    """Whether this is a sum that XLA may start from what is added to it, or turn into a product."""
    if op.kind is ops.scatter:
        return op.attrs["combine"] == "add" and ops.constant_value(op.operands[0]) is not None
    return op.kind is ops.reduce
