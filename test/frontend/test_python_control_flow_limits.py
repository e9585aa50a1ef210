"""Checks, refusals, effects and transformations around Python's own branches and loops."""

import contextlib
import pickle
import re
import runpy
import warnings

import numpy as np
import pytest
from programs.control_flow import checked, mix

import edgewise as ew

pytestmark = pytest.mark.usefixtures("on_reference")

X = np.random.default_rng(0).standard_normal(40)


@pytest.mark.parametrize(
    ("at", "number", "kind", "message"),
    [
        (0, 12.34, AssertionError, "12.3 is too large for 1"),
        (1, 21, ValueError, "digit 30 is too large"),
        (1, -1, ArithmeticError, "Diverged: at step 30"),
    ],
)
def test_a_raise_is_a_check_with_the_users_message(jit, at, number, kind, message):
    given = [X.copy(), np.ones(40, int)]
    given[at][30 * at] = number
    before = given[0].copy()
    with pytest.raises(kind, match=rf"control_flow.py:\d+: {message}\n") as caught:
        jit(checked)(*given)
    assert isinstance(caught.value, ew.EdgewiseError)
    assert type(pickle.loads(pickle.dumps(caught.value))) is type(caught.value)
    assert given[0].tolist() == before.tolist()


def test_a_check_survives_printing():
    program = ew.trace(lambda x, k: checked(x.copy(), k), X, np.ones(40, int))
    with pytest.raises(AssertionError, match=r"11\.0 is too large for 1"):
        ew.parse(str(program)).compile()(X * 0 + 11, np.ones(40, int))


def counts_dim(pixels):
    total = 0
    for v in pixels:
        total += v if v > 250 else 1
    return total


@pytest.mark.parametrize(
    "fn",
    [lambda p: 2 * (200 if p[0] < 9 else p[0]), lambda p: max(p[0], 200) + 100, counts_dim],
)
def test_a_python_integer_never_wraps_around(fn):
    bright, dim = np.full(300, 251, np.uint8), np.zeros(300, np.uint8)
    with np.errstate(over="ignore"):
        assert ew.jit(fn)(bright) == fn(bright)
    with pytest.raises(ew.DTypeError, match="has taken the type uint8"):
        ew.jit(fn)(dim)


@pytest.mark.parametrize("number", [np.nan, 128.0, -129, np.inf])
def test_an_element_has_to_fit(number):
    def store(x):
        out = np.zeros(1, np.int8)
        out[0] = x[0]
        return out

    assert ew.jit(store)(np.array([-128.9])).tolist() == [-128]
    with pytest.raises(ew.DTypeError, match="does not fit in int8"):
        ew.jit(store)(np.array([number]))


def test_a_variable_that_no_path_has_set():
    def last_above(x, limit):
        for i in range(40):
            if x[i] > limit:
                found = i
        return found

    assert ew.jit(last_above)(X, 0.0) == last_above(X, 0.0)
    with pytest.raises(NameError, match="found has no value here"):
        ew.jit(last_above)(X, 9.0)


@pytest.mark.parametrize("other", [np.diff, np.signbit, len, type])
def test_sides_that_disagree_name_both_lines(other):
    def fn(x):
        if x[0] > 0:  # noqa: SIM108
            y = x * 2
        else:
            y = other(x)
        return y

    with pytest.raises(ew.TraceError, match="y is ") as caught:
        ew.jit(fn)(X)
    lines = map(int, re.findall(r"at \S+py:(\d+)", str(caught.value)))
    assert sorted(line - fn.__code__.co_firstlineno for line in lines) == [2, 4]


def aliased(x):
    y = x.copy()
    best = y if x[0] > 0 else -y
    y[0] = 5
    return best


def picks_a_list(x):
    a, b = [x[0]], [x[1]]
    (a if x[0] > 0 else b)[0] = x[2]
    return a


def picks_a_table(x):
    a, b = np.zeros(2), np.ones(2)
    chosen = a if x[0] > 0 else b
    a[0] = 5
    return chosen


def catches(x):
    try:
        if x[0] > 0:
            raise KeyError
    except KeyError:
        return 1
    return 0


def leaves_an_iterator(x):
    items = iter([1, 2, 3])
    for item in items:
        if x[item] > 0:
            break
    return list(items)


