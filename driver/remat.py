"""`remat`: a function that a gradient runs again, and so keeps nothing of."""

import functools
from collections.abc import Callable
from typing import Any

from edgewise.driver.differentiated import under_derivatives
from edgewise.driver.signature import Signature
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.user_code import call_user
from edgewise.frontend.mutation.returned import Returned, is_outer
from edgewise.ir import ops
from edgewise.ir.core import Value
from edgewise.ir.errors import GradientError


def remat(
    fn: Callable[..., Any],
    *,
    prevent_cse: bool = True,
    policy: None = None,
    static_argnums: Any = (),
) -> Callable[..., Any]:
    """`fn`, whose gradient keeps only what goes in, and computes the rest again on the way back.

    JAX's `prevent_cse` and `static_argnums` change nothing: arguments reach `fn` as they are.
    """
    name = Signature(fn).name
    if policy is not None:
        raise GradientError("remat has no policies", "put remat around just what is to run again")

    def as_call(*args: Any, **kwargs: Any) -> Any:
        returned: list[Returned] = []

        def body() -> list[Value]:
            result = call_user(functools.partial(fn, *args, **kwargs))
            returned.append(Returned(result, "remat", _was_there, {}))
            return returned[0].values

        with on_behalf_of(name):
            results = ops.build_call(name, "remat", [], {"body": body})
            return returned[0].outside(results)

    return under_derivatives(fn, as_call)


def _was_there(x: Any) -> bool:
    return is_outer(x) or not isinstance(x, Tracer)
