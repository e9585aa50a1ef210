"""Where a tracer is not like the real value, the answer is still the function's, or an error."""

import collections.abc
import contextlib
import functools
import math
import numbers

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same

import edgewise as ew

pytestmark = pytest.mark.usefixtures("on_reference")

X = np.array([1.0, 2.0, 3.0])


def matched(x):
    match x:
        case np.ndarray(ndim=1):
            return 1
        case float():
            return 2
        case int():
            return 3
    return 4


@functools.singledispatch
def dispatched(x):
    return 0


dispatched.register(np.ndarray, lambda x: 1)
dispatched.register(numbers.Integral, lambda x: 2)


def shape_or_none(x):
    try:
        return len(x.shape)
    except AttributeError:
        return -1


def length_or_none(x):
    try:
        return len(x)
    except TypeError:
        return -1


def questions(x):
    answers = [type(x) is np.ndarray, type(x) in (int, float), x.__class__ is np.float32]
    answers += [
        isinstance(x, kind) for kind in (numbers.Real, collections.abc.Iterable, np.generic)
    ]
    answers += [hasattr(x, name) for name in ("shape", "__len__", "strides", "at", "is_integer")]
    answers += [np.iterable(x), np.isscalar(x), getattr(x, "ndim", 7), np.sum(x != None)]  # noqa: E711
    return np.array([*answers, matched(x), dispatched(x), shape_or_none(x), length_or_none(x)])


@pytest.mark.parametrize("x", [X, 2, 2.5, np.float32(2), np.int8(2), np.float64(2)])
def test_type_tests(x):
    assert_same(ew.jit(questions)(x), questions(x))


def test_type_tests_without_source(module_of):
    source = "def fn(x): return isinstance(x, np.ndarray), np.isscalar(x[0]), np.isscalar(x)"
    assert ew.jit(module_of(source, {"np": np}, False)["fn"])(X) == (True, True, False)


@pytest.mark.parametrize(
    "fn",
    [
        lambda k: {"l1": 10}.get(f"l{k}", 0),
        lambda k: {"l1": 10}["l" + str(k)],
        lambda k: {1: 10}.get(k, 0),
        lambda k: len("%d" % k),  # noqa: UP031
        lambda k: "{}".format(k) == "1",  # noqa: UP032
        lambda k: f"layer {k}",
        lambda k: sum(1 for _ in repr(k)),
        lambda k: print(f"{k}".ljust(9)),
    ],
)
def test_a_number_as_text_or_as_a_key_names_the_way_out(fn):
    with pytest.raises(ew.TraceError, match=r"static_argnames=\('k',\)"):
        ew.jit(fn)(1)


