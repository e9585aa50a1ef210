"""Makes a well-typed program, and arguments for it, from a seed.

A program is a few *steps*. Each applies a move (see `moves`) to values that exist or to new
arguments. A step that is refused, or whose constraints the sizes break, is left out.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
import oracles

import edgewise as ew
from edgewise.frontend.capture.tracing import Capture
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir import builder, dims
from edgewise.ir.core import Function
from edgewise.ir.dims import Symbolic
from edgewise.ir.types import TensorType, substitute
from edgewise.passes.targets.cpu import THRESHOLDS
from edgewise.passes.targets.cpu.running import FUSED
from edgewise.passes.targets.cpu.sorting import FEW
from edgewise.passes.transforms.padding.data_sizes import pad_data_sizes

MOST_ELEMENTS = 60_000
LENGTHS = [*THRESHOLDS, *THRESHOLDS, FEW, FUSED]
DEEPEST = 2
LIKELY_DTYPES = [*oracles.DTYPES, *oracles.FLOATS, *[np.dtype("float32")] * 4]
WIDE_DTYPES = list(map(np.dtype, ["bool", "int64", "complex128", *["float64"] * 9]))


@dataclass(frozen=True)
class Case:
    function: Function
    args: list


class Unfit(Exception):
    """The move cannot be made with what it picked."""


def generate(seed, moves):
    refused = set()
    while True:
        writer = Writer(seed, moves, refused)
        try:
            function = Capture(writer.program, [], f"seed_{seed}").traced.function
            return Case(pad_data_sizes(function, gated=True)[0], writer.args)
        except (Unfit, ew.ShapeError, ew.DTypeError, ew.BoundsError, ew.GradientError):
            if writer.step is None:
                raise
            refused.add(writer.step)


class Writer:
    """What a move may ask for: random choices, values, and blocks of further steps."""

    def __init__(self, seed, moves, refused):
        self._seed, self._moves, self._refused = seed, moves, refused
        self.step = None

    def program(self):
        self.random = random.Random(self._seed)
        self._root, self._path = builder.current(), ()
        self.args, self.sizes, self.values = [], {}, []
        self._has_subnormals = self.chance(0.3)
        is_smooth = self.chance(0.15)  # Finite differences need double precision, and no edges.
        self._dtypes = WIDE_DTYPES if is_smooth else LIKELY_DTYPES
        self._edginess = 0 if is_smooth else self.choice([0, 0.02, 0.3, 1])
        self.values.append(self.argument(self._first_shape()))
        made = self.block(self.random.randint(2, 7))
        used = {x for op in self._root.ops for x in op.operands}
        return [x for x in made if x._value not in used or self.chance(0.2)][-6:]

    def _first_shape(self):
        lengths = self.random.choices(
            [0, 1, 2, 3, 5, 8], [1, 2, 4, 4, 4, 2], k=self.choice([1, 2, 2, 3])
        )
        if self.chance(0.3):
            lengths[0] = self.choice(LENGTHS) + self.choice([-1, 0, 1, 1, 37])
            if len(lengths) > 1:  # Schedules also ask for a least number of elements.
                lengths[1] = (
                    max(THRESHOLDS) // max(math.prod(lengths[::2]), 64 * (0 in lengths)) + 1
                )
            self.random.shuffle(lengths)
        named = self.chance(0.4)
        self.sizes = {
            name: n for name, n in zip("nmk", lengths, strict=False) if named and self.chance(0.7)
        }
        return tuple(
            dims.named(name) if name in self.sizes else n
            for name, n in zip("nmk", lengths, strict=False)
        )

    def block(self, count, *given):
        """Takes steps, which also see the `given` values. Returns the values that they make."""
        outer, path, chance, made = self.values, self._path, self.random, []
        self.values = [*outer, *given]
        for _ in range(count):
            self.step = self._path = step = (*path, chance.getrandbits(32))
            if step in self._refused:
                continue
            self.random = random.Random(step[-1])
            moves = [move for move in self._moves if not move.nests or len(step) <= DEEPEST]
            (move,) = self.random.choices(moves, [move.weight for move in moves])
            results = move(self)
            results = list(results) if isinstance(results, tuple | list) else [results]
            self._see_that_sizes_fit(results)
            self.values += results
            made += results
        self.values, self.random = outer, chance
        self._path, self.step = path, path or None
        return made

    def _see_that_sizes_fit(self, results):
        for constraint in list(self._root.constraints):
            constraint.impose(self.sizes)
        for x in results:
            self.require(math.prod(self.concrete(x.shape)) <= MOST_ELEMENTS and x.ndim <= 5)

    def require(self, condition):
        if not condition:
            raise Unfit

    @property
    def is_outermost(self):
        return len(self._path) == 1

    def concrete(self, shape):
        return substitute(shape, self.sizes)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def choice(self, options):
        self.require(len(options))
        return self.random.choice(list(options))

    def dtype(self, among=oracles.DTYPES):
        return self.choice([dtype for dtype in self._dtypes if dtype in among])

    def axis(self, x):
        return self.choice(range(-x.ndim, x.ndim))

    def axes(self, x):
        if x.ndim and self.chance(0.7):
            return self.axis(x)
        return tuple(self.random.sample(range(x.ndim), self.random.randint(0, x.ndim)))

    def pick(self, among=oracles.DTYPES, rank=0):
        """A value of one of these types and at least this rank. Recent ones are likelier."""
        ranked = [x for x in self.values if x.ndim >= rank]
        fitting = [x for x in ranked if x.dtype in among]
        if fitting:
            return self.random.choices(fitting, [1.6**i for i in range(len(fitting))])[0]
        return self.argument(self.choice(ranked).shape, self.dtype(among))

    def like(self, x, dtype=None):
        """Another value of x's shape: an old one, a new argument, a constant or a broadcast."""
        dtype, shape = dtype or x.dtype, x.shape
        old = [y for y in self.values if str(y._type) == str(TensorType(shape, dtype))]
        if old and self.chance(0.4):
            return self.choice(old)
        part = shape[self.random.randint(0, len(shape)) :] if self.chance(0.4) else shape
        is_static = not any(isinstance(size, Symbolic) for size in part)
        if self.chance(0.35):
            return ew.broadcast_to(self.data(part if is_static else (), dtype), shape)
        return ew.broadcast_to(self.argument(part, dtype), shape)

    def argument(self, shape, dtype=None, data=None):
        dtype = np.dtype(dtype or self.dtype())
        if data is None:
            self.require(math.prod(self.concrete(shape)) <= MOST_ELEMENTS or not self.args)
            data = self.data(self.concrete(shape), dtype)
        self.args.append(data)
        return MutableTracer(
            self._root.param(TensorType(tuple(shape), dtype), f"x{len(self.args)}")
        )

    def indices(self, shape, size, overshoot):
        """An argument that indexes an axis of this size, and may reach beyond both ends."""
        (size,), dtype = self.concrete((size,)), self.choice(["int32", "int64"])
        reach = max(size + overshoot, 1)
        return self.argument(
            shape, dtype, self._numpy().integers(-reach, reach, self.concrete(shape), dtype)
        )

    def data(self, shape, dtype, whole=False):
        """Small numbers with many ties, and a share of the type's edges.

        With `whole`, sums of their products are exact in any order.
        """
        rng = self._numpy()
        if dtype in oracles.COMPLEX:
            return self.data((*shape, 2), np.dtype(dtype.char.lower())).view(dtype)[..., 0]
        plain = rng.integers(-4 * (dtype.kind != "u"), self.choice([3, 5, 100]), shape)
        if dtype in oracles.FLOATS and not whole and self.chance():
            plain = rng.normal(size=shape) * self.choice([3, 3, 3, 3, 0.3, 1e-3, 1e-8])
        edges = rng.choice(oracles.edge_values(dtype, self._has_subnormals), self.choice([1, 3, 9]))
        if whole:
            edges = np.array([np.inf, -np.inf, np.nan] if dtype in oracles.FLOATS else edges, dtype)
        is_edge = rng.random(shape) < min(
            self._edginess, self.choice([1, 1, 3 / (math.prod(shape) + 1)])
        )
        plain = np.asarray(plain > 0 if dtype.kind == "b" else plain).astype(dtype)
        return np.where(is_edge, rng.choice(edges, shape), plain)

    def _numpy(self):
        return np.random.default_rng(self.random.getrandbits(32))
