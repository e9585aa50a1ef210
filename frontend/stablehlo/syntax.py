"""A module as plain data, which can leave the process that parsed it.

Values are numbers, unique within the module. Tuples are flattened, and tokens left out.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from edgewise.ir.errors import ParseError
from edgewise.ir.location import Location
from edgewise.ir.types import TensorType


class Node(NamedTuple):
    """One of the module's ops."""

    name: str
    operands: tuple[int, ...]
    results: dict[int, TensorType]
    attrs: dict[str, Any]
    regions: tuple[Block, ...]
    """Its own, or else the functions that it calls."""
    location: Location | None


class Block(NamedTuple):
    """A function, or a region, which may also use the values around it."""

    params: dict[int, TensorType]
    nodes: tuple[Node, ...]
    results: tuple[int, ...]


class Module(NamedTuple):
    name: str
    argument_names: list[str]
    main: Block


def refusal(name: str, why: str, hint: str, location: Location | None = None) -> ParseError:
    return ParseError(f"cannot import {name}: {why}", hint, location)
