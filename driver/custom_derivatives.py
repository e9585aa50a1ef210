"""Functions that say how they are differentiated: `custom_jvp` and `custom_vjp`.

Where no derivative can be taken, each is just its function. Elsewhere it is one `call`, with its
rule in further regions. A rule may call the function again, so rules are traced only as deep as the
order of the derivative asks for.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from edgewise.driver.containers import Copies
from edgewise.driver.differentiated import leaf_names, standing_for, under_derivatives
from edgewise.driver.signature import Signature
from edgewise.frontend.capture.tracing import Parameter
from edgewise.frontend.core import trees
from edgewise.frontend.core.array import Array
from edgewise.frontend.core.dispatch import bind, on_behalf_of
from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.operands import PYTHON_DTYPES, as_int, as_items, is_weak, operand, value
from edgewise.frontend.core.origins import library_of
from edgewise.frontend.core.sizes import leaving
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.user_code import call_user
from edgewise.frontend.mutation.meanings import meaning_of
from edgewise.frontend.mutation.returned import Returned
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import current, inline, region
from edgewise.ir.core import Value
from edgewise.ir.dims import Symbolic
from edgewise.ir.errors import GradientError, TraceError

Function = Callable[..., Any]


class _Primals:
    """The arguments that have a derivative. Leaves that are no arrays reach a rule as they are."""

    def __init__(self, primals: Sequence[Any], names: Sequence[str]) -> None:
        self._leaves, self.structure = trees.flatten(tuple(primals))
        kinds = Array | np.ndarray | np.generic
        self._positions = [i for i, x in enumerate(self._leaves) if isinstance(x, kinds)]
        self.arrays = self.arrays_among(self._leaves)
        self.names = self.arrays_among(leaf_names(self.structure, names))
        self.values = list(map(value, self.arrays))
        self._parameters = [
            Parameter(name, x.type, is_weak(operand(given)), meaning_of(given))
            for name, x, given in zip(self.names, self.values, self.arrays, strict=True)
        ]

    def arrays_among(self, leaves: Sequence[Any]) -> list[Any]:
        return [leaves[i] for i in self._positions]

    def tracers(self, values: Sequence[Value]) -> list[MutableTracer]:
        return list(map(Parameter.tracer, self._parameters, values))

    def holding(self, arrays: Iterable[Any], other: Callable[[Any], Any] = lambda x: x) -> Any:
        found = dict(zip(self._positions, arrays, strict=True))
        leaves = (found[i] if i in found else other(x) for i, x in enumerate(self._leaves))
        return trees.unflatten(self.structure, leaves)

    def tangents(self, values: Sequence[Value]) -> Any:
        return self.holding(map(MutableTracer, values, (p.weak for p in self._parameters)), _zero)


def _zero(x: Any) -> Any:
    """The tangent or the cotangent of a leaf that is no array."""
    return type(x)(0) if type(x) in PYTHON_DTYPES else None


def _is_size(x: Any) -> bool:
    return type(x) is int or isinstance(x, Symbolic)


def _held_still(x: Any) -> Any:
    """An argument in `nondiff_argnums`, through which no derivative passes."""

    def moves(leaf: Any) -> bool:
        return isinstance(leaf, Tracer) and leaf.dtype in dtypes.INEXACT

    def held(leaf: Any) -> Any:
        return MutableTracer(ops.stop_gradient(leaf._value), leaf._weak) if moves(leaf) else leaf

    return trees.map_leaves(held, x) if any(map(moves, trees.leaves(x))) else x


class _CustomCall:
    """Builds the regions of one call. Each public method but `build` is named for its region."""

    _returned: Returned

    def __init__(
        self, signature: Signature, rules: dict[str, Function], args: Sequence[Any], still: set[int]
    ) -> None:
        self._fn, self._name, self._rules = signature.fn, signature.name, rules
        self._still = {i: _held_still(x) for i, x in enumerate(args) if i in still}
        self._moving = [i for i in range(len(args)) if i not in still]
        names = list(map(signature.name_at, self._moving))
        self._primals = _Primals([args[i] for i in self._moving], names)
        self._order = current().order or 0

    def build(self) -> Any:
        bodies = {x: getattr(self, x) for x in ["body", *(self._rules if self._order else ())]}
        results = ops.build_call(self._name, "custom", self._primals.values, bodies)
        return self._returned.outside(results)

    def _arguments(self, primals: Sequence[Any]) -> list[Any]:
        given = self._still | dict(zip(self._moving, primals, strict=True))
        return [x for _, x in sorted(given.items())]

    def _run(self, rule: str, *args: Any) -> Any:
        fn = self._rules.get(rule, self._fn)
        # The derivative at hand uses up the rule, and none is ever taken of the body.
        current().order = self._order - 1 if rule in self._rules else None
        with watching.observer.traced_once(f"{self._name}, which has a custom derivative,", fn):
            return call_user(fn, *args)

    def _pair(self, rule: str, second: str, *args: Any) -> tuple[list[Value], Any]:
        returned = self._run(rule, *args)
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise GradientError(
                f"the {rule} rule of {self._name} must return a pair", f"return result, {second}"
            )
        what = f"the result in the {rule} rule of {self._name}"
        leaves = trees.leaves_like(self._returned.structure, returned[0], what)
        return self._as_results(leaves, what), returned[1]

    def _as_results(self, leaves: Sequence[Any], what: str) -> list[Value]:
        pairs = zip(self._returned.results_among(leaves), self._returned.values, strict=True)
        return [standing_for(x, like.type, what) for x, like in pairs]

    def body(self, *xs: Value) -> list[Value]:
        primals = self._primals.holding(tracers := self._primals.tracers(xs))
        copies = Copies(self._primals.structure, primals)
        result = self._run("body", *self._arguments(primals))
        copies.refuse_changes(self._name)
        given = dict(zip(map(id, tracers), self._primals.arrays, strict=True))
        self._returned = Returned(result, self._name, _is_size, given)
        return self._returned.values

    def jvp(self, *values: Value) -> list[Value]:
        xs, ts = ops.split(values, len(values) // 2)
        given = self._primals.holding(self._primals.tracers(xs)), self._primals.tangents(ts)
        results, tangents = self._pair("jvp", "tangent", *self._still.values(), *given)
        what = f"the tangent in the jvp rule of {self._name}"
        leaves = trees.spread_over(self._returned.structure, tangents, what, lambda t: t is None)
        return [*results, *self._as_results(leaves, what)]

    def forward(self, *xs: Value) -> list[Value]:
        """Traces `backward` too, from within. So the residuals are whatever that reads from here,
        through a pullback or another closure as well."""
        args = self._arguments(self._primals.holding(self._primals.tracers(xs)))
        results, kept = self._pair("forward", "residuals", *args)
        pull_back = functools.partial(self._cotangents, kept)
        self._backward, self._read = region(pull_back, [y.type for y in results])
        self._residuals = [x for x in self._read if x.scope is current().scope]
        return [*results, *(leaving(x, f"a residual of {self._name}") for x in self._residuals)]

    def backward(self, *values: Value) -> list[Value]:
        kept, seeds = ops.split(values, len(self._residuals))
        passed = dict(zip(self._residuals, kept, strict=True))
        return inline(self._backward, [*seeds, *(passed.get(x, x) for x in self._read)])

    def _cotangents(self, kept: Any, *seeds: Value) -> list[Value]:
        given, primals = (
            self._returned.holding(list(map(MutableTracer, seeds)), _zero),
            self._primals,
        )
        found = self._run("backward", *self._still.values(), kept, given)
        if not isinstance(found, tuple | list) or len(found) != len(self._moving):
            raise GradientError(
                f"the backward rule of {self._name} must return a tuple of {len(self._moving)}",
                "give a cotangent or None for each argument that is not in nondiff_argnums",
            )
        what = f"what the backward rule of {self._name} returns"
        leaves = trees.spread_over(primals.structure, tuple(found), what, lambda g: g is None)
        each = zip(primals.arrays_among(leaves), primals.values, primals.names, strict=True)
        return [
            standing_for(
                g if x.dtype in dtypes.INEXACT else None, x.type, f"the cotangent of {name}"
            )
            for g, x, name in each
        ]


def _by_position(fn: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
    """Rules take all arguments by position, with the defaults that the user's function has."""
    plain = inspect.unwrap(fn)
    if kwargs or (inspect.isfunction(plain) and not library_of(plain)):
        bound = inspect.signature(fn).bind_partial()
        bound.arguments.update(bind(fn, args, kwargs))
        bound.apply_defaults()
        args, kwargs = bound.args, {name: x for name, x in kwargs.items() if name in bound.kwargs}
    if kwargs:
        raise TraceError(
            f"a custom derivative cannot take {min(kwargs)}, which has no position",
            "make it a positional parameter, or close over it",
        )
    return args


