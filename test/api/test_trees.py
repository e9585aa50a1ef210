"""`ew.tree`, and dataclasses, Mappings and registered classes wherever a dict may stand."""

import collections
import dataclasses
import enum
import types
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
import pytest
from user_classes import (
    MAKERS,
    STATIC,
    Boxed,
    FrozenDict,
    Layer,
    Module,
    Pairs,
    Plain,
    Strict,
    Validated,
    as_lists,
    w_and_b,
)

import edgewise as ew

pytestmark = pytest.mark.usefixtures("on_reference")
X = np.float32([1, 2])


def arrays():
    return {"w": np.float32([1, 2]), "b": np.float32([3, 4])}


@pytest.fixture(params=MAKERS)
def params(request):
    return MAKERS[request.param](**arrays())


def loss(params):
    w, b = w_and_b(params)
    return (w * w * b).sum()


def doubled(tree):
    return ew.tree.map(lambda x: x * 2, tree)


def assert_holds(found, like, w, b):
    assert type(found) is type(like) and as_lists(found) == [w, b]


def test_flatten_and_unflatten(params):
    leaves, structure = ew.tree.flatten({"layers": [params], "step": 3, "none": None})
    assert structure.paths == ("layers.0.w", "layers.0.b", "step")
    assert [np.asarray(x).tolist() for x in leaves] == [[1, 2], [3, 4], 3]
    again = ew.tree.unflatten(structure, [X * 5, X * 6, 7])
    assert_holds(again["layers"][0], params, [5, 10], [6, 12])
    assert {structure: "found"}[ew.tree.flatten(again)[1]] == "found"


def test_map_matches_by_name(params):
    found = ew.tree.map(lambda x, y, z: x + y + z, params, {"b": 10, "w": 20}, params)
    assert_holds(found, params, [22, 24], [16, 18])
    paths = ew.tree.map_with_path(lambda path, x: path, [params])
    assert w_and_b(paths[0]) == ("0.w", "0.b")


def test_jit(params, traces):
    fast = ew.jit(lambda p: (doubled(p), loss(p)))
    fast(params)
    count = len(traces)
    found, total = fast(doubled(params))
    assert_holds(found, params, [4, 8], [12, 16])
    assert total == 152 and len(traces) == count


def test_grad(params):
    assert_holds(ew.grad(loss)(params), params, [6, 16], [1, 4])
    assert_holds(ew.jit(ew.grad(loss))(params), params, [6, 16], [1, 4])
    assert_holds(ew.vjp(doubled, params)[1](params)[0], params, [2, 4], [6, 8])


def test_vmap(params):
    assert ew.vmap(loss)(params).tolist() == [3, 16]
    assert_holds(ew.vmap(doubled)(params), params, [2, 4], [6, 8])
    same_class = ew.tree.map(lambda _, axis: axis, params, {"w": 0, "b": None})
    for axes in ({"b": None, "w": 0}, same_class):
        assert ew.vmap(loss, (axes,))(params).tolist() == [7, 28]


def test_scan_cond_and_while_loop(params):
    last, rows = ew.scan(lambda p, row: (doubled(p), row), params, params)
    assert_holds(last, params, [4, 8], [12, 16])
    assert_holds(rows, params, [1, 2], [3, 4])
    assert_holds(ew.cond(True, doubled, lambda p: p, params), params, [2, 4], [6, 8])
    assert_holds(ew.while_loop(lambda p: loss(p) < 200, doubled, params), params, [4, 8], [12, 16])


def test_pythons_own_branches_and_loops(params):
    def grow(p, limit):
        while loss(p) < limit:
            p = doubled(p)
        if limit > 1000:
            p = doubled(p)
        return p

    assert_holds(ew.jit(grow)(params, 200), params, [4, 8], [12, 16])
    assert_holds(ew.jit(grow)(params, 1001), params, [8, 16], [24, 32])


def test_an_optimizer(params):
    optimizer = ew.optim.SGD(0.5, momentum=0.5)
    new, state, _ = optimizer.minimize(loss, params, optimizer.init(params))
    assert_holds(new, params, [-2, -6], [2.5, 2])
    assert type(state.velocity) is type(params)
    new, _ = optimizer.update(params, params, optimizer.init(params))
    assert_holds(new, params, [0.5, 1], [1.5, 2])
    assert_holds(ew.clip_by_global_norm(params, 100.0)[0], params, [1, 2], [3, 4])


