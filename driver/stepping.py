"""Under `disable_jit`: Python runs jitted functions, loops, branches and `vmap`, on values.

Nothing is traced, so a breakpoint is hit just when the code runs.
"""

from __future__ import annotations

import contextlib
import itertools
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from edgewise.driver.array import DeviceArray, asarray, is_jax_array
from edgewise.driver.containers import Changed, Copies, handed_to, parts_of
from edgewise.driver.signature import Signature
from edgewise.frontend.capture.at_updates import uses_at
from edgewise.frontend.core import control, trees
from edgewise.frontend.core.host import host_array
from edgewise.frontend.core.operands import PYTHON_DTYPES
from edgewise.ir import dtypes
from edgewise.ir.errors import ShapeError, TraceError


class _Running(threading.local):
    is_nested = False
    """Whether a caller converts the results, as if this call were part of its trace."""
    needs_arrays = False
    """Whether the code updates with `x.at[...]`, which NumPy's arrays lack."""


_running = _Running()


def _is_array(x: Any) -> bool:
    return isinstance(x, DeviceArray) or is_jax_array(x)


def _is_numpys(x: Any) -> bool:
    return (type(x) is np.ndarray or isinstance(x, np.generic)) and x.dtype in dtypes.ALL


def _is_data(x: Any) -> bool:
    return _is_array(x) or _is_numpys(x) or type(x) in PYTHON_DTYPES


def _as_numpy(x: Any) -> Any:
    """In memory of its own."""
    array = np.array(host_array(x))
    return array if array.ndim or type(x) is np.ndarray else array[()]


def _converted(
    convert: Callable[[Any], Any],
    tree: Any,
    keeps_numbers: bool = True,
    is_whole: trees.Predicate | None = None,
) -> Any:
    def leaf(x: Any) -> Any:
        is_kept = not _is_data(x) or (keeps_numbers and type(x) in PYTHON_DTYPES)
        return x if is_kept else convert(x)

    leaves, structure = trees.flatten(tree, is_leaf=is_whole)
    return trees.unflatten(structure, map(leaf, leaves))


class _Frame:
    """One call, and the kinds of array that go into its functions and come out of it."""

    def __init__(self, functions: Sequence[Any], arguments: Any) -> None:
        leaves = list(trees.leaves(arguments))
        self.has_arrays = any(map(_is_array, leaves))
        self._outer = _running.is_nested, _running.needs_arrays
        self.needs_arrays = _running.needs_arrays or uses_at(
            [x for x in (*functions, *leaves) if not _is_data(x)]
        )

    def __enter__(self) -> _Frame:
        _running.is_nested, _running.needs_arrays = True, self.needs_arrays
        return self

    def __exit__(self, *_: object) -> None:
        _running.is_nested, _running.needs_arrays = self._outer

    def own(self, tree: Any) -> Any:
        """A copy, into which a body may write."""
        copy = _converted(_as_numpy, tree)
        return _converted(asarray, copy) if self.has_arrays or self.needs_arrays else copy

    def result(
        self,
        tree: Any,
        as_numpy: bool,
        device: str | None = None,
        is_whole: trees.Predicate | None = None,
    ) -> Any:
        is_nested, needs_arrays = self._outer
        if is_nested:
            return _converted(asarray if self.has_arrays or needs_arrays else _as_numpy, tree)
        if as_numpy:
            return _converted(_as_numpy, tree, is_whole=is_whole)
        return _converted(
            lambda x: asarray(x, device=device, copy=True),
            tree,
            keeps_numbers=False,
            is_whole=is_whole,
        )


