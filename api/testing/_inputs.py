"""Seeded inputs: the values and the sizes at which backends tend to part."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edgewise.ir import dims, dtypes, ops
from edgewise.ir.core import Function
from edgewise.ir.dtypes import DType
from edgewise.ir.errors import EdgewiseError
from edgewise.ir.types import TensorType, substitute
from edgewise.passes.targets.cpu import THRESHOLDS
from edgewise.passes.transforms.specialize import names_of, specialize
from edgewise.testing._compare import Arrays
from edgewise.testing._stepping import ends_soon

MOST_ELEMENTS = 2**22
"""A seeded size is left out if it makes any value larger than this."""

_SMALL_SIZES = (0, 1, 2, 17)
_FLOAT_KINDS = ("NaN", "infinities", "zeros", "subnormals")
_SPECIAL_KINDS = (*_FLOAT_KINDS, "integer extremes")


class Case(NamedTuple):
    name: str
    arrays: Arrays
    is_seeded: bool = False


def seeded(
    function: Function, fixed: Mapping[int, np.ndarray], start: Mapping[str, int]
) -> Iterator[Case]:
    """Every kind of value at one size, and a mix at each other. `fixed` arguments stay as given."""
    present = {x.dtype for i, x in enumerate(function.params) if i not in fixed}
    special = [
        kind
        for kind in _SPECIAL_KINDS
        if present & (dtypes.INEXACT if kind in _FLOAT_KINDS else dtypes.INTEGER)
    ]
    rng = np.random.default_rng(0)
    for number, sizes in enumerate(_sizes(function, start)):
        types = [substitute(type, sizes) for type in function.param_types]
        kinds = ["random", "ties", *special, "mixed"] if number == 0 else ["ties", "mixed"]
        below = _index_limit(function, sizes)
        where = "".join(f", {name} = {size}" for name, size in sorted(sizes.items()))
        for kind in kinds if any(type.size for type in types) else ["empty"]:
            arrays = [
                fixed[i] if i in fixed else _array(kind, type, below, rng)
                for i, type in enumerate(types)
            ]
            if ends_soon(function, arrays):
                yield Case(kind + where, arrays, is_seeded=True)


def _sizes(function: Function, start: Mapping[str, int]) -> list[dict[str, int]]:
    """One name changes at a time, or all together where the constraints tie them."""
    base = dict(start) if start and _fits(function, start) else _valid_sizes(function)
    found = [base]
    near = [size + step for size in THRESHOLDS for step in (-1, 0, 1)]
    for name, size in itertools.product(sorted(base), sorted({*_SMALL_SIZES, *near})):
        one = base | {name: size}
        options = [one, dict.fromkeys(base, size)]
        # An empty axis that is refused is a case too: all must refuse it alike.
        sizes = next((x for x in options if _fits(function, x)), one if size == 0 else None)
        if sizes is not None and sizes not in found and _is_small(function, sizes):
            found.append(sizes)
    return found


def _valid_sizes(function: Function) -> dict[str, int]:
    """Starts each name at 5, and moves one at a time to whatever breaks the fewest constraints."""
    sizes = dict.fromkeys(sorted(names_of(function)), 5)

    def broken(sizes: Mapping[str, int]) -> list[tuple[int, int]]:
        sides = [
            (int(dims.substitute(c.left, sizes)), int(dims.substitute(c.right, sizes)), c.relation)
            for c in function.constraints
        ]
        return [(a, b) for a, b, relation in sides if a < b or (relation == "==" and a > b)]

    for _ in range(len(function.constraints) + 1):
        if not (wrong := broken(sizes)):
            break
        sides = {abs(side) + step for pair in wrong for side in pair for step in (0, 1, 2)}
        tried = [*range(1, 65), *sorted(sides)]
        options = [sizes | {name: size} for size in tried for name in sizes]
        options += [dict.fromkeys(sizes, size) for size in tried]
        sizes = min(options, key=lambda option: len(broken(option)))
    return sizes


def _fits(function: Function, sizes: Mapping[str, int]) -> bool:
    try:
        for constraint in function.constraints:
            constraint.impose(sizes)
    except EdgewiseError:
        return False
    return True


def _is_small(function: Function, sizes: Mapping[str, int]) -> bool:
    values = [*function.params, *(x for op in function.walk() for x in op.results)]
    named = {x.type for x in values if not x.type.is_static}
    return all(substitute(type, sizes).size <= MOST_ELEMENTS for type in named)


def _index_limit(function: Function, sizes: Mapping[str, int]) -> int:
    """Integers below this are in range wherever the program indexes."""
    if not function.has_effect or not _fits(function, sizes):
        return 100
    lengths = [
        int(op.operands[0].shape[axis])
        for op in specialize(function, sizes).walk()
        if op.kind in (ops.gather, ops.scatter)
        for axis in op.attrs["axes"]
    ]
    return max(1, min([100, *lengths]))


def _array(kind: str, type: TensorType, below: int, rng: np.random.Generator) -> np.ndarray:
    shape, dtype = type.static_shape, type.dtype
    if dtype == dtypes.bool_:
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in dtypes.COMPLEX:
        array, part = np.empty(shape, dtype), type.with_dtype(dtypes.real_part(dtype))
        array.real, array.imag = (_array(kind, part, below, rng) for _ in range(2))
        return array
    if dtype in dtypes.INTEGER:
        array = np.asarray(rng.integers(0, min(below, 2) if kind == "ties" else below, shape))
    else:
        array = np.asarray(rng.integers(-1, 2, shape) if kind == "ties" else rng.normal(size=shape))
    array = array.astype(dtype)
    specials = _specials(kind, dtype)
    if specials.size and array.size:
        # Zeros and subnormals only decide anything where nothing larger is near.
        everywhere = kind in ("zeros", "subnormals")
        count = array.size if everywhere else max(2, array.size // (2 * shape[-1] if shape else 1))
        count = max(count, specials.size) if array.size > 2 * specials.size else count
        places = rng.permutation(array.size)[:count]
        array.reshape(-1)[places] = np.resize(rng.permutation(specials), len(places))
    return array


def _specials(kind: str, dtype: DType) -> np.ndarray:
    if dtype in dtypes.INTEGER:
        low, high = dtypes.limits(dtype)
        extremes = [low, low + 1, high - 1, high, 0, max(low, -1)]
        return np.array(extremes if kind == "integer extremes" else [], dtype)
    tiny = float(dtypes.finfo(dtype).smallest_subnormal)
    magnitudes: dict[str, Sequence[float]] = {
        "NaN": [np.nan],
        "infinities": [np.inf],
        "zeros": [0.0],
        "subnormals": [0.0, tiny, 2 * tiny, 5 * tiny],
        "mixed": [np.nan, np.inf, 0.0, tiny],
    }
    positive = np.array(magnitudes.get(kind, []))
    return np.concatenate([positive, -positive]).astype(dtype)
