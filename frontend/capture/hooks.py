"""The hooks that `rewriting` puts into a function. Outside a trace, each does nothing."""

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from edgewise.frontend.capture import text_calls, type_tests
from edgewise.frontend.capture.facts import ATOMS, NUMBERS
from edgewise.frontend.capture.flow import lists
from edgewise.frontend.capture.flow.branches import negated
from edgewise.frontend.capture.flow.hooks import FlowHooks
from edgewise.frontend.capture.flow.rows import alike, row_at
from edgewise.frontend.capture.interception import Interceptor
from edgewise.frontend.capture.kinds import Kind, kind_of
from edgewise.frontend.capture.numpy_calls import TRACED, is_traced, is_view_of, noted, with_numbers
from edgewise.frontend.capture.python_numbers import contains, sequences_equal
from edgewise.frontend.capture.refusals import as_refusal
from edgewise.frontend.capture.rewriting.values import OPERATORS
from edgewise.frontend.capture.watch import Watch, current_watch
from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array, add_in_place_operators
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.observer import listening
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.origins import library_of
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation import buffers, conversions
from edgewise.frontend.mutation.tracer import MutableTracer, made, on_host
from edgewise.ir import dims, dtypes
from edgewise.ir.context import context
from edgewise.ir.dims import Symbolic, depends_on_data
from edgewise.ir.errors import TraceError

_IN_PLACE = {f"i{name}" for name in OPERATORS.values()}
_NEED_NO_NOTE = NUMBERS - {type(None)} | {MutableTracer}
CALLS_FOR_USER = True


def _watch_for(*values: Any) -> Watch | None:
    return None if _NEED_NO_NOTE.issuperset(map(type, values)) else current_watch()


class _Subscripts:
    """Stands in for a container, which may not take traced indices or values."""

    __slots__ = ("_container", "_watch")

    def __init__(self, container: Any, watch: Watch) -> None:
        self._container, self._watch = container, watch

    def _note(self, index: Any) -> None:
        """What an array's subscript reads is for the caller to say."""
        container, watch = self._container, self._watch
        watch.printer.refuse_markers(index)
        watch.printer.refuse_markers(container)
        if issubclass(type(container), (Array, *TRACED)) or is_traced(index):
            watch.uses.opened([container, index])
        elif type(index) not in ATOMS:
            watch.uses.used(index)
        if kind_of(container) is Kind.CONTAINER:
            for scope in watch.scopes:
                scope.item(container, index)
        elif type(container) is np.flatiter and not is_traced(index):
            watch.uses.used(container.base)

    def __getitem__(self, index: Any) -> Any:
        container, index = self._container, self._without_names(index)
        with listening(False):
            self._note(index)
            if kind_of(container) is Kind.ARRAY:
                if dtypes.native(container.dtype) in dtypes.ALL and is_traced(index):
                    return on_host(container)[index]
                if not is_view_of(found := container[index], container):
                    self._watch.uses.used(container)
                return noted(found, [container])
        if type(container) is np.flatiter and is_traced(index):
            return on_host(container.base).flat[index]
        if container is np.r_ or container is np.c_:
            if is_traced(index):
                return conversions.joined(index, columns=container is np.c_)
            return made(container[index])
        if type(container) in (list, tuple) and isinstance(index, Tracer):
            return _item_of(self._watch, container, index)
        return container[self._as_data(index)]

    def _without_names(self, index: Any) -> Any:
        """A list's or a dict's item is picked now, so a size has to be a number."""
        if type(index) in ATOMS or type(index) is MutableTracer:
            return index
        with listening(False):
            is_container = kind_of(self._container) is Kind.CONTAINER
            if type(self._container) in (list, tuple) and not dims.is_usually_fixed(index):
                return index.as_number()
            return with_numbers(index) if is_container else lists.with_arrays(index)

    def _as_data(self, index: Any) -> Any:
        """So that a counter can pick another row at each call, with the same executable."""
        is_row = type(index) is int and type(self._container) is MutableTracer
        if is_row and self._watch.memory.keeps_compiling:
            with on_behalf_of("index"):
                return MutableTracer(value(index), weak=True)
        return index

    def __setitem__(self, index: Any, values: Any) -> None:
        container, index = self._container, self._without_names(index)
        array = container.base if type(container) is np.flatiter else container
        with listening(False):
            self._note(index)
            if type(values) is lists.TracedList and isinstance(array, np.ndarray | Tracer):
                values = values.as_array()
            if kind_of(array) is Kind.ARRAY and is_traced(index, values):
                buffers.demand_traced(array)
            holds_objects = isinstance(array, np.ndarray) or library_of(type(array)) == "pandas"
            if holds_objects and is_traced(values):
                raise TraceError(
                    "cannot store a traced value in a table of pandas', or in an array of objects",
                    "return it, and store it outside the compiled function",
                )
            if isinstance(array, np.ndarray):
                self._watch.uses.used([array, values])
            elif type(array) is list and isinstance(index, Tracer):
                lists.demand_traced(self._watch.conversion, [array], values)
            elif kind_of(array) is not Kind.CONTAINER or isinstance(index, slice):
                self._watch.uses.opened(values)
        container[self._as_data(index)] = values

    def __delitem__(self, index: Any) -> None:
        with listening(False):
            self._watch.uses.iterated(self._container)
        del self._container[index]


def _item_of(watch: Watch, items: Any, index: Tracer) -> Any:
    if alike(items):
        return row_at(items, index)
    kinds = {(type(x), getattr(x, "dtype", None), getattr(x, "ndim", 0)) for x in items}
    if watch.conversion.is_counted(index._value) and (len(kinds) > 1 or any(x[2] for x in kinds)):
        raise TraceError("it picks from a list of arrays, or of several types")
    return conversions.item_of(items, index)


