"""Dimensions: integers, or polynomials over names, floor divisions and minima.

Expressions are kept in one normal form, so sizes that are computed differently mostly compare
equal. Every name stands for a size, and so is at least 0. One that depends on the data has a bound.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import sys
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from edgewise.ir.context import context
from edgewise.ir.errors import EdgewiseError, ShapeError, TraceError
from edgewise.ir.location import is_user_frame

if TYPE_CHECKING:
    from edgewise.ir.constraints import Complaint
    from edgewise.ir.example import Example


class DataSize(str):
    """The name of a size that depends on the data. It is from 0 to its `bound`.

    That may mention earlier names. With a `shortfall` the size is usually its bound, as that of
    `x[i : i + 3]` is, and is required to be wherever it has to be a number.
    """

    serial: int
    bound: Dim
    shortfall: Complaint | None

    def __new__(cls, serial: int, bound: Dim, shortfall: Complaint | None = None) -> DataSize:
        name = super().__new__(cls, f"?{serial}")
        name.serial, name.bound, name.shortfall = serial, bound, shortfall
        return name

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    __hash__ = str.__hash__


@dataclass(frozen=True)
class Quotient:
    left: Dim
    right: Dim

    def __str__(self) -> str:
        return f"({_grouped(self.left)} // {_grouped(self.right)})"


@dataclass(frozen=True)
class Minimum:
    left: Dim
    right: Dim

    def __str__(self) -> str:
        return f"min({self.left!r}, {self.right!r})"


Factor: TypeAlias = str | Quotient | Minimum
Product: TypeAlias = tuple[Factor, ...]

_LONGEST_TEXT = 4096
_MOST_TERMS = 1024
_MOST_PROOF_STEPS = 200
_HIGHEST_POWER = 8
_WIDEST_SHIFT = 16

_mentioned: ContextVar[list[Symbolic] | None] = ContextVar("mentioned", default=None)
"""While this holds a list, sizes print as placeholders and are collected in it."""


def _is_functions(frame: FrameType) -> bool:
    """Whether a question about a size is the traced function's, and not one of our own."""
    names = frame.f_globals
    is_numpys = str(names.get("__name__")).startswith("numpy.")
    return is_user_frame(frame) or is_numpys or "CALLS_FOR_USER" in names


def _is_size(x: Any) -> bool:
    return isinstance(x, int | np.integer | Symbolic)


def _as_dim(x: Any) -> Dim:
    return x if isinstance(x, Symbolic) else int(x)


def _operator(on_sizes: Any, on_values: Any, reflected: bool = False) -> Any:
    def method(self: Symbolic, other: Any) -> Any:
        if on_values is operator.mul and isinstance(other, Sequence):
            return other * operator.index(self)  # type: ignore[operator]
        is_divisor = on_values in (operator.floordiv, operator.mod) and _is_functions(
            sys._getframe(1)
        )
        may_raise = is_divisor and depends_on_data(self if reflected else other)
        if may_raise or not (on_sizes and _keeps_size(other, self)):
            mine = self.as_number()
            return on_values(other, mine) if reflected else on_values(mine, other)
        a, b = (_as_dim(other), self) if reflected else (self, _as_dim(other))
        found = on_sizes(a, b)
        is_numpys = self.is_numpys or getattr(other, "is_numpys", isinstance(other, np.integer))
        return as_numpys(found) if is_numpys and _is_functions(sys._getframe(1)) else found

    return method


def _keeps_size(x: Any, size: Symbolic) -> bool:
    """A size stands for an int or an int64. Another type serves where nothing else could."""
    is_other_type = isinstance(x, np.integer) and x.dtype != np.int64
    return _is_size(x) and not (is_other_type and (context.example or depends_on_data(size)))


def as_numpys(size: Dim | bool) -> Any:
    """The same number as NumPy would give it, with a type that counts in a promotion."""
    if isinstance(size, Symbolic):
        return Symbolic(size.terms, True)
    return np.array(size)[()] if isinstance(size, int | np.generic) else size


def _terms(dim: Dim) -> Sequence[tuple[Product, int]]:
    return dim.terms if isinstance(dim, Symbolic) else [((), dim)]


def _polynomial(terms: Iterable[tuple[Product, int]]) -> Dim:
    summed: Counter[Product] = Counter()
    for product, coefficient in terms:
        summed[tuple(sorted(product, key=repr))] += coefficient
    kept = [term for term in summed.items() if term[1]]
    if all(not product for product, _ in kept):
        return summed[()]
    return Symbolic(tuple(sorted(kept, key=lambda term: (not term[0], term[1] < 0, repr(term)))))


