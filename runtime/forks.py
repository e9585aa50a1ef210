"""Refuses, in a forked process, what would wait for a thread that only its parent has."""

import os
import sys
import threading
from types import FrameType

from edgewise.ir.errors import BackendError

lost_xla = False
"""Whether XLA's threads had been started before the fork."""
lost_locks = False
"""Whether another thread was inside edgewise, and so may hold any of its locks for ever."""

_were_busy: dict[int, bool] = {}


def refusal() -> BackendError:
    when = "while another thread was using edgewise" if lost_locks else "after XLA had started"
    return BackendError(
        f"this process was forked {when}, and a fork copies no threads",
        'start workers by the spawn method, with multiprocessing.get_context("spawn"), '
        "or fork before the first call or Array",
    )


def is_in_edgewise(frame: FrameType | None) -> bool:
    """Whether any of a thread's frames is ours, from this one outward."""
    while frame and not str(frame.f_globals.get("__name__")).startswith("edgewise."):
        frame = frame.f_back
    return frame is not None


def _before() -> None:
    own = threading.get_ident()
    _were_busy[own] = any(map(is_in_edgewise, (sys._current_frames() | {own: None}).values()))


def _in_parent() -> None:
    _were_busy.pop(threading.get_ident(), None)


def _in_child() -> None:
    global lost_locks, lost_xla
    lost_locks |= _were_busy.pop(threading.get_ident(), False)
    # The program may have started it through JAX. No public name tells without starting it.
    lost_xla |= lost_locks or bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", ()))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
