"""Input as people really have it: unusual arrays work, and mistakes get an EdgewiseError."""

import array
import datetime
import inspect
import itertools
import pickle
import re

import ml_dtypes
import numpy as np
import pytest
from oracles import assert_same
from scipy import special

import edgewise as ew

CLEAN = np.float32([[1, 5, 2], [1, 5, 2]])


class Column:
    """It is no array, but converts to one."""

    def __array__(self, dtype=None, copy=None):
        return CLEAN


def unusual_arrays(folder):
    np.save(folder / "x.npy", CLEAN)
    return {
        "Fortran order": np.asfortranarray(CLEAN),
        "strided": np.repeat(CLEAN, 2, axis=1)[:, ::2],
        "reversed": CLEAN[:, ::-1].copy()[:, ::-1],
        "broadcast and read-only": np.broadcast_to(CLEAN[0], (2, 3)),
        "big-endian": CLEAN.astype(">f4"),
        "unaligned": np.frombuffer(b"\0" + CLEAN.tobytes(), np.float32, offset=1).reshape(2, 3),
        "memory-mapped": np.load(folder / "x.npy", mmap_mode="r"),
        "a field of records": np.rec.fromarrays([CLEAN, CLEAN > 0])["f0"],
        "a subclass": CLEAN.view(np.recarray),
        "a buffer": memoryview(CLEAN),
        "a column": Column(),
    }


def test_unusual_arrays_give_the_clean_result(jit, tmp_path):
    double = jit(lambda x: x * 2)
    compiled = ew.trace(double, CLEAN).compile()
    for name, x in unusual_arrays(tmp_path).items():
        closed_over = ew.jit(lambda x=x: ew.add(x, x), backend="reference")
        got = double(x), compiled(x), ew.multiply(x, 2), ew.asarray(x) * 2, closed_over()
        assert_same(got, [CLEAN * 2] * 5, name)


@pytest.mark.usefixtures("on_reference")
def test_any_byte_but_0_is_true(jit):
    def use(x):
        return ew.sum(x), ew.argmax(x), ew.argsort(x), ew.equal(x, True)

    clean, mask = np.bool_([0, 1, 1, 1]), np.uint8([0, 1, 2, 255]).view(bool)
    compiled = jit(use)
    want = compiled(clean)
    got = compiled(mask), compiled(ew.asarray(mask)), jit(lambda: use(mask))(), use(mask)
    assert_same(got, [want] * 4)
    assert want[0].item() == 3


def test_scalars_and_sequences():
    for scalar in (np.float32(-2), np.array(-2, np.float32), np.array(-2, ">f4")):
        assert_same([ew.abs(scalar), ew.jit(abs)(scalar)], np.float32([2, 2]))
    rows = [[1, 2, 3], (1, 2, 3), range(1, 4), array.array("q", [1, 2, 3]), [np.int64(1), 2, 3]]
    for row in [*rows, [ew.asarray(1), 2, np.array(3)]]:
        assert_same([ew.abs(row), ew.asarray(row)], [np.arange(1, 4)] * 2, row)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.ma.masked_array([1, 2], [0, 1]), "masked"),
        ([np.ma.masked_array([1, 2], [0, 1])], "masked"),
        ([[1.0, np.ma.masked]], "masked"),
        (np.array([1, None]), "Python objects"),
        (np.array(["a"]), "strings"),
        (np.array([b"a"]), "strings"),
        (np.array(["a"], np.dtypes.StringDType()), "strings"),
        (np.array(["2020-01-01"], "datetime64[D]"), "dates"),
        (np.array([1], "timedelta64[s]"), "durations"),
        (np.zeros(2, "f4,f4"), "records"),
        (np.zeros(2, ml_dtypes.float8_e4m3fn), "float8_e4m3fn"),
        ([[1, 2], [3]], "ragged"),
        ([2**70, 1], "64 bits"),
        (datetime.date(2020, 1, 1), "is a date"),
        ({1, 2}, "is a set"),
    ],
)
def test_what_is_not_an_array_of_numbers_is_refused_with_the_cause(x, cause):
    uses = [ew.asarray, ew.argmax, lambda x: ew.trace(lambda y: ew.add(y, x), 1.0)]
    for use in uses if isinstance(x, list) else [*uses, ew.jit(lambda x: x)]:
        with pytest.raises(ew.DTypeError, match=cause):
            use(x)


