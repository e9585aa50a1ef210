"""Conditions on sizes: decided at once where possible, else checked at the call or in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from edgewise.ir import dims
from edgewise.ir.context import context
from edgewise.ir.dims import Dim, Shape
from edgewise.ir.errors import ERROR_KINDS, EdgewiseError, fill
from edgewise.ir.location import Location


@dataclass(frozen=True)
class Constraint:
    """`left == right` or `left >= right`, with the error that static sizes would have raised."""

    left: Dim
    relation: str
    right: Dim
    error: str = field(compare=False)
    message: str = field(compare=False)
    sizes: Shape = field(compare=False)
    """What stands for `{0}`, `{1}`... in the message and the hint."""
    hint: str = field(compare=False)
    location: Location | None = field(compare=False)

    def __str__(self) -> str:
        return f"{self.left} {self.relation} {self.right}"

    def impose(self, sizes: Mapping[str, Dim]) -> None:
        """Requires the same of these sizes: raises, or defers again if they still hold names."""

        def complaint() -> EdgewiseError:
            shown = [dims.substitute(size, sizes) for size in self.sizes]
            message, hint = fill(self.message, shown), fill(self.hint, shown)
            return ERROR_KINDS[self.error](message, hint, self.location)

        require = require_equal if self.relation == "==" else require_at_least
        require(dims.substitute(self.left, sizes), dims.substitute(self.right, sizes), complaint)


Complaint = Callable[[], EdgewiseError]


def require_at_least(left: Dim, right: Dim, complaint: Complaint) -> None:
    if dims.at_least(left, right):
        return
    if dims.at_least(right, left + 1):
        raise complaint()
    _defer(left, ">=", right, complaint)


def require_equal(left: Dim, right: Dim, complaint: Complaint) -> None:
    if left == right:
        return
    if dims.at_least(left, right + 1) or dims.at_least(right, left + 1):
        raise complaint()
    left, right = sorted([left, right], key=lambda dim: (isinstance(dim, int), repr(dim)))
    _defer(left, "==", right, complaint)


def require_same_shape(left: Shape, right: Shape, complaint: Complaint) -> None:
    if left == right:
        return
    if len(left) != len(right):
        raise complaint()
    for a, b in zip(left, right, strict=True):
        require_equal(a, b, complaint)


def _defer(left: Dim, relation: str, right: Dim, complaint: Complaint) -> None:
    assert context.builder is not None, "named dimensions exist only in a function being built"
    error, sizes = dims.with_fields(complaint)
    if dims.depends_on_data(left) or dims.depends_on_data(right):
        context.builder.check_sizes(left, relation, right, error, sizes)
        return
    kind = type(error).__name__
    context.builder.constraints.setdefault(
        Constraint(
            left, relation, right, kind, error.message, tuple(sizes), error.hint, error.location
        )
    )
