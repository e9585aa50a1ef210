"""The idioms that NumPy does not dispatch."""

import functools
import importlib.util
import linecache
import math
import subprocess
import sys
import threading
import types

import numpy as np
import pytest
import scipy.special
from numpy import asarray as as_array
from programs.agreement import assert_agrees

import edgewise as ew

X = np.random.default_rng(3).standard_normal(5).astype(np.float32)
INDEX = np.array([2, 0, -1])
TABLE = np.arange(12.0).reshape(4, 3)
CASES = []


def case(fn):
    CASES.append(fn)
    return fn


@case
def conversions(x, i):
    a, b = x[0], x[1]
    arrays = (
        np.asarray(x),
        as_array(x, int),
        np.array(x, ndmin=2),
        np.asanyarray(a=i),
        np.asfortranarray(x),
    )
    built = np.array([a, b]), np.array([[a, 0], [1, b]]), np.array([a, 1], dtype=np.float16)
    return arrays, built, np.float64(x), np.int8(i[0]), np.r_[0, x, 1:3], np.c_[x, x]


@case
def lists_of_traced_values(x, i):
    return np.mean([x[0], x[1]]), np.maximum([x[0], 1], 0), np.full(3, x[0]), np.sum([x, x], 0)


@case
def tables(x, i):
    by_method = TABLE.take(i, axis=0), TABLE[0].clip(x[0]), np.take(TABLE, i)
    return TABLE[i], TABLE[1:, i[0]], np.eye(3)[i], by_method, [0.5, 1, 2][i[0]] * x


@case
def buffers(x, i):
    a, b = np.zeros((2, 5), np.float32), -np.ones(5) * np.inf
    row, holder = a[1], {"c": np.arange(6).reshape(2, 3), "d": TABLE.copy(), "e": TABLE[[0, 1]]}
    a[0, 0] = 3
    row += x
    b[i] = 0
    holder["c"][0, 1] += i[0]
    holder["d"][i[0]][1] = 5
    holder["e"].fill(x[0])
    return a, b, row, holder


def new_row(n):
    return np.zeros(n)


def fill_row(row, x):
    row[:] = x


@case
def one_helper_makes_a_buffer_and_a_table(x, i):
    buffer, table = new_row(5), new_row(2)
    fill_row(buffer, x)
    table[1] = 3
    return buffer[: int(table.sum())] if table.any() else None


@case
def a_table_that_changes_under_a_traced_view(x, i):
    table = np.ones((3, 2))
    row = table[i[0]]
    before = row * 1
    table += 1
    return before, row


@case
def concrete_numpy_stays_concrete(x, i):
    taps = np.linalg.solve(np.eye(3) * 2, np.unique([3, 1, 1, 2]))
    kept = np.nonzero(taps > 0.6)[0]
    name = "".join(np.array(["a", "b"])[[1]])
    return x[: len(kept)] * taps[kept] if name == "b" and type(taps) is np.ndarray else None


@case
def python_numbers(x, i):
    scale = float(x.max()) / math.sqrt(abs(x[0])) + math.floor(x[1]) + round(x[2].item())
    return (
        bool(x[0] > 0),
        math.log(abs(x[0]), 2),
        x * scale,
        x * int(i[0]),
        x / max(x[0], x[1]),
        min(i),
        x * min(1.0, float(x[3])),
    )


@case
def questions_about_types(x, i):
    asked = isinstance(x, np.ndarray), isinstance(x[0], np.floating), isinstance(x[0], float)
    return np.array([*asked, isinstance(float(x[0]), float), np.isscalar(x), np.isscalar(x[0])])


class Layer:
    def __init__(self, x):
        self.__state = np.zeros(5)
        self.__state[:] = x

    def __call__(self, i):
        return self.__state[0] * TABLE[i]


class Doubled(Layer):
    def __call__(self, i):
        return np.asarray(super().__call__(i)) * 2


def decorated(fn):
    @functools.wraps(fn)
    def wrapper(*args):
        return np.asarray(fn(*args))

    return wrapper


@decorated
def lookup(i, table=TABLE):
    return table[i]


def rows(i):
    yield from (TABLE[k] for k in i)


@case
def through_other_code(x, i):
    total = 0

    def add(k):
        nonlocal total
        total = total + TABLE[k]

    add(i[0])
    others = list(map(lookup, i)), functools.partial(lookup, i)(), list(rows(i))
    return total, Doubled(x)(i), others, ew.jit(lookup)(i)


@pytest.mark.parametrize("fn", CASES)
def test_agrees_with_numpy(fn):
    assert_agrees(fn, X, INDEX)


def first_two(x):
    return np.array([x[0] * x[1], TABLE[np.argmax(x[:3]), 1]]).sum()


def test_under_every_transformation():
    x = np.array([[3.0, 2.0, 1.0], [1.0, 2.0, 5.0]])
    assert ew.vmap(first_two)(x).tolist() == [7, 9]
    assert ew.grad(first_two)(x[0]).tolist() == [2, 3, 0]
    assert ew.vjp(first_two, x[0])[1](1.0)[0].tolist() == [2, 3, 0]
    assert ew.cond(True, first_two, first_two, x[0]).item() == 7
    optimizer = ew.optim.Adamax()
    assert optimizer.minimize(first_two, x[0], optimizer.init(x[0]))[2].item() == 7


