"""Chains of `+ - * /`, `sqrt` and casts as a user writes them, which must give NumPy's bits.

The oracle is the chain itself, run on NumPy's arrays. An element is left out from where it meets
a subnormal number, which float16 does not have to fear.
"""

import operator
import random

import numpy as np
from ml_dtypes import finfo
from oracles import FLOATS, assert_same, differences, edge_values

import edgewise as ew

LENGTHS = [1, 3, 17, 64, 1000, 5000, 70_000]
CONSTANTS = [0.0, -0.0, 1, -1, 2, 0.5, 3, 41, 0.1, 0.3, 1e-3, 1e4, 1.38e-23, 1e20, np.inf]
BINARY = [operator.add, operator.sub, operator.mul, operator.truediv]
UNARY = {
    "root": np.sqrt,
    "root of the size": lambda x: np.sqrt(abs(x)),
    "square": lambda x: x**2,
    "negative": operator.neg,
    "reversed": lambda x: x[::-1],
    "rolled": lambda x: np.roll(x, 1),
    "first": lambda x: np.broadcast_to(x[:1], x.shape),
}
MOVED = {"reversed", "rolled", "first"}


class Chain:
    """Steps over earlier values, of which many are read more than once."""

    def __init__(self, seed):
        chance, rng = random.Random(seed), np.random.default_rng(seed)
        self._seed, self.dtype = seed, chance.choice([*FLOATS, *FLOATS[2:]])
        length, edginess = chance.choice(LENGTHS), chance.choice([0, 0.05, 0.3])

        def data():
            sizes = 10.0 ** rng.uniform(-1, 1, length)
            plain = rng.normal(size=length) * sizes * chance.choice([1, 1, 1, 100, 1e15])
            edges = rng.choice(edge_values(self.dtype, subnormals=False), length)
            return np.where(rng.random(length) < edginess, edges, plain.astype(self.dtype))

        with np.errstate(over="ignore"):
            self.args = [data() for _ in range(3)]
        self.args.append(self.args[0].copy())  # Equal, as no compiler can know.

    def __call__(self, *args):
        return [x for x, _ in self._run(args, lambda x: False)]

    def expected(self):
        """Each result, and where it has met a subnormal."""
        with np.errstate(all="ignore"):
            return self._run(self.args, _is_subnormal)

    def _run(self, args, is_subnormal):
        chance, clear = random.Random(self._seed), np.zeros(len(self.args[0]), bool)
        values, unread = [(x, clear) for x in args], set()

        def pick():
            (i,) = chance.choices(range(len(values)), [1.7**i for i in range(len(values))])
            unread.discard(i)
            return values[i]

        for _ in range(chance.randint(2, 12)):
            (x, met), kind = pick(), chance.random()
            if kind < 0.45:
                y, also = pick()
                y, met = y.astype(x.dtype), met | also
                x, met = chance.choice(BINARY)(x, y), met | is_subnormal(y)
            elif kind < 0.7:
                with np.errstate(over="ignore"):
                    number = np.array(chance.choice(CONSTANTS)).astype(x.dtype)
                x = chance.choice(BINARY)(*chance.sample([x, number], 2))
            elif kind < 0.85:
                name = chance.choice(sorted(UNARY))
                x = UNARY[name](x).astype(x.dtype)
                met = UNARY[name](met) if name in MOVED else met
            elif kind < 0.9:
                y, also = pick()
                mask, met = y > 0, met | also
                x = chance.choice(BINARY)(*chance.sample([x, mask.astype(x.dtype)], 2))
            elif kind < 0.94:
                y, also = pick()
                x, met = np.where(y > 0, x, chance.choice([x * x, np.zeros_like(x)])), met | also
            else:
                x = x.astype(chance.choice(FLOATS))
            unread.add(len(values))
            values.append((x, met | is_subnormal(x)))
        return [values[i] for i in range(4, len(values)) if i in unread or chance.random() < 0.15]


def _is_subnormal(x):
    """Or the least normal number, to which a flushed result would have been rounded."""
    return (x.dtype != np.float16) & (x != 0) & (abs(x) <= finfo(x.dtype).tiny)


def check(seeds, **options):
    """The chains of these seeds share one compile, with `ew.jit`'s options."""
    chains = [Chain(seed) for seed in seeds]
    run = ew.jit(lambda args: [f(*xs) for f, xs in zip(chains, args, strict=True)], **options)
    for seed, chain, got in zip(seeds, chains, run([f.args for f in chains]), strict=True):
        for mine, (want, met) in zip(got, chain.expected(), strict=True):
            mine = np.where(differences(mine, want) & ~met, mine, want)
            assert_same(mine, want, f"the chain of seed {seed}")
