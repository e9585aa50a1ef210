"""Builds LLVM IR from Python expressions: numbers and vectors, variables, loops and branches.

An address is an i64. Half precision is held as its bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir as llvm

from edgewise.ir import dtypes
from edgewise.ir.dtypes import DType, bool_, i32, i64

POINTER = llvm.PointerType()


def type_of(dtype: DType, width: int = 1) -> Any:
    if dtype in (dtypes.f32, dtypes.f64):
        element = llvm.FloatType() if dtype == dtypes.f32 else llvm.DoubleType()
    else:
        element = llvm.IntType(1 if dtype == bool_ else 8 * dtype.itemsize)
    return element if width == 1 else llvm.VectorType(element, width)


def _suffix(type: Any) -> str:
    """How an intrinsic's name spells a type."""
    if isinstance(type, llvm.VectorType):
        return f"v{type.count}{type.element.intrinsic_name}"
    return str(type.intrinsic_name)


def _arithmetic(signed: str, unsigned: str = "", real: str = "") -> Any:
    def method(self: Register, other: Operand) -> Register:
        a, b = self.code.alike(self, other)
        name = real if a.is_float else signed if a.is_signed else unsigned or signed
        return a.like(getattr(a.code.llvm, name)(a.value, b.value))

    return method


def _comparison(symbol: str) -> Any:
    def method(self: Register, other: Operand) -> Register:
        a, b = self.code.alike(self, other)
        build = a.code.llvm
        if a.is_float:
            compare = build.fcmp_unordered if symbol == "!=" else build.fcmp_ordered
        else:
            compare = build.icmp_signed if a.is_signed else build.icmp_unsigned
        return a.like(compare(symbol, a.value, b.value), bool_)

    return method


