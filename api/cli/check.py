"""Run a program on every backend, and compare each with the reference.

It uses the input files if there are any, and else seeded inputs: ties, NaN, infinities, zeros,
subnormals, integer extremes, and several sizes for each name. It exits with 1 on a disagreement.

examples:
  edgewise check model.py:pick --arg 'f32[batch,10]'
  edgewise check pick.ewx batch.npy --backends xla,iree --json
"""

import argparse
import json

from edgewise.cli import sources
from edgewise.cli.options import UsageError
from edgewise.driver.backends import BACKENDS
from edgewise.frontend.core import trees
from edgewise.testing._check import compare
from edgewise.testing._compare import Tolerance


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_arguments(parser, inputs=True)
    parser.add_argument(
        "--backends", type=_backends, metavar="A,B", help="default: all that are installed"
    )
    parser.add_argument(
        "--dynamic-dims", action="store_true", help="run again with the dimensions named"
    )
    for flag in ("--rtol", "--atol"):
        parser.add_argument(flag, type=tolerance, help="default: 1e-5 for float32, else by type")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--reproducers",
        metavar="FOLDER",
        help="where a disagreement's program and input are saved; default: a temporary folder",
    )


def _backends(listed: str) -> list[str]:
    names = [name.strip() for name in listed.split(",")]
    if unknown := [name for name in names if name not in BACKENDS]:
        known = ", ".join(BACKENDS)
        raise argparse.ArgumentTypeError(f"there is no backend {unknown[0]!r}; use {known}")
    return names


def tolerance(text: str) -> float:
    if not 0 <= (number := float(text)) < float("inf"):
        raise ValueError(text)
    return number


def main(options: argparse.Namespace) -> int:
    inputs = sources.read_inputs(options)
    if inputs and options.arg:
        raise UsageError("give input files or --arg, but not both")
    # A stored program keeps its named dimensions: a fault may show only with them.
    is_traced = bool(inputs) and sources.is_python(options.source)
    program, calls = sources.load(options, sources.specs_of(inputs) if is_traced else None), None
    if inputs:
        nesting = trees.sequence_of(program._arguments.values(), tuple)
        calls = [trees.unflatten(nesting, sources.in_order(program, inputs))]
    limits = Tolerance(options.rtol, options.atol)
    report = compare(
        program, (), options.backends, options.dynamic_dims, calls, limits, options.reproducers
    )
    print(json.dumps(report.to_json(), indent=2) if options.json else report)
    return 0 if report.ok else 1