def test_settings_for_groups_come_in_the_same_class(params):
    rates = ew.tree.map(lambda _, rate: rate, params, {"w": 0.5, "b": 1.0})
    optimizer = ew.optim.SGD(rates)
    new, _, _ = optimizer.minimize(loss, params, optimizer.init(params))
    assert_holds(new, params, [-2, -6], [2, 0])
    optimizer = ew.optim.SGD(0.5, frozen=ew.tree.map_with_path(lambda path, _: path == "b", params))
    new, _, _ = optimizer.minimize(loss, params, optimizer.init(params))
    assert_holds(new, params, [-2, -6], [3, 4])


def test_to_jax(params):
    def total(w, b):
        _, structure = ew.tree.flatten(params)
        return ew.to_jax(loss)(ew.tree.unflatten(structure, [w, b]))

    assert jax.jit(jax.grad(total))(*arrays().values()).tolist() == [6, 16]
    assert_holds(ew.to_jax(doubled)(params), params, [2, 4], [6, 8])


def test_a_class_that_jax_knows_keeps_its_static_fields_under_to_jax():
    kind = dataclasses.make_dataclass("Sized", ["w", "size"])
    jax.tree_util.register_dataclass(kind, ["w"], ["size"])
    assert ew.to_jax(lambda p: p.w[: p.size])(kind(X, 1)).tolist() == [1]


@pytest.mark.parametrize("name", ["Plain", "UserDict", "ChainMap", "Module", "MappingProxyType"])
@pytest.mark.parametrize(
    "use",
    [doubled, ew.stop_gradient, ew.grad(loss), lambda p: [p], lambda p: ew.vmap(doubled)(p)],
)
def test_one_that_is_closed_over_is_read_at_each_call(name, use):
    items = arrays()
    outer = types.MappingProxyType(items) if name == "MappingProxyType" else MAKERS[name](**items)
    fast = ew.jit(lambda x: sum(ew.tree.leaves(use(outer))) * x)
    fast(X)
    if name in ("Plain", "Module"):
        outer.w = X * 7
    else:
        (items if name == "MappingProxyType" else outer)["w"] = X * 7
    assert fast(X).tolist() == (sum(ew.tree.leaves(use(outer))) * X).tolist()


def test_the_leaves_are_those_that_grad_takes():
    tree = {"layer": Layer(**arrays()), "name": "net", "trains": True}
    found = doubled(tree)
    assert (found["name"], found["trains"]) == ("net", True)
    assert dataclasses.astuple(found["layer"])[2:] == ("dense", np.tanh, np.float32, 2, True)


def test_in_a_tree_without_numbers_the_bools_and_strings_are_leaves():
    equal = ew.tree.map(np.array_equal, Plain(X, X), Plain(X, -X))
    assert ew.tree.leaves(equal) == [True, False]
    assert ew.tree.leaves(ew.tree.map(lambda x: x.dtype, Plain(X, None))) == [X.dtype]


def test_is_leaf():
    shapes = {"a": Plain((2, 3), (3,))}
    zeros = ew.tree.map(np.zeros, shapes, is_leaf=lambda x: type(x) is tuple)
    assert (zeros["a"].w.shape, zeros["a"].b.shape) == ((2, 3), (3,))
    assert ew.tree.leaves([None, X], is_leaf=lambda x: x is None)[0] is None


def test_a_mapped_function_may_branch_on_traced_values():
    def relu(x):
        return x if x > 0 else 0 * x

    assert ew.jit(lambda p: ew.tree.map(relu, p))(Plain(-1.0, 2.0)) == Plain(0, 2)


def test_fields_that_are_no_data_are_static():
    fast, layer = ew.jit(lambda layer, x: layer(x)), Layer(**arrays())
    changes = [{}, {"heads": 1}, {"activation": np.negative}, {"dtype": np.dtype("float64")}]
    for change in [*changes, {"activation": lambda y: y + 1}]:
        other = replace(layer, **change)
        np.testing.assert_allclose(fast(other, X), other(X), 1e-6, strict=True)
    layer.use_bias = False
    np.testing.assert_allclose(fast(layer, X), np.tanh([[1], [4]]), 1e-6)


