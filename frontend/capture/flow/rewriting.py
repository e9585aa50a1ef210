"""Rewrites branches and loops so that hooks decide which statements run, and how often.

A function gets one more variable, its `Activation`. A jump stays Python's own unless it would leave
a traced branch. Then it only sets a flag, and the statements after it are a branch on that flag.
"""

import ast
import itertools
from collections.abc import Sequence
from typing import Any

from edgewise.frontend.capture.flow.liveness import Liveness, Site, blocks_of, mentioned, within
from edgewise.frontend.capture.rewriting import COMPARISONS, WithHooks, depth_of, hook, then_called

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

_FRAME = ".frame"
_MOST_BLOCKS = 19
"""CPython refuses to nest them deeper."""
_INTROSPECTION = {"locals", "vars", "dir", "eval", "exec"}
_SUSPENDING = (ast.Yield, ast.YieldFrom, ast.Await)
_SEQUENCES = {"range", "enumerate", "zip", "reversed", "product", "ndindex", "count", "pairwise"}
_FOLDS = {"sum", "min", "max", "any", "all", "list"}


def _placed(node: Any, line: int) -> Any:
    """Gives a line to the nodes that have none."""
    if "lineno" in node._attributes and hasattr(node, "lineno"):
        return node
    if "lineno" in node._attributes:
        node.lineno, node.end_lineno, node.col_offset, node.end_col_offset = line, line, 0, 0
    for child in ast.iter_child_nodes(node):
        _placed(child, line)
    return node


def _filled(template: ast.Module, line: int, **holes: Any) -> list[ast.stmt]:
    """A hole takes a variable's name, a node, a list of nodes, or a function that makes those."""
    holes["FRAME"] = _FRAME

    def copied(node: Any) -> Any:
        if isinstance(node, list):
            parts = map(copied, node)
            return [y for x in parts for y in (x if isinstance(x, list) else [x])]
        if not isinstance(node, ast.AST):
            return node
        name: Any = node.value if isinstance(node, ast.Expr | ast.Starred) else node
        if not (isinstance(name, ast.Name) and name.id in holes):
            return type(node)(**{field: copied(x) for field, x in ast.iter_fields(node)})
        hole = holes[name.id]
        return (
            ast.Name(hole, name.ctx)
            if isinstance(hole, str)
            else hole()
            if callable(hole)
            else hole
        )

    return [_placed(x, line) for x in copied(template.body)]


def _method(variable: str, name: str, *args: Any) -> ast.expr:
    return ast.Call(_attribute(variable, name), list(args), [])


def _attribute(variable: str, name: str) -> ast.expr:
    return ast.Attribute(ast.Name(variable, ast.Load()), name, ast.Load())


def _constant(site: Site) -> ast.expr:
    return ast.Constant(tuple(site))  # type: ignore[arg-type]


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
        return 1 if isinstance(x, ast.If | ast.Match) else max(3, len(getattr(x, "items", ())))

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
        and not any(isinstance(x, _SUSPENDING) for x in parts)
        and _INTROSPECTION.isdisjoint(x.func.id for x in parts if _calls_name(x))  # type: ignore[attr-defined]
        and not any(
            x.startswith("__") and not x.endswith("__") for x in names
        )  # Classes rename those.
        and _blocks(function.body) <= _MOST_BLOCKS
    )


def _calls_name(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name)


def _stays_inside(*nodes: ast.AST) -> bool:
    """Whether an expression sets no variable, and runs to its end."""
    return not any(isinstance(x, (*_SUSPENDING, ast.NamedExpr)) for x in within(nodes))


