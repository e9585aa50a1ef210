"""`Program`: a traced function, which can be printed, lowered and compiled."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise import _arguments, _export
from edgewise._backends import Backend, Built, choose_device, find_backend
from edgewise._jit import EXECUTABLES_PER_FUNCTION, Entry, Jitted
from edgewise._runner import Runner
from edgewise._signature import Signature
from edgewise._spec import Spec, types_of
from edgewise.frontend import trees
from edgewise.frontend.host import host_array
from edgewise.frontend.operands import PYTHON_DTYPES, holds_arrays, kind_rank, value
from edgewise.frontend.tracing import Parameter, trace_flat, tracers_in
from edgewise.frontend.trees import Structure
from edgewise.ir.builder import inline
from edgewise.ir.context import context
from edgewise.ir.core import Function
from edgewise.ir.errors import DTypeError, ParseError, TraceError
from edgewise.ir.interpreter import sizes_for
from edgewise.ir.parser import parse_function
from edgewise.ir.printer import print_function
from edgewise.ir.types import TensorType, substitute
from edgewise.passes.check_shapes import check_shapes
from edgewise.passes.pipeline import prepare
from edgewise.passes.specialize import specialize
from edgewise.runtime.cache import BoundedCache


class Program:
    """A function in edgewise's IR, with the nesting of its arguments and results.

    `trace`, `parse` and `load_program` make one. `str(program)` is its IR text.
    """

    def __init__(
        self, function: Function, arguments: Mapping[str, Structure], results: Structure
    ) -> None:
        self._function = function
        self._arguments = arguments
        self._results = results

    def __str__(self) -> str:
        return print_function(self._function)

    def __repr__(self) -> str:
        params = ", ".join(f"{x.name}: {x.type}" for x in self._function.params)
        return f"<Program {self._function.name}({params})>"

    def _repr_html_(self) -> str | None:
        from edgewise._page import for_notebook

        return for_notebook(self._function)

    def stablehlo(self, target: str = "portable") -> str:
        """The StableHLO module, as text, for "portable", "cpu" or "gpu"."""
        from edgewise.lowering.module import lower, to_text

        return to_text(lower(prepare(self._function, target).function))

    def compile(self, backend: str | None = None, device: str | None = None) -> Callable[..., Any]:
        """A function that runs the program. Static arguments may be left out of its calls."""
        return CompiledProgram(self, find_backend(backend), device)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an `.ewx` file for `load_program`. If that fails, an existing file stays whole.

        A path that ends in `.mlir` gets StableHLO text instead, for use without edgewise, and a
        manifest beside it that ends in `.json`.
        """
        _export.save(path, _export.Contents(self._function, self._arguments, self._results))

    def _leaves(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        every = list(self._arguments)
        needed = [
            name
            for name, part in self._arguments.items()
            if part is None or part[0] is not trees.Static
        ]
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


class CompiledProgram:
    def __init__(self, program: Program, backend: Backend, device: str | None) -> None:
        self.__name__ = program._function.name
        self._program = program
        self._backend = backend
        self._device = device
        self._entries: BoundedCache[Entry] = BoundedCache(EXECUTABLES_PER_FUNCTION)
        self._for_all_sizes: Built | None = None
        choose_device(self._backend, device, None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self._program._function
        leaves = list(map(as_declared, self._program._leaves(args, kwargs), function.params))
        if context.builder is not None:
            values = [
                value(leaf, _weak_target(leaf, param))
                for leaf, param in zip(leaves, function.params, strict=True)
            ]
            sizes = sizes_for(function, [x.type for x in values])
            return tracers_in(self._program._results, inline(specialize(function, sizes), values))
        leaves = [
            _arguments.read(leaf, x.name) for leaf, x in zip(leaves, function.params, strict=True)
        ]
        return self._entries.get(tuple(map(_arguments.key, leaves)), lambda: self._entry(leaves))(
            leaves
        )

    def _entry(self, leaves: Sequence[Any]) -> Entry:
        function, backend = self._program._function, self._backend
        sizes = sizes_for(function, list(map(_arguments.type_of, leaves)))
        device = choose_device(backend, self._device, _arguments.shared_device(leaves))
        if backend.takes_named_dims:
            built = self._for_all_sizes = self._for_all_sizes or backend.build(function, device, ())
        else:
            built = backend.build(specialize(function, sizes), device, ())
        types: list[TensorType] = [substitute(type, sizes) for type in function.result_types]
        runner = Runner(built, device, [x.name for x in function.params], types)
        return Entry(runner, self._program._results)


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
    if array.size and kind_rank(array.dtype) > kind_rank(param.dtype):
        return array
    try:
        return np.array(leaf, param.dtype)
    except OverflowError as error:
        raise DTypeError(f"argument {param.name}: {error}", f"it must be {param.type}") from None


def trace(
    fn: Callable[..., Any], *args: Any, static_argnames: str | Iterable[str] = (), **kwargs: Any
) -> Program:
    """Traces `fn` on Specs, arrays or numbers, which all become the program's arguments.

    Arrays that `fn` closes over are embedded. A jitted function keeps its static arguments.
    """
    signature = Signature(fn, static_argnames)
    if isinstance(fn, Jitted):
        signature.static |= fn._signature.static
    leaves, structure = signature.flatten(args, kwargs)
    names = signature.leaf_names(structure)
    specs = {name: leaf for name, leaf in enumerate(leaves) if isinstance(leaf, Spec)}
    declared = dict(
        zip(specs, types_of(list(specs.values()), [names[i] for i in specs]), strict=True)
    )
    parameters = [
        Parameter(name, declared[i])
        if i in declared
        else _arguments.parameter(name, _arguments.read(leaf, name))
        for i, (name, leaf) in enumerate(zip(names, leaves, strict=True))
    ]
    traced = trace_flat(
        signature.flat_function(structure), parameters, signature.name, nested=False
    )
    return Program(traced.function, dict(signature.arguments(structure)), traced.results)


def from_function(function: Function) -> Program:
    """A program with one flat argument for each parameter, and one result or a tuple of them."""
    count = len(function.results)
    results: Structure = None if count == 1 else (tuple, None, (None,) * count)
    return Program(check_shapes(function), dict.fromkeys(x.name for x in function.params), results)


def parse(text: str) -> Program:
    """Reads and checks IR text, as `str(program)` gives it."""
    if not isinstance(text, str):
        raise ParseError(f"parse needs text, but has {type(text).__name__}", "read the file first")
    return from_function(parse_function(text))


def load_program(path: str | os.PathLike[str]) -> Program:
    """Reads what `Program.save` wrote. It runs no code from the file, and needs no source."""
    return Program(*_export.load(path))
