"""`import_stablehlo`: a `Program` from anyone's module."""

import dataclasses
import signal

import webencodings

from edgewise.driver.program import Program, from_function
from edgewise.frontend.stablehlo.syntax import Module
from edgewise.ir.builder import Builder
from edgewise.ir.errors import EdgewiseError, ParseError
from edgewise.ir.lexer import MAX_TEXT, too_long
from edgewise.passes.rewriter import remove_common_and_dead_code
from edgewise.runtime.worker import Failed, Limits, Worker

_worker = Worker()
_LONGEST_LINE = 200


def import_stablehlo(text_or_bytes: str | bytes) -> Program:
    """Reads a module of static shapes: its text, its bytecode or a portable artifact.

    The program takes the arguments of `main` by position, and gives its result or a tuple of them.
    An op that edgewise cannot compile is a ParseError, which names it.
    """
    if not isinstance(text_or_bytes, str | bytes | bytearray | memoryview):
        raise ParseError(
            f"import_stablehlo needs text or bytes, but has a {type(text_or_bytes).__name__}",
            "read the file first; of JAX's lowered function, pass .as_text()",
        )
    return imported(text_or_bytes, "<stablehlo>")


def imported(source: str | bytes | bytearray | memoryview, file: str) -> Program:
    from edgewise.frontend.stablehlo.rules import build

    source = _text_or_bytecode(source, file)
    try:
        module = _parsed(source, file)
        with Builder() as builder:
            args = list(map(builder.param, module.main.params.values(), module.argument_names))
            function = builder.finish(build(module, args), module.name)
    except EdgewiseError as error:
        _quote_line(error, source, file)
        raise
    return from_function(remove_common_and_dead_code(function))


def _text_or_bytecode(source: str | bytes | bytearray | memoryview, file: str) -> str | bytes:
    from edgewise.frontend.stablehlo.parser import BYTECODE

    if len(source) > MAX_TEXT:
        raise too_long(file)
    data = source.encode(errors="replace") if isinstance(source, str) else bytes(source)
    if data.startswith(BYTECODE):
        return data
    try:
        text: str = webencodings.decode(data, "utf-8", "strict")[0]
    except UnicodeDecodeError:
        raise ParseError(
            f"{file} is neither text nor MLIR's bytecode",
            "of what jax.export has serialized, pass deserialize(data).mlir_module_serialized",
        ) from None
    if "func" not in text:
        raise ParseError(f"{file} has no function: {text[:80]!r}", "give a module, not its path")
    return text


def _parsed(source: str | bytes, file: str) -> Module:
    from edgewise.frontend.stablehlo.parser import parse

    limits = Limits(cpu_seconds=3 + len(source) // 2**18, memory=2**28 + 64 * len(source))
    try:
        return _worker.call(parse, source, file, limits=limits)
    except Failed as failure:
        why = "it is damaged, nested too deeply, or declares more than it holds"
        if failure.status == -getattr(signal, "SIGXCPU", 0):
            why = f"reading it takes over {limits.cpu_seconds} seconds"
        raise ParseError(f"cannot import {file}: {why}", "write the module anew") from failure


def _quote_line(error: EdgewiseError, source: str | bytes, file: str) -> None:
    place = error.location
    if isinstance(source, str) and place and place.file == file and place.line:
        line = "".join(source.split("\n", place.line)[place.line - 1 : place.line]).rstrip()
        if len(line) <= _LONGEST_LINE and line.isprintable():
            error.location = dataclasses.replace(place, text=line)
