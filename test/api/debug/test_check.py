import inspect
import json

import numpy as np
import pytest

import edgewise as ew

X = np.float32([1.5, -2.1, 3])


def logs(x):
    def step(i, y):
        ew.debug.check(y > 0, "item {} is {:.2f}", i, y)
        return i + 1, np.log(y)

    return ew.scan(step, 0, x)[1].sum()


def described(x):
    for i, y in enumerate(x):
        ew.debug.check(y > 0, "{} {} {!r} {flag} in {} {{0}}", i, y, y * 1j, x, flag=y < 0)
    return x.sum()


@pytest.mark.share(1)
def test_the_message_has_the_values_and_the_line(on_target):
    assert np.isclose(on_target(logs)(abs(X)), np.log(abs(X)).sum())
    with pytest.raises(ew.CheckError) as caught:
        on_target(logs)(X)
    assert caught.value.message == "item 1 is -2.10"
    assert caught.value.location.line == inspect.getsourcelines(logs)[1] + 2


@pytest.mark.share(3)
@pytest.mark.parametrize(
    "how",
    [
        lambda fn: fn,
        ew.jit,
        ew.grad,
        lambda fn: ew.jit(fn, dynamic=True),
        lambda fn: lambda x: ew.vmap(fn)(np.stack([abs(x), x, x * 2])),
        lambda fn: lambda x: ew.cond(True, fn, np.sum, x),
        lambda fn: ew.parse(str(ew.trace(fn, ew.Spec(("n",), "float32")))).compile(),
    ],
)
def test_any_number_of_values_of_any_type(how):
    with pytest.raises(ew.CheckError) as caught:
        how(described)(X)
    assert caught.value.message == f"1 {X[1]} {X[1] * 1j!r} True in [ 1.5 -2.1  3. ] {{0}}"
    assert caught.value.location.line == inspect.getsourcelines(described)[1] + 2


def test_only_the_side_that_an_example_takes_can_fail(jit):
    def one(x, limit):
        if x[0] > 0:
            ew.debug.check(x < limit, "{} are not below {}", x[x >= limit], limit)
        return x.sum()

    fn, xs = jit(ew.vmap(one, (0, None))), np.array([[-1, 9, 9], [1, 2, 3], [1, 7, 5]])
    assert fn(xs, 8).tolist() == [17, 6, 13]
    with pytest.raises(ew.CheckError, match=r": \[7 5\] are not below 4\n"):
        fn(xs, 4)


def test_a_raise_shows_all_its_values():
    @ew.jit
    def fn(x):
        if x.min() < 0:
            raise ValueError(f"{x[0]}, {x[1]!s} and {x[2]} in {x}")

    with pytest.raises(ValueError, match=r"1.5, -2.1 and 3.0 in \[ 1.5 -2.1  3. \]"):
        fn(X)


def test_a_failure_ends_an_endless_loop_and_leaves_a_donated_argument(capsys):
    @ew.jit(donate_argnames="x")
    def fn(x):
        ew.debug.print("from {}", x)
        while x[0] != 0.5:
            ew.debug.check(x[0] < 4, "reached {}", x)
            x = x + 1
        ew.debug.print("never")
        return x

    x = ew.asarray([1.0, 2.0])
    with pytest.raises(ew.CheckError, match=r"reached \[4. 5.\]"):
        fn(x)
    assert x.tolist() == [1, 2] and capsys.readouterr().out == "from [1. 2.]\n"


def test_it_stays_in_an_export_and_jax_refuses_it(tmp_path):
    program = ew.trace(described, X)
    program.save(tmp_path / "model.ewx"), program.save(tmp_path / "model.mlir")
    with pytest.raises(ew.CheckError, match=r"1 -2.09.* in \[ 1.5 -2.1  3. \]"):
        ew.load_program(tmp_path / "model.ewx").compile()(X)
    checks = json.loads((tmp_path / "model.json").read_text())["status"]["checks"]
    assert checks[1]["message"].startswith("1 {0:float32:} ... {1} in ...")
    with pytest.raises(ew.TraceError, match="may raise CheckError"):
        ew.to_jax(logs)(X)


@pytest.mark.parametrize("how", [lambda fn: fn, ew.jit])
def test_misuse(how):
    with pytest.raises(ew.DTypeError, match="needs a condition"):
        how(lambda x: ew.debug.check(x, "no"))(X)
    with pytest.raises(ew.DTypeError, match="needs a format"):
        how(lambda x: ew.debug.check(x > 0, x))(X)
    with pytest.raises(ew.DTypeError, match="cannot fill in"):
        how(lambda x: ew.debug.check(x > 0, "{} {}", x))(X)


def test_no_handler_in_the_function_can_catch_it():
    def fn(x):
        try:
            ew.debug.check(x > 0, "negative")
        except ew.CheckError:
            return -x
        return x

    with pytest.raises(ew.TraceError, match="no handler"):
        ew.jit(fn)(X)
