"""`grad`, `value_and_grad` and `vjp`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgewise.driver.array import DeviceArray
from edgewise.driver.differentiated import Differentiated, by_argnums
from edgewise.driver.eager import call_traced
from edgewise.driver.jit import signature_of
from edgewise.driver.program import Program
from edgewise.driver.signature import Call as FlatCall
from edgewise.driver.signature import Signature
from edgewise.frontend.core import trees
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.user_code import tracers_in
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.numpy.training.sparse_rows import IndexedSlices
from edgewise.ir import dtypes, ops
from edgewise.ir.calls import Call
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.errors import DTypeError, GradientError, ShapeError
from edgewise.ir.ops.rules import check_same_shape
from edgewise.passes.transforms.autodiff import Rows, blocker, linearize
from edgewise.passes.transforms.padding.data_sizes import pad_data_sizes
from edgewise.passes.transforms.prints import drop_prints


class Linearization(Differentiated):
    """A function of nested primals, built in the current trace and ready to be pulled back."""

    def __init__(
        self,
        fn: Callable[..., Any],
        primals: Sequence[Any],
        names: Sequence[str],
        *,
        has_aux: bool = False,
        sparse: bool = False,
        order: int = 1,
    ) -> None:
        super().__init__(fn, primals, names, has_aux=has_aux, order=order)
        wanted = range(len(self.inputs))
        self._results, self._pullback = linearize(
            self.function, self.args, wanted, wanted if sparse else ()
        )
        self.output, self.aux = tracers_in(self.returned, self._results)

    def pull_back(self, cotangent: Any, *, strict: bool = False, zeros: bool = True) -> Any:
        """The primals' gradients. One with no differentiable path is zeros, or else None."""
        return self.checked(functools.partial(self._pull_back, cotangent, strict, zeros))

    def _pull_back(self, cotangent: Any, strict: bool, zeros: bool) -> Any:
        given = trees.leaves_like(self.output_structure, cotangent, "the cotangent")
        seeds: list[Value | None] = [None] * len(self._results)
        for i, (g, y) in enumerate(zip(given, self.outputs, strict=True)):
            if g is not None and y.dtype in dtypes.INEXACT:
                seeds[i] = seed = value(g, y.dtype)
                check_same_shape("the cotangent", y.type, seed.type)
        gradients: list[Any] = []
        for i, (x, g) in enumerate(zip(self.inputs, self._pullback(seeds), strict=False)):
            if g is None and strict:
                raise self.no_path(i)
            if isinstance(g, Rows):
                gradients.append(IndexedSlices(*map(MutableTracer, g)))
            elif g is not None or zeros:
                gradients.append(MutableTracer(ops.zeros_like(x) if g is None else g))
            else:
                gradients.append(None)
        return trees.unflatten(self.structure, gradients)

    def of_scalar(self, *, strict: bool = False, zeros: bool = True, scale: Any = None) -> Any:
        """The gradients of an output that is one float, times `scale`.

        Scaled ones are meant to overflow now and then, so `check_numerics` does not follow them.
        """
        y = self.output
        if not isinstance(y, Tracer) or y.ndim:
            what = y._type if isinstance(y, Tracer) else trees.describe(self.output_structure)
            raise ShapeError(
                f"a gradient needs a scalar result, but the function returns {what}",
                "sum it, return the rest with has_aux=True, or use vjp",
            )
        if y.dtype in dtypes.COMPLEX:
            raise DTypeError(
                f"a gradient needs a real result, but has {y._type}", "take real or abs"
            )
        if scale is not None:
            return self._pull_back(scale, strict, zeros)
        return self.pull_back(1, strict=strict, zeros=zeros)

    def no_path(self, leaf: int) -> GradientError:
        name = self.names[leaf]
        op = blocker(self.function, leaf, len(self.outputs))
        if op is None:
            return GradientError(
                f"{name} has no gradient: the result does not use it", "use it, or leave out strict"
            )
        return GradientError(
            f"{name} has no gradient: {Call.of(op).name} blocks it",
            "use a smooth function there, or leave out strict to get zeros",
            op.location,
        )


def value_and_grad(
    fn: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    strict: bool = False,
    sparse: bool = False,
) -> Callable[..., Any]:
    """Like `grad`, but gives `(value, gradient)`, or `((value, aux), gradient)`."""

    def differentiate(fn: Callable[..., Any], primals: Sequence[Any], names: Sequence[str]) -> Any:
        with on_behalf_of("grad"):
            linear = Linearization(fn, primals, names, has_aux=has_aux, sparse=sparse)
            gradients = linear.of_scalar(strict=strict)
        output = (linear.output, linear.aux) if has_aux else linear.output
        return output, gradients if isinstance(argnums, Sequence) else gradients[0]

    return by_argnums(fn, argnums, differentiate)


def grad(
    fn: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    strict: bool = False,
    sparse: bool = False,
) -> Callable[..., Any]:
    """The gradient of a scalar function for the arguments at `argnums`, nested as they are.

    With `has_aux`, `fn` returns `(value, aux)` and this `(gradient, aux)`. An argument with no
    differentiable path gets zeros or, with `strict`, a GradientError that names what blocks it.
    With `sparse`, an array that is only read by rows gets `IndexedSlices`.
    """
    both = value_and_grad(fn, argnums, has_aux=has_aux, strict=strict, sparse=sparse)

    @functools.wraps(fn, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        output, gradients = both(*args, **kwargs)
        return (gradients, output[1]) if has_aux else gradients

    return gradient


def vjp(fn: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """`(out, pullback)`, and `aux` third if `fn` returns `(out, aux)`.

    `pullback(cotangent)` gives a tuple with the cotangent of each primal.
    """
    signature = Signature(fn)
    names = [signature.name_at(i) for i in range(len(primals))]
    if context.builder is not None:
        with on_behalf_of("vjp"):  # The pullback may be differentiated in its turn.
            linear = Linearization(fn, primals, names, has_aux=has_aux, order=2)
        return (linear.output, linear.pull_back, *([linear.aux] if has_aux else []))

    # The forward program is kept, so later changes to the primals or the closure do not matter.
    primals = trees.map_leaves(_as_it_is_now, primals)
    call = FlatCall.of(signature_of(fn), primals, {})
    function, results, _ = call.capture(live=False).traced
    function, _ = pad_data_sizes(function, gated=True)
    forward, quiet = (
        Program(f, dict(call.signature.arguments(call.structure)), results).compile()
        for f in (function, drop_prints(function))
    )

    def backward(primals: Any, cotangent: Any) -> Any:
        return vjp(quiet, *primals, has_aux=has_aux)[1](cotangent)

    output, *aux = call_traced(
        lambda *xs: vjp(forward, *xs, has_aux=has_aux)[::2], primals, like=fn
    )
    return (output, lambda g: call_traced(backward, (primals, g), like=backward), *aux)


def _as_it_is_now(x: Any) -> Any:
    if isinstance(x, DeviceArray):
        return DeviceArray(x._buffer, x._placement, x._lease)
    return x.copy() if isinstance(x, np.ndarray) else x
