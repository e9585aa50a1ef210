"""What must hold of every program. Each check takes a `Case`, and raises if it does not."""

import contextlib
import dataclasses
import functools

import numpy as np
from fuzz import leeway
from fuzz.slopes import compare_modes, compare_slopes
from kernels_everywhere import kernels_everywhere
from oracles import assert_same, differences
from padded import in_a_bucket, row_by_row

import edgewise as ew
from edgewise.driver import backends
from edgewise.driver.pipeline import Convention
from edgewise.driver.program import CompiledProgram, from_function
from edgewise.driver.targets import PORTABLE, TARGETS, compile_for
from edgewise.ir import ops
from edgewise.ir.interpreter import interpret, sizes_for
from edgewise.ir.parser import parse_function
from edgewise.ir.printer import print_function
from edgewise.ir.types import TensorType
from edgewise.passes.canonicalize import canonicalize
from edgewise.passes.check_shapes import check_shapes
from edgewise.passes.transforms.check_numerics import check_numerics
from edgewise.passes.transforms.specialize import names_of, specialize


def outcome(run):
    """The results, or the kind and the message of the run-time check that failed."""
    try:
        return run()
    except (ew.BoundsError, ew.NumericsError, ew.DTypeError) as error:
        return f"{type(error).__name__}: {error.message}"


def interpreted(function, args, failures=()):
    def run():
        results = interpret(function, args)
        code, *details = results.pop().tolist() if failures else [0]
        if code:
            raise failures[code - 1].exception(details)
        return results

    return outcome(run)


def _shown(outcome):
    return outcome if isinstance(outcome, str) else "no error"


def assert_exact(got, want, label):
    assert _shown(got) == _shown(want), f"{label}: got {_shown(got)}, want {_shown(want)}"
    if not isinstance(want, str):
        assert_same(got, want, label)


def assert_within_leeway(got, run, label):
    want = run()
    try:
        return assert_exact(got, want, label)
    except AssertionError:
        variants = leeway.careless_runs(run)
    if any(_shown(variant) != _shown(want) for variant in variants):
        return  # Whether a check fails depends on rounding.
    if isinstance(got, str) or isinstance(want, str):
        return assert_exact(got, want, label)
    for position, (mine, exact, *others) in enumerate(zip(got, want, *variants, strict=True)):
        if (mine.shape, mine.dtype) == (exact.shape, exact.dtype):
            mine = np.where(
                differences(mine, exact) & leeway.beyond(mine, exact, others), mine, exact
            )
        assert_same(mine, exact, f"{label}[{position}]")


def round_trip(case):
    text = print_function(case.function)
    parsed = check_shapes(parse_function(text))
    assert print_function(parsed) == text, "the text changes when it is read and printed"
    assert_exact(interpreted(parsed, case.args), interpreted(case.function, case.args), "parse")


def _may_round_otherwise(name, function):
    kinds = {op.kind for op in function.walk()}
    regroups = {
        "decompose": ops.adamax in kinds or any(map(leeway.is_regrouped, function.walk())),
        "form-loops": ops.adamax in kinds or any(map(leeway.is_complex, function.walk())),
        "schedule-native": bool(kinds & {ops.dot, ops.windows, ops.search}),
        **dict.fromkeys(
            ["window-reductions", "window-products", "tile-windows"], ops.windows in kinds
        ),
        **dict.fromkeys(
            ["schedule-cpu", "schedule-gpu", "expand-segments"],
            bool(kinds & {ops.windows, ops.search}),
        ),
        "gpu-ordered-scatters": True,
    }
    if name in regroups:
        expands = name in ("decompose", "form-loops")
        return regroups[name] and (expands or any(map(leeway.adds_up, function.walk())))
    return name.startswith(("gradual-underflow", "expand-complex", "gpu-hidden-division"))


def _through_passes(function, args, target):
    """No pass changes a bit, but for sums, the rules for accuracy, and a flush before angles."""
    want, failures = interpreted(function, args), ()

    def after(name, module):
        nonlocal function, want, failures
        before, run_before = function, functools.partial(interpreted, function, args, failures)
        function, failures = module.function, module.failures
        if function is before or name == "spare-buffers":
            return
        got = interpreted(check_shapes(function), args, failures)
        if _may_round_otherwise(name, before):
            assert_within_leeway(got, run_before, name)
        elif "subnormal-angles" in name and any(map(leeway.takes_an_angle, before.walk())):
            assert_exact(got, leeway.with_angles_flushing(run_before), name)
        else:
            assert_exact(got, want, name)
        if name == "canonicalize":
            again = canonicalize(function)
            assert print_function(again) == print_function(function), "no fixed point"
        want = got

    compile_for(function, target, after=after)


def passes(case):
    function, args = case.function, case.args
    sizes = sizes_for(function, [TensorType(x.shape, x.dtype) for x in args])
    if sizes:
        _through_passes(function, args, PORTABLE)
        function = specialize(function, sizes)
        assert_exact(interpreted(function, args), interpreted(case.function, args), "specialize")
    for target in _distinct_targets(function):
        _through_passes(function, args, target)


