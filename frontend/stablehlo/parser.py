"""Parses a module's text or bytecode. MLIR may abort on bad input, so this runs in a worker."""

from typing import Any

from jaxlib.mlir import ir as mlir
from jaxlib.mlir.dialects import chlo, sdy, stablehlo

from edgewise.frontend.stablehlo.reader import place_of, read
from edgewise.frontend.stablehlo.syntax import Module, refusal
from edgewise.ir.errors import ParseError
from edgewise.ir.mlir import new_context

BYTECODE = b"ML\xefR"
"""How it starts."""


def parse(source: str | bytes, file: str) -> Module:
    with new_context() as context, mlir.Location.unknown():
        chlo.register_dialect(context)
        sdy.register_dialect(context)
        context.allow_unregistered_dialects = True  # So that the refusal can name the op.
        try:
            module = mlir.Module.parse(source)
        except mlir.MLIRError as error:
            raise _damaged(error.error_diagnostics, file) from None
        if any(op.operation.name.startswith("vhlo.") for op in module.body.operations):
            module = _upgraded(context, source, file)
        return read(module, file)


def _upgraded(context: Any, artifact: str | bytes, file: str) -> Any:
    try:
        return stablehlo.deserialize_portable_artifact(context, artifact)
    except ValueError:
        raise _damaged([], file) from None


def _damaged(diagnostics: list[Any], file: str) -> ParseError:
    hint = f"edgewise reads StableHLO up to version {stablehlo.get_current_version()}"
    if not diagnostics:
        return ParseError(f"{file} is no valid StableHLO", hint)
    first = diagnostics[0]
    place = place_of(mlir.Location.from_attr(first.location.attr), file)
    if "!quant." in first.message:  # jaxlib lacks that dialect, and so cannot verify the op.
        return refusal("a quantized type", f"{first.message:.300}", "dequantize it first", place)
    where = "this" if place and place.line and place.file == file else file
    return ParseError(f"{where} is no valid StableHLO: {first.message:.300}", hint, place)
