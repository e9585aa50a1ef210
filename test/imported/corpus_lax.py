"""Cases from jax.lax, with dimension numbers that jax.numpy never makes."""

import jax
import jax.numpy as jnp
import numpy as np
from imported.corpus_case import close, each, exact, moves, over, refused_everywhere, smooth
from jax import lax


def gradient(fn):
    """JAX's own gradient of a weighted sum for the first argument, which lowers to other ops."""

    def total(*args):
        y = fn(*args)
        return jnp.sum(y * (jnp.arange(y.size) % 5 + 1).reshape(y.shape).astype(y.dtype))

    return jax.grad(total)


def gather(sizes, *numbers, mode="clip"):
    return lambda x, i: lax.gather(x, i, lax.GatherDimensionNumbers(*numbers), sizes, mode=mode)


def scatter(op, *numbers, mode="drop"):
    return lambda x, i, v: op(x, i, v, lax.ScatterDimensionNumbers(*numbers), mode=mode)


def clamped_scatter(op, *numbers):
    """The same as `mode="clip"`, in which JAX's gradient of scatter_max is wrong."""
    dims = lax.ScatterDimensionNumbers(*numbers)

    def fn(x, i, v):
        dropped = dims.inserted_window_dims + dims.operand_batching_dims
        sizes = (v.shape[axis] for axis in dims.update_window_dims)
        last = [n - (1 if axis in dropped else next(sizes)) for axis, n in enumerate(x.shape)]
        return op(x, jnp.clip(i, 0, np.take(last, dims.scatter_dims_to_operand_dims)), v, dims)

    return fn


def update_slices(x, v, starts):
    return [lax.dynamic_update_slice(x, v, start) for start in starts]


def clamped_update_slices(x, v, starts):
    """The same for unsigned starts, for which JAX's gradient is wrong if they are large."""
    return update_slices(x, v, jnp.minimum(starts, max(x.shape)).astype("int32"))


GATHERS = {
    "windows": (((2, 3), (1, 2), (), (0, 1)), "f32[4,5] i32[6,2]:-2..6"),
    "offsets_first": (((2, 1, 3), (0, 2), (1,), (2, 1)), "f32[3,4,5] i32[4,2]:-1..5"),
    "partial_unindexed": (((1, 2, 2), (1, 3), (0,), (0,)), "f32[4,5,3] i8[2,3,1]:-1..5"),
    "batched": (((1, 2, 1), (1,), (2,), (2, 1), (0,), (1,)), "f32[3,4,5] i32[2,3,2]:-1..5"),
    "two_batches": (((1, 3, 1), (0,), (), (1,), (0, 2), (1, 0)), "f32[2,5,3] u8[3,2,1]:0..5"),
    "one_index": (((2, 2), (0, 1), (), (1, 0)), "f32[4,5] i32[2]:1..6"),
    "empty_window": (((0, 1), (1,), (1,), (1,)), "f32[3,4] i32[2,1]"),
}
SCATTERS = {
    "windows": (((1, 2), (), (0, 1)), "T[4,5] i32[9,2]:-1..3 T[9,2,3]"),
    "windows_first": (((0, 2), (1,), (2, 1)), "T[3,4,5] i32[6,2]:-1..4 T[2,6,3]"),
    "partial_unindexed": (((2,), (0,), (0,)), "T[4,5] i8[2,3,1]:-1..4 T[2,3,2]"),
    "batched": (((1,), (2,), (2, 1), (0,), (1,)), "T[3,4,5] i32[4,3,2]:-1..4 T[4,2,3]"),
    "two_batches": (((0,), (), (1,), (0, 2), (1, 0)), "T[2,5,3] u8[3,2,1]:0..4 T[3,3,2]"),
}

