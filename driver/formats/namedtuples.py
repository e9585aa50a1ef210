"""The class of a namedtuple that a file names. Nothing of the user's is imported."""

import collections
import functools
from typing import Any

from edgewise.driver.states import EXTENDED
from edgewise.frontend.numpy.training.sparse_rows import IndexedSlices


def namedtuple_class(name: Any, fields: Any) -> type:
    """edgewise's own class, or a new one with these fields. Raises ValueError.

    A state that was stored without a remainder has one field less than its class.
    """
    if type(fields) is not list or not all(type(word) is str for word in (name, *fields)):
        raise ValueError("a namedtuple's name and fields must be strings")
    return _class(name, tuple(fields))


@functools.lru_cache(maxsize=256)
def _class(name: str, fields: tuple[str, ...]) -> type:
    known: Any
    for known in (*EXTENDED, *EXTENDED.values(), IndexedSlices):
        if known.__name__ == name and known._fields in (fields, (*fields, "remainder")):
            return known
    try:
        return collections.namedtuple(name, fields, rename=True)
    except SyntaxError as error:  # Names that differ only until Python normalizes them.
        raise ValueError(error) from None
