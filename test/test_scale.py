"""Long programs, many calls, many shapes and many threads. load/ has the full sizes."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
import workloads

import edgewise as ew
from edgewise.driver.compiled import EXECUTABLES_PER_FUNCTION
from edgewise.driver.runner import Runner

pytestmark = [pytest.mark.share(4), pytest.mark.filterwarnings("ignore:this loop is unrolled")]


@pytest.mark.parametrize("way", [workloads.differentiated, workloads.printed_and_parsed])
def test_a_long_chain_needs_no_recursion(way):
    assert way(workloads.arithmetic, 2200).count("tanh ") >= 1100


def test_a_write_through_a_thousand_views_of_views(on_reference):
    x = np.arange(8, dtype=np.float32)
    assert ew.jit(lambda x: workloads.views(x, 3303))(x).item() == workloads.views(x, 3303)


@pytest.mark.parametrize(
    ("way", "chain"),
    [
        (workloads.differentiated, workloads.arithmetic),
        (workloads.lowered, workloads.views),
        (workloads.printed_and_parsed, workloads.checked_writes),
        (workloads.differentiated, workloads.branches),
    ],
)
def test_the_work_grows_linearly(way, chain):
    way(chain, 24)
    small, large = (workloads.calls_in(lambda n=n: way(chain, n)) for n in (96, 384))
    assert large <= 4.1 * small


def test_the_memory_grows_linearly():
    def peak(count):
        gc.collect()
        tracemalloc.start()
        try:
            workloads.printed_and_parsed(workloads.arithmetic, count)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2)
    assert peak(400) <= 5 * peak(100)


@pytest.mark.parametrize("way", ["jit", "eager", "program"])
def test_warm_calls_keep_nothing(way):
    double, inputs = workloads.doublers()[way], [np.ones(4, "f4"), ew.ones(4, "float32")]

    def run():
        for x in inputs * 500:
            np.asarray(double(x))
        return workloads.blocks()

    before = run()
    assert run() - before < 100


@pytest.mark.parametrize("way", ["jit", "eager", "program"])
def test_the_executables_of_a_function_are_bounded(way, on_reference, monkeypatch):
    alive, make = weakref.WeakSet(), Runner.__init__
    monkeypatch.setattr(
        Runner, "__init__", lambda self, *args: alive.add(self) or make(self, *args)
    )
    double = workloads.doublers()[way]
    for size in range(2 * EXECUTABLES_PER_FUNCTION + 10):
        assert double(np.ones(size, np.float32)).tolist() == [2] * size
    gc.collect()
    assert len(alive) == EXECUTABLES_PER_FUNCTION


def test_eight_threads_trace_and_call_at_once():
    done = workloads.in_child(workloads.THREADS, 4)
    assert done.stdout == "28\n", done.stderr