def _add(a: Dim, b: Dim) -> Dim:
    return _polynomial([*_terms(a), *_terms(b)])


def _subtract(a: Dim, b: Dim) -> Dim:
    return _add(a, -b)


def _multiply(a: Dim, b: Dim) -> Dim:
    terms = ((p + q, c * d) for p, c in _terms(a) for q, d in _terms(b))
    if not (isinstance(a, Symbolic) and isinstance(b, Symbolic)):
        return _polynomial(terms)
    if len(a.terms) * len(b.terms) > _MOST_TERMS:
        raise _too_large(f"it multiplies out to over {_MOST_TERMS} terms")
    return checked(_polynomial(terms))


def checked(dim: Dim) -> Dim:
    """Products multiply out and a maximum repeats its sides, so a few steps make a huge size."""
    if any(abs(number) >= 2**63 for _, number in _terms(dim)):
        raise _too_large("it has a number of over 64 bits")
    if len(repr(dim)) > _LONGEST_TEXT:
        raise _too_large(f"it takes over {_LONGEST_TEXT} characters to write")
    return dim


def _too_large(fault: str) -> ShapeError:
    return ShapeError(
        f"a size is too large: {fault}", "give some dimensions numbers, or take fewer steps to it"
    )


def floor_divide(a: Dim, b: Dim) -> Dim:
    """`a // b`. Division by zero gives 0, as it does for arrays, unless the divisor cancels."""
    if b == 0 or (isinstance(a, int) and isinstance(b, int)):
        return a // b if b != 0 else 0
    if a == b or a == 0:
        return int(a == b)
    (divisor, scale), *others = _terms(b)
    if not others and all(c % scale == 0 and Counter(divisor) <= Counter(p) for p, c in _terms(a)):
        return _polynomial(
            (tuple((Counter(p) - Counter(divisor)).elements()), c // scale) for p, c in _terms(a)
        )
    return _of(Quotient(checked(a), checked(b)))


def _quotient(a: Dim, b: Dim) -> Dim:
    if example_for(b):
        bool(b)  # Python raises for 0, and nothing cancels, so that has to be another trace.
    return floor_divide(a, b)


def _modulo(a: Dim, b: Dim) -> Dim:
    return a - _quotient(a, b) * b


def _decide_at_least(a: Dim, b: Dim) -> Any:
    if at_least(a, b) or at_least(b, a + 1):
        return at_least(a, b)
    if depends_on_data(a) or depends_on_data(b):
        return _traced(a) >= _traced(b)
    return (example_for(a, b) or _refuse(f"cannot tell whether {a} >= {b}")).at_least(a, b)


def _traced(size: Dim) -> Any:
    return Symbolic(size.terms).as_number() if isinstance(size, Symbolic) else size


def with_fields(complaint: Complaint) -> tuple[EdgewiseError, list[Symbolic]]:
    """The error with `{0}`, `{1}`... in its text, and the sizes that those stand for."""
    sizes: list[Symbolic] = []
    token = _mentioned.set(sizes)
    try:
        return complaint(), sizes
    finally:
        _mentioned.reset(token)


def in_full(name: DataSize) -> Dim:
    """The bound of a size that is usually its bound. The call fails where it is not."""
    assert context.builder is not None and name.shortfall is not None
    context.builder.check_sizes(named(name), "==", name.bound, *with_fields(name.shortfall))
    return name.bound


def example_for(*sizes: Dim) -> Example | None:
    """The example that the trace follows, if it has all the names in these sizes."""
    example = context.example
    return example if example and all(example.sizes.keys() >= names_in(x) for x in sizes) else None


def _refuse(message: str) -> NoReturn:
    raise TraceError(
        f"{message}: it is known only at the call",
        "give this dimension a number in its Spec, or compute with arrays instead",
    )


class Symbolic:
    """A size that is known only at the call, or only when the function runs."""

    __slots__ = ("_text", "is_numpys", "terms")
    __array_priority__ = 1000

    def __init__(self, terms: tuple[tuple[Product, int], ...], is_numpys: bool = False) -> None:
        self.terms, self.is_numpys = terms, is_numpys
        self._text = ""

    def as_number(self) -> Any:
        """A traced number, for arithmetic that is not on sizes."""
        if context.builder is None:
            message = f"the size {self} has a value only in a trace"
            raise TraceError(message, "use it inside the function")
        return context.builder.size_as_number(self)

    __add__ = _operator(_add, operator.add)
    __radd__ = _operator(_add, operator.add, reflected=True)
    __sub__ = _operator(_subtract, operator.sub)
    __rsub__ = _operator(_subtract, operator.sub, reflected=True)
    __mul__ = _operator(_multiply, operator.mul)
    __rmul__ = _operator(_multiply, operator.mul, reflected=True)
    __floordiv__ = _operator(_quotient, operator.floordiv)
    __rfloordiv__ = _operator(_quotient, operator.floordiv, reflected=True)
    __mod__ = _operator(_modulo, operator.mod)
    __rmod__ = _operator(_modulo, operator.mod, reflected=True)
    __truediv__ = _operator(None, operator.truediv)
    __rtruediv__ = _operator(None, operator.truediv, reflected=True)
    __ge__ = _operator(_decide_at_least, operator.ge)
    __le__ = _operator(lambda a, b: _decide_at_least(b, a), operator.le)
    __gt__ = _operator(lambda a, b: _decide_at_least(a, b + 1), operator.gt)
    __lt__ = _operator(lambda a, b: _decide_at_least(b, a + 1), operator.lt)
    __rpow__ = _operator(None, operator.pow, reflected=True)

    __and__ = __rand__ = _operator(None, operator.and_)
    __or__ = __ror__ = _operator(None, operator.or_)
    __xor__ = __rxor__ = _operator(None, operator.xor)
    __rlshift__ = _operator(None, operator.lshift, reflected=True)
    __rrshift__ = _operator(None, operator.rshift, reflected=True)
    __rdivmod__ = _operator(None, divmod, reflected=True)

    def __lshift__(self, count: Any) -> Any:
        is_small = type(count) is int and 0 <= count < _WIDEST_SHIFT
        return self._like(self * 2**count) if is_small else self.as_number() << count

    def __rshift__(self, count: Any) -> Any:
        is_small = type(count) is int and 0 <= count < _WIDEST_SHIFT
        return self._like(self // 2**count) if is_small else self.as_number() >> count

    def __invert__(self) -> Any:
        return self._like(-1 - self)

    def __round__(self) -> Any:
        return Symbolic(self.terms)

    def __pow__(self, exponent: Any) -> Any:
        if type(exponent) is int and 0 <= exponent <= _HIGHEST_POWER:
            return self._like(product([self] * exponent))
        return self.as_number() ** exponent

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        quotient, rest = self // other, self % other
        return (self._like(quotient), self._like(rest)) if _is_size(other) else (quotient, rest)

    def __neg__(self) -> Any:
        return self._like(_multiply(self, -1))

    def __abs__(self) -> Any:
        return self._like(maximum(self, -self))

    def _like(self, size: Dim) -> Any:
        return as_numpys(size) if self.is_numpys and _is_functions(sys._getframe(2)) else size

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(int, name) or not example_for(self):
            raise AttributeError(f"a named size has no attribute {name!r}")
        return getattr(int(self), name)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        # NumPy hands its scalars over as arrays without axes.
        plain = [x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in inputs]
        if (
            ufunc in _UFUNCS
            and method == "__call__"
            and not options
            and all(_keeps_size(x, self) for x in plain)
        ):
            return as_numpys(_UFUNCS[ufunc](*map(_as_dim, plain)))
        values = [x.as_number() if isinstance(x, Symbolic) else x for x in inputs]
        return getattr(ufunc, method)(*values, **options)

    def __hash__(self) -> int:
        if context.builder is not None and _is_functions(sys._getframe(1)):
            _refuse(f"cannot look up the size {self} in a dict or a set")
        return hash(repr(self))

    def __eq__(self, other: object) -> Any:
        return self._equals(other)

    def __ne__(self, other: object) -> Any:
        return self._equals(other) ^ True

    def _equals(self, other: Any) -> Any:
        """Whether two sizes are the same expression.

        A traced function would take False for "they differ", so there it has to be proved.
        """
        if isinstance(other, Symbolic) and self.terms == other.terms:
            return True
        if context.builder is None or not _is_functions(sys._getframe(2)):
            return False
        if not _is_size(other):
            is_number = isinstance(other, float | complex) or hasattr(other, "dtype")
            return is_number and self.as_number() == other
        other = _as_dim(other)
        if at_least(self, other + 1) or at_least(other, self + 1):
            return False
        if depends_on_data(self) or depends_on_data(other):
            return _traced(self) == _traced(other)
        example = example_for(self, other) or _refuse(f"cannot tell whether {self} == {other}")
        return example.equal(self, other)

    def __bool__(self) -> bool:
        return bool(self > 0 or self < 0)

    def __index__(self) -> int:
        if names := data_sizes_in(self):
            if context.builder is None or not is_usually_fixed(self):
                raise TraceError(
                    "cannot make a Python number of a size that depends on the data",
                    "keep the shape, as with where(mask, x, fill), or compute with the size itself",
                )
            return operator.index(substitute(self, {x: in_full(x) for x in sorted(names)}))
        example = example_for(self) or _refuse(f"cannot use the size {self} as a Python number")
        return example.number(self)

    def __repr__(self) -> str:
        if context.example and _is_functions(sys._getframe(1)) and example_for(self):
            return repr(int(self))
        self._text = self._text or _written(self.terms)  # Sorting and hashing ask again and again.
        return ("?" in self._text and self._shown("!r", sys._getframe(1))) or self._text

    def _shown(self, field: str, caller: FrameType) -> str | None:
        """The function's text of a size that depends on the data waits for its number."""
        waits = context.builder is not None and _is_functions(caller) and depends_on_data(self)
        return self.as_number()._text(field, caller) if waits else None

    def __str__(self) -> str:
        if context.example and _is_functions(sys._getframe(1)) and example_for(self):
            return str(int(self))
        sizes = _mentioned.get()
        if sizes is None:
            return self._shown("!s", sys._getframe(1)) or repr(self)
        sizes.append(self)
        return f"{{{len(sizes) - 1}}}"


Dim: TypeAlias = int | Symbolic
Shape: TypeAlias = tuple[Dim, ...]


def _written(terms: Iterable[tuple[Product, int]]) -> str:
    text = ""
    for product, coefficient in terms:
        scale = [abs(coefficient)] if abs(coefficient) != 1 or not product else []
        text += (" - " if coefficient < 0 else " + ") + "*".join(map(str, [*scale, *product]))
    return text[3:] if text.startswith(" + ") else "-" + text[3:]


def _of(factor: Factor) -> Symbolic:
    return Symbolic((((factor,), 1),))


def _grouped(dim: Dim) -> str:
    return repr(dim) if isinstance(dim, int) or name_of(dim) else f"({dim!r})"


def named(name: str) -> Symbolic:
    return _of(name)


def name_of(dim: Dim) -> str | None:
    """The name, if the dimension is nothing but one."""
    match list(_terms(dim)):
        case [((str(name),), 1)]:
            return name
    return None


def names_in(dim: Dim) -> set[str]:
    found: set[str] = set()
    for product, _ in _terms(dim):
        for f in product:
            found |= {f} if isinstance(f, str) else names_in(f.left) | names_in(f.right)
    return found


def data_sizes_in(dim: Any) -> set[DataSize]:
    names = names_in(dim) if isinstance(dim, Symbolic) else ()
    return {name for name in names if isinstance(name, DataSize)}


def depends_on_data(dim: Any) -> bool:
    return bool(data_sizes_in(dim))


def is_usually_fixed(dim: Any) -> bool:
    """Whether each name in it that depends on the data has a `shortfall`."""
    return all(name.shortfall is not None for name in data_sizes_in(dim))


def upper_bound(dim: Dim, names: Container[str] | None = None) -> Dim:
    """The most that a size can be whatever the data are, or whatever just these names are."""

    def open_in(factor: Factor) -> list[DataSize]:
        return [x for x in data_sizes_in(_of(factor)) if names is None or x in names]

    def most(size: Dim) -> Dim:
        return upper_bound(size, names)

    # A bound mentions only earlier names, so the latest goes first.
    ranked = [
        (not isinstance(f, str), max(x.serial for x in found), p, c)
        for p, c in _terms(dim)
        for f in p
        if (found := open_in(f))
    ]
    if not ranked:
        return dim
    *_, factors, c = max(ranked, key=lambda entry: entry[:2])
    rest = dim - Symbolic(((factors, c),))
    match factors:
        case (DataSize() as name,):
            return most(rest + c * name.bound if c > 0 else rest)
        case (Minimum(a, b),):
            return (minimum if c > 0 else maximum)(most(rest + c * a), most(rest + c * b))
        case (Quotient(a, int(b)),) if b > 0:
            return floor_divide(most(b * rest + c * (a if c > 0 else a - b + 1)), b)
        case (Quotient(a, _),):
            return most(rest) + abs(c) * maximum(most(a), most(-a))
    if c < 0 and all(at_least(_of(f), 0) for f in factors):
        return most(rest)
    return most(rest) + abs(c) * product(maximum(most(_of(f)), most(-_of(f))) for f in factors)


def minimum(a: Dim, b: Dim) -> Dim:
    if at_least(a, b) or at_least(b, a):
        return b if at_least(a, b) else a
    # What both sides share moves out, so that min(n + 1, 2) and min(n, 1) + 1 are one expression.
    above = _polynomial(term for term in _terms(a - b) if term[1] > 0)
    below = above - (a - b)
    return checked(b - below + _flat_minimum(checked(above), checked(below)))


def _flat_minimum(a: Dim, b: Dim) -> Dim:
    """min(n, min(n, 1) + 1) is min(n, 2). Without this, each `x = x[1:]` would double x's size."""
    for side, other in ((a, b), (b, a)):
        for term in _terms(side):
            match term:
                case ((Minimum(left, right) as factor,), c) if c > 0:
                    rest = side - c * _of(factor)
                    for dropped, kept in ((left, right), (right, left)):
                        if at_least(rest + c * dropped, other):
                            return minimum(rest + c * kept, other)
    return _of(Minimum(*sorted([a, b], key=repr, reverse=True)))


def maximum(a: Dim, b: Dim) -> Dim:
    return checked(a + b - minimum(a, b))


_UFUNCS: dict[Any, Callable[[Dim, Dim], Dim]] = {
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: _multiply,
    np.floor_divide: _quotient,
    np.remainder: _modulo,
    np.minimum: minimum,
    np.maximum: maximum,
}


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(dims)  # type: ignore[type-var]


def at_least(a: Dim, b: Dim) -> bool:
    """Whether `a >= b` can be proved for all sizes."""
    difference = a - b
    return _is_provable(difference) if isinstance(difference, Symbolic) else difference >= 0


@functools.lru_cache(maxsize=4096)
def _is_provable(dim: Symbolic) -> bool:
    return _is_natural(dim, patience=6, steps=itertools.count())


def _is_natural(dim: Dim, patience: int, steps: Iterator[int]) -> bool:
    if isinstance(dim, int):
        return dim >= 0
    if patience == 0 or next(steps) > _MOST_PROOF_STEPS:
        return False

    def holds(bound: Dim) -> bool:
        return _is_natural(bound, patience - 1, steps)

    def is_size(factor: Factor) -> bool:
        return isinstance(factor, str) or (holds(factor.left) and holds(factor.right))

    if all(c > 0 and all(map(is_size, p)) for p, c in dim.terms):
        return True
    for term in dim.terms:
        match term:
            case ((Minimum(a, b) as factor,), c):
                rest = dim - c * _of(factor)
                return (all if c > 0 else any)(holds(rest + c * side) for side in (a, b))
            case ((Quotient(a, int(b)) as factor,), c) if b > 0:
                rest = dim - c * _of(factor)
                return holds(b * rest + c * (a - b + 1 if c > 0 else a) + b - 1)
    taken = [(f, p, c) for p, c in dim.terms for f in p if c < 0 and isinstance(f, DataSize)]
    if not taken:
        return False
    name, factors, c = max(taken, key=lambda entry: entry[0].serial)
    others = list(factors)
    others.remove(name)
    lowered = dim + c * product(map(_of, others)) * (name.bound - _of(name))
    return all(map(is_size, others)) and _is_natural(lowered, patience, steps)


def fold(dim: Dim, leaf: Callable[[int | str], Any], divide: Any, least: Any) -> Any:
    """Computes a dimension in other terms: `leaf` gives values that have `+` and `*`."""

    def factor(f: Factor) -> Any:
        if isinstance(f, str):
            return leaf(f)
        sides = (fold(side, leaf, divide, least) for side in (f.left, f.right))
        return (divide if isinstance(f, Quotient) else least)(*sides)

    first, *rest = (math.prod(map(factor, p), start=leaf(c)) for p, c in _terms(dim))
    return sum(rest, first)


def substitute(dim: Dim, sizes: Mapping[str, Dim]) -> Dim:
    def leaf(x: int | str) -> Dim:
        return sizes.get(x, named(x)) if isinstance(x, str) else x

    return dim if isinstance(dim, int) else checked(fold(dim, leaf, floor_divide, minimum))


def evaluate(dim: Dim, sizes: Mapping[str, int]) -> int:
    """Needs a number for each name. It is quicker than `substitute`, as it serves each call."""
    if isinstance(dim, int):
        return dim
    if (size := sizes.get(repr(dim))) is None:
        size = fold(dim, lambda x: sizes[x] if isinstance(x, str) else x, floor_divide, min)
    return size
