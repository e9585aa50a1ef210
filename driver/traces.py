"""What a live capture leaves: IR, and constants of which some are passed at each call."""

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.driver import write_back
from edgewise.driver.arguments import Argument, strides_of
from edgewise.driver.array import to_device
from edgewise.driver.backends import Backend
from edgewise.driver.compiled import Entry, printout_for
from edgewise.driver.containers import count_returned
from edgewise.driver.hidden import Compile, Executables, Passing, with_hidden
from edgewise.frontend.capture import facts
from edgewise.frontend.capture.guards import Guards
from edgewise.frontend.capture.lending import View
from edgewise.frontend.capture.tracing import Capture
from edgewise.frontend.core.operands import kind_rank
from edgewise.ir import dtypes
from edgewise.ir.calls import inline_calls
from edgewise.ir.core import Function
from edgewise.ir.types import substitute
from edgewise.passes.transforms.lift_constants import outline
from edgewise.passes.transforms.padding.data_sizes import pad_data_sizes
from edgewise.passes.transforms.transcript import transcribe
from edgewise.runtime import memory
from edgewise.runtime.devices import Device

_VALUES = (facts.Bytes, facts.Buffer, facts.Pickle)


class Found(NamedTuple):
    """An executable, and the constants that it takes after the arguments."""

    entry: Entry
    passed: list[tuple[np.ndarray, Passing]]
    device: Device | None
    """Where a hidden argument that never changes is best kept."""
    constants: list[np.ndarray]


class Hidden(NamedTuple):
    """The way to a hidden argument from the objects that the guards have found."""

    slot: int = -1
    view: View | None = None
    how: Passing | None = None
    fixed: Any = None
    """The argument, if it has no slot."""


class Guarded(NamedTuple):
    """Stands for the function while the guards hold."""

    entry: Entry
    guards: Guards
    hidden: list[Hidden]
    used: list[int]
    """The slots of the arrays outside that no written argument may overlap."""

    def run(self, leaves: Sequence[Any], arguments: Sequence[Argument], found: list[Any]) -> Any:
        """The `arguments` were read from the caller's `leaves`."""
        entry = self.entry
        if entry.writes:
            write_back.check(entry.writes, leaves, arguments, [found[i] for i in self.used])
        hidden = [
            how.argument(view.of(found[slot]) if view else found[slot]) if how else fixed
            for slot, view, how, fixed in self.hidden
        ]
        return entry.nested(entry.run([*arguments, *hidden], leaves))


