"""What runs a kernel's tasks when XLA calls it, on XLA's own threads.

The calling thread takes tasks too, so it finishes even if no other ever comes. Helpers hold a lock
for reading while they work; by taking it for writing, the caller sleeps until they have left. One
that comes later finds no task, and touches only the job, which the last owner frees.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir as llvm

from edgewise.ir.dtypes import i32, i64
from edgewise.lowering.native.builder import Code, Operand, Register, Span, type_of
from edgewise.lowering.native.launch import DISPATCH, GRAIN, PHASES, TASKS, WORKERS

# Places in the structs of xla/ffi/api/c_api.h, in words of 8 bytes.
_FRAME_EXTENSION, _FRAME_API, _FRAME_CONTEXT = 1, 2, 3
_FRAME_ARGUMENTS, _FRAME_RESULTS = 7, 12  # A count, and two words on, the buffers.
_BUFFER_DATA = _EXTENSION_METADATA = 3
_API_ERROR_DESTROY, _API_SCHEDULE, _API_THREAD_COUNT = 8, 17, 18
_VERSION_SPOKEN = 0, 1

_NEXT, _WORKING, _OWNERS, _ARRIVED, _TASK, _BUFFERS, _PHASE, _LOCK = range(8)
_JOB_BYTES = 8 * _LOCK + 256  # No system's pthread_rwlock_t is larger.

_SPINS = 4000
"""Some tens of microseconds, which is what waking from sleep would cost."""

_FLUSH_BITS = {"x86_64": 0x8040, "aarch64": 1 << 24}


@contextmanager
def _keeping_subnormals(code: Code, architecture: str) -> Iterator[None]:
    """XLA's threads have the processor flush them."""
    slot, void = code.on_stack(1), llvm.VoidType()

    def set_mode(mode: Register) -> None:
        if architecture == "aarch64":
            code.invoke("llvm.aarch64.set.fpcr", mode)
        else:
            code.store(slot, mode.cast(i32))
            code.call("llvm.x86.sse.ldmxcsr", void, code.pointer(slot))

    if architecture == "aarch64":
        before = Register(code, code.call("llvm.aarch64.get.fpcr", type_of(i64)))
    else:
        code.call("llvm.x86.sse.stmxcsr", void, code.pointer(slot))
        before = code.load(slot, i32).cast(i64)
    set_mode(before & ~_FLUSH_BITS[architecture])
    yield
    set_mode(before)


def _define_drain(module: llvm.Module, architecture: str) -> None:
    """Takes tasks until none is left. The job has what a late helper needs to learn that."""
    code = Code(module, "drain", "job", "worker")
    code.function.linkage = "internal"
    job, worker = Span(code.params[0]), code.params[1]
    with _keeping_subnormals(code, architecture):
        turn = code.variable(code.fetch_and_add((job + _NEXT).address, -1))
        with code.while_(lambda: turn.get() > 0):
            plan = Span(Span(job[_BUFFERS])[0])
            count, grain = plan[job[_PHASE] + TASKS], plan[GRAIN]
            first = (_turns(count, grain) - turn.get()) * grain
            with code.loop(first, (first + grain).min(count)) as number:
                code.invoke(job[_TASK], job[_BUFFERS], job[_PHASE], number, worker)
            turn.set(code.fetch_and_add((job + _NEXT).address, -1))
    code.leave()


def _turns(count: Register, grain: Register) -> Register:
    return (count + grain - 1) // grain


def _release(code: Code, job: Span) -> None:
    with code.when(code.fetch_and_add((job + _OWNERS).address, -1).equals(1)):
        code.invoke("pthread_rwlock_destroy", (job + _LOCK).address)
        code.invoke("free", job.address)


def _define_helper(module: llvm.Module) -> Code:
    code = Code(module, "help", "job")
    code.function.linkage = "internal"
    job = Span(code.params[0])
    lock, working = (job + _LOCK).address, (job + _WORKING).address
    with code.when(code.invoke("pthread_rwlock_tryrdlock", lock, returns=True).cast(i32).equals(0)):
        code.fetch_and_add(working, 1)
        code.invoke("drain", job.address, code.fetch_and_add((job + _ARRIVED).address, 1))
        code.fetch_and_add(working, -1)
        code.invoke("pthread_rwlock_unlock", lock)
    _release(code, job)
    code.leave()
    return code


