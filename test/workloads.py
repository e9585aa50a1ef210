"""Long programs and long runs. test_scale.py uses them small, and load/ at their full sizes."""

import gc
import itertools
import subprocess
import sys
import textwrap

import numpy as np

import edgewise as ew

SPEC = ew.Spec((8,), "float32")


def unrolled(count):
    """`range`, which would be rolled into one op."""
    return iter(range(count))


def arithmetic(x, count):
    for _ in unrolled(count // 2):
        x = ew.tanh(x) * x
    return x.sum()


def views(x, count):
    """Each is a view of the one before, and the last is written to."""
    whole = x = x.copy()
    for _ in unrolled(count // 3):
        x = x[::-1]
    x[0] = 100
    return (whole * np.arange(8, dtype=np.float32)).sum() + x[1]


def checked_writes(x, count):
    x, at = x.copy(), x[0].astype(np.int64)
    for i in unrolled(count // 24):
        x[i % 8] += x[at]
    return x.sum()


def branches(x, count):
    for _ in unrolled(count // 8):
        x = ew.cond(x[0] > 0, lambda x: x * 2, lambda x: -x, x)
    return x.sum()


def lowered(chain, count):
    return ew.trace(lambda x: chain(x, count), SPEC).stablehlo("cpu")


def differentiated(chain, count):
    return ew.trace(ew.grad(lambda x: chain(x, count)), SPEC).stablehlo("cpu")


def printed_and_parsed(chain, count):
    return ew.parse(str(ew.trace(lambda x: chain(x, count), SPEC))).stablehlo("cpu")


def calls_in(run):
    """How many Python functions `run` calls: a measure of work that the machine does not change."""
    calls = itertools.count()

    def count(*_):
        next(calls)

    before = sys.gettrace()
    sys.settrace(count)
    try:
        run()
    finally:
        sys.settrace(before)
    return next(calls)


def _double(x):
    return x + x


def doublers(backend=None):
    """Each way to call compiled code. The eager one takes its backend from the environment."""
    program = ew.trace(_double, ew.Spec(("n",), "float32"))
    return {
        "jit": ew.jit(_double, backend=backend),
        "eager": lambda x: ew.add(x, x),
        "program": program.compile(backend),
    }


def blocks():
    """How many allocations of Python's are alive."""
    gc.collect()
    # Python's attribute cache keeps up to 4,096 of the names that C code has looked up.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    return sys.getallocatedblocks()


def in_child(script, *args, **options):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=1800, **options)


THREADS = """
    import sys, threading, time
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np
    import edgewise as ew

    def filled(x):
        out = np.zeros(3)
        out[1:] = x[:2]
        return out

    shared = ew.jit(lambda x, shift: np.argmax(ew.relu(x - shift)))
    program = ew.trace(lambda x, i: x[i], ew.Spec(("n",), "float64"), 0)

    def work(thread):
        # All but the first begin while that one is importing jax.
        while thread and "jax" not in sys.modules:
            time.sleep(0.001)
        total = ew.asarray([0.0])
        add = ew.jit(lambda total, x: total + filled(x).sum(), donate_argnames="total")
        x, pick = np.roll(np.arange(20.0 + thread % 2), thread), program.compile()
        for turn in range(int(sys.argv[1])):
            total = add(total, x)
            assert total.item() == (turn + 1) * (x[0] + x[1])
            assert shared(x, 1.0).item() == ew.argmax(x).item() == x.argmax()
            assert ew.grad(lambda x: (x * x).sum())(x).tolist() == (2 * x).tolist()
            try:
                assert pick(x, turn % 2 * 99).item() == x[0] and turn % 2 == 0
            except ew.BoundsError:
                assert turn % 2
        return thread

    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(8) as pool:
        print(sum(pool.map(work, range(8))))
"""


PEAK = """
    import re

    def mebibytes(field):
        return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024

    def peak(action):
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")  # Starts the peak anew.
        before = mebibytes("VmRSS")
        action()
        return mebibytes("VmHWM") - before
"""
"""For a child's source: `peak(action)` is the most memory that the action adds, in MiB."""
