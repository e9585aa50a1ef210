"""What `jit` promises about arguments, results, closures, donation and tracers."""

import collections
import dataclasses
import inspect
import pickle
import re

import numpy as np
import pytest
from oracles import assert_same

import edgewise as ew

Point = collections.namedtuple("Point", "x y")


@pytest.fixture
def counted(compiles):
    """Gives a jitted function, and the list that grows each time that it is compiled."""
    return lambda fn, **options: (
        ew.jit(lambda x, option=None: fn(x, option), **options),
        compiles,
    )


def test_arguments_and_results_keep_their_nesting(jit):
    tree = {"b": [np.ones(2), (3.0, None)], "a": Point(np.int8(1), {"flag": True, 4: "text"})}
    got = jit(lambda tree: tree)(tree=tree)
    assert list(got) == ["b", "a"]
    assert (type(got["b"]), type(got["b"][1]), type(got["a"])) == (list, tuple, Point)
    assert got["a"].y == {"flag": True, 4: "text"} and got["b"][1][1] is None
    assert_same([got["b"][0], got["b"][1][0], got["a"].x], [np.ones(2), 3.0, np.int8(1)])


def test_dicts_are_matched_by_key(jit):
    difference = jit(lambda d: d["a"] - d["b"])
    assert [difference({"a": 5, "b": 3}), difference({"b": 5, "a": 3})] == [2, -2]


def test_equal_keys_of_different_types_come_back_as_given():
    same = ew.jit(lambda d: d, backend="reference")
    assert [type(*same({key: 0.0})) for key in (1, True, 1.0)] == [int, bool, float]


def test_a_new_python_number_does_not_compile_again(backend, counted):
    scale, compiles = counted(lambda x, by: x * by, backend=backend)
    x = np.float16([2])
    assert_same([scale(x, by) for by in (0.5, 1.5, 3, 4)], np.float16([[1], [3], [6], [8]]))
    assert len(compiles) == 2


def test_a_new_shape_type_or_static_value_does(counted):
    same, compiles = counted(lambda x, _: x, backend="reference")
    calls = [(np.ones(2),), (np.ones(3),), (np.ones(2, int),), (1.0,), (np.float64(1),)]
    calls += [(1.0, option) for option in (True, False, "a", "b")]
    for args in calls * 2:
        same(*args)
    assert len(compiles) == len(calls)


def test_static_values_that_are_equal_but_act_differently(counted):
    same, compiles = counted(lambda x, _: x, static_argnames="option", backend="reference")
    options = [1, 1.0, True, 0.0, -0.0, np.float32(0), np.float32(-0.0), 0j, -0j, (1,), (1.0,)]
    for option in options:
        same(0, option)
    for _ in range(2):
        same(0, float("nan"))
        same(0, np.float32("nan"))
    assert len(compiles) == len(options) + 2


def test_static_arguments_by_position_by_name_and_by_default(jit):
    best = jit(lambda x, k=1, axis=0: ew.top_k(x, k, axis)[0], static_argnames=["k"])
    x = np.array([1, 3, 2])
    assert_same([best(x), best(x, 2), best(x, k=3)], [[3], [3, 2], [3, 2, 1]])


@pytest.mark.parametrize(
    "use",
    [
        lambda x, n: ew.argmax(x, axis=n),
        lambda x, n: ew.top_k(x, n + 1),
        lambda x, n: x.reshape(n, -1),
        lambda x, n: ew.zeros(n),
        lambda x, n: ew.arange(n),
        lambda x, n: range(n),
    ],
)
def test_a_traced_number_as_a_size_names_itself_and_the_way_out(use):
    with pytest.raises(ew.TraceError, match=re.escape("static_argnames=('n',)")):
        ew.jit(use)(np.ones(4), 0)


def test_each_use_of_a_closed_over_array_sees_it_as_it_is_then(jit):
    table = np.ones(5000)

    def lookup(i):
        before = ew.take(table, i)
        table[0] += 1
        return before, ew.take(table, i)

    lookup = jit(lookup)
    assert_same(lookup(0), [1.0, 2.0])
    table[:] = 7
    assert_same(lookup(0), [7.0, 8.0])