class _Updating:
    """The left side of `a.b += c`, which hands the operator to the hook."""

    def __init__(self, old: Any) -> None:
        self._old = old


def _updating(name: str) -> Any:
    return lambda self, other: Hooks.operate(f"i{name}", self._old, other)()


add_in_place_operators(_Updating, _updating)


class _Updated:
    """Stands in for the `a` of `a.b += c` and `a[b] += c`."""

    def __init__(self, holder: Any) -> None:
        object.__setattr__(self, "holder", holder)

    def __getattribute__(self, name: str) -> Any:
        return _Updating(getattr(object.__getattribute__(self, "holder"), name))

    def __setattr__(self, name: str, new: Any) -> None:
        setattr(object.__getattribute__(self, "holder"), name, new)

    def __getitem__(self, index: Any) -> Any:
        return _Updating(object.__getattribute__(self, "holder")[index])

    def __setitem__(self, index: Any, new: Any) -> None:
        object.__getattribute__(self, "holder")[index] = new


def _note_operands(watch: Watch, name: str, a: Any, b: Any) -> None:
    kinds = kind_of(a), kind_of(b)
    if name not in ("add", "iadd", "mod"):
        watch.printer.refuse_markers(a)
        watch.printer.refuse_markers(b)
    if name in _IN_PLACE and library_of(type(a)) == "pandas" and is_traced(b):
        raise TraceError(
            "cannot write traced values into pandas' table", "write x = x + y for x += y"
        )
    if name == "in" and isinstance(b, dict):
        for scope in watch.scopes:
            scope.item(b, a)
    elif any(issubclass(type(x), (Array, *TRACED)) for x in (a, b)) and name != "in":
        watch.uses.opened([a, b])
    elif name == "iadd" and type(a) is type(b) is list:
        watch.uses.iterated(b)
        for scope in watch.scopes:
            scope.grows(a)
    elif kinds == (Kind.CONTAINER, Kind.CONTAINER) and name in ("add", "iadd", "or", "ior"):
        watch.uses.iterated([a, b], 2)
    else:  # An instance's own methods are followed when they start.
        is_text = type(a) is str
        watch.uses.used([x for x in (a, b) if is_text or kind_of(x) is not Kind.INSTANCE])


class Hooks(FlowHooks):
    @staticmethod
    def operate(name: str, a: Any, b: Any) -> Callable[[], Any]:
        if watch := current_watch() if name == "in" else _watch_for(a, b):
            with listening(False):
                _note_operands(watch, name, a, b)
            if name == "mod" and type(a) is str and any(map(_waits, _fields(b))):
                return functools.partial(watch.printer.percent, a, b)
            if name in ("eq", "ne") and (found := type_tests.is_none(a, b)) is not None:
                return lambda: found if name == "eq" else negated(found)
            if name in ("eq", "ne") and (equal := sequences_equal(a, b)):
                return equal if name == "eq" else lambda: negated(equal())
            if name == "in" and (answer := contains(b, a)):
                return answer
        if name == "in":
            return functools.partial(operator.contains, b, a)
        return functools.partial(getattr(operator, f"__{name}__"), a, b)

    @staticmethod
    def computed(x: Any) -> Any:
        return made(x) if type(x) is np.ndarray and x.base is None else x

    @staticmethod
    def container(x: Any) -> Any:
        watch = current_watch()
        return _Subscripts(x, watch) if watch and not issubclass(type(x), type) else x

    updated = _Updated

    @staticmethod
    def shown(x: Any, has_format: bool) -> Any:
        if watch := _watch_for(x):
            watch.printer.refuse_markers(has_format and x)
            watch.read(x)
        return x.as_number() if watch and type(x) is Symbolic else x

    @staticmethod
    def converted(x: Any, conversion: str) -> str:
        """For a field such as `{x!s:>8}`."""
        return text_calls.converted(current_watch(), x, conversion)

    @staticmethod
    def used(x: Any) -> Any:
        if watch := current_watch() if type(x) is MutableTracer else _watch_for(x):
            watch.printer.refuse_markers(x)
            watch.read(x)
        return x

    @staticmethod
    def retyped(x: Any) -> Any:
        """No fact shows that, so it could not be taken back."""
        if isinstance(x, np.ndarray) and (watch := current_watch()):
            watch.uses.changes(x, "sets an array's shape or type")
        return x

    @staticmethod
    def matched(x: Any) -> Any:
        """A pattern asks no hook whether a size is an int, or what a traced value is."""
        for leaf in trees.outer_leaves(x) if current_watch() else ():
            is_singleton = type(leaf) is MutableTracer and leaf._weak and leaf.dtype == bool
            if is_singleton or type(leaf) is lists.TracedList:
                raise TraceError(
                    "cannot match a traced bool, or a list that the data decides", "use if"
                )
        return Hooks.used(with_numbers(x) if context.example else x)

    @staticmethod
    def iterated(x: Any, depth: int = 1) -> Any:
        if watch := _watch_for(x):
            watch.iterated(x, depth)
        return x

    @staticmethod
    def unpacked(items: Any, depth: int) -> Iterator[Any]:
        return map(functools.partial(Hooks.iterated, depth=depth), Hooks.iterated(items))

    is_same = staticmethod(type_tests.is_same)
    having = staticmethod(type_tests.having)

    @staticmethod
    def caught() -> None:
        if current_watch() and (refusal := as_refusal(sys.exception())):
            raise refusal from None


def _waits(x: Any) -> bool:
    return isinstance(x, Tracer) or depends_on_data(x)


def _fields(given: Any) -> Any:
    return given.values() if type(given) is dict else given if type(given) is tuple else [given]


_interceptor = Interceptor(Hooks)
Hooks.call, adapted = _interceptor.prepared, _interceptor.adapted
