"""A JAX function inside edgewise. The other modules here import jax, so they load on first use."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from edgewise.driver.compiled import STALE
from edgewise.driver.jit import Jitted
from edgewise.driver.signature import Signature


class FromJax(Jitted):
    def _stepped(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return STALE  # If Python ran the function, JAX would compute it.


def from_jax(fn: Callable[..., Any], *, static_argnames: str | Iterable[str] = ()) -> Any:
    """A function that is written for JAX, as a jitted one of edgewise.

    JAX traces it, with its own types, and edgewise compiles it. It may be called by itself, or
    under `jit`, `grad` and `vmap`. Its `stop_gradient` and its custom derivatives hold there.
    """
    signature = Signature(fn, static_argnames)

    @functools.wraps(fn, updated=())
    def traced(*args: Any, **kwargs: Any) -> Any:
        from edgewise.driver.from_jax.boundary import call

        return call(fn, signature.name, args, kwargs)

    signature.fn = traced
    made = FromJax(signature)
    made._original, made._again = fn, functools.partial(from_jax, static_argnames=signature.static)
    return made
