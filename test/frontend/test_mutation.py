"""Changes in place do what NumPy's do, or are refused."""

import copy
import itertools
import random

import numpy as np
import pytest
from programs.agreement import assert_agrees, flat

import edgewise as ew
from edgewise.frontend.core import trees
from edgewise.frontend.core.table import table

X = np.random.default_rng(2).standard_normal((4, 6))
INDEX = np.array([2, 0, 2, -1])
AGREEING, REFUSED = [], []


def agrees(fn):
    AGREEING.append(fn)
    return fn


def refused(words, error=ew.TraceError):
    return lambda fn: REFUSED.append(pytest.param(fn, error, words, id=fn.__name__))


@agrees
def subscripts(x, i):
    y = x.copy()
    y[0] = 1
    y[::-2, 1:3] = x[:2, :1]
    y[i, 4] = x[:, 0]
    y[i[0]][i[1]] = 7
    y[i] += 1
    y[1:] += y[:-1]
    y[[0, 1]] = y[[1, 0]]
    y[None, ..., 5] *= 2
    y[X > 1] = 3
    return y


@agrees
def views_however_they_are_asked_for(x, i):
    y, edges = x * 1, np.sort(x[0])
    views = [np.rot90(k=1, m=y), np.einsum(y, [0, 1], [1, 0]), y.view(np.int64)]
    views += [np.split(indices_or_sections=2, ary=y)[1], np.histogram(x, edges)[1]]
    for view in views:
        view[0] = -9
    y.T.astype(y.dtype, order="C", copy=False)[1] = 5
    return y, edges


@agrees
def parts_and_flat_are_assigned(x, i):
    z, y, table = x * 1j, x.copy(), np.zeros((2, 2))
    z.real = x[0]
    z.imag *= 2
    y.flat = x[0, :5]
    table.flat[i[0]] = x.item(7)
    return z, y, table, X.flat[i]


@agrees
def einsum_computes_in_the_type_of_out(x, i):
    small = (i * 60).astype(np.int8)
    return np.einsum("i,i->i", small, small, out=np.zeros(4))


@agrees
def a_slice_moves_in_a_python_loop(x, i):
    y, start = np.zeros(9), int(i[0])
    for row in x:
        y[start : start + 3] += row[i[1] : i[1] + 3]
        start += 1
    return y, X[i[0] : i[0] + 2]


@agrees
def slices_of_traced_length_are_views(x, i):
    y, n = x * 1, i[0]
    head = y[:n]
    y[0] = 5
    head *= 2
    y[1, n:] = 0
    y[..., 1 : n + 2] += x[..., 1 : n + 2]
    y[i[3] :] = head.sum(0)
    tail = np.asarray(y[-n:])
    tail -= 1
    return y, head.mean(), len(y[n:99]), y[n : i[1]].sum(), x[:, :n].argmin(1), x[n:].argmax()


@agrees
def selected_indices_read_and_write(x, i):
    y, wild = x * 1, np.where(i == 0, 99, i)
    y[wild[i != 0]] = x[i != 0] * 2
    y[i[: i[0]]] += 1
    return y, X[wild[i != 0]].sum(0), np.full_like(x[0], -np.inf)[x[0] < x[0, 0]].argmax()


@agrees
def aliases_see_the_change(x, i):
    y = x * 2
    alias, snapshot, part = y, y + 0, y[1:, ::2].T
    y += 1
    part *= 3
    return alias, snapshot, part, y


@agrees
def functions_that_could_return_their_operand(x, i):
    y, i = x * 1, i * 1
    copies = [+y, y.copy(), y.astype(y.dtype), np.array(y), y.flatten(), np.clip(y, None, None)]
    copies += [np.concatenate([y]), np.round(i), y[[0, 1, 2, 3]], copy.deepcopy(y), y**1]
    for z in copies:
        z += 1
    for z in (np.asarray(y), y.astype(y.dtype, copy=False), y[...], y.real, y.conj(), y.squeeze()):
        z += 10
    return y, i, copies


@agrees
def scalars_are_immutable(x, i):
    y = x.copy()
    first = total = y[0, 0]
    total += 1
    count = kept = i.sum()
    count /= 2
    y[0, 0] = 5
    boxed = alias = np.array(total)
    boxed += 1
    return first, total, count, kept, y, alias


