"""Turns records into cases: a function, its inputs in one type, and what it must return."""

import contextlib
import functools
import importlib
import random
import warnings
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
from table.record import Record

import edgewise as ew
from edgewise.runtime import diagnostics

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-5, "float64": 1e-11}


@functools.cache
def all_records():
    """The records of every records_*.py, by labels such as "core:argmax" and "core:argmax.2"."""
    labelled = {}
    for path in sorted(Path(__file__).parent.glob("records_*.py")):
        seen = Counter()
        for record in importlib.import_module(f"table.{path.stem}").RECORDS:
            seen[record.name] += 1
            number = f".{seen[record.name]}" if seen[record.name] > 1 else ""
            labelled[f"{path.stem.removeprefix('records_')}:{record.name}{number}"] = record
    return labelled


def leaves(tree):
    if isinstance(tree, dict):
        tree = [tree[key] for key in sorted(tree)]
    if isinstance(tree, tuple | list):
        return [leaf for part in tree for leaf in leaves(part)]
    return [] if tree is None else [tree]


def is_inexact(x):
    return x.dtype.kind in "fc" or x.dtype.name == "bfloat16"


def _ask(oracle, inputs):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return oracle(*(x.copy() for x in inputs))


@dataclass(frozen=True)
class Refusal:
    """Stands for the results where edgewise must raise."""

    error: type
    reason: str


@dataclass(frozen=True)
class Case:
    label: str
    dtype: str
    gradient: bool = False
    """Whether the function to run is the record's gradient."""

    def __str__(self):
        return f"{self.label}-{'gradient' if self.gradient else self.dtype}"

    @property
    def record(self) -> Record:
        return all_records()[self.label]

    @functools.cached_property
    def inputs(self):
        rng = np.random.default_rng(zlib.crc32(self.label.encode()))
        return tuple(map(np.asarray, self.record.inputs(rng, np.dtype(self.dtype))))

    def arguments(self, named, prefix="n"):
        """What to trace on. Axes of one size share a name; 1 keeps its number, to broadcast."""
        if not named:
            return self.inputs
        fixed = {(i, axis % self.inputs[i].ndim) for i, axis in self.record.static_axes}
        return tuple(
            ew.Spec(
                [n if n == 1 or (i, a) in fixed else f"{prefix}{n}" for a, n in enumerate(x.shape)],
                x.dtype,
            )
            for i, x in enumerate(self.inputs)
        )

    def floats_only(self, inputs):
        """The record's call as a function from its float inputs to its float results."""
        positions = [i for i, x in enumerate(inputs) if is_inexact(x)]

        def call(*floats):
            given = dict(zip(positions, floats, strict=True))
            results = self.record.call(*(given.get(i, x) for i, x in enumerate(inputs)))
            return [y for y in leaves(results) if is_inexact(y)]

        return call, [inputs[i] for i in positions]

    def call(self, *inputs):
        if not self.gradient:
            return self.record.call(*inputs)
        call, floats = self.floats_only(inputs)
        results, pull_back = ew.vjp(call, *floats)
        return pull_back([y * 0.5 + 1 for y in results])

    @functools.cached_property
    def expected(self):
        """The oracle's answer. A gradient's is the reference's, which finite differences check."""
        if self.gradient:
            return ew.jit(self.call, backend="reference")(*self.inputs)
        return _ask(self.record.oracle or self.record.call, self.inputs)

    def with_sizes_of_zero(self):
        """For each name, the inputs with that size made 0."""
        shapes = [spec.shape for spec in self.arguments(named=True)]
        for name in sorted({n for shape in shapes for n in shape if isinstance(n, str)}):
            windows = [(*(slice(0 if n == name else None) for n in s), ...) for s in shapes]
            yield tuple(x[window] for x, window in zip(self.inputs, windows, strict=True))

    def expected_when_empty(self, inputs):
        """The results of the record's call on inputs with a size of 0, or a Refusal."""
        oracle = self.record.oracle or self.record.call
        for difference in self.record.when_empty:
            if any(inputs[i].shape[axis] == 0 for i, axis in difference.axes):
                if difference.raises:
                    return Refusal(difference.raises, difference.reason)
                oracle = difference.gives
        try:
            return _ask(oracle, inputs)
        except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError) as error:
            return Refusal(ew.EdgewiseError, f"the oracle raises {error!r}")

    @functools.cached_property
    def emptied(self):
        """Inputs with a size of 0 that must be accepted, if any, and the oracle's answer.

        A gradient with elements is the reference's, which finite differences check.
        """
        choices = list(self.with_sizes_of_zero())
        random.Random(str(self)).shuffle(choices)
        for inputs in choices:
            expected = self.expected_when_empty(inputs)
            if isinstance(expected, Refusal):
                continue
            if not self.gradient:
                return inputs, expected
            floats = self.floats_only(inputs)[1]
            if not any(x.size for x in floats):
                return inputs, floats
            if all(np.isfinite(y).all() for y in leaves(expected)):  # NaN has no slope.
                return inputs, ew.jit(self.call, backend="reference")(*inputs)
        return self.inputs, self.expected

    def verify(self, results, emptied_results=None):
        self.compare(results, self.expected)
        if emptied_results is not None:
            self.compare(emptied_results, self.emptied[1])

    def compare(self, results, expected):
        found, expected = leaves(results), leaves(expected)
        assert len(found) == len(expected), "the number of results differs"
        scale = max(self.record.tolerance, 1) * 10 if self.gradient else self.record.tolerance
        for got, want in zip(found, expected, strict=True):
            assert_close(np.asarray(got), np.asarray(want), scale)


@functools.cache
def all_cases():
    """Each record in each of its types, and its gradient."""
    return [
        case
        for label, record in all_records().items()
        for case in [Case(label, dtype) for dtype in record.dtypes]
        + [Case(label, "float64", gradient=True)] * record.differentiable
    ]


def assert_close(got, want, scale=1):
    """Types and integers are exact. Floats may differ by `scale` times their type's tolerance."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape), (
        f"got {got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
    )
    if not is_inexact(want):
        np.testing.assert_array_equal(got, want)
        return
    tolerance = scale * TOLERANCES[ml_dtypes.finfo(want.dtype).dtype.name]
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(got.astype(wide), want.astype(wide), tolerance, tolerance)


def run_together(cases, backend, named):
    """For each case, its exception or its results, from one compile if all goes well.

    With named dimensions the program runs again, for the results on `case.emptied`.
    """

    def together(inputs):
        return [case.call(*args) for case, args in zip(cases, inputs, strict=True)]

    # A batch that fails is halved, so the many compiles that would find its op are wasted.
    hurried = mock.patch.object(diagnostics, "_first_to_fail", side_effect=RuntimeError)
    try:
        arguments = [case.arguments(named, f"case{i}_") for i, case in enumerate(cases)]
        compiled = ew.trace(together, arguments).compile(backend)
        with hurried if len(cases) > 1 else contextlib.nullcontext():
            runs = [compiled([case.inputs for case in cases])]
        if named:
            runs.append(compiled([case.emptied[0] for case in cases]))
        return dict(zip(cases, zip(*runs, strict=True), strict=True))
    except Exception as error:
        if len(cases) == 1:
            return {cases[0]: error}
    halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    return {c: y for half in halves for c, y in run_together(half, backend, named).items()}