def grows_without_end(x):
    y = x[x > 0]
    while y.sum() < 100:
        y = np.append(y, 1)
    return y


def adds_a_key(x):
    found = {}
    if x[0] < 0:
        found["a"] = 1
    return "a" in found


def returns_none(x):
    if x[0] < 0:
        return x


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (aliased, "decides whether the write"),
        (picks_a_table, "decides whether the write"),
        (picks_a_list, "decides which list a name has"),
        (adds_a_key, "whether there is 'a'"),
        (catches, "no handler can catch it"),
        (leaves_an_iterator, "runs over an iterator"),
        (grows_without_end, "nothing bounds its size"),
        (returns_none, "the result is None here"),
        (lambda x: 1 if x else 2, "is not one truth value"),
        (lambda x: "up" if x[0] > 0 else "down", "is 'up' at"),
    ],
)
def test_what_cannot_be_compiled_is_refused(fn, message):
    with pytest.raises(ew.EdgewiseError, match=message):
        ew.jit(fn)(X)


@pytest.mark.parametrize("effect", ["warn", "append", "draw", "write"])
def test_an_effect_under_a_traced_condition_is_refused(effect, capsys, tmp_path):
    log, rng, path = [], np.random.default_rng(0), tmp_path / "file"

    def fn(x):
        if x[0] < 0:
            if effect == "warn":
                warnings.warn("negative", stacklevel=1)
            elif effect == "append":
                log.append(1)
            elif effect == "draw":
                rng.random()
            else:
                open(path, "w").close()

    with pytest.raises(ew.TraceError, match="under a traced condition"):
        ew.jit(fn)(X)
    assert (capsys.readouterr().out, log, path.exists()) == ("", [], False)
    assert rng.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize("first", [0, 7])
def test_a_loop_keeps_its_effects(first, capsys):
    def noisy(rng, log):
        def fn(x):
            for i in range(40):
                x = mix(x, x[i])
                if i % 10 == first:
                    print("step", i)
                    log.append(i)
                    x = x + rng.random()
            return x

        return fn

    logs = [], []
    plain, fast = (noisy(np.random.default_rng(0), log) for log in logs)
    fast = ew.jit(fast)
    for _ in range(2):
        expected, printed = plain(X), capsys.readouterr().out
        assert (fast(X).tolist(), capsys.readouterr().out) == (expected.tolist(), printed)
    assert logs[0] == logs[1]


def test_a_very_long_unrolled_loop_warns_once_while_it_is_traced():
    def fn(x):
        for _ in [None] * 700:
            x = mix(x, 1.0)
        raise KeyError

    with pytest.warns(UserWarning, match="runs over neither") as seen, pytest.raises(KeyError):
        ew.jit(fn)(X)
    assert [x.lineno for x in seen] == [fn.__code__.co_firstlineno + 1]


def test_short_unrolled_loops_warn_when_their_nest_is_very_long():
    def fn(x):
        for _ in [None] * 50:
            for _ in [None] * 50:
                x = mix(x, 1.0)
        raise KeyError

    with pytest.warns(UserWarning, match="runs over neither") as seen, pytest.raises(KeyError):
        ew.jit(fn)(X)
    assert [x.lineno for x in seen] == [fn.__code__.co_firstlineno + 1]


def test_the_program_is_the_same_at_any_count():
    def fn(x):
        ys, out = [], np.zeros(len(x))
        for i in range(1, len(x)):
            for j in range(i):
                out[i] += mix(x[j], x[:j].sum())
            ys.append(out[i])
        return np.array(ys)

    short, long = (re.sub(r"\d+", "", str(ew.trace(fn, np.ones(n)))) for n in (100, 10_000))
    assert short == long


def recurrence(x):
    y, t = np.zeros(40), 0
    while t < 40:
        x, t = np.tanh(x + mix(x, x[::-1])), t + 1
    for i in range(1, 40):
        if x[i] < 0:
            continue
        y[i] = np.log(x[i]) + np.sin(y[i - 1]) + x[:i] @ x[:i]
        if y[i] > 10:
            break
    return y.sum()


