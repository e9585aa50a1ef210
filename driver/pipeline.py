"""A module on its way through a target's passes, and the passes that see more than its function."""

from __future__ import annotations

import functools
import io
import itertools
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from edgewise.driver import kernels
from edgewise.driver.compile_log import stage
from edgewise.ir import ops
from edgewise.ir.core import Function
from edgewise.ir.ops.rules import Axes
from edgewise.ir.strides import Strides
from edgewise.ir.types import TensorType
from edgewise.passes.canonicalize import canonicalize
from edgewise.passes.canonicalize.simplify import simplify
from edgewise.passes.legalize.donation import add_spare_buffers, keep_on_failure, pair_donations
from edgewise.passes.legalize.thread_status import Failure, thread_status
from edgewise.passes.legalize.windows.tiling import tile_windows
from edgewise.passes.rewriter import RuleSet
from edgewise.passes.targets.as_written import keep_as_written
from edgewise.passes.targets.cpu import schedule_cpu
from edgewise.passes.targets.cpu.tiling import tiling
from edgewise.passes.targets.native.lending import lendable
from edgewise.passes.targets.native.lookups import form_gathers
from edgewise.passes.targets.native.loops import form_loops
from edgewise.passes.targets.native.maps import form_maps
from edgewise.passes.targets.native.schedule import form_kernels
from edgewise.passes.targets.native.sums import form_sums
from edgewise.passes.targets.native.workspaces import workspaces
from edgewise.passes.targets.xla.widened_bfloat16 import update_as_bits
from edgewise.passes.transforms.sharding.layouts import Layout, propagate, whole
from edgewise.passes.transforms.sharding.selection import select_per_shard


class Mesh(NamedTuple):
    sizes: Axes
    params: Sequence[Layout]
    results: Sequence[Layout | None]
    """None for one that may be sharded as it comes."""


class Convention(NamedTuple):
    """How a module will be called. By default, just as its function is."""

    donated: Collection[int] = ()
    device_kind: str | None = None
    """That of the devices which will run it, if this process does."""
    bfloat16_as_bits: bool = False
    """Whether a bfloat16 argument may be taken, and a donated one given back, as int16."""
    plain_types: bool = False
    recycles: Callable[[TensorType], bool] = lambda type: False
    """Whether a result of this type is written into a spare buffer."""
    mesh: Mesh | None = None
    standalone: bool = False
    """Whether the module checks its own sizes, for a caller without edgewise."""
    inlined: bool = False
    """Whether it becomes part of another's module, whose arithmetic is not guarded."""
    outer_devices: int = 1
    """How many devices that other module runs on."""
    offered: Mapping[int, Strides] = {}
    """The arguments that are NumPy's arrays, and could be read where they lie."""

    @property
    def is_partitioned(self) -> bool:
        return self.mesh is not None or self.outer_devices > 1


@dataclass
class Module:
    """A function, and what a caller must know to run it."""

    function: Function
    convention: Convention
    lowering: Callable[[Module, Any], Any]
    failures: Sequence[Failure] = ()
    """If there are any, the last result is the status."""
    aliases: Mapping[int, int] = field(default_factory=dict)
    """The result that takes over each donated parameter's memory."""
    spares: Mapping[int, int] = field(default_factory=dict)
    """The same for the spare buffers, which follow the arguments."""
    workspaces: Sequence[TensorType] = ()
    """Results that only keep memory warm. They follow the function's own."""
    lent: Mapping[int, Strides] = field(default_factory=dict)
    """Those of the offered arguments that are passed by address."""
    layouts: Sequence[Layout] = ()
    """On a mesh, how each result is sharded."""
    simplified: Function | None = None
    """The function when it was last in its simplest form."""

    def mlir(self, context: Any = None) -> Any:
        """Lowers it, in a new MLIR context unless one is given."""
        with stage("lowering"):
            return self.lowering(self, context)

    def text(self, locations: bool = True) -> str:
        return str(self.mlir().operation.get_asm(enable_debug_info=locations, use_local_scope=True))

    def bytecode(self) -> bytes:
        self.mlir().operation.write_bytecode(buffer := io.BytesIO())
        return buffer.getvalue()


class Pass(NamedTuple):
    name: str
    run: Callable[[Module], None]
    when: Callable[[Module], bool] = lambda module: True
    parts: Sequence[Pass] = ()


def rewrite(
    name: str, run: Callable[[Function], Function], when: Callable[[Module], bool] = bool
) -> Pass:
    """A pass from a function to a function."""

    def on_module(module: Module) -> None:
        module.function = run(module.function)

    return Pass(name, on_module, when)


