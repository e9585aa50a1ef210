"""What XLA makes of a program costs what the program does: no cliffs. Judged by its HLO."""

import functools
import math
import re

import ml_dtypes
import numpy as np
import pytest

import edgewise as ew

bfloat16 = ml_dtypes.bfloat16
SHAPE = (2**14, 8)
XLA_TARGETS = ["native", "cpu", "portable", "gpu"]


def on_cpu(function, target="native", **options):
    return ew.jit(function, backend="xla", target=target, device="cpu", **options)


def executable_of(jitted):
    (runner,) = jitted._executables.runners()
    return runner.built.executable


def scratch_bytes(jitted):
    return executable_of(jitted).loaded.get_compiled_memory_stats().temp_size_in_bytes


def passes_over(size, hlo, kinds="select|convert|bitcast-convert"):
    """The ops of these kinds that visit every element of so large an array."""
    found = re.findall(rf"= \w+\[([\d,]+)\]\S* ({kinds})\(", hlo)
    return [op for shape, op in found if math.prod(map(int, shape.split(","))) >= size]


def numbers(shape, dtype):
    return np.random.default_rng(0).uniform(0, 9, shape).astype(dtype)


def assert_same_bits(got, want):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())


def assigned(x, i, v):
    x = x.copy()
    x[i] = v
    return x


def assigned_through_ravel(x, i, v):
    x = x.copy()
    x.ravel()[i] = v[..., 0]
    return x


def swapped(x, i, v):
    return x.at[i].set(x[i + 1]).at[i + 1].set(x[i])


def added_in_a_loop(x, i, v):
    return ew.scan(lambda x, k: (x.at[i + k].add(v, mode="drop"), None), x, np.arange(3))[0]


def set_in_a_branch(x, i, v):
    return ew.cond(v.sum() > 0, lambda: x.at[i].set(v), lambda: x.at[i + 1].set(v))


WRITES = {
    "set": lambda x, i, v: x.at[i].set(v),
    "add": lambda x, i, v: x.at[i].add(v),
    "min": lambda x, i, v: x.at[i].min(v),
    "max": lambda x, i, v: x.at[i].max(v),
    "elements": lambda x, i, v: x.at[i, i % 8].set(v[..., 0]),
    "dropped": lambda x, i, v: x.at[i * 3000].add(v, mode="drop").at[i * 3000].set(v, mode="drop"),
    "in a branch": set_in_a_branch,
    **{f.__name__: f for f in (assigned, assigned_through_ravel, swapped, added_in_a_loop)},
}


def check_write(write, dtype, index, target="native"):
    x, i = numbers(SHAPE, dtype), np.array(index)
    v = numbers((*i.shape, 8), dtype)
    jitted, donor = on_cpu(write, target, donate_argnames="x"), ew.asarray(x, device="cpu")
    address = donor._buffer.unsafe_buffer_pointer()
    reference = ew.jit(write, backend="reference")
    got = jitted(jitted(donor, i, v), i, v)
    assert_same_bits(got, reference(reference(x, i, v), i, v))
    assert got._buffer.unsafe_buffer_pointer() == address
    assert scratch_bytes(jitted) < x.nbytes / 16
    assert passes_over(x.size, executable_of(jitted).hlo()) == []


@pytest.mark.parametrize("index", [5, [5, 9, 5, -3, 5]], ids=["scalar", "vector"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16, np.int8])
@pytest.mark.parametrize("name", WRITES)
@pytest.mark.share(6)
def test_a_write_into_a_donated_array_costs_what_is_written(name, dtype, index):
    check_write(WRITES[name], dtype, index)


@pytest.mark.parametrize("target", XLA_TARGETS)
@pytest.mark.share(1)
def test_on_every_target(target):
    check_write(lambda x, i, v: swapped(x, i, v).at[i].add(v), bfloat16, [[5, 9], [5, 0]], target)