def _ask(code: Code, frame: Span, function: int, *fields: Operand) -> Register:
    """Calls one of XLA's functions for this context, and tells whether it failed."""
    api, arguments = Span(frame[_FRAME_API]), Span(code.on_stack(3 + len(fields)))

    def fill(*words: Operand) -> Register:
        for place, word in enumerate([8 * (2 + len(words)), 0, *words]):
            arguments[place] = word
        return arguments.address

    error = code.invoke(api[function], fill(frame[_FRAME_CONTEXT], *fields), returns=True)
    with code.when(error.differs(0)):
        code.invoke(api[_API_ERROR_DESTROY], fill(error))
    return error.differs(0)


def _run_phase(code: Code, frame: Span, buffers: Span, phase: Register, helper: Register) -> None:
    plan, threads = Span(buffers[0]), Span(code.on_stack(1))
    turns = _turns(plan[phase + TASKS], plan[GRAIN])
    threads[0], shared = 1, code.variable(0)
    with code.when(turns.min(plan[WORKERS]) > 1):
        _ask(code, frame, _API_THREAD_COUNT, threads.address)
    helpers = turns.min(plan[WORKERS]).min(threads[0]) - 1
    with code.when(helpers > 0):
        shared.set(code.invoke("malloc", _JOB_BYTES, returns=True))
    is_shared = shared.get().differs(0)
    job = Span(is_shared.select(shared.get(), code.on_stack(_LOCK)))
    job[_NEXT], job[_WORKING], job[_OWNERS], job[_ARRIVED] = turns, 0, helpers + 1, 1
    job[_TASK], job[_BUFFERS], job[_PHASE] = code.params[1], buffers.address, phase
    lock = (job + _LOCK).address
    with code.when(is_shared):
        code.invoke("pthread_rwlock_init", lock, 0)
        with (
            code.loop(0, helpers),
            code.when(_ask(code, frame, _API_SCHEDULE, helper, job.address)),
        ):
            code.fetch_and_add((job + _OWNERS).address, -1)
    code.invoke("drain", job.address, 0)
    with code.when(is_shared):
        spins, working = code.variable(_SPINS), (job + _WORKING).address
        with code.while_(lambda: (spins.get() > 0) & (code.fetch_and_add(working, 0) > 0)):
            spins.set(spins.get() - 1)
        code.invoke("pthread_rwlock_wrlock", lock)
        code.invoke("pthread_rwlock_unlock", lock)
        _release(code, job)


def llvm_ir(architecture: str) -> str:
    module = llvm.Module(DISPATCH)
    _define_drain(module, architecture)
    helper = _define_helper(module)
    code = Code(module, DISPATCH, "frame", "task", returns=True)
    frame = Span(code.params[0])
    with code.when(frame[_FRAME_EXTENSION].differs(0)):  # XLA asks for a version, on registering.
        version = Span(Span(frame[_FRAME_EXTENSION])[_EXTENSION_METADATA]) + 1
        numbers = Span((version + 2).address, i32)
        version[0], version[1] = 24, 0
        numbers[0], numbers[1], numbers[2] = *_VERSION_SPOKEN, 0  # And no traits.
        code.leave(0)

    total = frame[_FRAME_ARGUMENTS] + frame[_FRAME_RESULTS]
    buffers = Span(code.address_of(code.llvm.alloca(type_of(i64), total.value)))
    for place, into in ((_FRAME_ARGUMENTS, 0), (_FRAME_RESULTS, frame[_FRAME_ARGUMENTS])):
        with code.loop(0, frame[place]) as i:
            buffers[i + into] = Span(Span(frame[place + 2])[i])[_BUFFER_DATA]
    with code.loop(0, PHASES) as phase:
        _run_phase(code, frame, buffers, phase, code.address_of(helper.function))
    code.leave(0)
    return str(module)
