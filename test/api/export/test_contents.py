"""An export holds what its program reads at run time, and nothing else of its author's."""

import json
import zipfile

import jax.numpy as jnp
import numpy as np
import pytest
from fuzz.generator import generate
from fuzz.moves import MOVES

import edgewise as ew
from edgewise.cli import main
from edgewise.driver.targets import TARGETS
from edgewise.ir import ops
from edgewise.ir.builder import Builder, inline
from edgewise.ir.interpreter import interpret
from edgewise.ir.parser import parse_function
from edgewise.ir.printer import print_function
from edgewise.passes.check_shapes import check_shapes
from edgewise.passes.transforms.precompute import precompute

pytestmark = pytest.mark.usefixtures("on_reference")

f32 = np.float32
RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(500, 4)).astype(f32)
CODES = RNG.integers(-128, 128, (600, 64)).astype(np.int8)
SCALES = RNG.uniform(1, 2, (600, 1)).astype(f32)
X, BATCH = f32([[1, 2, 3, 4], [-5, 6, -7, 8]]), ew.Spec(("batch", 4), "float32")


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def exported(tmp_path):
    """The loaded program, and the bytes of each of its stored arrays."""

    def export(fn, *args):
        ew.trace(fn, *args).save(tmp_path / "p.ewx")
        entries = entries_of(tmp_path / "p.ewx")
        arrays = [data for name, data in entries.items() if name.startswith("constants/")]
        assert len(entries["module.mlirbc"]) < sum(map(len, arrays)) + 20_000
        return ew.load_program(tmp_path / "p.ewx"), arrays

    return export


def holds_rows(data):
    return any(row in data or row.hex().upper().encode() in data for row in map(bytes, ROWS[3:]))


@pytest.mark.parametrize("target", [*(x for x in TARGETS if x != "native"), "reference"])
def test_the_mean_is_exported_and_not_the_rows(tmp_path, target):
    train = ew.asarray(ROWS)
    program = ew.trace(lambda x: x - train.mean(0), BATCH)
    written = "portable" if target == "reference" else target
    program.save(tmp_path / "p.ewx", written)
    program.save(tmp_path / "p.mlir", written)
    assert not any(holds_rows(path.read_bytes()) for path in tmp_path.iterdir())
    assert not holds_rows(program.stablehlo(written).encode())
    assert len(entries_of(tmp_path / "p.ewx")["constants/c0"]) == 16
    where = {"backend": target} if target == "reference" else {"target": target}
    found = ew.load_program(tmp_path / "p.ewx").compile(device="cpu", **where)(X)
    np.testing.assert_allclose(found, X - ROWS.astype(float).mean(0), rtol=1e-6)


@pytest.mark.parametrize("holder", [jnp.asarray, np.array])
def test_whatever_holds_the_rows(exported, holder):
    train = holder(ROWS)
    for fn in (lambda x: x - train.mean(0), lambda x: x - ew.mean(train, 0)):
        assert list(map(len, exported(fn, BATCH)[1])) == [16]


def test_rows_that_are_bound_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "centre.py").write_text("def f(x, train): return x - train.mean(0)")
    ew.save("train.safetensors", ROWS)
    flags = ["--arg", "f32[n,4]", "--bind", "train=train.safetensors", "-o", "p.ewx"]
    assert main(["export", "centre.py:f", *flags]) == 0
    assert not holds_rows((tmp_path / "p.ewx").read_bytes())


def fitted(t):
    step = lambda w, row: (w + (row - w) / 8, None)  # noqa: E731
    return ew.scan(step, np.zeros(4, f32), t)[0]


def carried_through(x, t):
    step = lambda s: (s[0] + 1, s[1] - s[2].mean(0), s[2])  # noqa: E731
    return ew.while_loop(lambda s: s[0] < x.sum() / 4, step, (0.0, x, t))[1]


def unread_in_a_loop(x, t):
    step = lambda s, row: ((s[0] * row[1], s[1] + row[0]), row[0] * s[0].sum())  # noqa: E731
    return ew.scan(step, (x, np.zeros(4, f32)), (t, np.linspace(0.99, 1.01, 500, dtype=f32)))[0][0]


def never_taken(x, t):
    return ew.cond(t.max() > 99, lambda: x * (x @ t.T).max(), lambda: x)