def test_errors_keep_the_line():
    def fn(x):
        y = np.asarray(x)
        return np.array([y, y[1:]])

    with pytest.raises(ew.DTypeError, match="ragged") as caught:
        ew.jit(fn)(X)
    assert caught.value.location.line == fn.__code__.co_firstlineno + 2


def test_numpy_and_the_function_are_left_as_they_are():
    seen, before = [], dict(vars(np))

    def look():
        seen.append((vars(np) == before, type(np.zeros(2)), fn.__code__ is code))

    def fn(x):
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        seen.append(lambda i: TABLE[np.asarray(i)])
        return x

    code = fn.__code__
    ew.trace(fn, X)
    assert seen[0] == (True, np.ndarray, True)
    assert type(seen[1]([0])) is np.ndarray


def test_warm_calls_run_no_python_of_the_function(traces):
    @ew.jit
    def fn(x):
        y = np.zeros(5)
        y += x
        return y

    for _ in range(3):
        fn(X)
    assert traces == ["fn"]


SOURCE = (
    "import numpy as np\n\ndef fn(x):\n    y = np.zeros(2)\n    y[0] = x[0]\n    return y + 1\n"
)


def test_without_source_the_error_shows_the_change():
    namespace = {}
    exec(SOURCE, namespace)
    with pytest.raises(ew.TraceError, match=r"edgewise\.zeros for np\.zeros"):
        ew.jit(namespace["fn"])(X)


def test_an_edited_file_is_never_run(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def fn(x):\n    return x + 1\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text("def fn(x):\n    return x + 2\n")
    assert ew.jit(module.fn, backend="reference")(1) == 2


def test_a_notebook_cell(monkeypatch):
    name, namespace = "<cell 1>", {"np": np}
    monkeypatch.setitem(linecache.cache, name, (len(SOURCE), None, SOURCE.splitlines(True), name))
    exec(compile(SOURCE.replace("import numpy as np", ""), name, "exec"), namespace)
    assert_agrees(namespace["fn"], X, backend="reference")


def test_a_command_line_script():
    call = "import edgewise as ew\nprint(ew.jit(fn, backend='reference')(np.ones(1)))"
    done = subprocess.run([sys.executable, "-c", SOURCE + call], capture_output=True, text=True)
    assert done.stdout == "[2. 1.]\n", done.stderr


def python_bools(x, a, b):
    return (a > 0) + (b > 0), (a > 0) - (b < 0), ((a > 0) & (b > 0)) * 2.0 * x, a.real * x


def test_python_bools_count_as_they_do_in_python():
    assert_agrees(python_bools, np.ones(2, np.float32), 0.5, 3, backend="reference")


GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    "noisy",
    [
        lambda x: x + np.random.normal(size=2),
        lambda x: x + GENERATOR.normal(size=2),
        lambda x: x + np.random.default_rng().normal(size=2),
    ],
)
def test_random_numbers_that_would_become_constants_are_warned_of(noisy):
    with pytest.warns(UserWarning, match="draws random numbers, which a program holds") as caught:
        ew.trace(noisy, np.ones(2))
    assert caught[0].filename.endswith("test_interception.py")


def seeded(x):
    return x + np.random.default_rng(1).normal(size=2) + np.random.RandomState(2).rand(2)


@pytest.mark.filterwarnings("error")
def test_a_generator_that_the_function_seeds_is_not():
    assert_agrees(seeded, np.ones(2), backend="reference")


def shuffled(x):
    rows, columns, buffer, parts = x.copy(), x.copy(), np.arange(8.0).reshape(4, 2), list(x)
    np.random.RandomState(0).shuffle(rows)
    generator = np.random.default_rng(0)
    generator.shuffle(columns.T, axis=1)
    generator.shuffle(buffer)
    generator.shuffle(parts)
    buffer[0] = x[0]
    return rows, columns, buffer, np.stack(parts)


@pytest.mark.filterwarnings("error")
def test_a_shuffle_keeps_every_row():
    assert_agrees(shuffled, np.arange(8.0).reshape(4, 2) * 10, backend="reference")


@pytest.mark.parametrize("name", ["profile", "code", "random"])
def test_a_module_may_be_named_like_one_of_the_standard_library(tmp_path, name):
    path = tmp_path / f"{name}.py"
    path.write_text("import numpy as np\n\ndef double(x):\n    return np.asarray(x) * 2\n")
    module = types.ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_text(), path, "exec"), vars(module))
    assert ew.jit(module.double, backend="reference")(np.ones(2)).tolist() == [2, 2]


def test_a_ufunc_that_scipy_shares_with_numpy():
    x = np.array([0.0, 8.0])
    assert ew.jit(lambda x: scipy.special.cbrt(x), backend="reference")(x).tolist() == [0, 2]