def aligned(count):
    """An array that a backend could use without a copy."""
    memory = np.zeros(count + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:count]


@pytest.mark.parametrize("count", [4, 1 << 20])
@pytest.mark.parametrize("donated", [(), "x"])
def test_numpy_input_is_never_written_nor_aliased(jit, count, donated):
    x = aligned(count)
    results = jit(lambda x: (x + 1, x, x[1:], x.reshape(2, -1)), donate_argnames=donated)(x)
    results += (ew.asarray(x),)
    assert not x.any() and x.flags.writeable
    x[:] = 5
    assert [np.asarray(result).max() for result in results] == [1, 0, 0, 0, 0]


def test_an_array_cannot_be_changed_through_numpy(jit):
    result = jit(lambda x: x + 1)(ew.zeros(3))
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(result)[0] = 5
    np.array(result)[0] = 5
    assert_same(result, np.ones(3))


def test_an_inner_jit_traces_numpy_input_too(jit):
    @ew.jit
    def bump(x):
        return (x + 1).at[0].set(0)

    @ew.jit
    def bump_in_place(x):
        x += 1

    table = np.ones(2)
    assert_same(jit(lambda y: bump(table) + y)(1.0), np.array([1.0, 3.0]))
    jit(lambda y: bump_in_place(table))(1.0)
    assert_same(table, np.full(2, 2.0))


def test_a_donated_array_is_gone_and_the_others_stay(jit):
    step = jit(lambda state, by: {"w": state["w"] + by}, donate_argnames="state")
    w, by = ew.asarray([1.0, 2.0]), ew.asarray([1.0, 1.0])
    assert_same(step(step({"w": w}, by), by)["w"], np.array([3.0, 4.0]))
    assert "donated" in repr(w)
    for use in (lambda: step({"w": w}, by), lambda: w + 1, lambda: np.asarray(w), lambda: w[0]):
        with pytest.raises(ew.BackendError, match="donated"):
            use()


def test_donation_spares_views_and_other_uses(jit):
    add = jit(lambda a, b: a + b, donate_argnames="a")
    x = ew.asarray(np.ones(1 << 18))
    view = np.asarray(x)
    assert [np.asarray(add(x, y)).max() for y in (x, 5.0)] == [2, 6]
    assert view.max() == 1


def test_a_call_that_raises_leaves_donated_arguments_unchanged(jit):
    put = jit(lambda x, i: (x * 2).at[i].set(9), donate_argnames="x")
    x = ew.asarray([1.0, 2.0])
    for bad, error in [(2, ew.BoundsError), (0.5, ew.DTypeError), ("a", ew.DTypeError)]:
        with pytest.raises(error):
            put(x, bad)
        assert_same(x, np.array([1.0, 2.0]))
    assert_same(put(x, 1), np.array([2.0, 9.0]))


@pytest.mark.parametrize(
    "use",
    [
        *(lambda t: t + 1, lambda t: np.sum(t), bool, float, np.asarray, ew.asarray),
        lambda t: t[0],
        lambda t: ew.asarray([t, t]),
        lambda t: ew.jit(lambda x: x)(t),
        lambda t: ew.jit(lambda x: x + t)(1.0),
        lambda t: ew.jit(lambda: t)(),
        lambda t: ew.asarray(1.0) * t,
    ],
)
def test_a_tracer_is_refused_after_its_trace(use):
    kept = []
    ew.grad(lambda x: kept.append(x * 2) or x.sum())(np.ones(2))
    with pytest.raises(ew.TraceError, match=r"made at .*test_jit_contract.py:\d+ is used after"):
        use(kept[0])


def test_branching_is_refused_at_the_users_line():
    def branch(scores):
        return sorted(scores)

    with pytest.raises(ew.TraceError) as caught:
        ew.jit(branch)(np.ones(3))
    first, source, hint = str(caught.value).splitlines()
    assert f"test_jit_contract.py:{inspect.getsourcelines(branch)[1] + 1}: cannot branch" in first
    assert "depends on scores" in first
    assert source == "    return sorted(scores)" and hint.startswith("hint: use where")


