"""Long programs, many shapes and many threads."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import edgewise as ew
from edgewise._compiled import EXECUTABLES_PER_FUNCTION


def test_a_long_chain_lowers_without_recursion():
    def chain(x):
        for _ in range(2500):
            x = ew.tanh(x) * x
        return x.argmax()

    assert ew.trace(chain, ew.Spec((8192,), "float32")).stablehlo("cpu").count("tanh ") >= 2500


def test_the_executables_of_a_function_are_bounded():
    double = ew.jit(lambda x: x * 2, backend="reference")
    double(np.ones(0))
    first = weakref.ref(double._entries.values()[0].runner)
    for size in range(1, 2 * EXECUTABLES_PER_FUNCTION):
        assert double(np.ones(size)).tolist() == [2] * size
    gc.collect()
    assert (len(double._entries), first()) == (EXECUTABLES_PER_FUNCTION, None)


def test_eight_threads_trace_and_call_at_once():
    shared = ew.jit(lambda x, shift: np.argmax(ew.relu(x - shift)))

    def work(thread):
        own = ew.jit(lambda x: x[thread:].argmin())
        x = np.roll(np.arange(20.0 + thread % 2), thread)
        return {(shared(x, 1.0).item() - x.argmax(), own(x).item()) for _ in range(50)}

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [{(0, 0)}] * 8
