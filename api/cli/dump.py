"""Print a program at one stage of the compiler.

examples:
  edgewise dump model.py:pick --arg 'f32[batch,10]'
  edgewise dump model.py:pick --arg 'f32[8,50257]' --stage scheduled --target native
  edgewise dump model.py:pick --arg 'f32[8,50257]' --stage asm
  edgewise dump model.py:pick --arg 'f32[8,50257]' --stage ptx --card t4
  edgewise dump model.py:pick --arg 'f32[8,10]' --format html -o pick.html
"""

import argparse
import sys

from edgewise.cli import sources
from edgewise.cli.options import UsageError
from edgewise.cli.text import write_text
from edgewise.driver.dumps import colour, page
from edgewise.driver.dumps.stages import KERNEL_STAGES, STAGES, stage_text
from edgewise.driver.formats.files import check_suffix
from edgewise.driver.targets import PORTABLE, TARGETS
from edgewise.ir.errors import TraceError
from edgewise.runtime.gpu_compiler import CARDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_arguments(parser)
    parser.add_argument("--stage", choices=[*STAGES, *KERNEL_STAGES], help="default: traced")
    parser.add_argument(
        "--target",
        choices=list(TARGETS),
        help="whose passes to run; default: portable, for hlo the default device's, "
        "for llvm and asm native, and for ptx gpu",
    )
    parser.add_argument(
        "--card",
        choices=list(CARDS),
        type=str.lower,
        help="for hlo and ptx, the GPU to compile for; default: this machine's, or else h100",
    )
    parser.add_argument(
        "--format", choices=["text", "html"], default="text", help="html is a page of all stages"
    )
    parser.add_argument(
        "--locations", action="store_true", help="print the source line of each StableHLO op"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="write it there, as UTF-8")


def main(options: argparse.Namespace) -> None:
    is_page, stage = options.format == "html", options.stage or "traced"
    if is_page and options.stage:
        raise UsageError("the page has every stage; leave out --stage")
    if options.target and not is_page and stage in ("traced", "canonical"):
        raise UsageError(f"--target has no effect on the stage {stage}; add --stage scheduled")
    if options.locations and stage != "stablehlo":
        raise UsageError("--locations goes with --stage stablehlo; the others always have them")
    if options.card and stage not in ("hlo", "ptx"):
        raise UsageError("--card goes with --stage hlo or --stage ptx")
    try:
        check_suffix(options.output or "", "a dump", ".ewir", ".mlir", ".html", ".txt")
    except TraceError as error:
        raise UsageError(f"{error.message}; {error.hint}") from None
    function, target = sources.load(options)._function, TARGETS.get(options.target)
    if is_page:
        text = page.render(function, target or PORTABLE)
    else:
        text = stage_text(function, stage, target, options.locations, options.card)
        text = text.rstrip("\n") + "\n"
    if options.output:
        write_text(options.output, text)
    else:
        sys.stdout.write(text if is_page else colour.for_stream(text, sys.stdout))
