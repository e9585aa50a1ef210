"""The end of one attempt at a trace, where a failure may teach the next to unroll a loop."""

import contextlib
from collections.abc import Iterator

from edgewise.frontend.capture.conversion import Conversion
from edgewise.frontend.capture.flow import lists
from edgewise.frontend.mutation.memory import journals
from edgewise.ir.context import context
from edgewise.ir.errors import EdgewiseError


@contextlib.contextmanager
def converting(conversion: Conversion) -> Iterator[None]:
    outer, builder = journals.open, context.builder
    try:
        yield
        conversion.require_depth(0, None)
        conversion.check_frozen()
        lists.settle(conversion)
    except BaseException as error:
        conversion.note_demands()
        if isinstance(error, Exception):
            conversion.blame(error)
            if not isinstance(error, EdgewiseError):
                conversion.require_depth(0, error)
        raise
    finally:
        journals.open, context.builder = outer, builder