@pytest.mark.parametrize("write", [assigned, assigned_through_ravel])
def test_a_failed_write_leaves_bfloat16_as_it_was(write):
    x, v = numbers(SHAPE, bfloat16), np.ones((2, 8), bfloat16)
    donor = ew.asarray(x, device="cpu")
    with pytest.raises(ew.BoundsError):
        on_cpu(write, donate_argnames="x")(donor, np.array([1, 2**20]), v)
    assert_same_bits(donor, x)


def test_the_last_of_a_few_updates_wins(on_target):
    i, v = np.array([7, 3, 7, 5000, 3, 7, -5000]), np.arange(1, 8, dtype=np.float32)
    want = np.zeros(1000, np.float32)

    def written(v, i):
        return ew.zeros(1000, "float32").at[i].set(v, mode="drop")

    want[[3, 7]] = 5, 6
    assert_same_bits(ew.jit(written)(v, i), want)
    assert ew.grad(lambda v: written(v, i).sum())(v).tolist() == [0, 0, 0, 0, 1, 1, 0]


def test_no_updates_at_all(on_target):
    x, i = numbers(1000, bfloat16), np.zeros(0, np.int64)
    assert_same_bits(ew.jit(lambda x, i: x.at[i].set(1).at[i].add(1))(x, i), x)


@pytest.mark.share(2)
def test_a_few_bfloat16_updates_add_up_in_float32(on_target):
    x, i = np.full(2**16, 256, bfloat16), np.array([3] * 100)
    got = ew.jit(lambda x, i: x.at[i].add(1))(x, i)
    assert (got[2], got[3]) == (256, 356)


@pytest.mark.parametrize("rows", [1, 8, 512])
@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
@pytest.mark.parametrize("target", ["native", "cpu"])
@pytest.mark.share(2)
def test_a_sparse_step_costs_its_rows(target, dtype, rows):
    table, optimizer = numbers((2**16, 16), np.int8).astype(dtype), ew.optim.Adamax(0.5)
    gradient = ew.IndexedSlices(np.ones((rows, 16), dtype), np.arange(rows) // 2 * 3)
    params = ew.asarray(table, device="cpu")
    jitted = on_cpu(optimizer.update, target, donate_argnames=("params", "state"))
    got, _ = jitted(params, gradient, optimizer.init(params))
    table[np.unique(gradient.indices)] -= dtype(0.5)
    np.testing.assert_allclose(np.asarray(got, np.float32), table.astype(np.float32), atol=1e-5)
    assert scratch_bytes(jitted) < table.nbytes / 4
    assert passes_over(table.size, executable_of(jitted).hlo()) == []


def computations(hlo):
    return dict(re.findall(r"^(%\S+) \(.*\{\n((?:  .*\n)*)\}", hlo, re.MULTILINE))


def loop_bodies(hlo):
    """The text of each `while`'s body, and of all that it calls."""
    texts, pending, found = computations(hlo), re.findall(r"body=(%[\w.-]+)", hlo), ""
    while pending:
        found += (text := texts[pending.pop()])
        pending += [name for name in re.findall(r"%[\w.-]+", text) if name in texts]
    return found


def nested_stacks(x):
    def fill(stack, k):
        inner = ew.scan(lambda s, j: (s.at[k * 64 + j].set(x[j]), None), stack, np.arange(64))
        return inner[0], None

    return ew.scan(fill, x, np.arange(64))[0]


LOOPS = {
    "cumsum": np.cumsum,
    "scan": lambda x: ew.scan(lambda c, row: (c * 0.5 + row, c), x[0], x)[1],
    "gradient": ew.grad(lambda x: ew.scan(lambda c, row: (np.maximum(c, row), None), x[0], x)[0]),
    "nested": nested_stacks,
}


@pytest.mark.parametrize("name", LOOPS)
@pytest.mark.share(2)
def test_a_loop_stacks_bfloat16_in_place(name):
    x, jitted = numbers(4096, bfloat16), on_cpu(lambda x: LOOPS[name](x), "cpu")
    assert_same_bits(jitted(x), ew.jit(LOOPS[name], backend="reference")(x))
    bodies = loop_bodies(executable_of(jitted).hlo())
    assert "dynamic-update-slice" in bodies
    assert not re.search(r"= f32\[4096\S* dynamic-update-slice", bodies)
    assert passes_over(x.size, bodies, "copy") == []


def padded(x):
    wide = np.pad(x, 1)
    return x + 0.1 * (wide[2:] + wide[:-2] - 2 * x)


def relaxed(x):
    x = x.copy()
    x[1:-1, 1:-1] = 0.25 * (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2])
    return x