class _Expressions(WithHooks):
    """A hook that has the expression's value gives it in a tuple, which `or` takes for true."""

    def _site(self, node: ast.expr) -> ast.expr:
        """It tells this expression from the others of its frame."""
        span = node.col_offset, node.end_lineno, node.end_col_offset
        return ast.Constant((tuple(Site(node.lineno, mentioned(node))), span))  # type: ignore[arg-type]

    def _first_of(self, options: list[Any], at: ast.expr) -> ast.expr:
        either = ast.Subscript(ast.BoolOp(ast.Or(), options), ast.Constant(0), ast.Load())
        return _placed(either, at.lineno)

    def _test(self, node: ast.expr) -> ast.expr:
        """For an expression of which only the truth counts."""
        if isinstance(node, ast.BoolOp) and _stays_inside(*node.values[1:]):
            return self._short_circuit(node, lambda x: hook("truth", self._test(x), at=x))
        return self.visit(node)

    def _short_circuit(self, node: ast.BoolOp, visit: Any) -> ast.expr:
        first, *others = node.values
        rest = others[0] if len(others) == 1 else ast.BoolOp(node.op, others)
        if len(others) > 1:
            ast.copy_location(rest, node).col_offset = others[0].col_offset
            rest.lineno = others[0].lineno
        site, is_and = self._site(node), isinstance(node.op, ast.And)
        opened = hook("short_circuit", visit(first), site, is_and, at=node)
        return self._first_of([opened, hook("otherwise", visit(rest), site, at=node)], node)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if _stays_inside(*node.values[1:]):
            return self._short_circuit(node, self.visit)
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if not _stays_inside(node.body, node.orelse):
            return self.generic_visit(node)
        site = self._site(node)
        return self._choice(
            self._test(node.test), self.visit(node.body), self.visit(node.orelse), site, node
        )

    def _choice(self, test: Any, first: Any, second: Any, site: ast.expr, at: Any) -> ast.expr:
        steps = [hook("chooses", test, site, at=at), hook("chosen", first, site, at=at)]
        other = hook("otherwise", second, site, at=at)
        return self._first_of([ast.BoolOp(ast.And(), steps), other], at)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return hook("negated", self._test(node.operand), at=node)
        return super().visit_UnaryOp(node)

    def visit_Compare(self, node: ast.Compare) -> Any:
        names = [COMPARISONS.get(type(op), "in") for op in node.ops]
        if len(names) == 1 or "in" in names or not _stays_inside(node):
            return super().visit_Compare(node)
        sites = [self._site(node), *map(self._site, node.comparators[1:])]
        left, *rights = map(self.visit, [node.left, *node.comparators])

        def chained(left: ast.expr, i: int) -> ast.expr:
            if i == len(names) - 1:
                return hook(
                    "computed", then_called(hook("operate", names[i], left, rights[i], at=node))
                )
            opened = hook("compares", names[i], left, rights[i], sites[i], at=node)
            rest = hook("otherwise", chained(hook("compared", at=node), i + 1), sites[i], at=node)
            return self._first_of([opened, rest], node)

        return chained(left, 0)

    def _steps(self, node: ast.expr) -> ast.expr:
        """What a loop runs over. `range` and its kin are called only if Python has to run it."""
        name = isinstance(node, ast.Call) and getattr(
            node.func, "id", getattr(node.func, "attr", "")
        )
        if not isinstance(node, ast.Call) or name not in _SEQUENCES:
            return self.visit(node)
        prepared = hook("sequence", self.visit(node.func), *map(self._steps, node.args), at=node)
        prepared.keywords = list(map(self.visit, node.keywords))
        return then_called(prepared)

    def _gathering(self, node: ast.ListComp | ast.GeneratorExp) -> bool:
        """Has a comprehension with one `for` hand each element to its loop."""
        (first, *others), site = node.generators, _constant(Site(node.lineno, mentioned(node)))
        if others or first.is_async or not _stays_inside(node):
            return False
        steps = hook("each", self._steps(first.iter), site, depth_of(first.target), at=node)
        tests = [(self._site(x), self._test(x), x) for x in first.ifs]
        element: Any = _method(".loop", "gather", self.visit(node.elt))
        for place, test, at in reversed(tests):
            element = self._choice(test, element, None, place, at)
        target = ast.Tuple([ast.Name(".loop", ast.Store()), self.visit(first.target)], ast.Store())
        node.elt = _placed(element, node.elt.lineno)
        node.generators = [ast.comprehension(_placed(target, node.lineno), steps, [], 0)]
        return True

    def visit_ListComp(self, node: ast.ListComp) -> Any:
        return hook("gathered", node) if self._gathering(node) else self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> Any:
        values = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
        are_lists = [isinstance(x, ast.List | ast.BinOp) for x in values]
        node.value = (whole := self.visit(node.value))
        if isinstance(whole, ast.Tuple):
            pairs = zip(whole.elts, are_lists, strict=True)
            whole.elts = [hook("listed", x) if is_list else x for x, is_list in pairs]
        elif are_lists[0]:
            node.value = hook("listed", whole)
        node.targets = list(map(self.visit, node.targets))
        if depth := max(map(depth_of, node.targets)):
            node.value = hook("iterated", node.value, depth)
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(ast.Name(name), [ast.GeneratorExp() as items], []) if name in _FOLDS:
                if self._gathering(items):
                    return then_called(hook("folded", node.func, items, at=node))
        return super().visit_Call(node)


