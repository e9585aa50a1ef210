"""`jvp`, and whole Jacobians by either mode."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from edgewise.driver.differentiated import Differentiated, by_argnums, standing_for
from edgewise.driver.eager import call_traced
from edgewise.driver.signature import Signature
from edgewise.frontend.core import trees
from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.user_code import tracers_in
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.builder import current, region
from edgewise.ir.calls import Call
from edgewise.ir.core import Function, Value
from edgewise.ir.errors import DTypeError, ShapeError, TraceError
from edgewise.ir.types import SIZE
from edgewise.passes.transforms.autodiff import first_run, linearize, or_zeros, push_forward
from edgewise.passes.transforms.padding.data_sizes import pad_data_sizes
from edgewise.passes.transforms.replay import without
from edgewise.passes.transforms.vmap import Batch

Blocks = list[list[Value]]
"""For each output and each input, an array of the output's axes and then the input's."""


def jvp(
    fn: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> Any:
    """`(out, tangent)`: `fn(*primals)`, and its derivative in the direction of `tangents`.

    A tangent of None is zeros. With `has_aux`, `fn` returns `(out, aux)`, and `aux` comes third.
    """
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TraceError("jvp needs tuples of primals and tangents", "write jvp(f, (x,), (t,))")
    names = list(map(Signature(fn).name_at, range(len(primals))))

    def traced(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        with on_behalf_of("jvp"):
            f = Differentiated(fn, primals, names, has_aux=has_aux, allow_int=True)
            given = trees.spread_over(f.structure, tuple(tangents), "tangents", lambda t: t is None)
            seeds = list(map(_tangent, given, f.inputs, f.names))
            output, tangent, aux = f.checked(lambda: _pushed(f, seeds))
        return (output, tangent, aux) if has_aux else (output, tangent)

    return call_traced(traced, (primals, tangents), like=traced)


def _tangent(given: Any, x: Value, name: str) -> Value | None:
    if given is None:
        return None
    if x.dtype not in dtypes.INEXACT:
        raise DTypeError(
            f"{name} is {x.type}, which has no tangent", "convert it to a float type, or give None"
        )
    return standing_for(given, x.type, f"the tangent of {name}")


def _pushed(f: Differentiated, seeds: Sequence[Value | None]) -> tuple[Any, Any, Any]:
    results, tangents = _forward(f, f.function, seeds)
    output, aux = tracers_in(f.returned, results)
    return output, tracers_in(f.output_structure, tangents), aux


def _forward(
    f: Differentiated, function: Function, seeds: Sequence[Value | None]
) -> tuple[Sequence[Value], list[Value]]:
    seeds = [*seeds, *[None] * (len(f.args) - len(seeds))]
    results, found = push_forward(function, f.args, seeds, range(len(f.outputs)))
    return results, [or_zeros(found[r], results[r]) for r in range(len(f.outputs))]


def _along_basis(likes: Sequence[Value], apply: Callable[[list[Value]], list[Value]]) -> Blocks:
    """Each result of a linear map at each unit vector, whose position is in the first axes."""
    starts = list(itertools.accumulate((x.type.size for x in likes), initial=0))
    total = starts.pop()

    def unit(lane: Value, x: Value, start: dims.Dim) -> Value:
        """A selection, so that an infinite slope stays in its own row and column."""
        positions = ops.iota(axis=0, shape=(x.type.size,), dtype=dtypes.i64)
        here = ops.spread(lane - ops.size_like(start, SIZE), positions.shape)
        is_here = ops.reshaped(ops.eq(positions, here), x.shape)
        return ops.select(is_here, ops.splat(1, x.type), 0)

    def one_lane(lane: Value) -> list[Value]:
        with current().calling(Call("basis", gradient=True)):
            units = [unit(lane, *part) for part in zip(likes, starts, strict=True)]
        return apply(units)

    function, captured = region(one_lane, [SIZE])
    function, _ = pad_data_sizes(function, gated=True)
    batch, lanes = Batch(total), ops.iota(axis=0, shape=(total,), dtype=dtypes.i64)
    stacks = batch.all_of(batch.run(function, [lanes, *captured]), function.results)
    return [
        [
            ops.reshaped(ops.slice_axis(y, 0, start, x.type.size), x.shape + y.shape[1:])
            for y in stacks
        ]
        for x, start in zip(likes, starts, strict=True)
    ]


def _by_columns(f: Differentiated) -> tuple[Sequence[Value], Blocks]:
    results = first_run(f.function, f.args, range(len(f.inputs)))
    quiet = without(f.function, [ops.print_])
    columns = _along_basis(f.inputs, lambda units: _forward(f, quiet, units)[1])

    def turned(block: Value, x: Value) -> Value:
        return ops.transposed(block, [*range(x.rank, block.rank), *range(x.rank)])

    pairs = list(zip(columns, f.inputs, strict=True))
    return results, [[turned(blocks[r], x) for blocks, x in pairs] for r in range(len(f.outputs))]


def _by_rows(f: Differentiated) -> tuple[Sequence[Value], Blocks]:
    floats = [i for i, x in enumerate(f.inputs) if x.dtype in dtypes.INEXACT]
    results, pullback = linearize(f.function, f.args, floats)

    def row(units: list[Value]) -> list[Value]:
        found = pullback([*units, *[None] * (len(results) - len(units))])
        return list(map(or_zeros, found, f.inputs))

    return results, _along_basis(results[: len(f.outputs)], row)


class _Mode(NamedTuple):
    name: str
    build: Callable[[Differentiated], tuple[Sequence[Value], Blocks]]


_FORWARD, _REVERSE = _Mode("jacfwd", _by_columns), _Mode("jacrev", _by_rows)


def _check_types(mode: _Mode, f: Differentiated, holomorphic: bool) -> None:
    """Unit vectors span only the real directions, which say it all for a holomorphic function."""
    name, inputs = mode.name, list(zip(f.names, f.inputs, strict=True))
    outputs = list(zip(trees.leaf_names(f.output_structure, "the result"), f.outputs, strict=True))
    for what, x in [*inputs, *outputs] if holomorphic else ():
        if x.dtype not in dtypes.COMPLEX:
            raise DTypeError(f"{name} is holomorphic, but {what} is {x.type}", "make it complex")
    for what, x in inputs if mode is _FORWARD else outputs:
        if x.dtype in dtypes.COMPLEX and not holomorphic:
            raise DTypeError(
                f"{name} needs {what} to be real, but it is {x.type}",
                "pass holomorphic=True if the function is, or take the two parts apart",
            )
    for what, y in outputs:
        if y.dtype not in dtypes.INEXACT:
            raise DTypeError(f"{what} is {y.type}, which has no derivative", "use has_aux for it")
        if any(map(dims.depends_on_data, y.shape)):
            raise ShapeError(
                f"{name} cannot take {what}, whose shape depends on the data, {y.type}",
                "keep the shape, as with where(mask, x, fill)",
            )


def _jacobian(
    mode: _Mode,
    fn: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    holomorphic: bool,
    allow_int: bool = False,
) -> Callable[..., Any]:
    def build(f: Differentiated) -> Any:
        results, blocks = mode.build(f)
        rows = (tracers_in(f.structure, row) for row in blocks)
        chosen = [row if isinstance(argnums, Sequence) else row[0] for row in rows]
        return trees.unflatten(f.output_structure, chosen), tracers_in(f.returned, results)[1]

    def differentiate(fn: Callable[..., Any], primals: Sequence[Any], names: Sequence[str]) -> Any:
        with on_behalf_of(mode.name):
            f = Differentiated(fn, primals, names, has_aux=has_aux, allow_int=allow_int)
            _check_types(mode, f, holomorphic)
            jacobian, aux = f.checked(lambda: build(f))
        return (jacobian, aux) if has_aux else jacobian

    return by_argnums(fn, argnums, differentiate)


def jacfwd(
    fn: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """The Jacobian, by forward mode: its cost grows with the number of inputs.

    It is nested as the result is, and inside that as the arguments at `argnums` are. Each block has
    the result's axes, then the argument's.
    """
    return _jacobian(_FORWARD, fn, argnums, has_aux, holomorphic)


def jacrev(
    fn: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """Like `jacfwd`, by reverse mode: its cost grows with the number of results.

    With `allow_int`, an argument of integers gets zeros.
    """
    return _jacobian(_REVERSE, fn, argnums, has_aux, holomorphic, allow_int)


def hessian(
    fn: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """The second derivatives: `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(fn, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
