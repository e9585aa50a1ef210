"""After Ctrl-C at any stage of a compile, the same call works, and its arguments are whole."""

import functools
import itertools
import signal
import sys

import numpy as np
import pytest
from workloads import calls_in

import edgewise as ew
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
