"""Check IR text, run passes on it and print the outcome.

examples:
  edgewise opt pick.ewir --passes canonicalize,decompose --print-after-all
  edgewise opt pick.ewir --passes specialize:batch=8:n=50257,schedule-cpu
  edgewise opt pick.ewir --target iree --print-after-all
"""

import argparse
import functools
import re
import sys
import time
from collections.abc import Iterator, Mapping
from typing import TextIO

from edgewise.cli import diagnostics
from edgewise.cli.text import name_of, read_bytes, read_text
from edgewise.driver.dumps import colour
from edgewise.driver.dynamic.buckets import bucket_of
from edgewise.driver.imported import imported
from edgewise.driver.pipeline import Module, Pass, rewrite
from edgewise.driver.targets import PASSES, PORTABLE, TARGETS, compile_for
from edgewise.ir.core import Function
from edgewise.ir.errors import EdgewiseError, ShapeError
from edgewise.ir.lexer import split_lines
from edgewise.ir.parser import parse_function
from edgewise.ir.printer import print_function
from edgewise.passes.check_shapes import check_shapes
from edgewise.passes.transforms.padding import pad_to_bounds
from edgewise.passes.transforms.specialize import names_of, specialize

SEPARATOR = "// -----"


_KNOWN = ", ".join([*PASSES, "specialize:NAME=SIZE:...", "pad:NAME=SIZE:..."])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="IR text, an .mlir or .mlirbc file, or - for the standard input",
    )
    parser.add_argument(
        "--passes", type=_passes, action="extend", default=[], metavar="A,B", help=_KNOWN
    )
    parser.add_argument("--target", choices=list(TARGETS), help="then run all of its passes")
    switches = {
        "--print-after-all": "also print the IR after each pass, to stderr",
        "--timing": "print each pass's time, to stderr",
        "--split-input-file": f"treat the parts between lines of '{SEPARATOR}' as separate files",
        "--verify-diagnostics": "succeed if the errors are those of the expected-error comments",
    }
    for flag, help in switches.items():
        parser.add_argument(flag, action="store_true", help=help)


def _passes(listed: str) -> list[Pass]:
    return [_pass(name) for name in map(str.strip, listed.split(",")) if name]


def _pass(name: str) -> Pass:
    if name in PASSES:
        return PASSES[name]
    if not re.fullmatch(r"(specialize|pad)(:\w+=[0-9]{1,18})+", name):
        raise argparse.ArgumentTypeError(f"there is no pass {name!r}; use {_KNOWN}")
    sizes = {dim: int(size) for dim, size in re.findall(r":(\w+)=([0-9]+)", name)}
    return rewrite(name, functools.partial(_pad if name.startswith("pad") else _specialize, sizes))


def _check_names(sizes: Mapping[str, int], function: Function) -> None:
    names = names_of(function)
    if unknown := sizes.keys() - names:
        raise ShapeError(
            f"@{function.name} has no dimension called {min(unknown)}",
            f"its names are: {', '.join(sorted(names)) or 'none'}",
        )


def _specialize(sizes: Mapping[str, int], function: Function) -> Function:
    _check_names(sizes, function)
    return specialize(function, sizes)


def _pad(sizes: Mapping[str, int], function: Function) -> Function:
    """For the buckets that `jit` would use at these sizes."""
    _check_names(sizes, function)
    if missing := names_of(function) - sizes.keys():
        raise ShapeError(f"pad has no size for {min(missing)}", "give one, or specialize it first")
    specialize(function, sizes)  # They must meet the constraints.
    return pad_to_bounds(function, {name: bucket_of(size) for name, size in sizes.items()})


def main(options: argparse.Namespace) -> int:
    file = name_of(options.file)
    is_bytecode = file.lower().endswith(".mlirbc")
    text = str(imported(read_bytes(file), file)) if is_bytecode else read_text(options.file)
    failed = False
    for first_line, part in _parts(text) if options.split_input_file else [(1, text)]:
        if first_line > 1:
            print(SEPARATOR)
        error = None
        try:
            _show(_transform(part, file, first_line, options), sys.stdout)
        except EdgewiseError as raised:
            if options.traceback:
                raise
            error = raised
        complaints = [str(error)] if error else []
        if options.verify_diagnostics:
            complaints = diagnostics.mismatches(part, file, first_line, error)
        for complaint in complaints:
            print(complaint, file=sys.stderr)
            failed = True
    return int(failed)


def _parts(text: str) -> Iterator[tuple[int, str]]:
    """Each part with the number of its first line."""
    lines, start = split_lines(text), 0
    for end, line in enumerate([*lines, SEPARATOR]):
        if line.strip() == SEPARATOR:
            yield start + 1, "\n".join(lines[start:end])
            start = end + 1


def _transform(text: str, file: str, first_line: int, options: argparse.Namespace) -> Function:
    if file.lower().endswith(".mlir"):
        function = imported("\n" * (first_line - 1) + text, file)._function
    else:  # Passes trust the types that they read, so the check is not optional.
        function = check_shapes(parse_function(text, file, first_line))
    start = time.perf_counter()

    def after(name: str, module: Module) -> None:
        nonlocal start
        if options.timing:
            print(f"// {1e3 * (time.perf_counter() - start):9.2f} ms  {name}", file=sys.stderr)
        if options.print_after_all:
            print(f"// IR after {name}", file=sys.stderr)
            _show(module.function, sys.stderr)
        start = time.perf_counter()

    passes = [*options.passes, *(TARGETS[options.target].passes if options.target else ())]
    return compile_for(function, PORTABLE._replace(passes=passes), after=after).function


def _show(function: Function, stream: TextIO) -> None:
    stream.write(colour.for_stream(print_function(function), stream))
