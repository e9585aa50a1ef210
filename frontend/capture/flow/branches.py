"""A branch on a traced value. Each side runs in turn, and what they change comes from a `cond`."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterator
from typing import Any

from edgewise.frontend.capture.facts import MISSING, Place
from edgewise.frontend.capture.flow import aliases, lists
from edgewise.frontend.capture.flow.aliases import Aliases
from edgewise.frontend.capture.flow.changes import Key, Recording, form_of, is_needed
from edgewise.frontend.capture.flow.forms import Outcome
from edgewise.frontend.capture.flow.joins import Join
from edgewise.frontend.capture.flow.raising import Failure, as_failure
from edgewise.frontend.capture.flow.variables import RESULT, Variable, Variables
from edgewise.frontend.capture.rewriting.liveness import Site
from edgewise.frontend.capture.watch import Watch
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.origins import library_at
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.foreign import ForeignTracer
from edgewise.frontend.mutation.memory import InMemory, change
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir import builder, dims, dtypes, ops
from edgewise.ir.builder import Builder
from edgewise.ir.constraints import require_equal
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import ShapeError, TraceError
from edgewise.ir.location import Location, line_of, user_location
from edgewise.ir.ops.control import PREDICATE, siblings
from edgewise.ir.parser import MAX_NESTING


def truth(x: Any) -> bool | MutableTracer:
    """`bool(x)`, which is traced if x is."""
    if type(x) is lists.TracedList:
        x = x.length
    if type(x) is Symbolic and dims.depends_on_data(x):
        x = x.as_number()
    if not issubclass(type(x), Tracer) or isinstance(x, ForeignTracer) or context.builder is None:
        return bool(x)
    with on_behalf_of("bool"):
        unsure = x._unsure if isinstance(x, InMemory) and x._unsure and x._unsure.is_none else None
        v = value(Tracer(x._held) if unsure else x, dtypes.bool_)
        require_equal(v.type.size, 1, lambda: _ambiguous(x))
        v = ops.reshaped(v, ())
        return MutableTracer(v & unsure.is_set if unsure else v, weak=True)


def negated(x: Any) -> Any:
    """`not x`."""
    if type(found := truth(x)) is bool:
        return not found
    with on_behalf_of("not"):
        return MutableTracer(~found._value, weak=True)  # type: ignore[union-attr]


def _ambiguous(x: Tracer) -> ShapeError:
    return ShapeError(f"{x._type} is not one truth value", "use any or all, or np.where")


def inline_region() -> Builder:
    """One whose code may write into the arrays around it, since that is recorded."""
    parent = builder.current()
    if parent.depth >= MAX_NESTING:
        raise TraceError(
            f"loops and traced branches are nested over {MAX_NESTING} deep",
            "both sides of a branch are traced, so write a recursion as a loop",
        )
    region = Builder(parent)
    region.home = parent.home
    return region


def line_at(variables: Variables, line: int) -> Location:
    frame = variables.frame
    return (library_at(frame) and user_location()) or line_of(frame.f_code.co_filename, line)


class _Side:
    def __init__(self, watch: Watch, variables: Variables, site: Site, number: int) -> None:
        self.region = inline_region().__enter__()
        self.recording = Recording(watch, variables, site, "under a traced condition")
        self.failure: Failure | None = None
        self.needed: set[str] = set()
        self.has_left = True
        self._lines, self._line = dict(site.last_lines[number]), line_at(variables, site.line)

    def outcome(self, place: Place) -> Outcome:
        line = self._lines.get(place.key) if isinstance(place, Variable) else None
        return Outcome(place.now(), line_at(place.holder, line) if line else self._line)

    def needs(self, place: Place) -> bool:
        return not self.failure and is_needed(place, self.needed)

    @contextlib.contextmanager
    def resumed(self) -> Iterator[None]:
        with self.region:
            self.recording.redo()
            yield
            self.recording.undo()


class Branch:
    """A context manager, to be entered once for each side."""

    takes_first = takes_second = is_traced = True

    def __init__(
        self, watch: Watch, variables: Variables, site: Site, test: Tracer, is_guard: bool = False
    ) -> None:
        """The first side of a guard is the one on which no jump was made."""
        self._watch, self._variables, self._site = watch, variables, site
        self._test, self._is_guard = test._value, is_guard
        self._sides: list[_Side] = []
        self._is_decided, self._depth = False, watch.conversion.depth

    def __enter__(self) -> None:
        variables, is_second = self._variables, bool(self._sides)
        if self._is_guard:
            variables.has_left = is_second
        with on_behalf_of("if"):
            side = (
                None if self._is_decided else _Side(self._watch, variables, self._site, is_second)
            )
        if side:
            self._sides.append(side)
            variables.constructs.append(self)
        jumps = variables.pending_jumps()
        if self._is_guard and (not is_second or len(jumps) == 1):
            variables.own |= dict.fromkeys(jumps, is_second)
        if self._is_guard and not is_second:  # No write on this side can reach what was returned.
            variables.own[RESULT] = MISSING

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        if self._is_decided:
            return False
        self._variables.constructs.pop()
        side = self._sides[-1]
        with on_behalf_of("if"):
            try:
                side.recording.stop()
                is_whole = self._watch.conversion.depth <= self._depth
                failure = as_failure(self._watch, error) if error and is_whole else None
                if error and not failure:
                    return False
                self._end(side, failure)
            finally:
                side.region.__exit__()
            if len(self._sides) == 2:
                self._join()
            elif side.failure:
                self._rule_out(side.region, side.failure)
        return True

    def _end(self, side: _Side, failure: Failure | None) -> None:
        variables, recording = self._variables, side.recording
        recording.finish()
        aliases.demand_traced(self._watch.conversion, recording.host_arrays)
        lists.demand_traced(self._watch.conversion, (x for x, _ in recording.appended.values()))
        side.failure, side.needed = failure, variables.needed(self._site)
        side.has_left, variables.has_left = variables.has_left or bool(failure), False
        if failure:
            failure.check(ops.splat(False, PREDICATE))
        recording.undo()

    def _rule_out(self, region: Builder, failure: Failure) -> None:
        """Whatever runs after a check runs on the other side, which so needs no region."""
        self._is_decided = True
        only_raises = len(region.ops) == 2  # The check, and its False.
        if only_raises and all(map(builder.current().sees, failure.details)):
            failure.check(~self._test)
        else:
            self._build([region, Builder(builder.current())], [[], []])

    def _build(self, builders: list[Builder], results: list[list[Value]]) -> tuple[Value, ...]:
        (first, second), captured = siblings(builders, results)
        if not (first.results or first.has_effect or second.has_effect):
            return ()
        self._watch.conversion.nested_ops += len(first.ops) + len(second.ops)
        return ops.cond.many(self._test, *captured, if_true=first, if_false=second)

    def _join(self) -> None:
        sides = self._sides
        places = sides[1].recording.places | sides[0].recording.places
        outcomes: list[dict[Key, Outcome]] = []
        for side in sides:
            with side.resumed():
                needed = {key: x for key, x in places.items() if side.needs(x)}
                outcomes.append({key: side.outcome(x) for key, x in needed.items()})
        given = {key: [x[key] for x in outcomes if key in x] for key in places}
        forms = {key: form_of(places[key], xs) for key, xs in given.items() if xs}
        join, shared, packed = Join(places, forms), Aliases(), []
        for side, found in zip(sides, outcomes, strict=True):
            leaves = join.leaves(found)
            aliases.demand_traced(self._watch.conversion, (x.host for x in leaves.values()))
            shared.add(leaves, side.recording.journal.is_older)
            if not all(forms[key].is_exact(x) for key, x in found.items()):
                self._watch.conversion.note_inexact([self._test], "a number changes its type")
            with side.region:
                packed.append(join.packed(found))
        scopes = [side.recording.scope for side in sides]
        are_shared = any(
            aliases.are_shared([x.tree for x in xs.values()], scopes) for xs in outcomes
        )
        nested, arrays = join.unpacked(iter(self._build([x.region for x in sides], packed)))
        join.write(nested)
        for key in (key for key, form in forms.items() if are_shared and form.whole is None):
            versions = [*(x.tree for x in given[key]), nested[key]]
            aliases.freeze(self._watch.conversion, versions, forms[key])
        shared.link(arrays)
        for x, doubt in (pair for side in sides for pair in side.recording.doubted.values()):
            change(x, x._held, doubt)
        self._variables.has_left = all(x.has_left for x in sides)


class _Decided:
    """Stands in for a `Branch` whose test Python has decided."""

    def __init__(self, is_first: bool, is_second: bool) -> None:
        self.takes_first, self.takes_second = is_first, is_second

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


FIRST, SECOND = _Decided(True, False), _Decided(False, True)


def guard(watch: Any, variables: Variables, site: Any) -> Branch | _Decided:
    """For statements that run only if no jump has been made."""
    if variables.has_left or not (jumps := variables.pending_jumps()):
        return SECOND if variables.has_left else FIRST
    with on_behalf_of("if"):
        has_jumped = functools.reduce(operator.or_, (value(variables.own[x]) for x in jumps))
        return Branch(watch, variables, Site(*site), Tracer(~has_jumped), is_guard=True)