def test_a_ragged_list_of_traced_numbers_or_of_arrays():
    for use, rows in [(ew.jit(np.argmax), [[1, 2], [3]]), (ew.argmax, [ew.ones(2), ew.ones(1)])]:
        with pytest.raises(ew.DTypeError, match="ragged"):
            use(rows)


def test_a_rank_above_the_limit():
    for use in (ew.abs, ew.jit(lambda x: x)):
        with pytest.raises(ew.ShapeError, match="32 axes"):
            use(np.zeros((1,) * 33))


def identity(x):
    return x


def countdown(n):
    return ew.cond(n > 0, lambda n: countdown(n - 1), identity, n)


def fixed_at_2():
    return ew.trace(lambda x, k: x * k, 1.0, 2, static_argnames="k").compile()


MASKED = np.ma.array([1, 1], mask=[0, 1])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ew.jit(3), ew.TraceError, "expected a function"),
        (lambda: ew.jit(identity, static_argnames="y"), ew.TraceError, "its parameters are x"),
        (lambda: ew.jit(identity, donate_argnames=0), ew.TraceError, "no parameter"),
        (lambda: ew.jit(identity, backend="tpu"), ew.BackendError, "xla"),
        (lambda: ew.jit(identity, device="tpu"), ew.BackendError, "no device 'tpu'"),
        (lambda: ew.jit(identity, device="gpu:99")(1.0), ew.BackendError, "there is no"),
        (lambda: ew.jit(identity)(), ew.TraceError, "missing"),
        (lambda: ew.jit(identity)(1, y=2), ew.TraceError, "unexpected"),
        (lambda: ew.jit(identity, static_argnames="x")([1]), ew.TraceError, "cannot be hashed"),
        (lambda: ew.jit(identity)({"a": [object()]}), ew.DTypeError, "x.a.0"),
        (lambda: ew.jit(lambda: {"a": object()})(), ew.DTypeError, "the result.a"),
        (lambda: ew.jit(np.linalg.eig)(CLEAN), ew.TraceError, "linalg.eig"),
        (lambda: ew.jit(identity)(ew.Spec(2, "f4")), ew.DTypeError, "Spec"),
        (lambda: ew.Spec((2, -1), "float32"), ew.ShapeError, "-1 is not a dimension"),
        (lambda: ew.Spec(2, "float7"), ew.DTypeError, "float7"),
        (lambda: ew.add(CLEAN, CLEAN.T), ew.ShapeError, "f32[2,3] with f32[3,2]"),
        (lambda: ew.matmul(CLEAN, CLEAN), ew.ShapeError, "f32[2,3] by f32[2,3]"),
        (lambda: ew.reshape(CLEAN, (4, -1)), ew.ShapeError, "f32[2,3]"),
        (lambda: ew.argmax(CLEAN, axis=1.0), ew.DTypeError, "an integer for axis"),
        (lambda: ew.argmax(CLEAN, dim=1), ew.TraceError, "argmax(x, /, axis=None"),
        (lambda: ew.zeros((2**30, 2**30)), ew.ShapeError, "2**48"),
        (lambda: ew.trace(identity, CLEAN).compile()(CLEAN.T), ew.ShapeError, "f32[3,2]"),
        (lambda: ew.trace(identity, CLEAN).compile()(CLEAN > 0), ew.DTypeError, "bool[2,3]"),
        (lambda: ew.trace(identity, CLEAN).stablehlo("tpu"), ew.BackendError, "portable"),
        (lambda: ew.repeat(CLEAN, MASKED, axis=0), ew.DTypeError, "repeats is a masked array"),
        (lambda: ew.from_dlpack(MASKED), ew.DTypeError, "is a masked array"),
        (lambda: pickle.dumps(ew.trace(identity, {1j: 1})), ew.TraceError, "the dict key 1j"),
        (lambda: fixed_at_2()(1.0, k=1), ew.TraceError, "k must be 2, but is 1"),
        (lambda: ew.jit(lambda x: x.resize(6))(CLEAN), ew.TraceError, "x.reshape"),
        (lambda: ew.jit(lambda x: setattr(x, "shape", 6))(CLEAN), ew.TraceError, "x.reshape"),
        (lambda: ew.jit(lambda x: ew.save("unwritten", x))(CLEAN), ew.TraceError, "needs data"),
        (lambda: ew.jit(lambda x: special.airy(x))(CLEAN), ew.TraceError, "the ufunc airy"),
        (lambda: ew.nn.cross_entropy(CLEAN, [0, -1]), ew.BoundsError, "the label -1 is negative"),
        (lambda: setattr(ew.optim.SGD(), "lr", 0), ew.TraceError, "it has learning_rate"),
    ],
)
def test_an_error_has_the_place_the_facts_and_a_hint(call, error, words):
    with pytest.raises(error) as caught:
        call()
    lines = str(caught.value).splitlines()
    assert f"test_bad_input.py:{call.__code__.co_firstlineno}: " in lines[0]
    assert words in "\n".join([lines[0], *lines[2:]])
    assert lines[-1].startswith("hint: ")


