"""What the rewritten branches and loops call. Outside a trace, they act as Python's own."""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from edgewise.frontend.capture.flow import lists, steps
from edgewise.frontend.capture.flow.branches import FIRST, SECOND, Branch, guard, negated, truth
from edgewise.frontend.capture.flow.comprehensions import Comprehension, handed
from edgewise.frontend.capture.flow.loops import WHILE, Loop, PlainLoop
from edgewise.frontend.capture.flow.variables import BREAK, RESULT, RETURN, VALUE, Variables
from edgewise.frontend.capture.rewriting.liveness import Site
from edgewise.frontend.capture.watch import Watch, current_watch
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir.errors import TraceError

CALLS_FOR_USER = True
"""A named size answers a chained comparison as it would answer the user."""


def _watch() -> Watch:
    watch = current_watch()
    assert watch is not None, "there are traced values only in a trace"
    return watch


class Activation(Variables):
    def open_branch(self, test: Any, site: Any) -> Any:
        if type(found := test if type(test) is bool else truth(test)) is bool:
            return FIRST if found else SECOND
        return Branch(_watch(), self, Site(*site), found)  # type: ignore[arg-type]

    def open_guard(self, site: Any) -> Any:
        return guard(current_watch(), self, site)

    def open_loop(self, site: Any, iterable: Any = WHILE) -> PlainLoop:
        watch = current_watch()
        return Loop(watch, self, Site(*site), iterable) if watch else PlainLoop(self, iterable)

    def jumps_by(self, flag: str, skips_clause: bool, *result: Any) -> bool:
        """Whether Python may make the jump. Otherwise the statements on its way are skipped."""
        if result:
            self.own[RESULT] = result[0]
        for construct in reversed(self.constructs):
            if construct.is_traced:
                if skips_clause:
                    raise TraceError(
                        f"a traced condition decides this {flag[1:]}, and it leaves a try",
                        "set a variable, and jump after the try statement",
                    )
                self.own[flag] = self.has_left = True
                return False
            if flag != RETURN:
                construct.has_broken = flag == BREAK
                break
        return True


class _Open:
    """An expression that is a traced branch. Its value is one more variable."""

    def __init__(self, test: Any, site: Any) -> None:
        frame = sys._getframe(1)
        while frame.f_globals is globals():
            frame = frame.f_back  # type: ignore[assignment]
        self.key, self._variables = (id(frame), site), Variables(frame)
        _watch().conversion.expressions.append(self)
        self._branch = Branch(_watch(), self._variables, Site(*site[0]), test)
        self._branch.__enter__()

    def end_first(self, x: Any) -> None:
        self._end(x)
        self._branch.__enter__()

    def end_second(self, x: Any) -> Any:
        _watch().conversion.expressions.pop()
        self._end(x)
        return self._variables.own[VALUE]

    def _end(self, x: Any) -> None:
        self._variables.own[VALUE] = x
        self._branch.__exit__(None, None, None)


def _open_at(site: Any) -> _Open | None:
    watch = current_watch()
    last = watch.conversion.expressions[-1] if watch and watch.conversion.expressions else None
    return last if last and last.key == (id(sys._getframe(2)), site) else None


def _refuse_probing_names(frame: FrameType) -> None:
    """`try: x` tells whether x is bound, and would not even read a traced value."""
    if not {"NameError", "UnboundLocalError"}.isdisjoint(frame.f_code.co_names):
        for x in frame.f_locals.values():
            if type(x) is MutableTracer and x._unsure and not x._unsure.is_none:
                message = f"only the data can tell whether {x._unsure.name} has a value"
                raise TraceError(message, "give it one on every path")


class FlowHooks:
    call: Callable[..., Any]
    operate: Callable[..., Any]

    truth = staticmethod(truth)
    negated = staticmethod(negated)

    @staticmethod
    def activation() -> Activation:
        return Activation(sys._getframe(1))

    @staticmethod
    def chooses(test: Any, site: Any) -> bool:
        if type(found := truth(test)) is bool:
            return found
        return bool(_Open(found, site))

    @staticmethod
    def chosen(x: Any, site: Any) -> tuple[Any] | None:
        branch = _open_at(site)
        return branch.end_first(x) if branch else (x,)  # type: ignore[func-returns-value]

    @staticmethod
    def otherwise(x: Any, site: Any) -> tuple[Any]:
        branch = _open_at(site)
        return (branch.end_second(x) if branch else x,)

    @staticmethod
    def short_circuit(x: Any, site: Any, is_and: bool) -> tuple[Any] | None:
        stops = x != is_and if type(x) is bool else negated(x) if is_and else truth(x)
        if type(stops) is bool:
            return (x,) if stops else None
        _Open(stops, site).end_first(x)
        return None

    @classmethod
    def compares(cls, name: str, a: Any, b: Any, site: Any) -> tuple[Any] | None:
        found = cls.short_circuit(cls.operate(name, a, b)(), site, True)
        handed.operand = [] if found else [b]
        return found

    @staticmethod
    def compared() -> Any:
        return handed.operand.pop()

    @classmethod
    def sequence(cls, fn: Any, /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
        found = current_watch() and steps.called(fn, args, kwargs)
        return (lambda: found) if found else cls.call(fn, *map(steps.plain, args), **kwargs)

    @staticmethod
    def listed(x: Any) -> Any:
        watch = current_watch()
        return lists.made(watch.conversion, x) if watch and type(x) is list else x

    @staticmethod
    def each(iterable: Any, site: Any, depth: int) -> Comprehension:
        handed.loop = weakref.ref(
            loop := Comprehension(sys._getframe(1), Site(*site), iterable, depth)
        )
        return loop

    @staticmethod
    def gathered(marks: list[Any]) -> Any:
        return handed.items.pop()

    @classmethod
    def folded(cls, fn: Any, marks: Iterator[Any]) -> Callable[[], Any]:
        return cls.call(fn, handed.loop().folded(fn, marks))

    @staticmethod
    @contextlib.contextmanager
    def trying() -> Iterator[None]:
        if (watch := current_watch()) is None:
            yield
            return
        conversion, depth = watch.conversion, watch.conversion.depth
        _refuse_probing_names(sys._getframe(2))
        if conversion.choices:
            raise TraceError("it holds a try or a with, which may catch an error")
        conversion.tries += 1
        try:
            yield
        except Exception as error:
            if not isinstance(error, TraceError):
                conversion.require_depth(depth, error)
            raise
        finally:
            conversion.tries -= 1
