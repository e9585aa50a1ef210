"""After Ctrl-C at any stage of a call, the same call works, and its arguments are whole."""

import ctypes
import functools
import itertools
import operator
import signal
import sys

import numpy as np
import pytest
from workloads import calls_in

import edgewise as ew
from edgewise.driver.successors import successors
from edgewise.ir.calls import inline_calls
from edgewise.runtime import devices


def step(x, i):
    out = np.zeros(3)
    out[1:] = x[:2]
    return ew.cond(x[0] > 0, lambda: out, lambda: -out) + ew.grad(lambda x: x[i] ** 2)(x)


def interrupted(run, at):
    """Python delivers a signal where a function starts, and so does this."""
    calls = itertools.count()

    def tracer(frame, *_):
        # No `with` block of Python's is safe from an interrupt at the very start of its exit.
        if next(calls) >= at and frame.f_code.co_name != "__exit__" and is_ours(frame):
            raise KeyboardInterrupt

    def is_ours(frame):
        is_generator = frame.f_code.co_flags & 0x20  # It may be closing, where errors are dropped.
        return frame.f_globals["__name__"].startswith("edgewise") and not is_generator

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        with pytest.raises(KeyboardInterrupt):
            run()
    finally:
        sys.settrace(before)


def test_an_interrupt_while_tracing_rewriting_or_lowering():
    def fresh():
        return ew.jit(step, donate_argnames="x", backend="xla"), ew.asarray([1.0, 2, 3])

    for _ in range(2):  # The first compile also imports.
        compiled, x = fresh()
        total = calls_in(lambda f=compiled, x=x: f(x, 2))
    for at in range(0, total * 49 // 50, total // 25):
        compiled, x = fresh()
        interrupted(functools.partial(compiled, x, 2), at)
        assert sys.getprofile() is None
        assert (x + 1).tolist() == [2, 3, 4]
    assert compiled(x, 2).tolist() == [0, 1, 8]


def test_an_interrupt_waits_for_the_import_of_jax(monkeypatch):
    """Here jax is loaded, so the signal comes just after. load/ has it in a new process."""
    finished = []

    def local_devices(backend):
        signal.raise_signal(signal.SIGINT)
        finished.append(backend)
        return []

    monkeypatch.setattr("jax.local_devices", local_devices)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            devices._local.__wrapped__("cpu")
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert finished == ["cpu"]


def momentum(m, w, i):
    """Its results are not in the order of its arguments."""
    m = 2 * m + w[i]
    return w - m, m


def with_interrupt(call, at):
    """Raises where a function of ours starts or one in C returns, as a signal's handler can."""
    events = itertools.count()

    def profiler(frame, event, _):
        is_ours = frame.f_globals["__name__"].startswith("edgewise")
        is_ours &= not frame.f_code.co_flags & 0x20
        if event in ("call", "c_return") and is_ours and next(events) == at:
            raise KeyboardInterrupt

    sys.setprofile(profiler)
    try:
        _results = call()  # Kept: an interrupt while they are freed would be dropped.
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


OLD, NEW = [[1, 2], [3, 4]], [[6, 8], [-3, -4]]


@pytest.mark.parametrize(("i", "ends"), [(1, [OLD, NEW]), (2, [OLD])])
def test_an_interrupt_anywhere_in_a_warm_call_with_donation(i, ends):
    """With an index of 2, a check fails too."""
    jitted, seen = ew.jit(momentum, donate_argnames=("m", "w"), backend="xla"), []
    jitted(*map(ew.asarray, OLD), 1)
    for at in itertools.count():
        m, w = map(ew.asarray, OLD)
        try:
            if not with_interrupt(functools.partial(jitted, m, w, i), at):
                break
        except ew.BoundsError:
            break
        seen.append([m.tolist(), w.tolist()])
    assert [end for end, _ in itertools.groupby(seen)] == ends


def test_an_interrupt_anywhere_in_an_update_of_bfloat16():
    """On jaxlib 0.10, a second executable takes the result over."""
    jitted = ew.jit(lambda x: x.at[1].set(5), donate_argnames="x", backend="xla")
    ones, seen = np.ones(2, ew.bfloat16), set()
    jitted(ew.asarray(ones))
    for at in itertools.count():
        if not with_interrupt(functools.partial(jitted, x := ew.asarray(ones)), at):
            break
        seen.add((*x.tolist(), x.dtype.name))
    assert seen == {(1, 1, "bfloat16"), (1, 5, "bfloat16")}


def interrupted_on_return(jitted, *arguments):
    """No Python runs between the call's return and the signal, whose handler runs in this frame."""
    signals = functools.partial(ctypes.pythonapi.PyErr_SetInterruptEx, int(signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            _, _ = list(map(operator.call, [functools.partial(jitted, *arguments), signals]))
    finally:
        signal.signal(signal.SIGINT, before)


def test_an_interrupt_between_the_return_and_the_assignment(backend):
    jitted = ew.jit(momentum, donate_argnames=("m", "w"), backend=backend)
    for _ in range(2):
        interrupted_on_return(jitted, m := ew.asarray(OLD[0]), w := ew.asarray(OLD[1]), 1)
        assert [m.tolist(), w.tolist()] == (NEW if backend == "xla" else OLD)
    jitted(m, w, 1)  # Results that the caller drops are another matter.
    assert "<donated>" in repr(m) and "<donated>" in repr(w)


def test_beside_a_donated_array_that_cannot_take_its_result_all_stay_as_they_were():
    jitted = ew.jit(momentum, donate_argnames=("m", "w"), backend="xla")
    interrupted_on_return(jitted, m := ew.asarray(OLD[0]), w := np.array(OLD[1]), 1)
    assert [m.tolist(), w.tolist()] == OLD


def adam(state, params):
    grads = {"a": 2 * params["a"], "frozen": None}
    return grads["a"], *ew.optim.Adam().update(params, grads, state)


def swapped_in_a_loop(a, b):
    return ew.scan(lambda pair, _: ((pair[0] + 1, pair[1] * 2), ()), (a, b), np.arange(3))[0][::-1]


X = np.float32([1, 2])
PARAMS = {"a": X, "frozen": X}


@pytest.mark.parametrize(
    ("fn", "arguments", "wanted"),
    [
        (lambda old, now: (now, 2 * now - old), (X, X), [0, 1]),
        (lambda w, target: (w - target * 0.1, w), (X, X), [0, 1]),
        (lambda g, w: w - g, (X, X), [None, 0]),
        (lambda a, b: ew.cond(a[0] > 0, lambda: (b + 1, a), lambda: (b, a * 2)), (X, X), [1, 0]),
        (swapped_in_a_loop, (X, X), [1, 0]),
        (adam, (ew.optim.AdamState(0, PARAMS, PARAMS), PARAMS), [3, 4, 5, 6, 7, 1, 2]),
    ],
)
def test_each_donor_is_paired_with_its_new_value(fn, arguments, wanted):
    function = inline_calls(ew.trace(fn, *arguments)._function)
    found = successors(function, donated := range(len(function.params)))
    assert list(map(found.get, donated)) == wanted


def test_a_function_that_stores_a_value_and_raises_consumes_nothing():
    stored = []

    def fails(w):
        stored.append(w + 1)
        raise ValueError

    with pytest.raises(ValueError):
        ew.jit(fails, donate_argnames="w", backend="xla")(w := ew.asarray([1, 2]))
    assert (w.tolist(), stored[0].tolist()) == ([1, 2], [2, 3])