def _custom(
    kind: str, fn: Function, argnums: Any, argnames: Any, rules: dict[str, Function]
) -> Any:
    signature = Signature(fn)
    numbers = {as_int(number, "nondiff_argnums") for number in as_items(argnums)}
    names = signature.checked_names(argnames, "nondiff_argnames")

    def as_call(*args: Any, **kwargs: Any) -> Any:
        with on_behalf_of(signature.name):
            watching.observer.read(rules)
            if not rules:
                raise GradientError(f"{signature.name} has no rule yet", f"call its def{kind}")
            given = _by_position(fn, args, kwargs)
            if stray := [n for n in numbers if not -len(given) <= n < len(given)]:
                raise GradientError(
                    f"nondiff_argnums has {stray[0]}, which is no argument of {signature.name}",
                    f"it has {len(given)}, counted from 0",
                )
            named = {i for i in range(len(given)) if signature.name_at(i) in names}
            still = named.union(n % len(given) for n in numbers)
            return _CustomCall(signature, rules, given, still).build()

    return under_derivatives(fn, as_call)


def _refuse_symbolic_zeros(wanted: bool) -> None:
    if wanted:
        raise GradientError("a rule gets no symbolic zeros", "leave that out: zeros are arrays")


def custom_vjp(
    fn: Function, nondiff_argnums: Sequence[int] = (), nondiff_argnames: Sequence[str] = ()
) -> Any:
    """`fn`, with the gradient that `.defvjp(forward, backward)` gives it.

    `forward(*args)` returns `fn`'s result and any residuals. `backward(residuals, cotangent)`
    returns a tuple with the cotangent of each argument, or None for zeros. The arguments in
    `nondiff_argnums` may be anything and get no gradient. `backward` takes them first.
    """
    rules: dict[str, Function] = {}
    custom = _custom("vjp", fn, nondiff_argnums, nondiff_argnames, rules)

    def defvjp(fwd: Function, bwd: Function, symbolic_zeros: bool = False) -> None:
        _refuse_symbolic_zeros(symbolic_zeros)
        rules.update(forward=fwd, backward=bwd)

    custom.defvjp = defvjp
    return custom


