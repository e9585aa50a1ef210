"""Takes a call of a user's function apart: what is traced, and what is static."""

import inspect
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from edgewise.driver.arguments import describe_argument, is_static_leaf, parameter_for
from edgewise.frontend.capture.interception import adapted
from edgewise.frontend.capture.tracing import Traced, trace_flat
from edgewise.frontend.core import trees
from edgewise.frontend.core.dispatch import bind
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.trees import Static, Structure
from edgewise.ir.builder import current
from edgewise.ir.errors import TraceError

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _refuse_lost_writes(arguments: Any, kept: Any) -> None:
    """A function gets copies of the caller's containers: what it puts there must be returned."""
    known = set(map(id, trees.flatten(kept)[0]))
    for leaf in trees.flatten(arguments)[0]:
        if isinstance(leaf, Tracer) and id(leaf) not in known and current().sees(leaf._held):
            raise TraceError(
                f"{leaf._type} is stored into an argument: the caller's containers never change",
                "return the container too, or change a copy of it, such as dict(params)",
            )


class Signature:
    def __init__(self, fn: Callable[..., Any], static_argnames: str | Iterable[str] = ()) -> None:
        if not callable(fn):
            raise TraceError(f"expected a function, but got {fn!r}", "pass the function, uncalled")
        self.fn = fn
        self.name: str = getattr(fn, "__name__", type(fn).__name__)
        try:
            self.parameters: Mapping[str, inspect.Parameter] = inspect.signature(fn).parameters
        except (TypeError, ValueError):
            self.parameters = {}
        self._positional = [p.name for p in self.parameters.values() if p.kind in _POSITIONAL]
        self._rest = next(
            (p.name for p in self.parameters.values() if p.kind is p.VAR_POSITIONAL), "arg"
        )
        self.static = self.checked_names(static_argnames, "static_argnames")

    def checked_names(self, names: str | Iterable[str], option: str) -> frozenset[str]:
        names = (
            list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        )
        takes_any = any(p.kind is p.VAR_KEYWORD for p in self.parameters.values())
        for name in names:
            if not isinstance(name, str) or not (takes_any or name in self.parameters):
                raise TraceError(
                    f"{option} names {name!r}, which is no parameter of {self.name}",
                    f"its parameters are {', '.join(self.parameters) or 'none'}",
                )
        return frozenset(names)

    def name_at(self, position: int) -> str:
        extra = position - len(self._positional)
        return self._positional[position] if extra < 0 else f"{self._rest}.{extra}"

    def flatten(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], Structure]:
        """The traced leaves, and the structure of `(args, kwargs)` with the static values in it."""
        if self.static:
            args = [self._marked(self.name_at(i), x) for i, x in enumerate(args)]
            kwargs = {name: self._marked(name, x) for name, x in kwargs.items()}
        return trees.flatten((tuple(args), kwargs), is_static=is_static_leaf)

    def _marked(self, name: str, value: Any) -> Any:
        if name not in self.static:
            return value
        try:
            hash(value)
        except TypeError:
            raise TraceError(
                f"the static argument {name} is a {type(value).__name__}, which cannot be hashed",
                "pass a number, a string or a tuple; arrays need no static_argnames",
            ) from None
        return Static(value)

    def arguments(self, structure: Structure) -> list[tuple[str, Structure]]:
        """The name and the structure of each argument of a flattened call."""
        positional, keywords = map(trees.branches, trees.branches(structure).values())
        return [*((self.name_at(i), part) for i, part in positional.items()), *keywords.items()]

    def leaf_names(self, structure: Structure) -> list[str]:
        return [
            leaf
            for name, part in self.arguments(structure)
            for leaf in trees.leaf_names(part, name)
        ]

    def describe(self, structure: Structure, leaves: Sequence[Any]) -> dict[str, str]:
        """What a flattened call is compiled for, in words, by the path of each part."""
        arrays = map(describe_argument, leaves)
        return {
            path: next(arrays) if part is None else reprlib.repr(trees.unflatten(part, ()))
            for name, argument in self.arguments(structure)
            for path, part in trees.parts(argument, name)
        }

    def trace(self, structure: Structure, leaves: Sequence[Any]) -> Traced:
        """Traces a flattened call. A leaf is an argument, or a TensorType that stands for one."""
        parameters = map(parameter_for, self.leaf_names(structure), leaves)
        return trace_flat(self.flat_function(structure), parameters, self.name, nested=False)

    def _note_lists(self, error: Exception, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """The function fails as it would in Python, but its caller may have expected an array."""
        named = {self.name_at(i): x for i, x in enumerate(args)} | dict(kwargs)
        for name, x in named.items():
            is_list = type(x) is list and "list" in str(error)
            if is_list and all(getattr(leaf, "_weak", False) for leaf in trees.flatten(x)[0]):
                error.add_note(f"hint: {name} is a list, and stays one; pass np.array({name})")

    def flat_function(self, structure: Structure) -> Callable[..., Any]:
        """The function of just the traced leaves."""

        def flat(*leaves: Any) -> Any:
            args, kwargs = trees.unflatten(structure, leaves)
            if self.parameters:
                bind(self.fn, args, kwargs)
            try:
                result = adapted(self.fn)(*args, **kwargs)
            except (TypeError, AttributeError) as error:
                self._note_lists(error, args, kwargs)
                raise
            _refuse_lost_writes((args, kwargs), (leaves, result))
            return result

        return flat
