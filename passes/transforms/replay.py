"""Takes effects out of a function that runs a second time."""

from collections.abc import Collection, Sequence

from edgewise.ir.core import Function, Op, Value
from edgewise.ir.record import OpDef
from edgewise.passes.rewriter import rebuild, remove_dead_code


def without(function: Function, kinds: Collection[OpDef]) -> Function:
    """Those in a custom function's `backward` stay, for that has yet to run."""

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if op.kind in kinds:
            return []
        quiet = {name: without(x, kinds) for name, x in op.regions.items() if name != "backward"}
        return op.kind.many(*operands, **{**op.attrs, **quiet})

    if not function.has_effect or not any(op.kind in kinds for op in function.walk()):
        return function
    return remove_dead_code(rebuild(function, build))
