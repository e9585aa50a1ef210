"""The step that all optimizers share: test, accumulate, clip, decay, update and constrain.

A call that is skipped, or that only accumulates, selects the old values. A branch would cost a copy
of each array, where a select is part of the one pass over it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from edgewise.driver.states import moments
from edgewise.frontend.core import trees
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.trees import Structure
from edgewise.frontend.core.user_code import call_user, tracers_in
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.numpy.training.optimizer import hyperparameter
from edgewise.frontend.numpy.training.sparse_rows import IndexedSlices
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.errors import DTypeError, GradientError, TraceError
from edgewise.ir.types import TensorType
from edgewise.optim._accumulation import Window
from edgewise.optim._gradients import (
    Gradient,
    all_finite,
    as_gradient,
    check_shape,
    clipped,
    scalar_like,
)
from edgewise.optim._groups import for_each
from edgewise.optim._loss_scale import adapted_scale, current_scale
from edgewise.optim._remainders import nested_remainders, remainder_of, unrounded, zero_remainder

Numbers = Mapping[str, Value]
"""One parameter's hyperparameters that are set, and "step", counted from 1, as f64 scalars."""

Rule = Callable[..., Sequence[Value]]
"""`rule(numbers, gate, gradient, var, *moments)` builds the new `var` and moments.

It passes each moment through the gate before it reads it. Otherwise `var` would need the old moment
after that is overwritten, and XLA would copy it.
"""

GROUPED = ("learning_rate", "weight_decay")
COUNTERS = ("step", "pending", "skipped", "finite_steps")


@dataclass(frozen=True)
class Gate:
    """Lets a new value through if the update is due, and only where the mask has it."""

    is_due: Value | None = None
    mask: Value | None = None

    @property
    def is_open(self) -> bool:
        return self.is_due is None and self.mask is None

    def __call__(self, new: Value, old: Value) -> Value:
        if self.mask is not None:
            new = ops.select(self.mask, new, old)
        if self.is_due is not None:
            new = ops.select(ops.spread(self.is_due, new.shape), new, old)
        return new


def per_parameter(structure: Structure, tree: Any, name: str) -> list[Any]:
    """What `tree` holds for each parameter. None stands for all below it."""

    def covers(item: Any) -> bool:
        if isinstance(item, IndexedSlices):  # It is a tuple, but stands for one array.
            raise TraceError(
                f"{name} has IndexedSlices where the parameters have a container",
                "nest it as the parameters are",
            )
        return item is None

    return trees.spread_over(structure, tree, name, covers)


class _Parameters:
    """Those that are trained, and the columns of a state that go with them."""

    def __init__(self, params: Any) -> None:
        leaves, self.structure = trees.flatten(params)
        self.values = list(map(value, leaves))
        self.names = trees.leaf_names(self.structure, "params")
        for x, name in zip(self.values, self.names, strict=True):
            if x.dtype not in dtypes.FLOAT:
                raise DTypeError(
                    f"an optimizer cannot train {name}, which is {x.type}",
                    "convert it to a float type, mark it as frozen, or leave it out",
                )

    def _column(self, tree: Any, field: str, read: Callable[[Any, Value], Any]) -> list[Any]:
        given = per_parameter(self.structure, tree, f"state.{field}")
        column = list(map(read, given, self.values))
        for x, name, var in zip(column, self.names, self.values, strict=True):
            if x is not None:
                check_shape(f"state.{field} of {name}", x.type, name, var)
        return column

    def moments(self, tree: Any, field: str) -> list[Value]:
        """A parameter that has none, since it was frozen until now, starts from zero."""

        def read(given: Any, var: Value) -> Value:
            wide = var.type.with_dtype(dtypes.widened(var.dtype))
            return ops.splat(0, wide) if given is None else value(given)

        return self._column(tree, field, read)

    def remainders(self, tree: Any) -> list[Any]:
        def read(given: Any, var: Value) -> Value | None:
            is_kept = given is not None and var.dtype in dtypes.HALF
            return value(given, dtypes.f32) if is_kept else zero_remainder(var)

        return self._column(tree, "remainder", read)

    def numbers(self, settings: Mapping[str, Any], shared: Numbers) -> list[Numbers]:
        found = [dict(shared) for _ in self.values]
        for setting in GROUPED:
            converted: dict[int, Value] = {}
            for numbers, x in zip(found, for_each(self.structure, settings[setting]), strict=True):
                if x is not None:
                    converted[id(x)] = converted.get(id(x)) or hyperparameter(x, setting)
                    numbers[setting] = converted[id(x)]
        for numbers, name in zip(found, self.names, strict=True):
            if "learning_rate" not in numbers:
                raise TraceError(f"{name} has no learning rate", "give it one, or freeze it")
        return list(found)


def _counter(given: Any, field: str) -> Value:
    count = ops.splat(0, TensorType((), dtypes.i64)) if given is None else value(given)
    if count.rank or count.dtype not in dtypes.INTEGER:
        raise DTypeError(f"state.{field} is {count.type}", "it must be an integer scalar")
    return count