def one_sweep(passes: Mapping[str, RuleSet], when: Callable[[Module], bool] = bool) -> Pass:
    """Passes that share one walk over the function. None sees what another builds."""
    joined = rewrite("+".join(passes), functools.reduce(operator.or_, passes.values()), when)
    return joined._replace(parts=list(itertools.starmap(rewrite, passes.items())))


def schedule(name: str, run: Callable[[Function, Mapping[int, Strides]], Function]) -> Pass:
    """On a mesh, each device runs the schedule on its own shard, and XLA partitions the rest."""

    def on_module(module: Module) -> None:
        function, mesh = module.function, module.convention.mesh
        if mesh is None:
            module.function = run(function, module.convention.offered)
            return
        found = propagate(function, mesh.sizes, mesh.params)
        module.layouts = [
            wanted or found[x] or whole(x)
            for x, wanted in zip(function.results, mesh.results, strict=True)
        ]
        # Memory can be handed on only between arrays that are sharded alike.
        pairs = module.aliases.items()
        module.aliases = {p: r for p, r in pairs if mesh.params[p] == module.layouts[r]}
        sharded = select_per_shard(function, mesh.sizes, found, lambda part: run(part, {}))
        module.function = canonicalize(sharded)

    return Pass(name, on_module)


def _if_usable(formed: Function, plain: Function) -> Function:
    has_kernels = formed is not plain and any(op.kind is ops.kernel for op in formed.walk())
    return formed if has_kernels and kernels.are_usable() else plain


def schedule_native(function: Function, offered: Mapping[int, Strides]) -> Function:
    """Products and what is made of windows are tiled first, so that a kernel takes each tile."""
    function = tiling(bool(offered))(tile_windows(function, spares_views=True))
    return schedule_cpu(_if_usable(form_kernels(function, offered), function))


def add_loop_kernels(module: Module) -> None:
    formed = form_loops(module.function, module.convention.offered, bool(module.aliases))
    module.function = _if_usable(formed, module.function)


def add_map_kernels(module: Module) -> None:
    """After the status, whose selects keep a donated array whole and so belong in its update."""
    offered = module.convention.offered
    formed = form_maps(form_sums(module.function), offered, module.aliases)
    module.function = _if_usable(form_gathers(formed, offered), module.function)


def lend_arguments(module: Module) -> None:
    module.lent = lendable(module.function, module.convention.offered)


def canonicalize_module(module: Module) -> None:
    """Donations are paired here, while an Adamax step still shows which array it updates."""
    module.function = module.simplified = canonicalize(module.function)
    module.aliases = pair_donations(module.function, module.convention.donated)


def simplify_module(module: Module) -> None:
    if module.function is not module.simplified:
        module.function = module.simplified = simplify(module.function)


def as_written(on_cpu: bool = False) -> Pass:
    def on_module(module: Module) -> None:
        is_whole = on_cpu and not module.convention.is_partitioned  # A shard's sums are shorter.
        module.function = keep_as_written(module.function, module.convention.inlined, is_whole)

    return Pass("keep-as-written", on_module)


def add_status(module: Module) -> None:
    module.function, module.failures = thread_status(module.function)
    if module.failures and module.convention.mesh:
        module.layouts = [*module.layouts, ((),)]  # Every device gets it, so every process raises.
    if module.failures and module.aliases:
        module.function = keep_on_failure(module.function, module.aliases)


def update_bfloat16_as_bits(module: Module) -> None:
    pairs = module.aliases if module.convention.bfloat16_as_bits else {}
    module.function = update_as_bits(module.function, pairs)


def add_workspaces(module: Module) -> None:
    function = module.function
    if found := workspaces(function, module.convention.recycles):
        own, status = ops.split(function.results, len(function.results) - bool(module.failures))
        module.function = replace(function, results=(*own, *found, *status))
        module.workspaces = [x.type for x in found]


def add_spares(module: Module) -> None:
    recycled = [
        position
        for position, type in enumerate(module.function.result_types)
        if module.convention.recycles(type) and position not in module.aliases.values()
    ]
    module.function, module.spares = add_spare_buffers(module.function, recycled)


def to_stablehlo(module: Module, context: Any) -> Any:
    from edgewise.lowering.stablehlo import lower, portable, sharding  # It loads jaxlib.

    aliases = {**module.aliases, **module.spares}
    lowered = lower(module.function, aliases, context, module.lent, kernels.load)
    if mesh := module.convention.mesh:
        sharding.annotate(lowered, mesh.sizes, mesh.params, module.layouts)
    if module.convention.standalone:
        portable.assert_sizes(lowered, module.function)
    return lowered
