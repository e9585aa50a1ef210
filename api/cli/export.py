"""Write a program to one file, to be run without its source.

examples:
  edgewise export model.py:pick --arg 'f32[batch,64]' --bind w=w.npy -o pick.ewx
  edgewise export pick.ewx -o pick.mlir      StableHLO, with its manifest in pick.json
"""

import argparse

from edgewise.cli import sources
from edgewise.cli.options import output_path
from edgewise.driver.targets import TARGETS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=output_path(".ewx", ".mlir"),
        metavar="FILE",
        help="FILE.ewx for edgewise, or FILE.mlir for StableHLO text with a manifest, FILE.json",
    )
    parser.add_argument(
        "--target",
        choices=list(TARGETS),
        default="portable",
        help="iree keeps the StableHLO to what IREE gets right; default: portable",
    )


def main(options: argparse.Namespace) -> None:
    sources.load(options).save(options.output, options.target)
