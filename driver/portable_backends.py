"""The backends that take the portable module, named dimensions and all."""

from __future__ import annotations

from edgewise.driver.pipeline import prepare
from edgewise.ir.core import Function
from edgewise.passes.legalize.guard_empty_axes import guard_empty_products
from edgewise.passes.legalize.plain_types import with_plain_types
from edgewise.passes.legalize.thread_status import Failure
from edgewise.passes.targets.iree import adapt_to_iree
from edgewise.runtime.executable import Executable


def build_iree(function: Function) -> tuple[Executable, list[Failure]]:
    from edgewise.lowering.stablehlo.module import lower, to_text
    from edgewise.runtime.iree import IreeExecutable

    prepared = prepare(function, "portable")
    function = adapt_to_iree(with_plain_types(prepared.function))
    results = prepared.function.result_types
    return IreeExecutable(function, lambda f: to_text(lower(f)), results), prepared.failures


def build_stablehlo(function: Function) -> tuple[Executable, list[Failure]]:
    from edgewise.lowering.stablehlo.module import lower, to_bytecode
    from edgewise.runtime.stablehlo import InterpretedModule

    prepared = prepare(function, "portable")
    function = guard_empty_products(with_plain_types(prepared.function))
    results = prepared.function.result_types
    return InterpretedModule(to_bytecode(lower(function)), function, results), prepared.failures
