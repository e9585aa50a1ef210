"""After Ctrl-C at any stage of a compile, the same call works, and its arguments are whole."""

import itertools
import sys

import numpy as np
import pytest
from workloads import calls_in, in_child

import edgewise as ew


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
    compiled, x = fresh()
    for at in range(0, total * 49 // 50, total // 25):
        interrupted(lambda: compiled(x, 2), at)
        assert (x + 1).tolist() == [2, 3, 4]
    assert compiled(x, 2).tolist() == [0, 1, 8]


FIRST_COMPILE = """
    import signal, sys
    import numpy as np
    import edgewise as ew

    class Interrupter:
        def find_spec(self, name, *_):
            if name == "jax.numpy":
                sys.meta_path.remove(self)
                signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.meta_path.insert(0, Interrupter())
    best = ew.jit(lambda x: x.argmax(), backend="xla")
    try:
        best(np.arange(3))
    except KeyboardInterrupt:
        print(best(np.arange(3)), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""


def test_an_interrupt_while_the_first_compile_imports_jax():
    done = in_child(FIRST_COMPILE)
    assert done.stdout == "2 True\n", done.stderr
