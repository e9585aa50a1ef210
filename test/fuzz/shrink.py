"""Makes a failing case smaller while it still fails in the same way."""

import contextlib
import dataclasses
from unittest import mock

import numpy as np
from fuzz.generator import Case

import edgewise as ew
from edgewise.ir import dims, interpreter
from edgewise.ir.builder import Builder, copy_op, inline
from edgewise.ir.types import TensorType
from edgewise.passes.rewriter import remove_dead_code
from edgewise.passes.transforms.specialize import specialize

MOST_ATTEMPTS = 150


def fault(check, case):
    """What the check raises on this case, or None."""
    try:
        check(case)
    except Exception as error:
        return error
    return None


def shrink(check, case):
    kind, attempts = type(fault(check, case)), 0
    while True:
        for candidate in _candidates(case):
            attempts += 1
            if attempts > MOST_ATTEMPTS:
                return case
            if _weight(candidate) < _weight(case) and type(fault(check, candidate)) is kind:
                case = candidate
                break
        else:
            return case


def _weight(case):
    function = case.function
    named = sum(not x.type.is_static for x in function.params)
    return len(list(function.walk())), len(function.results), named, len(case.args)


def _candidates(case):
    function = case.function
    sizes = interpreter.sizes_for(function, [TensorType(x.shape, x.dtype) for x in case.args])
    if sizes:
        yield _tidied(specialize(function, sizes), case.args)
    for result in function.results:
        yield _tidied(dataclasses.replace(function, results=(result,)), case.args)
    for count in range(1, len(function.ops)):
        ops = function.ops[:count]
        if ops[-1].results and ops[-1].operands:
            yield _tidied(
                dataclasses.replace(function, ops=ops, results=ops[-1].results), case.args
            )
    calls = _calls(case)
    for op in reversed(function.ops):
        if op in calls and op.operands:
            yield _cut(case, op, calls[op][1])
        for region in op.regions.values():
            if (args := calls.get(region)) and not sizes:
                yield _tidied(dataclasses.replace(region, name=function.name), args[0])


def _calls(case):
    """The operands and the results of each op and region, the last time that it ran."""
    calls, evaluate, call = {}, interpreter.evaluate, interpreter._Interpreted.__call__

    def evaluating(op, arrays, sizes):
        calls[op] = arrays, evaluate(op, arrays, sizes)
        return calls[op][1]

    def calling(self, *args):
        if [x.shape for x in args] == [x.shape for x in self._function.params]:
            calls[self._function] = (list(args),)
        return call(self, *args)

    with (
        mock.patch.object(interpreter, "evaluate", evaluating),
        mock.patch.object(interpreter._Interpreted, "__call__", calling),
        contextlib.suppress(ew.EdgewiseError),
    ):
        interpreter.interpret(case.function, case.args)
    return calls


def _cut(case, cut, arrays):
    """The case with arguments in place of one op's results."""
    with Builder() as builder:

        def build(op, operands):
            return (
                [builder.param(x.type) for x in op.results] if op is cut else copy_op(op, operands)
            )

        params = [builder.param(x.type) for x in case.function.params]
        function = builder.finish(inline(case.function, params, build), case.function.name)
    return _tidied(function, [*case.args, *arrays])


def _tidied(function, args):
    """Without dead code, and without the arguments that give neither a value nor a size."""
    function = remove_dead_code(function)
    used = {*function.results, *(x for op in function.ops for x in op.operands)}
    kept = [
        i for i, x in enumerate(function.params) if x in used or any(map(dims.name_of, x.shape))
    ]
    with Builder() as builder:
        params = {i: builder.param(function.params[i].type, f"x{i}") for i in kept}
        results = inline(function, [params.get(i) for i in range(len(args))])
        return Case(builder.finish(results, function.name), [np.array(args[i]) for i in kept])
