"""Each elementwise op in a kernel, and the kernels that update arrays in place."""

import itertools

import numpy as np
import oracles
import pytest
from native.fenced import check, run_kernel

import edgewise as ew
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder
from edgewise.ir.errors import DTypeError
from edgewise.ir.interpreter import evaluate
from edgewise.ir.types import TensorType
from edgewise.passes.targets.native import regions

TYPES = sorted(dtypes.ORDERED, key=str)


def check_each(builds, *arrays):
    """One kernel, with a result for each op that the types allow and that may enter."""

    def body():
        for build in builds:
            try:
                x = build(*params)
            except DTypeError:
                continue
            if x.op and regions.is_exact(x.op):
                yield x

    with Builder() as builder:
        params = [builder.param(TensorType(x.shape, x.dtype)) for x in arrays]
        op = regions.kernel(lambda: list(body()), family="map")[0].op
    given = [arrays[params.index(x)] for x in op.operands]
    pairs = zip(run_kernel(op, given, True), evaluate(op, given, {}), strict=True)
    for result, (got, expected) in zip(op.attrs["body"].results, pairs, strict=True):
        oracles.assert_same(got, expected, f"{result.op.kind.name} to {result.type}")


def conversions(dtype):
    kinds = ops.convert, ops.bitcast
    return [lambda x, *_, k=k, to=to: k(x, dtype=to) for k in kinds for to in TYPES if to != dtype]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.share(2)
def test_every_op_on_the_edges_of_its_type(dtype):
    plain = (np.random.default_rng(0).standard_normal(9) * 40).astype(int) / 2
    values = np.concatenate([oracles.edge_values(dtype, True), plain.astype(int).astype(dtype)])
    values = np.concatenate([values, plain.astype(dtype)]) if dtype in dtypes.FLOAT else values
    arrays = np.array(list(itertools.product(values, repeat=3)), dtype).T.copy()
    plain_ops = sorted(regions._EXACT - {ops.convert, ops.bitcast, ops.select}, key=str)
    builds = [lambda *xs, kind=kind: kind(*xs[: kind.arity]) for kind in plain_ops]
    builds += [lambda a, b, c: ops.select(a < b, b, c), *conversions(dtype)]
    check_each(builds, *arrays)


@pytest.mark.parametrize("dtype", sorted(dtypes.HALF, key=str), ids=str)
def test_every_half_precision_number_and_the_midpoints_between(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    check_each([lambda x: ops.convert(x, dtype=dtypes.f32)], every)
    with np.errstate(all="ignore"):
        wide = np.r_[every.astype(np.float64), 2.0**16]
        between = np.r_[wide[:-1] / 2 + wide[1:] / 2, 65520].astype(np.float32).view(np.int32)
    near = (between + np.int32([[-1], [0], [1]])).view(np.float32)
    check_each([lambda x: ops.convert(x, dtype=dtype)], near)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtypes.as_dtype(dtype))


def test_several_results_in_place_at_every_length():
    def step(x, velocity, g):
        velocity = velocity * 0.5 + g
        return x - velocity, velocity

    for length in [*range(2, 68), 127, 128, 129, 1000]:
        x = normal(3, length)
        (op,) = check(step, *x, donated=(0, 1))
        assert -1 not in op.attrs["in_place"] and len(op.attrs["in_place"]) == 2


def test_pieces_that_share_a_kernel_keep_their_own_constants():
    def scaled(*xs):
        return [(y := x * (3 + x.size), y + 0.1) for x in xs]

    (op,) = check(scaled, normal(20, dtype="float16"), normal(50, dtype="float16"))
    assert op.attrs["pieces"] == 2


def test_an_operand_that_is_read_elsewhere_is_not_overwritten():
    def step(x, y):
        total = x + x[::-1] + y
        return total * 2, total * 3

    (op,) = check(step, normal(20, 32), normal(20, 32), donated=(0, 1))
    assert op.attrs["in_place"][0] == -1


OPTIMIZERS = {
    "adamax": ew.optim.Adamax(0.1, weight_decay=0.1, clipvalue=1),
    "adam": ew.optim.Adam(0.1),
    "sgd": ew.optim.SGD(0.1, momentum=0.9, nesterov=True),
}


def stepping(optimizer, params, gradients):
    """A function of the parameters, the moments and the gradients, all in flat lists."""
    state = optimizer.init(params)
    fields = [name for name in state._fields[1:] if getattr(state, name) is not None]
    arrays = [*params, *(np.asarray(x) for name in fields for x in getattr(state, name))]

    def step(*args):
        params_, *moments = (
            list(args[i : i + len(params)]) for i in range(0, len(arrays), len(params))
        )
        before = state._replace(**dict(zip(fields, moments, strict=True)))
        new, after = optimizer.update(params_, gradients(*args[len(arrays) :]), before)
        return [*new, *(x for name in fields for x in getattr(after, name))]

    return step, arrays


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.share(3)
def test_tensors_share_one_pass(name, dtype):
    params = [normal(*shape, dtype=dtype) for shape in [(3,), (40, 30), (17,), (2, 3, 50)]]
    step, arrays = stepping(OPTIMIZERS[name], params, lambda *grads: list(grads))
    (op,) = check(
        step,
        *arrays,
        *(x[::-1].copy() for x in params),
        donated=range(len(arrays)),
        decomposed=True,
    )
    assert op.attrs["pieces"] == 4 and -1 not in op.attrs["in_place"]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("row", [(1,), (15,), (16,), (37,), (3, 200)])
@pytest.mark.share(3)
def test_sparse_rows_with_repeats(row, dtype):
    table, rows = normal(50, *row, dtype=dtype), np.int64([49, 0, 7, -1, 7, 7, *range(10, 30)])
    step, arrays = stepping(OPTIMIZERS["adamax"], [table], lambda *xs: [ew.IndexedSlices(*xs)])
    ran = check(
        step, *arrays, normal(len(rows), *row), rows, donated=range(len(arrays)), decomposed=True
    )
    families = [op.attrs["family"] for op in ran]
    writes = [family for family in families if family in ("scatter", "tally")]
    assert families.count("sort") == 1
    assert "tally" in writes if row == (1,) else writes == ["scatter", "scatter"]


@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
def test_rows_out_of_range_are_dropped(index_dtype):
    program = ew.parse(f"""
    func @f(%t: f32[9,40], %u: f32[6,40], %i: i{index_dtype[3:]}[6]) -> (f32[9,40]) {{
      %0 = scatter %t, %u, %i {{axes = [0], combine = "add"}} : f32[9,40]
      return %0
    }}""").compile()
    rows = np.array([8, 9, -1, 2**31 - 1, 0, 8], index_dtype)
    assert check(lambda *xs: program(*xs), normal(9, 40), normal(6, 40), rows)