INDEXING = [
    *(
        moves(f"gather_{name}-{mode}", gather(*numbers, mode=mode), inputs)
        for name, (numbers, inputs) in GATHERS.items()
        for mode in ("clip", "fill")
    ),
    *(
        close(f"grad_gather_{name}", gradient(gather(*numbers)), inputs)
        for name, (numbers, inputs) in GATHERS.items()
    ),
    *(
        case
        for name, (numbers, inputs) in SCATTERS.items()
        for case in (
            *over("f32", smooth, f"scatter_add_{name}", scatter(lax.scatter_add, *numbers), inputs),
            *over(
                "f32",
                moves,
                f"scatter_max_{name}",
                scatter(lax.scatter_max, *numbers, mode="clip"),
                inputs,
                oracle=clamped_scatter(lax.scatter_max, *numbers),
            ),
            *over("i16", exact, f"scatter_mul_{name}", scatter(lax.scatter_mul, *numbers), inputs),
        )
    ),
    moves(
        "scatter_one_window",
        scatter(lax.scatter, (0, 1), (), (1, 0)),
        "f32[4,5] i32[2]:0..2 f32[2,3]",
    ),
    moves("scatter_overhanging", scatter(lax.scatter, (0,), (), (0,)), "f32[5] i32[1]:3..4 f32[3]"),
    *over(
        "i8 u32 i64",
        moves,
        "dynamic_slice",
        lambda x, i: [lax.dynamic_slice(x, j, (2, 3)) for j in i],
        "f32[4,9] T[6,2]:edge",
    ),
    moves("dynamic_update_slice-i32", update_slices, "f32[4,9] f32[2,3] i32[6,2]:edge"),
    *over(
        "u8 u64",
        moves,
        "dynamic_update_slice",
        update_slices,
        "f32[4,9] f32[2,3] T[6,2]:edge",
        oracle=clamped_update_slices,
    ),
    moves(
        "dynamic_update_empty",
        lambda x, v, i: lax.dynamic_update_slice(x, v, (i,)),
        "f32[4] f32[0] i32[]",
    ),
    moves(
        "vmap_dynamic_slice",
        jax.vmap(lambda x, i: lax.dynamic_slice(x, i, (2, 1)), (2, 0)),
        "f32[4,3,5] i32[5,2]",
    ),
    moves(
        "vmap_dynamic_update", jax.vmap(lax.dynamic_update_slice), "f32[5,4,3] f32[5,2,2] i32[5,2]"
    ),
    smooth("segments", each(jax.ops, "segment_sum segment_max", 4), "f32[12,2] i32[12]:-1..4"),
    *over(
        "bool c64",
        exact,
        "pad_interior",
        lambda x, v: lax.pad(x, v, [(-1, 2, 1), (3, -4, 2)]),
        "T[3,4] T[]",
    ),
    moves(
        "pad_negative", lambda x, v: lax.pad(x, v, [(-4, 3, 0), (1, -2, 3)]), "f32[3,2]:edge f32[]"
    ),
    moves("pad_empty", lambda x, v: lax.pad(x, v, [(1, 2, 3), (0, 0, 1)]), "f32[0,2] f32[]"),
    moves(
        "broadcast_reshape",
        lambda x: (
            lax.broadcast_in_dim(x, (2, 4, 5, 3), (0, 2, 3)),
            lax.reshape(x, (3, 2), (2, 1, 0)),
            lax.rev(x, (0, 2)),
        ),
        "f32[2,1,3]",
    ),
    moves("select_n", lax.select_n, "i32[9]:0..2 f32[9] f32[9] f32[9]"),
]


def window(init, op, *geometry):
    return lambda x: lax.reduce_window(x, np.array(init, x.dtype), op, *geometry)


def first_largest(a, b):
    takes_a = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
    return lax.select(takes_a, a[0], b[0]), lax.select(takes_a, a[1], b[1])


MAX_POOL = window(-np.inf, lax.max, (1, 3, 2), (1, 2, 1), "SAME")
DILATED = (2, 3), (2, 1), ((1, 2), (0, 3)), (2, 1), (1, 2)

