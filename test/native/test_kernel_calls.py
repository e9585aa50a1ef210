"""Kernels as users meet them: on NumPy's arrays where they lie, and inside other constructs."""

import gc
import mmap
import weakref

import jax
import numpy as np
import pytest
from native.fenced import fenced
from oracles import assert_same

import edgewise as ew
from edgewise.driver import kernels
from edgewise.passes.rewriter import recording
from edgewise.runtime import memory

X = np.random.default_rng(0).standard_normal((600, 1000), np.float32)


def native(fn, **options):
    return ew.jit(fn, target="native", **options)


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch):
    monkeypatch.setenv("EDGEWISE_DEVICE", "cpu")


@pytest.fixture
def no_copies(monkeypatch):
    monkeypatch.setattr(memory, "stage", lambda array: pytest.fail("an array was copied"))


def shifted(x, nbytes):
    return np.frombuffer(bytes(nbytes) + x.tobytes(), x.dtype, offset=nbytes).reshape(x.shape)


def in_records(x):
    records = np.zeros(x.shape, [("tag", "u1"), ("x", x.dtype)])
    records["x"] = x
    return records["x"]


LAYOUTS = {
    "read-only and unaligned": lambda x: shifted(x, 1),
    "fortran": np.asfortranarray,
    "sliced": lambda x: x[3:, 1:901],
    "stepped": lambda x: x[:, ::2],
    "reversed": lambda x: x[::-1, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[5], x.shape),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x.ravel()[:1599], 1000),
    "a field": in_records,
    "before a protected page": lambda x: fenced(x[:, :999], True),
    "reversed after a protected page": lambda x: fenced(x, False)[::-1, ::-1],
}
FUNCTIONS = {
    "rows": lambda x: np.abs(x).argmax(1),
    "columns": lambda x: x.min(0),
    "flat": lambda x: x.argmax(),
    "argsort": lambda x: np.argsort(x, 1, stable=True),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.share(2)
def test_one_function_reads_every_layout_where_it_lies(name, no_copies):
    jitted = native(FUNCTIONS[name])
    for _ in range(2):
        for label, arranged in LAYOUTS.items():
            x = arranged(X)
            assert_same(jitted(x), FUNCTIONS[name](x), label)


def test_a_mapped_file_and_a_map(tmp_path, no_copies):
    np.save(tmp_path / "x.npy", X)
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_same(native(lambda x: x.argmax(1))(x), X.argmax(1))
    assert_same(native(lambda x: np.clip(2 * x, -1, 1))(x), np.clip(2 * X, -1, 1))


@pytest.mark.parametrize("layout", ["read-only and unaligned", "fortran", "stepped", "plain"])
def test_a_closed_over_array_is_read_where_it_lies(layout, no_copies):
    table = LAYOUTS.get(layout, lambda x: shifted(x, 16).copy())(np.tile(X, (4, 1)))
    jitted = native(lambda scale: (table * scale).argmax(1))
    for _ in range(3):
        assert_same(jitted(np.float32(-1)), table.argmin(1))
        if table.flags.writeable:
            table[:, 7] -= 3


def test_a_closed_over_array_may_be_replaced_by_one_in_another_order():
    jitted = native(lambda scale: (table * scale).argmax(1))
    for table in (X, X[::-1], np.asfortranarray(X), X):
        assert_same(jitted(np.float32(2)), table.argmax(1))


def test_an_array_that_xla_reads_too_is_staged():
    x = np.asfortranarray(X)
    assert_same(native(lambda x: x[np.arange(600), x.argmax(1)])(x), X.max(1))


def test_each_call_lends_its_own_array_and_lets_it_go():
    jitted, x = native(lambda x: x.argmax(1)), X.copy()
    assert_same(jitted(x), X.argmax(1))
    x = -X
    assert_same(jitted(x), X.argmin(1))
    watched = weakref.ref(x)
    del x
    gc.collect()
    assert watched() is None


def test_more_elements_than_32_bits_count():
    length = 2**31 + 1000
    x = np.frombuffer(mmap.mmap(-1, length, mmap.MAP_PRIVATE), np.int8)  # Pages of zeros are free.
    x[[2**31 + 7, length - 1]], x[2**31 - 1] = 5, 3
    assert native(lambda x: x.argmax())(x) == 2**31 + 7
    assert native(lambda x: x.reshape(-1, 8).argmax(0))(x)[7] == 2**28
    assert native(lambda x: ew.top_k(x, 3)[1])(x).tolist() == [2**31 + 7, length - 1, 2**31 - 1]


def test_subnormal_numbers_count_in_a_kernel():
    x = np.full(5000, 1e-20, np.float32)
    x[77] *= 3
    assert native(lambda x: (x * x).argmax())(x) == 77
    assert native(lambda x: (x * x).max())(x) == (x * x).max() > 0


def test_a_value_that_xla_needs_too_has_one_maximum():
    def with_itself(x):
        y = np.sqrt(x * x)
        return y.max() == y[y.argmax()], (y == y.max()).any()

    assert all(native(with_itself)(np.full(5000, 1e-20, np.float32)))


def test_a_branch_and_a_sum_of_rows_read_fortran_order_where_it_lies(no_copies):
    x, rows = np.asfortranarray(X), np.arange(600) % 7
    assert native(lambda x, n: ew.cond(n > 0, x.argmax, x.argmin))(x, 1) == X.argmax()
    expected = np.zeros((7, 1000), np.float32)
    np.add.at(expected, rows, X)
    assert_same(native(lambda x: ew.zeros((7, 1000), "float32").at[rows].add(x))(x), expected)


def test_in_loops_branches_and_vmap(no_copies):
    def best(x, shift):
        return (x * shift).argmax(1)

    def looped(x, shifts):
        def step(total, shift):
            found = ew.cond(shift > 0, lambda: best(x, shift), lambda: x.argmin(1) * 2)
            return total + found, found

        return ew.scan(step, np.zeros(600, np.int64), shifts)[0], ew.vmap(lambda s: best(x, s))(
            shifts
        )

    x, shifts = X[::-1], np.float32([1, -1, 2])
    with recording() as applied:
        total, each = native(looped)(x, shifts)
    assert_same(total, 2 * x.argmax(1) + 2 * x.argmin(1))
    assert_same(each, np.stack([x.argmax(1), x.argmin(1), x.argmax(1)]))
    assert [name for name, _ in applied].count("reduce_kernel") == 3


def test_a_donated_step_is_in_place_and_survives_a_failed_check():
    def step(x, v, i):
        v = v * 0.5 + X[0][i]
        return x - v, v

    jitted = native(step, donate_argnames=("x", "v"))
    x, v = ew.asarray(X), ew.asarray(2 * X)
    with recording() as applied, pytest.raises(ew.BoundsError):
        jitted(x, v, 1000)
    assert "map_kernel" in dict(applied)
    places = [y._buffer.unsafe_buffer_pointer() for y in (x, v)]
    x, v = jitted(x, v, 3)
    assert [y._buffer.unsafe_buffer_pointer() for y in (x, v)] == places
    assert_same((x, v), step(X, 2 * X, 3))


def test_two_states_that_start_as_one_array_are_updated_apart():
    def run(g):
        def step(state, _):
            a = state[0] + g
            return (a, state[1] * 2 + a), None

        return ew.scan(step, (np.zeros_like(g), np.zeros_like(g)), np.arange(2))[0]

    assert_same(native(run)(X), (X + X, X * 2 + (X + X)))


def test_inside_jax_but_not_in_its_exports():
    largest = jax.jit(ew.to_jax(lambda x: x.max(1)))
    assert "custom_call @edgewise_" in largest.lower(X).as_text()
    assert_same(jax.jit(lambda x: largest(x.T))(X.T.copy()), X.max(1))
    exported = jax.export.export(largest)(X)
    assert "custom_call" not in exported.mlir_module()
    assert_same(exported.call(X), X.max(1))


def test_an_export_is_refused(tmp_path):
    with pytest.raises(ew.BackendError, match="export for cpu"):
        ew.trace(np.argmax, X).save(tmp_path / "f.ewx", target="native")
    assert not list(tmp_path.iterdir())


def test_a_new_shape_compiles_no_kernel():
    jitted = native(lambda x: (x.argmax(1), np.sort(x), ew.top_k(x, x.shape[0] // 20)))
    jitted(X)
    known = len(kernels._tasks)
    assert_same(jitted(X[:77, :333].copy())[1], np.sort(X[:77, :333]))
    assert len(kernels._tasks) == known


def test_a_kernel_in_text_is_only_its_region():
    program = ew.parse("""
    func @f(%x: f32[5000]) -> (f32[5000]) {
      %0 = kernel %x {family = "sort", in_place = [7]} : f32[5000]
        body(%y: f32[5000]) {
          %1 = mul %y, %y : f32[5000]
          return %1
        }
      return %0
    }""").compile(target="native")
    x = X.ravel()[:5000]
    assert_same(program(x), x * x)
    assert_same(ew.grad(lambda x: program(x).sum())(x), x + x)
    assert_same(ew.vmap(program)(np.stack([x, -x])), np.stack([x * x] * 2))


def test_an_operand_that_xla_finds_to_be_the_overwritten_one_keeps_its_values():
    def same(x):
        return x[..., None].sum(-1)  # To XLA, this is x's own memory.

    def dense(x):
        total = x + same(x)[::-1]
        return total, total * 2

    def sparse(x):
        return x.at[np.arange(600)[::-1]].add(same(x))

    x = (X * 100).astype(np.int64)
    assert_same(native(dense, donate_argnames="x")(ew.asarray(x)), dense(x))
    assert_same(native(sparse, donate_argnames="x")(ew.asarray(x)), x + x[::-1])


READ_IN_PLACE = {
    "median": lambda x: np.median(x),
    "medians": lambda x: (np.median(x[:7], 0), np.nanmedian(x, 0)),
    "best, and their values": lambda x: np.take_along_axis(x, np.argsort(x)[:, -9:], 1),
    "counts": lambda x: ((x > 1).sum(1), np.isnan(x).any(), np.cumsum(x > 0, 0)),
    "running maximum": lambda x: np.maximum.accumulate(x, 1),
    "search": lambda x: np.digitize(x, [-1, 0, 2]),
    "rows and elements": lambda x: (x[np.arange(0, 300, 7) ** 2 % 300], x[x.argmax(0), 0]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", READ_IN_PLACE)
@pytest.mark.share(7)
def test_ranks_totals_and_lookups_read_any_layout(name, layout, request):
    x, fn = LAYOUTS[layout](X), READ_IN_PLACE[name]
    if name != "median":  # Flattening may need a copy.
        request.getfixturevalue("no_copies")
    assert_same(native(fn)(x), fn(x))


def test_what_passes_between_kernels_lies_in_reused_memory():
    trimmed = native(lambda x: np.sort(x, axis=None)[1000:-1000].max())
    memory.results.empty()
    for x in (X, X + 1, X):
        assert trimmed(x) == np.sort(x, axis=None)[-1001]
        assert memory.results.held == X.nbytes
