"""The part of a source file that a page may show: lines of the functions that were traced."""

import ast
import linecache
from collections.abc import Collection, Mapping

_BEFORE, _AFTER = 3, 1
_HIDDEN = "…"


def excerpt(
    file: str, used: Mapping[int, str], name: str, untraced: Collection[int]
) -> dict[int, str]:
    """The `used` lines of the program called `name`, and a few around them in the same function.

    On an `untraced` line the program was made, so the function around it is no part of that.
    """
    lines = dict(enumerate(linecache.getlines(file), 1)) if all(used.values()) else {}
    # A `loc` in a stored program has no text, and may name any file. That file is not opened.
    nodes = _nodes(lines) if all(lines.get(n, "").strip() == x for n, x in used.items()) else None
    if nodes is None:
        return {n: _HIDDEN if n in untraced else text for n, text in used.items()}
    functions = [x for x in nodes if isinstance(x, ast.FunctionDef | ast.AsyncFunctionDef)]
    lambdas = [x for x in nodes if isinstance(x, ast.Lambda)]
    traced: set[int] = set()
    for n in used.keys() - untraced:
        inner = max((x for x in functions if n in _span(x)), key=lambda x: x.lineno, default=None)
        # A function that only defines a lambda may have run before the trace.
        if inner and (inner.name == name or not any(n in _span(x) for x in lambdas)):
            traced.update(_span(inner))
    near = {n + step for n in used.keys() & traced for step in range(-_BEFORE, _AFTER + 1)}
    shown = {n: lines[n].rstrip() for n in near & traced}
    return shown | {n: _only(lambdas, n, lines[n]) for n in used.keys() - traced}


def _nodes(lines: Mapping[int, str]) -> list[ast.AST] | None:
    try:
        return list(ast.walk(ast.parse("".join(lines.values())))) if lines else None
    except (SyntaxError, ValueError, RecursionError):
        return None


def _span(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _only(lambdas: Collection[ast.Lambda], n: int, line: str) -> str:
    """Line n, without what is outside its lambdas. Columns count bytes."""
    data, parts, done = line.encode(errors="replace"), [], 0
    bounds = [
        (x.col_offset * (x.lineno == n), x.end_col_offset if x.end_lineno == n else None)
        for x in lambdas
        if n in _span(x)
    ]
    for start, end in sorted((start, end or len(data)) for start, end in bounds):
        if end > done:
            parts.append(data[start:end].decode(errors="replace").strip())
            done = end
    return f" {_HIDDEN} ".join(parts) or _HIDDEN