@agrees
def iteration_and_reshape(x, i):
    y = np.exp(x)
    for k, row in enumerate(y):
        row -= k
    y.ravel()[::5] = 0
    y[1:3].reshape(3, 4)[1] = 9
    z = y.T.copy()
    z.reshape(-1)[3] = 4
    z.T.flat[::7] = -1
    return y, z


@agrees
def a_reshape_in_doubt_is_fine_if_only_one_side_is_used(x, i):
    y = (x.T * 2).reshape(-1)
    y[3] = 0
    return y


@agrees
def types_are_kept(x, i):
    narrow, whole = x.astype(np.float32), i.astype(np.int8)
    narrow *= x
    whole[0] = x[0, 0] * 9
    whole <<= 1
    flags = x > 0
    flags |= x < -1
    return narrow, whole, flags


@agrees
def masks(x, i):
    y = x.copy()
    y[y < -1] = 0
    y[i > 0] = x[0]
    y[:, x[0] > 0] *= 2
    y[i < 1, 2] = x[0, 0]
    y[y > 1] = np.log(y[y > 1]) + x[y > 1]
    y[..., x[1] > 0] -= x[:, :1]
    return y


@agrees
def masked_reductions(x, i):
    kept, rows = x[x > 0], x.astype(np.float32)[i >= 0]
    found = kept.sum(), np.mean(kept**2), kept.max(), np.min(kept), kept.std(ddof=1), len(kept)
    return found, rows.mean(axis=0), rows.var(), rows.size, (kept > 2).any(), i[i > 0].min()


@agrees
def positions_of_a_mask(x, i):
    y = np.zeros((4, 6))
    y[np.where(x > 0)] = 1
    y[np.nonzero(i)[0], 1:] += 2
    return y, X[np.where(i > 0)].sum(0), np.count_nonzero(y[x < 0])


@agrees
def masked_quantiles(x, i):
    holes = np.where(x > 1.5, np.nan, x)
    rows = np.percentile(holes[i >= 0], [10, 50], axis=0), np.median(holes[i < 0], 0, keepdims=True)
    return (
        rows,
        np.quantile(x.astype(np.float32)[x > 0], 0.3),
        np.median(i[i > -1]),
        i[i > 0].prod(),
    )


@agrees
def more_writes(x, i):
    a, b, c, total = x * 1, np.where(x > 0, np.nan, x), x * 3, np.zeros((4, 4))
    np.place(a, x > 0, i[:3])
    np.nan_to_num(b, copy=False, nan=7)
    left, right = np.split(c, 2, axis=1)
    left += right
    np.cumsum(right, axis=0, out=right)
    np.dot(x, x.T, out=total)
    total.clip(-1, 2, out=total)
    total @= total
    z = x + 1j
    z.imag[0] = x[1]
    np.divmod(x, 0.3, out=(None, x := x.copy()))
    return a, b, c, total, z, x


@agrees
def out_arguments(x, i):
    y, total = np.ones_like(x), np.empty(6)
    same = np.multiply(x, 2, out=y)
    np.sqrt(y, y, where=y > 0)
    np.clip(same, -1, 1, y)
    np.sum(y, axis=0, out=total)
    np.maximum(y[0], y[1], out=y[2])
    return y, same, total


@agrees
def ufunc_at(x, i):
    y, counts = x.copy(), np.zeros(4, int)
    np.add.at(counts, i, 1)
    np.subtract.at(y, (i, i), x[:, 0])
    np.maximum.at(y, i, x[::-1])
    np.multiply.at(y[:, 1], i, 2)
    np.negative.at(counts, i)
    return y, counts


@agrees
def writing_functions(x, i):
    a, b, c, d, e, f = (x * k for k in range(1, 7))
    a[1].fill(x[0, 0])
    np.copyto(a, x[0], where=x > 1)
    np.putmask(b, x > 0, x[0, :5])
    np.put(c, i, [1, 2, 3])
    np.put_along_axis(d, i[:, None], x[:, :1], 1)
    np.fill_diagonal(e, 0)
    np.fill_diagonal(e[:, 1:], x[0, :3])
    f[:2].sort(axis=1)
    return a, b, c, d, e, f


