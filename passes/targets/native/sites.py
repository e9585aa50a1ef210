"""Rules that form kernels, and the walk that applies them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from edgewise.ir.core import Function, Op, Value
from edgewise.ir.record import OpDef
from edgewise.ir.strides import Strides
from edgewise.passes.targets.native.regions import Build, Graph, Lent, passed_on, reformed
from edgewise.passes.targets.native.terms import Term, terms_for

New = Mapping[Value, Value]
"""The new value of each old one so far."""
Replace = Callable[[New], Sequence[Value]]
"""Builds what stands for an op's results, or for those of them that are used."""


class Site:
    """An op whose arrays have known sizes and are not empty, with what surrounds it."""

    def __init__(self, op: Op, graph: Graph, lent: Lent) -> None:
        self.op, self.graph, self.lent = op, graph, lent
        self.used = [x for x in op.results if graph.users[x]]

    def terms(self, *operands: Value) -> list[Term]:
        return terms_for(self.op, operands, self.graph)

    @cached_property
    def term(self) -> Term:
        """The first operand's."""
        return self.terms(self.op.operands[0])[0]

    def paired(self, replace: Replace) -> Build:
        def build(new: New) -> list[tuple[Value, Value]]:
            found = replace(new)
            old = self.used if len(found) == len(self.used) else self.op.results
            return list(zip(old, found, strict=True))

        return build


Rule = Callable[[Site], Replace | None]


class SiteRules:
    """Unlike a `RuleSet`'s, these see an op's users, and which arguments are NumPy's."""

    def __init__(self) -> None:
        self._by_kind: defaultdict[OpDef, list[Rule]] = defaultdict(list)

    def rule(self, *kinds: OpDef) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for kind in kinds:
                self._by_kind[kind].append(rule)
            return rule

        return register

    def __or__(self, other: SiteRules) -> SiteRules:
        both = SiteRules()
        for kind, rules in (*self._by_kind.items(), *other._by_kind.items()):
            both._by_kind[kind] += rules
        return both

    def __call__(self, function: Function, offered: Mapping[int, Strides]) -> Function:
        """`offered` has the strides of the NumPy arguments. Without a change, the same function."""
        graph, lent = Graph(function), {function.params[i]: offered[i] for i in offered}
        builds = []
        for op in (op for op in function.ops if op.kind in self._by_kind):
            if all(x.type.is_static and x.type.size for x in (*op.operands, *op.results)):
                site = Site(op, graph, lent)
                rules = self._by_kind[op.kind] if site.used or op.has_effect else ()
                if replace := next(filter(None, (rule(site) for rule in rules)), None):
                    builds.append((op, site.paired(replace)))

        def in_region(op: Op, name: str) -> Function:
            passed = {i: lent[x] for i, x in passed_on(op).items() if x in lent}
            return self(op.attrs[name], passed)

        return reformed(function, in_region, builds)
