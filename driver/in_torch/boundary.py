"""Takes a call from PyTorch apart, has `jit` run it, and makes tensors of what comes back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch

from edgewise.driver.array import DeviceArray
from edgewise.driver.compiled import EXECUTABLES_PER_FUNCTION
from edgewise.driver.containers import handed_back, refuse_shared
from edgewise.driver.in_torch import tape
from edgewise.driver.in_torch.autograd import Edgewise
from edgewise.driver.in_torch.exchange import SteadyStrides, as_argument, as_tensor, finish_write
from edgewise.driver.in_torch.reporting import Node, Outcome, Role, reporting
from edgewise.driver.jit import Jitted, jit
from edgewise.driver.signature import Signature
from edgewise.frontend.core import trees
from edgewise.frontend.core.tensors import is_tracked
from edgewise.ir.context import context
from edgewise.runtime.cache import bounded_cache

_CPU = torch.device("cpu")


class Boundary:
    def __init__(self, fn: Callable[..., Any], static_argnames: str | Iterable[str] = ()) -> None:
        self._signature = signature = Signature(fn, static_argnames)
        signature.is_method = next(iter(signature.parameters), None) == "self"
        self._options: Mapping[str, Any] = {}
        if again := getattr(fn, "_again", None):  # It is jitted, and may be a bound method.
            signature.static |= fn._signature.static  # type: ignore[attr-defined]
            self._options = again.keywords
        self._compiled = bounded_cache(EXECUTABLES_PER_FUNCTION)
        self._steady = SteadyStrides()

    @torch.compiler.disable
    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        leaves, structure = self._signature.flatten(args, kwargs)
        tensors = {i: x for i, x in enumerate(leaves) if isinstance(x, torch.Tensor)}
        names = self._signature.leaf_names(structure)
        read = self._steady({i: as_argument(x, f"argument {names[i]}") for i, x in tensors.items()})
        arguments = trees.unflatten(structure, (read.get(i, x) for i, x in enumerate(leaves)))
        report, found, residuals = self._run(_roles(leaves), *arguments)
        for i in tensors.keys() & report.written:
            finish_write(tensors[i], read[i])

        device = next((x.device for x in tensors.values() if not x.is_cpu), _CPU)
        results = [_result(y, r in report.numbers, device) for r, y in enumerate(found)]
        if report.node:
            self._track(report.node, results, tensors, [as_tensor(x, device) for x in residuals])
        for r, i in report.returned:
            results[r] = tensors.get(i, results[r])
        refuse_shared(report.structure, structure, (tuple(args), kwargs), ())
        return handed_back(trees.unflatten(report.structure, results), structure, args, kwargs)

    def _run(self, roles: tuple[Role, ...], args: Sequence[Any], kwargs: Any) -> Outcome:
        # A trace under `no_grad` may have read a closed-over tensor that requires grad.
        jitted = self._compiled((roles, torch.is_grad_enabled()), lambda: self._jit(roles))
        outer, context.is_jit_disabled = context.is_jit_disabled, False  # A report needs a trace.
        try:
            outcome: Outcome = jitted(*args, **kwargs)
        finally:
            context.is_jit_disabled = outer
        return outcome

    def _jit(self, roles: tuple[Role, ...]) -> Jitted:
        signature = self._signature
        # The function checks its own numerics, and a tensor is not sharded.
        own = {"static_argnames": signature.static, "check_numerics": False, "out_shardings": None}
        jitted: Jitted = jit(reporting(signature, roles), **{**self._options, **own})
        jitted._signature.is_method = signature.is_method
        return jitted

    def _track(
        self, node: Node, results: list[Any], tensors: Mapping[int, Any], residuals: Sequence[Any]
    ) -> None:
        """Gives the results that have a gradient their history."""
        rest = iter(residuals)
        inputs = [next(rest) if i is None else tensors[i] for i in node.inputs]

        def pullback(*args: Any) -> Any:
            return self._backward.call((node.program, *args), {})

        tracked = Edgewise.apply(pullback, [results[r] for r in node.outputs], *inputs)
        for r, y in zip(node.outputs, tracked, strict=True):
            results[r] = y

    @functools.cached_property
    def _backward(self) -> Boundary:
        """It is a call from PyTorch like any other, so it has derivatives too."""
        where = {k: x for k, x in self._options.items() if k in ("backend", "device", "target")}
        fn = jit(tape.backward, dynamic=bool(self._options.get("dynamic")), **where)
        return Boundary(fn, ("program", "wanted"))


def _roles(leaves: Sequence[Any]) -> tuple[Role, ...]:
    roles = tuple(map(_role, leaves))
    return roles if Role.TRACKED in roles else ()


def _role(leaf: Any) -> Role:
    if not isinstance(leaf, torch.Tensor):
        return Role.OTHER
    return Role.TRACKED if is_tracked(leaf) else Role.TENSOR


def _result(y: Any, is_number: bool, device: torch.device) -> Any:
    if is_number:
        return y.item() if isinstance(y, DeviceArray) else y
    return as_tensor(y, device) if trees.is_array(y) else y
