"""IREE's compiler cannot store a complex constant, or fill an array with one."""

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op
from edgewise.passes.rewriter import Replacement, RuleSet

complex_pads = RuleSet(repeat=False)
complex_parts = RuleSet(repeat=False)
_without_barriers = RuleSet()


@complex_parts.rule(ops.constant)
def store_complex_parts(op: Op) -> Replacement:
    """The barrier keeps IREE from folding the parts into a constant again."""
    value, shape = op.attrs["value"], op.result.shape
    if op.result.dtype not in dtypes.COMPLEX:
        return None
    real, imag = (ops.literal(np.array(part)) for part in (value.real, value.imag))
    return ops.complex_(ops.spread(ops.barrier(real), shape), ops.spread(imag, shape))


@complex_parts.rule(ops.convert, ops.complex_)
def make_scalars_in_a_kernel(op: Op) -> Replacement:
    """IREE would make one that comes from a size on the host, and then fill an array with it."""
    if op.result.rank or op.result.dtype not in dtypes.COMPLEX:
        return None
    first, *others = op.operands
    return op.kind(ops.barrier(first), *others, **op.attrs)


@complex_parts.rule(ops.real, ops.imag)
def hide_parts_of_one_number(op: Op) -> Replacement:
    """IREE mixes up the results of a scalar kernel if two prove equal, as 0 and its abs do."""
    return ops.barrier(op.kind(*op.operands)) if op.result.type.size == 1 else None


@complex_pads.rule(ops.pad)
def pad_complex_parts(op: Op) -> Replacement:
    """A known filler stays known. IREE reads another back to the host, and can lose track of it."""
    x, filler = op.operands
    if x.dtype not in dtypes.COMPLEX:
        return None
    if (known := filler.made_by(ops.constant)) is None:
        fillers = [ops.real(filler), ops.imag(filler)]
    else:
        fillers = [ops.literal(np.array(part(known.attrs["value"]))) for part in (np.real, np.imag)]
    parts = zip((ops.real(x), ops.imag(x)), fillers, strict=True)
    return ops.complex_(*(ops.pad(*pair, **op.attrs) for pair in parts))


@complex_parts.rule(ops.reduce)
def keep_combiner_scalar(op: Op) -> Replacement:
    """A combiner stores nothing, and can hold no barrier."""
    combiner = _without_barriers(op.attrs["combiner"])
    return ops.reduce.many(*op.operands, **{**op.attrs, "combiner": combiner})


@_without_barriers.rule(ops.barrier)
def drop_barrier(op: Op) -> Replacement:
    return op.operands
