"""XLA's CPU backend widens a whole bfloat16 array to write one element of it (jaxlib 0.10).

A loop that stacks or updates bfloat16 is then quadratic, and a donated array saves nothing. So an
array that is written into is held as int16. A bitcast copies it too, and so is moved outward: out
of loops and branches, and for a donated array out of the module.
"""

import functools
from collections.abc import Collection, Mapping, Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, copy_op, current, inline
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.keys import from_bits, to_bits
from edgewise.passes.rewriter import remove_dead_code


def update_as_bits(function: Function, pairs: Mapping[int, int]) -> Function:
    """`pairs` has the parameters that may become int16, each with its result."""
    if not any(map(_sets_bfloat16, function.walk())):
        return function
    written = _written(function)
    pairs = {p: r for p, r in pairs.items() if function.results[r] in written}
    return _on_bits(function, pairs.keys(), pairs.values(), None)


def _sets_bfloat16(op: Op) -> bool:
    return op.kind is ops.scatter and (op.attrs["combine"], op.result.dtype) == ("set", dtypes.bf16)


def _written(function: Function) -> set[Value]:
    """The bfloat16 arrays in which a scatter has set some elements."""
    found: set[Value] = set()
    for op in function.ops:
        if _sets_bfloat16(op) or (op.kind is ops.reshape and op.operands[0] in found):
            found.add(op.result)
        elif op.kind in (ops.while_, ops.cond):
            for region in op.regions.values():
                inside = _written(region)
                found.update(
                    x for x, y in zip(op.results, region.results, strict=False) if y in inside
                )
    return found


def _on_bits(
    function: Function, params: Collection[int], results: Collection[int], parent: Builder | None
) -> Function:
    """The function with these parameters and results as int16."""
    with Builder(parent) as builder:
        args = [
            builder.param(x.type.with_dtype(dtypes.i16) if i in params else x.type, x.name)
            for i, x in enumerate(function.params)
        ]
        build = functools.partial(_build, _written(function))
        built = inline(function, _as_floats(args, params), build)
        return remove_dead_code(builder.finish(_as_bits(built, results), function.name))


def _held_as_bits(x: Value) -> Value | None:
    op = x.made_by(ops.bitcast)
    return (
        op.operands[0]
        if op and (op.operands[0].dtype, x.dtype) == (dtypes.i16, dtypes.bf16)
        else None
    )


def _as_bits(values: Sequence[Value], chosen: Collection[int]) -> list[Value]:
    return [_held_as_bits(x) or to_bits(x) if i in chosen else x for i, x in enumerate(values)]


def _as_floats(values: Sequence[Value], chosen: Collection[int]) -> list[Value]:
    return [from_bits(x, dtypes.bf16) if i in chosen else x for i, x in enumerate(values)]


def _build(written: set[Value], op: Op, operands: Sequence[Value]) -> Sequence[Value]:
    held = {i for i, x in enumerate(operands) if _held_as_bits(x)}
    given = {i for i, x in enumerate(op.results) if x in written}
    attrs = dict(op.attrs)
    if op.kind is ops.while_:
        taken = held | given
        given = {i for i in taken if i < len(op.results)}
        attrs["test"] = _on_bits(attrs["test"], taken, (), current())
        attrs["body"] = _on_bits(attrs["body"], taken, given, current())
    elif op.kind is ops.cond:
        taken = held
        for branch in op.regions.values():
            passed = {branch.params[i - 1] for i in held}
            given |= {i for i, x in enumerate(branch.results) if x in passed}
        for name, branch in op.regions.items():
            attrs[name] = _on_bits(branch, {i - 1 for i in taken}, given, current())
    elif _sets_bfloat16(op):
        taken = {0, 1}
    elif op.kind in (ops.gather, ops.slice_, ops.reshape) and 0 in held:
        taken = given = {0}
    else:
        return copy_op(op, operands)
    return _as_floats(op.kind.many(*_as_bits(operands, taken), **attrs), given)
