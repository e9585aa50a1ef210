"""Runs a `for` or a `while` as Python would, until it has to be rolled, or is worth it.

An iteration that Python runs shows how large the body is, and whether it has an effect. If it
leaves each variable with the type that it found, it is taken back, and rolled with the rest.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

from edgewise.frontend.capture.conversion import Choice
from edgewise.frontend.capture.flow import aliases
from edgewise.frontend.capture.flow.branches import line_at, truth
from edgewise.frontend.capture.flow.changes import Key, Recording, name_of
from edgewise.frontend.capture.flow.forms import Disagreement, Form, Outcome
from edgewise.frontend.capture.flow.rolling import Rolling
from edgewise.frontend.capture.flow.steps import as_number, is_finite, length_of, plain, steps_of
from edgewise.frontend.capture.flow.variables import BREAK, CONTINUE, DONE, Variable, Variables
from edgewise.frontend.capture.rewriting.liveness import Site
from edgewise.frontend.capture.watch import Watch
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.observer import listening
from edgewise.frontend.core.operands import is_embedded, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation import buffers
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir import builder, ops
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import DTypeError, NumericsError, TraceError
from edgewise.ir.location import warn_at

WHILE: Any = object()

_WORTH_ROLLING = [(9, 256), (3, 4096)]
"""So many iterations, and so many ops in all. Backends fuse a shorter loop better unrolled."""
_SHORT = 2000
"""So many ops are unrolled sooner than to give up any of the ways of Python's numbers."""
_VERY_LONG = 200, 5000
_HOPELESS = 100_000
"""So many ops would not compile, so they are not unrolled to see if that avoids a refusal."""
_MOST_PEELED, _REHEARSED = 3, 256
_TYPICAL = 16
"""Taken for the count of a loop that has none."""


def negated(x: Any) -> Any:
    """`not x`."""
    if type(found := truth(x)) is bool:
        return not found
    with on_behalf_of("not"):
        return MutableTracer(~found._value, weak=True)  # type: ignore[union-attr]


class PlainLoop:
    """Outside a trace. For a `while`, the items say whether it is the turn of the test."""

    is_traced = False
    has_broken: Any = False

    def __init__(self, variables: Variables, iterable: Any) -> None:
        self._variables, self._iterable = variables, iterable

    def __enter__(self) -> PlainLoop:
        self._variables.constructs.append(self)
        return self

    def __exit__(self, *_: Any) -> None:
        variables = self._variables
        variables.constructs.pop()
        self._iterable = None  # A generator that is left early ends when nothing refers to it.
        if variables.own[BREAK] is not False:
            self.has_broken = variables.own[BREAK]
        variables.has_left &= variables.own[BREAK] is False and variables.own[DONE] is False
        variables.own[BREAK] = variables.own[DONE] = False

    def __iter__(self) -> Iterator[Any]:
        if self._iterable is not WHILE:
            return iter(plain(self._iterable))
        return itertools.takewhile(
            lambda _: not self._variables.own[DONE], itertools.cycle([True, False])
        )

    def stay_in_python(self) -> None:
        pass

    def take_test(self, test: Any) -> None:
        self._variables.own[DONE] = negated(test)