def test_gradients_pass_through():
    direction, step = np.random.default_rng(1).standard_normal(40), 1e-6
    slope = (recurrence(X + step * direction) - recurrence(X - step * direction)) / (2 * step)
    assert ew.grad(recurrence)(X) @ direction == pytest.approx(slope, rel=1e-5)


def test_a_traced_while_has_no_gradient():
    def root(a):
        r = a
        while abs(r * r - a) > 1e-9:
            r = (r + a / r) / 2
        return r

    with pytest.raises(ew.GradientError, match="for _ in range"):
        ew.grad(root)(2.0)
    assert ew.vmap(root)(np.array([4.0, 9.0])) == pytest.approx([2, 3])


def test_vmap_takes_each_lanes_own_path():
    batch = np.stack([X, -X, X[::-1]])
    assert ew.vmap(recurrence)(batch) == pytest.approx(list(map(recurrence, batch)))


def test_a_list_that_is_an_argument_grows():
    def log(x, history):
        for i in range(100):
            history.append(mix(x[i % 40], i))

    plain, fast = ([X[:2], 1.5] for _ in range(2))
    first = fast[0]
    log(X, plain)
    ew.jit(log)(X, fast)
    assert fast[0] is first and fast[1:] == plain[1:]


def test_a_list_holds_arrays_if_the_arguments_are():
    got = ew.jit(lambda x: [v for v in x if v > 1])(ew.asarray(X))
    assert [(type(v), v.item()) for v in got] == [(type(ew.asarray(X)), v) for v in X if v > 1]


def test_a_loop_whose_first_step_changes_a_type_has_to_take_it():
    def halved(x, steps):
        for _ in range(steps):
            x = x / 2
        return x

    assert ew.jit(halved)(np.arange(3), 2).tolist() == [0, 0.25, 0.5]
    with pytest.raises(ew.TraceError, match=r"takes no step, and x is i64\[3\]"):
        ew.jit(halved)(np.arange(3), 0)


def test_what_takes_no_check_or_no_data_size_gets_the_unrolled_loop():
    def decayed(x):
        kept = []
        for i in range(120):
            x = (x * 0.75 + 1) * 0.99**i
            if i % 10 == 0:
                kept.append(x)
        return np.array(kept)

    x = X.astype(np.float32)
    assert ew.trace(decayed, x).compile()(x).tolist() == decayed(x).tolist()
    np.testing.assert_allclose(ew.to_jax(decayed)(x), decayed(x), 1e-5, 1e-30)


@pytest.mark.parametrize("test", [lambda n: n in (3, 4), lambda n: 3 == n == 3, lambda n: n >> 2])
def test_a_branch_on_a_dynamic_axis(test):
    def fn(x):
        return x.sum() if test(len(x)) else x[0]

    fast = ew.jit(fn, dynamic={"x": 0}, backend="xla")
    assert [fast(np.ones(n)) for n in (3, 4, 5)] == [fn(np.ones(n)) for n in (3, 4, 5)]


def test_a_loop_over_a_named_size():
    def fn(x):
        total = 0.0
        for i in range(1, len(x)):
            total = mix(total, x[i] - x[i - 1])
        return total

    compiled = ew.trace(fn, ew.Spec("n", "float64")).compile()
    sizes = 7, 0, 1, 2, 40
    for fast in (compiled, ew.jit(fn, dynamic=True, backend="xla")):
        assert [fast(X[:n]) for n in sizes] == [fn(X[:n]) for n in sizes]


@pytest.mark.parametrize(("depth", "is_converted"), [(8, True), (19, False)])
def test_a_deep_nest_leaves_its_file_with_hooks(depth, is_converted, tmp_path):
    lines = [f"{' ' * (k + 1)}for _ in range(1):" for k in range(depth)]
    lines += [f"{' ' * (depth + 1)}if x[0] > 0: x = -x", " return x"]
    lines += ["def flat(x):", " return x if x[0] > 0 else -x"]
    (path := tmp_path / "nested.py").write_text("\n".join(["def deep(x):", *lines]))
    module = runpy.run_path(str(path))
    assert ew.jit(module["flat"])(X).tolist() == X.tolist()
    with contextlib.nullcontext() if is_converted else pytest.raises(ew.TraceError):
        assert ew.jit(module["deep"])(X).tolist() == (-X).tolist()
