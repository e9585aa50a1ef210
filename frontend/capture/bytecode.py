"""What a function's bytecode may look up. It needs no source, and errs by naming too much."""

import dis
import functools
import itertools
from types import CodeType
from typing import NamedTuple

_GLOBALS = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM", "DELETE_ATTR")
_INTROSPECTION = frozenset({"getattr", "setattr", "hasattr", "vars", "__dict__"})


class Lookups(NamedTuple):
    globals: dict[str, int]
    """Each name with a line that has it: one that sets it, if there is any."""
    attributes: dict[str, int]
    imports: list[str]
    """A relative one starts with its dots."""
    inner: list[CodeType]
    any_attribute: bool
    seeds: bool
    """Whether it has `random.seed`."""


@functools.lru_cache(maxsize=4096)
def lookups(code: CodeType) -> Lookups:
    steps = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
    names: dict[str, int] = {}
    attributes, imports = {code.co_name: code.co_firstlineno}, []
    for position, step in enumerate(steps):
        line = (step.positions and step.positions.lineno) or code.co_firstlineno
        if step.opname in ("STORE_GLOBAL", "STORE_ATTR"):
            (names if step.opname in _GLOBALS else attributes)[step.argval] = line
        elif step.opname in _GLOBALS + _ATTRIBUTES:
            (names if step.opname in _GLOBALS else attributes).setdefault(step.argval, line)
        elif step.opname == "IMPORT_NAME":
            imports.append("." * steps[position - 2].argval + step.argval)
        elif step.opname == "LOAD_CONST":  # As in `attrgetter("a.b")`, or a pattern's keywords.
            for text in step.argval if isinstance(step.argval, tuple) else [step.argval]:
                for part in text.split(".") if isinstance(text, str) else ():
                    if part.isidentifier():
                        attributes.setdefault(part, line)
    named = [x.argval for x in steps if x.opname in _GLOBALS + _ATTRIBUTES]
    return Lookups(
        names,
        attributes,
        imports,
        [x for x in code.co_consts if isinstance(x, CodeType)],
        not _INTROSPECTION.isdisjoint(named),
        ("random", "seed") in itertools.pairwise(named),
    )
