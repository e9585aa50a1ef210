"""How often a program passes over its data, as traffic.py counts it."""

import numpy as np
import pytest
from gpu.simulated import Compiled
from gpu.traffic import traffic_of
from oracles import FLOATS

import edgewise as ew


def traffic(card, fn, *args, donated=()):
    """With the bytes of the arguments and the results, which is the least."""
    function = ew.trace(fn, *args)._function
    least = sum(x.nbytes for x in function.param_types + function.result_types)
    return traffic_of(Compiled(function, card, donated).hlo), least


def test_the_count_of_a_known_program(card):
    def two_passes(x):
        return x - x.sum()

    found, least = traffic(card, two_passes, ew.Spec((2**22,), "float32"))
    assert found.reads[0] == 2 * 2**24 and found.moved == pytest.approx(1.5 * least, 0.01)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1000003,), 0), ((300, 50257), 1), ((4096, 4096), 0), ((50257, 300), 0), ((30, 999, 200), 1)],
    ids=str,
)
@pytest.mark.share(4)
def test_argmax_and_its_producers_read_once(card, shape, axis, dtype):
    x = ew.Spec(shape, dtype)
    found, least = traffic(card, lambda x: ew.argmax(ew.relu(x * 0.3 + 1) / 3, axis), x)
    assert found.moved < 1.3 * least


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.share(2)
def test_an_adamax_step_reads_once(card, dtype):
    optimizer, params = ew.optim.Adamax(1e-3, weight_decay=0.1), np.ones((1001, 999), dtype)
    args = params, params, optimizer.init(params)
    found, least = traffic(card, optimizer.update, *args)
    assert found.moved < 1.01 * least and found.kernels <= 2


@pytest.mark.share(1)
def test_a_sparse_step_leaves_the_table_alone(card):
    optimizer, table = ew.optim.Adamax(1e-3), np.zeros((2**18, 16), np.float32)

    def step(table, state, values, rows):
        return optimizer.update(table, ew.IndexedSlices(values, rows), state)

    args = table, optimizer.init(table), table[:512], np.arange(512)
    found, _ = traffic(card, step, *args, donated=range(4))
    assert found.moved < table.nbytes / 10 and not found.open_loops


@pytest.mark.parametrize(("shape", "k"), [((64, 50257), 50), ((3_000_017,), 1000), ((8, 32000), 1)])
@pytest.mark.share(2)
def test_top_k_sorts_little_of_a_long_row(card, shape, k):
    found, least = traffic(card, lambda x: ew.top_k(x / 0.7, k), ew.Spec(shape, "float32"))
    assert found.longest_sort < shape[-1] / 16 and found.reads[0] < 1.1 * least
