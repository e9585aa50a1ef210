"""Every op's record, and small functions that build common combinations of them."""

# fmt: off
from edgewise.ir.ops.calls import build_call, call, kernel
from edgewise.ir.ops.clipping import clip, relu, relu6
from edgewise.ir.ops.control import build_cond, build_scan, build_while, cond, scan, split, while_
from edgewise.ir.ops.convolution import conv, conv_transposed
from edgewise.ir.ops.creation import (
    constant, constant_value, dim, iota, literal, splat_value, zeros_like,
)
from edgewise.ir.ops.cumulative import cumsum, prefixes, running
from edgewise.ir.ops.data_sizes import bind, compress, count, expand, put_back
from edgewise.ir.ops.effects import check, print_
from edgewise.ir.ops.elementwise import (
    ELEMENTARY,
    abs_, add, and_, atan2, bitcast, cast, ceil, complex_, convert, cos, div, eq, exp, expm1, floor,
    ge, gt, imag, is_nan, le, log, log1p, lt, maximum, minimum, mul, multiply_add, ne, neg, not_,
    or_, pow_, real, reinterpret, rem, round_, select, shift_left, shift_right, shortcut, sign, sin,
    sloped, sqrt, stop_gradient, sub, tanh, with_slope, xor,
)
from edgewise.ir.ops.indexing import (
    clamped, gather, in_range, is_last, put_along, scatter, take_along,
)
from edgewise.ir.ops.layout import (
    barrier, broadcast, concat, moved, pad, reshape, reshaped, reverse, size_like, slice_,
    slice_axis, spread, transpose, transposed, unreduce, windows,
)
from edgewise.ir.ops.optimizer import adamax
from edgewise.ir.ops.ordering import (
    argmax, argmin, argsort, flat_positions, kth, max_with_index, min_with_index, search, sort,
    top_k,
)
from edgewise.ir.ops.reduction import all_, dot, fold, max_, min_, reduce, sum_
from edgewise.ir.ops.sharding import per_shard
from edgewise.ir.record import splat
