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

PLACEHOLDER = "<edgewise hooks>"

OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod"},
    **{ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitXor: "xor"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.LShift: "lshift", ast.RShift: "rshift"},
}
_COMPARISONS = {
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.In: "in", ast.NotIn: "in"},
}


def _hook(name: str, *args: Any, at: Any = None) -> Any:
    function = ast.Attribute(ast.Constant(PLACEHOLDER), name, ast.Load())
    values = [x if isinstance(x, ast.AST) else ast.Constant(x) for x in args]
    return ast.copy_location(ast.Call(function, values, []), at or args[0])  # type: ignore[arg-type]


def _then_called(node: Any) -> Any:
    return ast.copy_location(ast.Call(node, [], []), node)


def _depth(target: ast.expr) -> int:
    """How many levels an assignment unpacks."""
    if isinstance(target, ast.Tuple | ast.List):
        return 1 + max(map(_depth, target.elts), default=0)
    return 0


class WithHooks(ast.NodeTransformer):
    def __init__(self) -> None:
        self._tries = 0

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        prepared = _hook("call", node.func, *node.args, at=node)
        prepared.keywords = node.keywords
        return _then_called(prepared)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        node.value = _hook("container", node.value)
        return node

    def _operate(self, name: str, a: ast.expr, b: ast.expr, at: Any) -> Any:
        return _then_called(_hook("operate", name, self.visit(a), self.visit(b), at=at))

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return _hook(
            "computed", self._operate(OPERATORS[type(node.op)], node.left, node.right, node)
        )

    def visit_Compare(self, node: ast.Compare) -> Any:
        (kind, *more), left, right = map(type, node.ops), node.left, node.comparators[0]
        if more:
            node.left = _hook("used", self.visit(left))
            node.comparators = [_hook("used", self.visit(x)) for x in node.comparators]
            return node
        if kind in _COMPARISONS:
            result = _hook("computed", self._operate(_COMPARISONS[kind], left, right, node))
        elif isinstance(right, ast.Constant):
            return self.generic_visit(node)
        else:
            result = _hook("is_same", self.visit(left), self.visit(right), at=node)
        return (
            ast.copy_location(ast.UnaryOp(ast.Not(), result), node)
            if kind in (ast.NotIn, ast.IsNot)
            else result
        )

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not) or isinstance(node.operand, ast.Constant):
            return node
        node.operand = _hook("used", node.operand)
        return _hook("computed", node)

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if isinstance(target := node.target, ast.Name):
            old = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            new = self._operate("i" + OPERATORS[type(node.op)], old, node.value, node)
            return ast.copy_location(ast.Assign([target], new), node)
        self.generic_visit(node)
        target.value = _hook("updated", target.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        if depth := max(map(_depth, node.targets)):
            node.value = _hook("iterated", node.value, depth)
        return node

    def _loop(self, node: Any) -> Any:
        self.generic_visit(node)
        depth = _depth(node.target)
        node.iter = _hook("unpacked", node.iter, depth) if depth else _hook("iterated", node.iter)
        return node

    visit_For = _loop

    def visit_comprehension(self, node: ast.comprehension) -> Any:
        return self.generic_visit(node) if node.is_async else self._loop(node)

    def _spread(self, node: Any) -> Any:
        self.generic_visit(node)
        if not isinstance(getattr(node, "ctx", None), ast.Store) and not getattr(node, "arg", None):
            node.value = _hook("iterated", node.value)
        return node

    visit_Starred = visit_YieldFrom = visit_keyword = _spread

    def visit_Dict(self, node: ast.Dict) -> Any:
        self.generic_visit(node)
        pairs = list(zip(node.keys, node.values, strict=True))
        node.keys = [key and _hook("used", key) for key, _ in pairs]
        node.values = [x if key else _hook("iterated", x) for key, x in pairs]
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        self.generic_visit(node)
        node.value = _hook("shown", node.value, node.format_spec is not None)
        return node

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        node.subject = _hook("matched", node.subject)
        return node

    def visit_match_case(self, node: ast.match_case) -> Any:
        node.guard = node.guard and self.visit(node.guard)  # A pattern can hold no call.
        node.body = list(map(self.visit, node.body))
        return node

    def visit_Try(self, node: ast.Try) -> Any:
        self._tries += 1
        self.generic_visit(node)
        self._tries -= 1
        for handler in node.handlers:
            handler.body.insert(0, ast.Expr(_hook("caught", at=handler)))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        """Only code that catches errors can tell a number by the attributes that it lacks."""
        self.generic_visit(node)
        if self._tries and isinstance(node.ctx, ast.Load):
            node.value = _hook("having", node.value, node.attr)
        elif node.attr in ("flat", "real", "imag") and isinstance(node.ctx, ast.Store):
            node.value = _hook("used", node.value)  # This writes into an array.
        return node
