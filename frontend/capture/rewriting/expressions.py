"""Rewrites the expressions that choose or loop: `and`, `or`, `a if c else b` and comprehensions.

    a and b          becomes  (hooks.short_circuit(a) or hooks.otherwise(b))[0]
    a if c else b             (hooks.chooses(c) and hooks.chosen(a) or hooks.otherwise(b))[0]

So Python still skips what it would skip, and with a traced test the hooks have it run both sides.
"""

import ast
from typing import Any

from edgewise.frontend.capture.rewriting.liveness import Site, mentioned, name_called, within
from edgewise.frontend.capture.rewriting.nodes import constant, hook, method, placed, then_called
from edgewise.frontend.capture.rewriting.values import COMPARISONS, WithHooks, depth_of

SUSPENDING = (ast.Yield, ast.YieldFrom, ast.Await)
_SEQUENCES = {"range", "enumerate", "zip", "reversed", "product", "ndindex", "count", "pairwise"}
_FOLDS = {"sum", "min", "max", "any", "all", "list"}


def _stays_inside(*nodes: ast.AST) -> bool:
    """Whether an expression sets no variable, and runs to its end."""
    return not any(isinstance(x, (*SUSPENDING, ast.NamedExpr)) for x in within(nodes))


def _may_be_new_list(node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id == "list"
    return isinstance(node, ast.List | ast.BinOp)


class WithChoices(WithHooks):
    """A hook that has the expression's value gives it in a tuple, which `or` takes for true."""

    def _site(self, node: ast.expr) -> ast.expr:
        """It tells this expression from the others of its frame."""
        span = node.col_offset, node.end_lineno, node.end_col_offset
        return ast.Constant((tuple(Site(node.lineno, mentioned(node))), span))  # type: ignore[arg-type]

    def _first_of(self, options: list[Any], at: ast.expr) -> ast.expr:
        either = ast.Subscript(ast.BoolOp(ast.Or(), options), ast.Constant(0), ast.Load())
        return placed(either, at.lineno)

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
        if not isinstance(node, ast.Call) or name_called(node) not in _SEQUENCES:
            return self.visit(node)
        prepared = hook("sequence", self.visit(node.func), *map(self._steps, node.args), at=node)
        prepared.keywords = list(map(self.visit, node.keywords))
        return then_called(prepared)

    def _gathering(self, node: ast.ListComp | ast.GeneratorExp) -> bool:
        """Has a comprehension with one `for` hand each element to its loop."""
        (first, *others), site = node.generators, constant(Site(node.lineno, mentioned(node)))
        if others or first.is_async or not _stays_inside(node):
            return False
        steps = hook("each", self._steps(first.iter), site, depth_of(first.target), at=node)
        tests = [(self._site(x), self._test(x), x) for x in first.ifs]
        element: Any = method(".loop", "gather", self.visit(node.elt))
        for place, test, at in reversed(tests):
            element = self._choice(test, element, None, place, at)
        target = ast.Tuple([ast.Name(".loop", ast.Store()), self.visit(first.target)], ast.Store())
        node.elt = placed(element, node.elt.lineno)
        node.generators = [ast.comprehension(placed(target, node.lineno), steps, [], 0)]
        return True

    def visit_ListComp(self, node: ast.ListComp) -> Any:
        return hook("gathered", node) if self._gathering(node) else self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> Any:
        values = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
        are_lists = list(map(_may_be_new_list, values))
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