@agrees
def a_view_read_in_a_branch(x, i):
    y = x.copy()
    row = y[1]
    y += 1
    return ew.cond(i[0] > 0, lambda: row * 2, lambda: row[::-1]), row


@pytest.mark.share(10)
@pytest.mark.parametrize("fn", AGREEING)
def test_agrees_with_numpy(fn):
    assert_agrees(fn, X, INDEX)


@refused("cannot write into the argument a")
def the_argument_of_a_transformed_function(x, i):
    ew.vmap(lambda a: a.fill(0))(x * 2)


@refused("cannot write into a row of xs")
def a_scanned_row(x, i):
    ew.scan(lambda c, row: (c, row.sort()), 0, x * 2)


@refused("from outside this loop")
def across_a_region(x, i):
    y = np.zeros(3)
    ew.cond(i[0] > 0, lambda: y[1:].fill(x[0, 0]), lambda: None)


@refused("also an argument")
def a_closed_over_array(x, i):
    X[0] += x[0]


@refused("also an argument")
def a_closed_over_array_through_a_traced_view(x, i):
    np.asarray(X)[i[0]][0] = 1


@refused("read-only")
def a_broadcast(x, i):
    np.broadcast_to(x * 2, (2, 4, 6))[0] = 1


@refused("depends on their order in memory")
def both_sides_of_a_reshape_in_doubt(x, i):
    y = x.T * 2
    y.reshape(-1)[0] = 1
    return y


@refused("depends on their order in memory")
def a_stale_reshape_in_doubt(x, i):
    y = x.T * 2
    flat = y.ravel()
    y += 1
    return flat


@refused("cannot write into the scalar")
def a_scalar(x, i):
    x.sum()[...] = 0


@refused("cannot store float64 in an array of int64", ew.DTypeError)
def a_narrowing(x, i):
    y = i.copy()
    y /= 2


@refused("cannot broadcast", ew.ShapeError)
def a_growing(x, i):
    y = x[0].copy()
    y += x


@refused("cannot broadcast", ew.ShapeError)
def another_mask(x, i):
    y = x.copy()
    y[x > 0] = x[x > 1]


@refused("it is empty", ew.ShapeError)
def the_largest_of_nothing(x, i):
    return x[x > 99].max()


@pytest.mark.parametrize(("fn", "error", "words"), REFUSED)
def test_refused(fn, error, words):
    before = X.copy()
    with pytest.raises(error, match=words) as caught:
        ew.jit(fn, backend="reference")(X, INDEX)
    assert caught.value.location.file.endswith("test_mutation.py")
    np.testing.assert_array_equal(X, before)


@pytest.mark.filterwarnings("ignore")
def test_every_function_shares_memory_just_where_numpy_does():
    def changes_with_operand(function, x, rest):
        changed = []

        def fn(x):
            x = x.copy()
            results = trees.flatten(function(x, *rest))[0]
            before = results[0]._value
            x += 1
            changed.append(results[0]._value is not before)

        ew.trace(fn, x)
        return changed[0]

    calls = [(np.ones((2, 2, 2)), *rest) for rest in [(), (0,), (1,), (0, 1)]]
    calls += [(np.ones((2, 2)),), (np.ones(2),), (np.ones(2), 2), (np.ones((2, 2)), -1)]
    wrong, compared = set(), 0
    for function, (x, *rest) in itertools.product(table.functions, calls):
        try:
            result = flat(function(x := x.copy(), *rest))[0]
            if result.size and np.shares_memory(result, x) != changes_with_operand(
                function, x, rest
            ):
                wrong.add((function, x.ndim, *rest))
        except (AttributeError, TypeError, ValueError, IndexError, ZeroDivisionError):
            continue  # NumPy or edgewise has no such call.
        compared += 1
    assert not wrong
    assert compared > 500


