"""Print a program at one stage of the compiler.

examples:
  edgewise dump model.py:pick --arg 'f32[batch,10]'
  edgewise dump model.py:pick --arg 'f32[8,50257]' --stage scheduled --target cpu
  edgewise dump model.py:pick --arg 'f32[8,10]' --format html > pick.html
"""

from __future__ import annotations

import argparse
import sys

from edgewise import _colour, _page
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
    parser.add_argument(
        "--format", choices=["text", "html"], default="text", help="html is a page of all stages"
    )


def main(options: argparse.Namespace) -> None:
    function = sources.load(options)._function
    if options.format == "html":
        print(_page.render(function, options.target or "portable"), end="")
    else:
        text = stage_text(function, options.stage, options.target)
        print(_colour.for_stream(text.rstrip("\n"), sys.stdout))
