import pickle
import tracemalloc

import jax
import numpy as np
import pytest

import edgewise as ew
from edgewise.passes.transforms.transcript import room

X = np.float32([1.5, -2, 3, 0.25])


@pytest.fixture
def lines(capsys):
    return lambda: capsys.readouterr().out.splitlines()


@pytest.fixture
def little_room(monkeypatch):
    """Three lines of a number each, so that a short loop needs a replay."""
    monkeypatch.setattr(room, "_ROOM", 48)


def halved(x):
    def body(state):
        ew.debug.print("  {} at {}", *state)
        return state[0] / 2, state[1] + 1

    return ew.while_loop(lambda state: state[0] > 1, body, (x, 0))[0]


def nested(xs, picks):
    def step(total, row):
        x, pick = row
        ew.debug.print("x {:+.1f}", x)
        y = ew.cond(x > 0, halved, lambda x: ew.debug.print("  none in {}", xs > 0) or x, x)
        return total + y * xs[pick], None

    ew.debug.print("start")
    total = ew.scan(step, 0, (xs, picks))[0]
    ew.debug.print("total {total}", total=total)
    return total


NESTED = ["start", "x +1.5", "  1.5 at 0", "x -2.0", "  none in [ True False  True  True]"]
NESTED += ["x +3.0", "  3.0 at 0", "  1.5 at 1", "x +0.2", "total -0.375"]


@pytest.mark.share(1)
def test_lines_come_in_order_and_end_at_a_failure(on_target, lines):
    fn = on_target(nested)
    assert fn(X, np.zeros(4, int)) == -0.375 and lines() == NESTED
    with pytest.raises(ew.BoundsError, match="7"):
        fn(X, np.array([0, 7, 0, 9]))
    assert lines() == NESTED[:5]


@pytest.mark.share(1)
def test_in_text_in_a_pickle_and_with_named_sizes(jit, lines):
    def fn(x):
        def step(total, row):
            ew.cond(row[0] > 0, lambda: ew.debug.print("{} of {.shape}", row, x), lambda: None)
            return total + row.sum(), None

        return ew.scan(step, 0, x)[0]

    program = ew.trace(fn, ew.Spec(("n", "m"), "int64"))
    copies = [ew.parse(str(program)), pickle.loads(pickle.dumps(program))]
    for compiled in [x.compile(jit.keywords["backend"]) for x in copies] + [jit(fn, dynamic=True)]:
        assert compiled(np.array([[1, 2], [0, 0], [3, 4]])) == 10
        assert compiled(np.zeros((0, 2), int)) == 0
        assert lines() == ["[1 2] of (3, 2)", "[3 4] of (3, 2)"]


def test_dynamic_axes_share_an_executable(lines, compiles):
    @ew.jit(dynamic=True)
    def fn(x):
        for i in range(len(x)):
            ew.debug.print("{} of {}: {}", i, len(x), x[x > i])
        return x.sum()

    for n in (5, 6, 7):
        x = np.arange(n)
        assert fn(x) == x.sum() and lines() == [f"{i} of {n}: {x[x > i]}" for i in range(n)]
    assert len(compiles) == 1


@pytest.mark.share(1)
def test_vmap_prints_as_a_loop_over_the_examples(jit, lines):
    def one(x, table, i):
        ew.debug.print("{} of {}", x[x > 1], table)
        y = halved(x[0]) * table[i]
        ew.debug.print("gives {}", y)
        return y

    xs, table = np.float32([[[4, 0], [1, 2]], [[2, 3], [0, 0]]]), np.float32([1, 10])
    fn = jit(ew.vmap(ew.vmap(one, (0, None, 0)), (0, None, 0)))
    expected = ["[4.]", "  4.0 at 0", "  2.0 at 1", "gives 1.0", "[2.]", "gives 10.0"]
    expected += ["[2. 3.]", "  2.0 at 0", "gives 1.0", "[]", "gives 0.0"]
    expected = [f"{x} of [ 1. 10.]" if x[0] == "[" else x for x in expected]
    assert fn(xs, table, np.array([[0, 1], [0, 0]])).tolist() == [[1, 10], [1, 0]]
    assert lines() == expected
    with pytest.raises(ew.BoundsError):
        fn(xs, table, np.array([[0, 2], [0, 0]]))
    assert lines() == expected[:5]