def _distinct_targets(function):
    on_xla = [target for target in TARGETS.values() if target.backend == "xla"]
    return {print_function(compile_for(function, x).function): x for x in on_xla}.values()


def numerics(case):
    """The checks of `check_numerics` raise, or else change nothing."""
    got = interpreted(check_shapes(check_numerics(case.function)), case.args)
    if not _shown(got).endswith("is not finite"):
        assert_exact(got, interpreted(case.function, case.args), "check-numerics")


def donation(case):
    """Donated arguments come back as they were if a check fails. Otherwise nothing changes."""
    if not case.function.has_effect:
        return
    module = compile_for(case.function, PORTABLE, Convention(donated=range(len(case.args))))
    function, pairs = module.function, module.aliases
    if module.failures and pairs:
        want = interpret(compile_for(case.function, PORTABLE).function, case.args)
        got = interpret(check_shapes(function), case.args)
        if want[-1][0]:
            got = [*(got[r] for r in pairs.values()), got[-1]]
            want = [*(case.args[p] for p in pairs), want[-1]]
        assert_same(got, want, "donation")


def gradient(case):
    return compare_slopes(case.function, case.args)


def forward(case):
    return compare_modes(case.function, case.args)


def _compiled(case, backend):
    def run():
        results = CompiledProgram(from_function(case.function), backend, None)(*case.args)
        return list(map(np.asarray, results if isinstance(results, tuple) else [results]))

    return outcome(run)


def agrees(case, backend, label):
    oracle = functools.partial(interpreted, case.function, case.args)
    assert_within_leeway(_compiled(case, backend), oracle, label)


def xla(case):
    sizes = sizes_for(case.function, [TensorType(x.shape, x.dtype) for x in case.args])
    for target in _distinct_targets(specialize(case.function, sizes)):
        agrees(case, backends.find_backend("xla", target.name), f"xla for {target.name}")


def native(case):
    """With kernels for arrays of any size, which lie in memory in other orders too."""
    orders = [np.asarray, np.asfortranarray, lambda x: np.flip(np.flip(x).copy())]
    args = [orders[(i + x.size) % 3](x) if x.ndim else x for i, x in enumerate(case.args)]
    sizes = sizes_for(case.function, [TensorType(x.shape, x.dtype) for x in args])
    with kernels_everywhere():
        _through_passes(specialize(case.function, sizes), args, TARGETS["native"])
        moved = dataclasses.replace(case, args=args)
        agrees(moved, backends.find_backend("xla", "native"), "kernels")


def _in_a_bucket(case):
    function, args, cut = in_a_bucket(case.function, case.args)
    padded = dataclasses.replace(case, function=function, args=args)
    return padded, lambda outcome: outcome if isinstance(outcome, str) else cut(outcome)


def padding(case):
    """Whatever the padding holds, it changes no result and no failure."""
    if names_of(case.function):
        padded, cut = _in_a_bucket(case)
        oracle = functools.partial(interpreted, case.function, case.args)
        assert_within_leeway(cut(interpreted(padded.function, padded.args)), oracle, "padding")
        for joined in () if isinstance(oracle(), str) else row_by_row(case.function, case.args):
            assert_within_leeway(joined, oracle, "in pieces")


def buckets(case):
    """Nor does a schedule or a kernel mix the padding into what counts."""
    if names_of(case.function):
        padded, cut = _in_a_bucket(case)
        oracle = functools.partial(interpreted, case.function, case.args)
        for target, kernels in [("cpu", contextlib.nullcontext), ("native", kernels_everywhere)]:
            with kernels():
                got = _compiled(padded, backends.find_backend("xla", target))
            assert_within_leeway(cut(got), oracle, f"a bucket for {target}")


def imported(case):
    """Our portable module reads back, and gives its status as one more result."""
    sizes = sizes_for(case.function, [TensorType(x.shape, x.dtype) for x in case.args])
    module = compile_for(specialize(case.function, sizes), PORTABLE)
    function = ew.import_stablehlo(module.text())._function
    assert function.result_types == module.function.result_types
    oracle = functools.partial(interpreted, module.function, case.args, module.failures)
    got = interpreted(function, case.args, module.failures)
    assert_within_leeway(got, oracle, "imported")
    again = dataclasses.replace(case, function=function)
    agrees(again, backends.find_backend("xla"), "imported, on xla")


def stablehlo(case):
    if all(x.size <= 500 for x in case.args):  # It is an interpreter, and a slow one.
        agrees(case, backends.find_backend("stablehlo"), "stablehlo")


def iree(case):
    agrees(case, backends.find_backend("iree"), "iree")


INTERPRETED = [round_trip, passes, numerics, donation, gradient, forward, padding]
SLOW = [stablehlo, iree]
CHECKS = {check.__name__: check for check in (*INTERPRETED, xla, native, buckets, imported, *SLOW)}