def call_jitted(
    signature: Signature,
    fn: Callable[..., Any],
    args: Any,
    kwargs: Any,
    is_placed: bool,
    device: str | None,
) -> Any:
    """The function gets the caller's own arguments if it can use them, and else copies."""
    leaves, structure = signature.flatten(args, kwargs)
    given = list(parts_of(structure, (args, kwargs)))
    statics = trees.static_values(structure)
    is_nested = _running.is_nested
    frame = _Frame([fn, *args, *trees.leaves((args, kwargs))], leaves)
    with frame, _lent(leaves, frame) as lent:
        if has_copies := any(map(operator.is_not, lent, leaves)):
            args, kwargs = trees.unflatten(structure, lent)
        elif is_nested:
            return fn(*args, **kwargs)
        copies = Copies(structure, (args, kwargs))
        try:
            result = fn(*args, **kwargs)
        except Exception as error:
            if has_copies:
                copies.refuse_if_changed(error)
            raise
    as_numpy = not (frame.has_arrays or is_placed)

    def keeps_kind(x: Any) -> bool:
        is_right = not _is_array(x) if as_numpy else isinstance(x, DeviceArray) and not device
        return is_nested or is_right or not _is_data(x)

    def is_whole(x: Any) -> bool:
        """Such an object may be one from outside, as in `return self`."""
        return trees.is_object(x) and (
            any(x is y for y in statics) or all(map(keeps_kind, trees.flatten(x)[0]))
        )

    result = copies.with_changes(result, is_whole)
    if not is_nested:
        result = frame.result(result, as_numpy, device, is_whole)
    return handed_to(given, result) if type(result) is Changed else result


@contextlib.contextmanager
def _lent(leaves: Sequence[Any], frame: _Frame) -> Iterator[list[Any]]:
    """With Arrays for JAX's, and for NumPy's if need be. What is written into those goes back."""
    lent: dict[int, tuple[Any, Any, Any]] = {}
    for x in leaves:
        if is_jax_array(x) or (frame.needs_arrays and _is_numpys(x)):
            array: Any = asarray(x)
            lent[id(x)] = x, array, array._buffer
    yield [lent[id(x)][1] if id(x) in lent else x for x in leaves]
    for x, array, before in lent.values():
        if type(x) is np.ndarray and array._buffer is not before:
            x[...] = array


def _is_count(x: Any) -> bool:
    array = np.asarray(x)
    return array.ndim == 0 and array.dtype.kind in "iu" and bool(array > 0)


def _truth(x: Any, name: str) -> bool:
    if (array := host_array(x)).size != 1:
        message = f"{name} needs one truth value, but has {array.size}"
        raise ShapeError(message, "reduce it with any or all, or use where")
    return bool(array.item())


def _stacked(trees_: Sequence[Any], what: str) -> Any:
    """A Python number takes the type and the shape of the others, as in a trace."""

    def stack(items: Sequence[Any]) -> np.ndarray:
        arrays = [x if type(x) in PYTHON_DTYPES else host_array(x) for x in items]
        kinds = {type(x): x for x in arrays if type(x) in PYTHON_DTYPES}
        types = {(x.shape, x.dtype) for x in arrays if type(x) is np.ndarray}
        if len(types) > 1:
            raise ShapeError(f"{what} has several shapes or types", "give all one shape and type")
        shape = next((shape for shape, _ in types), ())
        dtype = np.result_type(*(dtype for _, dtype in types), *kinds.values())
        return np.stack([np.broadcast_to(np.asarray(x, dtype), shape) for x in arrays])

    def joined(position: int, items: Sequence[Any]) -> Any:
        """A bool may come from a branch on the data. A field's is taken to be a setting."""
        is_setting = position in fields and any(all(x is y for x in items) for y in (True, False))
        return items[0] if is_setting else stack(items)

    first = trees_[0]
    _, structure = trees.flatten(
        first, is_static=lambda x: trees.is_fixed(x) and type(x) is not bool
    )
    fields = {i for _, inside in trees.objects_in(structure, first) for i in inside}
    columns = zip(*(trees.leaves_like(structure, x, what) for x in trees_), strict=True)
    return trees.unflatten(structure, itertools.starmap(joined, enumerate(columns)))


def _cond(pred: Any, if_true: Any, if_false: Any, *operands: Any) -> Any:
    if not (callable(if_true) and callable(if_false)):
        return NotImplemented
    with _Frame([if_true, if_false], (pred, operands)) as frame:
        chosen = if_true if _truth(pred, "cond") else if_false
        result = chosen(*(frame.own(operands) if frame.needs_arrays else operands))
    return frame.result(result, as_numpy=False)


