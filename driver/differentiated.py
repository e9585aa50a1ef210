"""Traces a function of nested primals, for either mode of differentiation."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from edgewise.driver.containers import Copies
from edgewise.driver.eager import call_traced
from edgewise.driver.numerics import call_checked
from edgewise.driver.signature import Signature
from edgewise.frontend.capture.hooks import adapted
from edgewise.frontend.capture.tracing import Parameter, trace_nested
from edgewise.frontend.core import trees
from edgewise.frontend.core.operands import as_int, as_items, dtype_of, is_weak, operand, value
from edgewise.frontend.core.statics import STATIC_FIELD
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.trees import Structure
from edgewise.frontend.mutation.meanings import meaning_of
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import current, may_be_differentiated
from edgewise.ir.calls import is_checked
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.errors import DTypeError, GradientError, ShapeError, TraceError
from edgewise.ir.types import TensorType

T = TypeVar("T")


class Differentiated:
    """The IR of `fn(*primals)`. Its results are the output's leaves, then those of `aux`."""

    def __init__(
        self,
        fn: Callable[..., Any],
        primals: Sequence[Any],
        names: Sequence[str],
        *,
        has_aux: bool = False,
        allow_int: bool = False,
        order: int = 1,
    ) -> None:
        leaves, self.structure = trees.flatten(tuple(primals))
        self.names = leaf_names(self.structure, names)
        operands = [operand(leaf) for leaf in leaves]
        self.inputs = [value(x) for x in operands]
        for name, x in zip(self.names, self.inputs, strict=True):
            if x.dtype not in dtypes.INEXACT and not allow_int:
                raise DTypeError(
                    f"there is no gradient for {name}, which is {x.type}",
                    "convert it to a float type, or leave it out of what is differentiated; "
                    + STATIC_FIELD,
                )

        def flat(*tracers: Tracer) -> tuple[Any, Any]:
            current().order = (current().order or 0) + order
            args = trees.unflatten(self.structure, tracers)
            copies = Copies(self.structure, args)
            copies.refuse_lost_fields(result := adapted(fn)(*args))
            if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise GradientError(
                    "with has_aux, the function must return a pair", "return value, aux"
                )
            return tuple(result) if has_aux else (result, None)

        types, meanings = (x.type for x in self.inputs), map(meaning_of, leaves)
        parameters = map(Parameter, self.names, types, map(is_weak, operands), meanings)
        self.function, self.returned, captured = trace_nested(flat, parameters)
        self.args = [*self.inputs, *captured]
        self.output_structure = trees.branches(self.returned)[0]
        self.outputs = self.function.results[: len(trees.leaf_names(self.output_structure))]

    def checked(self, differentiate: Callable[[], T]) -> T:
        """What ran under `check_numerics` has its derivatives checked too."""
        if not is_checked(self.function):
            return differentiate()
        return call_checked(differentiate, lambda call: call.checked and call.gradient)


def leaf_names(arguments: Structure, names: Sequence[str]) -> list[str]:
    parts = zip(names, trees.branches(arguments).values(), strict=True)
    return [leaf for name, part in parts for leaf in trees.leaf_names(part, name)]


def standing_for(given: Any, type: TensorType, what: str) -> Value:
    """A tangent or a cotangent, in its value's type. None is zeros; a Python number is spread."""
    if given is None:
        return ops.splat(0, type)
    if trees.is_container(given) and not isinstance(given, list):
        raise TraceError(f"{what} is a container, but must be {type}", "give one array")
    x = operand(given)
    found = value(x, type.dtype, type.shape if is_weak(x) else None)
    if dtype_of(x) in dtypes.COMPLEX and type.dtype not in dtypes.COMPLEX:
        raise DTypeError(
            f"{what} is {found.type.with_dtype(dtype_of(x))}, but must be {type}",
            "take its real part",
        )
    require_same_shape(
        type.shape,
        found.shape,
        lambda: ShapeError(
            f"{what} is {found.type}, but must be {type}",
            "give it that shape; a cotangent is summed over the axes that were broadcast",
        ),
    )
    return found


def by_argnums(
    fn: Callable[..., Any], argnums: int | Sequence[int], differentiate: Callable[..., Any]
) -> Callable[..., Any]:
    """A function of `fn`'s arguments that gives `differentiate(of_chosen, primals, names)`.

    `of_chosen` is `fn` of those at `argnums` alone.
    """
    signature = Signature(fn)
    numbers = [as_int(number, "argnums") for number in as_items(argnums)]

    @functools.wraps(fn, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        positions = [n % len(args) for n in numbers if -len(args) <= n < len(args)]
        if len(set(positions)) != len(numbers):
            raise GradientError(
                f"argnums is {argnums}, but {signature.name} has {len(args)} arguments",
                "pass each argument to differentiate by position, and name it once",
            )

        def traced(*args: Any, **kwargs: Any) -> Any:
            def of_chosen(*chosen: Any) -> Any:
                replacements = dict(zip(positions, chosen, strict=True))
                return adapted(fn)(*(replacements.get(i, x) for i, x in enumerate(args)), **kwargs)

            primals, names = [args[i] for i in positions], [signature.name_at(i) for i in positions]
            return differentiate(of_chosen, primals, names)

        return call_traced(traced, args, kwargs, like=fn)

    return differentiated


def under_derivatives(fn: Callable[..., Any], other: Callable[..., Any]) -> Any:
    """`fn`, for which `other` stands in wherever a derivative may be taken."""

    @functools.wraps(fn, updated=())
    def either(*args: Any, **kwargs: Any) -> Any:
        if context.builder is None:
            return fn(*args, **kwargs)
        return (other if may_be_differentiated() else adapted(fn))(*args, **kwargs)

    return either
