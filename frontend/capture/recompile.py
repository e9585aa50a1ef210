"""Compiles a function again, from its source, with the hooks that `rewriting` puts in.

The whole file is compiled, so scopes, private names and line numbers come out as they were. It is
compiled without the hooks too, and only code that this reproduces exactly is replaced: a file that
was edited after its import can never be run by mistake.
"""

from __future__ import annotations
import __future__

import ast
import functools
import itertools
import linecache
import sys
import threading
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from edgewise.frontend.capture.rewriting.nodes import PLACEHOLDER
from edgewise.frontend.capture.rewriting.statements import WithFlow

_FUTURE = __future__.annotations.compiler_flag


_with_hooks: weakref.WeakValueDictionary[int, CodeType] = weakref.WeakValueDictionary()


def has_hooks(code: CodeType) -> bool:
    return id(code) in _with_hooks


def with_hooks(fn: FunctionType, hooks: object) -> FunctionType:
    """A twin of `fn`, with the same globals and closure. Without source, it has no hooks."""
    code = fn.__code__
    hooked = code if has_hooks(code) else _hooked(code, code.co_filename, hooks)
    twin = FunctionType(hooked, fn.__globals__, fn.__name__, fn.__defaults__, fn.__closure__)
    twin.__kwdefaults__ = fn.__kwdefaults__
    return twin


@functools.lru_cache(maxsize=4096)
def _hooked(code: CodeType, filename: str, hooks: object) -> CodeType:
    for source, by_statement in itertools.product(_sources(filename), (False, True)):
        twins = _twins(source, filename, code.co_flags & _FUTURE, by_statement, hooks)
        if code in twins:
            return twins[code]
    return code


def _sources(filename: str) -> list[str]:
    """Texts that the code may have come from."""
    linecache.checkcache(filename)
    found = ["".join(linecache.getlines(filename))]
    if filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        found.append(sys.orig_argv[sys.orig_argv.index("-c") + 1])
    return [text for text in found if text]


_parsing = threading.RLock()
"""Python 3.11 counts the depth of a parse for all threads at once, and fails if two overlap."""


@functools.lru_cache(maxsize=256)
def _twins(
    source: str, filename: str, flags: int, by_statement: bool, hooks: object
) -> dict[CodeType, CodeType]:
    """Each function's code with hooks, by its code without. Notebooks compile `by_statement`."""

    def compiled(statements: list[ast.stmt]) -> Iterator[CodeType]:
        for body in ([s] for s in statements) if by_statement else [statements]:
            module = ast.fix_missing_locations(ast.Module(body, []))
            options = flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            yield compile(module, filename, "exec", options, dont_inherit=True)

    try:
        with _parsing:
            tree = ast.parse(source, filename)
        plain = list(compiled(tree.body))
        hooked = [_bound(code, hooks) for code in compiled(WithFlow().visit(tree).body)]
    except (SyntaxError, ValueError, RecursionError):
        return {}
    return {a: b for pair in zip(plain, hooked, strict=True) for a, b in _pairs(*pair)}


def _bound(code: CodeType, hooks: object) -> CodeType:
    """The hooks are a constant of the code, so that no name in the user's module is taken."""

    def bound(item: Any) -> Any:
        if isinstance(item, CodeType):
            return _bound(item, hooks)
        return hooks if type(item) is str and item == PLACEHOLDER else item

    code = code.replace(co_consts=tuple(map(bound, code.co_consts)))
    _with_hooks[id(code)] = code
    return code


def _pairs(plain: CodeType, hooked: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    yield plain, hooked
    inner = [[x for x in code.co_consts if isinstance(x, CodeType)] for code in (plain, hooked)]
    outlines = [[(x.co_qualname, x.co_firstlineno, x.co_freevars) for x in xs] for xs in inner]
    if outlines[0] == outlines[1]:
        for pair in zip(*inner, strict=True):
            yield from _pairs(*pair)