def _while_loop(cond: Any, body: Any, init: Any, *, max_iterations: Any = None) -> Any:
    if not (
        callable(cond) and callable(body) and (max_iterations is None or _is_count(max_iterations))
    ):
        return NotImplemented
    with _Frame([cond, body], init) as frame:
        carry = frame.own(init)
        for _ in itertools.count() if max_iterations is None else range(max_iterations):
            if not _truth(cond(carry), "while_loop"):
                break
            carry = frame.own(body(carry))
    return frame.result(carry, as_numpy=False)


def _scan(fn: Any, init: Any, xs: Any = None, *, length: Any = None, reverse: Any = False) -> Any:
    leaves, structure = trees.flatten(xs)
    arrays = list(map(host_array, leaves))
    counts = {len(x) if x.ndim else 0 for x in arrays} | ({np.asarray(length).item()} - {None})
    if not (callable(fn) and len(counts) == 1 and _is_count(count := counts.pop())):
        return NotImplemented
    with _Frame([fn], (init, xs)) as frame:
        carry, ys, order = init, [], -1 if reverse else 1
        for i in range(count)[::order]:
            result = fn(*frame.own((carry, trees.unflatten(structure, (x[i] for x in arrays)))))
            if not isinstance(result, tuple | list) or len(result) != 2:
                hint = "return carry, y; y may be None"
                raise TraceError("scan's function must return a pair", hint)
            carry = result[0]
            ys.append(_converted(_as_numpy, result[1]))
    return frame.result((carry, _stacked(ys[::order], "scan's y")), as_numpy=False)


STEPPED: dict[Any, Callable[..., Any]] = {
    control.cond: _cond,
    control.scan: _scan,
    control.while_loop: _while_loop,
}
"""NotImplemented means that no step can be taken. A trace gives the result, or the error."""


def vmap(
    fn: Callable[..., Any],
    arguments: Any,
    in_axes: Callable[[trees.Structure], Sequence[Any]],
    out_axes: Callable[[trees.Structure], Sequence[Any]],
) -> Any:
    """As those. The axes are given for each leaf of `(args, kwargs)`, and of the result."""
    leaves, structure = trees.flatten(arguments)
    axes = in_axes(structure)
    try:
        mapped = {
            i: np.moveaxis(host_array(leaves[i]), axis, 0)
            for i, axis in enumerate(axes)
            if axis is not None
        }
    except (TypeError, np.exceptions.AxisError):
        return NotImplemented
    if len(counts := set(map(len, mapped.values()))) != 1 or not (count := counts.pop()):
        return NotImplemented
    with _Frame([fn], arguments) as frame:
        left: Sequence[int] = range(len(leaves))
        if not frame.needs_arrays:
            structure, left = trees.keeping_unless(
                structure, arguments, [i in mapped for i in left]
            )
        shared, results = {i: frame.own(leaves[i]) for i in left if i not in mapped}, []
        for position in range(count):
            rows = {i: frame.own(x[position]) for i, x in mapped.items()}
            args, kwargs = example = trees.unflatten(structure, map((shared | rows).get, left))
            copies = Copies(structure, example)
            copies.refuse_lost_fields(result := fn(*args, **kwargs))
            results.append(_converted(_as_numpy, result))
    stacks, returned = trees.flatten(_stacked(results, "vmap's result"))
    placed = map(_placed, stacks, out_axes(returned))
    return frame.result(trees.unflatten(returned, placed), not frame.has_arrays)


def _placed(stack: np.ndarray, axis: Any) -> Any:
    if axis is None:
        if any(x.tobytes() != stack[0].tobytes() for x in stack):
            raise ShapeError("out_axes is None for a result that differs", "give it an axis")
        return stack[0]
    if not (isinstance(axis, int | np.integer) and -stack.ndim <= axis < stack.ndim):
        message = f"out_axes is {axis!r} for a result with {stack.ndim} axes"
        raise ShapeError(message, "give one of its axes")
    return np.moveaxis(stack, 0, int(axis))
