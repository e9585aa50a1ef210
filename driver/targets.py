"""The targets, and the one way from a function to a module."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from edgewise.driver import pipeline
from edgewise.driver.compile_log import stage
from edgewise.driver.pipeline import Convention, Module, Pass, one_sweep, rewrite, schedule
from edgewise.ir.calls import inline_calls
from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError
from edgewise.passes.check_shapes import check_shapes
from edgewise.passes.legalize.convolution import widen_convolutions
from edgewise.passes.legalize.decompose import decompose
from edgewise.passes.legalize.expand_complex import expand_complex
from edgewise.passes.legalize.guard_empty_axes import guard_empty_axes
from edgewise.passes.legalize.harden import harden
from edgewise.passes.legalize.long_sums import long_sums
from edgewise.passes.legalize.plain_types import with_plain_types
from edgewise.passes.legalize.segments import expand_segments
from edgewise.passes.legalize.windows import has_windows
from edgewise.passes.legalize.windows.products import window_products
from edgewise.passes.legalize.windows.reductions import window_reductions
from edgewise.passes.legalize.windows.tiling import tile_windows
from edgewise.passes.rewriter import RuleSet
from edgewise.passes.targets.cpu import schedule_cpu
from edgewise.passes.targets.cpu.bfloat16_as_bits import take_bfloat16_as_bits
from edgewise.passes.targets.empty_products import empty_products
from edgewise.passes.targets.gpu.division import exact_division, hidden_division
from edgewise.passes.targets.gpu.excess_precision import round_bfloat16
from edgewise.passes.targets.gpu.reductions import split_reductions
from edgewise.passes.targets.gpu.scatters import ordered_scatters
from edgewise.passes.targets.gpu.selection import schedule_gpu
from edgewise.passes.targets.iree import (
    complex,
    convolution,
    fusion,
    halves,
    layout,
    numerics,
    structure,
    sums,
    writes,
)
from edgewise.passes.targets.native.regions import open_kernels
from edgewise.passes.targets.reciprocal_division import reciprocal_division
from edgewise.passes.targets.shortcuts import drop_shortcuts
from edgewise.passes.targets.sqrt_branch_cut import sqrt_branch_cut
from edgewise.passes.targets.subnormal_angles import subnormal_angles
from edgewise.passes.targets.underflow import keep_underflow_gradual
from edgewise.passes.targets.xla.assumed_signs import assumed_signs
from edgewise.passes.targets.xla.bool_clamp import bool_clamp
from edgewise.passes.targets.xla.branch_writes import branch_writes
from edgewise.passes.targets.xla.few_updates import few_updates
from edgewise.passes.targets.xla.keep_digits import keep_digits
from edgewise.passes.targets.xla.late_reads import read_before_writing
from edgewise.passes.targets.xla.long_chains import store_long_chains
from edgewise.passes.targets.xla.long_products import long_products
from edgewise.passes.targets.xla.merged_replays import merged_replays
from edgewise.passes.targets.xla.partitioned_gathers import partitioned_gathers
from edgewise.passes.targets.xla.skipped_padding import skipped_padding
from edgewise.passes.transforms.check_numerics import check_numerics
from edgewise.passes.transforms.narrow_checks import has_formatted_checks, narrow_checks
from edgewise.passes.transforms.prints import drop_prints, has_prints
from edgewise.runtime.iree import REQUIRED_FLAGS


class Target(NamedTuple):
    name: str
    passes: Sequence[Pass]
    backend: str
    devices: Collection[str]
    """The kinds of device on which that backend can run it."""
    fastest_on: str | None = None
    lowering: Callable[[Module, Any], Any] = pipeline.to_stablehlo
    manifest: Mapping[str, Any] = {}
    """What an export tells its reader besides."""
    travels_as: str | None = None
    """If its modules run only in the process that made them, the target to export instead."""


def compile_for(
    function: Function,
    target: Target,
    convention: Convention = Convention(),  # noqa: B008  (it is a tuple)
    after: Callable[[str, Module], None] = lambda name, module: None,
) -> Module:
    """Runs the target's passes, and `after` each. The module is lowered when that is asked for."""
    module = Module(function, convention, target.lowering)
    with stage("passes"):
        for step in target.passes:
            if step.when(module):
                step.run(module)
                after(step.name, module)
    return module


