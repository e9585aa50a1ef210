"""Follows the user's code while it is traced, to learn what it reads and does outside the trace.

Python's profiler reports each function that starts, with or without source. In one that has hooks,
those report each use of a value. Of one that has none, all that it can reach counts as used.
"""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import itertools
import os
import sys
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any

import numpy as np

from edgewise.frontend.capture import effects, facts
from edgewise.frontend.capture.bytecode import lookups
from edgewise.frontend.capture.conversion import Conversion, Lessons
from edgewise.frontend.capture.effects import Effect
from edgewise.frontend.capture.guards import errors_raise
from edgewise.frontend.capture.kinds import Kind, kind_of
from edgewise.frontend.capture.lending import Loans
from edgewise.frontend.capture.outside import Outside
from edgewise.frontend.capture.printing import Printer, refuse_text
from edgewise.frontend.capture.recompile import has_hooks
from edgewise.frontend.capture.uses import Uses
from edgewise.frontend.capture.written import Written
from edgewise.frontend.core import trees
from edgewise.frontend.core.observer import Observer, listening, watching
from edgewise.frontend.core.origins import library_at, line_in_users_code
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import current
from edgewise.ir.core import Op, Trait
from edgewise.ir.errors import TraceError
from edgewise.ir.location import line_of

_PLUMBING = frozenset({"abc", "contextlib", "enum", "functools", "importlib", "typing"})
_DEBUGGERS = ("bdb", "pdb", "_pydevd")
_MAY_DRAW = frozenset({"random", "scipy", "pandas"})
_RETURN_TO_THEIR_FUNCTION = ("<listcomp>", "<dictcomp>", "<setcomp>")

_ours: dict[int, Any] = {}
"""The globals of our modules, by id. Most events come from those, and are dropped at once."""


class Memory:
    """What earlier traces of a function have shown, so that the next need not start again."""

    def __init__(self) -> None:
        self.buffers: set[Hashable] = set()
        self.written: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.loops = Lessons()
        self.compiles = 0

    @property
    def keeps_compiling(self) -> bool:
        """A second compile may just have found which constants change."""
        return self.compiles > 2


class _Top(Outside):
    """It hears of each use of a container, also of one that the function has made."""

    def __init__(self, arrived: Callable[[facts.Place], None], conversion: Conversion) -> None:
        super().__init__(arrived)
        self._conversion = conversion

    def add_effect(self, effect: Effect) -> None:
        self._conversion.before_effect(effect)
        super().add_effect(effect)

    def _is_closed(self, container: Any) -> bool:
        if id(container) in self._conversion.frozen:
            self._conversion.check_frozen(container)
        return super()._is_closed(container)