REDUCTIONS = [
    *over("bf16 f32", moves, "max_pool", MAX_POOL, "T[2,7,5]:edge"),
    *over("f16 f32", exact, "grad_max_pool", gradient(MAX_POOL), "T[2,7,5]:ties"),
    exact("grad_max_pool_edges", gradient(MAX_POOL), "f32[2,7,5]:edge"),
    exact("grad_min_pool", gradient(window(np.inf, lax.min, (2, 2), (3, 3), "VALID")), "f64[7,8]"),
    exact("vmap_grad_max_pool", jax.vmap(gradient(MAX_POOL), 2), "f32[1,5,3,4]:ties"),
    exact("jvp_max_pool", lambda x, t: jax.jvp(MAX_POOL, (x,), (t,)), "f32[1,5,4] f32[1,5,4]"),
    smooth("sum_pool_dilated", window(0, lax.add, *DILATED), "f32[4,6]"),
    close("grad_sum_pool_dilated", gradient(window(0, lax.add, *DILATED)), "f32[4,6]"),
    exact("max_pool_dilated", window(-np.inf, lax.max, *DILATED), "f32[4,6]:edge"),
    exact("min_pool_dilated", window(255, lax.min, *DILATED), "u8[4,6]:any"),
    exact(
        "window_negative_padding",
        window(0, lax.add, (2, 2), (1, 2), ((-1, 1), (2, -2))),
        "i32[5,7]",
    ),
    smooth("window_large", window(0, lax.add, (1, 300), (1, 7), "SAME"), "f32[2,700]:0..1"),
    moves("window_large_max", window(-np.inf, lax.max, (20, 20), (5, 3), "VALID"), "f32[30,32]"),
    exact("window_too_large", window(0, lax.add, (5,), (1,), "VALID"), "f32[3]"),
    exact("window_scalar", window(0, lax.add, (), (), "VALID"), "i32[]"),
    exact("window_product", window(1, lax.mul, (3,), (2,), "SAME"), "i8[9]"),
    exact("window_or", window(False, lax.bitwise_or, (2, 1), (1, 1), "SAME"), "bool[5,3]"),
    exact("window_xor", window(0, lax.bitwise_xor, (3,), (1,), "SAME"), "u16[9]:any"),
    close("window_complex", window(0, lax.add, (3,), (1,), "SAME"), "c64[6]"),
    close("window_logaddexp", window(-np.inf, jnp.logaddexp, (2, 2), (1, 1), "SAME"), "f32[4,3]"),
    exact(
        "window_argmax",
        lambda x, i: lax.reduce_window(
            (x, i), (-np.inf, 99), first_largest, (2, 3), (1, 2), "SAME"
        ),
        "f32[4,7] i32[4,7]",
    ),
    exact(
        "reduce_argmax",
        lambda x, i: lax.reduce((x, i), (-np.inf, 99), first_largest, (0, 2)),
        "f32[3,4,5]:1..2 i32[3,4,5]",
    ),
    exact(
        "reduce_last_argmax",
        lambda x: lax.reduce((x, -lax.iota("int32", 20)), (0, 99), first_largest, (0,)),
        "i32[20]:ties",
    ),
    smooth("reduce_logaddexp", lambda x: lax.reduce(x, -np.inf, jnp.logaddexp, (1,)), "f32[3,7]"),
    smooth(
        "reduce_sum_and_product",
        lambda x, y: lax.reduce((x, y), (0.0, 1.0), lambda a, b: (a[0] + b[0], a[1] * b[1]), (0,)),
        "f32[5,2] f32[5,2]",
    ),
    exact(
        "reduce_traced_init", lambda x, init: lax.reduce(x, init, lax.max, (1,)), "f32[8,2] f32[]"
    ),
    exact("reduce_no_axes", lambda x: lax.reduce(x, 0, lambda a, b: a ^ b, ()), "i32[3]"),
    exact(
        "reduce_custom_empty", lambda x: lax.reduce(x, 1.0, lambda a, b: b * a, (0,)), "f32[0,2]"
    ),
    # XLA aborts on a combiner that has a loop.
    exact(
        "reduce_gcd",
        lambda x: lax.reduce(x, 0, jnp.gcd, (0,)),
        "i32[2,9]",
        oracle=np.gcd.reduce,
        **refused_everywhere("not elementwise"),
    ),
    *over("i8 f32", exact, "cummax", each(lax, "cummax cummin", 1, reverse=True), "T[6,5]:edge"),
    smooth(
        "cumulative_reverse",
        each(lax, "cumsum cumprod cumlogsumexp cummax", 0, reverse=True),
        "f32[6,2]",
    ),
    close("grad_cumprod", gradient(lax.cumprod), "f32[7]:ties"),
    *over(
        "i16 f32",
        exact,
        "sort_keys",
        lambda *xs: lax.sort(xs, 0, num_keys=2),
        "u8[20,2]:ties T[20,2]:edge bf16[20,2]",
    ),
    moves("sort_payload", lambda k, v: lax.sort_key_val(k, v, 1), "f32[2,9,2]:ties f32[2,9,2]"),
    exact("grad_sort", gradient(jnp.sort), "f32[2,9]:ties"),
    *over("u8 i32 bf16 f32", exact, "top_k", lambda x: lax.top_k(x, 9), "T[3,20]:edge"),
    moves("top_k_zeros", lambda x: lax.top_k(x, 12), "f32[2,12]:ties"),
    exact("top_k_none", lambda x: lax.top_k(x, 0), "f32[2,3]"),
    moves("approx_max_k", lambda x: lax.approx_max_k(x, 3), "f32[2,30]"),
    exact("approx_min_k", lambda x: lax.approx_min_k(x, 2, 0), "f32[30,2]"),
]


