"""Cases from jax.numpy."""

import jax.numpy as jnp
import numpy as np
import oracles
from imported.corpus_case import close, each, exact, moves, over, smooth


def updates(mode):
    def fn(x, i, v):
        return each(x.at[i], "add subtract multiply min max", mode=mode)(v)

    return fn


def padded(mode, **options):
    return lambda x: jnp.pad(x, ((2, 5), (0, 3)), mode, **options)


def einsum(subscripts):
    return lambda *xs: jnp.einsum(subscripts, *xs)


def casts(*names):
    return lambda x: [x.astype(name) for name in names]


COMPARISONS = each(jnp, "equal not_equal less less_equal greater greater_equal")
TRANSCENDENTAL = each(jnp, "exp expm1 exp2 log log1p log2 log10 sqrt cbrt sin cos tan tanh")
INVERSES = each(jnp, "arcsin arccos arctan arcsinh arctanh sinh cosh sinc")

ELEMENTWISE = [
    *over("f16 f32 f64", close, "transcendental", TRANSCENDENTAL, "T[60]:edge"),
    *over("bf16 f32", smooth, "transcendental_smooth", TRANSCENDENTAL, "T[9]:0.2..1.2"),
    *over("f32 f64", close, "inverses", INVERSES, "T[60]:edge"),
    smooth("inverses_smooth", INVERSES, "f32[9]:-0.9..0.9"),
    *over(
        "c64 c128",
        close,
        "complex_functions",
        each(jnp, "exp log sqrt sin cos tanh abs angle sign expm1 log1p tan"),
        "T[20]",
    ),
    close("complex_inverses", each(jnp, "arcsin arccos arctan arccosh arcsinh"), "c64[12]"),
    close("complex_arithmetic", each(jnp, "add subtract multiply divide power"), "c64[9] c64[9]"),
    exact(
        "complex_parts", each(jnp, "real imag conj negative isnan isinf isfinite"), "c64[40]:edge"
    ),
    # XLA gives NaN for inf+nanj, where C and NumPy give infinity.
    close("complex_abs_edges", jnp.abs, "c64[80]:edge", oracle=np.abs),
    *over(
        "bf16 f32 f64",
        exact,
        "rounding",
        each(jnp, "floor ceil trunc rint round sign abs negative signbit isnan isinf isposinf"),
        "T[60]:edge",
    ),
    *over("bool u8 i64 f16 c64", exact, "comparisons", COMPARISONS, "T[9,1]:edge T[12]:edge"),
    *over(
        "f16 f32",
        moves,
        "extremes",
        each(jnp, "maximum minimum fmax fmin copysign"),
        "T[20,1]:edge T[20]:edge",
    ),
    *over(
        "i8 u16 i32 u64",
        exact,
        "integer_arithmetic",
        each(jnp, "add subtract multiply floor_divide remainder fmod maximum"),
        "T[20,1]:edge T[20]:edge",
    ),
    *over(
        "f32 f64",
        close,
        "float_arithmetic",
        each(jnp, "divide floor_divide remainder fmod power arctan2 hypot logaddexp heaviside"),
        "T[30,1]:edge T[30]:edge",
    ),
    smooth(
        "float_arithmetic_smooth",
        each(jnp, "divide remainder power arctan2 hypot logaddexp logaddexp2"),
        "f32[3,1]:0.5..3 f32[4]:0.5..2",
    ),
    *over(
        "bool i16 u32",
        exact,
        "bitwise",
        each(jnp, "bitwise_and bitwise_or bitwise_xor logical_and logical_xor"),
        "T[9]:any T[9]:any",
    ),
    *over(
        "i8 u64",
        exact,
        "integer_unary",
        each(jnp, "abs sign negative invert square bitwise_count"),
        "T[30]:edge",
    ),
    exact("bool_arithmetic", each(jnp, "add multiply maximum minimum"), "bool[12] bool[12]"),
    exact("integer_power", jnp.power, "i32[20] i32[20]:0..40"),
    exact("gcd_lcm", each(jnp, "gcd lcm"), "i32[9]:-90..90 i32[9]:-90..90"),
    exact("frexp", jnp.frexp, "f32[40]:edge"),
    close("ldexp", jnp.ldexp, "f32[20]:edge i32[20]"),
    exact("nextafter", jnp.nextafter, "f32[30]:1..2 f32[30]:edge"),
    moves("nan_to_num", jnp.nan_to_num, "f32[40]:edge"),
    moves("clip", jnp.clip, "f32[60]:edge f32[60]:edge f32[]"),
    moves("where_scalars", jnp.where, "bool[] f32[] f32[0,3]"),
    exact("isclose", lambda a, b: jnp.isclose(a, b, equal_nan=True), "f32[20,1]:edge f32[20]:edge"),
    exact("packbits", lambda x: (y := jnp.packbits(x, axis=0), jnp.unpackbits(y)), "bool[11,2]"),
    *over(
        "f16 f32 f64",
        exact,
        "float_casts",
        casts("bool", "int8", "uint8", "int32", "uint32", "bfloat16", "complex64"),
        "T[60]:edge",
    ),
    *over(
        "i32 u64",
        exact,
        "integer_casts",
        casts("bool", "int8", "uint16", "int32", "float16", "bfloat16", "float32"),
        "T[40]:edge",
    ),
    close("promotion", lambda a, b, c: a * b + c - 2.5, "u8[4] i8[4] bf16[]"),
    smooth("unwrap", jnp.unwrap, "f32[9]:-9..9"),
    smooth("polyval", jnp.polyval, "f32[4] f32[5]"),
]

