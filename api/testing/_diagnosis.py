"""Finds the first op at which a backend parts from the reference, and whether it may.

The backend runs the program again with every value as a result. Each op is then judged on the
operands that the backend gave it, so a rounding early on is not held against a later argmax.
"""

import bisect
import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from edgewise.ir import ops
from edgewise.ir.builder import Builder, copy_op
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.errors import BackendError, EdgewiseError
from edgewise.ir.interpreter import evaluate, interpret
from edgewise.ir.location import located
from edgewise.passes.canonicalize import canonicalize
from edgewise.testing import _limits
from edgewise.testing._compare import Arrays, Outcome, Tolerance, outcome
from edgewise.testing._contenders import Contender, reference
from edgewise.testing._stepping import is_control, specialized, steer

Values = dict[Value, np.ndarray]


class Fault(Exception):
    """An op that is wrong on the operands it got. None if no single op is to blame."""

    def __init__(self, op: Op | None, operands: Arrays, expected: Outcome, got: Outcome) -> None:
        self.op, self.operands, self.expected, self.got = op, operands, expected, got


class Allowed(NamedTuple):
    """A difference that is within the limits: where it first shows, and why."""

    op: Op | None
    reasons: frozenset[str]


class Diagnosis:
    def __init__(self, contender: Contender, tolerance: Tolerance) -> None:
        self._contender, self._tolerance, self._reference = contender, tolerance, reference()
        self._reasons: set[str] = set()
        # Executables are kept by function, so the same question must give the same function.
        self._exposed = functools.lru_cache(64)(_exposed)
        self._alone = functools.lru_cache(64)(_alone)
        self._static: dict[tuple[object, ...], Function] = {}

    def explain(
        self, function: Function, arrays: Arrays, expected: Outcome, got: Outcome
    ) -> Fault | Allowed:
        """Why `got` is not `expected`, the reference's outcome on these arrays."""
        self._reasons = set()
        try:
            key = (function, *(x.shape for x in arrays))
            static = self._static.get(key) or specialized(function, arrays)
        except EdgewiseError:
            return Fault(None, arrays, expected, got)
        self._static[key] = static
        with np.errstate(all="ignore"):
            try:
                again = outcome(self._follow, static, arrays, function)
                if not self._tolerance.agree(again, got) and not self._only_details(again, got):
                    self._bisect(function, static, arrays, again, got)
            except Fault as fault:
                return fault
            except BackendError:  # It ran the whole, but cannot run the parts.
                return Fault(None, arrays, expected, got)
            reasons = frozenset(self._reasons or {_limits.ROUNDING})
            return Allowed(self._first_to_show(function, static, arrays), reasons)

    def _only_details(self, a: Outcome, b: Outcome) -> bool:
        """Whether one check failed in both runs, on floats that were rounded differently."""
        errors = isinstance(a, EdgewiseError) and isinstance(b, EdgewiseError)
        return errors and bool(self._reasons) and a.location == b.location  # type: ignore[union-attr]

    def _values(self, function: Function, static: Function, arrays: Arrays) -> Values:
        """What the backend has for each of `static`'s values, up to a loop that fails."""
        for stop in _stops(function):
            found = self._contender.run(self._exposed(function, stop), arrays)
            if not isinstance(found, EdgewiseError):
                break
        else:
            found = []
        made = _exposed(static, stop).results
        # A result of the program is there twice. The first is the one that a caller sees.
        pairs = [*zip(static.params, arrays, strict=True), *zip(made, found, strict=False)]
        return dict(reversed(pairs))

    def _follow(self, static: Function, arrays: Arrays, function: Function | None = None) -> Arrays:
        """The backend's results, op by op. Raises the first Fault, or the program's own error."""
        values = self._values(function or static, static, arrays)
        for op in static.ops:
            operands = [values[x] for x in op.operands]
            seen = op.results and all(x in values for x in op.results)
            with located(op.location):
                if op.kind is ops.check:
                    evaluate(op, operands, {})
                    continue
                got = [values[x] for x in op.results] if seen else self._by_itself(op, operands)
                self._judge(op, operands, got, static, arrays)
            if isinstance(got, EdgewiseError):
                raise got
            values.update(zip(op.results, got, strict=True))
        return [values[x] for x in static.results]

    def _by_itself(self, op: Op, operands: Arrays) -> Outcome:
        return self._contender.run(self._alone(op), operands)

    def _judge(
        self, op: Op, operands: Arrays, got: Outcome, static: Function, arrays: Arrays
    ) -> None:
        reasons = self._allows(op, operands, got)
        if (
            reasons is None
            and not isinstance(got, EdgewiseError)
            and not op.has_effect
            and self._allows(op, operands, self._by_itself(op, operands)) is not None
            and (meant := self._meant(op, static, arrays)) is not None
        ):
            loose = _limits.loose_floats(static)
            reasons = _limits.among_others(op, operands, got, meant, loose, self._tolerance)
        if reasons is None:
            raise Fault(op, operands, outcome(evaluate, op, operands, {}), got)
        self._reasons |= reasons

    def _meant(self, op: Op, static: Function, arrays: Arrays) -> Arrays | None:
        """The reference's results of the op. None if a rewrite of ours changes them."""
        head = _exposed(static, static.ops.index(op) + 1)
        head = dataclasses.replace(head, results=op.results)
        before, after = (outcome(interpret, x, arrays) for x in (head, canonicalize(head)))
        is_kept = self._tolerance.agree(before, after)
        return before if is_kept and not isinstance(before, EdgewiseError) else None

    def _allows(self, op: Op, operands: Arrays, got: Outcome) -> set[str] | None:
        if not is_control(op):
            if isinstance(got, EdgewiseError):
                return None
            return _limits.on_its_own(op, operands, got, self._tolerance)
        agree, expected = self._tolerance.agree, outcome(evaluate, op, operands, {})
        if agree(expected, got):
            return set()
        # If correct iterations can drift this far from the reference, the loop is not to blame.
        stepwise = outcome(steer, op, operands, self._follow)
        return None if agree(expected, stepwise) else set()

    def _bisect(
        self, function: Function, static: Function, arrays: Arrays, again: Outcome, got: Outcome
    ) -> None:
        """The difference went away when all values were kept: finds the op that brings it back."""
        values = self._values(function, static, arrays)

        @functools.cache
        def up_to(stop: int) -> tuple[Outcome, Outcome]:
            if stop == len(function.ops):
                return again, got
            stepwise = outcome(self._follow, _prefix(static, stop), arrays) if failing else None
            kept = stepwise or [values[x] for x in _prefix(static, stop).results]
            return kept, self._contender.run(_prefix(function, stop), arrays)

        failing = isinstance(again, EdgewiseError)
        stops = range(1, len(function.ops) + 1)
        index = bisect.bisect_left(stops, True, key=lambda n: not self._tolerance.agree(*up_to(n)))
        if index == len(stops):
            raise Fault(None, arrays, again, got)
        op, (kept, fused) = static.ops[index], up_to(index + 1)
        operands = [values[x] for x in op.operands if x in values]
        if isinstance(kept, EdgewiseError) or isinstance(fused, EdgewiseError):
            raise Fault(op, operands, kept, fused)
        live = dict(zip(_prefix(static, index + 1).results, fused, strict=True))
        mine, theirs = [values[x] for x in op.results], [live.get(x, values[x]) for x in op.results]
        if self._tolerance.agree(mine, theirs):
            raise Fault(None, arrays, again, got)
        self._judge(op, operands, theirs, static, arrays)

    def _first_to_show(self, function: Function, static: Function, arrays: Arrays) -> Op | None:
        theirs = self._values(function, static, arrays)
        ours = Diagnosis(self._reference, self._tolerance)._values(static, static, arrays)
        for op in static.ops:
            shared = [x for x in op.results if x in ours and x in theirs]
            if not self._tolerance.agree([ours[x] for x in shared], [theirs[x] for x in shared]):
                return op
        return None


def _stops(function: Function) -> list[int]:
    """All the ops, or else those before the first loop or branch that can fail."""
    risky = [i for i, op in enumerate(function.ops) if op.regions and op.has_effect]
    # Without the checks before it, a loop might never end.
    checked = False
    for i, op in enumerate(function.ops):
        if checked and op.kind is ops.while_:
            return [min([i, *risky])]
        checked |= op.kind is ops.check
    return [len(function.ops), *risky[:1]]


def _exposed(function: Function, stop: int) -> Function:
    """The first ops without their checks, returning every value."""
    kept = tuple(op for op in function.ops[:stop] if op.kind is not ops.check)
    final = function.results if stop == len(function.ops) else ()
    made = (*(x for x in final if x.op), *(x for op in kept for x in op.results))
    return dataclasses.replace(function, ops=kept, results=made)


def _prefix(function: Function, stop: int) -> Function:
    return function if stop == len(function.ops) else function.prefix(stop)


def _alone(op: Op) -> Function:
    with Builder() as builder, located(op.location):
        operands = [builder.param(x.type, f"operand{i}") for i, x in enumerate(op.operands)]
        return builder.finish(copy_op(op, operands), op.kind.name)
