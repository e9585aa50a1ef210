"""Probes whether a `reduce`'s combiner is associative and commutative.

Many are so only on the values that they are meant for, such as counts or probabilities. So one is
refused only if it fails on every domain that is tried.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Function, Value
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import TraceError
from edgewise.ir.interpreter import evaluate

Elements = Sequence[np.ndarray]
"""For each operand, its value in each probe."""

_PROBES = 32
_SCALINGS = [(1, 0), (1, -5), (-1, 0), (0.1, 0), (0.37, -1.6), (123456789, 0)]
"""The factor and the offset that make a domain of the digits. Integers skip the fractions."""
_SETTINGS, _MOST_UNKNOWNS = [7, 1, 0, -1], 3
"""For what is known only at the call: a scalar that `fn` closes over, or a named size."""


def check_combiner(combiner: Function, captured: Sequence[Value]) -> None:
    """Its parameters are two elements, then what it captured."""
    held = zip(combiner.params[::-1], map(ops.constant_value, captured[::-1]), strict=False)
    given = dict(held) | {op.result: None for op in combiner.ops if op.kind is ops.dim}
    unknowns = [x for x, known in given.items() if known is None]
    if len(unknowns) > _MOST_UNKNOWNS:
        return
    faults = []
    with np.errstate(all="ignore"):
        for settings in itertools.product(np.array(_SETTINGS), repeat=len(unknowns)):
            guesses = {x: n.astype(x.dtype) for x, n in zip(unknowns, settings, strict=True)}
            probe = _Probe(combiner, given | guesses)
            for elements in probe.domains():
                faults.append(probe.fault(*elements))
                if faults[-1] is None:
                    return
    if shown := next(filter(None, faults), None):
        raise TraceError(
            f"reduce's fn is not {shown}",
            "reduce combines elements in any order: use scan for one after another, "
            "and break ties by position",
        )


class _Probe:
    def __init__(self, combiner: Function, given: Mapping[Value, Any]) -> None:
        self._combiner, self._given = combiner, {x: np.asarray(n) for x, n in given.items()}
        self._dtypes = [x.dtype for x in combiner.results]
        met = {*self._dtypes, *(op.result.dtype for op in combiner.ops)} & dtypes.INEXACT
        # The floor allows for an epsilon in a divisor.
        self._tolerance = max([1e-4, *(8 * float(dtypes.finfo(x).eps) for x in met)])

    def fn(self, a: Elements, b: Elements) -> Elements:
        values = dict(zip(self._combiner.params, [*a, *b], strict=False)) | self._given
        for op in self._combiner.ops:
            if op.result not in values:
                (values[op.result],) = evaluate(op, [values[x] for x in op.operands], {})
        return [np.broadcast_to(values[x], _PROBES) for x in self._combiner.results]

    def domains(self) -> Iterator[list[Elements]]:
        """Three elements for each probe. They do not tie, as a search for the best may count on."""
        rng = np.random.default_rng(0)
        shape = len(self._dtypes), _PROBES, 9
        digits = (rng.random(shape).argsort() + 1).transpose(2, 0, 1)[:6]
        digits[3:] = np.where(rng.random((3, 1, _PROBES)) < 0.3, digits[:3], digits[3:])
        for scaling in _SCALINGS:
            six = [
                [_scaled(*x, *scaling) for x in zip(each, self._dtypes, strict=True)]
                for each in digits
            ]
            yield list(six[:3])
            # Results have the form that `fn` expects, such as being 0 or 1.
            yield list(map(self.fn, six[:3], six[3:]))
            # One that steers the others, such as a sign or a setting, may be the same throughout.
            for i, n in itertools.product(self._steering(), np.array([7, -1])):
                yield [[*x[:i], np.full_like(x[i], n), *x[i + 1 :]] for x in six[:3]]

    def _steering(self) -> list[int]:
        """The operands that the result for another depends on."""
        count = len(self._dtypes)
        sources = {x: {i % count} for i, x in enumerate(self._combiner.params[: 2 * count])}
        for op in self._combiner.ops:
            sources[op.result] = {i for x in op.operands for i in sources.get(x, ())}
        results = enumerate(self._combiner.results)
        return sorted({i for own, x in results for i in sources.get(x, ()) if i != own})

    def fault(self, a: Elements, b: Elements, c: Elements) -> str | None:
        """A counterexample in words. None if there is none, and "" if the probes show nothing."""
        ab, ba = self.fn(a, b), self.fn(b, a)
        left, right = self.fn(ab, c), self.fn(a, self.fn(b, c))
        is_finite = np.isfinite(_largest(a, b, c, ab, ba, left, right)).all(0)
        for law, x, y, names in [
            ("associative", left, right, ("fn(fn({0}, {1}), {2})", "fn({0}, fn({1}, {2}))")),
            ("commutative", ab, ba, ("fn({0}, {1})", "fn({1}, {0})")),
        ]:
            allowed = _largest(a, b, c, ab, x, y) * self._tolerance
            differs = np.any(list(map(_differ, x, y, allowed)), 0)
            for i in np.flatnonzero(is_finite & differs).tolist():
                one, other = (name.format(*(_shown(e, i) for e in (a, b, c))) for name in names)
                return f"{law}: {one} is {_shown(x, i)}, but {other} is {_shown(y, i)}"
        # Where it saturates, any function gives one value in any order.
        varies = any(len(set(x[is_finite].tolist())) > 1 for x in ab)
        return None if varies and is_finite.sum() >= _PROBES / 2 else ""


def _scaled(digits: np.ndarray, dtype: DType, factor: float, offset: float) -> np.ndarray:
    if dtype == dtypes.bool_:
        return digits % 2 == 1
    x = digits * factor + offset
    if dtype in dtypes.INTEGER and factor % 1:
        x = digits
    return (x + 1j * x[::-1] if dtype in dtypes.COMPLEX else x).astype(dtype)


def _largest(*elements: Elements) -> np.ndarray:
    return np.abs(np.array(elements, np.complex128)).max(0)


def _differ(x: np.ndarray, y: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    return abs(x.astype(np.complex128) - y) > allowed if x.dtype in dtypes.INEXACT else x != y


def _shown(elements: Elements, probe: int) -> str:
    text = ", ".join(str(x[probe]) for x in elements)
    return text if len(elements) == 1 else f"({text})"
