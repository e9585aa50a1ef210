"""The steps of a generated program. Each takes a `generator.Writer`, and returns new values."""

import functools
import math

import numpy as np
from fuzz.stateful import stateful_loop
from oracles import COMPLEX, DTYPES, FLOATS, INTEGERS, ORDERED

import edgewise as ew
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.numpy.indexing import subscripts
from edgewise.ir import dtypes, ops
from edgewise.ir.core import OPS
from edgewise.ir.types import TensorType
from edgewise.passes.targets.cpu.sorting import FEW, MANY
from edgewise.passes.targets.cpu.tiling import FEWEST_ROWS, LARGE_BYTES

MOVES = []


def move(weight, nests=False):
    def register(function):
        function.weight, function.nests = weight, nests
        MOVES.append(function)
        return function

    return register


# Elementwise


@functools.cache
def _takes(op, dtype):
    try:
        return bool(op.infer([TensorType((), dtype)] * op.arity, {}))
    except ew.DTypeError:
        return False


@move(12)
def any_elementwise_op(w):
    """Reads the records, so a new op is tried without a move of its own."""
    plain = [op for op in OPS.values() if op.elementwise and not op.attribute_names]
    op = w.choice(sorted(plain, key=lambda op: op.name))
    x = w.pick([dtype for dtype in DTYPES if _takes(op, dtype)])
    return MutableTracer(op(x._value, *(w.like(x)._value for _ in range(op.arity - 1))))


@move(4)
def promoted(w):
    x, apply = (
        w.pick(),
        w.choice([ew.add, ew.multiply, ew.divide, ew.less, ew.maximum, ew.remainder]),
    )
    return apply(x, w.choice([0, 1, 3, -0.0, 0.1]) if w.chance() else w.like(x, w.dtype()))


@move(3)
def compare_with_a_constant(w):
    """A backend that reasons about signs and ranges must not forget NaN and overflow."""
    x = w.choice([abs, ew.square, ew.relu, ew.exp, ew.negative, ew.positive])(w.pick(ORDERED))
    compare = w.choice([ew.less, ew.less_equal, ew.greater, ew.greater_equal, ew.equal])
    return compare(*w.random.sample([x, w.choice([0, 0, w.data((), x.dtype)])], 2))


@move(3)
def where(w):
    x = w.pick()
    return ew.where(w.like(x, dtypes.bool_) if w.chance() else x == w.like(x), x, w.like(x))


@move(4)
def cast(w):
    return w.choice([ew.astype, ew.astype, ew.saturate_cast])(w.pick(), w.dtype())


@move(1)
def bitcast(w):
    """Only from integers and arguments: the payload of a computed NaN is left open."""
    x = w.pick(INTEGERS) if w.chance() else w.argument(w.pick().shape, w.dtype(FLOATS))
    same_width = [dtype for dtype in INTEGERS + FLOATS if dtype.itemsize == x.dtype.itemsize]
    return MutableTracer(ops.bitcast(x._value, dtype=w.choice(same_width)))


@move(4)
def clips(w):
    x = w.pick(ORDERED)
    for _ in range(w.random.randint(1, 3)):
        bounds = [w.like(x) if w.chance(0.3) else w.data((), x.dtype) for _ in range(2)]
        x = ew.clip(x, *bounds) if w.chance() else w.choice([ew.relu, ew.relu6])(x)
    return x


@move(1)
def adamax(w):
    var = w.pick(FLOATS)
    m, u, g = (w.like(var, w.choice([var.dtype, dtypes.f32])) for _ in range(3))
    settings = {"step": w.choice([1, 7]), "learning_rate": 0.1, "epsilon": w.choice([0, 1e-7, 1])}
    return ew.adamax(var, m, abs(u), g, **settings, variant=w.choice(["keras", "torch"]))


# Ordering and reductions


def _lanes(w, among=ORDERED):
    """A value and an axis of it. Half are new, since few of the old ones have a long axis."""
    if w.chance():
        x = w.pick(among, rank=1)
        return x, w.axis(x)
    shape = w.random.choices([1, 2, 3, 17], k=w.choice([0, 1, 1, 2]))
    axis = w.choice([len(shape), w.random.randint(0, len(shape))])
    shape.insert(axis, w.choice([2, 5, 9, 16, 33, 64, 100, 257, 1000, 4099]))
    return w.argument(shape, w.dtype(among)), axis


