"""Which of a function's variables a statement may set, and which are still needed after it."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

Names = frozenset[str]

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_PASSING = {"errstate", "printoptions", "catch_warnings", "nullcontext", "open"}
_CONSUMING = {"sum", "min", "max", "any", "all", "list", "tuple", "set", "dict", "sorted", "fsum"}


class Site(NamedTuple):
    """A branch or a loop. The code holds it as a plain tuple."""

    line: int
    mentioned: Names
    assigned: tuple[str, ...] = ()
    live: Names = frozenset()
    """After it."""
    at_continue: Names = frozenset()
    at_break: Names = frozenset()
    at_return: Names = frozenset()
    at_body: Names = frozenset()
    """Where an iteration starts."""
    last_lines: tuple[tuple[tuple[str, int], ...], ...] = ((), ())
    """For messages: where each side last sets a variable, or returns."""


def within(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All that is part of these nodes, without the insides of functions and classes."""
    pending = list(nodes)
    for node in pending:
        yield node
        if not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def name_called(call: ast.Call) -> str:
    return getattr(call.func, "id", getattr(call.func, "attr", ""))


def may_swallow(node: ast.With) -> bool:
    """Whether it may end an exception. Those that numerical code is usually in do not."""
    managers = (x.context_expr for x in node.items)
    return not all(isinstance(x, ast.Call) and name_called(x) in _PASSING for x in managers)


def mentioned(*nodes: ast.AST) -> Names:
    return frozenset(x.id for node in nodes for x in ast.walk(node) if isinstance(x, ast.Name))


def _read(*nodes: ast.AST | None) -> Names:
    parts = [x for node in nodes if node is not None for x in ast.walk(node)]
    updated = {x.target for x in parts if isinstance(x, ast.AugAssign)}
    names = (x for x in parts if isinstance(x, ast.Name))
    return frozenset(x.id for x in names if not isinstance(x.ctx, ast.Store) or x in updated)


def assigned(nodes: Iterable[ast.AST]) -> set[str]:
    parts, found = list(within(nodes)), set()
    own = set(within(x.target for x in parts if isinstance(x, ast.comprehension)))
    for x in parts:
        if isinstance(x, ast.Name) and not isinstance(x.ctx, ast.Load) and x not in own:
            found.add(x.id)
        elif isinstance(x, ast.alias):
            found.add(x.asname or x.name.partition(".")[0])
        elif name := getattr(x, "rest" if isinstance(x, ast.MatchMapping) else "name", None):
            found.add(name)  # Of a function, a class, a handler or a pattern.
    return found


def last_lines(*sides: Sequence[ast.stmt]) -> tuple[tuple[tuple[str, int], ...], ...]:
    def lines(side: Sequence[ast.stmt]) -> Iterator[tuple[str, int]]:
        for x in within(side):
            if isinstance(x, ast.Return):
                yield ".result", x.lineno
            elif isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store):
                yield x.id, x.lineno

    return tuple(tuple(dict(sorted(lines(side))).items()) for side in sides)


def _replaced(*targets: ast.expr) -> set[str]:
    """The names that an assignment is sure to set."""
    found = {x.id for x in targets if isinstance(x, ast.Name)}
    return found.union(
        *(_replaced(*x.elts) for x in targets if isinstance(x, ast.Tuple | ast.List))
    )


def _captured(parts: Sequence[ast.AST]) -> Names:
    """What inner functions and generators may read at any time."""
    calls = (x for x in parts if isinstance(x, ast.Call) and name_called(x) in _CONSUMING)
    consumed = {x for call in calls for x in call.args}
    found: set[str] = set()
    for x in parts:
        if isinstance(x, ast.GeneratorExp) and x not in consumed:
            found |= _read(x)
        elif isinstance(x, ast.FunctionDef | ast.Lambda):
            body = x.body if isinstance(x.body, list) else [x.body]
            own = {a.arg for a in ast.walk(x.args) if isinstance(a, ast.arg)} | assigned(body)
            found |= _read(*body) - own
        elif isinstance(x, _SCOPES):
            found |= _read(x)
    return frozenset(found)


def _declared(nodes: Iterable[ast.AST], kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for x in nodes if isinstance(x, kind) for name in x.names}