REDUCTIONS = [
    *over(
        "bool i8 u32 i64",
        exact,
        "reductions",
        each(jnp, "sum prod max min any all count_nonzero", axis=(0, 2)),
        "T[3,4,2]:edge",
    ),
    *over(
        "bf16 f32 f64", smooth, "moments", each(jnp, "sum prod mean var std", axis=1), "T[3,5,1]"
    ),
    *over("f16 f32", moves, "max_min", each(jnp, "max min argmax argmin", axis=-1), "T[30,3]:edge"),
    # XLA can give 0.0 as the least of -0.0 and 0.0, against the specification.
    exact(
        "max_of_zeros",
        each(jnp, "max min", axis=0),
        "f32[2,60]:ties",
        oracle=each(oracles, "amax amin", axis=0),
    ),
    exact("argmax_of_zeros", each(jnp, "argmax argmin", axis=0), "f32[2,60]:ties"),
    *over(
        "bool u8",
        exact,
        "argmax_ties",
        each(jnp, "argmax argmin", axis=0, keepdims=True),
        "T[5,6]:ties",
    ),
    close(
        "nan_reductions",
        each(jnp, "nansum nanprod nanmean nanmax nanmin nanargmax nanvar nancumsum", axis=1),
        "f32[30,3]:edge",
    ),
    exact("empty_reductions", each(jnp, "sum prod any all mean cumsum", axis=0), "f32[0,3]"),
    close("complex_reductions", each(jnp, "sum prod mean var cumsum cumprod", axis=0), "c64[4,3]"),
    exact("complex_max", each(jnp, "max min"), "c64[9]:ties"),
    moves("masked_max", lambda x, m: jnp.max(x, 1, where=m, initial=-0.5), "f32[6,3] bool[6,3]"),
    exact(
        "bitwise_reductions",
        lambda x: [f.reduce(x, 1) for f in (jnp.bitwise_and, jnp.bitwise_or, jnp.bitwise_xor)],
        "u8[4,3]:any",
    ),
    *over("bool i8 u32", exact, "cumulative", each(jnp, "cumsum cumprod", axis=0), "T[7,2]:edge"),
    *over("f16 f32", smooth, "cumulative", each(jnp, "cumsum cumprod", axis=1), "T[2,6,1]"),
    exact("cumsum_long", jnp.cumsum, "i32[3000]"),
    smooth("average", lambda x, w: jnp.average(x, 0, w), "f32[4,3] f32[4]:1..2"),
    smooth("cov", each(jnp, "cov corrcoef"), "f32[3,8]"),
    smooth(
        "differences", lambda x: (jnp.diff(x, 2), jnp.gradient(x), jnp.trapezoid(x)), "f32[3,6]"
    ),
    smooth("median", lambda x: jnp.median(x, axis=0), "f32[6,3]"),
    close("nanmedian", lambda x: jnp.nanmedian(x, axis=1), "f32[9,5]:edge"),
    *(
        smooth(
            f"quantile-{m}",
            lambda x, q, m=m: jnp.quantile(x, q, 1, method=m),
            "f32[2,7] f32[3]:0..1",
        )
        for m in ("linear", "nearest", "midpoint")
    ),
    close("histogram", lambda x: jnp.histogram(x, 6), "f32[50]"),
    close("histogram2d", lambda x, y: jnp.histogram2d(x, y, 3), "f32[30] f32[30]"),
    smooth("bincount", lambda i, w: jnp.bincount(i, w, length=6), "i32[20]:-2..8 f32[20]"),
]

