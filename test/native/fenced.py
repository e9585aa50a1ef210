"""Runs a program's kernels without XLA, each buffer between two pages that cannot be touched."""

import ctypes
import mmap
import random
from unittest import mock

import numpy as np
from kernels_everywhere import kernels_everywhere
from oracles import assert_same

import edgewise as ew
from edgewise.driver import kernels
from edgewise.driver.pipeline import Convention
from edgewise.driver.targets import NATIVE, PORTABLE, compile_for
from edgewise.ir import interpreter, ops
from edgewise.ir.interpreter import interpret
from edgewise.lowering.native import launch, lower_kernel
from edgewise.passes.legalize.thread_status import STATUS

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_int64] * 3)
_JUNK = 0xA5


def fenced(array, at_end):
    """A copy that begins where a protected page ends, or ends where one begins."""
    array, page = np.asarray(array), mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    whole = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in (0, page + room):
        assert _protect(whole.ctypes.data + fence, page, 0) == 0
    start = page + at_end * (room - array.nbytes)
    copy = whole[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def run_kernel(op, arrays, at_end):
    """The tasks come in a random order, each as from a random thread."""
    kernel, plan, scratch_bytes = lower_kernel(op, {})
    inputs = [fenced(x, at_end) for x in arrays]
    junk = [
        np.full(x.type.nbytes, _JUNK, np.uint8).view(x.dtype).reshape(x.shape) for x in op.results
    ]
    results = [fenced(x, at_end) for x in junk]
    for result, operand in enumerate(op.attrs["in_place"]):
        results[result] = inputs[operand] if operand >= 0 else results[result]
    scratch = [fenced(np.full(scratch_bytes, _JUNK, np.uint8), at_end)] if scratch_bytes else []
    buffers = [fenced(plan, at_end), *inputs, *results, *scratch]
    addresses = fenced(np.uint64([x.ctypes.data for x in buffers]), at_end)
    task, chance = _Task(kernels.load(kernel)), random.Random(0)
    for phase, count in enumerate(plan[launch.TASKS :][: launch.PHASES].tolist()):
        for number in chance.sample(range(count), count):
            task(
                addresses.ctypes.data,
                phase,
                number,
                chance.randrange(min(count, plan[launch.WORKERS])),
            )
    for position, (after, before) in enumerate(zip(inputs, arrays, strict=True)):
        assert position in op.attrs["in_place"] or after.tobytes() == before.tobytes()
    return results


def check(fn, *args, **options):
    return check_function(ew.trace(fn, *args)._function, args, **options)


def check_function(traced, args, cores=3, donated=(), decomposed=False):
    """Holds each kernel to its region, and the program to its meaning. Gives the kernels' ops.

    With `decomposed`, the meaning is what `portable` makes of it, for a named op rounds otherwise.
    """
    ran, evaluate = [], interpreter.evaluate

    def checking(op, arrays, sizes):
        expected = evaluate(op, arrays, sizes)
        if op.kind is ops.kernel:
            ran.append(op)
            for at_end in (False, True):
                label = f"{op.attrs['family']} of {', '.join(str(x.type) for x in op.operands)}"
                has_failed = op.attrs["checked"] and expected[0]
                count = STATUS.size if has_failed else len(expected)
                assert_same(run_kernel(op, arrays, at_end)[:count], expected[:count], label)
        return expected

    with kernels_everywhere(cores):
        offered = {i: x.strides for i, x in enumerate(args) if i not in donated and x.ndim}
        module = compile_for(traced, NATIVE, Convention(donated, offered=offered))
        with mock.patch.object(interpreter, "evaluate", checking):
            results = interpret(module.function, args)
    if module.failures and (status := results[-1].tolist())[0]:
        raise module.failures[status[0] - 1].exception(status[1:])
    if decomposed:
        traced = compile_for(traced, PORTABLE, Convention(donated)).function
    expected = interpret(traced, args)
    assert_same(results[: len(expected)], expected)
    return ran
