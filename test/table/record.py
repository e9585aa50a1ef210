"""One record for each function drives its value, type, gradient and error tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = tuple(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))
COMPLEX = ("complex64", "complex128")
REAL = ("bool", *INTEGERS, *FLOATS)


@dataclass(frozen=True)
class Difference:
    """Where and why edgewise knowingly departs from a record's oracle at a size of 0."""

    reason: str
    axes: Sequence[tuple[int, int]]
    """It applies if one of these (input, axis) pairs has size 0."""
    raises: type | None = None
    """The error with which edgewise refuses the inputs."""
    gives: Callable | None = None
    """Or else an oracle for what it returns."""


@dataclass(frozen=True)
class Record:
    name: str
    """The function, as in "argmax", "numpy.einsum" or "math.erf". Several records may share it."""
    call: Callable
    """Takes the inputs, and is traced."""
    inputs: Callable
    """`inputs(rng, dtype)` gives a tuple of NumPy arrays."""
    oracle: Callable | None = None
    """The expected values and types, in NumPy or SciPy. By default, `call` on NumPy arrays."""
    dtypes: Sequence[str] = ("float32", "float64")
    differentiable: bool = False
    """Whether finite differences must agree with the gradient, at the float64 inputs."""
    static_axes: Sequence[tuple[int, int]] = ()
    """The (input, axis) pairs that must keep their size when dimensions are given names."""
    errors: Sequence[tuple[Callable, type, str]] = ()
    """Functions of the inputs, each with the error that it raises and a pattern for the message."""
    tolerance: float = 1
    """A multiple of the type's usual tolerance, for ill-conditioned functions. 0 means exact."""
    when_empty: Sequence[Difference] = ()
    """The exceptions to the rule that the oracle judges inputs with a size of 0 too."""