ORDERING = [
    *over(
        "bool i8 u64 bf16 f32 c64", exact, "sort", each(jnp, "sort argsort", axis=0), "T[25,2]:edge"
    ),
    *over(
        "f16 f64",
        moves,
        "sort_descending",
        each(jnp, "sort argsort", descending=True),
        "T[2,25]:edge",
    ),
    exact("sort_empty", each(jnp, "sort argsort"), "f32[3,0]"),
    exact("lexsort", lambda *keys: jnp.lexsort(keys), "f32[30]:edge i8[30]:ties bool[30]"),
    moves("partition", each(jnp, "partition argpartition", 3), "f32[2,9]:ties"),
    *(
        exact(
            f"searchsorted-{m}",
            lambda a, v, m=m: [
                jnp.searchsorted(jnp.sort(a), v, side, method=m) for side in ("left", "right")
            ],
            "f32[13]:edge f32[4,5]:edge",
        )
        for m in ("scan", "sort", "compare_all")
    ),
    exact("digitize", lambda x, b: jnp.digitize(x, jnp.sort(b)), "i16[9] i16[4]"),
    *over(
        "i32 f32", exact, "unique", lambda x: jnp.unique(x, True, True, True, size=12), "T[20]:edge"
    ),
    exact("unique_rows", lambda x: jnp.unique(x, axis=0, size=6, fill_value=9), "u8[12,2]:ties"),
    exact("sets", each(jnp, "union1d intersect1d setdiff1d", size=6), "i32[9] i32[7]"),
    exact("isin", jnp.isin, "f32[3,5]:edge f32[6]:edge"),
    exact(
        "nonzero", each(jnp, "nonzero argwhere flatnonzero", size=9, fill_value=-1), "f32[3,4]:ties"
    ),
    moves("compress", lambda m, x: jnp.compress(m, x, 0, size=4), "bool[6] f32[6,2]"),
]