def first_state(kind: Any, fields: Collection[str], loss_scale: Any, params: Any) -> Any:
    """A state of this class with these fields, and the remainder."""
    trained = _Parameters(params)

    def start(field: str) -> Any:
        if field == "loss_scale":
            return Tracer(ops.cast(hyperparameter(loss_scale, field), dtypes.f32))
        if field in COUNTERS:
            return Tracer(_counter(None, field))
        return tracers_in(trained.structure, trained.moments(None, field))

    remainder = nested_remainders(trained.structure, trained.remainders(None))
    return kind(**{field: start(field) for field in fields}, remainder=remainder)


def _advance(
    rule: Rule,
    numbers: Numbers,
    g: Gradient,
    is_due: Value | None,
    arrays: Sequence[Value],
    constraint: Any,
    name: str,
) -> Sequence[Value]:
    """A parameter, its moments and, in half precision, its remainder after the step."""
    old = arrays
    if g.rows is not None:
        old = [ops.gather(x, g.rows, axes=(0,)) for x in arrays]
    gate = Gate(is_due, g.mask)
    var, *kept = old
    is_half = var.dtype in dtypes.HALF
    if is_half:
        var = unrounded(var, kept.pop())
    if "weight_decay" in numbers:
        var = var - scalar_like(numbers["learning_rate"] * numbers["weight_decay"], var) * var
    updated = rule(numbers, gate, g.values, var, *kept)
    new = [ops.cast(x, like.dtype) for x, like in zip(updated, old, strict=False)]
    new[0] = gate(new[0], old[0])  # A constraint may have checks, which a skipped step must pass.
    if constraint is not None:
        allowed = value(call_user(constraint, MutableTracer(new[0])), new[0].dtype)
        check_shape("the constraint's result", allowed.type, name, new[0])
        new[0] = gate(allowed, old[0])
    if is_half:
        new.append(gate(remainder_of(updated[0], new[0]), old[-1]))
    if g.targets is None:
        return new
    # All reads come first, so that a backend can write into the tables without copying them.
    new = list(ops.barrier.many(*new))
    return [
        ops.scatter(array, rows, g.targets, axes=(0,), unique=True)
        for array, rows in zip(arrays, new, strict=True)
    ]


def take_step(
    rule: Rule,
    fields: Collection[str],
    settings: Mapping[str, Any],
    constraint: Any,
    params: Any,
    grads: Any,
    state: Any,
) -> tuple[Any, Any]:
    """`fields` are those of the state that are in use. `grads` has one item for each parameter.

    If `settings` has "seed", the gradients are that many times too large.
    """
    trained = _Parameters(params)
    structure, variables, names = trained.structure, trained.values, trained.names
    scalars = {x: _counter(getattr(state, x), x) for x in COUNTERS if x in fields}
    shared = {name: hyperparameter(x, name) for name, x in settings.items() if name not in GROUPED}
    shared["step"] = ops.cast(scalars["step"] + 1, dtypes.f64)
    columns = {"params": variables}
    columns.update((field, trained.moments(x, field)) for field, x in moments(state).items())
    remainders = trained.remainders(state.remainder)
    results = {}

    given = {
        i: as_gradient(g, names[i], variables[i]) for i, g in enumerate(grads) if g is not None
    }
    if not given:
        raise GradientError(
            "no parameter has a gradient",
            "see that the loss depends on them; strict=True names what blocks a gradient",
        )
    is_due, seed = None, shared.get("seed")
    if "skipped" in fields:
        is_due = is_finite = all_finite(given.values(), seed)
        scalars["skipped"] += ops.cast(~is_finite, scalars["skipped"].dtype)
    if "loss_scale" in fields:
        scalars["loss_scale"] = current_scale(settings, state)
    if "finite_steps" in fields:
        scalars["loss_scale"], scalars["finite_steps"] = adapted_scale(
            scalars["loss_scale"], scalars["finite_steps"], shared["growth_interval"], is_finite
        )
    if "accumulated" in fields:
        window = Window(scalars["pending"], shared["accumulate"], is_due)
        stored = trained.moments(state.accumulated, "accumulated")
        given = {i: window.mean(x, given.get(i), seed) for i, x in enumerate(stored)}
        results["accumulated"] = tracers_in(structure, [g.values for g in given.values()])
        is_due, scalars["pending"], seed = window.is_full, window.pending, None
    scalars["step"] += 1 if is_due is None else ops.cast(is_due, scalars["step"].dtype)

    numbers, constraints = trained.numbers(settings, shared), for_each(structure, constraint)
    within = clipped(shared, [g.values for g in given.values()], seed)
    for i, values in zip(given, within, strict=True):
        held = [*columns.values(), *([remainders] if remainders[i] else [])]
        g, arrays = given[i]._replace(values=values), [x[i] for x in held]
        advanced = _advance(rule, numbers[i], g, is_due, arrays, constraints[i], names[i])
        for column, new in zip(held, advanced, strict=True):
            column[i] = new
    results.update((field, tracers_in(structure, column)) for field, column in columns.items())
    results.update((field, Tracer(x)) for field, x in scalars.items())
    return results.pop("params"), type(state)(
        **results, remainder=nested_remainders(structure, remainders)
    )