class Loop(PlainLoop):
    def __init__(self, watch: Watch, variables: Variables, site: Site, iterable: Any) -> None:
        super().__init__(variables, iterable)
        self._watch, self._site, self._conversion = watch, site, watch.conversion
        self._steps = None if iterable is WHILE else steps_of(iterable)
        self._done = self._work = self._peeled = 0
        self._obstacle = ""
        if not self._steps and iterable is not WHILE:
            self._obstacle = "it runs over neither a range, an array nor a list of numbers"
        sources = self._steps.sources if self._steps else ()
        self._lengths = [(x, length_of(x)) for x in sources if not hasattr(x, "shape")]
        self._probe: Recording | None = None
        self._rolling: Rolling | None = None
        self._choice: Choice | None = None
        if self._conversion.tries:
            self._obstacle = "it is in a try or a with, which may catch an error"

    @cached_property
    def _place(self) -> Hashable:
        return buffers.place_at(self._variables.frame)

    @property
    def is_traced(self) -> bool:  # type: ignore[override]
        return self._rolling is not None

    def __exit__(self, *_: Any) -> None:
        if self._probe:
            self._probe.stop()
        if self._rolling:
            self._rolling.abandon()
        super().__exit__()

    def stay_in_python(self) -> None:
        self._obstacle = "its items are taken one by one"

    def _size(self) -> int:
        return len(builder.current().ops) + self._conversion.nested_ops

    def __iter__(self) -> Iterator[Any]:
        steps, variables, is_while = self._steps, self._variables, self._iterable is WHILE
        if is_while:
            yield True
        has_to = self._has_to_roll()
        if has_to or self._has_named_count():
            if not has_to or self._place in self._conversion.lessons.peeled:
                yield from self._sure_iteration(is_checked=has_to)
            if not self._has_ended():
                self._choose(has_to)
                yield from self._roll(self._start_rolling())
            return
        self._watch.iterated(iterable := plain(self._iterable))
        items = itertools.repeat(False) if is_while else iter(iterable)
        is_promising = not self._obstacle and self._reads_traced()
        while not self._has_ended() and (item := next(items, WHILE)) is not WHILE:
            if is_promising and not self._probe:
                self._start_probe()
            before = self._size()
            yield from self._iteration(item)
            self._done += 1
            size = self._size() - before
            if size or self._probe or variables.own[DONE] is not False:
                self._work += size
                is_promising = self._is_worth_rolling(size)
                if not self._has_ended() and (rolling := self._decide(size, is_promising)):
                    yield from self._roll(rolling)
                    return

    def _iteration(self, item: Any) -> Iterator[Any]:
        variables = self._variables
        yield item
        self.has_broken = False  # An exception may have cancelled a break.
        if variables.own[CONTINUE] is not False:
            variables.own[CONTINUE] = variables.has_left = False
        if self._iterable is WHILE:
            yield True

    def _has_named_count(self) -> bool:
        """Whether to roll a loop over a dynamic axis. The trace then holds if it takes a step."""
        count = self._steps.count if self._steps else None
        return type(count) is Symbolic and self._may_roll() and count >= 1

    def _sure_iteration(self, is_checked: bool) -> Iterator[Any]:
        """A first step apart from the others, as it may change a type."""
        steps, own = self._steps, self._variables.own
        with on_behalf_of("loop"):
            if is_checked:
                runs = as_number(steps.count) > 0 if steps else ~value(own[DONE])  # type: ignore[arg-type]
                reason = self._conversion.lessons.peeled[self._place]
                message, hint = f"this loop takes no step, and {reason}", "start with that type"
                ops.check.many(runs, error="TraceError", message=message, hint=hint)
            own[DONE], item = False, steps.item(as_number(0)) if steps else False
        yield from self._iteration(item)
        self._done = 1

    def _has_ended(self) -> bool:
        return self._variables.has_left or self._variables.own[DONE] is True

    def _reads_traced(self) -> bool:
        steps = self._steps
        if steps and isinstance(steps.count, int) and steps.count < _WORTH_ROLLING[-1][0]:
            return False
        found = [
            *self._variables.values_of(self._site.mentioned),
            *(steps.sources if steps else ()),
        ]
        return any(issubclass(type(x), Tracer) for x in found)

    def _has_to_roll(self) -> bool:
        if self._steps and self._steps.is_unknown:
            return True
        if self._has_ended() or not self._variables.pending_jumps() or is_finite(self._iterable):
            return False
        if self._iterable is WHILE or self._steps:
            return True
        raise TraceError(
            "a traced condition ends this loop, which runs over an iterator",
            "run over a range, an array or a list",
            line_at(self._variables, self._site.line),
        )

    @property
    def _left(self) -> int | None:
        count = self._steps.count if self._steps else None
        return count - self._done if isinstance(count, int) else None

    def _is_worth_rolling(self, size: int) -> bool:
        if self._obstacle or not size:
            return False
        count, work = (
            (self._done, self._work)
            if self._left is None
            else (self._left + 1, (self._left + 1) * size)
        )
        return any(count >= n and work >= ops for n, ops in _WORTH_ROLLING)

    def _may_roll(self) -> bool:
        """If it turns out that it cannot be, the trace has to start again."""
        conversion, outside = self._conversion, self._watch.outside
        self._obstacle = self._obstacle or conversion.lessons.unrolled.get(self._place, "")
        if self._obstacle:
            return False
        if any(not steps_of(x) or length_of(x) != count for x, count in self._lengths):
            self._obstacle = "it changes the list that it runs over"
        elif (self._steps is None or self._steps.count is None) and conversion.needs_gradients:
            self._obstacle = "a loop without a bound has no gradient"
        else:
            with listening(False):
                final = [x for x in outside.all_effects(outside.changed()) if not x.can_repeat]
            self._obstacle = f"the function {final[0].what}" if final else ""
        return not self._obstacle

    def _start_probe(self) -> None:
        with listening(False):
            self._probe = Recording(self._watch, self._variables, self._site)
        self._probed_from, self._mark = self._done, len(builder.current().ops)

    def _decide(self, size: int, is_worth_it: bool) -> Rolling | None:
        """After an iteration that Python has run."""
        has_to = self._has_to_roll()
        if not (has_to or is_worth_it):
            if self._probe and (self._left is not None or not size or self._obstacle):
                self._probe.stop()
                self._probe = None
            self._warn_if_very_long()
            return None
        probe, self._probe = self._probe, None
        if probe is None:
            return self._start_rolling() if has_to else None
        with on_behalf_of("loop"):
            probe.finish()
            if effect := probe.effect or probe.scope.doubt:
                self._obstacle = f"it {effect.what}"
            if has_to or self._may_roll():
                return self._take_over(probe, has_to)
        return None

    def _take_over(self, probe: Recording, has_to: bool) -> Rolling | None:
        site, variables = self._site, self._variables
        self._choose(has_to)
        aliases.demand_traced(self._conversion, probe.host_arrays)
        where = line_at(variables, site.line)
        needed = variables.needed(site._replace(live=site.at_continue | site.at_body))
        places = probe.places
        live = {k: x for k, x in places.items() if not isinstance(x, Variable) or x.key in needed}
        ends = {key: Outcome(place.now(), where) for key, place in live.items()}
        probe.undo()
        is_steady = all(_is_steady(probe, key, end, site) for key, end in ends.items())
        if is_steady and not (probe.appended or self._obstacle):
            builder.current().discard(self._mark, is_embedded)
            self._done, variables.has_left = self._probed_from, False
            rolling = self._start_rolling()
            rolling.carry(places, ends)
        else:
            probe.redo()
            self._peeled += 1
            if not (is_steady or variables.pending_jumps() or self._peeled == _MOST_PEELED):
                self._choice = self._conversion.choices.pop() and None
                return None
            rolling = self._start_rolling()
            rolling.carry_tails(probe)
        plain_leaves = (
            (k, [issubclass(type(x.item), Tracer) for x in end.leaves]) for k, end in ends.items()
        )
        rolling.numbers = {key for key, traced in plain_leaves if not all(traced)}
        return rolling

    def _choose(self, has_to: bool) -> None:
        if not has_to:
            self._choice = Choice(self._place, self._conversion.traced)
            self._conversion.choices.append(self._choice)

    def _start_rolling(self) -> Rolling:
        with on_behalf_of("loop"):
            self._rolling = Rolling(
                self._watch, self._variables, self._site, self._steps, self._done
            )
        return self._rolling

    def _roll(self, rolling: Rolling) -> Iterator[Any]:
        conversion, choice = self._conversion, self._choice
        conversion.trips.append(self._steps.most if self._steps else None)
        is_settled, fields = False, self._watch.printer.count_fields()
        while not is_settled:
            nested = conversion.nested_ops
            with on_behalf_of("loop"):
                item = rolling.start_pass()
            yield from self._iteration(item)
            size = 1 + len(rolling.region.ops) + conversion.nested_ops - nested
            with on_behalf_of("loop"):
                is_settled = self._end_pass(rolling)
                if choice:
                    self._watch.printer.refuse_unprinted(fields)
            conversion.nested_ops = conversion.nested_ops if is_settled else nested
        conversion.trips.pop()
        with on_behalf_of("loop"):
            rolling.pack()
            if choice:
                self._review(choice, rolling, size)
            rolling.build()
        if choice:
            conversion.choices.pop()
        self._rolling = self._choice = None

    def _end_pass(self, rolling: Rolling) -> bool:
        try:
            return rolling.end_pass()
        except Disagreement as error:
            peeled = self._conversion.lessons.peeled
            if self._choice or self._done or self._place in peeled:
                raise
            peeled[self._place] = error.message
        buffers.start_again()

    def _review(self, choice: Choice, rolling: Rolling, size: int) -> None:
        """Unrolled, the loop would give Python's answer. Rolled, it has to give the same."""
        conversion, work = self._conversion, size * (self._left or _TYPICAL)
        demands = conversion.lessons.demands.get(self._place, set())
        for key, form in rolling.forms.items():
            if not form.is_exact(rolling.starts.get(key), rolling.ends.get(key)):
                choice.inexact = f"{name_of(rolling.places[key])} changes its type or its shape"
        if rolling.has_lists and demands & conversion.lessons.lists.keys():
            choice.inexact = "its counter decides what a list holds"
        if choice.inexact and work <= _SHORT:
            conversion.unroll([self._place], choice.inexact)
        if work > _HOPELESS:
            return
        if conversion.lessons.avoids_checks and rolling.has_checks():
            conversion.unroll([self._place], "it would need a run-time check")
        kept = (rolling.places[key] for key in rolling.numbers & rolling.places.keys())
        has_numbers = any(not isinstance(x, Variable) or x.key in self._site.live for x in kept)
        if has_numbers or rolling.has_checks():
            has_numbers &= not self._rehearse(
                rolling, _HOPELESS // size if has_numbers else _REHEARSED
            )
        is_named = self._steps is not None and self._left is None
        others = demands or rolling.doubted or rolling.appended or rolling.leaves_views()
        if has_numbers or others or is_named or choice.inexact:
            conversion.suspects.append(self._place)

    def _rehearse(self, rolling: Rolling, most: int) -> bool:
        steps = min(most, self._left or most)
        try:
            return rolling.rehearse(steps, steps == self._left)
        except (DTypeError, NumericsError) as error:
            self._conversion.unroll([self._place], error.message)

    def _warn_if_very_long(self) -> None:
        count, work = _VERY_LONG
        if self._obstacle and self._done >= count and self._work >= work:
            where, warned = (
                line_at(self._variables, self._site.line),
                self._conversion.lessons.warned,
            )
            if where not in warned:
                warned.add(where)
                with listening(False):
                    warn_at(
                        where,
                        f"this loop is unrolled, and may take long to compile: {self._obstacle}",
                    )


def _is_steady(probe: Recording, key: Key, end: Outcome, site: Site) -> bool:
    """Whether an iteration has left a variable as later ones will find it."""
    place = probe.places[key]
    if isinstance(place, Variable) and place.key not in site.at_body:
        return True
    start = Outcome(place.before, end.where)
    try:
        form = Form.of("", [start, end])
    except Disagreement:
        return False
    first = form.leaves_of(start).values()
    is_written = any(id(x) in probe.journal.before for leaf in first for x in leaf.owners)
    return form.is_exact(start, end) and not is_written
