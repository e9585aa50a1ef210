"""The array that array functions compute with, and what it refuses to be."""

import sys
from types import FrameType
from typing import Any, NoReturn

from edgewise.frontend.core.array import Array
from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.origins import library_at
from edgewise.frontend.core.statics import STATIC_FIELD
from edgewise.ir import builder
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.errors import TraceError
from edgewise.ir.types import TensorType

_BY_HAND = (
    "where NumPy gets it, write edgewise.asarray(x) for np.asarray(x), edgewise.asarray(table)[i] "
    "for table[i], or edgewise.zeros for np.zeros. That is done for you in Python functions whose "
    "source can be read"
)


class Tracer(Array):
    """Stands for an IR value. A *weak* one stands for a Python number, and promotes like it.

    It never changes. User code gets a `MutableTracer`, which can, as a NumPy array does.
    """

    __slots__ = ("_held", "_weak")
    __pandas_priority__ = 5000  # Above a DataFrame's, so `column + x` is left to x.

    def __init__(self, value: Value, weak: bool = False) -> None:
        self._held = value
        self._weak = weak

    @property
    def _value(self) -> Value:
        return self._held

    @property
    def _type(self) -> TensorType:  # type: ignore[override]
        return self._held.type

    def __repr__(self) -> str:
        return self._text("!r")

    def __str__(self) -> str:
        return self._text("!s")

    def __format__(self, spec: str) -> str:
        return self._text(f":{spec}" if spec else "")

    def _text(self, field: str, caller: FrameType | None = None) -> str:
        caller = caller or sys._getframe(2)
        is_live = context.builder is not None and context.builder.sees(self._held)
        if not is_live and field != "!r" and not library_at(caller):
            raise builder.escaped(self._held)
        marker = watching.observer.text(self, field, caller) if is_live else None
        return marker or f"<traced {self._type}>"

    def conj(self) -> Array:
        return super().conj() if self.dtype.kind == "c" else self

    conjugate = conj

    def __bool__(self) -> NoReturn:
        self._refuse("cannot branch on", "use where, cond or while_loop")

    def __index__(self) -> NoReturn:
        self._refuse(
            "cannot take a size, an axis or a Python index from",
            "give a size a bound: np.clip(k, 0, most), or np.arange(most)[:k]",
        )

    def __int__(self) -> NoReturn:
        self._refuse("cannot make a Python number of", f"keep it an array; {_BY_HAND}")

    __float__ = __complex__ = tolist = __int__

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        if (library := library_at(sys._getframe(1))) in ("scipy", "pandas"):
            way_out = "write it with NumPy's functions, or do it outside the compiled function"
            self._refuse(f"{library} needs a real array, and cannot take", way_out)
        self._refuse("cannot make a NumPy array of", _BY_HAND)

    def _refuse(self, action: str, way_out: str) -> NoReturn:
        raise self._refusal(action, way_out)

    def _refusal(self, action: str, way_out: str) -> TraceError:
        if context.builder is None or not context.builder.sees(self._value):
            return builder.escaped(self._value)
        sources = _arguments_behind(self._value)
        what = self._value.name or f"a traced {self._type}"
        if sources and not self._value.name:
            what += f", which depends on {', '.join(list(sources)[:3])}"
        if sources and all(value.rank == 0 for value in sources.values()):
            names = tuple(dict.fromkeys(name.partition(".")[0] for name in sources))
            way_out = f"pass static_argnames={names!r} to compile for each value, or {way_out}"
            if any("." in name for name in sources):
                way_out += f"; {STATIC_FIELD}"
        return TraceError(f"{action} {what}: its value is known only at the call", way_out)


def _arguments_behind(value: Value) -> dict[str, Value]:
    found, seen, pending = {}, {value}, [value]
    while pending:
        value = pending.pop()
        if value.name:
            found[value.name] = value
        fresh = [x for x in (value.op.operands if value.op else ()) if x not in seen]
        seen.update(fresh)
        pending.extend(fresh)
    return dict(sorted(found.items()))
