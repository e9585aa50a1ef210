"""The programs of test/programs/looping.py as they are written, beside NumPy and any Numba."""

import copy
import importlib.util
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import edgewise as ew
from benchmarks.checks import within
from benchmarks.harness import Bench, Trial, our_temporaries, row

STEPS, MANY_STEPS = 10_000, 500_000
PROGRAMS = Path(__file__).parent.parent / "test" / "programs" / "looping.py"
NEAR_NUMBA = 0.5
"""The aim of a program that loops over single elements."""


def with_numba(numba: Any, fn: Any) -> Any:
    """fn compiled, with the functions of its file that it calls."""
    called = {
        name: with_numba(numba, helper)
        for name in fn.__code__.co_names
        if isinstance(helper := fn.__globals__.get(name), types.FunctionType)
    }
    scope = fn.__globals__ | called
    return numba.njit(types.FunctionType(fn.__code__, scope, fn.__name__, fn.__defaults__))


def calling(fn: Callable[..., Any], args: tuple[Any, ...], writes: bool) -> Callable[[], Any]:
    """A function that writes into its arguments gets copies, and they are its result."""
    if not writes:
        return lambda: fn(*args)

    def call() -> Any:
        copies = copy.deepcopy(args)
        return [*copies, *jax.tree.leaves(fn(*copies))]

    return call


def trial(bench: Bench, fn: Any, args: tuple[Any, ...], by_element: bool) -> Trial:
    fn(*(after := copy.deepcopy(args)))
    writes = not all(map(np.array_equal, args, after))
    ours = ew.jit(fn, device=None if bench.device == "cpu" else bench.device)
    contenders = {"edgewise": calling(ours, args, writes), "numpy": calling(fn, args, writes)}
    if bench.numba:
        try:
            (compiled := calling(with_numba(bench.numba, fn), args, writes))()
            contenders["numba"] = compiled
        except bench.numba.core.errors.NumbaError:
            pass  # It does not take this program.
    return Trial(
        fn.__name__.replace("_", " "),
        contenders,
        within(1e-9)(contenders["numpy"]()),
        targets={"numpy": 1} | ({"numba": NEAR_NUMBA} if by_element else {}),
        temporaries=lambda: {"edgewise": our_temporaries(ours)},
    )


def programs() -> Any:
    spec = importlib.util.spec_from_file_location(PROGRAMS.stem, PROGRAMS)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.LOOPING


@row("loops")
def loops(bench: Bench) -> Iterator[Trial]:
    for fn, make_arguments, by_element in programs():
        yield trial(bench, fn, make_arguments(np.random.default_rng(0), STEPS), by_element)


@row("long-loops")
def long_loops(bench: Bench) -> Iterator[Trial]:
    """With so many steps that the call itself does not count."""
    for fn, make_arguments, by_element in programs():
        if by_element:
            yield trial(bench, fn, make_arguments(np.random.default_rng(0), MANY_STEPS), by_element)
