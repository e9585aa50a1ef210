"""Builds the nodes that are put into a syntax tree."""

import ast
from typing import Any

from edgewise.frontend.capture.rewriting.liveness import Site

PLACEHOLDER = "<edgewise hooks>"
FRAME = ".frame"
"""The variable that holds a function's `Activation`. No name of the user's has a dot."""


def hook(name: str, *args: Any, at: Any = None) -> Any:
    function = ast.Attribute(ast.Constant(PLACEHOLDER), name, ast.Load())
    values = [x if isinstance(x, ast.AST) else ast.Constant(x) for x in args]
    return ast.copy_location(ast.Call(function, values, []), at or args[0])  # type: ignore[arg-type]


def then_called(node: Any) -> Any:
    return ast.copy_location(ast.Call(node, [], []), node)


def placed(node: Any, line: int) -> Any:
    """Gives a line to the nodes that have none."""
    if "lineno" in node._attributes and hasattr(node, "lineno"):
        return node
    if "lineno" in node._attributes:
        node.lineno, node.end_lineno, node.col_offset, node.end_col_offset = line, line, 0, 0
    for child in ast.iter_child_nodes(node):
        placed(child, line)
    return node


def filled(template: ast.Module, line: int, **holes: Any) -> list[ast.stmt]:
    """A hole takes a variable's name, a node, a list of nodes, or a function that makes those."""
    holes["FRAME"] = FRAME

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

    return [placed(x, line) for x in copied(template.body)]


def method(variable: str, name: str, *args: Any) -> ast.expr:
    return ast.Call(attribute(variable, name), list(args), [])


def attribute(variable: str, name: str) -> ast.expr:
    return ast.Attribute(ast.Name(variable, ast.Load()), name, ast.Load())


def constant(site: Site) -> ast.expr:
    return ast.Constant(tuple(site))  # type: ignore[arg-type]
