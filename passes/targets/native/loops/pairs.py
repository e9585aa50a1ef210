"""Holds each complex value as two real ones, since a kernel has no complex type."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import inline
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.record import with_trait
from edgewise.ir.types import TensorType
from edgewise.passes.legalize.expand_complex import real_and_imag
from edgewise.passes.rewriter import Replacement, RuleSet

in_pairs = RuleSet()


def _is_complex(x: Value | TensorType) -> bool:
    return x.dtype in dtypes.COMPLEX


def part_types(values: Iterable[Value]) -> list[TensorType]:
    return [
        part
        for x in values
        for part in [x.type.with_dtype(dtypes.real_part(x.dtype))] * (1 + _is_complex(x))
    ]


def parted(values: Iterable[Value]) -> list[Value]:
    return [part for x in values for part in (real_and_imag(x) if _is_complex(x) else [x])]


def joined(parts: Iterable[Value], like: Iterable[Value]) -> list[Value]:
    each = iter(parts)
    return [ops.complex_(next(each), next(each)) if _is_complex(x) else next(each) for x in like]


@in_pairs.rule(ops.real, ops.imag)
def take_part(op: Op) -> Replacement:
    both = op.operands[0].made_by(ops.complex_)
    return both.operands[op.kind is ops.imag] if both else None


@in_pairs.rule(ops.constant)
def constant_by_parts(op: Op) -> Replacement:
    if not _is_complex(op.result):
        return None
    parts = (np.array(part(op.attrs["value"]), order="C") for part in (np.real, np.imag))
    shape = op.result.shape
    return ops.complex_(*(ops.constant(value=x, shape=shape, dtype=x.dtype) for x in parts))


@in_pairs.rule(ops.convert)
def convert_by_parts(op: Op) -> Replacement:
    if not _is_complex(op.result):
        return None
    a, *b = (ops.cast(x, dtypes.real_part(op.result.dtype)) for x in parted(op.operands))
    return ops.complex_(a, b[0] if b else ops.zeros_like(a))


@in_pairs.rule(*with_trait(Trait.MOVES), ops.gather, ops.scatter, ops.pad, ops.concat, ops.select)
@in_pairs.rule(ops.neg, ops.add, ops.sub, ops.sum_, ops.cumsum)
def linear_by_parts(op: Op) -> Replacement:
    if not _is_complex(op.result):
        return None
    sides = (
        [part(x) if _is_complex(x) else x for x in op.operands] for part in (ops.real, ops.imag)
    )
    return ops.complex_(*(op.kind(*side, **op.attrs) for side in sides))


@in_pairs.rule(ops.mul, ops.dot, on=dtypes.COMPLEX)
def product_by_parts(op: Op) -> Replacement:
    a, b, c, d = parted(op.operands)
    ac, bd, ad, bc = (op.kind(*pair, **op.attrs) for pair in ((a, c), (b, d), (a, d), (b, c)))
    return ops.complex_(ac - bd, ad + bc)


@in_pairs.rule(ops.eq, ops.ne, on=dtypes.COMPLEX)
def equality_by_parts(op: Op) -> Replacement:
    a, b, c, d = parted(op.operands)
    return (ops.and_ if op.kind is ops.eq else ops.or_)(op.kind(a, c), op.kind(b, d))


@in_pairs.rule(ops.cond, ops.while_)
def pass_parts(op: Op) -> Replacement:
    if not any(map(_is_complex, (*op.operands, *op.results))):
        return None
    skipped = int(op.kind is ops.cond)
    like, parts = op.operands[skipped:], parted(op.operands[skipped:])
    state, fixed = ops.split(parts, 0 if skipped else len(part_types(op.results)))

    def region(name: str) -> Callable[..., Sequence[Value]]:
        return lambda *xs: parted(inline(op.attrs[name], joined([*xs, *fixed], like)))

    if skipped:
        results = ops.build_cond(op.operands[0], region("if_true"), region("if_false"))
    else:
        test = region("test")
        results = ops.build_while(
            lambda *xs: test(*xs)[0], region("body"), state, op.attrs["limit"]
        )
    return joined(results, op.results)
