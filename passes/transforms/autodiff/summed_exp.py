"""Has a quotient or a logarithm of summed exponentials differentiated in float64.

The cotangent of such a sum is 1 over the sum, which leaves the range of its type long before the
gradient does. The values stay those of the plain ops.
"""

from collections.abc import Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, copy_op, current, inline
from edgewise.ir.calls import Call, is_remat, open_calls
from edgewise.ir.core import Function, Op, Trait, Value
from edgewise.passes.rewriter import rebuild
from edgewise.passes.softmax import holds_exp_of_zero

_NARROW = dtypes.FLOAT - {dtypes.f64}
_SCALE = (ops.mul, ops.neg, ops.select, ops.gather, ops.concat, ops.convert)
_ADD_UP = (ops.sum_, ops.cumsum, ops.dot)


def widen_sums_of_exp(function: Function) -> Function:
    if not any(op.kind is ops.exp for op in function.walk()):
        return function
    while crossed := _crossed_remats(function):
        function = _without_remats(function, crossed)
    flat, calls = open_calls(function)
    chain, ends = _chains(flat.ops)
    if not ends:
        return function
    wide: dict[Value, Value] = {}

    def widened(x: Value, built: Value) -> Value:
        return wide.get(x) or (ops.cast(built, dtypes.f64) if x.dtype in _NARROW else built)

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        with current().calling(calls.get(op) or (Call.of(op) if op in chain else None)):
            results = copy_op(op, operands)
            if op not in chain:
                return results
            first, *others = map(widened, op.operands, operands)
            y = first if op.kind is ops.convert else op.kind(first, *others, **op.attrs)
            wide[op.result] = y
            if op not in ends:
                return results
            one = ops.splat(1, op.result.type)
            return [ops.sloped(results[0], (ops.cast(y, one.dtype), one))]

    return rebuild(flat, build)


def _crossed_remats(function: Function) -> set[Op]:
    """Those that a chain enters or leaves. They are given up, so that it is widened as a whole."""
    if not any(map(is_remat, function.ops)):
        return set()
    owners: dict[Op | None, Op] = {}

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if not is_remat(op):
            return copy_op(op, operands)
        start, results = len(flat.ops), inline(op.attrs["body"], operands, build)
        owners.update(dict.fromkeys(flat.ops[start:], op))
        return results

    with Builder() as flat:
        inline(function, flat.params_like(function), build)
    chain, _ = _chains(flat.ops)
    links = (
        {owners.get(op), owners.get(x.op)} for op in chain for x in op.operands if x.op in chain
    )
    return {remat for ends in links if len(ends) == 2 for remat in ends if remat}


def _without_remats(function: Function, remats: set[Op]) -> Function:
    return rebuild(
        function, lambda op, xs: inline(op.attrs["body"], xs) if op in remats else copy_op(op, xs)
    )


def _chains(body: Sequence[Op]) -> tuple[set[Op], set[Op]]:
    """The ops from the user's own `exp` to such a quotient or logarithm, and those last ones."""
    is_summed: dict[Value, bool] = {}
    ends = set()
    for op in body:
        if len(op.results) != 1 or op.result.dtype not in _NARROW:
            continue
        found = [is_summed[x] for x in op.operands if x in is_summed]
        if op.kind is ops.exp:
            if Call.of(op).name == "exp":
                is_summed[op.result] = False
        elif op.kind in (ops.div, ops.log) and is_summed.get(op.operands[-1]):
            ends.add(op)
        elif found and _adds_up(op, found):
            is_summed[op.result] = True
        elif found and _scales(op, is_summed):
            is_summed[op.result] = any(found)
    chain = set(ends)
    for op in reversed(body):
        if op in chain and op.kind is not ops.exp:
            chain.update(x.op for x in op.operands if x.op and x in is_summed)
    return chain, ends


def _adds_up(op: Op, are_summed: Sequence[bool]) -> bool:
    if op.kind is ops.sum_:
        return not holds_exp_of_zero(op)
    return (
        len(are_summed) == 2 if op.kind is ops.add else op.kind in _ADD_UP and not any(are_summed)
    )


def _scales(op: Op, powers: dict[Value, bool]) -> bool:
    if op.kind is ops.div:
        return op.operands[1] not in powers
    return op.kind in _SCALE or Trait.MOVES in op.kind.traits