MISTAKES = [
    None,
    "a",
    -7,
    2.5,
    2**70,
    (),
    [[0], 1],
    {"a": {0}},
    CLEAN,
    np.ones(0, complex),
    identity,
]
PLAUSIBLE = {"shape": (2, 3), "axis": 0, "axes": (1, 0), "dtype": "int8", "indices": np.int8([[0]])}
PLAUSIBLE |= dict.fromkeys(["k", "depth", "axis1", "axis2", "source", "destination", "start"], 1)
PLAUSIBLE |= dict.fromkeys(["step", "learning_rate", "fill_value", "init"], 1)
PLAUSIBLE |= {"arrays": [CLEAN, CLEAN], "fn": ew.add}

ARRAY_FUNCTIONS = [
    *("adamax", "add", "arange", "argmax", "argsort", "asarray", "astype", "broadcast_to", "clip"),
    *("clip_by_value", "concat", "expand_dims", "flip", "full_like", "less", "matmul", "max"),
    *("max_with_index", "mean", "moveaxis", "nanargmin", "one_hot", "pow", "reduce", "relu"),
    *("reshape", "round", "sort", "squeeze", "stack", "sum", "take", "take_along_axis", "top_k"),
    *("transpose", "where", "zeros"),
]


@pytest.mark.usefixtures("on_reference")
@pytest.mark.parametrize("name", ARRAY_FUNCTIONS)
def test_any_mistake_in_any_argument_gives_a_result_or_an_edgewise_error(name):
    function = getattr(ew, name)
    parameters = inspect.signature(function).parameters.values()
    sound = {
        p: PLAUSIBLE.get(p.name, CLEAN) if p.default is p.empty else p.default for p in parameters
    }
    crashes = []
    # `copy` is only tested for truth, which NumPy itself refuses for an array.
    for wrong, mistake in itertools.product([p for p in parameters if p.name != "copy"], MISTAKES):
        given = {**sound, wrong: mistake}
        args = [x for p, x in given.items() if p.kind is not p.KEYWORD_ONLY]
        try:
            function(*args, **{p.name: x for p, x in given.items() if p.kind is p.KEYWORD_ONLY})
        except ew.EdgewiseError:
            pass
        except Exception as error:
            crashes.append(f"{wrong.name}={mistake!r}: {error!r}")
    assert not crashes, "\n".join(crashes)


def test_a_numpy_array_without_axes_can_be_broadcast_in_a_trace(jit):
    assert_same(jit(lambda x: x * ew.broadcast_to(np.array(2, "f4"), x.shape))(CLEAN), CLEAN * 2)


def test_a_recursion_through_cond():
    with pytest.raises(ew.TraceError, match="nested over 64 deep"):
        ew.jit(countdown)(3)


@pytest.mark.parametrize("fn", [lambda x: x + 1, lambda x: x.sum()])
def test_a_list_that_was_meant_as_an_array(fn):
    with pytest.raises((TypeError, AttributeError), match=r"x is a list.*np\.array\(x\)"):
        ew.jit(fn)([[1.0, 2.0]])


@pytest.mark.parametrize(
    "call, name",
    [
        (lambda x: ew.sum(x[x > 0], bogus=1), "sum"),
        (lambda x: np.float32(x, bogus=1), "float32"),
    ],
)
def test_a_message_names_the_users_function_and_no_private_one(call, name):
    with pytest.raises(ew.EdgewiseError, match=f"call it as {name}") as caught:
        ew.trace(call, CLEAN[0])
    assert not re.search(r"\b_[a-z]", str(caught.value))