# Each with the number of float32 that it needs.
SUMMARIES = {
    "standardized": (lambda x, t: (x - t.mean(0)) / t.std(0), 8),
    "dead": (lambda x, t: (t * x.sum(), x)[1], 0),
    "a slice": (lambda x, t: x @ t[:3].T, 12),
    "rows by index": (lambda x, t: x @ t[np.array([0, 2])].T, 8),
    "a median": (lambda x, t: x - np.median(t, 0), 4),
    "a covariance": (lambda x, t: x @ np.cov(t.T).astype(f32), 16),
    "a product that is larger": (lambda x, t: x.sum() * (t[:99] @ t[:99].T), 99 * 99),
    "two masks": (lambda x, t: (x.sum() * (t > 0), x.sum() * (t > 1)), 1000),
    "an order": (lambda x, t: x.sum() * np.argsort(t, 0), 4000),
    "a result": (lambda x, t: t.sum(0), 4),
    "a loop of its own": (lambda x, t: x - fitted(t), 4),
    "in a branch": (lambda x, t: ew.cond(x.sum() > 0, lambda: x - t.mean(0), lambda: x), 4),
    "in a loop": (lambda x, t: ew.scan(lambda s, _: (s - t.mean(0), None), x, X)[0], 4),
    "carried through a loop": (carried_through, 4),
    "unread in a loop": (unread_in_a_loop, 500),
    "a branch never taken": (never_taken, 0),
    "a side never taken": (lambda x, t: np.where(t.max() > 99, (x @ t.T)[:, :4], x), 0),
    "under vmap": (lambda x, t: ew.vmap(lambda row: row - t.mean(0))(x), 4),
    "in a gradient": (lambda x, t: ew.grad(lambda x: ((x - t.mean(0)) ** 2).sum())(x), 4),
    "checked": (lambda x, t: ew.jit(lambda x: x - t.mean(0), check_numerics=True)(x), 4),
    "printed": (lambda x, t: ew.debug.print("{}", t * x.sum()) or x, 0),
}


@pytest.mark.filterwarnings("ignore:this print is left out")
@pytest.mark.parametrize("name", SUMMARIES)
def test_only_what_is_read_at_run_time_is_stored(exported, name):
    (fn, count), train = SUMMARIES[name], ew.asarray(ROWS)
    program, arrays = exported(lambda x: fn(x, train), BATCH)
    assert sum(map(len, arrays)) == 4 * count
    assert not any(map(holds_rows, arrays))
    np.testing.assert_equal(program.compile()(X), ew.jit(fn)(X, ROWS))


def test_noise_is_not_stored_apart_from_what_it_hides(exported):
    secret, noise = ew.asarray(ROWS), ew.asarray(ROWS[::-1] * 3)
    _, arrays = exported(lambda x: [x * ((secret + noise) * k) for k in (2, 3, 4)], f32(1))
    assert arrays == [(ROWS + ROWS[::-1] * 3).tobytes()]


def test_a_mean_that_is_wider_than_its_rows(exported):
    train = ew.asarray(CODES[:2])
    _, arrays = exported(lambda x: x - train.mean(0), 1.0)
    assert arrays == [CODES[:2].mean(0).tobytes()]