class Trace:
    """It holds no argument of its call, and so may outlive that."""

    def __init__(self, capture: Capture, passes_arrays: bool = False) -> None:
        """With `passes_arrays`, no array is compiled in."""
        outside = capture.watch.outside
        function, cut = pad_data_sizes(inline_calls(capture.traced.function), gated=False)
        self._whole, self._cut = inline_calls(function), tuple(cut)
        self.function, self._transcript = transcribe(self._whole)
        self.results = capture.traced.results
        self._loans = capture.watch.loans.by_constant
        # The values of the others went into the trace, and a guard keeps them as they are.
        self._live = {k for k, x in self._loans.items() if not outside.fact(facts.Bytes, x.source)}
        self._replaced = capture.replacements()
        varies = capture.obstacle or any(isinstance(x, _VALUES) for x in outside.facts)
        self._passes_arrays = bool(varies or passes_arrays)
        self._changing_numbers = capture.changing_numbers() if varies else []
        self._finishers = [(i, x) for i, x in capture.stored.finishers.items() if x]
        self._sharing = capture.stored.sharing(count_returned(self.results))
        params, written = self.function.params, capture.stored.written
        self._writes = [write_back.Write(i, r, params[i].name) for i, r in written.items()]
        self._used = capture.used if written else []

    def has_results_of(self, other: "Trace", sizes: Mapping[str, int]) -> bool:
        """Whether, at these sizes, both return and print values of the same types and nesting."""

        def outward(x: Trace) -> Any:
            types = [substitute(type, sizes) for type in x._whole.result_types]
            finished = [i for i, _ in x._finishers]
            return x.results, x._transcript.wording(), x._cut, types, finished, x._writes

        return bool(outward(self) == outward(other))

    def find(
        self,
        function: Function,
        executables: Executables,
        key: Hashable,
        compile: Compile,
        backend: Backend,
        as_numpy: bool,
    ) -> Found:
        """For the trace's function, or for one that was made from it with the same constants."""
        shape = outline(function)
        constants, loans = shape.constants, self._loans
        places = tuple(
            (k in self._live, strides_of(x.constant)) if isinstance(x.source, np.ndarray) else None
            for k, x in loans.items()
        )
        lent = {
            i: id(x) in self._live and isinstance(loans[id(x)].source, np.ndarray)
            for i, x in enumerate(constants)
            if id(x) in loans
        }
        likely = list(self._likely_to_change(constants))
        runner, passed, _ = executables.find(function, shape, (key, places), lent, likely, compile)
        printout = printout_for(
            self._transcript,
            functools.partial(with_hidden, self._whole, constants, passed),
            backend,
            runner,
        )
        entry = Entry(
            runner,
            self.results,
            as_numpy,
            printout,
            self._finishers,
            self._sharing,
            self._writes,
            self._cut,
        )
        return Found(
            entry, [(constants[i], how) for i, how in passed.items()], runner.device, constants
        )

    def _likely_to_change(self, constants: Sequence[np.ndarray]) -> Iterator[int]:
        """Large arrays count too, as XLA takes long to compile them in."""
        as_bytes = functools.cache(functools.partial(_converted, self._changing_numbers))
        for i, x in enumerate(constants):
            is_array_to_pass = self._passes_arrays or x.nbytes >= memory.SMALLEST_KEPT
            if is_array_to_pass if x.ndim else x.tobytes() in as_bytes(x.dtype):
                yield i

    def hidden(self, found: Found) -> list[Argument]:
        """For the call that was traced."""
        arrays = []
        for x, how in found.passed:
            loan = self._loans.get(id(x))
            is_on_device = loan is not None and not isinstance(loan.source, np.ndarray)
            x = loan.source if loan and is_on_device else self._replaced.get(id(x), x)
            arrays.append(how.argument(x))
        return arrays

    def sources(self, constants: Sequence[np.ndarray]) -> list[Any]:
        """The arrays that these keep alive."""
        return [getattr(self._loans.get(id(x)), "source", x) for x in constants]

    def guard(self, guards: Guards) -> Callable[[Found], Guarded]:
        """Gives what makes a `Guarded`, which may be done long after the outside has changed."""
        slots = {k: guards.slot_of(self._loans[k].source) for k in self._live}
        held = {k: x.constant.copy("K") for k, x in self._loans.items() if k not in slots}
        used = list(map(guards.slot_of, self._used))
        fixed: dict[Hashable, tuple[np.ndarray, Argument]] = {}

        def guarded(found: Found) -> Guarded:
            device = found.device

            def hidden(x: np.ndarray, how: Passing) -> Hidden:
                if id(x) in slots:
                    return Hidden(slots[id(x)], self._loans[id(x)].view, how)
                if (key := (id(x), how, device)) not in fixed:
                    array = how.argument(held.get(id(x), x))
                    fixed[key] = x, to_device(array, device) if device else array.copy()
                return Hidden(fixed=fixed[key][1])

            return Guarded(found.entry, guards, [hidden(*x) for x in found.passed], used)

        return guarded


def _converted(numbers: Sequence[Any], dtype: Any) -> set[bytes]:
    arrays = (x for x in map(np.asarray, numbers) if x.dtype in dtypes.ALL)
    arrays = (x for x in arrays if kind_rank(x.dtype) <= kind_rank(dtype))
    with np.errstate(all="ignore"):
        return {x.astype(dtype).tobytes() for x in arrays}