class _Jumps(NamedTuple):
    """What is live where each way out of a statement leads."""

    at_continue: Names
    at_break: Names
    at_raise: Names


class Liveness:
    def __init__(self, function: ast.FunctionDef) -> None:
        parts = list(within(function.body))
        parameters = {x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg)}
        self.nonlocals = _declared(parts, ast.Nonlocal)
        self.variables = (parameters | assigned(function.body)) - _declared(parts, ast.Global)
        self._shared = _declared(ast.walk(function), ast.Nonlocal) & self.variables
        self._always = _captured(parts) | self._shared
        self._after: dict[ast.stmt, tuple[Names, _Jumps]] = {}
        self._loops: dict[ast.stmt, tuple[Names, _Jumps, Names]] = {}
        self._block(function.body, self._always, _Jumps(*[self._always] * 3))

    def _site(self, line: int, nodes: Sequence[ast.AST], live: Names, jumps: _Jumps) -> Site:
        changed = frozenset(assigned(nodes) & self.variables | self._shared)
        names = tuple(sorted(changed))
        targets = jumps.at_continue & changed, jumps.at_break & changed, self._always & changed
        return Site(line, mentioned(*nodes), names, live & changed, *targets)

    def site(self, statements: Sequence[ast.stmt]) -> Site:
        """For a branch that holds these statements."""
        return self._site(statements[0].lineno, statements, *self._after[statements[-1]])

    def of_loop(self, loop: ast.For | ast.While) -> Site:
        at_body, jumps, at_end = self._loops[loop]
        nodes = [loop.target if isinstance(loop, ast.For) else loop.test, *loop.body]
        site = self._site(loop.lineno, nodes, at_end, jumps)
        return site._replace(at_body=at_body & set(site.assigned))

    def _block(self, body: Sequence[ast.stmt], live: Names, jumps: _Jumps) -> Names:
        for node in reversed(body):
            self._after[node] = live | jumps.at_raise, jumps
            live = self._before(node, live, jumps) | jumps.at_raise
        return live

    def _before(self, node: ast.stmt, live: Names, jumps: _Jumps) -> Names:
        match node:
            case ast.If(test, body, orelse):
                sides = (self._block(side, live, jumps) for side in (body, orelse))
                return _read(test).union(*sides)
            case ast.For() | ast.While():
                return self._loop(node, live, jumps)
            case ast.With(items, body):
                if may_swallow(node):
                    jumps = jumps._replace(at_raise=jumps.at_raise | live)
                return _read(*items) | self._block(body, live, jumps)
            case ast.Try() | ast.TryStar() | ast.Match():
                everything = _read(node).union(live, *jumps)
                for block in blocks_of(node):
                    self._block(block, everything, jumps._replace(at_raise=everything))
                return everything
            case ast.Continue():
                return jumps.at_continue
            case ast.Break():
                return jumps.at_break
            case ast.Return() | ast.Raise():
                return _read(node)
            case ast.Assign(targets):
                return live - _replaced(*targets) | _read(node)
            case ast.FunctionDef(name):
                return live - {name} | self._always | _read(node) - {name}
            case ast.AnnAssign(target, value=ast.expr()):
                return live - _replaced(target) | _read(node)
        return live | _read(node)

    def _loop(self, node: ast.For | ast.While, live: Names, outer: _Jumps) -> Names:
        at_end = self._block(node.orelse, live, outer)
        is_for = isinstance(node, ast.For)
        header = node.target if isinstance(node, ast.For) else node.test
        if isinstance(header, ast.Constant) and header.value:
            at_end = outer.at_raise
        head = at_end | _read(header)
        while True:
            jumps = _Jumps(head, live, outer.at_raise)
            at_body = self._block(node.body, head, jumps)
            at_body = at_body - _replaced(header) | _read(header) if is_for else at_body
            if at_body <= head:
                self._loops[node] = at_body, jumps, at_end
                return head | _read(getattr(node, "iter", None))
            head |= at_body


def blocks_of(node: ast.stmt) -> list[list[ast.stmt]]:
    """The lists of statements in a statement, unless they are another scope's."""
    if isinstance(node, _SCOPES):
        return []
    parts = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    return [
        getattr(x, name)
        for x in parts
        for name in ("body", "orelse", "finalbody")
        if hasattr(x, name)
    ]
