"""Turns a SOURCE, and the flags that go with it, into a Program."""

import argparse
import inspect
import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

import edgewise
import edgewise._tracing  # The user's code is traced here.
from edgewise.cli import user_code
from edgewise.cli.arrays import read_arrays
from edgewise.cli.options import UsageError, assignment, named_literal, named_spec
from edgewise.cli.text import name_of, read_bytes, read_text
from edgewise.driver.imported import imported
from edgewise.driver.jit import Jitted
from edgewise.driver.program import Program, from_function, load_program, trace
from edgewise.driver.spec import Spec, types_of
from edgewise.frontend.capture.hooks import adapted
from edgewise.frontend.core import trees
from edgewise.ir.errors import TraceError
from edgewise.ir.parser import MAX_NESTING, parse_function
from edgewise.ir.types import bind_sizes
from edgewise.passes.transforms.specialize import specialize

T = TypeVar("T")
Given = Sequence[tuple[str, T]]
"""Arguments in the order given, each with its name, which is empty if it goes by position."""

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def add_arguments(
    parser: argparse.ArgumentParser, *, types: bool = True, inputs: bool = False
) -> None:
    """Adds SOURCE, --static and --bind. `types` adds --arg, and `inputs` the input files."""
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="file.py:function, module:function, an .ewir, .mlir or .mlirbc file, or an export",
    )
    if inputs:
        help = ".npy or .npz files"
        parser.add_argument("inputs", nargs="*", default=[], metavar="INPUT", help=help)
    flags = {
        "--arg": (named_spec, "TYPE", "an argument's type, such as 'f32[batch,10]' or x=2x3xf32"),
        "--static": (named_literal, "NAME=VALUE", "fix an argument, as in k=8"),
        "--bind": (assignment, "NAME=FILE", "embed an argument from a .safetensors or .npy file"),
    }
    for flag, (reader, metavar, help) in flags.items():
        if types or flag != "--arg":
            parser.add_argument(
                flag, action="append", default=[], type=reader, metavar=metavar, help=help
            )


def read_inputs(options: argparse.Namespace) -> Given[np.ndarray]:
    return [named for path in options.inputs for named in read_arrays(path)]


def specs_of(inputs: Given[np.ndarray]) -> Given[Spec]:
    return [(name, Spec(x.shape, x.dtype)) for name, x in inputs]


def load(options: argparse.Namespace, specs: Given[Spec] | None = None) -> Program:
    """The program that SOURCE names, for arguments of these types, or else those of --arg.

    Python is traced on them. A stored program needs none, and is specialized if it gets some.
    """
    specs = options.arg if specs is None else specs
    if is_python(options.source):
        where, _, function = options.source.rpartition(":")
        fixed = [*options.static, *((name, _read_bound(path)) for name, path in options.bind)]
        with user_code.reported(options.source):
            fn = user_code.find(where, function)
            return _trace(fn, function.rpartition(".")[2], specs, fixed)
    if options.source.lower().endswith(".py"):
        raise UsageError(f"name the function too, as in {options.source}:main")
    if options.static or options.bind:
        raise UsageError("--static and --bind need a Python source, such as model.py:pick")
    program = _read_stored(options.source)
    return _specialized(program, specs) if specs else program


def is_python(source: str) -> bool:
    """Whether it reads as `place:function` and names no file, as `v2:best.ewx` may."""
    where, _, function = source.rpartition(":")
    is_function = bool(where) and all(map(str.isidentifier, function.split(".")))
    return is_function and not os.path.isfile(source)


def _read_stored(path: str) -> Program:
    if path.lower().endswith(".ewx") or (os.path.isfile(path) and zipfile.is_zipfile(path)):
        return load_program(path)
    if path.lower().endswith((".mlir", ".mlirbc")):
        return imported(read_bytes(path), path)
    return from_function(parse_function(read_text(path), name_of(path)))


def _read_bound(path: str) -> Any:
    if not path.lower().endswith((".npy", ".npz")):
        return edgewise.load(path)
    arrays = read_arrays(path)
    if all(name for name, _ in arrays):
        return _nested(arrays)
    return arrays[0][1] if len(arrays) == 1 else [array for _, array in arrays]


def in_order(program: Program, given: Given[T]) -> list[T]:
    """What is given for each of a program's flat parameters."""
    # The IR has a path such as "batch.input ids" only as an identifier.
    names = [x for name, part in program._arguments.items() for x in trees.leaf_names(part, name)]
    if len(names) == len(given) == 1:
        return [given[0][1]]
    named = {name: x for name, x in given if name}
    by_position = [x for name, x in given if not name]
    if not len(named) + len(by_position) == len(given) == len(names) or named.keys() - names:
        shown = ", ".join(name or "one without a name" for name, _ in given) or "nothing"
        raise TraceError(
            f"{program._function.name} takes ({', '.join(names)}), but is given {shown}",
            "give each argument once, by position or by name",
        )
    return [named.pop(name) if name in named else by_position.pop(0) for name in names]


