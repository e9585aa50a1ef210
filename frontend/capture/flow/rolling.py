"""Traces a loop's body for all of its iterations at once.

What the body changes is carried. That is found by tracing it, and tracing it again with a parameter
for each change, until no more turn up.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from edgewise.frontend.capture.facts import MISSING, Place
from edgewise.frontend.capture.flow import aliases, lists
from edgewise.frontend.capture.flow.aliases import Aliases, Position
from edgewise.frontend.capture.flow.appends import Appended, Tail, tail_length
from edgewise.frontend.capture.flow.branches import inline_region, line_at
from edgewise.frontend.capture.flow.changes import Elements, Key, Recording, form_of, key_of
from edgewise.frontend.capture.flow.forms import SIZE, Form, Leaf, Outcome
from edgewise.frontend.capture.flow.rehearsal import rehearse
from edgewise.frontend.capture.flow.steps import Steps, as_number
from edgewise.frontend.capture.flow.swaps import Swaps
from edgewise.frontend.capture.flow.variables import BREAK, DONE, FLAGS, RETURN, Variable, Variables
from edgewise.frontend.capture.rewriting.liveness import Site
from edgewise.frontend.capture.watch import Watch
from edgewise.frontend.core import trees
from edgewise.frontend.mutation.memory import InMemory, Journal, change
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.mutation.views import owner_of
from edgewise.ir import builder, dims, ops
from edgewise.ir.builder import Builder
from edgewise.ir.core import Value
from edgewise.ir.errors import TraceError
from edgewise.ir.ops.control import PREDICATE

_MOST_PASSES = 12

Arrays = dict[Position, MutableTracer]


class Rolling:
    def __init__(
        self, watch: Watch, variables: Variables, site: Site, steps: Steps | None, first: int
    ) -> None:
        """It takes over after `first` iterations. A `while` has no steps."""
        self._watch, self._variables, self._site = watch, variables, site
        self._steps, self._first = steps, first
        self._where = line_at(variables, site.line)
        count = steps.count if steps else None
        self._may_not_run = bool(variables.pending_jumps()) or not isinstance(count, int | None)
        self._needed_first = {*FLAGS, *site.at_body}
        if self._may_not_run:
            self._needed_first |= variables.needed(site) | site.live

        self.places: dict[Key, Place] = {}
        self.starts: dict[Key, Outcome] = {}
        self.ends: dict[Key, Outcome] = {}
        self.forms: dict[Key, Form] = {}
        self.doubted: dict[int, tuple[InMemory, Any]] = {}
        self.appended: list[Appended] = []
        self.numbers: set[Key] = set()
        """The places that would hold no tracer if the loop were unrolled."""
        self._seen: dict[Key, list[Outcome]] = {}
        self._aliases, self._passes = Aliases(), 0
        self._longest = [(x, x.most) for x in watch.conversion.lists]
        self.has_lists = False
        self._known: dict[Position, Any] = {}
        self._recording: Recording | None = None
        self._is_outer = Journal().is_older
        jumps = [Variable(variables, name) for name in variables.pending_jumps()]
        self.carry({key_of(x): x for x in jumps}, {})

    def carry(self, places: Mapping[Key, Place], ends: Mapping[Key, Outcome]) -> bool:
        """Makes room for what an iteration has left. Says whether there was enough already."""
        for key, place in places.items():
            if key not in self.places:
                self.places[key], self._seen[key] = place, []
                if not isinstance(place, Variable) or place.key in self._needed_first:
                    self.starts[key] = Outcome(place.before, self._where)
                    self._seen[key].append(self.starts[key])
        for key, end in ends.items():
            self._seen[key].append(end)
        old = self.forms
        self.forms = {
            k: form_of(self.places[k], xs, may_shrink=True) for k, xs in self._seen.items() if xs
        }
        leaves = self._leaves(self.starts)
        aliases.demand_traced(self._watch.conversion, (x.host for x in leaves.values()))
        self._aliases.add(leaves, lambda _: True)
        return old.keys() == self.forms.keys() and all(
            x.is_like(old[k]) for k, x in self.forms.items()
        )

    def carry_tails(self, recording: Recording) -> None:
        for items, length in recording.appended.values():
            tails = [Tail(items, -1 - i) for i in range(tail_length(recording, items, length) or 0)]
            self.carry({key_of(x): x for x in tails}, {})

    def _leaves(self, outcomes: Mapping[Key, Outcome]) -> dict[Position, Leaf]:
        found = ((key, self.forms[key].leaves_of(x)) for key, x in outcomes.items())
        return {(key, i): x for key, leaves in found for i, x in leaves.items()}

    def _bind(self, values: Iterator[Value], shared: Aliases) -> Arrays:
        arrays: Arrays = {}
        self._bound = dict.fromkeys(self.places, MISSING)
        for key, form in self.forms.items():
            self._bound[key], new = form.unpacked(values)
            arrays |= {(key, i): x for i, x in new.items()}
        shared.link(arrays)
        return arrays

    def start_pass(self) -> Any:
        """Gives the item that stands for all."""
        self._passes += 1
        if self._passes > _MOST_PASSES:
            raise TraceError(
                "an array grows in each iteration of this loop, and nothing bounds its size",
                "fill an array that is large enough: out[count] = item; count += 1",
            )
        conversion, steps = self._watch.conversion, self._steps
        for items, most in self._longest:
            items.most = most
        self.region = region = inline_region().__enter__()
        self._counter = region.param(SIZE) if steps else None
        params = [region.param(type) for form in self.forms.values() for type in form.types]
        self._params = self._bind(iter(params), self._aliases)
        self._held = {position: x._held for position, x in self._params.items()}
        conversion.counters.update(x for (key, _), x in self._held.items() if key in self.numbers)
        for key, place in self.places.items():
            if key in self.forms or isinstance(place, Variable):
                place.write(self._bound[key])
        self._variables.own |= dict.fromkeys(FLAGS, False)
        for key, form in self.forms.items():
            if form.whole is None:
                aliases.freeze(conversion, [self._bound[key]])
        self._recording = Recording(self._watch, self._variables, self._site, "in a compiled loop")
        for x, doubt in self.doubted.values():
            change(x, x._held, doubt)
        if not (steps and self._counter):
            return False
        if isinstance(count := steps.count, int):
            conversion.counters.add(self._counter)
        if not isinstance(count, Value | None) or steps.most is not None:
            most = steps.most if isinstance(count, Value) else count
            region.ranges[self._counter] = self._first, dims.upper_bound(most) - 1  # type: ignore[arg-type]
        return steps.item(self._counter)

    def abandon(self) -> None:
        if self._recording:
            self._recording.stop()
            self.region.__exit__()
            self._recording = None

    def end_pass(self) -> bool:
        """Whether this one is the loop's body."""
        recording, conversion, variables = self._recording, self._watch.conversion, self._variables
        assert recording is not None
        recording.finish()
        conversion.check_frozen()
        self._refuse_changed_source(recording)
        aliases.demand_traced(self._watch.conversion, recording.host_arrays)
        needed = variables.needed(
            self._site._replace(live=self._site.at_continue | self._site.at_body)
        )
        places = {key: x for key, x in recording.places.items() if not self._is_own(x)}
        places |= self.places
        self.ends = {
            key: Outcome(place.now(), self._where)
            for key, place in places.items()
            if not isinstance(place, Variable) or place.key in needed
        }
        self._take_appends(recording)
        self.has_lists = any(x.is_resized_in(recording.journal) for x, _ in self._longest)
        is_written = any(x._held is not self._held[k] or x._view for k, x in self._params.items())
        nested = [x.tree for x in self.ends.values()]
        self._are_ends_shared = aliases.are_shared(nested, [recording.scope])
        if self.appended:
            self._refuse_changed_items(recording, is_written)
        recording.undo()
        variables.has_left = False
        self.abandon()
        for place in self.places.values():
            place.write(place.before)

        known = len(self._aliases), len(self.doubted), len(self.places)
        is_settled = self.carry(places, self.ends)
        self.doubted |= {k: x for k, x in recording.doubted.items() if self._is_outer(x[0])}
        leaves = self._leaves(self.ends)
        aliases.demand_traced(self._watch.conversion, (x.host for x in leaves.values()))
        self._aliases.add(leaves, self._is_outer)
        return is_settled and known == (len(self._aliases), len(self.doubted), len(self.places))

    def _is_own(self, place: Place) -> bool:
        """Whether it is the memory of a parameter."""
        return type(place) is Elements and not self._is_outer(place.holder)

    def _refuse_changed_source(self, recording: Recording) -> None:
        changed = {*recording.appended, *(id(x.holder) for x in recording.places.values())}
        for x in self._steps.sources if self._steps else ():
            is_resized = type(x) is lists.TracedList and x.is_resized_in(recording.journal)
            is_read = type(x) is list or (self._steps and self._steps.reads_ahead)
            if is_resized or (
                is_read and id(owner_of(x) if isinstance(x, InMemory) else x) in changed
            ):
                raise TraceError("this loop changes what it runs over", "use while, or a copy")

    def _take_appends(self, recording: Recording) -> None:
        has_exit = set(self._variables.pending_jumps()) or self._may_not_run
        is_scan = self._steps and isinstance(self._steps.count, int) and not has_exit
        others = []
        for items, length in recording.appended.values():
            count = tail_length(recording, items, length)
            tails = [(Tail, id(items), -1 - i) for i in range(count or 0)]
            if not is_scan or count is None or not all(x in self.places for x in tails):
                others.append(items)
        lists.demand_traced(self._watch.conversion, others)
        self.appended = [Appended(*x, self._where) for x in recording.appended.values()]
        hosts = (x.host for items in self.appended for x in items.leaves if x.owners)
        aliases.demand_traced(self._watch.conversion, hosts)

    def _refuse_changed_items(self, recording: Recording, is_written: bool) -> None:
        """An array in a list would change with a later iteration's write."""
        items = [item for x in self.appended for item in x.items]
        ends = [x.tree for k, x in self.ends.items() if k[0] is not Tail]
        if any(True for x in items for _ in aliases.mutable_in(x)) and aliases.are_shared(
            items + ends, [recording.scope]
        ):
            raise TraceError("it appends a list or a dict that has another name", "append a copy")
        carried = {id(x) for end in self.ends.values() for leaf in end.leaves for x in leaf.owners}
        carried |= set(map(id, self._params.values()))
        for x in (x for items in self.appended for leaf in items.leaves for x in leaf.owners):
            if id(x) in recording.journal.before or (is_written and id(x) in carried):
                raise TraceError("it appends an array that it also writes into", "append a copy")

    def leaves_views(self) -> bool:
        """Whether an array that it leaves may be one from before."""
        return any(self._is_outer(y) for x in self._leaves(self.ends).values() for y in x.owners)

    def has_checks(self) -> bool:
        regions = (x.walk() for op in self.region.ops for x in op.regions.values())
        return any(op.kind is ops.check for op in itertools.chain(self.region.ops, *regions))

    def pack(self) -> None:
        """After the pass that has settled: what goes into the loop, and out of its body."""
        forms = self.forms.items()
        start = [x for key, form in forms for x in form.packed(self.starts.get(key))]
        with self.region:
            state = [x for key, form in forms for x in form.packed(self.ends.get(key))]
            outputs = [x for items in self.appended for x in items.outputs()]
            state = [self._counter + 1, *state] if self._counter else state
        start = [as_number(self._first), *start] if self._counter else start
        self._packed = start, state, outputs

    def rehearse(self, steps: int, is_whole: bool) -> bool:
        """Says whether it has reached the loop's end, and so knows the `numbers` that it leaves."""
        (start, state, _), region = self._packed, self.region
        nexts = dict(zip(region.params, map(region.local, state), strict=True))
        starts = dict(zip(region.params, start, strict=True))
        starts |= {inner: outer for outer, inner in region.captures.items()}
        exits = [self._held[x] for x in self._exits.values()]
        known, has_left = rehearse(region.ops, starts, nexts, exits, steps)
        if not (has_left or is_whole) or not all(x in known for x in exits):
            return False
        for position, x in self._params.items():
            is_plain = x._is_scalar and len(self.forms[position[0]].slots[position[1]].types) == 1
            if position[0] in self.numbers and is_plain and self._held[position] in known:
                number = known[self._held[position]][()]
                self._known[position] = number.item() if x._weak else number
        return all(x in self._known for x in self._params if x[0] in self.numbers)

    @property
    def _exits(self) -> dict[str, Position]:
        """The flags that may end it."""
        flags = {x: ((Variable, id(self._variables), x), 0) for x in (BREAK, RETURN, DONE)}
        return {flag: x for flag, x in flags.items() if x in self._params}

    def build(self) -> None:
        """Puts in the op, and its results into the variables."""
        (start, state, outputs), steps = self._packed, self._steps
        swaps = Swaps(
            self._leaves(self.starts), self._params, self._leaves(self.ends), self._aliases
        )
        start, state = start + swaps.start(), state + swaps.carried_by(self.region)
        results = self._emit(start, state, outputs)
        stacks = [MutableTracer(x) for x in results[len(start) :]]
        shared = Aliases()
        items = {(None, i): x for i, x in enumerate(y for xs in self.appended for y in xs.leaves)}
        shared.add(self._leaves(self.ends) | items, self._is_outer)
        if self._may_not_run:
            shared.add(self._leaves(self.starts), lambda _: True)
        values = iter(results[bool(steps) : len(start)])
        arrays = self._finish(values, stacks, shared)
        swaps.hand_back(list(values), arrays)

    def _finish(
        self, values: Iterator[Value], stacks: list[MutableTracer], shared: Aliases
    ) -> Arrays:
        arrays = self._bind(values, Aliases())
        for key in {key for key, _ in self._known}:
            leaves, structure = trees.flatten(self._bound[key], is_static=lambda _: False)
            leaves = [self._known.get((key, i), x) for i, x in enumerate(leaves)]
            self._bound[key] = trees.unflatten(structure, leaves)
        shared.link(arrays | {(None, i): x for i, x in enumerate(stacks)})
        for stack in stacks:
            stack._lent = "an item of a list that a compiled loop has filled"
        for key, place in self.places.items():
            if (key in self.forms or isinstance(place, Variable)) and type(place) is not Tail:
                place.write(self._bound[key])
        for x, doubt in self.doubted.values():
            change(x, x._held, doubt)
        for items in self.appended:
            self._watch.conversion.has_rows = True
            own, stacks = ops.split(stacks, len(items.leaves))
            items.extend(own, self._steps.count - self._first)  # type: ignore[union-attr, operator]
        for key in (key for key, form in self.forms.items() if form.whole is None):
            old = [self.ends[key].tree] if self._are_ends_shared and key in self.ends else []
            old += [self.starts[key].tree] if self._may_not_run and key in self.starts else []
            aliases.freeze(self._watch.conversion, old and [*old, self._bound[key]])
        if list(self._exits) == [RETURN] and (self._steps is None or self._steps.count is None):
            self._variables.own[RETURN] = self._variables.has_left = True
        return arrays

    def _emit(
        self, start: list[Value], state: list[Value], outputs: list[Value]
    ) -> Sequence[Value]:
        region, steps = self.region, self._steps
        count = steps.count if steps else None
        is_scan = not self._exits and not isinstance(count, Value | None)
        end = None if is_scan or isinstance(count, int | None) else region.local(as_number(count))
        body, captured = region.finish([*state, *outputs]), list(region.captures)
        self._watch.conversion.nested_ops += len(body.ops)
        if is_scan:
            attrs = {"carried": len(start), "scanned": 0, "length": count - self._first}  # type: ignore[operator]
            return ops.scan.many(*start, *captured, **attrs, body=body)
        with Builder(builder.current()) as test:
            params = dict(zip(body.params, test.params_like(body), strict=True))
            going = [~params[self._held[x]] for x in self._exits.values()]
            going += [params[body.params[0]] < params[end]] if end else []
            goes_on = functools.reduce(operator.and_, going or [ops.splat(True, PREDICATE)])
        most = steps.most if steps else None
        limit = -1 if most is None else max(most - self._first, 0)
        return ops.while_.many(
            *start, *captured, limit=limit, test=test.finish([goes_on]), body=body
        )