MODES = ("clip", "fill", "drop")
INDEXING = [
    *(
        moves(f"get-{m}", lambda x, i, m=m: x.at[i].get(mode=m), "f32[5,3]:edge i32[2,6]")
        for m in MODES
    ),
    *(exact(f"update-{m}", updates(m), "i32[5,2] i32[12] i32[12,2]") for m in MODES),
    *(
        moves(
            f"set-{m}",
            lambda x, v, m=m: x.at[jnp.array([-9, 1, -2, 7])].set(v, mode=m),
            "f32[5,2]:edge f32[4,2]:edge",
        )
        for m in MODES
    ),
    *over("u8 f16 f64", close, "update", updates("drop"), "T[6]:edge i8[9] T[9]:edge"),
    close(
        "update_complex",
        lambda x, i, v: each(x.at[i], "add multiply")(v),
        "c64[4] u8[6]:0..4 c64[6]",
    ),
    exact("update_bool", lambda x, i, v: each(x.at[i], "min max")(v), "bool[6] i32[9] bool[9]"),
    smooth(
        "update_smooth",
        lambda x, i, v: each(x.at[:, i], "add min max")(v),
        "f32[2,5] i32[7]:-6..6 f32[2,7]",
    ),
    close(
        "update_divide_power",
        lambda x, i, v: each(x.at[i], "divide power")(v),
        "f32[5]:1..2 i32[6]:0..5 f32[6]:1..2",
    ),
    close("update_apply", lambda x, i: x.at[i].apply(jnp.sin), "f32[5] i32[8]:0..5"),
    moves("set_strided", lambda x, v: x.at[::-2, 1:4].set(v), "f32[5,5] f32[3]"),
    exact("set_duplicates", lambda x, i: x.at[i].set(7), "i8[5] i32[9]"),
    moves("set_nothing", lambda x, i, v: x.at[i].set(v), "f32[4] i32[0] f32[0]"),
    *over("bool u8 i64 c64", exact, "take_fill", jnp.take, "T[5] i32[12]"),
    *over(
        "u8 u32 i64 u64",
        exact,
        "index_extremes",
        lambda x, i: (x[i], x.at[i].add(1)),
        "i32[8] T[30]:edge",
    ),
    moves("take_wrap", lambda x, i: jnp.take(x, i, 1, mode="wrap"), "f32[2,4] i16[3,2]"),
    moves(
        "take_along_axis", lambda x, i: jnp.take_along_axis(x, i, 1), "f32[3,4,2] i32[3,5,1]:-5..5"
    ),
    moves(
        "separated_indices",
        lambda x, i, j: x[i, None, 1:, j],
        "f32[4,3,5] i32[2,1]:-4..3 i32[3]:0..4",
    ),
    moves("scalar_index", lambda x, i: x[..., i, ::-1], "bf16[2,4,3] i32[]:-4..3"),
    moves("strided_slices", lambda x: (x[::2, 5:0:-3], x[3:3], x[-1, -1]), "f32[5,7]:edge"),
    moves(
        "diagonals",
        lambda x: (jnp.diagonal(x, 1), jnp.diag(x[0], -1), jnp.tril(x), jnp.triu(x, 2)),
        "f32[4,5]:edge",
    ),
    moves("choose", lambda i, x: jnp.choose(i, x, mode="clip"), "i32[4]:-1..3 f32[3,4]"),
    moves("roll", lambda x, n: (jnp.roll(x, n, 1), jnp.roll(x, -2)), "f32[2,5] i32[]"),
    moves(
        "repeat", lambda x, n: jnp.repeat(x, n, 0, total_repeat_length=7), "f32[4,2] i32[4]:0..3"
    ),
    moves(
        "rearrange",
        lambda x: (
            jnp.rot90(x),
            jnp.tile(x, (2, 1, 2)),
            x.reshape(-1, order="F"),
            jnp.split(x, [1, 1], 2),
        ),
        "f32[2,1,3]",
    ),
    moves("concatenate", lambda *xs: jnp.concatenate(xs, 1), "f32[2,0] f32[2,3] f32[2,1]"),
    exact(
        "no_arguments",
        lambda: (
            jnp.eye(3, 4, 1),
            jnp.arange(5, dtype="uint8"),
            jnp.tri(3, dtype=bool),
            jnp.array([-0.0, jnp.nan, -jnp.inf]),
            jnp.array([1j, 2]),
        ),
        "",
    ),
    moves("unused_and_repeated", lambda x, y: (x, x, 3), "f32[2] i8[3]"),
    exact(
        "large_constant",
        lambda i: jnp.array([[n % 3 == 0] * 3 for n in range(200)])[i],
        "i32[9]:0..199",
    ),
    *(
        moves(f"pad-{m}", padded(m), "f32[3,2]:edge")
        for m in ("constant", "edge", "wrap", "reflect", "symmetric", "maximum")
    ),
    *(smooth(f"pad-{m}", padded(m), "f32[3,4]") for m in ("mean", "median", "linear_ramp")),
]