def dot(contracting, batch=((), ()), **options):
    return lambda a, b: lax.dot_general(a, b, (contracting, batch), **options)


def conv(strides=(1, 1), padding="SAME", layout=None, **options):
    return lambda x, w: lax.conv_general_dilated(
        x, w, strides, padding, dimension_numbers=layout, **options
    )


NHWC = "NHWC", "HWIO", "NHWC"
CONVOLUTIONS = {
    "nchw": (conv((2, 1)), "f32[2,3,5,4] f32[4,3,3,2]"),
    "scrambled": (conv((1, 2), "VALID", ("WCHN", "IWOH", "CHNW")), "f32[6,2,5,3] f32[2,3,4,2]"),
    "groups": (conv(layout=NHWC, feature_group_count=2), "f32[1,4,4,4] f32[2,3,2,6]"),
    "depthwise": (conv((2, 2), layout=NHWC, feature_group_count=3), "f32[2,5,5,3] f32[3,3,1,6]"),
    "batch_groups": (conv(batch_group_count=2), "f32[4,2,4,3] f32[6,2,2,2]"),
    "dilated": (
        conv((2, 3), ((2, 1), (0, 3)), lhs_dilation=(3, 2), rhs_dilation=(2, 1)),
        "f32[1,2,4,5] f32[3,2,2,3]",
    ),
    "negative_padding": (conv((1,), ((-2, -1),), lhs_dilation=(2,)), "f32[2,2,6] f32[3,2,2]"),
    "three_axes": (conv((1, 2, 1)), "f32[1,2,3,4,3] f32[2,2,2,2,2]"),
    "no_axes": (conv((), "VALID"), "f32[3,4] f32[2,4]"),
    "transposed": (
        lambda x, w: lax.conv_transpose(x, w, (2, 3), "SAME", transpose_kernel=True),
        "f32[1,3,3,2] f32[3,2,4,2]",
    ),
}

PRODUCTS = [
    smooth("dot_batch_last", dot(((0,), (1,)), ((2,), (2,))), "f32[4,3,2] f32[5,4,2]"),
    smooth("dot_crossed", dot(((3, 0), (0, 2)), ((2, 1), (1, 4))), "f32[2,3,4,5] f32[5,4,2,2,3]"),
    smooth("dot_batch_only", dot(((), ()), ((1,), (0,))), "f64[2,3] f64[3,4]"),
    smooth("dot_scalars", dot(((), ())), "f32[] f32[]"),
    *(
        close(
            f"dot_{a}_to_{b}",
            dot(((0,), (0,)), preferred_element_type=b),
            f"{a}[9,3]:{values} {a}[9,2]:{values}",
        )
        for a, b, values in [
            ("i8", "int32", "any"),
            ("u8", "int32", "any"),
            ("i8", "float32", "any"),
            ("bf16", "float32", ""),
            ("f16", "float32", ""),
        ]
    ),
    close("dot_mixed", dot(((1,), (0,)), preferred_element_type="float32"), "bf16[3,4] f32[4,2]"),
    smooth("dot_highest", dot(((1,), (0,)), precision="highest"), "f32[3,4] f32[4]"),
    close("dot_algorithm", dot(((1,), (0,)), precision="F32_F32_F32"), "f32[3,4] f32[4,2]"),
    smooth("ragged_dot", lax.ragged_dot, "f32[7,3] f32[3,3,2] i32[3]:0..2"),
    *(smooth(f"conv_{name}", *rest) for name, rest in CONVOLUTIONS.items()),
    *(
        close(
            f"grad_conv_{name}",
            lambda x, w, fn=fn: jax.grad(lambda *xs: jnp.sin(fn(*xs) / 4).sum(), (0, 1))(x, w),
            inputs,
        )
        for name, (fn, inputs) in CONVOLUTIONS.items()
    ),
    *over("i8 u32 bf16 f64 c64", close, "conv", conv((1, 2), layout=NHWC), "T[1,4,5,2] T[2,2,2,3]"),
    exact("conv_widening", conv(preferred_element_type="int32"), "i8[1,2,4,4]:any i8[2,2,3,3]:any"),
    close("conv_edges", conv((1,), "VALID"), "f32[3,1,12]:edge f32[2,1,2]"),
    exact("conv_empty", conv(padding="VALID"), "f32[1,2,2,4] f32[3,2,3,3]"),
    smooth("vmap_conv", jax.vmap(conv((1,))), "f32[3,2,2,5] f32[3,4,2,3]"),
    smooth(
        "patches",
        lambda x: lax.conv_general_dilated_patches(x, (2, 2), (1, 2), "SAME"),
        "f32[1,2,3,4]",
    ),
]


