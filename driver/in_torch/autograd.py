"""Puts results that have been computed already into autograd's graph."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


class Edgewise(torch.autograd.Function):
    """`pullback(wanted, inputs, gradients)` takes tensors, and is differentiable in its turn."""

    @staticmethod
    def forward(
        ctx: Any, pullback: Callable[..., Any], outputs: Sequence[Any], *inputs: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        ctx.pullback = pullback
        ctx.save_for_backward(*inputs)
        ctx.set_materialize_grads(False)  # Zeros for an unused result could turn to NaN.
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        inputs = ctx.saved_tensors
        wanted = tuple(i for i, is_needed in enumerate(ctx.needs_input_grad[2:]) if is_needed)
        found = zip(wanted, ctx.pullback(wanted, inputs, gradients), strict=True)
        placed = {i: g.to(inputs[i].device) for i, g in found if g is not None}
        return None, None, *map(placed.get, range(len(inputs)))
