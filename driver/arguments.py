"""Reads the leaves of a call's arguments."""

import enum
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from edgewise.driver.array import DeviceArray, from_jax, is_jax_array, placement
from edgewise.frontend.capture.tracing import Parameter
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.operands import PYTHON_DTYPES
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.meanings import meaning_of
from edgewise.frontend.mutation.python_arithmetic import LARGEST
from edgewise.ir import builder, dtypes
from edgewise.ir.strides import Strides
from edgewise.ir.types import TensorType
from edgewise.passes.targets.native import thresholds
from edgewise.runtime.devices import Device

Argument: TypeAlias = DeviceArray | np.ndarray | int | float | complex


_placement_of = operator.attrgetter("_placement")


def is_static_leaf(leaf: Any) -> bool:
    """Bools, strings, None, enums, huge integers and numbers of other classes are static."""
    kind = type(leaf)
    if kind is int:
        return not -LARGEST < leaf < LARGEST
    if kind in (np.ndarray, DeviceArray, float, complex):
        return False
    return leaf is None or (issubclass(kind, _STATIC) and not issubclass(kind, np.generic))


_STATIC = (int, float, complex, str, enum.Enum)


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
    if all(map(is_ready, leaves)):
        return leaves, tuple(map(trace_key_of, leaves))
    arguments = list(map(read_argument, leaves, names()))
    return arguments, (*map(trace_key_of, arguments), *map(meaning_of, leaves))


def is_offered(size: Any) -> bool:
    """Whether a NumPy array of so many elements is worth reading where it lies."""
    return bool(size >= thresholds.SMALL)


def strides_of(argument: Any) -> Strides | None:
    return argument.strides if type(argument) is np.ndarray and is_offered(argument.size) else None


def key_of(argument: Any) -> Any:
    """What decides whether two arguments can share an executable."""
    kind = type(argument)
    if kind is DeviceArray:
        return argument._placement
    return (argument.shape, argument.dtype, strides_of(argument)) if kind is np.ndarray else kind


def trace_key_of(argument: Any) -> Any:
    """What decides whether they can share a trace. The order in memory decides what is a view."""
    kind = type(argument)
    if kind is DeviceArray:
        return argument._placement
    if kind is not np.ndarray:
        return kind
    return argument.shape, argument.dtype, strides_of(argument) or argument.flags.c_contiguous


def type_of(argument: Argument) -> TensorType:
    if isinstance(argument, DeviceArray | np.ndarray):
        return TensorType(argument.shape, argument.dtype)
    return TensorType((), PYTHON_DTYPES[type(argument)])


def parameter_for(
    name: str, argument: Argument | TensorType, given: Any = None, *, may_write: bool = False
) -> Parameter:
    """`given` is the leaf that the argument was read from."""
    meaning = meaning_of(given)
    is_writable = may_write and (meaning is None or meaning.kind is np.ndarray)
    type_ = argument if isinstance(argument, TensorType) else type_of(argument)
    return Parameter(name, type_, type(argument) in PYTHON_DTYPES, meaning, is_writable)


def stand_in(like: Any, shape: tuple[int, ...]) -> Argument:
    """An argument to compile for, of the same kind as an array. It takes no memory."""
    if type(like) is DeviceArray:
        return DeviceArray(None, placement(TensorType(shape, like.dtype), like._placement.device))
    return np.empty(shape, like.dtype, "C" if like.flags.c_contiguous else "F")


def all_from_numpy(arguments: Sequence[Argument]) -> bool:
    return DeviceArray not in map(type, arguments)


def describe_argument(argument: Argument) -> str:
    if isinstance(argument, DeviceArray):
        return f"{argument._type} on {argument.device}"
    if isinstance(argument, np.ndarray):
        strides = None if argument.flags.c_contiguous else strides_of(argument)
        return f"{type_of(argument)} from NumPy" + (f" with strides {strides}" if strides else "")
    return f"a Python {type(argument).__name__}"


def shared_device(arguments: Sequence[Argument]) -> Device | None:
    """The device that the Arrays among the arguments are on, if there is just one."""
    arrays = (x for x in arguments if isinstance(x, DeviceArray) and x.sharding is None)
    found = {x._placement.device for x in arrays}
    return found.pop() if len(found) == 1 else None


def any_sharded(arguments: Sequence[Argument]) -> bool:
    return any(isinstance(x, DeviceArray) and x.sharding is not None for x in arguments)
