"""Takes a call of a user's function apart: what is traced, and what is static."""

import functools
import inspect
import itertools
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from edgewise.driver.arguments import (
    describe_argument,
    is_static_leaf,
    parameter_for,
    read_arguments,
)
from edgewise.driver.containers import Copies
from edgewise.frontend.capture.facts import Draws
from edgewise.frontend.capture.guards import Guards
from edgewise.frontend.capture.hooks import adapted
from edgewise.frontend.capture.kinds import Kind, has_state, kind_of
from edgewise.frontend.capture.tracing import Capture, Traced
from edgewise.frontend.capture.watch import Memory
from edgewise.frontend.core import trees
from edgewise.frontend.core.dispatch import bind
from edgewise.frontend.core.trees import Static, Structure
from edgewise.ir.errors import TraceError
from edgewise.ir.location import warn_at
from edgewise.passes.transforms.padding.data_sizes import pad_data_sizes

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Signature:
    is_method = False
    """Whether the first argument is static if it is an instance."""
    is_ours = False
    """Whether it is an array function, which takes any array alike and gives Arrays."""
    may_write = False
    """Whether what it writes into its arguments goes back into the caller's arrays."""
    keeps_configs = False
    """Whether an object without arrays is passed as it is. That needs a trace at each call."""
    is_leaf: trees.Predicate | None = None
    """For the containers that another library takes apart."""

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
        if self.is_method and args and kind_of(args[0]) is Kind.INSTANCE:
            args = [Static(args[0], by_identity=True), *args[1:]]
        if self.static:
            args = [self._marked(self.name_at(i), x) for i, x in enumerate(args)]
            kwargs = {name: self._marked(name, x) for name, x in kwargs.items()}
        given = tuple(args), kwargs
        leaves, structure = trees.flatten(given, is_leaf=self.is_leaf, is_static=is_static_leaf)
        if self.keeps_configs:
            structure, left = trees.keeping_unless(
                structure, given, list(map(trees.is_array, leaves))
            )
            leaves = [leaves[i] for i in left]
        return leaves, structure

    def _marked(self, name: str, value: Any) -> Any:
        if name not in self.static or type(value) is Static:
            return value
        try:
            hash(value)
        except TypeError:
            raise TraceError(
                f"the static argument {name} is a {type(value).__name__}, which cannot be hashed",
                "pass a number, a string or a tuple, or bind it with functools.partial; "
                "arrays need no static_argnames",
            ) from None
        return Static(value)

    def statics(self, structure: Structure) -> list[Any]:
        """The arguments that are static as a whole."""
        parts = (part for _, part in self.arguments(structure))
        return [trees.unflatten(part, ()) for part in parts if trees.is_static(part)]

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

    def _note_lists(self, error: Exception, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """The function fails as it would in Python, but its caller may have expected an array."""
        named = {self.name_at(i): x for i, x in enumerate(args)} | dict(kwargs)
        for name, x in named.items():
            is_list = type(x) is list and "list" in str(error)
            if is_list and all(getattr(leaf, "_weak", False) for leaf in trees.flatten(x)[0]):
                error.add_note(f"hint: {name} is a list, and stays one; pass np.array({name})")

    def flat_function(
        self, structure: Structure, parts: list[Any] | None = None
    ) -> Callable[..., Any]:
        """The function of just the traced leaves.

        With `parts`, which gets the containers and leaves that it was called with, it may change
        those containers, and then gives a `Changed`.
        """

        def flat(*leaves: Any) -> Any:
            args, kwargs = trees.unflatten(structure, leaves)
            if self.parameters:
                bind(self.fn, args, kwargs)
            copies = Copies(structure, (args, kwargs))
            try:
                result = adapted(self.fn)(*args, **kwargs)
            except Exception as error:
                if isinstance(error, TypeError | AttributeError):
                    self._note_lists(error, args, kwargs)
                copies.refuse_if_changed(error)
                raise
            if parts is not None:
                parts[:] = copies.parts
                return copies.with_changes(result)
            copies.refuse_lost_changes(result)
            return result

        return flat


class Call(NamedTuple):
    """One call, flattened."""

    signature: Signature
    structure: Structure
    leaves: Sequence[Any]
    """As they were given."""
    arguments: Sequence[Any]
    """What was read from each, or a TensorType that stands for it."""
    given: tuple[tuple[Any, ...], Mapping[str, Any]] = (), {}
    """The arguments, by position and by name. Only a live call needs them."""
    keys: tuple[Any, ...] = ()
    """What decides, with the structure, whether two calls can share a trace."""

    @staticmethod
    def of(signature: Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "Call":
        leaves, structure = signature.flatten(args, kwargs)
        arguments, keys = read_arguments(leaves, lambda: signature.leaf_names(structure))
        return Call(signature, structure, leaves, arguments, (tuple(args), kwargs), keys)

    def with_arguments(self, leaves: Sequence[Any]) -> "Call":
        arguments, keys = read_arguments(
            list(leaves), lambda: self.signature.leaf_names(self.structure)
        )
        return self._replace(leaves=leaves, arguments=arguments, keys=keys)

    def check(self, guards: Guards) -> list[Any] | None:
        return guards.check(self.signature.statics(self.structure) if guards.has_statics else ())

    def capture(self, *, live: bool, memory: Memory | None = None) -> Capture:
        signature, structure = self.signature, self.structure
        given = itertools.repeat(None) if signature.is_ours else self.leaves
        parameter = functools.partial(parameter_for, may_write=signature.may_write)
        parameters = map(parameter, signature.leaf_names(structure), self.arguments, given)
        roots = [signature.fn, *trees.users_objects(structure)]
        if signature.is_ours:
            statics = trees.static_values(structure)
            roots = [x for x in statics if callable(x) and not isinstance(x, type)]
            roots += filter(has_state, trees.settings(structure))
        parts: list[Any] | None = [] if live else None
        fn = signature.flat_function(structure, parts)
        return Capture(fn, parameters, signature.name, roots, given=parts, memory=memory)

    def snapshot(self) -> Traced:
        """A trace that holds all that it reads as it is now, and leaves no tracer outside."""
        capture = self.capture(live=False)
        capture.abandon()
        if draw := next((x for x in capture.effects if x.what == Draws.what), None):
            warn_at(
                draw.location,
                f"{self.signature.name} draws random numbers, which a program holds as constants. "
                "Pass them as an argument, or draw with edgewise.random",
            )
        function, _ = pad_data_sizes(capture.traced.function, gated=True)
        return capture.traced._replace(function=function)
