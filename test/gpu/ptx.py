"""Finds the instructions in PTX that would break docs/semantics.md.

A kernel may hold an approximate or a fused instruction only if one of its HLO's elementary
functions compiles to that same instruction by itself.
"""

import functools
import re

from gpu import elementwise, hlo

from edgewise.ir.mlir import new_context
from edgewise.runtime.gpu_compiler import compile_listing

_ON_FLOATS = re.compile(
    r"^\s*(?:\{\s*)?(?:@\S+\s+)?([a-z\d]+(?:\.\w+)*\.b?f(?:16|32|64)\w*)\s", re.M
)
_FUNCTIONS = {
    **{name: name.replace("-", "_") for name in elementwise.INEXACT if name != "rsqrt"},
    **{"power": "power", "remainder": "remainder"},
}


def _fault(instruction):
    name, *modifiers = instruction.split(".")
    if {"approx", "full"} & set(modifiers):
        return "is approximate"
    if name in ("fma", "mad"):
        return "rounds a product and a sum once"
    if name in ("add", "sub", "mul") and not {"rn", "rz", "rm", "rp"} & set(modifiers):
        return "may be contracted"
    if name in ("atom", "red"):
        return "combines floats in any order"
    return None


def _suspects(text):
    return {x for x in _ON_FLOATS.findall(text) if _fault(x)}


@functools.cache
def _alone(opcode, dtype, card):
    from jaxlib.mlir import ir

    name = next(name for name, known in hlo.DTYPES.items() if known == dtype)
    type = f"tensor<1024x{name}>"
    is_binary = opcode in ("power", "remainder", "atan2")
    found = set()
    for operands in ("%a, %b", "%a, %one", "%one, %a") if is_binary else ("%a",):
        text = f"""func.func @main(%a: {type}, %b: {type}) -> {type} {{
            %one = stablehlo.constant dense<1.0> : {type}
            %y = "stablehlo.{_FUNCTIONS[opcode]}"({operands})
                : ({", ".join([type] * operands.count("%"))}) -> {type}
            return %y : {type} }}"""
        found |= _suspects(compile_listing(ir.Module.parse(text, new_context()), card).ptx)
    return found


def _allowed(instructions, card):
    found = set()
    for x in instructions:
        if x.opcode == "dot":  # Inside a product of matrices, the order is free.
            found |= {"fma.rn.f32", "fma.rn.f64"}
        elif x.opcode in _FUNCTIONS and elementwise.is_float(x.shape.dtype):
            found |= _alone(x.opcode, x.shape.dtype, card)
    return found


def faults(text, module, card):
    """A line for each instruction that nothing excuses."""
    launchers = {re.sub(r"\W", "_", x.name): x for x in module.entry.walk()}
    for name, body in re.findall(r"\.entry (\w+)\((.*?)^\}", text, re.M | re.S):
        launcher = launchers.get(name) or launchers[re.sub(r"(__\d+|_\d+)$", "", name)]
        inside = [x for computation in launcher.called() for x in computation.walk()]
        for instruction in sorted(_suspects(body) - _allowed(inside, card)):
            yield f"{instruction} in {name} {_fault(instruction)}"
