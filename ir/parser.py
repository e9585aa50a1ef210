"""Reads IR text. It checks the syntax and the names; `check-shapes` checks the types."""

import base64
import difflib
import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from edgewise.ir import dims, dtypes, literals
from edgewise.ir.constraints import Constraint
from edgewise.ir.core import OPS, Function, Op, Value
from edgewise.ir.dims import Dim, Shape
from edgewise.ir.errors import ERROR_KINDS, ShapeError
from edgewise.ir.lexer import Token, Tokens
from edgewise.ir.location import Location
from edgewise.ir.ops import call
from edgewise.ir.printer import FORMAT_VERSION, IMPLIED_ATTRIBUTES
from edgewise.ir.record import OpDef
from edgewise.ir.types import MAX_RANK, TensorType

MAX_NESTING = 64


def parse_function(
    text: str,
    file: str = "<ir>",
    first_line: int = 1,
    blobs: Mapping[str, bytes] | None = None,
) -> Function:
    """The function in a `.ewir` text. A constant written `@name` is looked up in `blobs`."""
    return _Parser(Tokens(text, file, first_line), blobs or {}).program()


class _Parser:
    def __init__(self, tokens: Tokens, blobs: Mapping[str, bytes]) -> None:
        self._tokens = tokens
        self._blobs = blobs
        # Any number of constants may name one blob, and must not each get a copy.
        self._elements = functools.cache(literals.read_elements)
        self._values: dict[str, Value] = {}
        self._mentions: dict[str, Token] = {}
        self._depth = 0
        self._implied: Location | None = None
        """The `loc` of the enclosing call, which holds for the ops that have none."""

    def program(self) -> Function:
        tokens = self._tokens
        if tokens.accept("ewir"):
            token, version = tokens.next, tokens.integer()
            if version != FORMAT_VERSION:
                raise tokens.error(
                    token,
                    f"this is IR format {version}, and edgewise reads format {FORMAT_VERSION}",
                    "upgrade edgewise",
                )
        tokens.expect("func")
        name = tokens.expect_kind("symbol", "a name such as @main").text[1:]
        params = tokens.enclosed("()", self._param)
        tokens.expect("->")
        signature = tokens.next
        declared = tokens.enclosed("()", self._type) if signature.text == "(" else [self._type()]
        tokens.expect("{")
        constraints = []
        while tokens.next.text == "require":
            constraints.append(self._constraint())
        function = Function(name, tuple(params), *self._body(), tuple(constraints))
        tokens.expect_kind("end", "the end of the text")
        if declared != function.result_types:
            returned = ", ".join(map(str, function.result_types))
            raise tokens.error(signature, f"@{name} returns ({returned})", "declare those types")
        given = {dims.name_of(dim) for param in params for dim in param.shape}
        for size, token in self._mentions.items():
            if size not in given:
                hint = "each name must be, on its own, a dimension of some parameter"
                raise tokens.error(token, f"no argument gives the size {size}", hint)
        return function

    def _body(self) -> tuple[tuple[Op, ...], tuple[Value, ...]]:
        ops = []
        while not self._tokens.accept("return"):
            ops.append(self._op())
        results = self._uses()
        self._tokens.expect("}")
        return tuple(ops), tuple(results)

    def _op(self) -> Op:
        tokens, start, names = self._tokens, self._tokens.next, []
        if start.kind == "value":
            names = tokens.separated(lambda: tokens.expect_kind("value", "a %name"))
            tokens.expect("=")
        word = tokens.expect_kind("word", "an op or 'return'")
        kind = self._lookup(OPS, word, "op")
        operands = self._uses()
        if len(operands) < kind.arity or (len(operands) > kind.arity and not kind.variadic):
            wanted = f"{'at least ' * kind.variadic}{kind.arity} operand{'s' * (kind.arity != 1)}"
            message = f"{kind.name} takes {wanted}, but has {len(operands)}"
            raise tokens.error(word, message, kind.doc.partition("\n")[0])
        written = (
            tokens.enclosed("{}", lambda: self._attribute(kind)) if tokens.next.text == "{" else []
        )
        if len(dict(written)) < len(written):
            raise tokens.error(word, f"{kind.name} has an attribute twice", "write each once")
        attrs = kind.defaults | dict(written)
        types = tokens.separated(self._type) if tokens.accept(":") else []
        if len(types) != len(names):
            message = f"{kind.name} names {len(names)} results, but gives {len(types)} types"
            raise tokens.error(word, message, "write a type for each result after ':'")
        location, outer = self._location(start), self._implied
        if kind is call and not location.column:
            self._implied = location
        for name in kind.region_names:
            if name not in kind.defaults or tokens.next.text == name:
                attrs[name] = self._region(name)
        self._implied = outer
        self._complete(word, kind, attrs, types)
        op = Op(kind, operands, attrs, types, location, self)
        for name_token, result in zip(names, op.results, strict=True):
            self._define(name_token, result)
        return op

    def _complete(
        self, at: Token, kind: OpDef, attrs: dict[str, Any], types: list[TensorType]
    ) -> None:
        """Adds the attributes that need the result's type, and sees that none is missing."""
        for name, expected in kind.attribute_types.items():
            if name in IMPLIED_ATTRIBUTES and types:
                attrs[name] = getattr(types[-1], name)
            elif name not in attrs:
                hint = kind.doc.partition("\n")[0]
                raise self._tokens.error(at, f"{kind.name} needs the attribute {name}", hint)
            elif expected is np.ndarray and types:
                attrs[name] = self._array(at, attrs[name], types[-1])

    def _array(self, at: Token, spelled: Any, type: TensorType) -> np.ndarray:
        try:
            if isinstance(spelled, Token):
                spelled = base64.b64decode(spelled.text[1:-1], validate=True)
            if isinstance(spelled, bytes):
                return literals.shaped(self._elements(spelled, type.dtype), type)
            return literals.read_numbers(spelled, type.dtype)
        except ValueError:
            hint = "give one number of that type, nested lists of them, or their bytes in base64"
            raise self._tokens.error(at, f"this is not a constant of type {type}", hint) from None

    def _attribute(self, kind: OpDef) -> tuple[str, Any]:
        tokens = self._tokens
        word = tokens.expect_kind("word", "an attribute")
        unwritten = (*IMPLIED_ATTRIBUTES, *kind.region_names)
        written = {name: t for name, t in kind.attribute_types.items() if name not in unwritten}
        expected = self._lookup(written, word, f"attribute of {kind.name}")
        tokens.expect("=")
        readers: dict[Any, Any] = {
            bool: self._boolean,
            int: tokens.integer,
            str: tokens.string,
            Dim: self._dim,
            tuple[int, ...]: lambda: tuple(tokens.enclosed("[]", tokens.integer)),
            Shape: lambda: tuple(tokens.enclosed("[]", self._dim)),
            np.ndarray: self._literal,
        }
        return word.text, readers[expected]()

    def _boolean(self) -> bool:
        if self._tokens.next.text not in ("true", "false"):
            raise self._tokens.unexpected("true or false")
        return self._tokens.take().text == "true"

    def _literal(self) -> Any:
        if self._tokens.next.kind == "string":
            return self._tokens.take()
        if self._tokens.next.kind == "symbol":
            token = self._tokens.take()
            return self._lookup(self._blobs, token._replace(text=token.text[1:]), "stored constant")
        return self._numbers()

    def _numbers(self) -> Any:
        tokens = self._tokens
        if tokens.next.text == "[":
            with self._nested():
                return tokens.enclosed("[]", self._numbers)
        sign = "-" * tokens.accept("-")
        if tokens.next.kind not in ("number", "word"):
            raise tokens.unexpected("a number")
        return sign + tokens.take().text

    def _region(self, name: str) -> Function:
        self._tokens.expect(name)
        outer, self._values = self._values, {}
        with self._nested():
            params = self._tokens.enclosed("()", self._param)
            self._tokens.expect("{")
            region = Function("", tuple(params), *self._body())
        self._values = outer
        return region

    def _constraint(self) -> Constraint:
        tokens = self._tokens
        start, left = tokens.take(), self._dim()
        if tokens.next.text not in ("==", ">="):
            raise tokens.unexpected("'==' or '>='")
        relation, right = tokens.take().text, self._dim()
        tokens.expect("else")
        error = self._lookup(ERROR_KINDS, tokens.take(), "error").__name__
        tokens.expect("(")
        message = tokens.string()
        hint = tokens.string() if tokens.accept(",") else ""
        sizes = tuple(tokens.separated(self._dim)) if tokens.accept(",") else ()
        tokens.expect(")")
        return Constraint(left, relation, right, error, message, sizes, hint, self._location(start))

    def _location(self, otherwise: Token) -> Location:
        tokens = self._tokens
        if not tokens.accept("loc"):
            return self._implied or tokens.location(otherwise)
        tokens.expect("(")
        file = tokens.string()
        tokens.expect(":")
        token, line = tokens.next, tokens.integer()
        if not 0 <= line < 2**31:
            raise tokens.error(token, f"no file has a line {line}", "count lines from 1")
        tokens.expect(")")
        return Location(file, line)

    def _param(self) -> Value:
        token = self._tokens.expect_kind("value", "a parameter such as %x")
        self._tokens.expect(":")
        return self._define(token, Value(self._type(), self, name=token.text[1:]))

    def _define(self, token: Token, value: Value) -> Value:
        if self._values.setdefault(token.text, value) is not value:
            raise self._tokens.error(token, f"{token.text} is defined twice", "use a new name")
        return value

    def _uses(self) -> list[Value]:
        def use() -> Value:
            token = self._tokens.expect_kind("value", "a %name")
            if token.text not in self._values:
                hint = "define it above; a region sees only its own parameters and results"
                raise self._tokens.error(token, f"{token.text} is not defined", hint)
            return self._values[token.text]

        return self._tokens.separated(use) if self._tokens.next.kind == "value" else []

    def _type(self) -> TensorType:
        word = self._tokens.expect_kind("word", "a type such as f32[2,3]")
        dtype = self._lookup(dtypes.BY_NAME, word._replace(text=word.text.lower()), "element type")
        shape = tuple(self._tokens.enclosed("[]", self._dim))
        if len(shape) > MAX_RANK or any(isinstance(dim, int) and dim < 0 for dim in shape):
            hint = f"a type has at most {MAX_RANK} sizes, and none is negative"
            raise self._tokens.error(word, "no array has this shape", hint)
        return TensorType(shape, dtype)

    def _dim(self) -> Dim:
        try:
            total = self._term()
            while self._tokens.next.text in ("+", "-"):
                sign = 1 if self._tokens.take().text == "+" else -1
                total = dims.checked(total + sign * self._term())
        except ShapeError as error:
            raise self._tokens.error(self._tokens.next, error.message, error.hint) from None
        return total

    def _term(self) -> Dim:
        total, divided = self._factor(), False
        while self._tokens.next.text == "*" or (self._tokens.next.text == "//" and not divided):
            if self._tokens.take().text == "*":
                total = dims.checked(total * self._factor())
            else:
                total, divided = dims.checked(dims.floor_divide(total, self._factor())), True
        return total

    def _factor(self) -> Dim:
        tokens = self._tokens
        with self._nested():
            if tokens.accept("-"):
                return -self._factor()
            if tokens.accept("("):
                inner = self._dim()
                tokens.expect(")")
                return inner
            if tokens.next.kind == "number":
                return tokens.integer()
            word = tokens.expect_kind("word", "a size")
            if word.text not in ("min", "max") or not tokens.accept("("):
                self._mentions.setdefault(word.text, word)
                return dims.named(word.text)
            left = self._dim()
            tokens.expect(",")
            right = self._dim()
            tokens.expect(")")
            return (dims.minimum if word.text == "min" else dims.maximum)(left, right)

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            message = f"this is nested over {MAX_NESTING} deep"
            raise self._tokens.error(self._tokens.next, message, "flatten it")
        yield
        self._depth -= 1

    def _lookup(self, known: Mapping[str, Any], word: Token, described: str) -> Any:
        if word.text in known:
            return known[word.text]
        close = difflib.get_close_matches(word.text[:40], known, n=1)
        hint = (
            f"did you mean {close[0]}?" if close else f"known: {', '.join(sorted(known)) or 'none'}"
        )
        raise self._tokens.error(word, f"unknown {described} '{word.text[:40]}'", hint)