def test_an_error_in_the_users_function_leaves_no_trace_open():
    with pytest.raises(ZeroDivisionError):
        ew.jit(lambda x: ew.cond(x > 0, lambda: 1 // 0, lambda: 0))(1.0)
    assert ew.add(1, 2).item() == 3


def test_errors_survive_pickling():
    with pytest.raises(ew.ShapeError) as caught:
        ew.argmax(np.ones(0))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_methods_and_decorators(jit):
    class Model:
        factor = 3

        @jit(static_argnames="self")
        def scale(self, x):
            """Scales."""
            return x * self.factor

    assert Model().scale(2) == 6
    assert (Model.scale.__name__, Model.scale.__doc__) == ("scale", "Scales.")


def test_outside_a_trace_a_function_is_jit_of_itself():
    x = [[1, 5], [7, 2]]
    for result in (ew.argmax(x, 1), np.argmax(ew.asarray(x), axis=1), ew.asarray(x).argmax(-1)):
        assert isinstance(result, ew.Array)
        assert_same(result, np.array([1, 0]))
    assert_same(ew.top_k(x, np.int64(1), axis=np.array(0))[0], np.array([[7, 5]]))
    assert_same(ew.reshape(x, np.array([1, 4])), np.array([[1, 5, 7, 2]]))
    assert_same(ew.zeros(ew.argmax(x)), np.zeros(2))


def test_the_environment_names_the_default_backend(monkeypatch):
    monkeypatch.setenv("EDGEWISE_BACKEND", "abacus")
    with pytest.raises(ew.BackendError, match="no backend 'abacus'"):
        ew.jit(ew.relu)(1.0)
    assert ew.jit(ew.relu, backend="reference")(1.0).item() == 1


def test_namedtuples_are_matched_by_their_fields():
    swapped, other = collections.namedtuple("Point", "y x"), collections.namedtuple("Size", "w h")
    run = ew.trace(lambda p: p.x - p.y, Point(1.0, 1.0)).compile("reference")
    assert run(swapped(y=1.0, x=3.0)).item() == run((3.0, 1.0)).item() == 2
    with pytest.raises(ew.TraceError, match=r"Point with fields \['x', 'y'\], but is a Size"):
        run(other(3.0, 1.0))
    last, _ = ew.scan(lambda p, _: (swapped(y=p.y, x=p.x + 1), None), Point(0, 10), length=3)
    assert (last.x.item(), last.y.item()) == (3, 10)


def test_an_array_can_be_rounded():
    assert round(ew.asarray(2.5)) == 2 and round(ew.asarray(1.26), 1).item() == 1.3


def test_a_program_takes_its_arguments_in_the_order_of_the_function():
    def scaled(x, y, negate=False, scale=1.0):
        return (y - x if negate else x - y) * scale

    run = ew.trace(scaled, scale=1.0, y=1.0, negate=False, x=1.0).compile("reference")
    assert run(5.0, 1.0, 2.0).item() == run(5.0, 1.0, False, 2.0).item() == 8
    with pytest.raises(ew.DTypeError, match="scale"):
        run(5.0, 1.0, False)


def test_static_dataclasses_that_differ_in_a_type_are_told_apart():
    config = dataclasses.make_dataclass("Config", ["scale"], frozen=True)
    scaled = ew.jit(lambda x, c: x * c.scale, static_argnames="c", backend="reference")
    assert [scaled(np.int8(100), config(scale)).item() for scale in (2, 2.0)] == [-56, 200]


def test_static_dataclasses_with_parts_that_cannot_be_hashed(counted, traces):
    by_identity = dataclasses.make_dataclass("Model", ["parts"], eq=False)(({},))
    by_identity.parts += (by_identity,)
    fields = [("parts", tuple, dataclasses.field(hash=False))]
    frozen = dataclasses.make_dataclass("Config", fields, frozen=True)(([1],))
    fn, _ = counted(lambda x, _: x, static_argnames="option", backend="reference")
    for config in [by_identity, frozen, frozenset({2}), frozenset({2.0})] * 2:
        fn(1.0, config)
    assert len(traces) == 4
