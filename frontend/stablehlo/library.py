"""Ops that are array functions of ours: special functions, transforms and linear algebra."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.table import table
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.linalg.solving import back_substituted, lower_factor
from edgewise.frontend.stablehlo.translation import Foreign, Rule, imports
from edgewise.ir.builder import current
from edgewise.ir.calls import Call
from edgewise.ir.context import context
from edgewise.ir.core import Value
from edgewise.ir.location import located
from edgewise.ir.ops.rules import other_axes

MAX_FFT = 2**20
"""A transform's tables are computed when it is imported."""


def _library(name: str, *ops: str) -> Callable[[Callable[..., Any]], Rule]:
    """Enters a rule that is written on arrays, as one call."""

    def register(fn: Callable[..., Any]) -> Rule:
        def rule(op: Foreign, *operands: Value) -> Sequence[Value]:
            place = context.location
            with on_behalf_of(name), located(place), current().calling(Call(name)):
                found = fn(op, *map(Tracer, operands))
                results = found if isinstance(found, tuple) else (found,)
                return [value(x, type.dtype) for x, type in zip(results, op.types, strict=True)]

        return imports(*ops or [name])(rule)

    return register


def _from_numpy(ufunc: np.ufunc, *names: str) -> None:
    _library(ufunc.__name__, *names)(lambda op, *xs: table.functions[ufunc](*xs))


for _name in ("acos", "acosh", "asin", "asinh", "atan", "atanh", "conj", "cosh", "sinh", "tan"):
    _from_numpy(getattr(np, _name), f"chlo.{_name}", f"@mhlo.{_name}")
for _name in ("cbrt", "exp2", "log2", "tan"):
    _from_numpy(getattr(np, _name), _name)
_from_numpy(np.nextafter, "chlo.next_after")


def _from_math(name: str, *names: str) -> None:
    _library(name, *names)(lambda op, *xs: table.special_function(name)(*xs, name=None))


for _name in ("bessel_i1e", "erf", "erfc", "lgamma", "polygamma", "zeta"):
    _from_math(_name, f"chlo.{_name}")
_from_math("erfinv", "chlo.erf_inv")
_from_math("erf", "@mhlo.erf")
_from_math("lgamma", "@cpu_lgamma_ffi")
_from_math("digamma", "@cpu_digamma_ffi")


@_library("digamma", "chlo.digamma")
def _digamma(op: Foreign, x: Any) -> Any:
    """Ours is infinite at the zeros."""
    return np.where(x == 0, np.nan, table.special_function("digamma")(x))


@_library("fft")
def _fft(op: Foreign, x: Any) -> Any:
    lengths, kind = op.attrs["fft_length"], op.attrs["fft_type"].lower()
    if 0 in op.type.shape or 0 in x.shape:
        return np.zeros_like(x, shape=op.type.shape)
    axes = range(-len(lengths), 0)
    sizes = lengths if "r" in kind else x.shape[-len(lengths) :]
    if max(sizes) > MAX_FFT:
        raise op.refusal(f"it transforms over {MAX_FFT:,} points", "transform shorter pieces")
    return getattr(np.fft, f"{kind}n")(x, sizes, axes)


@_library("cholesky")
def _cholesky(op: Foreign, a: Any) -> Any:
    """A matrix that is not positive definite gives NaN."""
    is_lower = op.attrs.get("lower", False)
    lower = lower_factor(a if is_lower else a.conj().mT, checked=False)
    return lower if is_lower else lower.conj().mT


@_library("triangular_solve")
def _triangular_solve(op: Foreign, a: Any, b: Any) -> Any:
    """Each case is restated as `upper @ x = b`."""
    how, on_left = op.attrs["transpose_a"], op.attrs["left_side"]
    is_transposed = (how != "NO_TRANSPOSE") == on_left
    a = a.conj() if how == "ADJOINT" else a
    a, b = a.mT if is_transposed else a, b if on_left else b.mT
    is_lower = op.attrs["lower"] != is_transposed
    a, b = (np.flip(a, (-2, -1)), np.flip(b, -2)) if is_lower else (a, b)
    x = back_substituted(np.triu(a), b, unit_diagonal=op.attrs["unit_diagonal"])
    x = np.flip(x, -2) if is_lower else x
    return x if on_left else x.mT


def _per_feature(op: Foreign, x: Any, *vectors: Any) -> tuple[Any, ...]:
    """The other axes, and vectors that broadcast along them."""
    axes = other_axes([op.attrs["feature_index"]], x.ndim)
    return axes, *(np.expand_dims(vector, axes) for vector in vectors)


def _normalized(op: Foreign, x: Any, *vectors: Any) -> Any:
    _, scale, offset, mean, variance = _per_feature(op, x, *vectors)
    return (x - mean) / np.sqrt(variance + op.attrs["epsilon"]) * scale + offset


_library("batch_norm_inference")(_normalized)


@_library("batch_norm_training")
def _batch_norm_training(op: Foreign, x: Any, scale: Any, offset: Any) -> Any:
    (axes,) = _per_feature(op, x)
    mean, variance = x.mean(axes), x.var(axes)
    return _normalized(op, x, scale, offset, mean, variance), mean, variance


@_library("batch_norm_grad")
def _batch_norm_grad(op: Foreign, x: Any, scale: Any, mean: Any, variance: Any, g: Any) -> Any:
    axes, scale, mean, variance = _per_feature(op, x, scale, mean, variance)
    deviation = np.sqrt(variance + op.attrs["epsilon"])
    unit = (x - mean) / deviation
    inner = g - g.mean(axes, keepdims=True) - unit * (g * unit).mean(axes, keepdims=True)
    return inner * scale / deviation, (g * unit).sum(axes), g.sum(axes)
