"""Products of matrices, and convolution. Both are computed in full precision."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable

from edgewise.frontend.core.operands import promote_types
from edgewise.frontend.stablehlo.elementwise import convert
from edgewise.frontend.stablehlo.translation import Foreign, imports
from edgewise.frontend.stablehlo.windows import padding_before
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.ops.rules import inverse, pick

Product = Callable[[Value, Value], Value]

_LIMB = 16
"""Products of so many bits add up exactly in float64, up to 2**21 of them."""


def _in_type_of(op: Foreign, product: Product, a: Value, b: Value) -> Value:
    """The result may be of a wider or a narrower type than the operands."""
    types = {a.dtype, b.dtype, op.type.dtype}
    dtype = op.type.dtype if types <= dtypes.INTEGER else functools.reduce(promote_types, types)
    dtype = dtypes.i64 if dtype == dtypes.bool_ else dtype
    return convert(product(ops.cast(a, dtype), ops.cast(b, dtype)), op.type.dtype)


@imports("dot_general")
def _dot_general(op: Foreign, a: Value, b: Value) -> Value:
    axes = {
        ours + suffix: op.attrs[f"{theirs}_{kind}_dimensions"]
        for ours, theirs in (("left", "lhs"), ("right", "rhs"))
        for suffix, kind in (("", "contracting"), ("_batch", "batching"))
    }
    return _in_type_of(op, functools.partial(ops.dot, **axes), a, b)


@imports("dot")
def _dot(op: Foreign, a: Value, b: Value) -> Value:
    return _in_type_of(op, functools.partial(ops.dot, left=(a.rank - 1,), right=(0,)), a, b)


def _from_floats(product: Product, a: Value, b: Value) -> Value:
    """A product that takes only real floats, on complex numbers and integers too."""
    if a.dtype in dtypes.FLOAT:
        return product(a, b)
    if a.dtype in dtypes.COMPLEX:
        (p, q), (r, s) = ((ops.real(x), ops.imag(x)) for x in (a, b))
        return ops.complex_(product(p, r) - product(q, s), product(p, s) + product(q, r))

    def limb(x: Value, shift: int) -> Value:
        return ops.cast((ops.cast(x, dtypes.i64) >> shift) & (2**_LIMB - 1), dtypes.f64)

    width = 8 * a.dtype.itemsize
    terms = [
        ops.cast(product(limb(a, i), limb(b, j)), dtypes.i64) << (i + j)
        for i, j in itertools.product(range(0, width, _LIMB), repeat=2)
        if i + j < width
    ]
    return ops.cast(functools.reduce(operator.add, terms), a.dtype)


@imports("convolution")
def _convolution(op: Foreign, x: Value, kernel: Value) -> Value:
    attrs, inner = op.attrs, x.rank - 2
    if 0 in (*x.shape, *kernel.shape, *op.type.shape):
        return ops.splat(0, op.type)
    if (
        x.dtype in dtypes.INTEGER
        and kernel.type.size // kernel.shape[attrs["kernel_output_feature_dimension"]] > 2**21
    ):
        raise op.refusal("it adds over 2**21 integers for each result", "convolve floats")
    read, written = (
        (
            attrs[f"{x}_batch_dimension"],
            *attrs[f"{x}_spatial_dimensions"],
            attrs[f"{x}_feature_dimension"],
        )
        for x in ("input", "output")
    )
    features = (attrs[f"kernel_{x}_feature_dimension"] for x in ("input", "output"))
    x = ops.transposed(x, read)
    kernel = ops.transposed(kernel, (*attrs["kernel_spatial_dimensions"], *features))
    if flipped := tuple(a for a, flips in enumerate(attrs.get("window_reversal", ())) if flips):
        kernel = ops.reverse(kernel, axes=flipped)
    if (groups := attrs["batch_group_count"]) > 1:  # Each part of the batch is a group of channels.
        parts = ops.moved(
            ops.reshaped(x, (groups, x.shape[0] // groups, *x.shape[1:])), 0, x.rank - 1
        )
        x = ops.reshaped(parts, (*parts.shape[:-2], groups * x.shape[-1]))
    shape = pick(op.type.shape, written)
    if not inner:  # Our convolution needs an axis to slide along.
        x, kernel = (
            ops.reshaped(x, (x.shape[0], 1, x.shape[1])),
            ops.reshaped(kernel, (1, *kernel.shape)),
        )
    ones = (1,) * (x.rank - 2)
    convolve = functools.partial(
        ops.conv,
        stride=attrs.get("window_strides") or ones,
        dilation=attrs.get("rhs_dilation") or ones,
        spacing=attrs.get("lhs_dilation") or ones,
        padding=tuple(padding_before(op, inner)) or (0,),
        groups=groups * attrs["feature_group_count"],
        shape=shape if inner else (shape[0], 1, shape[1]),
    )
    y = _in_type_of(op, functools.partial(_from_floats, convolve), x, kernel)
    return ops.transposed(ops.reshaped(y, shape), inverse(written))