def custom_jvp(
    fn: Function, nondiff_argnums: Sequence[int] = (), nondiff_argnames: Sequence[str] = ()
) -> Any:
    """`fn`, with the derivative that `.defjvp(rule)` gives it, in both modes.

    `rule(primals, tangents)` returns `fn`'s result and its tangent, which is linear in `tangents`.
    It takes the arguments in `nondiff_argnums` first. `.defjvps(*terms)` sums instead one
    `term(tangent, result, *primals)`, or None, for each argument.
    """
    rules: dict[str, Function] = {}
    custom = _custom("jvp", fn, nondiff_argnums, nondiff_argnames, rules)

    def defjvp(jvp: Function, symbolic_zeros: bool = False) -> Function:
        _refuse_symbolic_zeros(symbolic_zeros)
        rules["jvp"] = jvp
        return jvp

    def defjvps(*terms: Function | None) -> None:
        if nondiff_argnums or nondiff_argnames:
            raise GradientError("defjvps cannot be used with nondiff_argnums", "use defjvp")
        defjvp(functools.partial(_sum_of_terms, custom, terms))

    custom.defjvp, custom.defjvps = defjvp, defjvps
    return custom


def _sum_of_terms(fn: Function, terms: Sequence[Any], primals: Any, tangents: Any) -> Any:
    if len(terms) != len(primals):
        raise GradientError(
            f"defjvps has {len(terms)} rules for {len(primals)} arguments",
            "give one or None for each",
        )
    result = fn(*primals)
    found = [call_user(f, t, result, *primals) for f, t in zip(terms, tangents, strict=True) if f]
    return result, trees.map_leaves(lambda x, *xs: sum(xs, x), *found) if found else None
