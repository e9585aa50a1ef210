"""Every rule, and the one way to apply them."""

from collections.abc import Mapping, Sequence

from edgewise.frontend.stablehlo import (  # noqa: F401  (each enters its rules)
    control,
    elementwise,
    indexing,
    layout,
    library,
    products,
    reductions,
    sorting,
    windows,
)
from edgewise.frontend.stablehlo.syntax import Module
from edgewise.frontend.stablehlo.translation import RULES, Region, Rule
from edgewise.ir.core import Value


def build(module: Module, args: Sequence[Value], more: Mapping[str, Rule] = {}) -> list[Value]:
    """Builds the module's ops here, on these arguments."""
    return Region(module.main, {**RULES, **more}, {})(*args)