WHOLE = CODES.nbytes + SCALES.nbytes
COMPACT = {
    "dequantized": (lambda q, s: [q * s], WHOLE),
    "half of that": (lambda q, s: [(q * s)[:300]], WHOLE // 2),
    "that in layers": (lambda q, s: [(q * s)[i : i + 99] for i in range(0, 600, 99)], WHOLE),
    "a broadcast": (lambda q, s: [np.broadcast_to(s, (600, 999))[:500] + 1], 2000),
    "a tiling": (lambda q, s: [np.tile(s, (3, 50))], SCALES.nbytes),
    "an outer product": (lambda q, s: [np.outer(s, s), s @ s.T], SCALES.nbytes),
    "a padding": (lambda q, s: [np.pad(s, 99)], SCALES.nbytes),
    "an iota": (lambda q, s: [np.tril(ew.ones((600, 600))), np.sin(ew.arange(10**5))], 0),
    "a palette": (lambda q, s: [s[:, 0][q]], WHOLE),
    "random numbers": (lambda q, s: [ew.random.uniform(ew.random.key(0), (300, 300))], 16),
    "several views": (lambda q, s: [q, q.T, q[1:], q.reshape(-1), q * 2], CODES.nbytes),
    "several multiples": (lambda q, s: [s * k for k in range(2, 9)], SCALES.nbytes),
}


@pytest.mark.parametrize("name", COMPACT)
def test_what_is_larger_than_its_source_is_computed_at_run_time(exported, name):
    (fn, most), q, s = COMPACT[name], ew.asarray(CODES), ew.asarray(SCALES)
    program, arrays = exported(lambda x: [x * y for y in fn(q, s)], f32(1))
    assert sum(map(len, arrays)) <= most
    for found, wanted in zip(program.compile()(f32(1)), fn(q, s), strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_a_check_that_fails_on_constants_fails_when_it_is_reached(exported, backend):
    train, rows = ew.asarray(ROWS), ew.asarray([1, 777])

    def fn(x):
        return ew.cond(x > 0, lambda: train[rows * 1].sum(), lambda: x)

    program, arrays = exported(fn, f32(1))
    line, call = fn.__code__.co_firstlineno + 1, program.compile(backend)
    assert not arrays and call(f32(-2)) == -2
    with pytest.raises(ew.BoundsError, match=f"test_contents.py:{line}: index 777 .* 500"):
        call(f32(2))


def test_a_loaded_program_has_gradients_and_checks_its_numerics(exported):
    train, mask = ew.asarray(ROWS), ew.asarray(f32([0, 0, -np.inf, 0]))
    fn = lambda x: ew.nn.softmax(x / train.std(0) + mask * 2)  # noqa: E731
    call = exported(fn, BATCH)[0].compile()
    y = np.exp(X / ROWS.std(0)) * [1, 1, 0, 1]
    y /= y.sum(1, keepdims=True)
    slope = y[:, :1] * (np.eye(4)[0] - y) / ROWS.std(0)
    np.testing.assert_allclose(ew.grad(lambda x: call(x)[:, 0].sum())(X), slope, 1e-4, 1e-8)
    np.testing.assert_allclose(ew.jit(call, check_numerics=True)(X), y, 1e-5)
    with pytest.raises(ew.NumericsError, match="input is not finite"):
        ew.jit(call, check_numerics=True)(X * np.nan)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_an_infinity_that_was_computed_does_not_become_a_mask(exported, dtype):
    train = ew.asarray(np.array([[0, 1], [0, 2]], dtype))
    call = exported(lambda x: x + np.log(train.sum(0)), f32(1))[0].compile()
    assert call(f32(1))[0] == -np.inf
    with pytest.raises(ew.NumericsError):
        ew.jit(call, check_numerics=True)(f32(1))


def outcome(function, args):
    try:
        return interpret(function, args)
    except ew.EdgewiseError as error:
        return type(error), error.message


@pytest.mark.parametrize("seed", range(200))
@pytest.mark.share(10)
def test_a_generated_program_with_some_arguments_bound_gives_the_same(seed):
    case = generate(seed, MOVES)
    pairs = list(zip(case.function.params, case.args, strict=True))
    bound = [x.type.is_static and (seed + i) % 3 > 0 for i, (x, _) in enumerate(pairs)]
    with Builder() as builder:
        args = [
            ops.literal(np.asarray(array)) if is_bound else builder.param(x.type, x.name)
            for (x, array), is_bound in zip(pairs, bound, strict=True)
        ]
        function = builder.finish(inline(case.function, args))
    given = [array for array, is_bound in zip(case.args, bound, strict=True) if not is_bound]
    stored = check_shapes(parse_function(print_function(precompute(function))))
    found, wanted = outcome(stored, given), outcome(function, given)
    if isinstance(wanted, tuple):
        assert found == wanted
    else:
        with np.errstate(all="ignore"):
            np.testing.assert_equal(*([x.astype(complex) for x in xs] for xs in (found, wanted)))


def test_no_folder_is_named(tmp_path):
    source = tmp_path / "private-folder" / "model.py"
    source.parent.mkdir()
    source.write_text("def f(x, i):\n    return x[i] + x.max()\n")
    scope, out = {}, tmp_path / "out"
    exec(compile(source.read_text(), source, "exec"), scope)
    program = ew.trace(scope["f"], ew.Spec("n", "float32"), 0)
    out.mkdir()
    for name in ("p.ewx", "p.mlir"):
        program.save(out / name)
    (out / "p.ewir").write_text(str(program))
    (out / "text.mlir").write_text(program.stablehlo())
    # As an earlier version wrote it, and with the IR file's own lines for locations.
    (source.parent / "old.ewir").write_text(str(program).replace("model.py", str(source)))
    (source.parent / "bare.ewir").write_text(str(program).replace('loc("model.py":2)', ""))
    for name in ("old", "bare"):
        stored = str(source.parent / f"{name}.ewir")
        assert main(["export", stored, "-o", str(out / f"{name}.ewx")]) == 0
        for stage in (["--format", "html"], ["--stage", "stablehlo", "--locations"]):
            assert main(["dump", stored, *stage, "-o", str(out / f"{name}-{stage[1]}")]) == 0
    for path in out.iterdir():
        data = path.read_bytes()
        assert b"private-folder" not in data, path.name
        assert (b"bare.ewir" if "bare" in path.name else b"model.py") in data, path.name
    manifest = json.loads((out / "p.json").read_text())
    assert manifest["status"]["checks"][0]["location"] == "model.py:2"
