"""Print a program at one stage of the compiler.

examples:
  edgewise dump model.py:pick --arg 'f32[batch,10]'
  edgewise dump model.py:pick --arg 'f32[8,50257]' --stage scheduled --target cpu
"""

from __future__ import annotations

import argparse

from edgewise._stages import STAGES, stage_text
from edgewise.cli import sources
from edgewise.passes.schedule import TARGETS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_arguments(parser)
    parser.add_argument("--stage", choices=STAGES, default="traced", help="default: traced")
    parser.add_argument(
        "--target",
        choices=list(TARGETS),
        help="whose schedules to apply; default: portable, and for hlo the default device's",
    )
    parser.add_argument("--format", choices=["text"], default="text", help="default: text")


def main(options: argparse.Namespace) -> None:
    function = sources.load(options)._function
    print(stage_text(function, options.stage, options.target).rstrip("\n"))