CANONICAL = [
    rewrite("drop-prints", drop_prints, lambda m: has_prints(m.function)),
    rewrite("inline-calls", inline_calls),
    rewrite("narrow-checks", narrow_checks, lambda m: has_formatted_checks(m.function)),
    rewrite("open-kernels", open_kernels),
    rewrite("gradual-underflow", keep_underflow_gradual),
    rewrite("drop-shortcuts", drop_shortcuts, lambda m: m.convention.is_partitioned),
    rewrite(
        "bfloat16-as-bits",
        take_bfloat16_as_bits,
        lambda m: m.convention.bfloat16_as_bits and not m.convention.donated,
    ),
    Pass("canonicalize", pipeline.canonicalize_module),
]
_SLIDE = [
    rewrite("window-reductions", window_reductions, lambda m: has_windows(m.function)),
    rewrite(
        "window-products",
        window_products,
        lambda m: has_windows(m.function) and not m.convention.is_partitioned,
    ),
]
_TILE_WINDOWS = rewrite("tile-windows", tile_windows)
_EXPAND_SEGMENTS = rewrite("expand-segments", expand_segments)
_LONG_SUMS = rewrite("long-sums", long_sums)
_SIMPLIFY = Pass("simplify", pipeline.simplify_module)
_PLAIN_TYPES = rewrite("plain-types", with_plain_types, lambda m: m.convention.plain_types)


def _legalize(accuracy: Mapping[str, RuleSet]) -> list[Pass]:
    """Schedules come before, as they must know an argmax. Nothing may simplify what follows."""
    return [
        rewrite("decompose", decompose),
        Pass("thread-status", pipeline.add_status),
        rewrite("guard-empty-axes", guard_empty_axes),
        one_sweep({"expand-complex": expand_complex, **accuracy}),
        _SIMPLIFY,
    ]


# The `gpu` target is tested on XLA's CPU backend too, and so keeps that backend's workarounds.
_XLA_AND_IREE = {
    "harden": harden,
    "reciprocal-division": reciprocal_division,
    "sqrt-branch-cut": sqrt_branch_cut,
    "subnormal-angles": subnormal_angles,
}
_XLA = {
    **_XLA_AND_IREE,
    "xla-assumed-signs": assumed_signs,
    "xla-bool-clamp": bool_clamp,
    "xla-skipped-padding": skipped_padding,
}


def _for_xla(
    *scheduling: Pass, on_cpu: bool = False, fusing: Sequence[Pass] = (), usual_device: str = "cpu"
) -> list[Pass]:
    def is_for_a_cpu(module: Module) -> bool:
        return (module.convention.device_kind or usual_device) == "cpu"

    def suits_a_gpu(module: Module) -> bool:
        """Those of the `gpu` target do on any device, so that a CPU can test them."""
        return "gpu" in (module.convention.device_kind, usual_device)

    def is_for_one_cpu(module: Module) -> bool:
        """Values are stored by a branch, for which XLA's partitioner would gather the shards."""
        return is_for_a_cpu(module) and not module.convention.is_partitioned

    def may_widen_bfloat16(module: Module) -> bool:
        how = module.convention
        return how.bfloat16_as_bits if how.device_kind and not how.mesh else is_for_a_cpu(module)

    return [
        *CANONICAL,
        *_SLIDE,
        *scheduling,
        _TILE_WINDOWS,
        rewrite("xla-merged-replays", merged_replays, is_for_a_cpu),
        rewrite("xla-branch-writes", branch_writes, is_for_one_cpu),
        rewrite("xla-long-products", long_products),
        rewrite("xla-few-updates", few_updates, lambda m: not suits_a_gpu(m)),
        rewrite(
            "xla-partitioned-gathers", partitioned_gathers, lambda m: m.convention.outer_devices > 1
        ),
        _EXPAND_SEGMENTS,
        rewrite("gpu-ordered-scatters", ordered_scatters, suits_a_gpu),
        _LONG_SUMS,
        rewrite("widen-convolutions", widen_convolutions, is_for_a_cpu),
        rewrite("gpu-hidden-division", hidden_division, suits_a_gpu),
        *_legalize({"keep-digits": keep_digits}),
        *fusing,
        one_sweep(_XLA, lambda m: not suits_a_gpu(m)),
        one_sweep({"gpu-exact-division": exact_division, **_XLA}, suits_a_gpu),
        pipeline.as_written(on_cpu),
        rewrite("gpu-round-bfloat16", round_bfloat16, suits_a_gpu),
        rewrite("xla-long-chains", store_long_chains, is_for_one_cpu),
        rewrite("xla-late-reads", read_before_writing, is_for_one_cpu),
        Pass("xla-widened-bfloat16", pipeline.update_bfloat16_as_bits, may_widen_bfloat16),
        Pass("workspaces", pipeline.add_workspaces),
        Pass("spare-buffers", pipeline.add_spares),
    ]