class WithFlow(_Expressions):
    _liveness: Liveness | None = None
    """Of the function whose statements are being converted."""
    _in_try = False
    _numbers = itertools.count()

    def _scope(self, node: Any) -> Any:
        outer, self._liveness, self._in_try = (self._liveness, self._in_try), None, False
        if isinstance(node, ast.FunctionDef) and _can_convert(node):
            body, node.body = node.body, []
            self.generic_visit(node)
            node.body = body
            self._function(node)
        else:
            self.generic_visit(node)
        self._liveness, self._in_try = outer
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = _scope

    def _function(self, node: ast.FunctionDef) -> None:
        line, last = node.body[0].lineno, node.end_lineno or node.lineno
        if not isinstance(node.body[-1], ast.Return):
            node.body.append(_placed(ast.Return(None), last))
        self._liveness = Liveness(node)
        head: list[Any] = node.body[: ast.get_docstring(node) is not None]
        body = self._block(node.body[len(head) :])
        if self._liveness.nonlocals:  # They must be declared before they are restored.
            head.append(ast.Nonlocal(sorted(self._liveness.nonlocals)))
        head.append(
            ast.Assign([ast.Name(_FRAME, ast.Store())], hook("activation", at=node.body[0]))
        )
        end = _placed(ast.Return(_attribute(_FRAME, "returned_value")), last)
        node.body = [*(_placed(x, line) for x in head), *body, end]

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
        return self._branch(site, _method(_FRAME, "open_guard", _constant(site)), body, [])

    def _restore(self, site: Site) -> list[ast.stmt]:
        names = [ast.Name(x, ast.Store()) for x in site.assigned]
        unbind = [y for x in site.assigned for y in _filled(_UNBIND, site.line, NAME=x)]
        holes = {"NAMES": names, "SITE": _constant(site), "UNBIND": unbind}
        return _filled(_RESTORE, site.line, **holes) if names else []

    def _branch(self, site: Site, opened: ast.expr, first: Any, second: Any) -> list[ast.stmt]:
        sides = {"FIRST": first or ast.Pass(), "SECOND": second or ast.Pass()}
        this, restore = f".branch{next(self._numbers)}", lambda: self._restore(site)
        return _filled(_BRANCH, site.line, THIS=this, OPENED=opened, RESTORE=restore, **sides)

    def _if(self, site: Site, test: ast.expr, first: Any, second: Any) -> list[ast.stmt]:
        opened = _method(_FRAME, "open_branch", test, _constant(site))
        return self._branch(site, opened, first, second)

    def visit_If(self, node: ast.If) -> Any:
        if self._liveness is None:
            return self.generic_visit(node)
        site = self._liveness.site([node])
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
            steps, test = [], [ast.Expr(_method(this, "take_test", self._test(node.test)))]
            tested = iteration._replace(live=site.at_continue | site.at_body)
            turns = self._guarded(tested, test) if jumps - {ast.Continue} else test  # type: ignore[arg-type]
            body = [ast.If(ast.Name(".item", ast.Load()), turns, self._block(node.body))]  # type: ignore[arg-type]
        holes = {"SITE": _constant(site), "STEPS": steps, "BODY": body, "ITEM": ".item"}
        loop = _filled(_LOOP, node.lineno, THIS=this, RESTORE=lambda: self._restore(site), **holes)
        if not node.orelse:
            return loop
        ending = self._if(whole, _attribute(this, "has_broken"), [], self._block(node.orelse))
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
                _attribute(_FRAME, "returned_value"),
            )
            _placed(node.value, node.lineno)
        kind = ast.Constant(f".{type(node).__name__.lower()}")
        holes = {"KIND": kind, "IN_TRY": ast.Constant(self._in_try), "VALUE": value}
        return _filled(_JUMP, node.lineno, JUMP=node, **holes)

    visit_Break = visit_Continue = visit_Return = _jump

    def visit_Nonlocal(self, node: ast.Nonlocal) -> Any:
        return node if self._liveness is None else ast.copy_location(ast.Pass(), node)

    def statements(self, body: list[ast.stmt]) -> list[ast.stmt]:
        return super().statements(body) if self._liveness is None else self._block(body)

    def visit_With(self, node: ast.With) -> Any:
        node.items, node.body = list(map(self.visit, node.items)), self.statements(node.body)
        return node

    def visit_Try(self, node: ast.Try) -> Any:
        outer, self._in_try = self._in_try, self._in_try or bool(node.orelse or node.finalbody)
        super().visit_Try(node)
        self._in_try = outer
        return node

    visit_TryStar = visit_Try  # type: ignore[assignment]
