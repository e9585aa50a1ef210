"""The function under check, and the inputs that the user has for it."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import cached_property
from typing import Any

import numpy as np

from edgewise.driver.arguments import read_argument
from edgewise.driver.program import CompiledProgram, Program, as_declared, trace
from edgewise.driver.spec import Spec
from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.dispatch import bind
from edgewise.frontend.core.operands import PYTHON_DTYPES
from edgewise.ir import dims
from edgewise.ir.calls import inline_calls
from edgewise.ir.core import Function
from edgewise.ir.errors import TraceError
from edgewise.ir.types import TensorType
from edgewise.testing._dynamic import Dynamic, Names, make_dynamic, renamed
from edgewise.testing._inputs import Case

GENERATED_CASES = 8
MOST_STREAMED = 256
"""A generator may never end."""

Inputs = Iterable[Any] | Callable[..., Any]


class Subject:
    def __init__(self, fn: Callable[..., Any] | Program, args: Sequence[Any]) -> None:
        fn = fn._program if isinstance(fn, CompiledProgram) else fn
        self._fn, self._args = fn, args
        self.program = fn if isinstance(fn, Program) else trace(fn, *args)
        self.function = inline_calls(self.program._function)
        """Without calls, so that a diagnosis finds the op that is to blame."""
        leaves = self.program._leaves(args, {}) if args or not self.function.params else []
        self.numbers = {
            i: self._array(leaf, i) for i, leaf in enumerate(leaves) if type(leaf) in PYTHON_DTYPES
        }
        """Python numbers, such as a rate or a count, are settings: they are not seeded."""
        has_specs = any(isinstance(leaf, Spec) for leaf in leaves)
        if has_specs and isinstance(fn, Program):
            raise TraceError("a Program has its types already", "give it arrays, or no arguments")
        is_complete = len(leaves) == len(self.function.params) and not has_specs
        self.given = [self.case("given", args)] if is_complete else []

    def _array(self, leaf: Any, position: int) -> np.ndarray:
        param = self.function.params[position]
        return np.array(read_argument(as_declared(leaf, param), param.name))

    def case(self, name: str, args: Sequence[Any]) -> Case:
        """Arguments of the wrong type are the caller's mistake, and no outcome to agree on."""
        arrays = [self._array(leaf, i) for i, leaf in enumerate(self.program._leaves(args, {}))]
        self.function.sizes_in(arrays)
        return Case(name, arrays)

    @cached_property
    def dynamic(self) -> Dynamic:
        return make_dynamic(self.function, self._with_names)

    def _with_names(self, names: Names) -> Function:
        if isinstance(self._fn, Program):
            return renamed(self.function, names)
        params = iter(self.function.params)

        def spec(leaf: Any, type: TensorType) -> Any:
            shape = [names.get(d, d) if isinstance(d, int) else dims.name_of(d) for d in type.shape]
            return Spec(shape, type.dtype) if shape else leaf

        leaves = self.program._leaves(self._args, {})
        specs = [spec(leaf, next(params).type) for leaf in leaves]
        structure = trees.sequence_of(self.program._arguments.values(), tuple)
        return inline_calls(trace(self._fn, *trees.unflatten(structure, specs))._function)


def argument_lists(inputs: Inputs) -> tuple[list[tuple[Any, ...]], bool]:
    """The calls that `inputs` stands for, and whether it had more. A lone argument needs no tuple.

    Each is copied as it comes, since a generator may fill the same array again.
    """
    if callable(inputs):
        make = inputs
        rng = [np.random.default_rng(0)] if inspect.signature(make).parameters else []
        bind(make, tuple(rng), {})
        first = make(*rng)
        rest = (make(*rng) for _ in range(GENERATED_CASES - 1))
        inputs = first if isinstance(first, Iterator) else itertools.chain([first], rest)
    if not isinstance(inputs, Iterable) or isinstance(inputs, str | dict | np.ndarray | Array):
        raise TraceError(
            f"inputs is a {type(inputs).__name__}",
            "give a list with a tuple of arguments for each call, or a function that makes one",
        )
    calls = (trees.map_leaves(_copied, x if type(x) is tuple else (x,)) for x in inputs)
    taken = list(itertools.islice(calls, None if isinstance(inputs, Sized) else MOST_STREAMED))
    return taken, next(calls, None) is not None


def _copied(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf
