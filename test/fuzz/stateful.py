"""Random loops that write into, swap and keep several arrays. Their arithmetic is exact."""

import numpy as np

import edgewise as ew

SHAPES = [(3,), (17,), (40,), (2, 2), (5, 5), (3, 19), (18, 4), (2, 3, 7), (9, 9)]
DEEPEST = 3
MOST_ARGUMENTS = 2
"""That a program has so far. One such loop is as large as all its other steps."""


class _Writer:
    """A state is a list of arrays of one type and shape, and then one integer."""

    def __init__(self, random):
        self.random = random

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def index(self, state, size):
        number = state[-1] * self.random.randrange(1, 5) + self.random.randrange(size)
        return number % (3 * size if self.chance(0.002) else size)

    def subscript(self, state, shape):
        def part(size):
            first = self.random.randrange(size)
            count = self.random.randint(1, size - first)
            start = self.index(state, size - count + 1)
            start = np.clip(start, 0, size - count) if self.chance(0.7) else start
            return self.random.choice(
                [
                    *[self.index(state, size)] * 3,
                    slice(None),
                    slice(first, first + count, self.random.choice([1, 1, 2])),
                    slice(None, None, -1),
                    slice(start, start + count),
                ]
            )

        if self.chance(0.15):
            count = self.random.choice([2, 5, 20])
            return (np.arange(count) * self.index(state, 3) + self.index(state, 3)) % shape[0]
        return tuple(map(part, shape[: self.random.randint(1, len(shape))]))

    def array(self, state, old, depth=2):
        x, y = (
            self.array(state, old, depth - 1)
            if depth and self.chance(0.3)
            else self.random.choice(old if self.chance(0.15) else state[:-1])
            for _ in range(2)
        )
        axis = self.random.randrange(x.ndim)
        return self.random.choice(
            [
                *[lambda: x] * 4,
                lambda: x + y,
                lambda: np.where(x > y, x, y - 1),
                lambda: np.flip(x, axis),
                lambda: np.roll(x, self.random.randint(1, 3), axis),
                lambda: x.T.reshape(x.shape),
                lambda: (x + 1).T.reshape(x.shape),
                lambda: x - y.max(axis, keepdims=True),
                lambda: x + y.argmin(axis, keepdims=True).astype(x.dtype),
                lambda: x + y.sum(axis, x.dtype, keepdims=True),
                lambda: np.cumsum(x, axis, x.dtype),
                lambda: np.sort(x, axis),
                lambda: np.broadcast_to(x[self.index(state, len(x))], x.shape),
                lambda: np.full_like(x, 3),
            ]
        )()

    def block(self, state, old, depth):
        for _ in range(self.random.randint(1, 5)):
            old = [*old, *state[:-1]]
            state = self.statement(list(state), old, depth)
        return state

    def statement(self, state, old, depth):
        places = range(len(state) - 1)
        i, j = self.random.choice(places), self.random.choice(places)
        kind = self.random.choice("wwwwrrase" + "ccclf" * (depth < DEEPEST))
        x = state[i]
        if kind == "w":
            turn = np.transpose if self.chance(0.15) else lambda x: x
            target, source = (self.subscript(state, turn(x).shape) for _ in range(2))
            y = turn(self.array(state, old))
            a, b = y[source]._type, y[target]._type
            new = y[source] if a.is_static and b.is_static and a == b else y[target] + 1
            update = getattr(turn(x).at[target], self.random.choice(["set", "set", "add", "max"]))
            state[i] = turn(update(new))
        elif kind == "r":
            read = self.array(state, old)[self.subscript(state, x.shape)]
            state[-1] = state[-1] + read.sum().astype(np.int64) % 7
        elif kind == "e":
            state[i] = x = x.copy()
            row = x[self.index(state, len(x))] if x.ndim > 1 and self.chance() else x
            row = self.random.choice([row, row[1:], row[::2]])
            row[self.index(state, len(row))] += state[-1].astype(x.dtype)
        elif kind == "a":
            state[i] = self.array(state, old)
        elif kind == "s":
            state[i], state[j] = state[j], x
        else:
            return self.nested(kind, state, old, depth + 1)
        return state

    def nested(self, kind, state, old, depth):
        def block(state):
            return self.block(state, old, depth)

        if kind == "c":
            sides = [block, block if self.chance() else list]
            return ew.cond(self.index(state, 3) > 0, *self.random.sample(sides, 2), state)
        if kind == "l":
            turns = self.index(state, 4)
            return ew.while_loop(
                lambda c: c[0] < turns, lambda c: (c[0] + 1, block(c[1])), (np.int64(0), state)
            )[1]
        state, history = ew.scan(
            lambda state, _: (block(state), state[0]), state, length=3, reverse=self.chance()
        )
        return [*state[:-2], history[1], state[-1]] if self.chance(0.3) else state


def stateful_loop(w):
    w.require(w.is_outermost and len(w.args) <= MOST_ARGUMENTS)
    writer, shape, dtype = _Writer(w.random), w.choice(SHAPES), w.choice(["i1", "i4", "i8", "i8"])
    arrays = [w.argument(shape, dtype) for _ in range(w.random.randint(1, 4))]
    state = [w.choice([x, x, x + 1, arrays[0], np.zeros_like(x)]) for x in arrays]

    def step(state, i):
        state = writer.block([*state[:-1], state[-1] + i], arrays, 1)
        return state, state[-1]

    state, numbers = ew.scan(step, [*state, w.argument((), "i8") % 5], np.arange(4))
    return *state, numbers