@move(10)
def select(w):
    x, chosen = w.pick(ORDERED), [ew.argmax, ew.argmin, ew.max, ew.min]
    options = {"axis": w.axes(x), "keepdims": w.chance(0.3)}
    if w.chance(0.3):
        pair = w.choice([ew.max_with_index, ew.min_with_index])
        return pair(x, **options, index_dtype=w.dtype(INTEGERS))
    if w.chance(0.1):
        return w.choice([ew.nanargmax, ew.nanargmin])(x, **options)
    return [find(x, **options) for find in w.random.sample(chosen, w.choice([1, 1, 2, 4]))]


@move(5)
def rank(w):
    x = w.pick(ORDERED, rank=1)
    axis = w.axis(x)
    if w.chance():
        return w.choice([ew.sort, ew.argsort])(x, axis, descending=w.chance())
    k = w.choice([0, 1, 1, 2, 3, FEW, FEW + 1, x.shape[axis]])
    return ew.top_k(x, k, axis, largest=w.chance())


@move(0.5)
def top_k_of_many(w):
    """Its operand is larger than other steps may see."""
    w.require(w.is_outermost)
    length = w.choice([3, FEW - 1, FEW, FEW + 1, 8 * FEW - 1, 8 * FEW, 1001, MANY + 1])
    inner = w.choice([1, 1, 4])
    shape = (-(-MANY // (length * inner)) - w.chance(0.2), length, inner)
    dtype = w.dtype(ORDERED)
    x = w.argument(shape, dtype, w.data(shape, dtype))
    return ew.top_k(x, w.choice([1, 2, 3, FEW, FEW + 1]), 1, largest=w.chance())


@move(0.2)
def select_from_a_large_product(w):
    w.require(w.is_outermost)
    dtype = w.dtype([dtypes.f32, dtypes.f64, dtypes.i64])
    rows = w.choice([2 * FEWEST_ROWS - 1, 2 * FEWEST_ROWS, 4 * FEWEST_ROWS + 1, 1021])
    columns = -(-LARGE_BYTES // (rows * dtype.itemsize)) - w.chance(0.1)
    a, b, bias = (
        w.argument(shape, dtype, w.data(shape, dtype, whole=True))
        for shape in [(rows, 3), (3, columns), w.choice([(columns,), (rows, 1)])]
    )
    scores = w.choice([ew.positive, ew.relu, lambda x: x - bias])(a @ b)
    find = w.choice([ew.argmax, ew.min, ew.max_with_index, lambda x, axis: ew.top_k(x, 2, axis)])
    return find(scores, w.choice([0, 1, 1]))


@move(3)
def total(w):
    x = w.pick()
    return w.choice([ew.sum, ew.sum, ew.mean, ew.all, ew.any])(x, w.axes(x), keepdims=w.chance())


@move(2)
def cumsum(w):
    x, axis = _lanes(w, DTYPES)
    return np.cumsum(ew.flip(x, axis) if w.chance(0.2) else x, axis)


@move(1)
def running(w):
    x, axis = _lanes(w, ORDERED)
    return w.choice([np.maximum, np.minimum, np.multiply]).accumulate(x, axis)


@move(2)
def reduce(w):
    x = w.pick(ORDERED)
    xs = (x, *(w.like(x, w.dtype(ORDERED)) for _ in range(w.choice([0, 0, 1, 2]))))
    exact = [ew.maximum, ew.minimum, ew.add, ew.multiply, ew.bitwise_xor]
    joins = [w.choice(exact[:2] if x.dtype in FLOATS else exact) for x in xs]

    def combine(a, b):
        return tuple(join(*pair) for join, *pair in zip(joins, a, b, strict=True))

    return ew.reduce(xs, tuple(w.data((), x.dtype) for x in xs), combine, w.axes(x))


@move(2)
def matmul(w):
    x = w.pick(rank=1)
    batch = x.shape[:-2] if w.chance() else ()
    return x @ w.argument((*batch, x.shape[-1], w.choice([1, 3, 33])), x.dtype)


@move(1)
def matrix_times_vector(w):
    """Either may come first, and the matrix may be stored transposed, or in a narrower type."""
    dtype, rows, length = w.dtype(), w.choice([1, 3, 8, 67]), w.choice([1, 5, 16, 100, 515])
    stored = w.choice([dtype, dtype, dtypes.i8, dtypes.f16]) if dtype in FLOATS else dtype
    a = w.argument((rows, length), stored) if w.chance() else w.argument((length, rows), stored).T
    a, v = a.astype(dtype), w.argument((length,), dtype)
    return w.choice([lambda: a @ v, lambda: v @ a.T, lambda: a @ v[:, None]])()


@move(1)
def conv(w):
    x = w.pick(FLOATS, rank=2)
    x = x if x.ndim > 2 else x[..., None]
    w.require(math.prod(w.concrete(x.shape)) < 1000)
    taps = [w.choice([1, 2, 3]) for _ in x.shape[2:]]
    weight = w.argument((*taps, x.shape[-1], w.choice([1, 4])), x.dtype)
    options = {"stride": w.choice([1, 2]), "dilation": w.choice([1, 2])}
    slide = w.choice([ew.nn.conv, ew.nn.conv_transpose])
    return slide({"weight": weight}, x, padding=w.choice([0, 1, "same"]), **options)


# Sorts that are partly used


def _along(x, axis, item):
    return x[(slice(None),) * axis + (item,)]


def _part(w, x, axis):
    """Some positions along the axis: from an end or the middle, one of them, or a gather."""
    n = w.concrete(x.shape)[axis]
    w.require(n)
    k, at = w.choice([0, 1, 1, 2, 3, 5, FEW, FEW + 1, n // 2, n - 1]), w.random.randrange(n)
    step = w.choice([1, 1, 1, 2, 3])
    ranks = [0, -1, min(k, n - 1), -min(k + 1, n), n // 2, (n - 1) // 2, at]
    per_lane = (*x.shape[:axis], w.choice([1, 2]), *x.shape[axis + 1 :])
    slices = [
        slice(None, k, step),
        slice(-k, None, step),
        slice(None, -k - 1, -step),
        slice(k, None, -step),
        slice(1, k + 1, step),
        slice(at, at + k, step),
        slice(None, None, n // 3 + 1),
    ]
    return w.choice(
        [
            *[lambda: _along(x, axis, w.choice(slices))] * 6,
            *[lambda: _along(x, axis, w.choice(ranks))] * 2,
            lambda: _along(x, axis, np.array(w.random.choices(ranks, k=w.choice([1, 2, 4])))),
            lambda: _along(x, axis, w.indices(w.choice([(), (3,)]), n, w.chance(0.1))),
            lambda: ew.take_along_axis(x, w.indices(per_lane, n, 0), axis),
        ]
    )()


def _negated(x):
    return ~x if x.dtype.kind == "b" else -x


def _disguised(w, x, axis):
    """x after a step that may stand between a sort and its use, and where the axis is then."""
    order, other = w.random.sample(range(x.ndim), x.ndim), w.axis(x) % x.ndim
    elementwise = [
        _negated,
        _negated,
        lambda x: x * 2 + 1,
        lambda x: x.astype(w.dtype(ORDERED)),
        lambda x: ew.maximum(x, w.like(x)),
        lambda x: ew.where(w.like(x, dtypes.bool_), x, ew.flip(x, axis)),
    ]
    return w.choice(
        [
            *[lambda: (w.choice(elementwise)(x), axis)] * 3,
            *[lambda: (ew.flip(x, axis), axis)] * 2,
            lambda: (ew.flip(x, other), axis),
            lambda: (ew.transpose(x, order), order.index(axis)),
            lambda: (ew.expand_dims(x, other), axis + (other <= axis)),
            lambda: (ew.broadcast_to(x, (2, *x.shape)), axis + 1),
            lambda: (x.reshape(-1, *x.shape[axis:]), 1),
            lambda: (x.reshape(*x.shape[:axis], -1), axis),  # This one mixes the lanes.
            lambda: (_along(x, other, w.choice([slice(1, None), slice(None, -1)])), axis),
        ]
    )()


def _use(w, x, axis):
    for _ in range(w.choice([0, 0, 1, 1, 2, 3])):
        x, axis = _disguised(w, x, axis)
    return _part(w, x, axis)


@move(10)
def partly_used_sort(w):
    x, axis = _lanes(w)
    axis %= x.ndim
    keys, options = _negated(x) if w.chance(0.3) else x, {"descending": w.chance()}
    sort, argsort = ew.sort, ew.argsort
    if w.chance(0.2):
        sort, argsort, options = np.partition, np.argpartition, {"kth": w.choice([0, 1, -1])}
    values, order = (f(keys, axis=axis, **options) for f in (sort, argsort))
    carried = ew.take_along_axis(w.choice([x, x, w.like(x)]), order, axis)
    sources = w.choice([[values], [values], [order], [order], [carried], [values, order, carried]])
    parts = [_use(w, w.choice(sources), axis) for _ in range(w.choice([1, 1, 1, 2, 3]))]
    if w.chance(0.15):
        some = _part(w, order, axis)
        some = some if some.ndim == x.ndim else ew.expand_dims(some, axis)
        parts.append(ew.take_along_axis(x, some, axis))
    return [*parts, w.choice(sources)] if w.chance(0.15) else parts


@move(3)
def quantiles(w):
    x, axis = _lanes(w, INTEGERS + FLOATS)
    if w.chance(0.2):
        width = w.choice([2, 3, 8, 25])
        x, axis = np.lib.stride_tricks.sliding_window_view(x, width, axis), -1
        if w.chance(0.3):
            return w.choice([np.max, np.min])(x, axis)
    options = {"axis": w.choice([axis, axis, axis, None, w.axes(x)]), "keepdims": w.chance(0.2)}
    if w.chance(0.4):
        return w.choice([np.median, np.nanmedian])(x, **options)
    q = np.array(w.choice([0.0, 1.0, 0.5, w.random.random(), [0.01, 0.99], [0.75, 0.25, 0.5]]))
    q = w.argument(q.shape, q.dtype, q) if w.chance(0.4) else q
    method = w.choice(["linear", "linear", "lower", "higher", "nearest", "midpoint"])
    return w.choice([np.quantile, np.nanquantile])(x, q, method=method, **options)


# Searching and counting


@move(2)
def searchsorted(w):
    x, length = w.pick(ORDERED), w.choice([0, 1, 2, 7, 64, 1000])
    entries = w.data((length,), x.dtype)
    entries = w.argument((length,), x.dtype, entries) if w.chance(0.7) else entries
    return ew.searchsorted(ew.sort(entries), x, side=w.choice(["left", "right"]))


@move(3)
def scatter_single_elements(w):
    count, bins = w.choice([0, 1, 7, 100, 5000]), w.choice([1, 3, 16, 256, 1000])
    at = w.indices((count,), bins, overshoot=w.chance(0.2))
    if w.chance(0.3):
        at = (at % min(bins, 100)).astype(w.dtype(INTEGERS)) if w.chance(0.9) else at
        weights = w.argument((count,), w.dtype(ORDERED)) if w.chance() else None
        return np.bincount(at, weights, minlength=bins)
    dtype = w.dtype()
    x = w.argument((bins,), dtype) if w.chance() else ew.zeros(bins, dtype=dtype)
    update = getattr(x.at[at], w.choice(["set", "add", "add", "min", "max"]))
    return update(w.argument(w.choice([(count,), ()]), dtype), mode=w.choice(["raise", "drop"]))


@move(1)
def histogram(w):
    x = w.pick(INTEGERS + FLOATS)
    bins, ends = w.choice([1, 3, 8, 100]), w.choice([(-4, 4), (0, 1), (-0.3, 70)])
    return np.histogram(x, bins, ends, weights=w.like(x) if w.chance(0.3) else None)


@move(1)
def reduceat(w):
    x, axis = _lanes(w)
    n = w.concrete(x.shape)[axis]
    w.require(n)
    starts = np.sort(w.random.choices(range(n), k=w.choice([1, 3, n // 2 + 1])))
    starts = w.argument(starts.shape, starts.dtype, starts) if w.chance() else starts
    return w.choice([np.maximum, np.minimum, np.add]).reduceat(x, starts, axis)


# Layout and indexing


@move(4)
def rearrange(w):
    x = w.pick()
    return w.choice(
        [
            lambda: ew.transpose(x, w.random.sample(range(x.ndim), x.ndim)),
            lambda: ew.flip(x, w.axes(x)),
            lambda: x.reshape(*x.shape[: w.choice([0, 1])], -1),
            lambda: x.reshape(x.shape[::-1]),
            lambda: ew.concat([x, w.like(x)[..., : w.choice([0, 1, None])]], -1),
            lambda: ew.stack([x, w.like(x)], w.choice([0, -1])),
            lambda: ew.broadcast_to(x, (w.choice([0, 2, *x.shape]), *x.shape)),
            lambda: MutableTracer(ops.barrier(x._value)),
        ]
    )()


@move(1)
def sizes(w):
    x = w.pick(rank=1)
    length = x.shape[-1]
    return ew.arange(length), x * (length // 2 + 1)


def _subscript(w, x, overshoot):
    shape = w.choice([(), (3,), (2, 2), (0,), x.shape[:1]])

    def item(size):
        if w.chance(0.35):
            return w.indices(shape, size, overshoot)
        ends = [w.choice([None, None, 0, 1, -1, 3, size // 2]) for _ in range(2)]
        return w.choice([0, -1, *[slice(*ends, step) for step in (1, 1, 1, 2, -1, -3)]])

    return tuple(map(item, x.shape[: w.random.randint(1, x.ndim)]))


@move(4)
def read(w):
    x = w.pick(rank=1)
    axis = w.axis(x)
    if w.chance(0.2):
        mode = w.choice(["clip", "wrap", "fill"])
        return ew.take(x, w.indices((4,), x.shape[axis], 2), axis, mode=mode)
    if w.chance(0.15):
        return ew.take_along_axis(w.like(x), ew.argmax(x, axis, keepdims=True), axis)
    return x[_subscript(w, x, overshoot=w.chance(0.15))]


@move(4)
def write(w):
    x, mode = w.pick(rank=1), w.choice(["raise", "drop"])
    index = _subscript(w, x, overshoot=w.chance(0.1 if mode == "raise" else 0.7))
    shape = subscripts.parse(x._type, index, check=False).shape
    update = getattr(x.at[index], w.choice(["set", "set", "add", "min", "max"]))
    return update(w.argument(shape if w.chance(0.8) else (), x.dtype), mode=mode)


# Control flow and transforms


def _after_steps(w, x, *given):
    """A value of x's type that depends on a block of steps."""
    made = [y for y in w.block(w.random.randint(1, 3), *given, x) if y.dtype not in COMPLEX]
    for y in reversed(made):
        if str(y.shape) == str(x.shape):
            return y.astype(x.dtype)
    if not made:
        return x
    one = ew.max(made[-1], initial=0).astype(x.dtype)
    return ew.where(w.like(x, dtypes.bool_), x, one)


def _truth(w):
    x = w.pick(ORDERED)
    return ew.any(x > w.like(x)) if w.chance() else w.argument((), bool)


@move(2, nests=True)
def cond(w):
    x = w.pick()
    return ew.cond(_truth(w), lambda x: _after_steps(w, x), lambda x: _after_steps(w, x), x)


@move(2, nests=True)
def while_loop(w):
    turns = w.argument((), "int32", np.array(w.choice([0, 1, 3]), np.int32))
    return ew.while_loop(
        lambda carry: carry[0] < turns,
        lambda carry: (carry[0] + 1, _after_steps(w, carry[1])),
        (np.int32(0), w.pick()),
        max_iterations=w.choice([None, 2, 4]),
    )[1]


@move(2, nests=True)
def scan(w):
    xs = w.pick(rank=1)
    w.require(w.concrete(xs.shape)[0] <= 8)

    def step(carry, row):
        return _after_steps(w, carry, row), _after_steps(w, row, carry)

    return ew.scan(step, w.pick(), xs, reverse=w.chance())


move(0.5, nests=True)(stateful_loop)


@move(4, nests=True)
def gradient(w):
    def floats(x):
        return [y for y in w.block(w.random.randint(1, 4), x) if y.dtype in FLOATS][-2:] or [x]

    results, pullback = ew.vjp(floats, w.pick(FLOATS))
    return *results, *pullback([w.like(y) for y in results])


@move(2, nests=True)
def vmap(w):
    x = w.pick(rank=1)
    w.require(max(w.concrete(x.shape)) <= 8)
    return ew.vmap(lambda row: w.block(w.random.randint(1, 3), row)[-2:] or [row], w.axis(x))(x)
