"""Reads the HLO that XLA's GPU compiler prints."""

import json
import re
from dataclasses import dataclass
from typing import NamedTuple

import ml_dtypes
import numpy as np
from jaxlib import xla_client

DTYPES = {
    "pred": np.dtype(bool),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    **{f"{k}{n}": np.dtype(f"{c}{n // 8}") for k, c in ("si", "uu") for n in (8, 16, 32, 64)},
    **{f"f{n}": np.dtype(f"f{n // 8}") for n in (16, 32, 64)},
    **{f"c{n}": np.dtype(f"c{n // 8}") for n in (64, 128)},
}

_ARRAY = re.compile(r"(\w+)\[([\d,]*)\](?:\{([\d,]*)[^}]*\})?")
_INSTRUCTION = re.compile(r"\s*(ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)(\(.*)")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}(),]')


class Shape(NamedTuple):
    dtype: np.dtype
    dims: tuple
    major_to_minor: tuple

    @property
    def size(self):
        return int(np.prod(self.dims))

    @property
    def nbytes(self):
        return self.size * self.dtype.itemsize


@dataclass(eq=False)
class Instruction:
    name: str
    opcode: str
    shapes: list
    """One, or those of a tuple's leaves."""
    inside: str
    """What stands in its parentheses."""
    operands: list
    attrs: dict
    module: "Module"

    @property
    def shape(self):
        return self.shapes[0]

    def numbers(self, name):
        return numbers(self.attrs.get(name, ""))

    def called(self, *names):
        """The computations that these attributes name, by default all."""
        names = names or CALLING
        found = re.findall(r"%([\w.-]+)", " ".join(self.attrs.get(name, "") for name in names))
        return [self.module.computations[name] for name in found]

    def config(self, name):
        return json.loads(self.attrs["backend_config"])[name]


CALLING = (
    *("calls", "to_apply", "condition", "body"),
    *("true_computation", "false_computation", "branch_computations"),
)


class Computation(NamedTuple):
    instructions: list
    root: Instruction

    @property
    def parameters(self):
        found = [x for x in self.instructions if x.opcode == "parameter"]
        return sorted(found, key=lambda x: int(x.inside))

    def walk(self):
        for instruction in self.instructions:
            yield instruction
            for inner in instruction.called():
                yield from inner.walk()


def numbers(text):
    return tuple(map(int, re.findall(r"-?\d+", text)))


def _split(text):
    """At the commas outside all brackets and strings."""
    parts, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "{(") - (token[0] in ")}")
        if token[0] == "," and depth == 0:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()]


def _shapes(text):
    return [
        Shape(DTYPES[name], numbers(dims), numbers(layout or "")[::-1])
        for name, dims, layout in (x.groups() for x in _ARRAY.finditer(text))
    ]


class Module:
    def __init__(self, compiled):
        options = xla_client.hlo.HloPrintOptions()
        options.print_large_constants, options.print_metadata = True, False
        options.print_operand_shape = False
        self.text, self.computations = compiled.to_string(options), {}
        bodies = re.findall(r"^(ENTRY )?%(\S+) .*\{\n((?:.*\n)*?)\}", self.text, re.M)
        for is_entry, name, body in bodies:
            self.computations[name] = self._computation(body)
            if is_entry:
                self.entry = self.computations[name]

    def _computation(self, body):
        named, root = {}, None
        for line in re.sub(r"/\*.*?\*/", "", body).splitlines():
            is_root, name, shapes, opcode, rest = _INSTRUCTION.fullmatch(line).groups()
            inside, *attrs = _split(rest)
            operands = [named[x] for x in re.findall(r"%([\w.-]+)", inside)]
            attrs = dict(x.split("=", 1) for x in attrs)
            named[name] = Instruction(
                name, opcode, _shapes(shapes), inside[1:-1], operands, attrs, self
            )
            root = named[name] if is_root else root
        return Computation(list(named.values()), root)
