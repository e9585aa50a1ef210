"""Writes ops.md from the ops' records. Run it after adding or changing an op."""

import inspect
from pathlib import Path

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.core import OPS
from edgewise.ir.errors import DTypeError
from edgewise.ir.printer import IMPLIED_ATTRIBUTES
from edgewise.ir.types import TensorType

HEAD = """\
# The ops of the IR

<!-- Written by docs/generate_ops.py from the records in ir/ops/. Edit those. -->

[The IR](ir.md) describes the text around an op. Nothing here broadcasts or promotes. An attribute
with a value may be left out, and `shape` and `dtype` are read off the last result's type. An op
marked "no" under Derivative passes no gradient.
"""
KINDS = {
    "bool": dtypes.BOOL,
    "integer": dtypes.INTEGER,
    "float": dtypes.FLOAT,
    "complex": dtypes.COMPLEX,
}


def accepted_types(kind):
    """Asks the type rule."""

    def accepts(dtype):
        try:
            return kind.infer([TensorType((), dtype)] * kind.arity, {})
        except DTypeError:
            return False

    accepted = set(filter(accepts, dtypes.ALL))
    words = [name for name, members in KINDS.items() if members <= accepted]
    rest = accepted.difference(*(KINDS[name] for name in words))
    return ", ".join([*words, *sorted(dtypes.SHORT_NAMES[dtype] for dtype in rest)])


def derivative(kind):
    if kind in (ops.cond, ops.scan):
        return "through its regions"
    if kind is ops.while_:
        return "through its regions, given a `limit`"
    if kind is ops.reduce:
        return "a `GradientError`"
    return "yes" if kind.derivative_rule or kind.expansion_rule else "no"


def spelled(value):
    if isinstance(value, bool | np.dtype):
        return str(value).lower()
    return {tuple: list, str: '"{}"'.format}.get(type(value), str)(value)


def form(kind):
    parameters = inspect.signature(kind.type_rule).parameters.values()
    operands = [
        f"%{p.name}" + "..." * (p.kind is p.VAR_POSITIONAL)
        for p in parameters
        if p.kind is not p.KEYWORD_ONLY
    ]
    attributes = [
        f"{name} = {spelled(kind.defaults[name])}" if name in kind.defaults else name
        for name in kind.attribute_names
        if name not in (*IMPLIED_ATTRIBUTES, *kind.region_names)
    ]
    regions = [
        f"[{name}(...) {{...}}]" if name in kind.defaults else f"{name}(...) {{...}}"
        for name in kind.region_names
    ]
    parts = [kind.name, ", ".join(operands), attributes and f"{{{', '.join(attributes)}}}"]
    return " ".join(filter(None, [*parts, *regions]))


def row(*cells):
    return "| " + " | ".join(" ".join(str(x).split()).replace("|", r"\|") for x in cells) + " |"


def render():
    uniform = [kind for kind in OPS.values() if is_uniform(kind)]
    lines = [
        HEAD,
        "## Elementwise ops\n",
        "All operands have one type. Half precision is computed in float32 and rounded.\n",
        row("Op", "Operands", "Types", "Result", "Derivative"),
        row(*["---"] * 5),
        *(row(f"`{k.name}`", k.arity, accepted_types(k), k.doc, derivative(k)) for k in uniform),
    ]
    others = [kind for kind in OPS.values() if kind not in uniform]
    for module in sorted({kind.type_rule.__module__ for kind in others}):
        topic = module.rpartition(".")[2].replace("elementwise", "choice and conversion")
        lines += [f"\n## {topic.capitalize()}\n", row("Op", "Result", "Derivative")]
        lines.append(row(*["---"] * 3))
        lines += [
            row(f"`{form(kind)}`", kind.doc, derivative(kind))
            for kind in others
            if kind.type_rule.__module__ == module
        ]
    return "\n".join(lines) + "\n"


def is_uniform(kind):
    """Whether `elementwise()` made the record."""
    return kind.type_rule.__qualname__.startswith("elementwise.")


if __name__ == "__main__":
    Path(__file__).with_name("ops.md").write_text(render(), encoding="utf-8")