STEPS = [
    lambda a: a.T,
    lambda a: a[::-1],
    lambda a: a[1:] if len(a) > 1 else a,
    lambda a: a[..., ::2],
    lambda a: a[0] if a.ndim > 1 else a[None],
    lambda a: a[[0, -1]],
    lambda a: a[..., [0, -1]],
    lambda a: a.reshape(-1),
    lambda a: a.reshape(2, -1) if a.size % 2 == 0 else a[:, None],
    lambda a: a.ravel(),
    lambda a: a.flatten(),
    lambda a: a.copy(),
    lambda a: np.copy(a),
    lambda a: a * 2,
    lambda a: np.zeros_like(a),
    lambda a: np.flip(a, -1),
    lambda a: np.moveaxis(a, 0, -1),
    lambda a: np.ascontiguousarray(a),
    lambda a: np.array(a),
    lambda a: np.stack([a, a], -1),
]


def test_random_views_and_writes_never_differ_silently():
    def program(x, seed):
        choose, arrays = random.Random(seed).choice, [x + 1]
        for turn in range(8):
            arrays.append(choose(STEPS)(choose(arrays)))
            if turn % 3 == 1:
                choose(arrays)[-1] += 100 * turn
        return arrays

    x, refusals = np.arange(24).reshape(2, 3, 4), 0
    for seed in range(200):
        try:
            assert_agrees(lambda x, seed=seed: program(x, seed), x, backend="reference")
        except ew.TraceError as error:
            assert "order in memory" in str(error)
            refusals += 1
    assert refusals < 40


def test_gradients_pass_through_writes_and_skip_what_a_mask_drops():
    def fn(x):
        y = np.zeros(4)
        y[x > 0] = np.sqrt(x[x > 0])
        y[1:][::2] *= x[0]
        return y.sum() + np.log(x[x > 0]).sum()

    got = ew.grad(fn)(np.array([4.0, 1.0, -1.0, 0.0]))
    np.testing.assert_allclose(got, [0.25 + 1 + 0.25, 2 + 1, 0, 0])


def test_named_dimensions():
    def fn(x):
        y = np.zeros((len(x) + 1, 6))
        y[1:] = x
        y[-1] += np.arange(x.shape[0]).sum()
        y[y < 0] *= 2
        return y

    program = ew.trace(fn, ew.Spec(("n", 6), "float64")).compile(backend="reference")
    for n in (1, 4):
        np.testing.assert_array_equal(program(X[:n]), fn(X[:n]))


def test_a_function_that_only_shares_a_name_with_numpys_makes_no_view():
    def reseed(key):
        key = key.copy()
        keys = ew.random.split(key)
        key += 1
        return keys

    key = np.array([1, 2], np.uint32)
    expected = ew.jit(ew.random.split, backend="reference")(key)
    assert ew.jit(reseed, backend="reference")(key).tolist() == expected.tolist()


def test_a_program_must_return_what_it_writes_into_an_arguments_dict():
    def step(params, returns):
        params["w"] = params["w"] - 1
        return params if returns else params["w"].sum()

    params = {"w": np.ones(2)}
    assert ew.trace(step, params, True).compile("reference")(params)["w"].tolist() == [0, 0]
    with pytest.raises(ew.TraceError, match="stored into an argument"):
        ew.trace(step, params, False)


@pytest.mark.share(2)
def test_ufunc_at_takes_a_tuple_of_traced_indices(on_target):
    def confusion(i, j):
        counts = np.zeros((2, 2))
        np.add.at(counts, (i, j), 1)
        return counts

    counts = on_target(confusion)(np.array([0, 1, 1]), np.array([1, 0, 0]))
    assert counts.tolist() == [[0, 1], [2, 0]]


def test_check_numerics_finds_nothing_in_what_a_mask_drops(jit):
    def total(x):
        inside, counts = (x > 0) & (x < 1), x.astype(np.int32)
        y = np.log(x, out=np.zeros_like(x), where=x > 0)
        y[inside] += np.arctanh(x[inside]) / np.sqrt(1 - x[inside])
        return y.sum() + np.log(counts[counts > 0]).sum() + np.arccosh(x[x > 1]).sum()

    x = np.array([-1, 0, 0.5, 1, 3])
    value, slopes = jit(ew.value_and_grad(total), check_numerics=True)(x)
    assert value == pytest.approx(total(x)) and slopes[:2].tolist() == [0, 0]
    with pytest.raises(ew.NumericsError, match="log result is not finite"):
        jit(lambda x: np.log(x[x >= 0]).sum(), check_numerics=True)(x)