def bitcasts(*names):
    return lambda x: [lax.bitcast_convert_type(x, name) for name in names]


SPECIAL = each(lax, "erf erfc erf_inv logistic rsqrt lgamma bessel_i0e bessel_i1e")

ELEMENTWISE = [
    *over(
        "i8 u8 i32 u64",
        exact,
        "shifts",
        each(lax, "shift_left shift_right_logical shift_right_arithmetic"),
        "T[90]:edge T[90]:edge",
    ),
    *over("i8 u16 i32 i64", exact, "clz", each(lax, "clz population_count"), "T[40]:edge"),
    *over("i8 u32 i64", exact, "division_by_zero", each(lax, "div rem"), "T[300]:edge T[300]:edge"),
    exact("bitcast_same", bitcasts("int32", "uint32"), "f32[40]:edge"),
    exact("bitcast_narrower", bitcasts("uint8", "int16", "uint32"), "f64[2,3]"),
    exact("bitcast_wider", bitcasts("int32", "uint32"), "u8[3,4]:any"),
    exact("bitcast_to_float", bitcasts("float16", "bfloat16"), "u16[9]:2000..31000"),
    *over(
        "f16 f32 f64",
        exact,
        "reduce_precision",
        lambda x, y: [
            lax.reduce_precision(v, *bits)
            for v in (x, y)
            for bits in ((5, 10), (8, 7), (3, 1), (4, 0))
        ],
        "T[40]:edge T[40]",
    ),
    *over("f16 f32", exact, "round_away", lax.round, "T[50]:edge"),
    *over("i8 f32", exact, "clamp", lax.clamp, "T[90]:edge T[90]:edge T[90]:edge"),
    close("integer_pow", lambda x: [x**n for n in (-3, 0, 1, 2, 7)], "f32[40]:edge"),
    *over(
        "f16 f32 f64", close, "special_edges", lambda x: (SPECIAL(x), lax.acosh(x)), "T[60]:edge"
    ),
    *over("f16 f32 f64", close, "digamma_edges", lax.digamma, "T[60]:edge"),
    *over("f32 f64", smooth, "special", lambda x: (SPECIAL(x), lax.digamma(x)), "T[9]:0.1..0.9"),
    smooth("igamma", each(lax, "igamma igammac"), "f32[6]:0.5..4 f32[6]:0.5..4"),
    close("betainc", lax.betainc, "f32[6]:0.5..4 f32[6]:0.5..4 f32[6]:0..1"),
    close("zeta", lax.zeta, "f32[6]:1.5..4 f32[6]:0.5..4"),
    close("polygamma", lambda x: lax.polygamma(2.0, x), "f64[6]:0.5..4"),
    smooth("through_complex", lambda a, b: abs(jnp.exp(lax.complex(a, b)) + 2), "f32[4] f32[4]"),
    close("complex_rsqrt", each(lax, "rsqrt logistic square"), "c64[9]"),
    *(
        exact(
            f"rng_bit_generator-{a.name}",
            lambda key, a=a: lax.rng_bit_generator(key, (3, 5), algorithm=a),
            "u32[4]:any",
            **refused_everywhere("depend on the backend"),
        )
        for a in lax.RandomAlgorithm
    ),
]

CASES = [*INDEXING, *REDUCTIONS, *PRODUCTS, *ELEMENTWISE]
