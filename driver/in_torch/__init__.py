"""edgewise inside a PyTorch program. Most modules here import torch, so they load on first use."""

import functools
import importlib.util
from collections.abc import Callable, Iterable
from typing import Any

from edgewise.driver.program import Program
from edgewise.ir.context import context
from edgewise.ir.errors import BackendError


def to_torch(
    fn: Callable[..., Any] | Program, *, static_argnames: str | Iterable[str] = ()
) -> Callable[..., Any]:
    """`fn` as a compiled function that takes and returns PyTorch's tensors, and joins autograd.

    It is called as `jit(fn)` would be, and a jitted function keeps its options. A tensor on the
    CPU is read as the NumPy array with the same memory and strides would be.

    edgewise compiles the backward pass too. That computes the forward values again, from the
    arguments and from what `fn` read outside as it was then, and repeats none of `fn`'s effects.
    """
    if importlib.util.find_spec("torch") is None:
        raise BackendError("to_torch needs PyTorch, which is not installed", "pip install torch")

    from edgewise.driver.in_torch.boundary import Boundary

    fn = fn.compile("reference") if isinstance(fn, Program) else fn  # It is only ever traced.
    boundary = Boundary(fn, static_argnames)

    @functools.wraps(fn, updated=())
    def for_torch(*args: Any, **kwargs: Any) -> Any:
        return boundary.call(args, kwargs) if context.builder is None else fn(*args, **kwargs)

    return for_torch
