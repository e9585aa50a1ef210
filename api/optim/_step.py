"""The step that all optimizers share: sum repeated rows, clip, decay, update and constrain."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from edgewise.driver.states import moments
from edgewise.frontend.core import trees
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.trees import Structure
from edgewise.frontend.core.user_code import call_user, tracers_in
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.numpy.indexing.bounds import from_front
from edgewise.frontend.numpy.training.norm_clipping import clip_by_norm, global_limiter
from edgewise.frontend.numpy.training.optimizer import hyperparameter
from edgewise.frontend.numpy.training.sparse_rows import IndexedSlices, as_rows, sum_repeated
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_same_shape
from edgewise.ir.core import Value
from edgewise.ir.errors import DTypeError, GradientError, ShapeError, TraceError
from edgewise.ir.ops.rules import check_dtype
from edgewise.ir.types import TensorType
from edgewise.optim._remainders import nested_remainders, remainder_of, unrounded, zero_remainder

Numbers = Mapping[str, Value]
"""The hyperparameters that are set, and "step", counted from 1, as f64 scalars."""

Rule = Callable[..., Sequence[Value]]
"""`rule(numbers, gradient, var, *moments)` builds the new `var` and moments."""


class Gradient(NamedTuple):
    values: Value
    """In float32 or wider."""
    rows: Value | None = None
    """For a sparse one, the row of each value."""
    targets: Value | None = None
    """The same, with -1 for a repeat, which a scatter drops."""


def parameters(params: Any) -> tuple[list[Value], Structure, list[str]]:
    leaves, structure = trees.flatten(params)
    values, names = list(map(value, leaves)), trees.leaf_names(structure, "params")
    for x, name in zip(values, names, strict=True):
        if x.dtype not in dtypes.FLOAT:
            raise DTypeError(
                f"an optimizer cannot train {name}, which is {x.type}",
                "convert it to a float type, or keep it out of the parameters",
            )
    return values, structure, names


def per_parameter(structure: Structure, tree: Any, name: str) -> list[Any]:
    """What `tree` holds for each parameter. None or a function stands for all below it."""

    def covers(item: Any) -> bool:
        if isinstance(item, IndexedSlices):  # It is a tuple, but stands for one array.
            raise TraceError(
                f"{name} has IndexedSlices where the parameters have a container",
                "nest it as the parameters are",
            )
        return item is None or callable(item)

    return trees.spread_over(structure, tree, name, covers)


def _check_shape(what: str, given: TensorType, name: str, var: Value, start: int = 0) -> None:
    require_same_shape(
        given.shape[start:],
        var.shape[start:],
        lambda: ShapeError(
            f"{what} is {given}, but {name} is {var.type}",
            "gradients, moments and constrained values have their parameter's shape",
        ),
    )


def _remainder(given: Any, name: str, var: Value) -> Value | None:
    if given is None or var.dtype not in dtypes.HALF:
        return zero_remainder(var)
    remainder = value(given, dtypes.f32)
    _check_shape(f"state.remainder of {name}", remainder.type, name, var)
    return remainder


def _gradient(given: Any, name: str, var: Value) -> Gradient:
    what = f"the gradient of {name}"
    is_sparse = isinstance(given, IndexedSlices)
    values, indices = as_rows(given, what) if is_sparse else (value(given), None)
    check_dtype(what, values.type, dtypes.FLOAT)
    if indices is None:
        _check_shape(what, values.type, name, var)
        return Gradient(ops.cast(values, dtypes.widened(values.dtype)))
    if var.rank == 0:
        raise ShapeError(f"{name} is {var.type}, which has no rows", "give it a dense gradient")
    _check_shape(what, values.type, name, var, start=1)
    sums, rows, is_new = sum_repeated(values, from_front(indices, var.shape[0], 0, check=True))
    return Gradient(sums, rows, ops.select(is_new, rows, -1))


def scalar_like(number: Value, x: Value) -> Value:
    return ops.spread(ops.cast(number, x.dtype), x.shape)


def _clipped(numbers: Numbers, gradients: list[Value]) -> list[Value]:
    if (limit := numbers.get("clipnorm")) is not None:
        gradients = [value(clip_by_norm(Tracer(g), Tracer(limit))) for g in gradients]
    if (limit := numbers.get("global_clipnorm")) is not None:
        gradients = list(map(global_limiter(gradients, limit)[0], gradients))
    if (limit := numbers.get("clipvalue")) is not None:
        gradients = [ops.clip(g, scalar_like(-limit, g), scalar_like(limit, g)) for g in gradients]
    return gradients


def _advance(
    rule: Rule, numbers: Numbers, g: Gradient, arrays: Sequence[Value], constraint: Any, name: str
) -> Sequence[Value]:
    """A parameter, its moments and, in half precision, its remainder after the step."""
    old = arrays
    if g.rows is not None:
        old = [ops.gather(x, g.rows, axes=(0,)) for x in arrays]
    var, *kept = old
    is_half = var.dtype in dtypes.HALF
    if is_half:
        var = unrounded(var, kept.pop())
    if "weight_decay" in numbers:
        var = var - scalar_like(numbers["learning_rate"] * numbers["weight_decay"], var) * var
    updated = rule(numbers, g.values, var, *kept)
    new = [ops.cast(x, like.dtype) for x, like in zip(updated, old, strict=False)]
    if constraint is not None:
        allowed = value(call_user(constraint, MutableTracer(new[0])), new[0].dtype)
        _check_shape("the constraint's result", allowed.type, name, new[0])
        new[0] = allowed
    if is_half:
        new.append(remainder_of(updated[0], new[0]))
    if g.targets is None:
        return new
    # All reads come first, so that a backend can write into the tables without copying them.
    new = list(ops.barrier.many(*new))
    return [
        ops.scatter(table, rows, g.targets, axes=(0,), unique=True)
        for table, rows in zip(arrays, new, strict=True)
    ]


def take_step(
    rule: Rule, settings: Mapping[str, Any], constraint: Any, params: Any, grads: Any, state: Any
) -> tuple[Any, Any]:
    """`grads` has one item for each parameter."""
    variables, structure, names = parameters(params)
    count = value(state.step)
    if count.rank or count.dtype not in dtypes.INTEGER:
        raise DTypeError(f"state.step is {count.type}", "it must be an integer scalar")
    count = count + 1
    numbers = {name: hyperparameter(x, name) for name, x in settings.items()}
    numbers["step"] = ops.cast(count, dtypes.f64)
    columns = {"params": variables}
    for field, tree in moments(state).items():
        columns[field] = list(map(value, trees.leaves_like(structure, tree, f"state.{field}")))
        for moment, name, var in zip(columns[field], names, variables, strict=True):
            _check_shape(f"state.{field} of {name}", moment.type, name, var)
    stored = per_parameter(structure, state.remainder, "state.remainder")
    remainders: list[Any] = list(map(_remainder, stored, names, variables))

    given = {i: _gradient(g, names[i], variables[i]) for i, g in enumerate(grads) if g is not None}
    if not given:
        raise GradientError(
            "no parameter has a gradient",
            "see that the loss depends on them; strict=True names what blocks a gradient",
        )
    constraints = per_parameter(structure, constraint, "constraint")
    for i, values in zip(given, _clipped(numbers, [g.values for g in given.values()]), strict=True):
        held = [*columns.values(), *([remainders] if remainders[i] else [])]
        g = given[i]._replace(values=values)
        advanced = _advance(rule, numbers, g, [x[i] for x in held], constraints[i], names[i])
        for column, new in zip(held, advanced, strict=True):
            column[i] = new
    results = {field: tracers_in(structure, column) for field, column in columns.items()}
    results["remainder"] = nested_remainders(structure, remainders)
    return results.pop("params"), state._replace(step=Tracer(count), **results)
