"""Traces a loop's body for all of its iterations at once, and makes a `scan` or a `while` of it.

What the body changes is carried. That is found by tracing it, and tracing it again with a parameter
for each change, until no more turn up.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

from edgewise.frontend.capture.flow import aliases, appends, lists
from edgewise.frontend.capture.flow.aliases import Aliases, Position
from edgewise.frontend.capture.flow.appends import Appended, Tail
from edgewise.frontend.capture.flow.branches import inline_region, line_at
from edgewise.frontend.capture.flow.carry import Carry
from edgewise.frontend.capture.flow.changes import Elements, Key, Recording, is_needed, key_of
from edgewise.frontend.capture.flow.forms import Outcome
from edgewise.frontend.capture.flow.joins import Leaves
from edgewise.frontend.capture.flow.rehearsal import rehearse
from edgewise.frontend.capture.flow.steps import Steps, as_number
from edgewise.frontend.capture.flow.swaps import Swaps
from edgewise.frontend.capture.flow.variables import BREAK, DONE, FLAGS, RETURN, Variable, Variables
from edgewise.frontend.capture.rewriting.liveness import Site
from edgewise.frontend.capture.watch import Watch
from edgewise.frontend.mutation.memory import InMemory
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.mutation.views import owner_of
from edgewise.ir import builder, dims, ops
from edgewise.ir.builder import Builder
from edgewise.ir.core import Value
from edgewise.ir.errors import TraceError
from edgewise.ir.ops.control import PREDICATE
from edgewise.ir.types import SIZE

_MOST_PASSES = 12
_MOST_ROWS = 30_000
"""Each item of Python's own list takes time to trace. A `TracedList` takes none."""


