"""Checks the settings of optimizers and schedules, and takes them to JSON and back."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from edgewise.driver.array import is_jax_array
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.dispatch import bind
from edgewise.frontend.core.host import host_array
from edgewise.ir import dtypes
from edgewise.ir.errors import GradientError, ParseError, ShapeError, TraceError
from edgewise.ir.ops.rules import check_dtype
from edgewise.ir.types import TensorType

T = TypeVar("T")


class Range(NamedTuple):
    words: str
    holds: Callable[[float], bool]


FRACTION = Range("from 0 to 1", lambda x: 0 <= x <= 1)
NOT_NEGATIVE = Range("finite and at least 0", lambda x: 0 <= x < math.inf)
POSITIVE = Range("above 0", lambda x: x > 0)
COUNT = Range("a whole number, at least 1", lambda x: x >= 1 and x.is_integer())


def check_scalar(owner: str, name: str, given: Any, allowed: Range) -> None:
    """The value of an Array is not looked at: it may be traced, or still being computed."""
    is_lazy = isinstance(given, Array) or is_jax_array(given)
    x = given if is_lazy else host_array(given, f"{owner}'s {name}")
    type = TensorType(x.shape, x.dtype)
    if type.rank:
        raise ShapeError(
            f"{owner} needs a scalar for {name}, but has {type}",
            "pass one number; it applies to every element",
        )
    check_dtype(f"{owner}'s {name}", type, dtypes.INTEGER | dtypes.FLOAT)
    if isinstance(x, np.ndarray) and not allowed.holds(float(x)):
        raise GradientError(f"{owner} cannot have {name}={given}", f"it must be {allowed.words}")


def as_argument(number: Any) -> Any:
    """A setting as data, so that a new value does not compile again."""
    return number if isinstance(number, Array) else np.asarray(number, np.float64)


def to_json(owner: str, name: str, setting: Any) -> Any:
    if setting is None or type(setting) in (bool, int, float, str):
        return setting
    if isinstance(setting, Array | np.ndarray | np.generic | int | float) or is_jax_array(setting):
        number = np.asarray(setting)
        return number.item() if number.dtype.kind in "biu" else float(number)
    if type(setting) in (list, tuple):
        return [to_json(owner, name, item) for item in setting]
    raise TraceError(
        f"{owner}'s {name} is your own function, which JSON cannot hold",
        "take the config of one without it, and set it again after from_config",
    )


def from_json(kind: Callable[..., T], config: Any) -> T:
    if not isinstance(config, Mapping):
        raise ParseError(f"a config is a dict, not {config!r}", "pass what get_config returned")
    try:
        bind(kind, (), dict(config))
    except TraceError as error:
        raise ParseError(f"the config does not fit {error.message}", error.hint) from None
    return kind(**config)


def is_off(setting: Any, neutral: int = 0) -> bool:
    return type(setting) in (int, float) and setting == neutral
