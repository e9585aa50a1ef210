"""`remat`: a function that a gradient runs again, and so keeps nothing of."""

import functools
from collections.abc import Callable
from typing import Any

from edgewise.driver.signature import Signature
from edgewise.frontend.capture.hooks import adapted
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.sizes import leaving
from edgewise.frontend.core.trees import Structure
from edgewise.frontend.core.user_code import call_user, flat_values, tracers_in
from edgewise.ir import ops
from edgewise.ir.builder import may_be_differentiated
from edgewise.ir.context import context
from edgewise.ir.core import Value


def remat(
    fn: Callable[..., Any], *, prevent_cse: bool = True, static_argnums: Any = ()
) -> Callable[..., Any]:
    """`fn`, whose gradient keeps only what goes in, and computes the rest again on the way back.

    JAX's `prevent_cse` and `static_argnums` change nothing: arguments reach `fn` as they are.
    """
    name = Signature(fn).name

    @functools.wraps(fn, updated=())
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        if not may_be_differentiated():
            return fn(*args, **kwargs) if context.builder is None else adapted(fn)(*args, **kwargs)
        structure: Structure = None

        def body() -> list[Value]:
            nonlocal structure
            result = call_user(functools.partial(fn, *args, **kwargs))
            values, structure = flat_values(result, "the result")
            return [leaving(x, "a result of remat") for x in values]

        with on_behalf_of(name):
            results = ops.build_call(name, "remat", [], {"body": body})
        return tracers_in(structure, results)

    return recomputed
