"""Binds a jitted method, so that `model.step.precompile(...)` knows its instance."""

import contextlib
import functools
import weakref
from collections.abc import Callable
from types import MethodType
from typing import Any


class _Function:
    """A bound method looks its attributes up on its function, so each instance has one."""

    __wrapped__: Any

    def __init__(self, jitted: Any, instance: Callable[[], Any]) -> None:
        functools.update_wrapper(self, jitted, updated=())
        self._instance = instance

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        return functools.partial(found, self._instance()) if name == "precompile" else found

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ is (other.__wrapped__ if type(other) is _Function else other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)


class Methods:
    """Each function lives as long as its instance, as `weakref.WeakMethod` needs."""

    def __init__(self) -> None:
        self._functions: dict[int, _Function] = {}

    def bound(self, jitted: Any, instance: Any) -> MethodType:
        if (function := self._functions.get(key := id(instance))) is None:
            function = _Function(jitted, lambda: instance)
            with contextlib.suppress(TypeError):  # Its class may allow no weak reference.
                function._instance = weakref.ref(instance, lambda _: self._functions.pop(key, None))
                self._functions[key] = function
        return MethodType(function, instance)
