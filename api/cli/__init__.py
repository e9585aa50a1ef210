"""The `edgewise` command.

A subcommand is a module in `SUBCOMMANDS`, named as it is typed. Its docstring is its help, with an
example. It has `add_arguments(parser)`, and `main(options)`, which may return an exit status.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import metadata

import edgewise
from edgewise.cli import cache, check, devices, dump, export, opt, run
from edgewise.cli.options import UsageError
from edgewise.ir.errors import EdgewiseError

SUBCOMMANDS = [dump, opt, run, export, check, devices, cache]

_EXAMPLE = """\
example:
  edgewise dump model.py:pick --arg 'f32[batch,10]' --stage stablehlo

exit status: 0 fine, 1 the program or its input is at fault, 2 wrong usage
"""


def make_parser() -> argparse.ArgumentParser:
    plain = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "edgewise",
        description=edgewise.__doc__,
        epilog=_EXAMPLE,
        formatter_class=plain,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=_version())
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in SUBCOMMANDS:
        summary, _, details = (module.__doc__ or "").partition("\n\n")
        subparser = subparsers.add_parser(
            module.__name__.rpartition(".")[2],
            help=summary,
            description=summary,
            epilog=details,
            formatter_class=plain,
            allow_abbrev=False,
        )
        module.add_arguments(subparser)
        subparser.add_argument(
            "--traceback", action="store_true", help="show Python's traceback for an error"
        )
        subparser.set_defaults(main=module.main, parser=subparser)
    return parser


def _version() -> str:
    return f"edgewise {edgewise.__version__} (jaxlib {metadata.version('jaxlib')})"


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = make_parser()
    if not argv:
        parser.exit(2, parser.format_help())
    options, left_over = parser.parse_known_args(argv)
    # argparse ends a list of files at the first flag, and people put flags anywhere.
    return options.parser.parse_intermixed_args(argv[1:]) if left_over else options


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status. Wrong usage exits with 2, as in argparse."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # IR text is UTF-8 whatever the locale is.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    options = _parse(sys.argv[1:] if argv is None else argv)
    try:
        status = options.main(options) or 0
        sys.stdout.flush()
        return status
    except UsageError as error:
        return options.parser.error(str(error))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would flush once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (EdgewiseError, OSError, MemoryError) as error:
        if options.traceback:
            raise
        print(_explained(error), file=sys.stderr)
        return 1


def _explained(error: Exception) -> Exception:
    if isinstance(error, EdgewiseError):
        return error
    if isinstance(error, OSError):
        message = f"cannot use {error.filename or 'a file'}: {error.strerror or error}"
        return EdgewiseError(message, "check the path, its permissions and the free space")
    return EdgewiseError(f"out of memory. {error}".strip(), "use smaller arrays")
