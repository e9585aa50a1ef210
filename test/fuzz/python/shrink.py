"""Makes a program shorter for as long as it shows the same thing."""

import ast
import contextlib


def _places(node):
    """Each list of statements and each expression, as its holder and its key there."""
    for parent in ast.walk(node):
        for field, x in ast.iter_fields(parent):
            if isinstance(x, list):
                yield from ((x, i) for i, item in enumerate(x) if isinstance(item, ast.AST))
            elif isinstance(x, ast.expr):
                yield vars(parent), field


def _simpler(node, keeps_types):
    """What could stand in its place: lists of statements, or expressions."""
    if isinstance(node, ast.stmt):
        yield []
        if not isinstance(node, ast.FunctionDef):
            yield from filter(None, (getattr(node, part, None) for part in ("body", "orelse")))
    elif isinstance(getattr(node, "ctx", None), ast.Store) or not isinstance(node, ast.expr):
        return
    elif isinstance(node, ast.Tuple):
        yield from node.elts
    elif not keeps_types and not isinstance(node, ast.Constant | ast.Name | ast.Slice):
        yield from (x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr))
        yield ast.Constant(1)


def _changed(source, position, keeps_types):
    """The sources that differ at one place."""
    tree = ast.parse(source)
    holder, key = list(_places(tree))[position]
    old = holder[key]
    for new in _simpler(old, keeps_types):
        if isinstance(new, list):
            before = list(holder)
            holder[key : key + 1] = new
            text, holder[:] = ast.unparse(tree), before
        else:
            holder[key] = new
            text, holder[key] = ast.unparse(tree), old
        with contextlib.suppress(SyntaxError):
            if "def f(" in text and compile(text, "", "exec", dont_inherit=True):
                yield text + "\n"


def shrink(program, shows, keeps_types=False):
    """`shows` tests a program. With `keeps_types`, no expression gives way to one of its parts."""
    for is_careful in (True, keeps_types):
        before = None
        while before != program.source:
            before, position = program.source, 0
            while position < len(list(_places(ast.parse(program.source)))):
                sources = _changed(program.source, position, is_careful)
                found = next(filter(shows, (program._replace(source=x) for x in sources)), None)
                program, position = found or program, position + (found is None)
    return program
