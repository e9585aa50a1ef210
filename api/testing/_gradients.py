"""`check_grads`: compares gradients with central differences."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from edgewise.driver.gradients import vjp
from edgewise.driver.jit import jit
from edgewise.driver.signature import Signature
from edgewise.frontend.core import trees
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.operands import as_int
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.user_code import flat_values
from edgewise.ir import dtypes
from edgewise.ir.errors import DTypeError, GradientError
from edgewise.testing._compare import check_magnitudes

Flat = Callable[..., Sequence[Any]]

_STEPS = {dtypes.f32: 2.0**-9, dtypes.f64: 2.0**-18}
_TOLERANCES = {dtypes.f32: 2e-3, dtypes.f64: 1e-6}
_ELEMENTS_PROBED = 48
_DIRECTIONS_PROBED = 4


def check_grads(
    fn: Callable[..., Any],
    *args: Any,
    order: int = 1,
    step: float | None = None,
    tolerance: float | None = None,
    backend: str | None = None,
) -> float:
    """Compares `fn`'s derivatives up to `order` with central differences, at `args`.

    Every float argument is varied by `step`, times its magnitude if that is over 1. An error over
    `tolerance * (1 + |derivative|)`, plus what rounding explains, is an AssertionError. Returns
    the largest absolute error. Keep the arguments away from kinks and ties.
    """
    if as_int(order, "order") < 1:
        raise GradientError(f"check_grads has no order {order}", "use 1 or more")
    check_magnitudes(step=step, tolerance=tolerance)
    signature = Signature(fn)
    leaves, structure = signature.flatten(args, {})
    names = signature.leaf_names(structure)
    arrays = list(map(host_array, leaves, names))
    varied = [i for i, x in enumerate(arrays) if x.dtype in dtypes.INEXACT]
    if not varied:
        raise GradientError(f"{signature.name} is given no float argument", "pass float arrays")

    def function(*inputs: Any) -> Sequence[Any]:
        given = dict(enumerate(leaves)) | dict(zip(varied, inputs, strict=True))
        results, _ = flat_values(signature.flat_function(structure)(*given.values()), "the result")
        return [Tracer(y) for y in results if y.dtype in dtypes.INEXACT]

    point, rng, worst = [arrays[i] for i in varied], np.random.default_rng(0), 0.0
    current: Flat = function
    for level in range(1, order + 1):
        evaluate = _on_host(current, backend)
        outputs = evaluate(*point)
        if not outputs:
            raise GradientError(f"{signature.name} has no float result", "it has no slope")
        precision = _precision([*point, *outputs])
        weights = [_random_weights(rng, y) for y in outputs]
        current = _weighted_gradient(current, weights)
        for i, gradient in enumerate(_on_host(current, backend)(*point)):
            for where, direction in _directions(rng, point[i], gradient):
                shift = direction * (step or _STEPS[precision]) * np.maximum(np.abs(point[i]), 1)
                found, expected, noise = _slopes(evaluate, point, i, shift, weights, gradient)
                allowed = _TOLERANCES[precision] if tolerance is None else tolerance
                if not abs(found - expected) <= allowed * (1 + abs(expected)) + noise < np.inf:
                    raise AssertionError(
                        f"derivative {level} of {signature.name} for {names[varied[i]]}{where} "
                        f"is {found:.9g}, but finite differences give {expected:.9g}\n"
                        "hint: the results are summed with random weights; near a kink, a tie or "
                        "a pole, move the arguments or pass a smaller step"
                    )
                worst = max(worst, abs(found - expected))
    return worst


def _on_host(function: Flat, backend: str | None) -> Flat:
    compiled = jit(function, backend=backend)
    return lambda *inputs: [np.asarray(y) for y in compiled(*inputs)]


def _precision(arrays: Sequence[np.ndarray]) -> dtypes.DType:
    found = {dtypes.real_part(x.dtype) for x in arrays}
    if found & dtypes.HALF:
        raise DTypeError("half precision is too coarse for finite differences", "use float64")
    return dtypes.f32 if dtypes.f32 in found else dtypes.f64


def _random_weights(rng: np.random.Generator, y: np.ndarray) -> np.ndarray:
    real, imag = rng.uniform(0.5, 1.5, (2, *y.shape)) * rng.choice([-1, 1], (2, *y.shape))
    return np.asarray(real + 1j * imag if y.dtype in dtypes.COMPLEX else real, y.dtype)


def _weighted_gradient(function: Flat, weights: list[np.ndarray]) -> Flat:
    return lambda *inputs: trees.flatten(vjp(function, *inputs)[1](weights))[0]


def _directions(
    rng: np.random.Generator, x: np.ndarray, gradient: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Each element alone. A large array gets a sample of those, and moves of all its elements."""
    for unit in (1, 1j) if x.dtype in dtypes.COMPLEX else (1,):
        for position in sorted(rng.choice(x.size, min(x.size, _ELEMENTS_PROBED), replace=False)):
            direction = np.zeros(x.shape, x.dtype)
            direction.flat[position] = unit
            index = list(map(int, np.unravel_index(position, x.shape)))
            yield str(index or ""), direction
        for _ in range(_DIRECTIONS_PROBED if x.size > _ELEMENTS_PROBED else 0):
            yield " in a random direction", unit * rng.choice([-1, 1], x.shape)
    if x.size > _ELEMENTS_PROBED:
        # In a random direction, the many small slopes of a mean cancel.
        yield " along the gradient's signs", np.sign(np.nan_to_num(gradient.real))
        yield " along its own signs", np.sign(np.nan_to_num(x.real))


def _slopes(
    evaluate: Flat,
    point: Sequence[np.ndarray],
    i: int,
    shift: np.ndarray,
    weights: Sequence[np.ndarray],
    gradient: np.ndarray,
) -> tuple[float, float, float]:
    """The slope along `shift` by the gradient and by differences, and the latter's rounding."""
    x = point[i]
    with np.errstate(all="ignore"):
        shift = np.where(np.isfinite(x), shift, 0)
        ahead, behind = (np.asarray(x + s, x.dtype) for s in (shift, -shift))
        moved = _difference(ahead, behind)  # What is left of the shift after rounding.
        length = float(np.linalg.norm(moved.ravel())) or 1.0
        highs, lows = (evaluate(*point[:i], y, *point[i + 1 :]) for y in (ahead, behind))
        change = noise = 0.0
        for w, high, low in zip(weights, highs, lows, strict=True):
            change += np.sum(w * _difference(high, low)).real
            size = np.linalg.norm((w * high)[high != low].astype(np.complex128))
            noise += 4 * float(np.finfo(w.dtype).eps) * float(size)
        predicted = np.sum((gradient * moved)[moved != 0]).real
    return float(predicted / length), float(change / length), noise / length


def _difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """In double precision. An infinity that stays, as in a mask, has not changed."""
    return np.where(a == b, 0, a.astype(np.complex128) - b)
