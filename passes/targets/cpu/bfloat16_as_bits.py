"""Takes bfloat16 arguments that are only ordered as the 16-bit integers that they are stored as."""

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, inline
from edgewise.ir.core import Function, Trait, Value
from edgewise.ir.record import with_trait


def take_bfloat16_as_bits(function: Function) -> Function:
    """The function with such parameters as i16. Its callers pass the same buffers as before.

    jaxlib 0.10 widens bfloat16 to float32 and back around every slice, which makes a blocked
    argmax 20 times slower, and no cast inside the program avoids that.
    """
    ordering = with_trait(Trait.SELECTS)
    computed_with = {x for op in function.ops if op.kind not in ordering for x in op.operands}
    chosen = (
        {x for x in function.params if x.dtype == dtypes.bf16}
        - computed_with
        - set(function.results)
    )
    if not chosen:
        return function
    with Builder() as builder:

        def argument(x: Value) -> Value:
            if x not in chosen:
                return builder.param(x.type, x.name)
            return ops.bitcast(builder.param(x.type.with_dtype(dtypes.i16), x.name), dtype=x.dtype)

        return builder.finish(inline(function, list(map(argument, function.params))), function.name)