_AS_IT_IS = schedule("schedule-portable", lambda function, _: function)
PORTABLE = Target("portable", _for_xla(_AS_IT_IS), "xla", ["cpu", "gpu"])
CPU = Target(
    "cpu",
    _for_xla(schedule("schedule-cpu", lambda function, _: schedule_cpu(function)), on_cpu=True),
    "xla",
    ["cpu"],
)
# XLA cannot partition a kernel, so on a mesh there are only those that select from a shard.
_MAPS = Pass("form-maps", pipeline.add_map_kernels, lambda m: not m.convention.is_partitioned)
_LOOPS = Pass("form-loops", pipeline.add_loop_kernels, lambda m: not m.convention.is_partitioned)
_SCHEDULE_NATIVE = schedule("schedule-native", pipeline.schedule_native)
NATIVE = Target(
    "native",
    [
        *_for_xla(_LOOPS, _SCHEDULE_NATIVE, on_cpu=True, fusing=[_MAPS]),
        Pass("lend-arguments", pipeline.lend_arguments, lambda m: bool(m.convention.offered)),
    ],
    "xla",
    ["cpu"],
    "cpu",
    travels_as=CPU.name,
)
_SCHEDULE_GPU = schedule(
    "schedule-gpu", lambda function, _: schedule_gpu(expand_segments(function))
)
_SPLIT = rewrite(
    "gpu-split-reductions", split_reductions, lambda m: not m.convention.is_partitioned
)
GPU = Target(
    "gpu",
    _for_xla(_SCHEDULE_GPU, fusing=[_SPLIT], usual_device="gpu"),
    "xla",
    ["cpu", "gpu"],
    "gpu",
)
IREE = Target(
    "iree",
    [
        *CANONICAL,
        *_SLIDE,
        _TILE_WINDOWS,
        _EXPAND_SEGMENTS,
        _LONG_SUMS,
        rewrite("widen-convolutions", widen_convolutions),
        *_legalize({}),
        one_sweep(_XLA_AND_IREE),
        pipeline.as_written(),
        _PLAIN_TYPES,
        rewrite("iree-convolution", convolution.convolution),
        rewrite("iree-structure", structure.structure),
        rewrite("iree-sums", sums.sums),
        rewrite("iree-numerics", numerics.numerics),
        rewrite("iree-halves", halves.halves),
        _SIMPLIFY,
        rewrite("iree-writes", writes.write_safely),
        rewrite("iree-layout", layout.layout),
        rewrite("iree-fusions", fusion.split_long_fusions),
        rewrite("iree-gathers", layout.gathers),
        rewrite("iree-complex-pads", complex.complex_pads),
        rewrite(
            "iree-iotas",
            fusion.hide_iotas,
            lambda m: fusion.copies_too_often(m.simplified or m.function),
        ),
        rewrite("iree-complex-parts", complex.complex_parts),
    ],
    "iree",
    ["cpu"],
    "cpu",
    manifest={"iree_flags": REQUIRED_FLAGS},
)
# The specification's interpreter is there to judge what exports carry, so it gets just that.
INTERPRETER = Target(
    "interpreter",
    [*PORTABLE.passes, _PLAIN_TYPES, rewrite("empty-products", empty_products)],
    "stablehlo",
    ["cpu"],
    "cpu",
)
TARGETS = {target.name: target for target in (PORTABLE, CPU, NATIVE, GPU, IREE, INTERPRETER)}

PASSES = {
    "check-shapes": rewrite("check-shapes", check_shapes),
    "check-numerics": rewrite("check-numerics", check_numerics),
    **{
        x.name: Pass(x.name, x.run)
        for t in TARGETS.values()
        for step in t.passes
        for x in step.parts or [step]
    },
}
"""What `edgewise opt` can run."""


def find_target(name: str) -> Target:
    if not isinstance(name, str) or name not in TARGETS:
        raise BackendError(f"there is no target {name!r}", f"use one of {', '.join(TARGETS)}")
    return TARGETS[name]


def fastest(backend: str, kind: str) -> Target:
    """The default for a backend on a kind of device."""
    return next(t for t in TARGETS.values() if (t.backend, t.fastest_on) == (backend, kind))