ALGEBRA = [
    *over("bool i8 u32 bf16 f64 c64", close, "matmul", jnp.matmul, "T[2,1,3,4] T[3,4,2]"),
    smooth("matmul_empty", jnp.matmul, "f32[3,0] f32[0,2]"),
    close("matmul_edges", jnp.matmul, "f32[9,2]:edge f32[2,9]:edge"),
    smooth("einsum_attention", einsum("bqhd,bkhd->bhqk"), "f32[2,3,2,4] f32[2,5,2,4]"),
    smooth("einsum_diagonal", einsum("iij,jkk->ki"), "f32[3,3,2] f32[2,4,4]"),
    smooth("einsum_chain", einsum("...ab,bc,cd->d...a"), "f32[2,3,4] f32[4,2] f32[2,5]"),
    smooth("products", each(jnp, "kron outer inner cross vdot"), "f32[2,3] f32[2,3]"),
    *(
        smooth(f"convolve-{m}", each(jnp, "convolve correlate", m), "f32[8] f32[3]")
        for m in ("full", "same", "valid")
    ),
    smooth("interp", lambda x, xp, fp: jnp.interp(x, jnp.sort(xp), fp), "f32[9] f32[5] f32[5]"),
    smooth("linspace", lambda a, b: jnp.linspace(a, b, 5), "f32[2] f32[]"),
    *over("c64 c128", close, "fft", each(jnp.fft, "fft ifft fft2 ifftn"), "T[3,4,5]"),
    *over("f32 f64", close, "rfft", each(jnp.fft, "rfft rfft2 ihfft"), "T[4,7]"),
    close(
        "irfft", lambda x: (jnp.fft.irfft(x), jnp.fft.irfft(x, 7), jnp.fft.irfft2(x)), "c64[3,4]"
    ),
    smooth(
        "fft_filter",
        lambda x, h: jnp.fft.irfft(jnp.fft.rfft(x) * jnp.fft.rfft(h, 12)),
        "f32[2,12] f32[3]",
    ),
    close("fft_long", jnp.fft.fft, "c64[1009]"),
    smooth("norms", lambda x: [jnp.linalg.norm(x, p, 1) for p in (1, 2, 3, jnp.inf)], "f32[3,4]"),
    smooth("det_small", jnp.linalg.det, "f32[2,3,3]"),
    smooth("matrix_power", lambda x: jnp.linalg.matrix_power(x, 5), "f32[3,3]:0..1"),
    close("solve", jnp.linalg.solve, "f32[4,4] f32[4]", refused="lapack"),
    close("cholesky", lambda x: jnp.linalg.cholesky(x @ x.T), "f32[3,9]", refused="lapack"),
    close("qr", jnp.linalg.qr, "f32[4,3]", refused="lapack", refused_in_jax="custom call @Qr"),
    close("eigh", jnp.linalg.eigh, "f64[3,3]", refused="lapack", refused_in_jax="eigh"),
    close("svd", jnp.linalg.svd, "c64[3,3]", refused="lapack", refused_in_jax="eigh"),
    close(
        "float8",
        lambda x: x.astype(jnp.float8_e4m3fn).astype(x.dtype),
        "f32[4]",
        refused="f8E4M3FN|float8",
        refused_in_jax="f8E4M3FN|float8",
    ),
]

CASES = [*ELEMENTWISE, *REDUCTIONS, *ORDERING, *INDEXING, *ALGEBRA]
