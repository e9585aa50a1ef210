"""Rewrites branches and loops so that hooks decide which statements run, and how often.

A function gets one more variable, its `Activation`. A jump stays Python's own unless it would leave
a traced branch. Then it only sets a flag, and the statements after it are a branch on that flag.
"""

import ast
import itertools
from collections.abc import Sequence
from typing import Any

from edgewise.frontend.capture.rewriting.expressions import SUSPENDING, WithChoices
from edgewise.frontend.capture.rewriting.liveness import (
    Liveness,
    Site,
    blocks_of,
    last_lines,
    may_swallow,
    mentioned,
    within,
)
from edgewise.frontend.capture.rewriting.nodes import (
    FRAME,
    attribute,
    constant,
    filled,
    hook,
    method,
    placed,
)
from edgewise.frontend.capture.rewriting.values import depth_of

_BRANCH = ast.parse("""
THIS = OPENED
if THIS.takes_first:
    with THIS:
        FIRST
    RESTORE
if THIS.takes_second:
    with THIS:
        SECOND
    RESTORE
""")
_LOOP = ast.parse("""
with FRAME.open_loop(SITE, *STEPS) as THIS:
    for ITEM in THIS:
        RESTORE
        BODY
RESTORE
""")
_RESTORE = ast.parse("""
if FRAME.to_restore:
    [*NAMES] = FRAME.restored(SITE)
    UNBIND
""")
_UNBIND = ast.parse("if NAME is FRAME.UNBOUND: del NAME")
_JUMP = ast.parse("if FRAME.jumps_by(KIND, IN_TRY, *VALUE): JUMP")

_MOST_BLOCKS = 19
"""CPython refuses to nest them deeper."""
_INTROSPECTION = {"locals", "vars", "dir", "eval", "exec"}


def _jumps(node: ast.stmt) -> set[type]:
    """The kinds of jump that may leave a statement."""
    if isinstance(node, ast.Break | ast.Continue | ast.Return):
        return {type(node)}
    found = [set[type]().union(*map(_jumps, block)) for block in blocks_of(node)]
    if isinstance(node, ast.For | ast.While):
        found[0] &= {ast.Return}
    return set[type]().union(*found)


def _blocks(body: Sequence[ast.stmt]) -> int:
    """How deep the rewritten statements may nest their blocks."""

    def own(x: ast.stmt) -> int:
        if isinstance(x, ast.For | ast.While):
            return 2 + any(map(_jumps, x.body))
        if isinstance(x, ast.With):
            return len(x.items) + 1
        return 1 if isinstance(x, ast.If | ast.Match) else 3

    deepest, is_guarded = 1, False
    for x in body:
        inner = (own(x) + _blocks(block) for block in blocks_of(x))
        deepest, is_guarded = (
            max(deepest, is_guarded + max(inner, default=1)),
            is_guarded or bool(_jumps(x)),
        )
    return deepest


def _can_convert(function: ast.FunctionDef) -> bool:
    parts, names = list(within(function.body)), mentioned(function)
    return (
        any(isinstance(x, ast.If | ast.For | ast.While | ast.Assert) for x in parts)
        and not any(isinstance(x, SUSPENDING) for x in parts)
        and _INTROSPECTION.isdisjoint(x.func.id for x in parts if _calls_name(x))  # type: ignore[attr-defined]
        and not any(
            x.startswith("__") and not x.endswith("__") for x in names
        )  # Classes rename those.
    )


def _calls_name(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name)


