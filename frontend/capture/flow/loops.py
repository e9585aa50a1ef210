"""Runs a `for` or a `while` as Python would, until it has to be rolled, or is worth it."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

from edgewise.frontend.capture.conversion import Choice
from edgewise.frontend.capture.flow import policy
from edgewise.frontend.capture.flow.branches import line_at, negated
from edgewise.frontend.capture.flow.forms import Disagreement
from edgewise.frontend.capture.flow.probes import Probe
from edgewise.frontend.capture.flow.rolling import Rolling
from edgewise.frontend.capture.flow.steps import as_number, is_finite, length_of, plain, steps_of
from edgewise.frontend.capture.flow.variables import BREAK, CONTINUE, DONE, Variables
from edgewise.frontend.capture.rewriting.liveness import Site
from edgewise.frontend.capture.watch import Watch
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.observer import listening
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation import buffers
from edgewise.ir import builder, ops
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import TraceError
from edgewise.ir.location import warn_at

WHILE: Any = object()

_MOST_PEELED = 3
"""So many first steps may change a type."""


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
        self._probe: Probe | None = None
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

    def __iter__(self) -> Iterator[Any]:
        variables, is_while = self._variables, self._iterable is WHILE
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
        region, conversion = builder.current(), self._conversion
        is_promising = not self._obstacle and self._reads_traced()
        while not self._has_ended() and (item := next(items, WHILE)) is not WHILE:
            if is_promising and not self._probe:
                with listening(False):
                    self._probe = Probe(self._watch, variables, self._site, self._done)
            before = len(region.ops) + conversion.nested_ops
            yield from self._iteration(item)
            self._done += 1
            size = len(region.ops) + conversion.nested_ops - before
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
        if steps and isinstance(steps.count, int) and steps.count < policy.FEWEST_STEPS:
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
        if self._left is None:
            return policy.is_worth_rolling(self._done, self._work)
        return policy.is_worth_rolling(self._left + 1, (self._left + 1) * size)

    def _may_roll(self) -> bool:
        """If it turns out that it cannot be, the trace has to start again."""
        conversion, outside = self._conversion, self._watch.outside
        self._obstacle = self._obstacle or conversion.lessons.unrolled.get(self._place, "")
        if self._obstacle:
            return False
        if any(not steps_of(x) or length_of(x) != count for x, count in self._lengths):
            self._obstacle = "it changes the list that it runs over"
        elif (self._steps is None or self._steps.count is None) and builder.may_be_differentiated():
            self._obstacle = "a loop without a bound has no gradient"
        else:
            with listening(False):
                final = [x for x in outside.all_effects(outside.changed()) if not x.can_repeat]
            self._obstacle = f"the function {final[0].what}" if final else ""
        return not self._obstacle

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

    def _take_over(self, probe: Probe, has_to: bool) -> Rolling | None:
        self._choose(has_to)
        is_steady = probe.judge()
        if is_steady and probe.can_be_taken_back and not self._obstacle:
            probe.take_back()
            self._done = probe.first
        elif not (is_steady or self._variables.pending_jumps()):
            self._peeled += 1
            if self._peeled < _MOST_PEELED:
                self._drop_choice()
                return None
        probe.inform(rolling := self._start_rolling())
        return rolling

    def _drop_choice(self) -> None:
        if self._choice:
            self._conversion.choices.pop()
            self._choice = None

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
                policy.review(conversion, choice, rolling, self._site, self._left, size)
            if choice and self._steps and self._left is None:  # Its count was no number either.
                conversion.suspects.append(self._place)
            rolling.build()
        self._drop_choice()
        self._rolling = None

    def _end_pass(self, rolling: Rolling) -> bool:
        try:
            return rolling.end_pass()
        except Disagreement as error:
            peeled = self._conversion.lessons.peeled
            if self._choice or self._done or self._place in peeled:
                raise
            peeled[self._place] = error.message
        buffers.start_again()

    def _warn_if_very_long(self) -> None:
        if not (self._obstacle and policy.is_very_long(self._done, self._work)):
            return
        where, warned = line_at(self._variables, self._site.line), self._conversion.lessons.warned
        if where not in warned:
            warned.add(where)
            message = f"this loop is unrolled, and may take long to compile: {self._obstacle}"
            with listening(False):
                warn_at(where, message)