def _specialized(program: Program, specs: Given[Spec]) -> Program:
    function = program._function
    names = [param.name for param in function.params]
    sizes = bind_sizes(names, function.param_types, types_of(in_order(program, specs), names))
    return Program(specialize(function, sizes), program._arguments, program._results)


def _nested(named: Given[Any]) -> dict[str, Any]:
    """Dicts from dotted names: `params.w` is the key "w" of the argument `params`."""
    root: dict[str, Any] = {}
    for name, value in named:
        *path, last = name.split(".")
        if len(path) > MAX_NESTING:
            raise TraceError(f"{name:.80} is nested over {MAX_NESTING} deep", "use fewer dots")
        node: Any = root
        for key in path:
            node = node.setdefault(key, {}) if isinstance(node, dict) else None
        if not isinstance(node, dict) or last in node:
            raise TraceError(f"{name} is given twice", "give each argument once")
        node[last] = value
    return {name: _with_lists(node) for name, node in root.items()}


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node.keys() == set(map(str, range(len(node)))):
        return [_with_lists(node[str(position)]) for position in range(len(node))]
    return {key: _with_lists(child) for key, child in node.items()}


def _trace(fn: Callable[..., Any], name: str, specs: Given[Spec], fixed: Given[Any]) -> Program:
    """Traces a function whose only parameters are those of `fn` that are not fixed."""
    signature = user_code.signature(fn)
    constants = _nested(fixed) if len(dict(fixed)) < len(fixed) else dict(fixed)
    traced = _assign(fn, name, signature, specs, constants)

    def unfixed(*values: Any) -> Any:
        arguments = constants | dict(zip(traced, values, strict=True))
        return _call(fn, signature, arguments)

    positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(parameter, positional) for parameter in traced]
    unfixed.__name__ = name
    unfixed.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return trace(unfixed, *traced.values())


def _assign(
    fn: Callable[..., Any],
    name: str,
    signature: inspect.Signature,
    specs: Given[Spec],
    constants: Mapping[str, Any],
) -> dict[str, Any]:
    """The Specs of each traced parameter, in the signature's order."""

    def complaint(fault: str) -> TraceError:
        return TraceError(
            f"{name}({', '.join(signature.parameters)}) {fault}",
            "give each argument once: an array with --arg or as an input file, "
            "a fixed value with --static, or stored arrays with --bind",
        )

    plain = {p.name: p for p in signature.parameters.values() if p.kind not in _VARIADIC}
    kinds = {p.kind: p.name for p in signature.parameters.values()}
    if len(specs) == 1 and specs[0][0].partition(".")[0] not in plain and _VARIADIC[1] not in kinds:
        specs = [("", specs[0][1])]  # A lone array may have any name in its file.
    named = _nested([(label, spec) for label, spec in specs if label])
    if both := named.keys() & constants.keys():
        raise complaint(f"is given {min(both)} twice")
    unknown = (named.keys() | constants.keys()) - plain.keys()
    if unknown and not (
        inspect.Parameter.VAR_KEYWORD in kinds and all(map(str.isidentifier, unknown))
    ):
        raise complaint(f"has no parameter {min(unknown)}")

    static = fn._signature.static if isinstance(fn, Jitted) else ()
    free = [p for p in plain if p not in named and p not in constants and p not in static]
    if rest := kinds.get(inspect.Parameter.VAR_POSITIONAL):
        free = [p for p in free if plain[p].kind is not inspect.Parameter.KEYWORD_ONLY]
    by_position = [spec for label, spec in specs if not label]
    named |= dict(zip(free, by_position, strict=False))
    if extra := by_position[len(free) :]:
        if not rest:
            raise complaint(
                f"is given {len(by_position)} arrays by position, but has room for {len(free)}"
            )
        named[rest] = tuple(extra)
    for p in plain.values():
        if p.default is p.empty and p.name not in named and p.name not in constants:
            raise complaint(f"is given nothing for {p.name}")
    return {p: named[p] for p in (*signature.parameters, *named) if p in named}


def _call(fn: Callable[..., Any], signature: inspect.Signature, arguments: dict[str, Any]) -> Any:
    bound = signature.bind_partial()
    for p in signature.parameters.values():
        if p.name in arguments:
            bound.arguments[p.name] = arguments.pop(p.name)
        elif p.kind is p.POSITIONAL_ONLY:
            bound.arguments[p.name] = p.default
    return adapted(fn)(*bound.args, **bound.kwargs, **arguments)
