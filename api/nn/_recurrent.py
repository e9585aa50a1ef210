"""LSTM and GRU layers, on [batch, time, features]."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.control import scan
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import common_dtype, operand, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.creation import zeros
from edgewise.frontend.numpy.elementwise.arithmetic import tanh
from edgewise.frontend.numpy.elementwise.clipping import clip_by_value
from edgewise.frontend.numpy.layout import swapaxes
from edgewise.frontend.numpy.slopes import logistic
from edgewise.frontend.numpy.training.probabilities import sigmoid
from edgewise.ir.errors import TraceError
from edgewise.nn._parameters import (
    Params,
    count,
    drawn,
    entries,
    flag,
    floats,
    plus_bias,
    shaped,
    widened,
)

Gates = list[Array]


def _init(key: ArrayLike, inputs: int, size: int, gates: int, dtype: Any, *biases: str) -> Params:
    width = gates * count(size, "size")
    shapes = {"input_weight": (count(inputs, "inputs"), width), "state_weight": (size, width)}
    return drawn(key, size, dtype, **shapes, **dict.fromkeys(biases, (width,)))


def _run(
    params: Params,
    x: ArrayLike,
    state: list[Any],
    gates: int,
    cell: Callable[..., list[Array]],
    reverse: bool,
) -> tuple[Array, list[Array]]:
    """Scans `cell(gates from x, gates from the state, *state)`. The first state is the output."""
    given = entries(params, "input_weight", "state_weight", optional=["bias", "state_bias"])
    input_weight, state_weight, bias, state_bias = given
    x = floats(x, "batch, time, features")
    size = shaped(state_weight, "state_weight", None, None).shape[0]
    state_weight = shaped(state_weight, "state_weight", size, gates * size)
    input_weight = shaped(input_weight, "input_weight", x.shape[-1], gates * size)
    dtype = common_dtype(operand(y) for y in (x, *given, *state) if y is not None)
    shape = x.shape[0], size
    start = [zeros(shape, dtype) if y is None else shaped(y, "state", *shape) for y in state]

    def apart(joined: Array) -> Gates:
        return [joined[:, i * size : (i + 1) * size] for i in range(gates)]

    def step(state: list[Array], from_x: Array) -> tuple[list[Array], Array]:
        from_state = plus_bias(state[0] @ state_weight, state_bias, "state_bias")
        state = cell(apart(from_x), apart(from_state), *state)
        return state, state[0]

    # The input's share of every step is one large product, outside the loop.
    from_x = plus_bias(swapaxes(x, 0, 1) @ input_weight, bias)
    start = [y.astype(dtype) for y in start]
    state, outputs = scan(step, start, from_x, reverse=flag(reverse, "reverse"))
    return swapaxes(outputs, 0, 1), state


@traceable
def init_lstm(key: ArrayLike, inputs: int, size: int, *, dtype: Any = "float32") -> Params:
    """`input_weight` [inputs, 4 * size], `state_weight` [size, 4 * size] and `bias` [4 * size].

    The gates lie side by side: input, forget, candidate, output.
    """
    return _init(key, inputs, size, 4, dtype, "bias")


@traceable
def lstm(
    params: Params,
    x: ArrayLike,
    state: tuple[Array, Array] | None = None,
    *,
    cell_clip: ArrayLike = None,
    reverse: bool = False,
) -> tuple[Array, tuple[Array, Array]]:
    """The output at each step, and the last state `(output, cell)`. The first is by default zeros.

    With `cell_clip`, each new cell is clipped to within that of 0, before the output is taken.
    """
    if state is not None and not (isinstance(state, tuple | list) and len(state) == 2):
        raise TraceError("lstm's state must be a pair", "pass (output, cell), or None for zeros")

    def cell(from_x: Gates, from_state: Gates, _: Array, memory: Array) -> list[Array]:
        enter, forget, candidate, leave = (a + b for a, b in zip(from_x, from_state, strict=True))
        memory = sigmoid(forget) * memory + sigmoid(enter) * tanh(candidate)
        if cell_clip is not None:
            memory = clip_by_value(memory, -abs(cell_clip), abs(cell_clip))
        return [sigmoid(leave) * tanh(memory), memory]

    outputs, (output, memory) = _run(params, x, list(state or [None] * 2), 4, cell, reverse)
    return outputs, (output, memory)


@traceable
def init_gru(key: ArrayLike, inputs: int, size: int, *, dtype: Any = "float32") -> Params:
    """`input_weight` [inputs, 3 * size], `state_weight` [size, 3 * size], `bias` and `state_bias`.

    The gates lie side by side: reset, update, candidate.
    """
    return _init(key, inputs, size, 3, dtype, "bias", "state_bias")


@traceable
def gru(
    params: Params, x: ArrayLike, state: ArrayLike = None, *, reverse: bool = False
) -> tuple[Array, Array]:
    """The state after each step, and the last one. The first is by default zeros.

    The reset gate acts after the product with `state_weight`.
    """

    def cell(from_x: Gates, from_state: Gates, old: Array) -> list[Array]:
        reset = sigmoid(from_x[0] + from_state[0])
        candidate = tanh(from_x[2] + reset * from_state[2])
        kept, renewed = map(Tracer, logistic(value(widened(from_x[1] + from_state[1]))))
        return [(kept * old + renewed * candidate).astype(old.dtype)]

    outputs, (last,) = _run(params, x, [state], 3, cell, reverse)
    return outputs, last