@pytest.mark.parametrize(
    ("fn", "good", "bad"),
    [
        (lambda k: 10 // k, 3, 0),
        (lambda k: 10 % k, -3, 0),
        (lambda k: 1 / k, 4.0, -0.0),
        (lambda k: divmod(7, k)[0], 2, 0),
        (lambda k: k * k, 2**30, 2**32),
        (lambda k: 2**k, 61, 64),
        (lambda k: 2**k, 1, -1),
        (lambda k: 1 << k, 5, 70),
        (lambda k: 8 >> k, 1, -1),
        (lambda k: k**0.5, 4.0, -4.0),
        (lambda k: k**2, 4.0, 1e200),
        (lambda k: k**-1.0, 4.0, 0.0),
        (lambda k: math.sqrt(k), math.inf, -1.0),
        (lambda k: math.log(k), 1.0, 0.0),
        (lambda k: math.exp(k), -math.inf, 1000.0),
        (lambda k: int(k), -2.5, math.nan),
        (lambda k: round(k), 2.5, math.inf),
        (lambda k: math.floor(k), -2.5, 1e30),
        (lambda k: int(k[0]) + 1, np.array([5]), np.array([2**63 - 1])),
    ],
)
def test_a_python_number_raises_where_python_raises_or_needs_more_bits(fn, good, bad):
    jitted = ew.jit(fn)
    assert jitted(good) == fn(good)
    with pytest.raises(ew.EdgewiseError):
        jitted(bad)


def test_more_of_pythons_and_numpys_own_ways():
    def fn(x, k):
        return ~(k > 0), (x > 1) ** 2, x == "a", x != object(), (k + 1) % 7

    for k in (3, 2**63 - 1):
        assert_same(ew.jit(fn)(X, k), list(map(np.asarray, fn(X, k))))
    with pytest.raises(ew.DTypeError, match="cannot convert float64 to int64"):
        ew.jit(lambda x: np.concatenate([x, x], dtype=int))(X)


def test_whether_two_arguments_are_one_array_is_not_known():
    with pytest.raises(ew.TraceError, match="whether the argument a is this very array"):
        ew.jit(lambda a, b: a + (a is b))(X, X)


@pytest.mark.parametrize("digits", [0, 1, 2, 11])
def test_round_is_pythons(jit, digits):
    halves = (np.arange(-300, 300) + 0.5) / 10**digits
    x = np.concatenate(
        [halves, np.nextafter(halves, 0), [0.15, 2.675, 1e300, -0.0, np.inf, np.nan]]
    )
    rounded = jit(ew.vmap(lambda y: round(float(y), digits)))(x)
    assert_same(rounded, np.array([round(y, digits) for y in x.tolist()]))


def test_a_counter_needs_no_check():
    assert "check" not in str(ew.trace(lambda x, i: int(x.argmax()) * 2 + 1 + (i - 1) / 2, X, 1))


@pytest.mark.parametrize("fn", [lambda x: {1: 2}.get(len(x)), lambda x: {"3": 1}.get(f"{len(x)}")])
def test_a_named_size_is_no_key(fn):
    with pytest.raises(ew.TraceError):
        ew.trace(fn, ew.Spec("n", "float64"))


SWALLOWING = {
    "except": "try: return np.linalg.svd(x[None])[1]\n    except Exception: return np.zeros(2)",
    "bare": "try: return x.tolist()\n    except: return 3",
    "finally": "try: x.tolist()\n    finally: return 3",
    "suppress": "with contextlib.suppress(TypeError): return x.tolist()\n    return 3",
    "attribute": "try: return x.tobytes()\n    except AttributeError: return 3",
    "another error": "try: x.tolist()\n    except Exception as e: raise KeyError from e",
    "compiled code": "try: return memoryview(x)\n    except Exception: return 3",
}


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize("body", list(SWALLOWING.values())[:-1], ids=list(SWALLOWING)[:-1])
def test_a_refusal_is_final(body, has_source, module_of):
    names = {"np": np, "contextlib": contextlib}
    with pytest.raises(ew.TraceError):
        ew.jit(module_of(f"def fn(x):\n    {body}", names, has_source)["fn"])(X)


def test_so_is_what_compiled_code_says_of_a_tracer(module_of):
    with pytest.raises(ew.TraceError, match="cannot take a traced value"):
        ew.jit(module_of(f"def fn(x):\n    {SWALLOWING['compiled code']}", {})["fn"])(X)


def test_what_may_be_caught():
    def ours(x):
        try:
            return np.unique(x)
        except ew.TraceError:
            return x

    def numpys(x):
        try:
            return x + np.ones(2)
        except ValueError:
            return x

    assert_same([ew.jit(ours)(X), ew.jit(numpys)(X)], [X, X])


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize(
    "body", ["y = np.stack([x, -x, x * 2]); np.random.default_rng(3).shuffle(y)", "print(x.sum())"]
)
def test_what_needs_source_is_refused_without_it(body, module_of):
    with pytest.raises(ew.TraceError):
        ew.jit(module_of(f"def fn(x):\n    {body}", {"np": np}, False)["fn"])(X)


def test_numpy_set_to_raise():
    def inside(x):
        with np.errstate(all="raise"):
            return 1 / x

    divide, pick = ew.jit(lambda x: 1 / x), ew.jit(np.argmax)
    assert divide(X)[0] == 1
    with pytest.raises(ew.TraceError, match="set to raise"):
        ew.jit(inside)(X)
    with np.errstate(divide="raise"):
        assert pick(X) == 2
        with pytest.raises(ew.TraceError, match="set to raise"):
            divide(X)


def test_the_order_of_an_argument_in_memory():
    def fn(x):
        y = x * 2
        y.reshape(-1)[0] = 9
        return y

    jitted, x = ew.jit(fn), np.ones((2, 3))
    assert_same(jitted(x), fn(x))
    with pytest.raises(ew.TraceError, match="order in memory"):
        jitted(np.asfortranarray(x))


A = pd.Series([1.0, np.nan, 4.0, 9.0], index=[3, 2, 1, 0])
TABLE = pd.DataFrame({"a": A, "b": A.fillna(2) * 3})
with pytest.warns(PendingDeprecationWarning):
    MATRIX = np.matrix([[1.0, 2], [3, 5]])


class Metres(np.ndarray):
    def __mul__(self, other):
        return np.asarray(self) * other * 100


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("fn", "given"),
    [
        (lambda a: (a * a, a**2, a * 2, (a + 1).T * a, a.sum(0), a.A * a.A, a[0, 1]), MATRIX),
        (lambda x: (MATRIX * x, x * MATRIX), np.eye(2) + 1),
        (lambda a: (a + a, a.mean(), (a * 2).std(), np.std(a), np.exp(a).max(), a.argmax()), A),
        (lambda a: (a[0], a[1:] * 2, a.cumsum(), np.median(a), a.median(), a.values.sum()), A),
        (lambda a: (a + A, np.where(a > 2, a, 0), np.asarray(a).mean(), np.sort(a)), A),
        (lambda a: (a / np.sqrt(4), np.float64(2) * a, a - a.max()), A.astype(np.float32)),
        (lambda x: ((A > 2) ^ (x > 0),), np.arange(4.0)),
        (lambda x: ((A + x).mean(), (x * A).std()), np.ones(4)),
        (lambda t: ((t - t.mean()) / t.std(), t["b"] - t.a, t.sum(axis=1), np.mean(t)), TABLE),
        (lambda t: (t @ np.ones(2), np.dot(t, np.ones(2)), t.T.max(), len(list(t))), TABLE),
        (lambda m: (m + 1, np.asarray(m) * 2), X.view(Metres)),
    ],
)
def test_another_class_keeps_its_meaning(fn, given):
    for got, want in zip(ew.jit(fn)(given), fn(given), strict=True):
        np.testing.assert_allclose(np.asarray(got), np.asarray(want), rtol=1e-14, strict=True)
        if isinstance(want, pd.Series):
            pd.testing.assert_series_equal(got, want)
        elif isinstance(want, pd.DataFrame):
            pd.testing.assert_frame_equal(got, want)
        assert isinstance(got, np.matrix) == isinstance(want, np.matrix)


