"""edgewise inside a JAX program. The other modules here import jax, so they load on first use."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from edgewise.driver.jit import signature_of
from edgewise.driver.program import Program
from edgewise.ir.context import context
from edgewise.ir.errors import TraceError


def to_jax(
    fn: Callable[..., Any] | Program,
    *,
    static_argnames: str | Iterable[str] = (),
    out_of_bounds: str = "refuse",
) -> Callable[..., Any]:
    """`fn` as a function of JAX's arrays, for use under `jax.jit`, `grad`, `vmap` and `lax.scan`.

    Its module is inlined into JAX's, with edgewise's answers, schedules and derivatives. Unless
    JAX has 64-bit types enabled, 64-bit results are narrowed, so indices are int32. An integer
    result that may not fit then is refused.

    Nothing can raise inside a JAX program, so a function with a run-time check is refused. With
    `out_of_bounds="clip"`, an index out of range reads the nearest element and writes nothing.
    """
    from edgewise.driver.in_jax.boundary import Boundary

    if out_of_bounds not in ("refuse", "clip"):
        raise TraceError(f"out_of_bounds is {out_of_bounds!r}", 'use "refuse" or "clip"')
    fn = fn.compile("reference") if isinstance(fn, Program) else fn  # It is only ever traced.
    signature = signature_of(fn, static_argnames)
    boundary = Boundary(signature, clips=out_of_bounds == "clip")

    @functools.wraps(fn, updated=())
    def for_jax(*args: Any, **kwargs: Any) -> Any:
        return boundary.call(args, kwargs) if context.builder is None else fn(*args, **kwargs)

    return for_jax
