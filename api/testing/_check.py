"""`check`: runs a function on every backend, and compares each with the reference."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from edgewise.driver.program import Program
from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError, EdgewiseError, TraceError
from edgewise.testing._compare import Arrays, Outcome, Tolerance
from edgewise.testing._contenders import Contender, contenders, reference
from edgewise.testing._diagnosis import Allowed, Diagnosis, Fault
from edgewise.testing._inputs import Case, seeded
from edgewise.testing._report import Disagreement, Report, Row, first_difference, op_name, shown
from edgewise.testing._reproducer import save_reproducer
from edgewise.testing._shrink import shrink
from edgewise.testing._subject import MOST_STREAMED, Inputs, Subject, argument_lists


def check(
    fn: Callable[..., Any] | Program,
    *args: Any,
    backends: str | Iterable[str] | None = None,
    dynamic_dims: bool = False,
    inputs: Inputs | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Report:
    """Raises AssertionError, with the report, if a backend disagrees with the reference on `fn`.

    `fn` is a function or a Program; `args` are arrays, numbers or Specs. It runs on `args`, and on
    seeded inputs of their types: random, with ties, NaN, infinities, zeros, subnormals and integer
    extremes, and at several sizes of each named dimension. `inputs` replaces the seeded ones: a
    list of argument tuples, or a function of a NumPy `Generator` that returns or yields them.

    `backends` defaults to all that are installed; "xla" runs with each target's schedules, and on
    the GPU too if there is one. `dynamic_dims` runs everything again with the dimensions named.
    Integers must be equal, and floats within `rtol` and `atol`, which default to 1e-5 for float32.
    """
    __tracebackhide__ = True
    report = compare(fn, args, backends, dynamic_dims, inputs, Tolerance(rtol, atol))
    if not report.ok:
        raise AssertionError(str(report))
    return report


def compare(
    fn: Callable[..., Any] | Program,
    args: Sequence[Any],
    backends: str | Iterable[str] | None,
    dynamic_dims: bool,
    inputs: Inputs | None,
    tolerance: Tolerance,
    folder: str | None = None,
) -> Report:
    """The report, whatever it says. Reproducers go into `folder`."""
    field = contenders(backends)
    calls, had_more = ([], False) if inputs is None else argument_lists(inputs)
    from_first_call = calls and not args and not isinstance(fn, Program)
    subject = Subject(fn, calls.pop(0) if from_first_call else args)
    cases = subject.given + [subject.case(f"inputs {i + 1}", x) for i, x in enumerate(calls)]
    sizes = subject.function.sizes_in(cases[0].arrays) if cases else {}
    if inputs is None:
        cases += seeded(subject.function, subject.numbers, sizes)
    if not cases:
        raise TraceError(
            f"there is no input to check {subject.function.name} on",
            "give arrays or `inputs`; a seeded input is dropped if a loop does not end on it",
        )
    trial = _Trial(subject, tolerance, folder)
    if had_more:
        trial.report.note(f"only the first {MOST_STREAMED} inputs were taken; a list has no limit")
    trial.run(field, subject.function, cases)
    if dynamic_dims:
        trial.run_dynamic(field, cases, sizes, seed=inputs is None)
    trial.require(field, named=backends is not None)
    return trial.report


class _Trial:
    def __init__(self, subject: Subject, tolerance: Tolerance, folder: str | None) -> None:
        self.report = Report(subject.function.name)
        self._subject, self._tolerance, self._folder = subject, tolerance, folder
        self._reference = reference()
        self._rows: dict[str, Row] = {}
        self._refusals: dict[str, BackendError] = {}
        self._first_at: dict[object, Row] = {}
        self._diagnoses: dict[Contender, Diagnosis] = {}

    def run_dynamic(
        self, field: list[Contender], cases: list[Case], sizes: dict[str, int], seed: bool
    ) -> None:
        """On the same cases, the static function is the judge; at other sizes, there is none."""
        function, new_sizes, refused = self._subject.dynamic
        for size, why in refused.items():
            self.report.note(f"dimensions of size {size} stay fixed: {why}")
        if not new_sizes:
            return self.report.note("no dimension was left to make dynamic")
        others = [x for x in field if x.backend != "reference"]
        self.run([self._reference, *others], function, cases, judge=self._subject.function)
        if seed:
            seen = {tuple(x.shape for x in case.arrays) for case in cases}
            more = seeded(function, self._subject.numbers, sizes | new_sizes)
            fresh = (case for case in more if tuple(x.shape for x in case.arrays) not in seen)
            self.run(others, function, fresh)

    def run(
        self,
        field: Sequence[Contender],
        function: Function,
        cases: Iterable[Case],
        judge: Function | None = None,
    ) -> None:
        """A backend stops at its first disagreement."""
        label = "" if function is self._subject.function else ", dynamic"
        for case in cases:
            expected = self._reference.run(judge or function, case.arrays)
            for contender in field:
                name = f"{contender}{label}"
                if name not in self._rows:
                    self._rows[name] = Row(name)
                    self.report.rows.append(self._rows[name])
                if not self._rows[name].disagree:
                    self._run_one(contender, self._rows[name], function, case, expected)

    def _run_one(
        self, contender: Contender, row: Row, function: Function, case: Case, expected: Outcome
    ) -> None:
        if case.is_seeded and row.ran and contender.is_too_slow_for(function, case.arrays):
            row.not_run += 1
            return self.report.note(f"{contender.backend} is slow, so it skips large seeded inputs")
        try:
            finding = self._finding(contender, function, case.arrays, expected)
        except BackendError as error:
            if contender.target is None:  # XLA has to run everything; the others say what not.
                row.not_run += 1
                if self._refusals.setdefault(contender.backend, error) is error:
                    self.report.note(f"{contender} did not run: {error.message}; {error.hint}")
                return
            finding = Fault(None, case.arrays, expected, error)
        if finding is None:
            row.same_error += isinstance(expected, EdgewiseError)
            row.agree += not isinstance(expected, EdgewiseError)
        elif isinstance(finding, Allowed):
            row.allowed += 1
            op = finding.op
            what = (
                f"{op_name(op)}{f' at {op.location}' if op.location else ''}" if op else "a result"
            )
            why = ", and ".join(sorted(finding.reasons))
            self.report.note(f"on {contender.backend}, {what} differs only because {why}")
        else:
            row.disagree += 1
            first = self._first_at.setdefault((contender.backend, _identity(finding)), row)
            if first is not row:
                return self.report.note(f"{row.backend} parts where {first.backend} does")
            self.report.disagreements.append(
                self._describe(contender, row, function, case, finding)
            )

    def _finding(
        self, contender: Contender, function: Function, arrays: Arrays, expected: Outcome
    ) -> Fault | Allowed | None:
        got = contender.run(function, arrays)
        if self._tolerance.agree(expected, got):
            return None
        if contender is self._reference:  # The function was traced to mean something else.
            return Fault(None, arrays, expected, got)
        if contender not in self._diagnoses:
            self._diagnoses[contender] = Diagnosis(contender, self._tolerance)
        return self._diagnoses[contender].explain(function, arrays, expected, got)

    def _describe(
        self, contender: Contender, row: Row, function: Function, case: Case, fault: Fault
    ) -> Disagreement:
        def still_fails(function: Function, arrays: Arrays) -> bool:
            nonlocal fault
            try:
                expected = self._reference.run(function, arrays)
                again = self._finding(contender, function, arrays, expected)
            except BackendError:
                return False
            if not isinstance(again, Fault) or _identity(again) != _identity(fault):
                return False
            fault = again
            return True

        # With names for its dimensions, the input can lose rows and columns too.
        if still_fails(self._subject.dynamic.function, case.arrays):
            function = self._subject.dynamic.function
        arrays = shrink(function, case.arrays, lambda arrays: still_fails(function, arrays))
        try:
            folder, commands = save_reproducer(
                function, arrays, contender, self._tolerance, self._folder
            )
        except (OSError, EdgewiseError) as error:
            folder, commands = None, []
            self.report.note(f"the reproducer was not saved: {error}")
        place = fault.op.location if fault.op else None
        return Disagreement(
            row.backend,
            case.name,
            op_name(fault.op) if fault.op else None,
            str(place) if place else None,
            place.text if place else "",
            *first_difference(fault.expected, fault.got, self._tolerance),
            {param.name: shown(x) for param, x in zip(function.params, arrays, strict=True)},
            folder,
            commands,
        )

    def require(self, field: Sequence[Contender], named: bool) -> None:
        """A backend that was asked for by name has to have run something."""
        for contender, row in itertools.product(field if named else (), self.report.rows):
            if row.backend == str(contender) and not row.ran and self.report.ok:
                raise self._refusals[contender.backend]


def _identity(fault: Fault) -> object:
    return fault.op and (fault.op.kind, fault.op.location)