STEPS = {
    "roll": (lambda x: x + 0.1 * (np.roll(x, 1) + np.roll(x, -1) - 2 * x), 500),
    "roll rows": (lambda x: x + 0.1 * (np.roll(x, 1, 0) + np.roll(x, 1, 1) - 2 * x), (20, 30)),
    "pad": (padded, 500),
    "concatenate": (lambda x: np.concatenate([x[:1], x[1:-1] + 0.1 * x[2:], x[-1:]]), 500),
    "assignment": (relaxed, (20, 30)),
    "reduction": (lambda x: x * 0.5 + x.max(), 8),
}


def chain(step, length):
    return lambda x: functools.reduce(lambda x, _: step(x), range(length), x)


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.share(2)
def test_the_code_of_a_chain_is_linear_in_its_length(name):
    step, shape = STEPS[name]
    x, sizes = numbers(shape, np.float32), []
    for length in (13, 52):
        jitted = on_cpu(chain(step, length))
        assert_same_bits(jitted(x), chain(step, length)(x))
        sizes.append(executable_of(jitted).hlo().count(" multiply("))
    assert 0 < sizes[1] <= 4.5 * sizes[0]


@pytest.mark.share(2)
def test_a_chain_in_a_loop_is_stored_too(on_target):
    steps, x = chain(STEPS["roll"][0], 8), numbers(50, np.float32)
    got = ew.jit(lambda x: ew.scan(lambda x, _: (steps(x), None), x, length=2)[0])(x)
    assert_same_bits(got, steps(steps(x)))


def test_a_short_chain_stays_fused():
    program = ew.trace(chain(STEPS["roll"][0], 4), numbers(500, np.float32))
    assert "stablehlo.if" not in program.stablehlo("cpu")


def test_the_gradient_of_a_layer_stays_fused():
    def loss(x):
        normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return (ew.nn.softmax(normal) ** 2).sum()

    program = ew.trace(ew.grad(loss), numbers((8, 100), np.float32))
    branches = [program.stablehlo(target).count("stablehlo.if") for target in ("portable", "gpu")]
    assert branches[0] == branches[1]


def test_a_chain_of_broadcasts_is_not_stored():
    def centred(a, b):
        return chain(lambda x: x - x.sum(), 20)(a[:, None] * b).sum()

    a = numbers(500, np.float32)
    assert "stablehlo.if" not in ew.trace(centred, a, a).stablehlo("cpu")


def test_a_donated_array_may_come_back_in_another_shape():
    x = np.arange(12.0)
    for reshaped in (lambda x: x.reshape(3, 4), lambda x: x[None]):
        found = ew.jit(reshaped, donate_argnames="x")(ew.asarray(x))
        np.testing.assert_array_equal(np.asarray(found), reshaped(x), strict=True)


def test_a_quantile_is_not_computed_again_for_each_element():
    def stretched(x):
        low, high = np.percentile(x, (2, 98), axis=0)
        return (x - low) / (high - low)

    x = np.random.default_rng(0).integers(256, size=(50_000, 3), dtype=np.uint8)
    jitted = ew.jit(stretched, target="native", device="cpu")
    np.testing.assert_allclose(np.asarray(jitted(x)), stretched(x), rtol=1e-14)
    (runner,) = jitted._executables.runners()
    assert "conditional(" in runner.built.executable.hlo()
