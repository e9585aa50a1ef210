"""Takes a call from JAX apart, traces the function for it, and fits its types to JAX's."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from edgewise.driver.array import DeviceArray
from edgewise.driver.compiled import EXECUTABLES_PER_FUNCTION
from edgewise.driver.in_jax.narrowing import check_argument, narrowed, with_narrow_results
from edgewise.driver.in_jax.primitive import differentiable
from edgewise.driver.program import warn_of_prints
from edgewise.driver.signature import Signature
from edgewise.frontend.capture.guards import Guards
from edgewise.frontend.capture.tracing import Capture, Parameter
from edgewise.frontend.capture.watch import Memory
from edgewise.frontend.core import trees
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.layouts import built_in_opener
from edgewise.frontend.core.operands import PYTHON_DTYPES, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.core.trees import Structure
from edgewise.frontend.core.user_code import call_user, flat_values
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Function, Op
from edgewise.ir.errors import DTypeError, TraceError
from edgewise.ir.types import TensorType
from edgewise.passes.rewriter import Replacement, RuleSet
from edgewise.passes.transforms.padding.data_sizes import pad_data_sizes
from edgewise.passes.transforms.prints import drop_prints
from edgewise.runtime.cache import bounded_cache

without_marked_checks = RuleSet(repeat=False)
without_index_checks = RuleSet(repeat=False)


@without_marked_checks.rule(ops.check)
def drop_marked_check(op: Op) -> Replacement:
    """A result shows the failure."""
    return [] if op.attrs["marked"] else None


@without_index_checks.rule(ops.check)
def drop_index_check(op: Op) -> Replacement:
    """The user asked for it. By themselves, gather clamps and scatter drops."""
    return [] if op.attrs["error"] == "BoundsError" else None


class _Traced(NamedTuple):
    call: Any
    statics: Structure
    """Where strings and bools stand among the leaves of the results."""
    results: Any
    guards: Guards | None
    """None if the function has to be traced at each call."""


class Boundary:
    def __init__(self, signature: Signature, clips: bool) -> None:
        self._signature, self._clips = signature, clips
        signature.is_leaf = _is_for_jax
        self._traces = bounded_cache(EXECUTABLES_PER_FUNCTION)

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """What edgewise takes for one leaf may be a container that only JAX knows."""
        outer, structure = self._signature.flatten(args, kwargs)
        leaves, inner = jax.tree.flatten(outer)

        def names() -> list[str]:
            own = self._signature.leaf_names(structure)
            paths = (path for path, _ in jax.tree.leaves_with_path(outer))
            return [own[first.idx] + jax.tree_util.keystr(rest) for first, *rest in paths]

        if not all(isinstance(x, jax.Array) for x in leaves):
            leaves = list(map(_for_jax, leaves, names()))
        kinds = tuple((x.shape, x.dtype, x.weak_type) for x in map(jax.typeof, leaves))
        key = structure, inner, kinds, jax.config.jax_enable_x64
        latest, statics = self._traces(key, lambda: [None]), self._signature.statics(structure)
        traced = latest[0]
        if traced is None or traced.guards is None or traced.guards.check(statics) is None:
            traced = latest[0] = self._trace(structure, inner, kinds, names())
        results = trees.unflatten(traced.statics, traced.call(*leaves))
        return jax.tree.unflatten(traced.results, results)

    def _trace(self, structure: Structure, inner: Any, kinds: Any, names: list[str]) -> _Traced:
        layout: list[Any] = []

        def flat(*tracers: Tracer) -> list[Tracer]:
            given = jax.tree.unflatten(inner, map(_as_python_number, tracers))
            result = call_user(self._signature.flat_function(structure), *given)
            leaves, results = jax.tree.flatten(result)
            values, statics = flat_values(leaves, "the result")
            layout.extend([statics, results])
            return list(map(Tracer, values))

        parameters = [
            Parameter(name, _type(name, shape, dtype), weak and not shape)
            for name, (shape, dtype, weak) in zip(names, kinds, strict=True)
        ]
        statics = self._signature.statics(structure)
        roots, memory = [self._signature.fn, *trees.users_objects(structure)], Memory()
        memory.loops.avoids_checks = True
        capture = Capture(flat, parameters, self._signature.name, roots, memory=memory)
        guards = None if capture.obstacle else Guards(capture.watch.outside.facts, statics)
        warn_of_prints(capture.traced.function, "a JAX program")
        function, _ = pad_data_sizes(drop_prints(capture.traced.function), gated=True)
        function = without_marked_checks(function)
        if self._clips:
            function = without_index_checks(function)
        _refuse_checks(function)
        return _Traced(
            differentiable(with_narrow_results(function)), layout[-2], layout[-1], guards
        )


def _is_for_jax(x: Any) -> bool:
    """A key stays whole. A class that is registered with JAX is taken apart as JAX was told."""
    if isinstance(x, jax.Array):
        return True
    return (
        built_in_opener(type(x)) is None and x is not None and jax.tree_util.is_tree_node(type(x))
    )


def _type(name: str, shape: Sequence[Any], dtype: Any) -> TensorType:
    if not all(isinstance(size, int) for size in shape):
        raise TraceError(
            f"argument {name} has JAX's symbolic shape {shape}",
            "use fixed sizes, or export with edgewise.trace and a named dimension",
        )
    if jax.dtypes.issubdtype(dtype, jax.dtypes.extended):
        raise DTypeError(f"argument {name} is a {dtype}", "pass jax.random.key_data of a key")
    return TensorType(tuple(shape), dtypes.as_dtype(dtype))


def _for_jax(leaf: Any, name: str) -> Any:
    if isinstance(leaf, DeviceArray):
        leaf = leaf._share()
        leaf = leaf if leaf.dtype == narrowed(leaf.dtype) else np.asarray(leaf)
    if type(leaf) is int:
        check_argument(leaf, name)
    if isinstance(leaf, jax.Array) or type(leaf) in PYTHON_DTYPES:
        return leaf
    array = host_array(leaf, f"argument {name}")
    check_argument(array, name)
    return array.copy()  # JAX may read it after the call returns.


def _as_python_number(x: Tracer) -> Tracer:
    """JAX's weak scalars may have 32 bits. edgewise's stand for Python's, which have 64."""
    wide = {"i": dtypes.i64, "f": dtypes.f64, "c": dtypes.c128}.get(x.dtype.kind)
    if not x._weak or wide is None:
        return MutableTracer(x._value)
    return MutableTracer(ops.cast(value(x, x.dtype), wide), weak=True)


def _refuse_checks(function: Function) -> None:
    for op in function.walk():
        if op.kind is ops.check:
            error = op.attrs["error"]
            way_out = (
                'pass out_of_bounds="clip" to to_jax, or use the modes of take and at[...]'
                if error == "BoundsError"
                else "use a function without that check here, or call this one outside JAX"
            )
            message = f"this may raise {error}, and nothing can raise inside a JAX program"
            raise TraceError(message, way_out, op.location)
