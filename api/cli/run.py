"""Run a program on arrays from .npy and .npz files.

The arrays of an .npz file go to the parameters of the same names; the others go in order.

examples:
  edgewise run model.py:pick scores.npy
  edgewise run model.py:top scores.npy --static k=8 -o best.npz
"""

import argparse

import numpy as np

from edgewise.cli import arrays, sources
from edgewise.cli.options import UsageError, output_path
from edgewise.driver.backends import BACKENDS
from edgewise.driver.program import Program
from edgewise.frontend.core import trees
from edgewise.ir.types import TensorType


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_arguments(parser, types=False, inputs=True)
    parser.add_argument(
        "-o",
        "--output",
        type=output_path(".npz", ".npy"),
        metavar="OUT.npz",
        help="save the results instead of printing them",
    )
    parser.add_argument(
        "--backend", choices=list(BACKENDS), help="default: EDGEWISE_BACKEND, or else xla"
    )
    parser.add_argument(
        "--device", help="cpu, gpu or gpu:1; default: EDGEWISE_DEVICE, or else a GPU if any"
    )


def main(options: argparse.Namespace) -> None:
    inputs = sources.read_inputs(options)
    program = sources.load(options, sources.specs_of(inputs))
    function, names = program._function, trees.leaf_names(program._results, "result")
    if (options.output or "").lower().endswith(".npy") and len(names) != 1:
        raise UsageError(f"an .npy file cannot hold {len(names)} results; name an .npz file")

    # Names may repeat: the keys "a.b", and "b" under "a", have one path.
    flat_arguments = dict.fromkeys(map(str, range(len(function.params))))
    flat = Program(function, flat_arguments, trees.sequence_of([None] * len(names)))
    outputs = flat.compile(options.backend, options.device)(*sources.in_order(program, inputs))
    results = list(zip(names, map(np.asarray, outputs), strict=True))
    if options.output:
        arrays.write_arrays(options.output, results)
        return
    for name, array in results:
        print(f"{name}: {TensorType(array.shape, array.dtype)}\n{array}")