class Watch(Observer):
    """One attempt at a trace. Unless it is `live`, all that it reads is fixed, as in an export."""

    def __init__(
        self,
        roots: Sequence[Any],
        live: bool,
        memory: Memory,
        printed: Mapping[str, int] = {},
    ) -> None:
        self._roots, self._live, self.memory = roots, live, memory
        self._outer = outer = watching.observer
        self.written, self.printer = Written(memory.written), Printer(printed)
        self.conversion = Conversion(memory.loops, memory.buffers)
        self.outside = _Top(self.written.stand_in, self.conversion)
        self.scopes: list[Outside] = [*getattr(outer, "scopes", ()), self.outside]
        self.loans, self.uses = Loans(self.outside), Uses(self.scopes, self._read_array)
        self._arguments: list[tuple[Any, ...]] = []
        self.literals: set[Any] = set()
        self._is_formatting = False
        self.expected: CodeType | None = None
        """Of the function that a hook is about to call, and whose result it will see."""
        self._seen: set[tuple[int, CodeType]] = set()
        self._made_here: set[CodeType] = set()
        self._unseen_callers: set[FrameType] = set()
        self._importing: FrameType | None = None
        self._listens = self._has_heard = False

    def __enter__(self) -> Watch:
        self._was_listening = self._outer.listen(False)
        self._profiler: Any = sys.getprofile()
        sys.setprofile(None)
        watching.observer = self
        return self

    def start(self) -> None:
        self.outside.start_at(self._roots)
        with listening(True):
            os.fsdecode("")  # A debugger's prompt turns the profiler off, which this will show.

    def __exit__(self, *_: object) -> None:
        sys.setprofile(None)  # First what no Ctrl-C may prevent.
        watching.observer, self._listens = self._outer, False
        if self._roots and not self._has_heard:
            self.outside.cast_doubt("was called from a debugger, where it cannot be followed")
        if hasattr(self._profiler, "enable"):  # cProfile's is no function.
            self._profiler.enable()
        else:
            sys.setprofile(self._profiler)
        self._outer.listen(self._was_listening)

    def listen(self, on: bool) -> bool:
        was, self._listens = self._listens, on and bool(self._roots)
        if was != self._listens:
            sys.setprofile(self._on_event if self._listens else None)
        return was

    def _on_event(self, frame: FrameType, event: str, arg: Any) -> None:
        if id(frame.f_globals) in _ours:
            return
        self._has_heard, library = True, library_at(frame)
        if library == "edgewise":
            _ours[id(frame.f_globals)] = frame.f_globals
        elif self._importing is not None:
            if event == "return" and frame is self._importing:
                self._importing = None
        elif event == "c_call":
            self.calls_builtin(arg, frame)
        elif event == "call":
            self._enters_library(frame, library) if library else self._enters(frame)
        elif event == "return" and frame in self._unseen_callers:
            self._unseen_callers.remove(frame)
            self.uses.used(arg)

    def _enters(self, frame: FrameType) -> None:
        code, namespace = frame.f_code, frame.f_globals
        found = lookups(code)
        if (id(self.scopes[-1]), code) not in self._seen:
            self._seen.add((id(self.scopes[-1]), code))
            self._learn(code, namespace, self.scopes)
        if not has_hooks(code):
            names = None if found.any_attribute else found.attributes
            start = [*map(namespace.get, found.globals), *_imported(code, namespace)]
            if "id" in found.globals:
                self.cast_doubt("takes an id")
                self.written.refuse_ids()
            start += [namespace] * ("globals" in found.globals)
            self.uses.used([*frame.f_locals.values(), *start], names)
        elif code is self.expected and not code.co_flags & inspect.CO_GENERATOR:
            self.expected = None
        elif code.co_name not in _RETURN_TO_THEIR_FUNCTION:
            self._unseen_callers.add(frame)
        is_known = code in self._made_here or code in self.outside.codes
        if code.co_freevars not in ((), ("__class__",)) and not is_known:
            self.outside.cast_doubt(f"calls {code.co_name}, whose closure cannot be found")

    def _learn(self, code: CodeType, namespace: dict[str, Any], scopes: list[Outside]) -> None:
        found = lookups(code)
        self._made_here.update(found.inner)
        self.literals.update(x for x in code.co_consts if type(x) in (int, float))
        names, attributes = (
            {name: line_of(code.co_filename, line) for name, line in lines.items()}
            for lines in (found.globals, found.attributes)
        )
        for scope in scopes:
            scope.look_up_globals(namespace, names)
            scope.learn(attributes)
            if "random" in attributes:
                scope.reach_global_generators()
            for module in _imported(code, namespace):
                scope.reach(module)
        if found.seeds and not has_hooks(code):  # The state may well end as it began.
            self.did("seeds a global generator", can_repeat=True)

    def stands_for(self, twin: CodeType, code: CodeType) -> None:
        """A hook is about to call a function's recompiled twin."""
        self.expected = twin
        if code in self.outside.codes or code in self._made_here:
            self._made_here.add(twin)

    def _enters_library(self, frame: FrameType, library: str) -> None:
        name, caller = frame.f_code.co_name, frame.f_back
        if name == "_find_and_load":
            self._importing = frame
            if caller is not None and not library_at(caller):
                self.cast_doubt("imports a module")
        elif (library, name) == ("logging", "isEnabledFor") and effects.is_on_behalf_of_user(frame):
            self.asks(frame.f_locals["self"].isEnabledFor, frame.f_locals["level"])
        elif (library, name) == ("os", "__getitem__") and effects.is_on_behalf_of_user(frame):
            self.asks(os.getenv, os.fsdecode(frame.f_locals["key"]))
        elif library not in _PLUMBING and caller is not None:
            if not library_at(caller) or caller.f_globals.get("__name__") == effects.HOOKS:
                self.uses.used(list(frame.f_locals.values()))
            if library in _MAY_DRAW or name in ("rand", "randn"):
                for scope in self.scopes:
                    scope.reach_global_generators()

    def asks(self, question: Callable[[Any], Any], key: Any) -> None:
        for scope in self.scopes:
            scope.note(facts.Answer, question, key)

    def calls_builtin(self, fn: Any, frame: FrameType | None = None) -> None:
        if not inspect.isbuiltin(fn):
            return
        is_users = frame is None or not library_at(frame)
        if effect := effects.effect_of(fn):
            is_warning = fn.__name__.startswith("warn")
            if is_users or (not is_warning and effects.is_on_behalf_of_user(frame)):
                self.did(*effect)
        elif is_users and effects.is_unknown(fn):
            self.cast_doubt(f"calls {fn.__name__}, which is compiled code")

    def did(self, what: str, can_repeat: bool = False) -> None:
        effect = Effect(what, line_in_users_code(), can_repeat)
        for scope in reversed(self.scopes):
            scope.add_effect(effect)

    @property
    def is_traced_once(self) -> bool:
        """Whether the code that is running stands for any number of runs."""
        return any(x.is_traced_once for x in self.scopes[self.scopes.index(self.outside) + 1 :])

    def prints(self, stream: Any, text: str, flush: bool) -> None:
        """To a standard stream. An op repeats that faithfully, so no loop or branch minds it."""
        for scope in self.scopes[: self.scopes.index(self.outside) + 1]:
            scope.add_effect(Effect("prints", line_in_users_code(), can_repeat=True))
        with listening(False):
            self.printer.write(stream, text, flush=flush, is_traced_once=self.is_traced_once)

    def cast_doubt(self, what: str) -> None:
        for scope in self.scopes:
            scope.cast_doubt(what)

    def _read_array(self, array: Any) -> None:
        loan = self.loans.by_constant.get(id(array))
        if loan is None:
            self.written.refuse_stale(array)
        for scope in self.scopes:
            scope.read_array(loan.source if loan else array)

    def read(self, data: Any) -> None:
        if type(data) not in facts.ATOMS:
            with listening(False):
                is_on_device = kind_of(data) is Kind.DEVICE_ARRAY
                self._read_array(data) if is_on_device else self.uses.used(data)

    def opens(self, container: Any) -> None:
        with listening(False):
            self.uses.taken_apart(container)

    def lend(self, data: Any) -> np.ndarray | None:
        with listening(False):
            if not self._live or (constant := self.loans.lend(data)) is None:
                return None
            self.written.refuse_stale(data)
            return constant

    def will_write(self, array: Any) -> bool:
        return self._live and self.written.add(array, self.outside)

    def called(self, arguments: tuple[Any, ...], first_op: int) -> None:
        if self._live:
            self._arguments.append(arguments)
        if self._roots and errors_raise() and any(map(_can_raise, current().ops[first_op:])):
            raise TraceError(
                "NumPy is set to raise on floating-point errors, which compiled arithmetic cannot",
                'use np.errstate(all="ignore"); check_numerics=True raises on NaN and infinities',
            )

    def numbers(self) -> list[Any]:
        """Those that were given to array functions."""
        return list(filter(_is_number, trees.outer_leaves(self._arguments)))

    def iterated(self, x: Any, depth: int = 1) -> None:
        with listening(False):
            self.uses.iterated(x, depth)

    def add_scope(self, scope: Outside, frame: FrameType) -> None:
        """For a part of the function that runs in this frame."""
        self.scopes.append(scope)
        for code in () if library_at(frame) else (frame.f_code, *lookups(frame.f_code).inner):
            if code is frame.f_code or code.co_name in (*_RETURN_TO_THEIR_FUNCTION, "<genexpr>"):
                self._learn(code, frame.f_globals, [scope])

    def drop_scope(self, scope: Outside) -> None:
        self.scopes.remove(scope)
        self._seen = {key for key in self._seen if key[0] != id(scope)}

    @contextlib.contextmanager
    def traced_once(self, construct: str, *functions: Any) -> Iterator[None]:
        with listening(False):
            self.scopes.append(scope := Outside())
            scope.start_at(functions)
        try:
            yield
        finally:
            self.drop_scope(scope)
        with listening(False):
            if found := scope.all_effects(itertools.filterfalse(fills_a_cache, scope.changed())):
                scope.undo()
                raise TraceError(
                    f"a function in {construct} {found[0].what}, but is traced just once",
                    "do that outside, return what should be kept, or draw with edgewise.random",
                    found[0].location,
                )

    def formatted(self, make: Callable[[], str]) -> str:
        """Text that is about to be printed, and so may hold traced values at any depth."""
        outer, self._is_formatting = self._is_formatting, True
        try:
            return make()
        finally:
            self._is_formatting = outer

    def text(self, x: Any, field: str, caller: FrameType) -> str | None:
        if self._is_formatting or has_hooks(caller.f_code):
            return self.printer.marker(x, field)
        frame: FrameType | None = caller
        while frame is not None and not frame.f_globals.get("__name__", "").startswith(_DEBUGGERS):
            frame = frame.f_back if frame.f_code.co_name != "call_user" else None
        if frame is not None or not self._listens or library_at(caller) == "edgewise":
            return None
        raise refuse_text(x)


