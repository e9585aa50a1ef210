"""IR as text. `parser` reads it back."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from edgewise.ir.calls import has_name
from edgewise.ir.constraints import Constraint
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.literals import format_literal
from edgewise.ir.location import Location

FORMAT_VERSION = 1
IMPLIED_ATTRIBUTES = ("shape", "dtype")


def print_function(
    function: Function,
    *,
    locations: bool = True,
    literal: Callable[[np.ndarray], str] = format_literal,
) -> str:
    """A whole `.ewir` file. `literal` writes the constants."""
    return "\n".join(line for line, _ in annotated_lines(function, locations, literal)) + "\n"


def annotated_lines(
    function: Function,
    locations: bool = True,
    literal: Callable[[np.ndarray], str] = format_literal,
) -> Iterator[tuple[str, Op | None]]:
    """Each line of the text, with the op that it belongs to."""
    return _Printer(locations, literal).program(function)


def _identifier(name: str) -> str:
    return "_".join(re.findall(r"[\w.]+", name))


def _quoted(text: str) -> str:
    text = text.encode(errors="backslashreplace").decode()  # A path may hold undecodable bytes.
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


class _Printer:
    def __init__(self, locations: bool, literal: Callable[[np.ndarray], str]) -> None:
        self._locations = locations
        self._literal = literal
        self._names: dict[Value, str] = {}
        self._taken: set[str] = set()
        self._numbers = itertools.count()

    def program(self, function: Function) -> Iterator[tuple[str, Op | None]]:
        name = _identifier(function.name) or "main"
        params, results = self._params(function), _listed(function.result_types)
        yield f"ewir {FORMAT_VERSION}", None
        yield f"func @{name}({params}) -> ({results}) {{", None
        for constraint in function.constraints:
            yield "  " + self._constraint(constraint), None
        yield from self._body(function, "  ", None)
        yield "}", None

    def _body(
        self, body: Function, indent: str, owner: Op | None, implied: Location | None = None
    ) -> Iterator[tuple[str, Op | None]]:
        for op in body.ops:
            yield indent + self._op(op) + self._location(op.location, implied), op
            for name, region in op.regions.items():
                yield f"{indent}  {name}({self._params(region)}) {{", op
                yield from self._body(
                    region, indent + "    ", op, op.location if has_name(op) else implied
                )
                yield f"{indent}  }}", op
        yield f"{indent}return {self._uses(body.results)}".rstrip(), owner

    def _op(self, op: Op) -> str:
        shown = [
            f"{name} = {self._attribute(op.attrs[name])}"
            for name in op.kind.attribute_names
            if name not in (*IMPLIED_ATTRIBUTES, *op.kind.region_names)
            and not (name in op.kind.defaults and op.attrs[name] == op.kind.defaults[name])
        ]
        parts = [
            op.results and _listed(map(self._define, op.results)) + " =",
            op.kind.name,
            self._uses(op.operands),
            shown and f"{{{_listed(shown)}}}",
            op.results and ": " + _listed(x.type for x in op.results),
        ]
        return " ".join(str(part) for part in parts if part)

    def _attribute(self, value: Any) -> str:
        if isinstance(value, np.ndarray):
            return self._literal(value)
        if isinstance(value, tuple):
            return f"[{_listed(map(self._attribute, value))}]"
        if isinstance(value, bool):
            return str(value).lower()
        return _quoted(value) if isinstance(value, str) else str(value)

    def _constraint(self, c: Constraint) -> str:
        details = _listed([_quoted(c.message), _quoted(c.hint), *c.sizes])
        return f"require {c} else {c.error}({details}){self._location(c.location)}"

    def _location(self, location: Location | None, implied: Location | None = None) -> str:
        # A location with a column is a place in IR text, which printing makes untrue.
        if not self._locations or location is None or location == implied or location.column:
            return ""
        return f"  loc({_quoted(location.without_folder().file)}:{location.line})"

    def _params(self, function: Function) -> str:
        return _listed(f"{self._define(x)}: {x.type}" for x in function.params)

    def _define(self, value: Value) -> str:
        name = _identifier(value.name)
        if not name or name.isdigit() or name in self._taken:
            name = str(next(self._numbers))
        self._taken.add(name)
        self._names[value] = f"%{name}"
        return f"%{name}"

    def _uses(self, values: Iterable[Value]) -> str:
        return _listed(self._names[value] for value in values)
