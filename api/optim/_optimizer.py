"""What all optimizers offer: `init`, `update` and `minimize`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from edgewise.driver.containers import Copies
from edgewise.driver.eager import call_traced
from edgewise.driver.gradients import Linearization
from edgewise.driver.states import EXTENDED, EXTRAS
from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.dispatch import on_behalf_of, traceable
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.operands import holds_arrays
from edgewise.frontend.core.user_code import call_user
from edgewise.frontend.numpy.training.sparse_rows import IndexedSlices
from edgewise.ir.builder import current
from edgewise.ir.calls import Call
from edgewise.ir.errors import TraceError
from edgewise.optim._groups import Freezer, by_label
from edgewise.optim._loss_scale import check_fits, current_scale, scale_numbers, seed_for
from edgewise.optim._options import Options
from edgewise.optim._settings import as_argument, is_off
from edgewise.optim._step import COUNTERS, GROUPED, first_state, per_parameter, take_step


class Optimizer(Options):
    """Holds only settings, as attributes that may be changed. `init` makes the state."""

    _state: ClassVar[Any]
    _rule: ClassVar[Any]
    """A `Rule`, which also takes the options by name."""
    _options: ClassVar[tuple[str, ...]] = ()
    """The settings that change the program, and not only a number in it."""

    def init(self, params: Any) -> Any:
        """The state before the first step. It is float32 for half-precision parameters."""
        freezer = Freezer(params, self.frozen)
        for name in (*GROUPED, "constraint"):
            by_label(getattr(self, name), freezer.structure, name, self._checked)
        scale = scale_numbers(self.loss_scale).get("loss_scale")
        scale = None if scale is None else as_argument(scale)
        return _init(*self._layout(), scale, trees.map_leaves(_as_data, freezer.trained))

    def _moments(self) -> tuple[str, ...]:
        return self._state._fields[1:-1]

    def _layout(self, state: Any = None) -> tuple[Any, tuple[str, ...]]:
        """The class of the state, and the fields besides the remainder that the settings use."""
        scaling, extras = scale_numbers(self.loss_scale), []
        # Gradients that were accumulated are not dropped when the setting goes back to 1.
        if not is_off(self.accumulate, 1) or getattr(state, "accumulated", None) is not None:
            extras += ["accumulated", "pending"]
        if self.skip_non_finite or scaling:
            extras.append("skipped")
        if scaling:
            extras.append("loss_scale")
        if "growth_interval" in scaling:
            extras.append("finite_steps")
        return EXTENDED[self._state] if extras else self._state, ("step", *self._moments(), *extras)

    def update(self, params: Any, grads: Any, state: Any) -> tuple[Any, Any]:
        """The parameters and the state after one step. The arguments stay as they are.

        `grads` is nested as `params` is. Each gradient is an array, `IndexedSlices` or None. They
        are the true gradients: if you scale the loss by `state.loss_scale`, divide them by it.
        """
        freezer, state = Freezer(params, self.frozen), self._fitted(state)
        numbers = self._numbers(freezer.structure, state.step, self._layout(state)[1])
        trained, state = self._apply(numbers, freezer.trained, grads, state)
        return freezer.merged(trained), state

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
            traced = Freezer(params, self.frozen)

            def loss(trained: Any) -> Any:
                whole = traced.merged(trained)  # With frozen parameters, this is a further copy.
                copies = Copies(trees.flatten(whole)[1], whole)
                copies.refuse_lost_fields(result := call_user(loss_fn, whole, *args))
                return result

            with on_behalf_of("minimize"):
                linear = Linearization(
                    loss, [traced.trained], ["params"], has_aux=has_aux, sparse=sparse
                )
            is_scaled = self.loss_scale is not None
            # Scaled gradients may overflow. They share a call with the update that skips them,
            # and check_numerics does not look inside a call.
            with current().calling(Call("minimize") if is_scaled else None):
                with on_behalf_of("minimize"):
                    seed = None
                    if is_scaled:
                        check_fits(self.loss_scale, linear.output)
                        seed = seed_for(linear.output, current_scale(numbers, state))
                        numbers = {**numbers, "seed": seed}
                    (grads,) = linear.of_scalar(strict=strict, zeros=False, scale=seed)
                new = self._apply(numbers, traced.trained, grads, state)
            return *new, (linear.output, linear.aux) if has_aux else linear.output

        freezer, state = Freezer(params, self.frozen), self._fitted(state)
        numbers = self._numbers(freezer.structure, state.step, self._layout(state)[1])
        trained, state, loss = call_traced(minimize, (numbers, params, state, *args))
        return freezer.merged(trained), state, loss

    def _fitted(self, state: Any) -> Any:
        """`state` in the class that the settings call for, which may have changed since `init`."""
        owner, plain = type(self).__name__, self._state._fields
        is_ours = getattr(state, "_fields", None) in (plain, (*plain, *EXTRAS))
        if not is_ours or any(getattr(state, x) is None for x in ("step", *self._moments())):
            raise TraceError(
                f"{owner} cannot use this {type(state).__name__} as its state",
                "pass what its init or its last step returned",
            )
        kind, fields = self._layout(state)
        kept = {x: item for x, item in state._asdict().items() if x in plain or x in fields}
        if kept.get("accumulated") is None:
            kept.pop("pending", None)
        kept.update((x, _as_data(kept[x])) for x in (*COUNTERS, "loss_scale") if x in kept)
        return kind(**kept)

    def _apply(self, numbers: Any, trained: Any, grads: Any, state: Any) -> tuple[Any, Any]:
        leaves, structure = trees.flatten(trained)
        trained = trees.unflatten(structure, map(_as_data, leaves))
        grads = list(map(_as_data, per_parameter(structure, grads, "grads")))
        options = {name: getattr(self, name) for name in self._options}

        def constraints() -> Any:
            return by_label(self.constraint, structure, "constraint", self._checked)

        # A function among the arguments makes each call trace again, as its closure may change.
        constraint = None if self.constraint is None else constraints
        fields = self._layout(state)[1]
        return _update(type(self), options, fields, numbers, constraint, trained, grads, state)

    def to_optax(self) -> Any:
        """An optax `GradientTransformation` with the settings as they are now.

        Its updates have the learning rate and the sign in them, as those of `optax.adamax` do.
        """
        from edgewise.optim._optax import to_optax

        return to_optax(self)


def _as_data(leaf: Any) -> Any:
    """Python's and NumPy's numbers would be static, and compile again for each value."""
    if leaf is None or isinstance(leaf, Array):
        return leaf
    if isinstance(leaf, IndexedSlices):
        return IndexedSlices(*map(_as_data, leaf))
    is_on_device = hasattr(leaf, "devices") or holds_arrays(leaf)
    return leaf if is_on_device else host_array(leaf, "a parameter or gradient")


@traceable
def _init(kind: Any, fields: tuple[str, ...], loss_scale: Any, params: Any) -> Any:
    return first_state(kind, fields, loss_scale, params)


@traceable
def _update(
    kind: type[Optimizer],
    options: Any,
    fields: tuple[str, ...],
    numbers: Any,
    constraint: Any,
    params: Any,
    grads: Any,
    state: Any,
) -> tuple[Any, Any]:
    rule = functools.partial(kind._rule, **options)
    return take_step(rule, fields, numbers, constraint and constraint(), params, grads, state)
