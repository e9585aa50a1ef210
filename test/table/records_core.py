"""The records of the core's functions. Between them they reach every op of the IR."""

import functools

import numpy as np
from table.record import COMPLEX, FLOATS, INTEGERS, REAL, Record

import edgewise as ew

INEXACT = (*FLOATS, *COMPLEX)
NUMBERS = (*INTEGERS, *INEXACT)
SOME = ("float32", "bool", "uint8", "int64", "bfloat16", "float64", "complex64")
ORDERED = ("float32", "bool", "int8", "uint32", "int64", "float16", "bfloat16", "float64")
SUMMED = ("float32", "int8", "uint16", "float16", "bfloat16", "float64", "complex64")
SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 6.0, 7.0]


def sample(rng, dtype, shape, low=-3, high=3):
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        return rng.integers(max(low, 0) if dtype.kind == "u" else low, 3 * high, shape, dtype)
    parts = rng.uniform(low, high, (2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)


def arrays(*shapes, **bounds):
    return lambda rng, dtype: tuple(sample(rng, dtype, shape, **bounds) for shape in shapes)


def extremes(count):
    """Every combination of `count` values at the edges of the type."""

    def inputs(rng, dtype):
        values = [False, True] if dtype.kind == "b" else SPECIAL
        if dtype.kind in "iu":
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            values = [
                low,
                high,
                high - 1,
                0,
                1,
                2,
                7,
                8 * dtype.itemsize,
                *([-1, -7] if low else []),
            ]
        return tuple(np.meshgrid(*[np.array(values, dtype)] * count))

    return inputs


def ties(rng, dtype):
    """Rows with repeated values, and with NaN, infinities and both zeros where there are any."""
    values = extremes(1)(rng, dtype)[0]
    return (np.stack([rng.choice(values[start % len(values) :], 9) for start in (0, 1, 2, 4, 4)]),)


def indexed(shape, index_shape, size):
    return lambda rng, dtype: (sample(rng, dtype, shape), rng.integers(-size, size, index_shape))


def widely(oracle):
    """Computes half precision in float64, as NumPy is no oracle for its sums and bfloat16."""

    def wide(*inputs):
        dtype = inputs[0].dtype
        if dtype.name not in ("float16", "bfloat16"):
            return oracle(*inputs)

        def narrow(y):
            return y.astype(dtype) if y.dtype == np.float64 else y

        found = oracle(*(x.astype(np.float64) if x.dtype == dtype else x for x in inputs))
        return tuple(map(narrow, found)) if isinstance(found, tuple) else narrow(found)

    return wide


def like_numpy(name, inputs, dtypes, *args, keywords=(), **fields):
    """A record for a function that NumPy has under the same name."""
    ours, theirs = (functools.partial(getattr(m, name), **dict(keywords)) for m in (ew, np))
    oracle = widely(lambda *xs: theirs(*xs, *args))
    return Record(name, lambda *xs: ours(*xs, *args), inputs, oracle, dtypes, **fields)


def written(name, call, inputs, oracle=None, dtypes=SOME, **fields):
    return Record(name, call, inputs, widely(oracle or call), dtypes, **fields)


ONE, TWO, CUBE = arrays((3, 5)), arrays((3, 5), (5,)), arrays((2, 3, 4))
POSITIVE = arrays((3, 5), low=0.1)
EXACT, SMOOTH = {"tolerance": 0}, {"differentiable": True}
MOVES = EXACT | SMOOTH

ELEMENTWISE = [
    *(like_numpy(name, TWO, NUMBERS, **SMOOTH) for name in ("add", "subtract", "multiply")),
    *(like_numpy(name, ONE, NUMBERS, **SMOOTH) for name in ("negative", "abs", "square")),
    *(like_numpy(name, ONE, SOME[2:], **MOVES) for name in ("positive", "conj", "real", "imag")),
    *(
        like_numpy(name, inputs, types, differentiable=types is INEXACT)
        for name, usual in {
            **dict.fromkeys(["exp", "expm1", "sin", "cos", "tanh"], ONE),
            **dict.fromkeys(["sqrt", "log", "log1p"], POSITIVE),
        }.items()
        for inputs, types in [(usual, INEXACT), (extremes(1), FLOATS)]
    ),
    *(
        like_numpy(name, extremes(1), (*FLOATS, "int16", "uint8"), **EXACT)
        for name in ("floor", "ceil", "round", "sign", "abs", "isnan", "isinf", "isfinite")
    ),
    *(
        like_numpy(name, extremes(2), (*INTEGERS, *FLOATS), **EXACT)
        for name in ("floor_divide", "remainder")
    ),
    like_numpy("divide", TWO, (*INEXACT, "int32"), **SMOOTH),
    like_numpy("divide", extremes(2), FLOATS, **EXACT),
    like_numpy("remainder", TWO, FLOATS, **SMOOTH),
    like_numpy("atan2", TWO, FLOATS, **SMOOTH),
    like_numpy("atan2", extremes(2), FLOATS),
    like_numpy("pow", arrays((3, 5), (5,), low=0.1), INEXACT, **SMOOTH),
    like_numpy("pow", extremes(2), FLOATS),
    like_numpy(
        "pow",
        arrays((3, 5), (5,), low=0),
        ("int32", "uint8"),
        errors=[(lambda a, b: a ** (-1 - b), ew.DTypeError, "negative power")],
    ),
    *(
        like_numpy(name, inputs, types, differentiable=inputs is TWO, **EXACT)
        for name in ("maximum", "minimum")
        for inputs, types in [(extremes(2), ORDERED), (TWO, ("float32",))]
    ),
    *(
        like_numpy(name, extremes(2), ORDERED)
        for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
    ),
    like_numpy("equal", lambda rng, dtype: ONE(rng, dtype) * 2, COMPLEX),
    *(like_numpy(f"logical_{name}", TWO, ("bool", "int8")) for name in ("and", "or", "xor")),
    like_numpy("logical_not", extremes(1), ("bool", "float32")),
    *(
        like_numpy(f"bitwise_{name}", extremes(2), ("bool", "int8", "uint64"))
        for name in ("and", "or", "xor")
    ),
    like_numpy("bitwise_invert", extremes(1), ("bool", "int16", "uint32")),
    *(like_numpy(f"bitwise_{side}_shift", extremes(2), INTEGERS) for side in ("left", "right")),
    written("where", lambda a, b: np.where(a.real > b.real, a, b), TWO, **MOVES),
    like_numpy("clip", extremes(3), ORDERED[2:], **EXACT),
    written(
        "clip_by_value",
        lambda x, b: ew.clip_by_value(x, -1, abs(b)),
        TWO,
        lambda x, b: np.clip(x, -1, abs(b)),
        FLOATS,
        errors=[(lambda x, b: ew.clip_by_value(b, 0, x), ew.ShapeError, "clip_by_value")],
        **MOVES,
    ),
    written("relu", ew.relu, extremes(1), lambda x: np.maximum(x, 0), ORDERED[2:], **EXACT),
    written("relu6", ew.relu6, extremes(1), lambda x: np.clip(x, 0, 6), ORDERED[2:], **EXACT),
    written("relu", ew.relu, ONE, lambda x: np.maximum(x, 0), ("float32",), **MOVES),
    written(
        "relu6", lambda x: ew.relu6(3 * x), ONE, lambda x: np.clip(3 * x, 0, 6), FLOATS, **SMOOTH
    ),
    written("stop_gradient", ew.stop_gradient, ONE, lambda x: x, **EXACT),
]


def saturated(x, dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    numbers = [0 if v != v else int(max(low, min(high, v))) for v in map(float, x)]
    return np.array(numbers, dtype)


CASTS = [
    Record(
        "astype",
        lambda x: [x.astype(name) for name in (*REAL, *COMPLEX)],
        arrays((3, 5), low=0),
        dtypes=REAL,
        **EXACT,
    ),
    Record(
        "astype",
        lambda x: [x.astype(name) for name in (*INTEGERS, "bool", "float32", "float64")],
        extremes(1),
        dtypes=INTEGERS,
        **EXACT,
    ),
    Record(
        "astype",
        lambda x: [x.astype(name) for name in INTEGERS],
        lambda rng, dtype: (
            np.array([*SPECIAL, 300, -300, 3e9, -3e9, 1e19, 1e30], "f4").astype(dtype),
        ),
        lambda x: [saturated(x, name) for name in INTEGERS],
        ("bfloat16", "float32", "float64"),
    ),
    Record("astype", lambda x: [x.astype(name) for name in COMPLEX], ONE, dtypes=COMPLEX, **EXACT),
]

CREATION = [
    *(like_numpy(name, ONE, SOME, **EXACT) for name in ("zeros_like", "ones_like")),
    like_numpy("full_like", ONE, SOME, 2, **EXACT),
    *(
        Record(
            name,
            lambda x, name=name, args=args: getattr(ew, name)((x.shape[1] + 1, 2), *args, x.dtype),
            ONE,
            lambda x, name=name, args=args: getattr(np, name)((x.shape[1] + 1, 2), *args, x.dtype),
            SOME,
        )
        for name, args in {"zeros": (), "ones": (), "full": (3,)}.items()
    ),
    Record(
        "arange",
        lambda x: ew.arange(1, 2 * x.shape[1], 3),
        ONE,
        lambda x: np.arange(1, 2 * x.shape[1], 3),
    ),
]


def refuses(call, error=ew.ShapeError, pattern=""):
    return {"errors": [(call, error, pattern)]}


LAYOUT = [
    written(
        "reshape",
        lambda x: (x.reshape(x.shape[0], -1), x.reshape(-1, 2), x.reshape(4, 6)),
        CUBE,
        **MOVES,
        **refuses(lambda x: x.reshape(-1, 5), pattern=r"cannot turn f32\[2,3,4\]"),
    ),
    like_numpy("ravel", CUBE, SOME, **MOVES),
    like_numpy("expand_dims", ONE, SOME[:2], (0, 2), **MOVES),
    like_numpy("squeeze", arrays((3, 1, 2)), SOME[:2], 1, **MOVES),
    like_numpy("transpose", CUBE, SOME, **MOVES),
    like_numpy("permute_dims", CUBE, SOME[:2], (1, 2, 0), **MOVES),
    like_numpy("swapaxes", CUBE, SOME[:2], 0, 2, **MOVES),
    like_numpy("moveaxis", CUBE, SOME[:2], 0, -1, **MOVES),
    like_numpy("matrix_transpose", CUBE, SOME[:2], **MOVES),
    like_numpy("flip", CUBE, SOME, (0, 2), **MOVES),
    written("broadcast_to", lambda a, b: np.broadcast_to(b, (2, *a.shape)), TWO, **MOVES),
    written(
        "concat",
        lambda a, b: (np.concat([a, b, a]), np.concat([a, a], 1)),
        arrays((3, 5), (2, 5)),
        **MOVES,
        **refuses(lambda a, b: np.concat([a, b], 1), pattern=r"\[3,5\] and f32\[2,5\]"),
    ),
    written("stack", lambda a, b: np.stack([a, b], 1), arrays((3, 5), (3, 5)), **MOVES),
    written(
        "__getitem__",
        lambda x: (x[1:], x[:, :-1], x[::2, 1::3], x[::-1, -2:], x[-1], x[:9, None, 2], x[5:]),
        ONE,
        **MOVES,
        **refuses(lambda x: x[3], ew.BoundsError, "3"),
    ),
    written(
        "__getitem__",
        lambda x, i: (x[i], x[:, i], x[i, i]),
        indexed((4, 5), (2, 3), 4),
        **MOVES,
        **refuses(lambda x, i: x[i * 0 + 17], ew.BoundsError, "17.* 4"),
    ),
    like_numpy("take", indexed((4, 5), (6,), 5), SOME, 1, **MOVES),
    like_numpy("take_along_axis", indexed((4, 5), (4, 3), 5), SOME, 1, **MOVES),
    Record(
        "one_hot",
        lambda x, i: ew.one_hot(i, x.shape[0], dtype=x.dtype),
        indexed((4,), (6,), 4),
        lambda x, i: np.eye(len(x), dtype=x.dtype)[i],
        SOME,
    ),
]


def scatter_record(method, join, dtypes):
    def oracle(x, i, updates):
        for row, update in zip(i, updates, strict=True):
            x[row] = join(x[row], update)
        return x

    return written(
        f"at.{method}",
        lambda x, i, updates: getattr(x.at[i], method)(updates),
        lambda rng, dtype: (*indexed((4, 3), (7,), 4)(rng, dtype), sample(rng, dtype, (7, 3))),
        lambda x, i, updates: oracle(x.copy(), i, updates),
        dtypes,
        **SMOOTH,
    )


def descending(x):
    """A stable order from the largest down, in which NaN is the largest."""
    rows = [[(v != v, v if v == v else 0) for v in row] for row in x.tolist()]
    orders = [sorted(range(len(r)), key=r.__getitem__, reverse=True) for r in rows]
    return np.array(orders, np.int64).reshape(x.shape)


def first(count, order):
    """The first columns. Unlike a slice, it raises if there are too few."""
    return order.take(range(count), 1)


def picked(x, index):
    return np.take_along_axis(x, index, -1), index


def first_number(x, best):
    rows = [[(v, i) for i, v in enumerate(row) if v == v] for row in x.tolist()]
    return np.array([best(row, key=lambda pair: pair[0])[1] for row in rows], np.int64)


def ordering_records(inputs, dtypes, **fields):
    def record(name, call, oracle, **more):
        return written(name, call, inputs, oracle, dtypes, **EXACT, **fields, **more)

    return [
        *(
            like_numpy(name, inputs, dtypes, 1, **EXACT, **fields)
            for name in ("max", "min", "sort")
        ),
        record(
            "max_with_index", lambda x: ew.max_with_index(x, 1), lambda x: (x.max(1), x.argmax(1))
        ),
        record(
            "min_with_index", lambda x: ew.min_with_index(x, 0), lambda x: (x.min(0), x.argmin(0))
        ),
        record(
            "top_k",
            lambda x: ew.top_k(x, 4),
            lambda x: picked(x, first(4, descending(x))),
            **refuses(lambda x: ew.top_k(x, 10), pattern="top_k.*10"),
        ),
        record(
            "top_k",
            lambda x: ew.top_k(x, 2, largest=False),
            lambda x: picked(x, first(2, np.argsort(x, stable=True))),
        ),
    ]


ORDERING = [
    *ordering_records(ties, ORDERED),
    *ordering_records(ONE, ("float32",), **SMOOTH),
    *(
        written(
            name,
            lambda x, name=name: tuple(getattr(np, name)(x, axis) for axis in (0, 1, None)),
            ties,
            dtypes=REAL,
            **refuses(lambda x, name=name: getattr(np, name)(x[9:], 0), pattern="it is empty"),
        )
        for name in ("argmax", "argmin")
    ),
    written(
        "nanargmax", lambda x: ew.nanargmax(x, 1), ties, lambda x: first_number(x, max), FLOATS
    ),
    written(
        "nanargmin",
        lambda x: ew.nanargmin(x, 1),
        ties,
        lambda x: first_number(x, min),
        FLOATS,
        **refuses(lambda x: ew.nanargmin(x * np.nan, 1), ew.NumericsError, "only NaN"),
    ),
    like_numpy("argsort", ties, ORDERED, 0, keywords={"stable": True}),
    written("argsort", lambda x: ew.argsort(x, descending=True), ties, descending, ORDERED),
]

REDUCTIONS = [
    written("sum", lambda x: (x.sum(), x.sum(1), x.sum((0, 2))), CUBE, dtypes=SUMMED, **SMOOTH),
    written("mean", lambda x: (x.mean(), x.mean(0)), CUBE, dtypes=SUMMED, **SMOOTH),
    written("max", lambda x: np.max(x, 1, initial=2), ONE, dtypes=("int16", "float32"), **EXACT),
    *(like_numpy(name, arrays((7, 2)), SOME, 1) for name in ("all", "any")),
    written(
        "reduce",
        lambda x: ew.reduce(x, 10, lambda a, b: a + b, 1),
        ONE,
        lambda x: x.sum(1, x.dtype) + 10,
        ("float32", "int32", "uint8", "complex64"),
    ),
    written(
        "matmul",
        lambda a, b, c: (a @ b, a @ c, c @ c, a @ a.mT),
        arrays((2, 3, 4), (4, 5), (4,)),
        dtypes=(*SUMMED, "int64"),
        **SMOOTH,
        **refuses(lambda a, b, c: b @ b, pattern=r"\[4,5\]"),
    ),
    scatter_record("set", lambda old, new: new, SOME),
    scatter_record("add", np.add, SUMMED),
    scatter_record("min", np.minimum, ORDERED),
    scatter_record("max", np.maximum, ORDERED),
]


def halved(x):
    for _ in range(5):
        x = x / 2 if x.max() > 0.4 else x
    return x


def adamax_oracle(var, m, u, g):
    m, u = 0.9 * m + 0.1 * g, np.maximum(0.999 * u, abs(g))
    return var - 0.1 / (1 - 0.9**3) * m / (u + 1e-7), m, u


CONTROL = [
    written(
        "cond",
        lambda x: tuple(ew.cond(s * x.sum() > 0, lambda: x * x, lambda: -x) for s in (1, -1)),
        POSITIVE,
        lambda x: (x * x, -x),
        ("float32", "bfloat16"),
        **SMOOTH,
    ),
    written(
        "while_loop",
        lambda x: ew.while_loop(lambda x: x.max() > 0.4, lambda x: x / 2, x, max_iterations=5),
        ONE,
        halved,
        FLOATS,
        **SMOOTH,
    ),
    written(
        "scan",
        lambda xs, start: ew.scan(lambda total, x: (total + x, total + x), start, xs),
        TWO,
        lambda xs, start: (start + xs.sum(0, xs.dtype), start + xs.cumsum(0, xs.dtype)),
        ("float32", "uint8", "complex64"),
        **SMOOTH,
    ),
    written(
        "adamax",
        lambda *state: ew.adamax(*state, step=3, learning_rate=0.1),
        arrays(*[(3, 5)] * 4, low=0.1),
        adamax_oracle,
        FLOATS,
        **SMOOTH,
    ),
]

RECORDS = [*ELEMENTWISE, *CASTS, *CREATION, *LAYOUT, *ORDERING, *REDUCTIONS, *CONTROL]