def current_watch() -> Watch | None:
    return watch if isinstance(watch := watching.observer, Watch) else None


def fills_a_cache(fact: facts.Fact) -> bool:
    """Whether the change only put arrays where there was nothing, as `cached_property` does."""
    is_new = isinstance(fact, facts.Absent) or (
        type(fact) is facts.Item and fact.before is facts.MISSING
    )
    return is_new and all(type(place.now()) is np.ndarray for place in fact.places())


def _imported(code: CodeType, namespace: dict[str, Any]) -> list[Any]:
    """The modules that a function imports for itself, with the packages that they are in."""
    package = namespace.get("__package__")
    paths = [x for x in lookups(code).imports if package or not x.startswith(".")]
    names = [importlib.util.resolve_name(path, package) for path in paths]
    return [sys.modules.get(x) for name in names for x in (name, name.partition(".")[0])]


def _is_number(x: Any) -> bool:
    return type(x) in _NUMBERS or (type(x) is np.ndarray and x.ndim == 0)


_NUMBERS = facts.NUMBERS - {bytes, type(None), type(...)}


def _can_raise(op: Op) -> bool:
    """Whether NumPy's loop for this could overflow, divide by zero or meet an invalid value."""
    if op.kind in (ops.div, ops.rem):
        return True
    is_exact = op.kind.traits & (Trait.MOVES | Trait.SELECTS) or op.kind in _EXACT
    return bool(op.operands) and not is_exact and any(x.dtype in dtypes.INEXACT for x in op.results)


_EXACT = {ops.select, ops.clip, ops.relu, ops.maximum, ops.minimum, ops.neg, ops.abs_, ops.sort}
_EXACT |= {ops.kth, ops.gather, ops.concat, ops.pad}
