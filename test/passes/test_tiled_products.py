"""A selection from a product that is computed in tiles. The numbers are whole, and tie often."""

from unittest import mock

import numpy as np
import pytest
from oracles import assert_same

import edgewise as ew
from edgewise.driver.pipeline import Convention
from edgewise.driver.targets import NATIVE, compile_for
from edgewise.ir import ops
from edgewise.passes.targets.cpu import tiling


def stable(x, axis=-1):
    return np.argsort(x, axis, kind="stable")


SEARCHES = {
    "largest": lambda q, b: stable(-(q @ b.T))[:, :4],
    "from the end": lambda q, b: stable(q @ b.T)[:, :-5:-1],
    "distances": lambda q, b: np.sort((b * b).sum(1) - 2 * q @ b.T)[:, :3],
    "table first": lambda q, b: stable(b @ q.T, 0)[:3],
    "argmax": lambda q, b: (q @ b.T).argmax(1),
    "argmin and min": lambda q, b: (lambda d: (d.argmin(1), d.min(1)))(abs(q @ b.T)),
    "max": lambda q, b: (q @ b.T + 1).max(1),
    "nothing but NaN": lambda q, b: stable(q @ b.T * np.float32("nan"))[:, :3],
    "nothing but -inf": lambda q, b: (q @ b.T - np.float32("inf")).argmax(1),
}


@pytest.mark.parametrize("target", ["cpu", "native"])
@pytest.mark.parametrize(("queries", "rows"), [(3, 1001), (500, 530), (700, 40)])
@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.share(8)
def test_answers(name, queries, rows, target):
    rng = np.random.default_rng(0)
    q, b = (rng.integers(-2, 3, (n, 9)).astype(np.float32) for n in (queries, rows))
    b[rows // 2, 0] = np.nan if "min" in name or "end" in name else 1
    sizes = {"LARGE_BYTES": 8000, "TILE_BYTES": 2000, "SHORTEST_SEARCHED": 30}
    with mock.patch.multiple(tiling, **sizes, FEWEST_PER_CHOICE=8):
        module = compile_for(ew.trace(SEARCHES[name], q, b)._function, NATIVE)
        found = ew.jit(lambda q, b: SEARCHES[name](q, b), target=target)(q, b)
    assert any(op.kind is ops.while_ for op in module.function.ops)
    assert_same(found, SEARCHES[name](q, b))


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize("queries", [(), (1,), (4,), (500,)], ids=str)
@pytest.mark.share(4)
def test_a_table_is_never_copied_or_converted_whole(queries, dtype):
    def search(q, table):
        scores = q @ table.astype(np.float32).T
        best = np.argsort(-scores)[..., :10]
        return best, np.take_along_axis(scores, best, -1), table[best]

    table = ew.Spec((200_000, 384), dtype)
    traced = ew.trace(search, ew.Spec((*queries, 384), "float32"), table)._function
    size = np.dtype(dtype).itemsize
    module = compile_for(traced, NATIVE, Convention(offered={1: (384 * size, size)}))
    assert 1 in module.lent

    def largest(function):
        inner = [x for op in function.ops if op.kind is not ops.kernel for x in op.regions.values()]
        own = [x.type.nbytes for op in function.ops for x in op.results]
        return max([*own, *map(largest, inner)])

    assert largest(module.function) < 2**23
