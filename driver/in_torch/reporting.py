"""The function that is compiled: the user's, with a report of what PyTorch has to be told."""

import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from edgewise.driver.containers import is_outer
from edgewise.driver.in_torch import tape
from edgewise.driver.program import Program
from edgewise.driver.signature import Signature
from edgewise.frontend.capture.flow.results import with_columns
from edgewise.frontend.core import trees
from edgewise.frontend.core.operands import PYTHON_DTYPES
from edgewise.frontend.core.sizes import leaving
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.trees import Static, Structure
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir.builder import current
from edgewise.ir.core import Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import EdgewiseError, GradientError, TraceError
from edgewise.passes.transforms.autodiff.activity import sources


class Role(enum.Enum):
    """What an argument's leaf is to autograd."""

    OTHER = enum.auto()
    TENSOR = enum.auto()
    TRACKED = enum.auto()


@dataclass(frozen=True)
class Node:
    """A call's place in autograd's graph."""

    outputs: tuple[int, ...]
    """The results that have a gradient, which the program computes again."""
    inputs: tuple[int | None, ...]
    """For each of the program's inputs, the argument that it is. None takes the next residual."""
    program: Program = field(compare=False)
    """Not compared, since `dynamic` wants the same report from a trace with named sizes."""


@dataclass(frozen=True)
class Report:
    structure: Structure
    """Of the results."""
    numbers: tuple[int, ...]
    """The results that are Python's numbers."""
    written: tuple[int, ...]
    """The arguments that the function writes into."""
    returned: tuple[tuple[int, int], ...]
    """Each result that is such an argument, and which."""
    node: Node | None


class Outcome(NamedTuple):
    report: Any
    results: tuple[Any, ...]
    residuals: tuple[Any, ...]


def reporting(signature: Signature, roles: Sequence[Role]) -> Callable[..., Outcome]:
    """`roles` has one for each leaf of the arguments, or is empty if autograd tracks none."""

    @functools.wraps(signature.fn, updated=())
    def reported(*args: Any, **kwargs: Any) -> Outcome:
        arguments, given = signature.flatten(args, kwargs)
        if roles:
            current().order = 2  # Custom rules are traced for a backward pass, and for its own.
        result, written = _call(signature.flat_function(given, []), arguments)
        results, structure = trees.flatten(with_columns(result), is_leaf=is_outer)
        numbers = tuple(r for r, y in enumerate(results) if _is_number(y))
        returned = [(r, i) for r, y in enumerate(results) for i in written if y is arguments[i]]
        # A new tracer shares memory with nothing, so PyTorch's version counters miss no write.
        results = [
            MutableTracer(y._value, y._weak) if isinstance(y, Tracer) else y for y in results
        ]
        names = signature.leaf_names(given)
        node, residuals = _node(roles, names, written, results) if roles else (None, [])
        report = Report(structure, numbers, tuple(written), tuple(returned), node)
        return Outcome(Static(report), tuple(results), tuple(map(MutableTracer, residuals)))

    return reported


def _call(fn: Callable[..., Any], arguments: Sequence[Any]) -> tuple[Any, dict[int, Value]]:
    """Its result, and the new value of each argument that it writes into."""
    before = [x._value for x in arguments]

    def written() -> dict[int, Value]:
        return {i: x._value for i, x in enumerate(arguments) if x._value is not before[i]}

    try:
        return fn(*arguments), written()
    except Exception as error:
        if isinstance(error, EdgewiseError) or not written():
            raise
        raise TraceError(
            f"under to_torch, the function writes into an argument, then raises {error!r}",
            "write only after what can fail",
        ) from error


def _is_number(x: Any) -> bool:
    if type(x) is Symbolic:
        return not x.is_numpys
    return x._weak if isinstance(x, Tracer) else type(x) in PYTHON_DTYPES


def _node(
    roles: Sequence[Role], names: Sequence[str], written: Mapping[int, Value], results: list[Any]
) -> tuple[Node | None, list[Value]]:
    """None if no result has a gradient. Also gives the residuals, which the call has to return."""
    has_gradient = sources(tape.so_far([]), [role is Role.TRACKED for role in roles])
    for i, new in written.items():
        if roles[i] is Role.TRACKED or (roles[i] is Role.TENSOR and has_gradient[new]):
            raise GradientError(
                f"the function writes into the argument {names[i]}, which autograd cannot follow",
                "write into a copy and return that, or call it under torch.no_grad()",
            )
    outputs = {
        r: y._value
        for r, y in enumerate(results)
        if isinstance(y, Tracer) and not y._weak and has_gradient[y._value]
    }
    if not outputs:
        return None, []
    program, tables = tape.record(
        [leaving(y, "a result with a gradient") for y in outputs.values()]
    )
    # Only of a tensor can PyTorch tell whether it has changed by the time of the backward pass.
    saved = [None if role is Role.OTHER or i in written else i for i, role in enumerate(roles)]
    copied = [x for x, i in zip(current().params, saved, strict=True) if i is None]
    return Node(tuple(outputs), (*saved, *[None] * len(tables)), program), [*copied, *tables]