class WithFlow(WithChoices):
    _liveness: Liveness | None = None
    """Of the function whose statements are being converted."""
    _in_try, _has_room = False, True
    _numbers = itertools.count()

    def _scope(self, node: Any) -> Any:
        outer = self._liveness, self._in_try, self._has_room
        self._liveness, self._in_try = None, False
        self._has_room = _blocks(node.body) <= _MOST_BLOCKS
        if self._has_room and isinstance(node, ast.FunctionDef) and _can_convert(node):
            body, node.body = node.body, []
            self.generic_visit(node)
            node.body = body
            self._function(node)
        else:
            self.generic_visit(node)
        self._liveness, self._in_try, self._has_room = outer
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = _scope

    def _function(self, node: ast.FunctionDef) -> None:
        line, last = node.body[0].lineno, node.end_lineno or node.lineno
        if not isinstance(node.body[-1], ast.Return):
            node.body.append(placed(ast.Return(None), last))
        self._liveness = Liveness(node)
        head: list[Any] = node.body[: ast.get_docstring(node) is not None]
        body = self._block(node.body[len(head) :])
        if self._liveness.nonlocals:  # They must be declared before they are restored.
            head.append(ast.Nonlocal(sorted(self._liveness.nonlocals)))
        head.append(ast.Assign([ast.Name(FRAME, ast.Store())], hook("activation", at=node.body[0])))
        end = placed(ast.Return(attribute(FRAME, "returned_value")), last)
        node.body = [*(placed(x, line) for x in head), *body, end]

    def _block(self, body: Sequence[ast.stmt], is_guarded: bool = False) -> list[ast.stmt]:
        """What follows a statement that may jump runs only if it has not."""
        assert self._liveness is not None
        ends = [i + 1 for i, x in enumerate(body[:-1]) if _jumps(x)]
        converted: list[ast.stmt] = []
        for start, end in itertools.pairwise([0, *ends, len(body)] if body else []):
            site = self._liveness.site(body[start:end]) if start or is_guarded else None
            run = [y for x in body[start:end] for y in self._statement(x)]
            converted += self._guarded(site, run) if site else run
        return converted

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        found = self.visit(node)
        return found if isinstance(found, list) else [found]

    def _guarded(self, site: Site, body: list[ast.stmt]) -> list[ast.stmt]:
        return self._branch(site, method(FRAME, "open_guard", constant(site)), body, [])

    def _restore(self, site: Site) -> list[ast.stmt]:
        names = [ast.Name(x, ast.Store()) for x in site.assigned]
        unbind = [y for x in site.assigned for y in filled(_UNBIND, site.line, NAME=x)]
        holes = {"NAMES": names, "SITE": constant(site), "UNBIND": unbind}
        return filled(_RESTORE, site.line, **holes) if names else []

    def _branch(self, site: Site, opened: ast.expr, first: Any, second: Any) -> list[ast.stmt]:
        sides = {"FIRST": first or ast.Pass(), "SECOND": second or ast.Pass()}
        this, restore = f".branch{next(self._numbers)}", lambda: self._restore(site)
        return filled(_BRANCH, site.line, THIS=this, OPENED=opened, RESTORE=restore, **sides)

    def _if(self, site: Site, test: ast.expr, first: Any, second: Any) -> list[ast.stmt]:
        opened = method(FRAME, "open_branch", test, constant(site))
        return self._branch(site, opened, first, second)

    def visit_If(self, node: ast.If) -> Any:
        if self._liveness is None:
            return self.generic_visit(node)
        site = self._liveness.site([node])._replace(last_lines=last_lines(node.body, node.orelse))
        return self._if(site, self._test(node.test), *map(self._block, (node.body, node.orelse)))

    def visit_Assert(self, node: ast.Assert) -> Any:
        if self._liveness is None or not __debug__:
            return self.generic_visit(node)
        site, test = self._liveness.site([node]), hook("negated", self._test(node.test), at=node)
        node.test, node.msg = ast.Constant(False), node.msg and self.visit(node.msg)
        return self._if(site, test, node, [])

    def _rolled(self, node: ast.For | ast.While) -> Any:
        if self._liveness is None:
            return self._loop(node) if isinstance(node, ast.For) else self.generic_visit(node)
        site, this = self._liveness.of_loop(node), f".loop{next(self._numbers)}"
        whole, jumps = self._liveness.site([node]), set[type]().union(*map(_jumps, node.body))
        iteration = site._replace(live=site.at_continue)
        if isinstance(node, ast.For):
            steps, item = [self._steps(node.iter)], ast.Name(".item", ast.Load())
            if depth := depth_of(node.target):
                item = hook("iterated", item, depth, at=node.target)
            body = [ast.Assign([self.visit(node.target)], item), *self._block(node.body)]
            body = self._guarded(iteration, body) if jumps - {ast.Continue} else body
        else:
            steps, test = [], [ast.Expr(method(this, "take_test", self._test(node.test)))]
            tested = iteration._replace(live=site.at_continue | site.at_body)
            turns = self._guarded(tested, test) if jumps - {ast.Continue} else test  # type: ignore[arg-type]
            body = [ast.If(ast.Name(".item", ast.Load()), turns, self._block(node.body))]  # type: ignore[arg-type]
        holes = {"SITE": constant(site), "STEPS": steps, "BODY": body, "ITEM": ".item"}
        loop = filled(_LOOP, node.lineno, THIS=this, RESTORE=lambda: self._restore(site), **holes)
        if not node.orelse:
            return loop
        ending = self._if(whole, attribute(this, "has_broken"), [], self._block(node.orelse))
        return loop + (self._guarded(whole, ending) if ast.Return in jumps else ending)

    visit_For = visit_While = _rolled

    def _jump(self, node: Any) -> Any:
        self.generic_visit(node)
        if self._liveness is None:
            return node
        value = []
        if isinstance(node, ast.Return):
            value, node.value = (
                [node.value or ast.Constant(None)],
                attribute(FRAME, "returned_value"),
            )
            placed(node.value, node.lineno)
        kind = ast.Constant(f".{type(node).__name__.lower()}")
        holes = {"KIND": kind, "IN_TRY": ast.Constant(self._in_try), "VALUE": value}
        return filled(_JUMP, node.lineno, JUMP=node, **holes)

    visit_Break = visit_Continue = visit_Return = _jump

    def visit_Nonlocal(self, node: ast.Nonlocal) -> Any:
        return node if self._liveness is None else ast.copy_location(ast.Pass(), node)

    def statements(self, body: list[ast.stmt]) -> list[ast.stmt]:
        return super().statements(body) if self._liveness is None else self._block(body)

    def visit_With(self, node: ast.With) -> Any:
        items = (
            [ast.withitem(hook("trying", at=node))] if self._has_room and may_swallow(node) else []
        )
        node.items, node.body = [*map(self.visit, node.items), *items], self.statements(node.body)
        return node

    def visit_Try(self, node: ast.Try) -> Any:
        outer, self._in_try = self._in_try, self._in_try or bool(node.orelse or node.finalbody)
        super().visit_Try(node)
        self._in_try = outer
        if node.handlers and self._has_room:
            node.body = [ast.With([ast.withitem(hook("trying", at=node))], node.body)]
        return node

    visit_TryStar = visit_Try  # type: ignore[assignment]