class Register:
    """A number, or a vector of `width` lanes. An operator spreads a number over the lanes."""

    def __init__(self, code: Code, value: Any, dtype: DType = i64, width: int = 1) -> None:
        self.code, self.value, self.dtype, self.width = code, value, dtype, width
        self.is_float, self.is_signed = dtype in (dtypes.f32, dtypes.f64), dtype in dtypes.SIGNED

    def like(self, value: Any, dtype: DType | None = None) -> Register:
        return Register(self.code, value, self.dtype if dtype is None else dtype, self.width)

    __add__ = _arithmetic("add", real="fadd")
    __sub__ = _arithmetic("sub", real="fsub")
    __mul__ = _arithmetic("mul", real="fmul")
    __truediv__ = _arithmetic("", real="fdiv")
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")  # For sizes.
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr", "lshr")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    equals, differs = _comparison("=="), _comparison("!=")

    def __neg__(self) -> Register:
        return self.like((self.code.llvm.fneg if self.is_float else self.code.llvm.neg)(self.value))

    def __invert__(self) -> Register:
        return self ^ ~np.zeros((), self.dtype)

    def select(self, if_true: Operand, if_false: Operand, *, is_random: bool = False) -> Register:
        """Unless told that it `is_random`, LLVM may make a branch of it."""
        a, b = (x.spread(self.width) for x in self.code.alike(if_true, if_false))
        chosen = self.code.llvm.select(self.value, a.value, b.value)
        if is_random:
            chosen.set_metadata("unpredictable", self.code.function.module.add_metadata([]))
        return a.like(chosen)

    def intrinsic(self, name: str, *others: Operand) -> Register:
        """One whose operands and result have the same type."""
        operands = self.code.alike(self, *others)
        values, type = [x.value for x in operands], operands[0].value.type
        return operands[0].like(self.code.call(f"llvm.{name}.{_suffix(type)}", type, *values))

    def max(self, other: Operand) -> Register:
        name = "maximum" if self.is_float else "smax" if self.is_signed else "umax"
        return self.intrinsic(name, other)

    def min(self, other: Operand) -> Register:
        name = "minimum" if self.is_float else "smin" if self.is_signed else "umin"
        return self.intrinsic(name, other)

    def cast(self, dtype: DType) -> Register:
        """As the IR's `convert`, for all but half precision."""
        build, type = self.code.llvm, type_of(dtype, self.width)
        is_wider = dtype.itemsize > self.dtype.itemsize or self.dtype == bool_
        if dtype == self.dtype:
            return self
        if dtype == bool_:
            return self.differs(0)
        if self.is_float and dtype in dtypes.INTEGER:
            return self._saturated(dtype)
        if self.is_float:
            convert = build.fpext if is_wider else build.fptrunc
        elif dtype in dtypes.FLOAT:
            convert = build.sitofp if self.is_signed else build.uitofp
        else:
            convert = (build.sext if self.is_signed else build.zext) if is_wider else build.trunc
        return self.like(convert(self.value, type), dtype)

    def _saturated(self, dtype: DType) -> Register:
        """LLVM's own saturating conversion takes one lane at a time."""
        (low, high), code = dtypes.limits(dtype), self.code
        wide = i32 if dtype.itemsize < 4 else dtype
        convert = code.llvm.fptosi if wide in dtypes.SIGNED else code.llvm.fptoui
        inside = self.like(convert(self.value, type_of(wide, self.width)), wide)
        otherwise = (self > 0).select(high, (self < 0).select(low, code.constant(0, wide)))
        is_inside = (self > float(low)) & (self < float(high + 1))
        return is_inside.select(inside, otherwise).cast(dtype)

    def bitcast(self, dtype: DType) -> Register:
        width = self.width * self.dtype.itemsize // dtype.itemsize
        value = self.code.llvm.bitcast(self.value, type_of(dtype, width))
        return Register(self.code, value, dtype, width)

    def spread(self, width: int) -> Register:
        if self.width >= width:
            return self
        build, nothing = self.code.llvm, type_of(self.dtype, width)(llvm.Undefined)
        first = build.insert_element(nothing, self.value, type_of(i32)(0))
        everywhere = build.shuffle_vector(first, nothing, type_of(i32, width)(None))
        return Register(self.code, everywhere, self.dtype, width)

    def lane(self, position: Operand) -> Register:
        if self.width == 1:
            return self
        value = self.code.llvm.extract_element(self.value, self.code.alike(position)[0].value)
        return Register(self.code, value, self.dtype)

    def across(self, name: str) -> Register:
        """The integer lanes combined, by "max" or "min"."""
        if self.width == 1:
            return self
        sign = "s" if self.is_signed else "u"
        name = f"llvm.vector.reduce.{sign}{name}.{_suffix(self.value.type)}"
        value = self.code.call(name, type_of(self.dtype), self.value)
        return Register(self.code, value, self.dtype)

    def mask(self) -> Register:
        """An i64 with a bit for each lane that is true."""
        bits = self.code.llvm.bitcast(self.value, llvm.IntType(self.width))
        return Register(self.code, self.code.llvm.zext(bits, type_of(i64)))

    def all(self) -> Register:
        return self.mask().equals(2**self.width - 1)

    def half(self, which: int) -> Register:
        return self._shuffled(range(which * self.width // 2, (which + 1) * self.width // 2))

    def reversed(self) -> Register:
        return self._shuffled(range(self.width)[::-1]) if self.width > 1 else self

    def _shuffled(self, lanes: range) -> Register:
        order = type_of(i32, len(lanes))(list(lanes))
        value = self.code.llvm.shuffle_vector(self.value, self.value, order)
        return Register(self.code, value, self.dtype, len(lanes))


Operand = Register | int | float | np.ndarray | np.generic


class Variable:
    """LLVM keeps it in a register."""

    def __init__(self, initial: Register) -> None:
        self._like, self._slot = initial, initial.code.reserve(initial.value.type)
        self.set(initial)

    def get(self) -> Register:
        return self._like.like(self._like.code.llvm.load(self._slot))

    def set(self, new: Operand) -> None:
        self._like.code.llvm.store(self._like.code.alike(self._like, new)[1].value, self._slot)


class Code:
    """A function whose parameters, and result if it has one, are i64."""

    def __init__(self, module: Any, name: str, *params: str, returns: bool = False) -> None:
        result = type_of(i64) if returns else llvm.VoidType()
        signature = llvm.FunctionType(result, [type_of(i64)] * len(params))
        self.function = llvm.Function(module, signature, name)
        self.function.attributes.add("nounwind")
        for param, param_name in zip(self.function.args, params, strict=True):
            param.name = param_name
        self.params = [Register(self, param) for param in self.function.args]
        self._stack = llvm.IRBuilder(self.function.append_basic_block("entry"))
        self.llvm = llvm.IRBuilder(self.function.append_basic_block("start"))
        self._stack.position_before(self._stack.branch(self.llvm.block))

    def constant(self, number: Any, dtype: DType = i64, width: int = 1) -> Register:
        array = np.array(number, dtype)
        item = (array.view(dtypes.i16) if dtype in dtypes.HALF else array).item()
        if isinstance(item, float):  # By its bits, which keeps a NaN's.
            bits = dtypes.signed_like(dtype)
            return self.constant(array.view(bits), bits, width).bitcast(dtype)
        return Register(self, type_of(dtype)(int(item)), dtype).spread(width)

    def alike(self, *operands: Operand) -> list[Register]:
        """Registers of one width. Python's numbers take the others' type."""
        given = [x for x in operands if isinstance(x, Register)] or [self.constant(0)]
        dtype, width = given[0].dtype, max(x.width for x in given)
        assert all(x.dtype == dtype for x in given), [x.dtype for x in given]
        registers = (x if isinstance(x, Register) else self.constant(x, dtype) for x in operands)
        return [x.spread(width) for x in registers]

    def vector(self, lanes: Sequence[Register]) -> Register:
        if len(lanes) == 1:
            return lanes[0]
        value = type_of(lanes[0].dtype, len(lanes))(llvm.Undefined)
        for position, lane in enumerate(lanes):
            value = self.llvm.insert_element(value, lane.value, type_of(i32)(position))
        return Register(self, value, lanes[0].dtype, len(lanes))

    def iota(self, width: int) -> Register:
        lanes = list(range(width)) if width > 1 else 0
        return Register(self, type_of(i64, width)(lanes), i64, width)

    def variable(self, initial: Operand) -> Variable:
        return Variable(self.alike(initial)[0])

    # Memory

    def reserve(self, type: Any) -> Any:
        return self._stack.alloca(type)

    def on_stack(self, words: int) -> Register:
        return self.address_of(self.reserve(llvm.ArrayType(type_of(i64), words)))

    def array_on_stack(self, size: int, dtype: DType) -> Any:
        array = self.reserve(llvm.ArrayType(type_of(dtypes.u8 if dtype == bool_ else dtype), size))
        return self._stack.bitcast(array, POINTER)

    def address_of(self, pointer: Any) -> Register:
        return Register(self, self.llvm.ptrtoint(pointer, type_of(i64)))

    def table(self, name: str, content: bytes) -> Register:
        return self.address_of(self.constant_bytes(name, content))

    def constant_bytes(self, name: str, content: bytes) -> Any:
        module = self.function.module
        if name not in module.globals:
            type = llvm.ArrayType(llvm.IntType(8), len(content))
            table = llvm.GlobalVariable(module, type, name)
            table.initializer, table.linkage = type(bytearray(content)), "internal"
            table.global_constant = True
        return self._stack.bitcast(module.globals[name], POINTER)

    def pointer(self, address: Register) -> Any:
        return self.llvm.inttoptr(address.value, POINTER)

    def load(self, address: Register, dtype: DType = i64, width: int = 1) -> Register:
        return self.load_from(self.pointer(address), dtype, width)

    def load_from(self, pointer: Any, dtype: DType, width: int) -> Register:
        """No alignment is assumed, here or in a store."""
        if dtype == bool_:
            return self.load_from(pointer, dtypes.u8, width).cast(bool_)
        value = self.llvm.load(pointer, typ=type_of(dtype, width), align=1)
        return Register(self, value, dtype, width)

    def store(self, address: Register, item: Operand) -> None:
        self.store_to(self.pointer(address), item)

    def store_to(self, pointer: Any, item: Operand) -> None:
        (x,) = self.alike(item)
        x = x.cast(dtypes.u8) if x.dtype == bool_ else x
        self.llvm.store(x.value, pointer, align=1)

    def prefetch(self, address: Register) -> None:
        """It cannot fault, wherever the address points."""
        read, keep_near, data = map(type_of(i32), (0, 3, 1))
        self.call("llvm.prefetch.p0", llvm.VoidType(), self.pointer(address), read, keep_near, data)

    def fetch_and_add(self, address: Register, amount: int) -> Register:
        counter = self.llvm.inttoptr(address.value, llvm.PointerType(type_of(i64)))
        return address.like(self.llvm.atomic_rmw("add", counter, type_of(i64)(amount), "acq_rel"))

    # Calls

    def call(self, name: str, result: Any, *values: Any) -> Any:
        module = self.function.module
        signature = llvm.FunctionType(result, [x.type for x in values])
        callee = module.globals.get(name) or llvm.Function(module, signature, name)
        return self.llvm.call(callee, values)

    def invoke(self, callee: str | Register, *args: Operand, returns: bool = False) -> Register:
        """Calls a function of i64s, by its name or its address."""
        result = type_of(i64) if returns else llvm.VoidType()
        values = [x.value for x in self.alike(*args)]
        if isinstance(callee, str):
            return Register(self, self.call(callee, result, *values))
        signature = llvm.PointerType(llvm.FunctionType(result, [x.type for x in values]))
        return Register(self, self.llvm.call(self.llvm.inttoptr(callee.value, signature), values))

    def leave(self, result: Operand | None = None) -> None:
        if result is None:
            self.llvm.ret_void()
        else:
            self.llvm.ret(self.alike(result)[0].value)

    # Control flow

    def when(self, condition: Register) -> Any:
        return self.llvm.if_then(condition.value)

    def usually(self, condition: Register) -> Any:
        return self.when(condition.intrinsic("expect", True))

    def rarely(self, condition: Register) -> Any:
        return self.when(condition.intrinsic("expect", False))

    def either(self, condition: Register) -> Any:
        """Gives two more context managers, one for each branch."""
        return self.llvm.if_else(condition.value)

    @contextmanager
    def while_(self, condition: Callable[[], Register]) -> Iterator[None]:
        test, body, after = map(self.function.append_basic_block, ("test", "body", "after"))
        self.llvm.branch(test)
        self.llvm.position_at_end(test)
        self.llvm.cbranch(condition().value, body, after)
        self.llvm.position_at_end(body)
        yield
        self.llvm.branch(test)
        self.llvm.position_at_end(after)

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Register]:
        counter = self.variable(start)
        with self.while_(lambda: counter.get() < stop):
            yield (i := counter.get())
            counter.set(i + step)

    def sweep(self, start: Operand, stop: Register, width: int) -> Iterator[tuple[Register, int]]:
        """Gives (position, width) in a loop over whole vectors, and again in one over the rest."""
        rest = stop - (stop - start) % width
        with self.loop(start, rest, width) as i:
            yield i, width
        with self.loop(rest, stop) as i:
            yield i, 1

    def first_where(
        self, start: Operand, stop: Operand, holds: Callable[[Register], Register]
    ) -> Register:
        """A binary search. It gives `stop` if the condition never holds."""
        low, high = self.variable(start), self.variable(stop)
        with self.while_(lambda: low.get() < high.get()):
            middle = (low.get() + high.get()) >> 1
            found = holds(middle)
            low.set(found.select(low.get(), middle + 1))
            high.set(found.select(middle, high.get()))
        return low.get()


class Span:
    """Elements of one type, in a row."""

    def __init__(self, address: Register, dtype: DType = i64) -> None:
        self.address, self.dtype = address, dtype

    def __add__(self, count: Operand) -> Span:
        offset = self.address.code.alike(count)[0] * self.dtype.itemsize
        return Span(self.address + offset, self.dtype)

    def __getitem__(self, position: Operand) -> Register:
        return self.vector(position, 1)

    def vector(self, position: Operand, width: int) -> Register:
        return self.address.code.load((self + position).address, self.dtype, width)

    def __setitem__(self, position: Operand, item: Operand) -> None:
        """A vector fills as many places as it has lanes."""
        code = self.address.code
        item = item if isinstance(item, Register) else code.constant(item, self.dtype)
        assert item.dtype == self.dtype
        code.store((self + position).address, item)
