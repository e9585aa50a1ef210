"""Tells from bytecode whether a function updates with `x.at[...]`, which NumPy's arrays lack."""

import contextlib
import dis
import functools
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType, MethodType
from typing import Any

from edgewise.frontend.capture.bytecode import lookups
from edgewise.frontend.core.origins import library_of


def uses_at(roots: Sequence[Any]) -> bool:
    """Looks into the user's functions that these can reach by name."""
    found: dict[int, Any] = {}
    names = {"__call__", "__wrapped__"}
    while roots := [x for x in roots if id(x) not in found]:
        found |= {id(x): x for x in roots}
        reached = [y for x in roots if type(x) is MethodType for y in (x.__func__, x.__self__)]
        reached += (x.func for x in roots if type(x) is functools.partial)
        for fn in (x for x in roots if type(x) is FunctionType and not library_of(x)):
            for code in _with_inner(fn.__code__):
                if _reads_at(code):
                    return True
                names.update(lookups(code).attributes)
                reached += map(fn.__globals__.get, lookups(code).globals)
            for cell in fn.__closure__ or ():
                with contextlib.suppress(ValueError):  # It is empty.
                    reached.append(cell.cell_contents)
        spaces = (getattr(y, "__dict__", {}) for x in found.values() for y in (x, *type(x).__mro__))
        roots = [*reached, *(space[name] for space in spaces for name in names if name in space)]
    return False


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in lookups(code).inner:
        yield from _with_inner(inner)


def _reads_at(code: CodeType) -> bool:
    """Not so `np.add.at(...)`, which calls a method."""
    steps = dis.get_instructions(code) if "at" in code.co_names else ()
    return any(x.opname == "LOAD_ATTR" and x.argrepr == "at" for x in steps)
