"""What each thread is building, and on behalf of which line."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edgewise.ir.builder import Builder
    from edgewise.ir.errors import EdgewiseError
    from edgewise.ir.example import Example
    from edgewise.ir.location import Location


class _Context(threading.local):
    builder: Builder | None = None
    location: Location | None = None
    example: Example | None = None
    is_jit_disabled = False
    errors: list[EdgewiseError] | None = None
    """While the user's code is traced, each error that is made, in case that code swallows it."""


context = _Context()