def test_a_number_is_data_and_the_error_says_how_to_make_it_static(traces):
    counter = ew.jit(lambda p: Plain(p.w, p.b + 1))
    assert counter(counter(Plain(X, 0))).b == 2 and traces.count("<lambda>") == 1
    with pytest.raises(ew.TraceError, match=r'p\.b[\s\S]*metadata={"static": True}'):
        ew.jit(lambda p: np.zeros(p.b))(Plain(X, 2))


def test_static_values_that_can_change_are_followed():
    class Options:
        scale = 2

    @dataclass
    class Model:
        w: Any
        options: Any
        shape: list = field(metadata=STATIC)

    fast = ew.jit(lambda m: replace(m, w=(m.w * m.options.scale).reshape(m.shape)))
    model = Model(X, Options(), [1, 2])
    assert fast(model).w.tolist() == [[2, 4]] and fast(model).options is model.options
    model.options.scale = 3
    model.shape.reverse()
    assert fast(model).w.tolist() == [[3], [6]]
    fast(model).shape.clear()
    assert fast(model).shape == [2, 1]


def test_a_static_field_of_a_result_holds_nothing_traced_and_shares_nothing_new():
    with pytest.raises(ew.TraceError, match="holds a traced value where it is static"):
        ew.jit(lambda x: Layer(x, x, heads=x.argmax()))(X)
    with pytest.raises(ew.TraceError, match="holds a SimpleNamespace with traced values"):
        ew.jit(lambda x: Plain(x, types.SimpleNamespace(y=x)))(X)
    fast = ew.jit(lambda x: Plain(x, types.SimpleNamespace()))
    assert fast(X).b is not fast(X).b


def test_derived_and_cached_attributes():
    assert ew.jit(lambda p: np.zeros(p.size) + p.b)(Validated(**arrays())).tolist() == [3, 4]
    layer = Layer(**arrays())
    assert layer.norm == 5
    assert ew.grad(lambda p: p.norm)(layer).w.tolist() == [2, 4]
    assert doubled(layer).norm == 20
    layer.extra = X
    assert ew.tree.flatten(layer)[1].paths == ("w", "b", "extra")


def test_a_mapping_keeps_its_attributes_and_its_own_subscripts():
    class Halving(collections.UserDict):
        def __getitem__(self, key):
            return self.data[key] / 2

    assert ew.jit(lambda p: p["w"])(Halving(w=X)).tolist() == [0.5, 1]
    label = ew.jit(lambda p: p.label)
    assert [label(FrozenDict(label=text, w=X)) for text in "ab"] == ["a", "b"]


def test_a_mapping_that_repeats_its_items_as_attributes():
    class Mirrored(FrozenDict):
        def __init__(self, **items):
            vars(self).update(items, _items=items)

    assert ew.grad(lambda p: (p.w * p["w"]).sum())(Mirrored(w=X)).w.tolist() == [2, 4]


def test_a_file_of_numpys_is_a_read_only_mapping(tmp_path):
    np.savez(tmp_path / "params.npz", **arrays())
    with np.load(tmp_path / "params.npz") as params:
        assert as_lists(ew.grad(loss)(params)) == [[6, 16], [1, 4]]


def test_a_mapping_that_cannot_be_made_again_is_refused():
    class Odd(Pairs):
        def __init__(self, key, x):
            super().__init__({key: x})

    with pytest.raises(ew.TraceError, match=r"cannot make another Odd[\s\S]*tree\.register"):
        ew.jit(lambda p: p["w"])(Odd("w", X))


@pytest.mark.parametrize("kind", [Plain, Layer, Module])
def test_what_is_assigned_to_an_argument_reaches_the_caller(kind, traces):
    def step(p):
        p.w, p.mode = p.w + p.b, "trained"
        p.b += 1
        return p

    fast, given = ew.jit(step), kind(**arrays())
    b = given.b
    for _ in range(3):
        assert fast(given) is given
    assert as_lists(given) == [[13, 17], [6, 7]] and given.b is b and given.mode == "trained"
    assert traces.count("step") == 2


def test_a_counter_a_static_field_and_a_list_of_an_argument_change():
    @dataclass(slots=True)
    class State:
        count: int
        history: list
        sizes: list = field(metadata=STATIC)

    def step(state, x):
        state.count += 1
        state.history.append(x.sum())
        state.sizes.append(len(x))

    fast, state = ew.jit(step), State(0, [], [])
    fast(state, X), fast(state, X * 2)
    assert state == State(2, [3, 6], [2, 2]) and type(state.count) is int


