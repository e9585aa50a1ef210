"""Hidden arguments: constants of a trace that are passed at each call, and not compiled in."""

import itertools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.driver.runner import Runner
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder
from edgewise.ir.core import Function, Value
from edgewise.ir.ops.rules import inverse
from edgewise.ir.types import TensorType
from edgewise.passes.targets.underflow import holds_subnormals
from edgewise.passes.transforms.lift_constants import Outline, lift_constants
from edgewise.passes.transforms.shifted_tables import in_tiles, only_selected, read_whole
from edgewise.runtime import memory
from edgewise.runtime.cache import bounded_cells


class Passing(NamedTuple):
    """How an array is passed so that it need not be copied."""

    type: TensorType
    axes: tuple[int, ...]
    """In their order in memory."""
    skipped: int = 0
    """XLA reads only from an aligned address, so it is given this many elements more in front."""

    @staticmethod
    def of(array: np.ndarray, in_place: bool = False) -> "Passing":
        axes = tuple(sorted(range(array.ndim), key=lambda axis: -array.strides[axis]))
        if array.flags.c_contiguous or not array.transpose(axes).flags.c_contiguous:
            axes = tuple(range(array.ndim))
        skipped, odd = divmod(array.ctypes.data % memory.ALIGNMENT, array.itemsize)
        is_table = array.nbytes >= memory.SMALLEST_KEPT and array.dtype != dtypes.bool_
        in_place &= is_table and not odd and array.transpose(axes).flags.c_contiguous
        return Passing(TensorType(array.shape, array.dtype), axes, skipped * in_place)

    def parameter(self, builder: Builder) -> Value:
        shape, size = tuple(self.type.shape[axis] for axis in self.axes), self.type.size
        if not self.skipped:
            x = builder.param(self.type.with_shape(shape), "hidden")
        else:
            x = builder.param(self.type.with_shape((self.skipped + size,)), "hidden")
            x = ops.reshaped(ops.slice_(x, start=(self.skipped,), shape=(size,)), shape)
        return ops.transposed(x, inverse(self.axes))

    def argument(self, array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            return array
        array = np.asarray(array).transpose(self.axes)
        return memory.from_aligned_address(array, self.skipped) if self.skipped else array


Compile = Callable[[Function, Sequence[Any]], Runner]
"""It is also given the hidden arguments that every call reads anew, and None for the others."""


class Lifted(NamedTuple):
    runner: Runner
    passed: dict[int, Passing]
    """By the constant's position in the outline."""
    compiled_in: dict[int, bytes]


def with_hidden(function: Function, constants: Sequence[Any], passed: Mapping[int, Passing]) -> Any:
    return lift_constants(function, {id(constants[i]): x.parameter for i, x in passed.items()})


def _in_place(
    function: Function, constants: Sequence[Any], passed: Mapping[int, Passing]
) -> tuple[Function, list[int]]:
    """The function to compile, and the tables that XLA would copy whole all the same."""
    positions = enumerate(passed.items(), len(function.params))
    shifted = {position: i for position, (i, how) in positions if how.skipped}
    function = in_tiles(with_hidden(function, constants, passed), shifted)
    return function, [shifted[position] for position in read_whole(function, shifted)]


def _compiled(
    function: Function, constants: Sequence[Any], is_live: Mapping[int, bool], compile: Compile
) -> tuple[Runner, dict[int, Passing]]:
    """A table is passed as it is if kernels alone read it. Otherwise XLA needs it shifted."""
    shifted = {i: Passing.of(constants[i], live) for i, live in is_live.items()}
    selected = only_selected(function, {id(constants[i]) for i, x in shifted.items() if x.skipped})
    plain = [i for i in shifted if id(constants[i]) in selected]
    while True:
        passed = shifted | {i: Passing.of(constants[i]) for i in plain}
        lifted_function, copied = _in_place(function, constants, passed)
        if copied:  # It is quicker to stage those, as a NumPy argument is.
            passed |= {i: Passing.of(constants[i]) for i in copied}
            lifted_function, _ = _in_place(function, constants, passed)
        hidden = [how.argument(constants[i]) if is_live[i] else None for i, how in passed.items()]
        runner = compile(lifted_function, hidden)
        params = dict(zip(passed, itertools.count(len(function.params))))
        if plain == (lent := [i for i in plain if params[i] in runner.built.lent]):
            return runner, passed
        plain = lent


class Executables:
    """One for each outline. A constant that differs from the last time becomes an argument."""

    def __init__(self, capacity: int) -> None:
        self._latest = bounded_cells(capacity)

    def runners(self) -> list[Runner]:
        return [x.value.runner for x in self._latest.cache.values() if x.value is not None]

    def find(
        self,
        function: Function,
        outline: Outline,
        key: Hashable,
        lent: Mapping[int, bool],
        likely: Collection[int],
        compile: Compile,
    ) -> Lifted:
        """The constants that are `lent` must be passed, each with whether it is read where it lies.

        Those that are `likely` to change are passed too, if there is a need to compile. A subnormal
        number is not, since only the compiler can keep it from counting as zero.
        """
        constants, latest = outline.constants, self._latest((outline.key, key))

        def must_be_seen(i: int) -> bool:
            return not constants[i].ndim and i not in lent and holds_subnormals(constants[i])

        def differing(old: Lifted) -> list[int]:
            held = old.compiled_in.items()
            changed = [i for i, x in held if i in lent or constants[i].tobytes() != x]
            return [*changed, *filter(must_be_seen, old.passed)]

        old: Lifted | None = latest.value
        if old is not None and not differing(old):
            return old
        with latest.lock:  # Threads that get here together compile once.
            if (old := latest.value) is not None:
                if not (changed := differing(old)):
                    return old
                likely = [*likely, *old.passed, *changed]
            wanted = {i: False for i in likely if not must_be_seen(i)} | dict(lent)
            runner, passed = _compiled(function, constants, dict(sorted(wanted.items())), compile)
            compiled_in = {i: x.tobytes() for i, x in enumerate(constants) if i not in passed}
            latest.value = lifted = Lifted(runner, passed, compiled_in)
        return lifted
