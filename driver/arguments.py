"""Reads the leaves of a call's arguments."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from edgewise.driver.array import DeviceArray, from_jax, is_jax_array
from edgewise.frontend.capture.tracing import Parameter
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.operands import PYTHON_DTYPES
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import builder, dtypes
from edgewise.ir.types import TensorType
from edgewise.runtime.devices import Device

Argument: TypeAlias = DeviceArray | np.ndarray | int | float | complex


_placement_of = operator.attrgetter("_placement")


def is_static_leaf(leaf: Any) -> bool:
    """Bools, strings and None are static, and so is an integer that i64 cannot hold."""
    kind = type(leaf)
    return (
        leaf is None
        or kind is bool
        or kind is str
        or (kind is int and not -(2**63) <= leaf < 2**63)
    )


def is_ready(leaf: Any) -> bool:
    """Whether `read_argument` would return the leaf as it is."""
    kind = type(leaf)
    return (
        kind is DeviceArray
        or kind in PYTHON_DTYPES
        or (kind is np.ndarray and leaf.dtype in dtypes.ALL)
    )


def read_argument(leaf: Any, name: str) -> Argument:
    if is_ready(leaf):
        return leaf
    if isinstance(leaf, Tracer):
        raise builder.escaped(leaf._value)
    return from_jax(leaf, name) if is_jax_array(leaf) else host_array(leaf, f"argument {name}")


def read_arguments(
    leaves: list[Any], names: Callable[[], list[str]]
) -> tuple[list[Argument], tuple[Any, ...]]:
    """The arguments and their keys. A model has hundreds, so the usual case loops only in C."""
    if set(map(type, leaves)) == {DeviceArray}:
        return leaves, tuple(map(_placement_of, leaves))
    if not all(map(is_ready, leaves)):
        leaves = list(map(read_argument, leaves, names()))
    return leaves, tuple(map(key_of, leaves))


def key_of(argument: Any) -> Any:
    """What decides whether two arguments can share an executable."""
    kind = type(argument)
    if kind is DeviceArray:
        return argument._placement
    return (argument.shape, argument.dtype) if kind is np.ndarray else kind


def type_of(argument: Argument) -> TensorType:
    if isinstance(argument, DeviceArray | np.ndarray):
        return TensorType(argument.shape, argument.dtype)
    return TensorType((), PYTHON_DTYPES[type(argument)])


def parameter_for(name: str, argument: Argument | TensorType) -> Parameter:
    if isinstance(argument, TensorType):
        return Parameter(name, argument)
    return Parameter(name, type_of(argument), weak=type(argument) in PYTHON_DTYPES)


def describe_argument(argument: Argument) -> str:
    if isinstance(argument, DeviceArray):
        return f"{argument._type} on {argument.device}"
    if isinstance(argument, np.ndarray):
        return f"{type_of(argument)} from NumPy"
    return f"a Python {type(argument).__name__}"


def shared_device(arguments: Sequence[Argument]) -> Device | None:
    """The device that the Arrays among the arguments are on, if there is just one."""
    arrays = (x for x in arguments if isinstance(x, DeviceArray) and x.sharding is None)
    found = {x._placement.device for x in arrays}
    return found.pop() if len(found) == 1 else None


def any_sharded(arguments: Sequence[Argument]) -> bool:
    return any(isinstance(x, DeviceArray) and x.sharding is not None for x in arguments)