def test_an_argument_keeps_the_very_lists_and_sets_that_are_static():
    @ew.tree.register
    class Recorder:
        def __init__(self, log, names):
            self.w, self.log, self.names = np.ones(2), log, names

    @ew.jit
    def step(x, is_noted):
        x.w = x.w + 1
        if is_noted:
            x.log.append(x.w.sum())
            x.names.add("w")

    x = Recorder(log := [], names := set())
    for is_noted in (False, True, True):
        step(x, is_noted)
    assert x.log is log and log == [6, 8] and x.names is names and names == {"w"}
    with pytest.raises(ew.TraceError, match="also has under another name"):
        ew.jit(lambda a, b: a.names.add("b") or len(b.names))(x, Recorder([], names))
    with pytest.raises(ew.TraceError, match="also has under another name"):
        ew.jit(lambda a: a.names.add("b") or len(names))(x)


def test_an_object_that_is_stored_into_an_argument_stays_itself():
    config = dataclasses.make_dataclass("Config", ["shape"])((2, 3))
    ew.jit(lambda holder: holder.update(config=config))(holder := {"w": np.ones(2)})
    assert holder["config"] is config


def test_what_is_stored_in_a_mapping_reaches_the_caller():
    def step(p):
        p["w"], p["new"] = p["w"] * 2, p.pop("b")

    user, chain = collections.UserDict(arrays()), collections.ChainMap({"b": -X}, under := {"w": X})
    data = user.data
    ew.jit(step)(user), ew.jit(step)(chain)
    assert {k: x.tolist() for k, x in data.items()} == {"w": [2, 4], "new": [3, 4]}
    assert {k: x.tolist() for k, x in chain.maps[0].items()} == {"w": [2, 4], "new": [-1, -2]}
    assert chain.maps[1] is under and under["w"].tolist() == [1, 2]


def test_changes_that_cannot_be_handed_back_are_refused():
    def assign(p, *_):
        p.w = p.w * 2

    with pytest.raises(dataclasses.FrozenInstanceError):
        ew.jit(assign)(Strict(**arrays()))
    with pytest.raises(ew.TraceError, match="changes a Boxed that is an argument"):
        ew.jit(assign)(Boxed(**arrays()))
    with pytest.raises(ew.TraceError, match="also has under another name"):
        ew.jit(assign)(twice := Plain(**arrays()), twice)
    with pytest.raises(ew.TraceError, match="changes a Plain that is an argument, whose caller"):
        ew.vmap(assign)(Plain(**arrays()))


def test_a_dataclass_that_only_configures_stays_whole():
    @dataclass(frozen=True)
    class Config:
        size: int

    def head(x, config):
        assert config is CONFIG
        return (x * np.ones(config.size)).sum()

    CONFIG = Config(3)
    assert ew.jit(head, static_argnames="config")(2.0, CONFIG) == 6
    assert ew.grad(head)(2.0, CONFIG) == 3
    assert ew.vmap(head, (0, None))(X, CONFIG).tolist() == [3, 6]
    assert ew.jit(lambda x: ew.grad(head)(x, CONFIG))(2.0) == 3
    assert ew.jit(lambda x: ew.vmap(head, (0, None))(x, CONFIG))(X).tolist() == [3, 6]


def test_a_dataclass_as_self():
    @dataclass
    class Mean:
        size: int
        total: Any = 0.0

        @ew.jit
        def add(self, x):
            self.total = self.total + x[: self.size].sum()
            return self

    mean = Mean(1)
    assert mean.add(X).add(X) is mean and mean.total == 2


def test_self_is_returned_by_a_method_that_changes_an_argument():
    class Model(Plain):
        @ew.jit
        def note(self, log):
            log["y"] = log["x"] * self.w
            return self

    model, log = Model(2.0, None), {"x": X}
    assert model.note(log) is model and log["y"].tolist() == [2, 4]
    assert ew.jit(lambda: model.note({"x": X}) is model)()


def test_a_dataclass_that_is_called_is_a_function_to_scan_and_a_tree_to_others(traces):
    @dataclass
    class Counting:
        count: int = 0

        def __call__(self, carry, x):
            self.count += 1
            return carry, x

    with pytest.raises(ew.TraceError, match="is traced just once"):
        ew.scan(Counting(), X, X)
    for _ in range(3):
        ew.clip_by_global_norm(Layer(**arrays()), 1.0)
    assert traces.count("clip_by_global_norm") <= 1


