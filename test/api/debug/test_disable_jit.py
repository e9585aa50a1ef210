import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest

import edgewise as ew
from edgewise.frontend.core import trees

X = np.float32([[1.5, -2, 3], [4, 0.5, -1]])


def with_a_row(x):
    return x.at[0].set(7)


class Model:
    scale = 2

    @ew.jit
    def apply(self, x):
        return self.helper(x) * self.scale

    def helper(self, x):
        return with_a_row(x + 1)


@dataclass
class Dense:
    w: np.ndarray
    has_bias: bool = True

    @ew.jit
    def doubled(self):
        self.w = self.w * 2
        return self


def accumulated(x):
    def step(carry, row):
        carry["sum"] += row
        return {"sum": carry["sum"], "n": carry["n"] + 1}, (carry["sum"], carry["n"], None)

    return ew.scan(step, {"sum": np.zeros(3, np.float32), "n": 0}, x, reverse=True)


@ew.jit
def half(n):
    return n / 2


CALLS = {
    "kinds": ew.jit(lambda x: (x.sum(), ew.relu(x), {"a": x.T, "b": 2.5, "c": "text", "d": None})),
    "nested": ew.jit(lambda x: x * half(3)),
    "at": ew.jit(lambda x: with_a_row(np.where(x > 0, x, 0))),
    "method": Model().apply,
    "placed": ew.jit(lambda x: x + 1, device="cpu"),
    "scan": accumulated,
    "jitted scan": ew.jit(accumulated),
    "scan from a number": lambda x: ew.scan(lambda c, y: (c + y, c), 0, x),
    "scan of nothing": lambda x: ew.scan(lambda c, y: (c + y, c), 0, x[:0]),
    "scan with at": lambda x: ew.scan(lambda c, y: (c.at[0].add(y[1]), None), np.zeros(2), x),
    "while": lambda x: ew.while_loop(lambda c: c.max() > 1, lambda c: c / 2, x),
    "limit": lambda x: ew.while_loop(lambda c: True, lambda c: c * 2, x, max_iterations=3),
    "cond": lambda x: ew.cond(x[0, 1] > 0, np.sum, np.max, x),
    "vmap": ew.vmap(lambda y: (y[::-1], y.argmax(), 1.0), 1, (1, 0, None)),
    "vmap of cond": ew.vmap(lambda y: ew.cond(y[1] > 0, lambda: y[1], lambda: 0.0)),
    "vmap with a flag": ew.vmap(Dense),
    "scan with a flag": lambda x: ew.scan(lambda c, y: (c, Dense(y)), None, x),
    "a dataclass": ew.jit(lambda x: Dense(ew.relu(x))),
    "grad": ew.jit(ew.grad(lambda x: ew.jit(np.square)(x).sum())),
}


@pytest.mark.share(12)
@pytest.mark.parametrize("kind", [np.array, ew.asarray])
@pytest.mark.parametrize("name", CALLS)
def test_results_keep_their_kinds_and_values(name, kind, on_reference):
    def described():
        leaves, structure = trees.flatten(CALLS[name](kind(X)))
        return structure, [(type(x), repr(np.asarray(x))) for x in leaves]

    expected = described()
    with ew.debug.disable_jit():
        assert described() == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda: ew.vmap(abs, 3)(X),
        lambda: ew.vmap(abs, 0, 5)(X),
        lambda: ew.vmap(abs, 0, None)(X),
        lambda: ew.scan(lambda carry, x: carry, 0, X),
        lambda: ew.scan(lambda carry, x: (carry, x), 0, X, length=2.5),
        lambda: ew.while_loop(bool, abs, 0, max_iterations="many"),
        lambda: ew.cond(X > 0, list, list),
    ],
)
def test_misuse_raises_the_same_error(call):
    with pytest.raises(ew.EdgewiseError) as compiled:
        call()
    with ew.debug.disable_jit(), pytest.raises(compiled.type):
        call()


def test_each_step_runs_once_on_values():
    seen = []

    def note(x):
        seen.append(float(x))
        return x

    @ew.jit
    def fn(x):
        total = ew.scan(lambda total, y: (total + note(y), None), 0, x)[0]
        total = ew.while_loop(lambda t: t < 8, lambda t: note(t) * 2, total)
        return ew.cond(total > 0, note, lambda t: note(-t), total) + ew.vmap(note)(x)

    with ew.debug.disable_jit():
        assert fn(X[0]).tolist() == [11.5, 8, 13]
        assert fn(jnp.asarray(X[0])).device == "cpu"
    assert seen == [1.5, -2, 3, 2.5, 5, 10, 1.5, -2, 3] * 2


def test_writes_reach_the_argument_and_results_share_nothing():
    def update(x):
        x[1] = with_a_row(x)[0]
        return x[0]

    for fn in (update, lambda x: x.__setitem__(1, 7) or x[0]):
        with ew.debug.disable_jit():
            row = ew.jit(fn)(x := X.copy())
        assert x[1].tolist() == [7] * 3 and not np.shares_memory(row, x)


@pytest.mark.parametrize("kind", [np.array, jnp.asarray])
@pytest.mark.parametrize("change", [with_a_row, lambda x: ew.where([[True], [False]], 7, x)])
def test_what_is_stored_into_an_argument_reaches_the_caller(change, kind, on_reference):
    @ew.jit
    def update(layer, log):
        layer.w = change(layer.w)
        log["sums"].append(layer.w.sum())
        return layer

    layer, log = Dense(kind(X)), {"sums": (sums := [])}
    with ew.debug.disable_jit():
        assert update(layer, log) is layer
    assert layer.w.tolist() == [[7, 7, 7], [4, 0.5, -1]] and sums == [24.5]
    assert isinstance(layer.w, np.ndarray if kind is np.array else ew.Array)


def test_an_object_from_outside_stays_itself():
    layer = Dense(X)
    with ew.debug.disable_jit():
        assert layer.doubled().doubled() is layer and layer.w[0, 0] == 6
        assert ew.jit(lambda x: (x, layer))(X)[1] is layer
        assert ew.vmap(lambda x, shared: shared is layer, (0, None))(X, layer).all()
        with pytest.raises(ew.TraceError, match="changes a Dense that is an argument"):
            ew.vmap(lambda one: one.doubled().w)(layer)


def test_it_holds_for_one_block_and_one_thread():
    fn = ew.jit(lambda x: x.device is None)
    assert fn(X)
    with pytest.raises(KeyError), ew.debug.disable_jit(), ThreadPoolExecutor(1) as pool:
        assert not fn(X) and pool.submit(fn, X).result()
        with ew.debug.disable_jit(False):
            assert fn(X)
        raise KeyError
    assert fn(X)


SCRIPT = """\
import numpy as np
import edgewise as ew

@ew.jit
def total(x):
    def step(carry, y):
        breakpoint()
        return carry + y, None
    return ew.scan(step, 0.0, x * 2)[0]

with ew.debug.disable_jit():
    print("result", total(np.array([1.5, 2.5])))
"""


def test_pdb_sees_values(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    commands = 'p f"{carry} and {y}"\nc\n' * 2
    session = subprocess.run(
        [sys.executable, script], input=commands, text=True, capture_output=True
    )
    assert "0.0 and 3.0" in session.stdout and "3.0 and 5.0" in session.stdout
    assert "result 8.0" in session.stdout
