"""`Program`: a traced function, which can be printed, lowered and compiled."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.driver.arguments import all_from_numpy, key_of, read_argument, type_of
from edgewise.driver.backends import Backend, choose_device, find_backend
from edgewise.driver.compiled import Compiled, Entry, printout_for, runner_for
from edgewise.driver.dumps.page import for_notebook
from edgewise.driver.formats import export
from edgewise.driver.formats.export.manifest import Contents
from edgewise.driver.jit import signature_of
from edgewise.driver.signature import Call
from edgewise.driver.spec import Spec, types_of
from edgewise.driver.targets import compile_for, find_target
from edgewise.frontend.core import trees
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.operands import PYTHON_DTYPES, holds_arrays, kind_rank, value
from edgewise.frontend.core.trees import Structure
from edgewise.frontend.core.user_code import tracers_in
from edgewise.ir import ops
from edgewise.ir.builder import inline
from edgewise.ir.core import Function
from edgewise.ir.errors import DTypeError, ParseError, TraceError
from edgewise.ir.interpreter import sizes_for
from edgewise.ir.location import Location, user_location, warn_at
from edgewise.ir.parser import parse_function
from edgewise.ir.printer import print_function
from edgewise.ir.types import TensorType
from edgewise.passes.check_shapes import check_shapes
from edgewise.passes.transforms.specialize import specialize
from edgewise.passes.transforms.transcript import transcribe


class Program:
    """A function in edgewise's IR, with the nesting of its arguments and results.

    `trace`, `parse` and `load_program` make one. `str(program)` is its IR text.
    """

    def __init__(
        self,
        function: Function,
        arguments: Mapping[str, Structure],
        results: Structure,
        traced_at: Location | None = None,
    ) -> None:
        self._function = function
        self._arguments = arguments
        self._results = results
        self._traced_at = traced_at

    def __str__(self) -> str:
        return print_function(self._function)

    def __repr__(self) -> str:
        params = ", ".join(f"{x.name}: {x.type}" for x in self._function.params)
        return f"<Program {self._function.name}({params})>"

    def __getstate__(self) -> bytes:
        return export.to_bytes(Contents(self._function, self._arguments, self._results))

    def __setstate__(self, data: bytes) -> None:
        self._function, self._arguments, self._results = export.from_bytes(data)
        self._traced_at = None

    def __copy__(self, memo: Any = None) -> Program:
        return self  # It never changes.

    __deepcopy__ = __copy__

    def _repr_html_(self) -> str | None:
        return for_notebook(self._function, self._traced_at)

    def stablehlo(self, target: str = "portable") -> str:
        """The StableHLO module for a target, such as "portable", "cpu" or "gpu", as text."""
        found = find_target(target)
        return compile_for(export.essentials(self._function), found).text()

    def compile(
        self, backend: str | None = None, device: str | None = None, *, target: str | None = None
    ) -> Callable[..., Any]:
        """A function that runs the program. Static arguments may be left out of its calls."""
        return CompiledProgram(self, find_backend(backend, target), device)

    def save(self, path: str | os.PathLike[str], target: str = "portable") -> None:
        """Writes an `.ewx` file for `load_program`. If that fails, an existing file stays whole.

        What depends on constants alone is computed now: for `x - train.mean(0)`, the file holds the
        mean and not the rows.

        A path that ends in `.mlir` gets StableHLO text instead, for use without edgewise, and a
        manifest beside it that ends in `.json`. With `target="iree"`, the StableHLO in either file
        avoids what IREE lacks or gets wrong.
        """
        warn_of_prints(self._function, "an export")
        found = find_target(target)
        function = export.essentials(self._function)
        export.save(path, Contents(function, self._arguments, self._results), found)

    def _leaves(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        every = list(self._arguments)
        needed = [name for name, part in self._arguments.items() if not trees.is_static(part)]
        order = (
            needed if len(args) <= len([name for name in needed if name not in kwargs]) else every
        )
        given = {**dict(zip(order, args, strict=False)), **kwargs}
        if len(given) != len(args) + len(kwargs) or not set(needed) <= given.keys() <= set(every):
            raise TraceError(
                f"{self._function.name} takes the arguments ({', '.join(needed)}), "
                f"but is given {len(args)} by position and {len(kwargs)} by name",
                "pass each of them once",
            )
        return [
            leaf
            for name, part in self._arguments.items()
            if name in given
            for leaf in trees.leaves_like(part, given[name], f"argument {name}")
        ]


Program.__module__ = "edgewise"  # For pickles.


class CompiledProgram(Compiled):
    def __init__(self, program: Program, backend: Backend, device: str | None) -> None:
        super().__init__()
        choose_device(backend, device, None)
        self.__name__ = program._function.name
        self._program, self._function = program, program._function
        self._backend, self._device = backend, device
        self._to_run, self._transcript = transcribe(program._function)
        self._building = backend
        if backend.takes_named_dims:
            build_once = functools.cache(
                lambda device: backend.build(self._to_run, backend.target, device, (), {})
            )
            self._building = backend._replace(build=lambda _, __, device, *___: build_once(device))

    def _declared(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterable[Any]:
        params = self._function.params
        return zip(
            map(as_declared, self._program._leaves(args, kwargs), params), params, strict=True
        )

    def _inline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        values = [value(leaf, _weak_target(leaf, x)) for leaf, x in self._declared(args, kwargs)]
        results = inline(_specialized(self._function, (x.type for x in values)), values)
        return tracers_in(self._program._results, results)

    def __reduce__(self) -> Any:
        name, target = self._backend.name, self._backend.target
        again = operator.methodcaller("compile", name, self._device, target=target and target.name)
        return again, (self._program,)

    def __copy__(self, memo: Any = None) -> CompiledProgram:
        return self  # It never changes.

    __deepcopy__ = __copy__

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves = [read_argument(leaf, x.name) for leaf, x in self._declared(args, kwargs)]

        def make() -> Entry:
            function = _specialized(self._to_run, map(type_of, leaves))
            runner = runner_for(function, leaves, self._building, self._device)
            as_numpy = all_from_numpy(leaves) and not self._device
            printout = printout_for(self._transcript, lambda: self._function, self._backend, runner)
            return Entry(runner, self._program._results, as_numpy, printout)

        entry = self._entries(tuple(map(key_of, leaves)), make)
        self._keep_warm(args, kwargs, leaves, entry.shortcut)
        return entry(leaves)


def _specialized(function: Function, types: Iterable[TensorType]) -> Function:
    return specialize(function, sizes_for(function, list(types)))


def warn_of_prints(function: Function, where: str) -> None:
    for op in function.walk():
        if op.kind is ops.print_:
            warn_at(op.location, f"this print is left out of {where}")


def _weak_target(leaf: Any, param: Any) -> Any:
    fits = getattr(leaf, "_weak", False) and kind_rank(leaf.dtype) <= kind_rank(param.dtype)
    return param.dtype if fits else None


def as_declared(leaf: Any, param: Any) -> Any:
    """Python's numbers, and lists of them, take the parameter's type if it is of their kind."""
    is_python = type(leaf) in PYTHON_DTYPES or (
        isinstance(leaf, list | tuple) and not holds_arrays(leaf)
    )
    if not is_python:
        return leaf
    array = host_array(leaf, f"argument {param.name}")
    # A bool is more likely a static flag in the wrong place than a number.
    if type(leaf) is bool or (array.size and kind_rank(array.dtype) > kind_rank(param.dtype)):
        return array
    try:
        return np.array(leaf, param.dtype)
    except OverflowError as error:
        raise DTypeError(f"argument {param.name}: {error}", f"it must be {param.type}") from None


def trace(
    fn: Callable[..., Any], *args: Any, static_argnames: str | Iterable[str] = (), **kwargs: Any
) -> Program:
    """Traces `fn` on Specs, arrays or numbers, which all become the program's arguments.

    All that `fn` reads besides is fixed as it is now. A jitted function keeps its static arguments.
    """
    signature = signature_of(fn, static_argnames)
    # The program takes its arguments by position too, so they go in the function's order.
    kwargs = {name: kwargs[name] for name in (*signature.parameters, *kwargs) if name in kwargs}
    leaves, structure = signature.flatten(args, kwargs)
    named = list(zip(leaves, signature.leaf_names(structure), strict=True))
    specs = [(leaf, name) for leaf, name in named if isinstance(leaf, Spec)]
    declared = iter(types_of([spec for spec, _ in specs], [name for _, name in specs]))
    given = [next(declared) if isinstance(x, Spec) else read_argument(x, n) for x, n in named]
    traced = Call(signature, structure, leaves, given).snapshot()
    arguments = dict(signature.arguments(structure))
    return Program(traced.function, arguments, traced.results, user_location())


def from_function(function: Function) -> Program:
    """A program with one flat argument for each parameter, and one result or a tuple of them."""
    count = len(function.results)
    results: Structure = None if count == 1 else trees.sequence_of([None] * count, tuple)
    return Program(check_shapes(function), dict.fromkeys(x.name for x in function.params), results)


def parse(text: str) -> Program:
    """Reads and checks IR text, as `str(program)` gives it."""
    if not isinstance(text, str):
        raise ParseError(f"parse needs text, but has {type(text).__name__}", "read the file first")
    return from_function(parse_function(text))


def load_program(path: str | os.PathLike[str]) -> Program:
    """Reads what `Program.save` wrote. It runs no code from the file, and needs no source."""
    return Program(*export.load(path))
