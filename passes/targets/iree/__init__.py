"""Rewrites a prepared function into the part of StableHLO that IREE compiles, and gets right.

The result means the same, so the interpreter can check it.
"""

from __future__ import annotations

from edgewise.ir.core import Function
from edgewise.passes.canonicalize import simplify
from edgewise.passes.targets.iree.complex import complex_pads, complex_parts
from edgewise.passes.targets.iree.convolution import convolution
from edgewise.passes.targets.iree.fusion import copies_too_often, cut_long_fusions, hide_iotas
from edgewise.passes.targets.iree.layout import gathers, layout
from edgewise.passes.targets.iree.numerics import numerics
from edgewise.passes.targets.iree.structure import structure
from edgewise.passes.targets.iree.writes import write_safely


def adapt_to_iree(function: Function) -> Function:
    function = simplify(numerics(structure(convolution(function))))
    adapted = complex_pads(gathers(cut_long_fusions(layout(write_safely(function)))))
    return complex_parts(hide_iotas(adapted) if copies_too_often(function) else adapted)
