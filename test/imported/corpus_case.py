"""A case of the corpus: a JAX function, its inputs, and how closely it must agree with XLA.

Inputs are written as `f32[3,4] i32[5]:-2..9`. After the colon comes a range, `ties` for a few
values that repeat, or `edge` for the extremes of a type, with NaN and both zeros. Without one,
floats are normal and integers are small. None is subnormal, since XLA flushes those.
"""

import dataclasses
import functools
import re
import zlib
from collections.abc import Callable

import jax
import ml_dtypes
import numpy as np

TYPES = {
    "bool": np.dtype(bool),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"c{bits}": np.dtype(f"complex{bits}") for bits in (64, 128)},
}
FLOAT_EDGES = np.array([0, 0.5, 1, 1.5, 2.5, 3, 7, 300, np.inf, np.nan])


def _array(rng, dtype, shape, values, smooth):
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "c":
        x = np.empty(shape, dtype)
        x.real, x.imag = (_array(rng, TYPES["f64"], shape, values, smooth) for _ in range(2))
        return x
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if values == "edge":
            edges = [low, low + 1, max(low, -1), 0, 1, 2, 7, 8 * dtype.itemsize, high - 1, high]
            return rng.choice(np.array(edges, dtype), shape)
        bounds = {"": (max(low, -9), 9), "ties": (0, 2), "any": (low, high)}.get(values)
        return rng.integers(*bounds or map(int, values.split("..")), shape, dtype, endpoint=True)
    if ".." in values:
        return rng.uniform(*map(float, values.split("..")), shape)
    if smooth or not values:
        x = rng.normal(size=shape)
        return np.copysign(np.maximum(abs(x), 1e-3), x)
    sizes = FLOAT_EDGES if values == "edge" else FLOAT_EDGES[:3]
    return rng.choice(np.concatenate([sizes, -sizes]), shape)


def arrays(rng, text, smooth=False):
    """The arrays that `text` describes. Smooth floats have no ties and no edge values."""
    made = []
    for word in text.split():
        name, sizes, values = re.fullmatch(r"(\w+)\[(.*)\]:?(.*)", word).groups()
        shape = tuple(int(size) for size in sizes.split(",") if size)
        made.append(np.asarray(_array(rng, TYPES[name], shape, values, smooth), TYPES[name]))
    return made


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    fn: Callable
    inputs: str | Callable  # A function takes a generator, and gives the arguments.
    exact: bool = False
    differentiable: bool = False
    refused: str = ""  # Words of the error, if the module has something that edgewise may refuse.
    refused_in_jax: str = ""  # The same for `from_jax`, which does not get the module of a CPU.
    oracle: Callable | None = None  # Stands in for `fn` where JAX or XLA is at fault.

    @property
    def seed(self):
        return zlib.crc32(self.name.encode())

    @property
    def x64(self):
        return isinstance(self.inputs, str) and bool(re.search(r"[iuf]64|c128", self.inputs))

    @property
    def expected(self):
        return self.oracle or jax.jit(self.fn)

    def arguments(self, smooth=False):
        rng = np.random.default_rng(self.seed)
        return self.inputs(rng) if callable(self.inputs) else arrays(rng, self.inputs, smooth)


close = Case
exact = functools.partial(Case, exact=True)
smooth = functools.partial(Case, differentiable=True)
moves = functools.partial(Case, exact=True, differentiable=True)


def over(types, kind, name, fn, inputs, **options):
    """A case for each of the types, which stand for T in the inputs."""
    return [kind(f"{name}-{t}", fn, inputs.replace("T", t), **options) for t in types.split()]


def refused_everywhere(words):
    return {"refused": words, "refused_in_jax": words}


def each(module, names, *args, **options):
    """A function that calls several of a module's functions on the same arguments."""
    return lambda *xs: [getattr(module, name)(*xs, *args, **options) for name in names.split()]
