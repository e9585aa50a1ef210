"""Gives a function arguments and results of plain types, which every runtime's bindings can pass.

Signed integers, f32 and f64 are plain. A complex array becomes its real and its imaginary part,
and any other the signed integers with its bits. `runtime/plain.py` does the same to the data.
"""

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, inline
from edgewise.ir.core import Function, Value
from edgewise.ir.keys import from_bits, to_bits


def with_plain_types(function: Function) -> Function:
    with Builder() as builder:

        def receive(x: Value) -> Value:
            if x.dtype in dtypes.COMPLEX:
                part = x.type.with_dtype(dtypes.real_part(x.dtype))
                return ops.complex_(builder.param(part, x.name), builder.param(part, x.name))
            if x.dtype in (dtypes.f32, dtypes.f64):
                return builder.param(x.type, x.name)
            bits = builder.param(x.type.with_dtype(dtypes.signed_like(x.dtype)), x.name)
            return from_bits(bits, x.dtype)

        results = inline(function, list(map(receive, function.params)))
        return builder.finish([part for x in results for part in _send(x)], function.name)


def _send(x: Value) -> list[Value]:
    if x.dtype in dtypes.COMPLEX:
        return [ops.real(x), ops.imag(x)]
    if x.dtype in (dtypes.f32, dtypes.f64):
        return [x]
    return [ops.reinterpret(to_bits(x), dtypes.signed_like(x.dtype))]