class Rolling:
    """`start_pass` and `end_pass` until the carry has settled, then `pack` and `build`."""

    def __init__(
        self, watch: Watch, variables: Variables, site: Site, steps: Steps | None, first: int
    ) -> None:
        """It takes over after `first` iterations. A `while` has no steps."""
        self._watch, self._variables, self._site = watch, variables, site
        self._conversion, self._where = watch.conversion, line_at(variables, site.line)
        self._steps, self._first = steps, first
        self._count: Any = steps.count if steps else None
        jumps = [Variable(variables, name) for name in variables.pending_jumps()]
        self._may_not_run = bool(jumps) or not isinstance(self._count, int | None)
        after = variables.needed(site) | site.live if self._may_not_run else set()
        self.carry = Carry(self._conversion, {*FLAGS, *site.at_body, *after}, self._where)
        self.carry.widen({key_of(x): x for x in jumps}, {})

        self.numbers: set[Key] = set()
        """The places that would hold no tracer if the loop were unrolled."""
        self.appended: list[Appended] = []
        self.resizes_lists = False
        self._lists = [(x, x.most) for x in self._conversion.lists]
        self._known: dict[Position, Any] = {}
        self._recording: Recording | None = None
        self._passes = 0

    def start_pass(self) -> Any:
        """Gives the item that stands for all."""
        carry, conversion = self.carry, self._conversion
        self._passes += 1
        if self._passes > _MOST_PASSES:
            raise TraceError(
                "an array grows in each iteration of this loop, and nothing bounds its size",
                "fill an array that is large enough: out[count] = item; count += 1",
            )
        for items, most in self._lists:
            items.most = most
        self.region = region = inline_region().__enter__()
        self._counter = self._new_counter()
        nested, self._params = carry.unpacked(iter([region.param(x) for x in carry.types]))
        self._held = {position: x._held for position, x in self._params.items()}
        conversion.counters.update(x for (key, _), x in self._held.items() if key in self.numbers)
        carry.aliases.link(self._params)
        carry.write(nested)
        self._variables.own |= dict.fromkeys(FLAGS, False)
        for key in (key for key, form in carry.forms.items() if form.whole is None):
            aliases.freeze(conversion, [nested[key]], carry.forms[key])
        self._recording = Recording(self._watch, self._variables, self._site, "in a compiled loop")
        carry.cast_doubts()
        return self._steps.item(self._counter) if self._steps and self._counter else False

    def _new_counter(self) -> Value | None:
        if self._steps is None:
            return None
        counter = self.region.param(SIZE)
        if isinstance(self._count, int):
            self._conversion.counters.add(counter)
        if (
            most := self._steps.most if isinstance(self._count, Value) else self._count
        ) is not None:
            self.region.ranges[counter] = self._first, dims.upper_bound(most) - 1
        return counter

    def abandon(self) -> None:
        if self._recording:
            self._recording.stop()
            self.region.__exit__()
            self._recording = None

    def end_pass(self) -> bool:
        """Whether this one is the loop's body."""
        recording, carry = self._recording, self.carry
        assert recording is not None
        recording.finish()
        self._conversion.check_frozen()
        self._refuse_changed_source(recording)
        aliases.demand_traced(self._conversion, recording.host_arrays)
        places = {
            key: x
            for key, x in recording.places.items()
            if type(x) is not Elements or carry.is_outer(x.holder)  # Not so a parameter's.
        }
        places |= carry.places
        needed = self._variables.needed_by_next_step(self._site)
        ends = {k: Outcome(x.now(), self._where) for k, x in places.items() if is_needed(x, needed)}
        self._are_shared = aliases.are_shared([x.tree for x in ends.values()], [recording.scope])
        self._take_appends(recording, ends)
        recording.undo()
        self._variables.has_left = False
        self.abandon()
        carry.restore()
        return carry.take_in(places, ends, recording.doubted)

    def _refuse_changed_source(self, recording: Recording) -> None:
        changed = {*recording.appended, *(id(x.holder) for x in recording.places.values())}
        for x in self._steps.sources if self._steps else ():
            is_resized = type(x) is lists.TracedList and x.is_resized_in(recording.journal)
            is_changed = id(owner_of(x) if isinstance(x, InMemory) else x) in changed
            is_read_early = type(x) is list or (self._steps and self._steps.reads_ahead)
            if is_resized or (is_changed and is_read_early):
                raise TraceError("this loop changes what it runs over", "use while, or a copy")

    def _take_appends(self, recording: Recording, ends: dict[Key, Outcome]) -> None:
        has_exit = self._may_not_run or self._variables.pending_jumps()
        is_scan = isinstance(self._count, int) and not has_exit
        is_scan = is_scan and (self._count <= _MOST_ROWS or builder.may_be_differentiated())

        def fits(items: list[Any], length: int) -> bool:
            tails = appends.tails_of(recording, items, length)
            return is_scan and tails is not None and tails.keys() <= self.carry.places.keys()

        grown = recording.appended.values()
        lists.demand_traced(self._conversion, (x for x, length in grown if not fits(x, length)))
        self.resizes_lists = any(x.is_resized_in(recording.journal) for x, _ in self._lists)
        self.appended = [Appended(self._conversion, *x, self._where) for x in grown]
        if self.appended:
            params = self._params.items()
            is_written = any(x._held is not self._held[at] or x._view for at, x in params)
            appends.refuse_changes(self.appended, recording, ends, self._params, is_written)

    def has_checks(self) -> bool:
        regions = (x.walk() for op in self.region.ops for x in op.regions.values())
        return any(op.kind is ops.check for op in itertools.chain(self.region.ops, *regions))

    @property
    def _exits(self) -> dict[str, Value]:
        """The flags that may end it, with their parameters."""
        flags = {x: ((Variable, id(self._variables), x), 0) for x in (BREAK, RETURN, DONE)}
        return {flag: self._held[at] for flag, at in flags.items() if at in self._held}

    def pack(self) -> None:
        """Builds what goes into the loop, and what comes out of its body."""
        carry, counter = self.carry, self._counter
        self._start = [*([as_number(self._first)] if counter else []), *carry.packed(carry.starts)]
        with self.region:
            self._next = [*([counter + 1] if counter else []), *carry.packed(carry.ends)]
            self._outputs = [x for items in self.appended for x in items.outputs()]

    def rehearse(self, steps: int, is_whole: bool) -> bool:
        """Says whether it has reached the loop's end, and so knows the `numbers` that it leaves."""
        region, exits = self.region, list(self._exits.values())
        nexts = dict(zip(region.params, map(region.local, self._next), strict=True))
        starts = dict(zip(region.params, self._start, strict=True))
        starts |= {inner: outer for outer, inner in region.captures.items()}
        known, has_left = rehearse(region.ops, starts, nexts, exits, steps)
        if not (has_left or is_whole) or not all(x in known for x in exits):
            return False
        numbers = {at: x for at, x in self._params.items() if at[0] in self.numbers}
        for at, x in numbers.items():
            if x._is_scalar and not (x._unsure or x._is_pythons) and self._held[at] in known:
                number = known[self._held[at]][()]
                self._known[at] = number.item() if x._weak else number
        return numbers.keys() <= self._known.keys()

    def build(self) -> None:
        """Puts in the op, and its results into the variables."""
        carry = self.carry
        starts, ends = carry.leaves(carry.starts), carry.leaves(carry.ends)
        swaps = Swaps(starts, self._params, ends, carry.aliases)
        start = self._start + swaps.start()
        results = self._emit(start, self._next + swaps.carried_by(self.region))
        values = iter(results[bool(self._counter) : len(start)])
        nested, leaves = carry.unpacked(values, self._known)

        items = (x for appended in self.appended for x in appended.leaves)
        stacks: Leaves = {(None, i): MutableTracer(x) for i, x in enumerate(results[len(start) :])}
        shared = Aliases()
        shared.add(ends | dict(zip(stacks, items, strict=True)), carry.is_outer)
        shared.add(starts if self._may_not_run else {}, lambda _: True)
        shared.link(leaves | stacks)
        self._hand_over(nested, list(stacks.values()))
        swaps.hand_back(list(values), leaves)

    def _hand_over(self, nested: dict[Key, Any], stacks: list[MutableTracer]) -> None:
        carry, variables = self.carry, self._variables
        carry.write({key: x for key, x in nested.items() if key[0] is not Tail})
        carry.cast_doubts()
        for items in self.appended:
            own, stacks = ops.split(stacks, len(items.leaves))
            items.extend(own, self._count - self._first)
        for key in (key for key, form in carry.forms.items() if form.whole is None):
            sides = [carry.ends] * self._are_shared + [carry.starts] * self._may_not_run
            if old := [side[key].tree for side in sides if key in side]:
                aliases.freeze(self._conversion, [*old, nested[key]], carry.forms[key])
        if list(self._exits) == [RETURN] and self._count is None:
            variables.own[RETURN] = variables.has_left = True

    def _emit(self, start: list[Value], state: list[Value]) -> Sequence[Value]:
        region, count = self.region, self._count
        is_scan = not self._exits and not isinstance(count, Value | None)
        end = None if is_scan or isinstance(count, int | None) else region.local(as_number(count))
        body = region.finish([*state, *self._outputs])
        operands = [*start, *region.captures]
        self._conversion.nested_ops += len(body.ops)
        if is_scan:
            length = count - self._first
            return ops.scan.many(*operands, carried=len(start), scanned=0, length=length, body=body)
        with Builder(builder.current()) as test:
            params = dict(zip(body.params, test.params_like(body), strict=True))
            going = [~params[flag] for flag in self._exits.values()]
            going += [params[body.params[0]] < params[end]] if end else []
            goes_on = functools.reduce(operator.and_, going or [ops.splat(True, PREDICATE)])
        most = self._steps.most if self._steps else None
        limit = -1 if most is None else max(most - self._first, 0)
        return ops.while_.many(*operands, limit=limit, test=test.finish([goes_on]), body=body)