def test_a_gradient_prints_once(lines):
    def power(x):
        def body(y):
            ew.debug.print("body {}", y)
            return y * x

        def step(y, _):
            return ew.cond(y > 0, lambda: ew.debug.print("step {}", y) or y * x, lambda: y), None

        y = ew.scan(step, x, length=1)[0]
        return ew.while_loop(lambda y: y < 5, body, y, max_iterations=4)

    once = ["step 2.0", "body 4.0"]
    assert ew.grad(power)(2.0) == 12 and lines() == once
    assert ew.grad(ew.grad(power))(2.0) == 12 and lines() == once
    both = [*once, "step 3.0"]
    xs = np.array([2.0, 3.0])
    assert ew.vmap(ew.grad(power))(xs).tolist() == [12, 6] and lines() == both
    assert ew.grad(lambda x: ew.vmap(power)(x).sum())(xs).tolist() == [12, 6] and lines() == both


def test_a_gradient_does_not_test_a_loop_that_has_ended(lines):
    def power(x):
        def test(y):
            ew.debug.print("test {}", y)
            return y < 5

        return ew.while_loop(test, lambda y: y * x, x * x, max_iterations=4)

    assert ew.grad(power)(2.0) == 12 and lines() == ["test 4.0", "test 8.0"]


def counted(n, x, most=None):
    def body(i):
        ew.debug.print("{}", i)
        return i + x[i // 1100]

    return ew.while_loop(lambda i: i < n, body, 0, max_iterations=most)


def test_a_loop_without_a_bound_keeps_its_first_lines(lines):
    fn, numbers = ew.jit(counted), list(map(str, range(1050)))
    assert fn(1000, np.array([1])) == 1000 and lines() == numbers[:1000]
    assert fn(1050, np.array([1])) == 1050
    *kept, note = lines()
    assert kept == numbers[:1000] and "test_print.py" in note and "dropped 50 more" in note
    with pytest.raises(ew.BoundsError):
        fn(5000, np.array([1]))
    *kept, note = lines()
    assert kept == numbers[:1000] and "dropped 101 more" in note
    assert ew.jit(counted, static_argnames="most")(1050, np.array([1]), 10**12) == 1050
    assert lines() == numbers


def test_a_long_loop_that_prints_rarely_takes_little_memory(lines):
    @ew.jit
    def fn(x):
        for i in range(10**10):
            if i % 1000 == 0:
                ew.debug.print("{} {}", i, x)
            if i == x[0]:
                break
        return i

    tracemalloc.start()
    assert fn(np.array([2500, 1])) == 2500
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lines() == [f"{i} [2500    1]" for i in (0, 1000, 2000)] and peak < 2**27


def test_lines_that_outgrow_their_room_with_a_donated_argument(little_room, lines):
    @ew.jit(donate_argnames="x")
    def fn(x, n):
        def body(x):
            ew.debug.print("{}", x[0])
            return x + 1

        return ew.while_loop(lambda x: x[0] < n, body, x, max_iterations=50)

    for n in (2, 20):
        x = ew.asarray([0, 5])
        assert fn(x, n).tolist() == [n, n + 5] and lines() == list(map(str, range(n)))
        assert "donated" in repr(x)


def test_an_export_and_jax_leave_the_lines_of_a_loop_out(lines, tmp_path):
    with pytest.warns(UserWarning, match="left out of an export"):
        ew.trace(ew.vmap(halved), X).save(tmp_path / "halved.ewx")
    with pytest.warns(UserWarning, match="left out of a JAX program"):
        in_jax = jax.jit(ew.to_jax(ew.vmap(halved)))(X)
    loaded = ew.load_program(tmp_path / "halved.ewx").compile()(X)
    assert loaded.tolist() == in_jax.tolist() == [0.75, -2, 0.75, 0.25] and not lines()


def test_check_numerics_lets_a_nan_be_printed(lines):
    fn = ew.jit(lambda x: ew.debug.print("{}", x) or x + 1, check_numerics=True)
    with pytest.raises(ew.NumericsError, match="add input"):
        fn(np.array([np.nan]))
    assert lines() == ["[nan]"]


def traced_count(x, n):
    total = 0
    for i in range(n):
        print("before", i, total, 2 * total, [total], sep=";")
        if x[i % 4] > 0:
            total += x[i % 4]
            print(f"{i=:>3} {x[i % 4]:.2f} {i > 1}", "%r%%" % i, end="|")  # noqa: UP031
        else:
            print("skipped {}", max(0, x[1]))
    print("done", total)


def rolled_by_choice(x, n):
    print("start")
    for i in range(300):
        if i % 100 == 0:
            print("at", i)
        x = x * 0.5 + i
        print(i / 4, x[0])


def conversions(x, n):
    count = 0
    for i in range(n):
        print(f"{x[0]!s:>6}|{i!r:<3}|{x!s:.5}", "{!s:^7}".format(i > 2), -count, abs(count))  # noqa: UP032
        print([np.asarray(x[1]), x[1]])
        count += 0.5


def starts_without_values(x, n):
    for _ in range(300):
        print("again")
        x = x + 1
    print(x)


def nested_with_jumps(x, n):
    while n > 0:
        n -= 1
        for y in x:
            if y < 0:
                continue
            if y > n:
                print("too large:", y, {"n": n})
                break
            print(y, end=" ")
        else:
            print("all")


def traced_again(x, n):
    y = np.zeros(4, np.float32)
    for i in range(12):
        print(i, y)
        y += x * (i > 0) if i else 1


def without_a_bound(x, n):
    i = 0
    while i < 150 * n:
        print(i)
        i += 1


@pytest.mark.share(3)
@pytest.mark.parametrize(
    "fn",
    [
        *(traced_count, rolled_by_choice, starts_without_values, nested_with_jumps),
        *(traced_again, without_a_bound, conversions),
    ],
)
def test_plain_print_gives_the_functions_text(fn, capsys, little_room):
    def printed(fn):
        fn(X, 7), fn(X + 1, 0)
        return capsys.readouterr().out

    assert printed(ew.jit(fn)) == printed(fn)


def test_plain_print_does_not_keep_a_loop_from_being_rolled(capsys):
    for fn in (rolled_by_choice, starts_without_values):
        assert len(str(ew.trace(fn, X, 1)).splitlines()) < 200


def test_plain_print_under_vmap(capsys):
    def one(y):
        print("next")
        while y > 1:
            y = y / 2
            print(y)
        return y

    results = list(map(one, X))
    expected = capsys.readouterr().out
    assert ew.vmap(one)(X).tolist() == results and capsys.readouterr().out == expected


def test_prints_that_cannot_be_repeated_are_refused(tmp_path):
    def to_a_file(x):
        while x > 0:
            print("step", file=file)
            x -= 1

    with (
        (tmp_path / "log").open("w") as file,
        pytest.raises(ew.TraceError, match="traced just once"),
    ):
        ew.jit(to_a_file)(3)
    with pytest.raises(ew.TraceError, match="otypes"):
        ew.jit(lambda x: np.vectorize(lambda y: print(y) or y)(x))(X)
    with pytest.raises(ew.EdgewiseError, match="print"):
        ew.reduce(X, 0, lambda a, b: ew.debug.print("{}", a) or a + b, 0)


def best_of(x):
    best = None
    for y in x:
        if y > 2:
            best = y
    return best


def test_a_variable_that_may_be_none(lines):
    texts = []

    @ew.jit
    def show(x):
        best = best_of(x)
        ew.debug.print("{} {!r} {!s:>5}|", best, best, best)
        print(best)
        texts.append(f"{best} and {1 if best is None else 0.5}")
        ew.debug.check(x[0] > -2, "only {}", best)

    show(X), show(-X)
    assert lines() == ["3.0 np.float32(3.0)   3.0|", "3.0", "None None  None|", "None"]
    assert texts == ["3.0 and 0.5", "None and 1"]
    with pytest.raises(ew.CheckError, match="only None"):
        show(X - 5)
    with pytest.raises(ew.EdgewiseError, match="is None here"):
        ew.jit(lambda x: ew.debug.print("{:.1f}", best_of(x)))(-X)


@pytest.mark.parametrize("format", ["{:.2f}", "{0.length}"])
def test_a_format_that_does_not_suit_its_value(format):
    for call in (lambda x: ew.debug.print(format, x), ew.jit(lambda x: ew.debug.print(format, x))):
        with pytest.raises(ew.EdgewiseError):
            call(X)
