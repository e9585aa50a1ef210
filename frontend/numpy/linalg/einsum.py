"""Einstein summation, as a chain of `dot`s."""

from __future__ import annotations

import itertools
import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.frontend.core.array import Array
from edgewise.frontend.core.declarations import Declared, Result
from edgewise.frontend.core.dispatch import array_function
from edgewise.frontend.core.operands import as_int, common_dtype, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import positions
from edgewise.frontend.numpy.linalg.products import contract
from edgewise.frontend.numpy.reductions import sum
from edgewise.ir import dtypes, ops
from edgewise.ir.constraints import require_equal
from edgewise.ir.core import Value
from edgewise.ir.dims import Dim
from edgewise.ir.errors import ShapeError
from edgewise.ir.example import stretches
from edgewise.ir.ops.rules import without

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
_GUESSED_SIZE = 256
"""What a named dimension counts for when the order of products is chosen."""

Labels = tuple[str, ...]
"""One for each axis: a letter or, under an ellipsis, the position counted from its end."""


class _Factor(NamedTuple):
    value: Value
    labels: Labels

    def axes(self, labels: Sequence[str]) -> tuple[int, ...]:
        return tuple(map(self.labels.index, labels))


def _lone_operand(result: Result) -> Any:
    arrays = [x for x in result.argument() if isinstance(x, Tracer | np.ndarray)]
    return arrays[0] if len(arrays) == 1 else None


def _sums_nothing(result: Result) -> bool:
    return result.array.ndim > 0 and result.array._value.made_by(ops.sum_, ops.reduce) is None


@array_function
@Declared(_lone_operand, _sums_nothing)
def einsum(*operands: Any, dtype: Any = None, optimize: Any = False) -> Array:
    """`einsum("ij,jk->ik", a, b)`: products, summed over the labels that the result lacks.

    Factors are always multiplied in pairs, smallest result first, whatever `optimize` says.
    """
    spec, arrays = _spelled_out(operands)
    values = [value(x) for x in arrays]
    inputs, output = _parse(spec, values)
    result = common_dtype(map(Tracer, values)) if dtype is None else dtypes.as_dtype(dtype)
    working = dtypes.widened(result) if len(values) > 2 else result
    sizes = _sizes(spec, values, inputs)
    factors = [
        _with_distinct_labels(value(Tracer(x), working), labels, sizes)
        for x, labels in zip(values, inputs, strict=True)
    ]

    def needed_beside(*chosen: int) -> set[str]:
        return set(output).union(*(f.labels for f in without(factors, chosen)))

    def cost(pair: tuple[int, int]) -> int:
        kept = {label for i in pair for label in factors[i].labels} & needed_beside(*pair)
        return math.prod(n if isinstance(n, int) else _GUESSED_SIZE for n in map(sizes.get, kept))

    factors = [_summed(factor, needed_beside(i)) for i, factor in enumerate(factors)]
    while len(factors) > 1:
        i, j = min(itertools.combinations(range(len(factors)), 2), key=cost)
        factors = [_product(factors[i], factors[j], needed_beside(i, j)), *without(factors, [i, j])]
    return Tracer(ops.cast(ops.transposed(factors[0].value, factors[0].axes(output)), result))


def _spelled_out(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the arrays, also from the form `a, [0, 1], b, [1, 2], [0, 2]`."""
    if operands and isinstance(operands[0], str):
        return operands[0].replace(" ", ""), operands[1:]

    def term(labels: Any) -> str:
        if not isinstance(labels, list | tuple):
            raise ShapeError("einsum has no subscripts", 'start with a string such as "ij,j->i"')
        numbers = dict(enumerate(_LETTERS))
        return "".join(
            "..." if x is ... else numbers.get(as_int(x, "a label"), "?") for x in labels
        )

    output = f"->{term(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(map(term, operands[1::2])) + output, operands[:-1:2]


def _parse(spec: str, values: Sequence[Value]) -> tuple[list[Labels], Labels]:
    def fault(problem: str, hint: str) -> ShapeError:
        return ShapeError(f"einsum cannot use {spec!r}: {problem}", hint)

    def labels(term: str, rank: int | None, spare: int = 0) -> Labels:
        if not (match := _TERM.fullmatch(term)):
            raise fault(f"{term!r} is not a subscript", "use letters, and '...' at most once")
        before, dots, after = match.groups()
        spare = spare if rank is None else rank - len(before + after)
        if spare < 0 or (spare and not dots):
            raise fault(f"{term!r} does not fit its array's rank", "label each axis, or use '...'")
        return (*before, *map(str, range(-spare, 0)), *after)

    left, arrow, right = spec.partition("->")
    terms = left.split(",")
    if len(terms) != len(values):
        raise fault(f"there are {len(values)} arrays", "give one subscript for each")
    inputs = [labels(term, x.rank) for term, x in zip(terms, values, strict=True)]
    counts = Counter(itertools.chain(*inputs))
    once = "".join(sorted(x for x, count in counts.items() if count == 1 and x.isalpha()))
    output = labels(right if arrow else f"...{once}", None, len([x for x in counts if x[0] == "-"]))
    if len(set(output)) != len(output) or not set(output) <= counts.keys():
        raise fault("the result has a repeated or unknown label", "use the operands' labels, once")
    return inputs, output


def _sizes(spec: str, values: Sequence[Value], inputs: Sequence[Labels]) -> dict[Any, Dim]:
    def complaint() -> ShapeError:
        return ShapeError(
            f"einsum cannot use {spec!r} on {', '.join(str(x.type) for x in values)}",
            "axes with the same label must have the same size, or 1",
        )

    sizes: dict[str, Dim] = {}
    for x, labels in zip(values, inputs, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            require_equal(size, x.shape[labels.index(label)], complaint)
            if label not in sizes or stretches(sizes[label], size):
                sizes[label] = size
            elif not stretches(size, sizes[label]):
                require_equal(sizes[label], size, complaint)
    return sizes


def _with_distinct_labels(x: Value, labels: Labels, sizes: dict[str, Dim]) -> _Factor:
    """Drops the axes that broadcast, and takes the diagonal where a label repeats."""
    stretched = [a for a, label in enumerate(labels) if stretches(x.shape[a], sizes[label])]
    x, labels = ops.reshaped(x, without(x.shape, stretched)), without(labels, stretched)
    for label, count in Counter(labels).items():
        if count > 1:
            axes = tuple(a for a, other in enumerate(labels) if other == label)
            x = ops.gather(x, *[value(positions(x.shape[axes[0]]))] * count, axes=axes)
            labels = (label, *without(labels, axes))
    return _Factor(x, labels)


def _summed(factor: _Factor, needed: set[str]) -> _Factor:
    axes = factor.axes([label for label in factor.labels if label not in needed])
    if not axes:
        return factor
    total = sum(Tracer(factor.value), axes, dtype=factor.value.dtype)
    return _Factor(value(total), without(factor.labels, axes))


def _product(a: _Factor, b: _Factor, needed: set[str]) -> _Factor:
    shared = [label for label in a.labels if label in b.labels]
    batch, summed = [x for x in shared if x in needed], [x for x in shared if x not in needed]
    product = contract(
        a.value,
        b.value,
        left=a.axes(summed),
        right=b.axes(summed),
        left_batch=a.axes(batch),
        right_batch=b.axes(batch),
    )
    return _Factor(product, (*batch, *(x for x in a.labels + b.labels if x not in shared)))
