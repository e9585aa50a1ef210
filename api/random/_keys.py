"""Keys, and the generator that turns them into bits.

The generator is Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, "Parallel random
numbers: as easy as 1, 2, 3", 2011). Each element encrypts its own position under the key.
"""

from __future__ import annotations

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import as_size, caller, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.dims import Shape
from edgewise.ir.dtypes import i64, u32, u64
from edgewise.ir.errors import DTypeError, ShapeError
from edgewise.ir.ops.rules import check_shape
from edgewise.ir.types import TensorType

_ROUNDS = 20
_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = 0x1BD11BDA
_KEY_HINT = "make a key with ew.random.key(seed), and more from it with split"


def threefry(key: ArrayLike, counter: Value) -> tuple[Value, Value]:
    """The two words that each u64 counter encrypts to."""
    words = value(key)
    if words.dtype != u32:
        raise DTypeError(f"{caller()} needs a key, u32[2], but has {words.type}", _KEY_HINT)
    require_same_shape(
        words.shape,
        (2,),
        lambda: ShapeError(f"{caller()} needs one key, u32[2], but has {words.type}", _KEY_HINT),
    )
    # Fused with the rounds that made its key, a draw never finishes compiling on jaxlib 0.11.
    words = ops.barrier(words)
    first, second = (ops.reshaped(ops.slice_axis(words, 0, i, 1), ()) for i in (0, 1))
    schedule = [
        ops.spread(word, counter.shape)
        for word in (first, second, ops.xor(ops.xor(first, second), _PARITY))
    ]
    a, b = halves(counter)
    a, b = a + schedule[0], b + schedule[1]
    for i in range(_ROUNDS):
        a, distance = a + b, _ROTATIONS[i % 8]
        b = ops.xor(a, ops.shift_left(b, distance) | ops.shift_right(b, 32 - distance))
        if i % 4 == 3:
            n = i // 4 + 1
            a, b = a + schedule[n % 3], b + schedule[(n + 1) % 3] + n
    return a, b


def halves(x: Value) -> tuple[Value, Value]:
    return ops.cast(ops.shift_right(x, 32), u32), ops.cast(x, u32)


def _pairs(a: Value, b: Value) -> Array:
    return Tracer(ops.concat(*(ops.reshape(x, shape=(*x.shape, 1)) for x in (a, b)), axis=a.rank))


def positions(shape: Shape) -> Value:
    check_shape(caller(), shape)
    if not shape:
        return ops.splat(0, TensorType((), u64))
    return ops.cast(ops.flat_positions(shape, tuple(range(len(shape))), i64), u64)


def _integer_scalar(x: ArrayLike, name: str) -> Value:
    number = value(x)
    if number.dtype not in dtypes.INTEGER or number.rank:
        raise DTypeError(
            f"{caller()} needs one integer for {name}, not {number.type}", "pass an int"
        )
    return ops.cast(number, u64)


@traceable
def key(seed: ArrayLike) -> Array:
    """The key for a 64-bit integer: its high and its low word, as u32[2]."""
    return _pairs(*halves(_integer_scalar(seed, "the seed")))


@traceable
def split(key: ArrayLike, count: int = 2) -> Array:
    """`count` new keys, as u32[count, 2]. Use a key once: to draw from, or to split."""
    return _pairs(*threefry(key, positions((as_size(count, "count"),))))


@traceable
def fold_in(key: ArrayLike, number: ArrayLike) -> Array:
    """A new key for each integer, such as a step's number: `split(key, n)[number]`, for any n."""
    return _pairs(*threefry(key, _integer_scalar(number, "number")))
