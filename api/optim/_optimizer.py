"""What all optimizers offer: `init`, `update`, `minimize` and their config."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from edgewise.driver.eager import call_traced
from edgewise.driver.gradients import Linearization
from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.dispatch import on_behalf_of, traceable
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.operands import holds_arrays
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.user_code import call_user, tracers_in
from edgewise.frontend.numpy.training.sparse_rows import IndexedSlices
from edgewise.ir import dtypes, ops
from edgewise.ir.errors import GradientError, TraceError
from edgewise.ir.types import TensorType
from edgewise.optim._remainders import nested_remainders, zero_remainder
from edgewise.optim._schedules import BUILT_IN, Schedule, schedule_from_json
from edgewise.optim._settings import (
    FRACTION,
    NOT_NEGATIVE,
    POSITIVE,
    as_argument,
    check_scalar,
    from_json,
    is_off,
    to_json,
)
from edgewise.optim._step import parameters, per_parameter, take_step

_CLIPS = ("clipvalue", "clipnorm", "global_clipnorm")
_RANGES = {
    **dict.fromkeys(["learning_rate", "epsilon", "weight_decay"], NOT_NEGATIVE),
    **dict.fromkeys(["beta_1", "beta_2", "momentum"], FRACTION),
    **dict.fromkeys(_CLIPS, POSITIVE),
}


class Optimizer:
    """Holds only settings, as attributes that may be changed. `init` makes the state."""

    _state: ClassVar[Any]
    _rule: ClassVar[Any]
    """A `Rule`, which also takes the options by name."""
    _options: ClassVar[tuple[str, ...]] = ()
    """The settings that change the program, and not only a number in it."""

    learning_rate: Any
    constraint: Any

    @classmethod
    @functools.cache
    def _setting_names(cls) -> tuple[str, ...]:
        return tuple(inspect.signature(cls).parameters)

    def _configure(self, settings: Mapping[str, Any]) -> None:
        for name in self._setting_names():
            setattr(self, name, settings[name])

    def __setattr__(self, name: str, given: Any) -> None:
        owner = type(self).__name__
        settings = self._setting_names()
        if name not in settings and type(self).__module__.startswith("edgewise."):
            raise TraceError(f"{owner} has no setting {name}", f"it has {', '.join(settings)}")
        is_schedule = name == "learning_rate" and callable(given)
        if name in _RANGES and not is_schedule and not (name in _CLIPS and given is None):
            check_scalar(owner, name, given, _RANGES[name])
        after = {**vars(self), name: given}
        if after.get("clipnorm") is not None and after.get("global_clipnorm") is not None:
            raise GradientError(f"{owner} has both clipnorm and global_clipnorm", "set only one")
        if name == "constraint" and not all(
            map(callable, trees.flatten(given, is_static=lambda x: x is None)[0])
        ):
            raise TraceError(
                f"{owner} cannot have the constraint {given!r}",
                "pass a function, or functions and None nested as the parameters are",
            )
        super().__setattr__(name, given)

    def __repr__(self) -> str:
        settings = (f"{name}={x!r}" for name, x in vars(self).items() if x is not None)
        return f"{type(self).__name__}({', '.join(settings)})"

    def init(self, params: Any) -> Any:
        """The state before the first step. It is float32 for half-precision parameters."""
        return _init(self._state, self._moments(), trees.map_leaves(_as_data, params))

    def _moments(self) -> tuple[str, ...]:
        return self._state._fields[1:-1]

    def update(self, params: Any, grads: Any, state: Any) -> tuple[Any, Any]:
        """The parameters and the state after one step. The arguments stay as they are.

        `grads` is nested as `params` is. Each gradient is an array, `IndexedSlices` or None.
        """
        return self._apply(self._numbers(state), params, grads, state)

    def minimize(
        self,
        loss_fn: Callable[..., Any],
        params: Any,
        state: Any,
        *args: Any,
        sparse: bool = False,
        strict: bool = False,
        has_aux: bool = False,
    ) -> tuple[Any, Any, Any]:
        """One step down `loss_fn(params, *args)`: the new parameters and state, and the old loss.

        `sparse`, `strict` and `has_aux` are as for `grad`; with `has_aux`, the third result is
        `(loss, aux)`. Outside `jit`, each call traces `loss_fn` again.
        """

        def minimize(numbers: Any, params: Any, state: Any, *args: Any) -> tuple[Any, Any, Any]:
            with on_behalf_of("minimize"):
                linear = Linearization(
                    lambda params: call_user(loss_fn, params, *args),
                    [params],
                    ["params"],
                    has_aux=has_aux,
                    sparse=sparse,
                )
                (grads,) = linear.of_scalar(strict=strict, zeros=False)
            loss = (linear.output, linear.aux) if has_aux else linear.output
            return *self._apply(numbers, params, grads, state), loss

        return call_traced(minimize, (self._numbers(state), params, state, *args))

    def _numbers(self, state: Any) -> dict[str, Any]:
        """The hyperparameters for the step after `state`, as data."""
        fields = getattr(state, "_fields", None)
        if fields != self._state._fields or any(getattr(state, x) is None for x in self._moments()):
            raise TraceError(
                f"{type(self).__name__} cannot use this {type(state).__name__} as its state",
                "pass what its init or its last step returned",
            )
        numbers = {name: x for name, x in vars(self).items() if name in _RANGES and x is not None}
        if is_off(numbers["weight_decay"]):
            del numbers["weight_decay"]
        if isinstance(schedule := self.learning_rate, Schedule):
            numbers["learning_rate"] = schedule(state.step)
        elif callable(schedule):
            numbers["learning_rate"] = call_traced(lambda t: call_user(schedule, t), [state.step])
        return {name: as_argument(x) for name, x in numbers.items()}

    def _apply(self, numbers: Any, params: Any, grads: Any, state: Any) -> tuple[Any, Any]:
        leaves, structure = trees.flatten(params)
        params = trees.unflatten(structure, map(_as_data, leaves))
        grads = list(map(_as_data, per_parameter(structure, grads, "grads")))
        options = {name: getattr(self, name) for name in self._options}
        # A function among the arguments makes each call trace again, as its closure may change.
        constraint = None if self.constraint is None else lambda: self.constraint
        state = self._state(_as_data(state.step), *state[1:])
        return _update(type(self), options, numbers, constraint, params, grads, state)

    def to_optax(self) -> Any:
        """An optax `GradientTransformation` with the settings as they are now.

        Its updates have the learning rate and the sign in them, as those of `optax.adamax` do.
        """
        from edgewise.optim._optax import to_optax

        return to_optax(self)

    def get_config(self) -> dict[str, Any]:
        """The settings, as values that JSON can hold. A function of your own is an error."""
        owner = type(self).__name__

        def written(name: str, setting: Any) -> Any:
            if type(setting) in BUILT_IN.values():
                return {"schedule": type(setting).__name__, **setting.get_config()}
            return to_json(owner, name, setting)

        names = self._setting_names()
        return {name: written(name, getattr(self, name)) for name in names}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        if isinstance(config, Mapping) and isinstance(rate := config.get("learning_rate"), dict):
            config = {**config, "learning_rate": schedule_from_json(rate)}
        return from_json(cls, config)


def _as_data(leaf: Any) -> Any:
    """Python's and NumPy's numbers would be static, and compile again for each value."""
    if leaf is None or isinstance(leaf, Array):
        return leaf
    if isinstance(leaf, IndexedSlices):
        return IndexedSlices(*map(_as_data, leaf))
    is_on_device = hasattr(leaf, "devices") or holds_arrays(leaf)
    return leaf if is_on_device else host_array(leaf, "a parameter or gradient")


@traceable
def _init(state: Any, moments: tuple[str, ...], params: Any) -> Any:
    variables, structure, _ = parameters(params)
    zeros = [ops.splat(0, x.type.with_dtype(dtypes.widened(x.dtype))) for x in variables]
    step = Tracer(ops.splat(0, TensorType((), dtypes.i64)))
    kept = {name: tracers_in(structure, zeros) for name in moments}
    remainder = nested_remainders(structure, list(map(zero_remainder, variables)))
    return state(step, **kept, remainder=remainder)


@traceable
def _update(
    kind: type[Optimizer],
    options: Any,
    numbers: Any,
    constraint: Any,
    params: Any,
    grads: Any,
    state: Any,
) -> tuple[Any, Any]:
    rule = functools.partial(kind._rule, **options)
    return take_step(rule, numbers, constraint and constraint(), params, grads, state)
