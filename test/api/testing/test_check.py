"""`testing.check` passes what is right, finds what was planted, and tells the two apart."""

import dataclasses
import inspect
import json
import re
import shlex
import tempfile

import numpy as np
import pytest

import edgewise as ew
from edgewise.cli import main
from edgewise.driver import backends
from edgewise.driver.pipeline import rewrite
from edgewise.driver.targets import GPU, TARGETS
from edgewise.ir import ops
from edgewise.ir.builder import Builder, copy_op, inline
from edgewise.passes.rewriter import RuleSet
from edgewise.passes.targets.cpu import THRESHOLDS
from edgewise.runtime.executable import Interpreted
from edgewise.testing import check

f32 = np.float32


@pytest.fixture(autouse=True)
def reproducers(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def backend_with(monkeypatch):
    """Adds the backend "faulty": the interpreter, on what `change` makes of the function."""

    def add(change):
        def build(function, target, device, donated, offered):
            return backends.Built(Interpreted(change(function)))

        backend = backends.Backend("faulty", build, takes_named_dims=True)
        monkeypatch.setitem(backends.BACKENDS, "faulty", backend)

    return add


@pytest.fixture
def plant(backend_with):
    """Makes "faulty" build `wrong(op, *operands)` for one kind of op, in regions too."""

    def add(kind, wrong):
        def build(op, operands):
            if op.kind is kind:
                return wrong(op, *operands)
            regions = {name: changed(body) for name, body in op.regions.items()}
            return op.kind.many(*operands, **{**op.attrs, **regions})

        def changed(function):
            with Builder() as builder:
                args = [builder.param(x.type, x.name) for x in function.params]
                return builder.finish(inline(function, args, build), function.name)

        backend_with(changed)

    return add


def skips_nan(op, x):
    return copy_op(op, [ops.select(ops.is_nan(x), -np.inf, x)])


def last_of_ties(op, x):
    (axis,) = op.attrs["axes"]
    (index,) = copy_op(op, [ops.reverse(x, axes=(axis % x.rank,))])
    return [ops.spread(ops.dim(size=x.shape[axis] - 1), index.shape) - index]


def failure(*args, **options):
    with pytest.raises(AssertionError) as caught:
        check(*args, **{"backends": ["faulty"], **options})
    return str(caught.value)


def line_of(fn, words):
    lines, first = inspect.getsourcelines(fn)
    return first + next(i for i, line in enumerate(lines) if words in line)


def pick(x):
    scores = ew.relu6(2 * x + 1)
    best = np.argmax(scores, axis=1)
    return best * 2, scores.sum(1)


def test_xla_passes_with_each_targets_schedules():
    report = check(pick, np.ones((3, 300), f32), backends="xla")
    rows = {row.backend: row for row in report.rows}
    assert {"xla/portable", "xla/cpu", "xla/gpu"} <= rows.keys()
    assert all(row.ran == 8 and not row.not_run for row in rows.values())
    assert "no disagreement" in str(report)


def test_a_wrong_schedule_is_found_on_its_target_only(monkeypatch):
    rules = RuleSet(repeat=False)
    rules.rule(ops.argmax)(lambda op: last_of_ties(op, *op.operands)[0])
    faulty = GPU._replace(passes=[rewrite("faulty", rules), *GPU.passes])
    monkeypatch.setitem(TARGETS, "gpu", faulty)
    text = failure(lambda x: np.argmax(x), inputs=[np.ones(2, f32)], backends="xla")
    assert "xla/gpu parts from the reference at argmax" in text
    assert "xla/cpu parts" not in text and "xla/portable parts" not in text


def test_the_planted_op_is_named_with_its_line_and_both_values(plant):
    plant(ops.argmax, skips_nan)
    text = failure(pick, np.ones((6, 40), f32))
    assert (
        f"test_check.py:{line_of(pick, 'argmax')}: faulty parts from the reference at argmax"
        in text
    )
    assert "best = np.argmax(scores, axis=1)" in text
    assert re.search(r"reference: 1\n +faulty: 0\n", text)
    assert "x = f32[1,2] [[ 0., nan]]" in text


def test_the_reproducer_runs_and_fails_again(plant, capsys):
    plant(ops.argmax, skips_nan)
    text = failure(pick, ew.Spec(("batch", 9), "float32"))
    on_reference, on_faulty, again = (shlex.split(x)[1:] for x in text.splitlines()[-3:])
    assert main(on_reference) == 0
    assert "i64[1]\n[2]" in capsys.readouterr().out
    assert main(on_faulty) == 0
    assert "i64[1]\n[0]" in capsys.readouterr().out
    assert main([*again, "--json"]) == 1
    (found,) = json.loads(capsys.readouterr().out)["disagreements"]
    assert (found["op"], found["expected"], found["got"]) == ("argmax", "1", "0")


@pytest.mark.parametrize("is_in_table", [False, True])
def test_the_reproducer_holds_a_table_only_if_the_fault_needs_it(plant, tmp_path, is_in_table):
    plant(ops.argmax, last_of_ties)
    rows = np.tile(f32([1.25, 7.5, 3.125]), (2, 30))
    table = ew.asarray(rows)
    if is_in_table:
        text = failure(lambda x: x + np.argmax(table, 1), np.ones(2, f32))
    else:
        text = failure(lambda x: np.argmax(x - table.mean()), np.ones(2, f32))
    (saved,) = tmp_path.glob("*/program.ewx")
    assert (rows.tobytes() in saved.read_bytes()) == is_in_table
    assert main(shlex.split(text.splitlines()[-1])[1:]) == 1


def flushes(op, x):
    return copy_op(op, [ops.select(ops.abs_(x) < 1.1e-38, 0, x)])


def ranks_zeros(op, x):
    negative = ops.eq(x, 0) & (ops.reinterpret(x, np.dtype("int32")) < 0)
    return copy_op(op, [ops.select(negative, -1e-45, x)])


def loses_negative_nan(op, x):
    negative = ops.is_nan(x) & (ops.reinterpret(x, np.dtype("int32")) < 0)
    return copy_op(op, [ops.select(negative, -np.inf, x)])


def clamps_infinity(op, x):
    return copy_op(op, [ops.select(ops.eq(x, np.inf), 0, x)])


@pytest.mark.parametrize(
    ("wrong", "case"),
    [
        (last_of_ties, "ties"),
        (loses_negative_nan, "NaN"),
        (clamps_infinity, "infinities"),
        (ranks_zeros, "zeros"),
        (flushes, "subnormals"),
    ],
)
def test_each_kind_of_seeded_input_finds_its_fault(plant, wrong, case):
    plant(ops.argmax, wrong)
    text = failure(lambda x: np.argmax(x, 1), ew.Spec((8, 6), "float32"))
    assert f"at argmax (input: {case})" in text


def test_integer_extremes(plant):
    plant(ops.abs_, lambda op, x: [ops.maximum(ops.abs_(x), 0)])
    text = failure(lambda x: abs(x), ew.Spec(20, "int8"))
    assert "integer extremes" in text and "x = i8[1] [-128]" in text


@pytest.mark.parametrize("threshold", THRESHOLDS)
@pytest.mark.parametrize("step", [-1, 1])
def test_sizes_on_both_sides_of_each_threshold(plant, threshold, step):
    def wrong(op, x):
        at = ops.eq(ops.dim(size=x.shape[0]), threshold + step)
        return [ops.select(at, -1, copy_op(op, [x])[0])]

    plant(ops.argmin, wrong)
    assert f"n = {threshold + step})" in failure(lambda x: np.argmin(x), ew.Spec("n", "float32"))


def test_a_fault_in_a_loop_is_found_in_its_body(plant):
    def decode(rows):
        def step(total, row):
            chosen = np.argmax(row)
            return total + row[0] * 0.5, chosen

        return ew.scan(step, f32(0), rows)

    plant(ops.argmax, last_of_ties)
    text = failure(decode, ew.Spec((3, 4), "float32"))
    assert f":{line_of(decode, 'argmax')}: faulty parts from the reference at argmax" in text


def test_a_fault_of_the_loop_itself(plant):
    plant(ops.scan, lambda op, *xs: ops.scan.many(*xs, **{**op.attrs, "reverse": True}))
    running = lambda x: ew.scan(lambda s, v: (s + v, s), f32(0), x)  # noqa: E731
    assert "at scan" in failure(running, ew.Spec(4, "float32"))


def rounds_up(op, a, b):
    """Within tolerance, but enough to break a tie."""
    (product,) = copy_op(op, [a, b])
    position = ops.iota(axis=0, shape=product.shape, dtype=np.dtype("int32"))
    return [product * (1 + ops.cast(position, product.dtype) * 1e-6)]


def test_an_index_that_follows_from_rounding_is_reported_and_passes(plant):
    plant(ops.mul, rounds_up)
    report = check(lambda x: np.argmax(x * 3), inputs=[np.ones(4, f32)], backends="faulty")
    assert report.rows[0].allowed == 1
    assert re.search("argmax at .* only because floats before it differ", str(report))


def test_the_same_rounding_is_a_fault_under_a_tighter_tolerance(plant):
    plant(ops.mul, rounds_up)
    text = failure(lambda x: np.argmax(x * 3), inputs=[np.ones(4, f32)], rtol=1e-7, atol=0)
    assert "at mul" in text


def test_a_wrong_tie_after_arithmetic_is_no_rounding(plant):
    plant(ops.argmax, last_of_ties)
    assert "at argmax" in failure(lambda x: np.argmax(x @ x, 1), inputs=[np.ones((3, 3), f32)])


def test_flushed_subnormals_are_allowed_in_arithmetic(plant):
    plant(ops.relu, flushes)
    x = np.array([0, 1e-45], f32)
    report = check(lambda x: np.argmax(ew.relu(x)), inputs=[x], backends="faulty")
    assert "subnormal numbers were read as zero" in str(report)


def test_a_sum_that_cancels_is_judged_by_its_terms(plant):
    plant(ops.sum_, lambda op, x: copy_op(op, [ops.reverse(x, axes=(0,))]))
    report = check(lambda x: x.sum(), inputs=[np.array([1e20, -1e20, 1])], backends="faulty")
    assert "added up in another order" in str(report)
    plant(ops.sum_, lambda op, x: [copy_op(op, [x])[0] + 0.01])
    assert "at sum" in failure(lambda x: x.sum(), inputs=[f32([1, 2, 3])])


def when_unobserved(kind, wrong):
    """A fault that shows only while the op's operand is no result, as one of fusion does."""

    def change(function):
        def build(op, operands):
            hidden = (
                op.kind is kind and op.operands[0].op and op.operands[0] not in function.results
            )
            return wrong(op, *operands) if hidden else copy_op(op, operands)

        with Builder() as builder:
            args = [builder.param(x.type, x.name) for x in function.params]
            return builder.finish(inline(function, args, build))

    return change


def test_a_fault_that_hides_when_values_are_kept(backend_with):
    backend_with(when_unobserved(ops.argmax, lambda op, x: ops.argmin.many(x, **op.attrs)))
    text = failure(lambda x: np.argmax(x * 2 + 1) + 1, inputs=[f32([1, 2, 3])])
    assert "at argmax" in text


def test_only_a_tie_that_the_order_of_a_sum_may_break_is_allowed(backend_with):
    backend_with(when_unobserved(ops.argmax, last_of_ties))
    report = check(lambda x: np.argmax(x.sum(1)), inputs=[f32([[1, 2], [2, 1]])], backends="faulty")
    assert "another order" in str(report)
    assert "at argmax" in failure(lambda x: np.argmax(x * 2 + 1), inputs=[f32([3, 1, 3])])


def test_nan_times_a_mask_must_be_nan(backend_with):
    def as_a_selection(op, mask, x):
        return [ops.select(ops.ne(mask, 0), x, 0)]

    backend_with(when_unobserved(ops.mul, as_a_selection))
    assert "at mul" in failure(lambda x: (x > 0) * x, inputs=[f32([np.nan, 1])])


def test_a_subnormal_that_was_kept_for_a_log_is_no_fault():
    def run(x):
        return np.log(x + 1e-40), np.argmax(x * 1e-30 * 1e-10)

    assert "subnormal" in str(check(run, inputs=[f32([0, 1])], backends="xla"))


def test_results_in_the_wrong_order(backend_with):
    backend_with(lambda f: dataclasses.replace(f, results=f.results[::-1]))
    assert "faulty parts" in failure(lambda x: (x + 1, x * 5), inputs=[f32([1, 2])])


def test_the_same_error_everywhere_is_agreement():
    report = check(lambda x, i: x[i], inputs=[(f32([1, 2]), np.array(5))], backends="xla")
    assert all(row.same_error == 1 for row in report.rows)


def test_a_dropped_check_is_found(plant):
    plant(ops.check, lambda op, *operands: [])
    text = failure(lambda x, i: x[i] + 1, ew.Spec(4, "float32"), ew.Spec(2, "int32"))
    assert "at check" in text and "reference: BoundsError" in text


def test_seeded_indices_are_mostly_in_range():
    spec = ew.Spec((3, 2), "float32"), ew.Spec(50, "int32")
    (row,) = check(lambda x, i: x[i], *spec, backends="reference").rows
    assert row.same_error == 1 and row.agree == 7


@pytest.mark.parametrize("as_program", [False, True])
def test_dynamic_dims_finds_what_only_names_show(plant, as_program):
    plant(ops.argmax, lambda op, x: copy_op(op, [x]) if x.type.is_static else skips_nan(op, x))
    x = np.ones((3, 4), f32)
    subject = (ew.trace(pick, x),) if as_program else (pick, x)
    check(*subject, backends="faulty")
    assert "faulty, dynamic parts" in failure(*subject, dynamic_dims=True)


def test_a_dimension_that_python_needs_stays_fixed():
    def rows(x):
        return [x[i].max() for i in range(x.shape[0])]

    report = check(rows, np.ones((2, 5), f32), backends="reference", dynamic_dims=True)
    assert "dimensions of size 2 stay fixed" in str(report)
    assert "size 5" not in str(report) and report.rows[1].backend == "reference, dynamic"


def test_sizes_are_found_that_meet_the_constraints():
    def best(x, y):
        return ew.top_k(x + y, 70)[1]

    specs = ew.Spec("a", "float32"), ew.Spec("b", "float32")
    (row,) = check(best, *specs, backends="reference").rows
    assert row.agree > 10


def test_inputs_from_a_list_a_function_and_a_generator():
    def stream(rng):
        for size in (1, 2, 3):
            yield rng.normal(size=size), {"w": np.float64(2)}

    def count(*args, **options):
        return check(lambda x, p: x * p["w"], *args, backends="reference", **options).rows[0].agree

    specs = ew.Spec("n", "float64"), {"w": ew.Spec((), "float64")}
    assert count(*specs, inputs=stream) == 3
    assert count(*specs, inputs=list(stream(np.random.default_rng(1)))[:2]) == 2
    assert count(inputs=lambda rng: next(stream(rng))) == 8
    assert count(inputs=lambda: (np.ones(2), {"w": 1.0})) == 8


def test_static_arguments_and_python_numbers_stay_as_given():
    top = ew.jit(lambda x, k, scale: ew.top_k(x * scale, k), static_argnames="k")
    assert check(top, np.ones(5, f32), 2, 0.5, backends="reference", dynamic_dims=True).ok


def test_a_seeded_input_on_which_a_loop_never_ends_is_dropped():
    def halve(x):
        return ew.while_loop(lambda x: x > 1, lambda x: x / 2, abs(x))

    report = check(halve, f32(9), backends="reference")
    assert 4 <= report.rows[0].agree < 8


def test_a_backend_that_cannot_run_is_listed_or_raises_if_named(backend_with, monkeypatch):
    def missing(function):
        raise ew.BackendError("it is not installed", "install it")

    backend_with(missing)
    with pytest.raises(ew.BackendError, match="not installed"):
        check(np.negative, f32([1]), backends="faulty")
    for name in set(backends.BACKENDS) - {"faulty", "xla"}:
        monkeypatch.delitem(backends.BACKENDS, name) if name != "reference" else None
    assert "faulty did not run: it is not installed" in str(check(np.negative, f32([1])))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"backends": ["tpu"]}, ew.BackendError, "no backend 'tpu'"),
        ({"backends": []}, ew.BackendError, "no backend to check"),
        ({"rtol": -1}, ew.TraceError, "rtol is -1"),
        ({"atol": "x"}, ew.TraceError, "atol is 'x'"),
        ({"inputs": 3}, ew.TraceError, "inputs is a int"),
        ({"inputs": []}, ew.TraceError, "no input"),
        ({"inputs": [np.ones(3)]}, ew.DTypeError, "must be f32"),
        ({"inputs": [np.ones((3, 1), f32)]}, ew.ShapeError, "must be f32"),
    ],
)
def test_bad_options(options, error, words):
    with pytest.raises(error, match=words):
        check(lambda x: x, ew.Spec(3, "float32"), **options)


def test_a_generator_that_never_ends_and_fills_one_array():
    def indices():
        at = np.zeros((), np.int64)
        while True:
            yield np.arange(3.0), at
            at += 1

    report = ew.testing.check(lambda x, i: x[i], inputs=indices, backends="reference")
    assert (report.rows[0].agree, report.rows[0].same_error) == (3, 253)
    assert "only the first 256 inputs" in str(report)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: ew.testing.check(np.sum, inputs=ew.asarray(x)), "inputs is a"),
        (lambda x: ew.testing.check(np.sum, inputs=lambda rng, size: x), "size"),
        (lambda x: ew.testing.check_grads(np.sum, x, step="small"), "step is 'small'"),
        (lambda x: ew.testing.check_grads(np.sum, x, tolerance=-1), "tolerance is -1"),
    ],
)
def test_bad_inputs_steps_and_tolerances_are_refused(call, words):
    with pytest.raises(ew.EdgewiseError, match=words):
        call(np.ones((2, 3)))