@pytest.mark.parametrize(
    ("fn", "given"),
    [
        (lambda a, b: a + b, (A, A.sort_index())),
        (lambda a: a[1:] - a[:-1], (A,)),
        (lambda a, b: np.maximum(a * 2, b), (A, A[::-1])),
        (lambda a: a.diff(), (A,)),
        (lambda a: print(a), (A,)),
        (lambda t: t == 0.1, (TABLE.astype({"a": np.float32}),)),
        (lambda t, a: t + a, (TABLE.iloc[:2], A[:2])),
        (lambda a: a[0] * a, (MATRIX,)),
        (lambda a: a.ravel(), (MATRIX,)),
        (lambda m: (m + 1) * 2, (X.view(Metres),)),
    ],
)
def test_or_that_use_is_refused(fn, given):
    with pytest.raises(ew.TraceError, match="means something else for a"):
        ew.jit(fn)(*given)


def test_labels_are_checked_at_each_call(compiles):
    add = ew.jit(lambda a, b: a + b)
    assert_same([add(A, A), add(A[::-1], A[::-1])], [A.to_numpy() * 2, A.to_numpy()[::-1] * 2])
    with pytest.raises(ew.TraceError, match="labels differ"):
        add(A, A[::-1])
    assert len(compiles) == 1