def test_check_numerics_and_inner_calls_take_an_object_that_holds_itself():
    @dataclass(eq=False)
    class Node:
        scale: float
        root: Any = None

        @ew.jit(check_numerics=True)
        def scaled(self, x):
            return self, x * self.scale

    node = Node(2.0)
    node.root = node
    found, y = node.scaled(X)
    assert found is node and y.tolist() == [2, 4]
    scale = ew.jit(lambda x, n: x * n.root.scale)
    assert ew.jit(lambda x: ew.vmap(scale, (0, None))(x, node))(X).tolist() == [2, 4]


def test_an_object_keeps_its_identity_through_a_loop_and_may_hold_itself():
    node = Plain(2.0, None)
    node.b = node

    def grow(x, unchanged):
        pair, other = (node, x), (unchanged, x)
        while pair[1].sum() < 10:
            pair, other = (pair[0], pair[1] * pair[0].b.w), (other[0], other[1] + 1)
        unchanged.w = other[1]
        return pair, other[0] is unchanged

    (found, x), is_same = ew.jit(grow)(X, given := Plain(X, X))
    assert found is node and is_same and x.tolist() == [4, 8]
    assert given.w.tolist() == [3, 4]


def test_a_change_to_an_object_that_a_branch_has_picked_is_refused():
    def pick(a, b, first):
        chosen = a if first > 0 else b
        chosen.w = chosen.b
        return a

    with pytest.raises(ew.TraceError, match="decides which Plain a name has"):
        ew.jit(pick)(Plain(X, -X), Plain(X, X), 1)


def test_dataclasses_that_a_rolled_loop_appends():
    def history(x):
        found = []
        for _ in range(100):
            x = x + 1
            found.append(Plain(x, "row"))
        return found

    found = ew.jit(history)(X)
    assert [(p.w[0], p.b) for p in found] == [(i + 2, "row") for i in range(100)]


def test_specs_schedules_enums_and_array_likes_are_no_containers():
    @dataclass
    class Wrapped:
        data: Any

        def __array__(self, dtype=None, copy=None):
            return self.data

    phase = enum.Enum("Phase", "TRAIN").TRAIN
    given = [ew.Spec((2,), "float32"), ew.optim.CosineDecay(1.0, 10), Wrapped(X)]
    assert ew.tree.leaves([*given, Plain(None, phase)]) == given


def test_register_takes_methods_and_static_names():
    @ew.tree.register
    class Scaled:
        def __init__(self, x, by):
            self.x, self.by = x, by

        def tree_flatten(self):
            return (self.x,), self.by

        @classmethod
        def tree_unflatten(cls, by, children):
            return cls(*children, by)

    found = ew.grad(lambda s: (s.x * s.by).sum())(Scaled(X, 3))
    assert (found.x.tolist(), found.by) == ([3, 3], 3)
    kind = ew.tree.register(static="size")(dataclasses.make_dataclass("Sized", ["w", "size"]))
    assert ew.jit(lambda p: np.zeros(p.size))(kind(X, 3)).shape == (3,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ew.tree.map(X, X), "expected a function"),
        (lambda: ew.tree.map(max, Plain(1, 2), {"w": 1}), r"a Plain with fields \['w', 'b'\]"),
        (lambda: ew.tree.map(max, [1, 2], [1]), "must be a list of 2, but is a list of 1"),
        (lambda: ew.tree.unflatten([1], ew.tree.flatten([1])[1]), "needs a structure first"),
        (lambda: ew.tree.unflatten(ew.tree.flatten([1])[1], [1, 2]), "has 1 leaves"),
        (lambda: ew.tree.register(Plain(1, 2)), "needs a class"),
        (lambda: ew.tree.register(dict), "cannot register dict"),
        (lambda: ew.tree.register(Plain, static="size"), "has no field 'size'"),
        (lambda: ew.tree.register(Plain, len), "give both flatten and unflatten"),
        (lambda: ew.tree.register(collections.deque), "cannot be made from its attributes"),
        (lambda: ew.tree.leaves(ew.tree.register(type("A", (), {}), id, id)()), "must return"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(ew.TraceError, match=message):
        call()
