"""Puts a hook wherever Python uses a value, so that none is used unseen.

    f(x)          becomes  hooks.call(f, x)()
    a + b                  hooks.computed(hooks.operate("add", a, b)())
    a[i]                   hooks.container(a)[i]
    a.b += c               hooks.updated(a).b += c
    for x in xs            for x in hooks.iterated(xs)
    f"{x}"                 f"{hooks.shown(x)}"

A hook hands the call back, so that it is still made from the user's frame, as `super()` needs.
"""

import ast
from typing import Any

from edgewise.frontend.capture.rewriting.nodes import hook, then_called

OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod"},
    **{ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitXor: "xor"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.LShift: "lshift", ast.RShift: "rshift"},
}
COMPARISONS = {
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.In: "in", ast.NotIn: "in"},
}


def depth_of(target: ast.expr) -> int:
    """How many levels an assignment unpacks."""
    if isinstance(target, ast.Tuple | ast.List):
        return 1 + max(map(depth_of, target.elts), default=0)
    return 0


class WithHooks(ast.NodeTransformer):
    def __init__(self) -> None:
        self._tries = 0

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        prepared = hook("call", node.func, *node.args, at=node)
        prepared.keywords = node.keywords
        return then_called(prepared)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        node.value = hook("container", node.value)
        return node

    def _operate(self, name: str, a: ast.expr, b: ast.expr, at: Any) -> Any:
        return then_called(hook("operate", name, self.visit(a), self.visit(b), at=at))

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return hook(
            "computed", self._operate(OPERATORS[type(node.op)], node.left, node.right, node)
        )

    def visit_Compare(self, node: ast.Compare) -> Any:
        (kind, *more), left, right = map(type, node.ops), node.left, node.comparators[0]
        if more:
            node.left = hook("used", self.visit(left))
            node.comparators = [hook("used", self.visit(x)) for x in node.comparators]
            return node
        if kind in COMPARISONS:
            result = hook("computed", self._operate(COMPARISONS[kind], left, right, node))
        else:
            result = hook("is_same", self.visit(left), self.visit(right), at=node)
        return hook("negated", result) if kind in (ast.NotIn, ast.IsNot) else result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        self.generic_visit(node)
        if isinstance(node.operand, ast.Constant):
            return node
        node.operand = hook("used", node.operand)
        return hook("computed", node)

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if isinstance(target := node.target, ast.Name):
            old = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            new = self._operate("i" + OPERATORS[type(node.op)], old, node.value, node)
            return ast.copy_location(ast.Assign([target], new), node)
        self.generic_visit(node)
        target.value = hook("updated", target.value)
        return node

    def _loop(self, node: Any) -> Any:
        self.generic_visit(node)
        depth = depth_of(node.target)
        node.iter = hook("unpacked", node.iter, depth) if depth else hook("iterated", node.iter)
        return node

    visit_For = _loop

    def visit_comprehension(self, node: ast.comprehension) -> Any:
        return self.generic_visit(node) if node.is_async else self._loop(node)

    def _spread(self, node: Any) -> Any:
        self.generic_visit(node)
        if not isinstance(getattr(node, "ctx", None), ast.Store) and not getattr(node, "arg", None):
            node.value = hook("iterated", node.value)
        return node

    visit_Starred = visit_YieldFrom = visit_keyword = _spread

    def visit_Dict(self, node: ast.Dict) -> Any:
        self.generic_visit(node)
        pairs = list(zip(node.keys, node.values, strict=True))
        node.keys = [key and hook("used", key) for key, _ in pairs]
        node.values = [x if key else hook("iterated", x) for key, x in pairs]
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        self.generic_visit(node)
        node.value = hook("shown", node.value, node.format_spec is not None)
        if node.format_spec is not None and node.conversion != -1:
            node.value = hook("converted", node.value, chr(node.conversion))
            node.conversion = -1
        return node

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        node.subject = hook("matched", node.subject)
        return node

    def visit_match_case(self, node: ast.match_case) -> Any:
        node.guard = node.guard and self.visit(node.guard)  # A pattern can hold no call.
        node.body = self.statements(node.body)
        return node

    def statements(self, body: list[ast.stmt]) -> list[ast.stmt]:
        return list(map(self.visit, body))

    def visit_Try(self, node: ast.Try) -> Any:
        self._tries += 1
        node.body = self.statements(node.body)
        for handler in node.handlers:
            handler.type = handler.type and self.visit(handler.type)
            handler.body = [ast.Expr(hook("caught", at=handler)), *self.statements(handler.body)]
        node.orelse, node.finalbody = self.statements(node.orelse), self.statements(node.finalbody)
        self._tries -= 1
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        """Only code that catches errors can tell a number by the attributes that it lacks."""
        self.generic_visit(node)
        if self._tries and isinstance(node.ctx, ast.Load):
            node.value = hook("having", node.value, node.attr)
        elif node.attr in ("flat", "real", "imag") and isinstance(node.ctx, ast.Store):
            node.value = hook("used", node.value)  # This writes into an array.
        elif node.attr in ("shape", "dtype", "strides") and isinstance(node.ctx, ast.Store):
            node.value = hook("retyped", node.value)
        return node
