"""Runs a program plainly and under `jit`, and compares results, types, arguments and errors."""

import ast
import contextlib
import hashlib
import linecache
import re
import sys
import warnings
from typing import NamedTuple

import numpy as np

import edgewise as ew

BACKENDS = ("reference", "xla")
MOST_LINES = 100_000
_BRANCHING = (ast.If, ast.IfExp, ast.While, ast.BoolOp, ast.comprehension)


class Verdict(NamedTuple):
    kind: str
    """One of "agrees", "refused" and "endless", or else what is wrong."""
    detail: str = ""
    backend: str = ""

    @property
    def is_fault(self):
        return self.kind not in ("agrees", "refused", "endless")


class Endless(BaseException):
    pass


@contextlib.contextmanager
def loaded(source):
    """Its `f`, with a source that edgewise's hooks can find."""
    name = f"generated_{hashlib.sha256(source.encode()).hexdigest()[:12]}.py"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    namespace = {"np": np, "__name__": "generated"}
    exec(compile(source, name, "exec"), namespace)
    try:
        yield namespace["f"]
    finally:
        linecache.cache.pop(name, None)


def outcome(fn, args):
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return fn(*args)
    except Exception as error:
        return error


def plain_outcome(fn, args):
    """Shrinking can take away a loop's way out."""
    lines = iter(range(MOST_LINES))

    def count(frame, event, arg):
        if next(lines, None) is None:
            raise Endless
        return count if frame.f_code.co_filename == fn.__code__.co_filename else None

    before = sys.gettrace()
    sys.settrace(count)
    try:
        return outcome(fn, args)
    finally:
        sys.settrace(before)


def allowed_types(source):
    """A Python number that meets an array's scalar across a traced branch takes its type.

    Only the variable `mixed` is given numbers of several kinds, which may then promote.
    """
    nodes = list(ast.walk(ast.parse(source)))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    counts = [x.iter for x in nodes if isinstance(x, ast.For)]
    is_traced = any(re.search(r"\bn\b|\[|sort|nonzero|kept|\bs\d", ast.unparse(x)) for x in counts)
    if not (is_traced or names & {"min", "max"} or any(isinstance(x, _BRANCHING) for x in nodes)):
        return lambda got, want: False
    if "mixed" in names:
        return lambda got, want: np.isscalar(got) and np.isscalar(want)
    return lambda got, want: type(got) is type(np.array(want)[()]) and np.isscalar(want)


def difference(got, want, is_allowed, path):
    """The first, as a verdict."""
    if isinstance(want, tuple | list) and type(got) is type(want) and len(got) == len(want):
        pairs = enumerate(zip(got, want, strict=True))
        found = (difference(*pair, is_allowed, f"{path}[{i}]") for i, pair in pairs)
        return next(filter(None, found), None)
    detail = f"{path} is {got!r}, and should be {want!r}"
    if isinstance(want, tuple | list) or isinstance(got, tuple | list) or want is None:
        return None if got is want else Verdict("wrong value", detail)
    if got is None or not np.array_equal(got, want, equal_nan=True):
        return Verdict("wrong value", detail)
    is_alike = type(got) is type(want) and np.asarray(got).dtype == np.asarray(want).dtype
    return None if is_alike or is_allowed(got, want) else Verdict("wrong type", detail)


def _judge_error(got, want):
    is_ours = isinstance(got, ew.EdgewiseError)
    shown = f"{type(got).__name__}: {got.message if is_ours else got}"
    is_users = isinstance(want, Exception) and want.args in [("asserted",), ("raised",)]
    kind = NameError if isinstance(want, NameError) else type(want)
    if isinstance(got, kind) and (not is_users or want.args[0] in shown):
        return Verdict("agrees")
    is_check = isinstance(got, ew.BoundsError | ew.NumericsError)
    if is_check and isinstance(want, Exception) and not is_users:
        return Verdict("agrees")
    if is_ours:
        return Verdict("refused", shown)
    wanted = repr(want) if isinstance(want, Exception) else "nothing"
    return Verdict(f"wrong {type(got).__name__}", f"raises {shown}, and should raise {wanted}")


def _judge(got, want, ours, theirs, before, is_allowed):
    """The last three are the arguments: after each of the two calls, and as they were."""
    written = difference(ours, theirs, is_allowed, "the arguments")
    if isinstance(got, Exception):
        is_changed = difference(ours, before, is_allowed, "the arguments")
        verdict = _judge_error(got, want)
        if is_changed and not verdict.is_fault and (written or verdict.kind == "refused"):
            return Verdict("changed by a call that raised", is_changed.detail)
        return verdict
    if isinstance(want, Exception):
        return Verdict("no error", f"returns, and should raise {want!r}")
    return difference(got, want, is_allowed, "the result") or written or Verdict("agrees")


def python(program, backends=BACKENDS):
    """The first fault, or else the first refusal."""
    is_allowed = allowed_types(program.source)
    with loaded(program.source) as fn:
        theirs = list(program.calls())
        try:
            wanted = [plain_outcome(fn, args) for args in theirs]
        except Endless:
            return Verdict("endless")
        for backend in backends:
            fast = ew.jit(fn, backend=backend)
            calls = zip(wanted, program.calls(), theirs, program.calls(), strict=True)
            for i, (want, ours, *others) in enumerate(calls):
                found = _judge(outcome(fast, ours), want, ours, *others, is_allowed)
                if found.is_fault:
                    return Verdict(found.kind, f"in call {i}, {found.detail}", backend)
                if found.kind == "refused":
                    return found._replace(backend=backend)
    return Verdict("agrees")


def reason(verdict):
    """A refusal's message, less what is particular to its program."""
    text = re.sub(
        r", which depends on [\w, .]+|generated_\w+\.py|x[0-9a-f]{6,}", "", verdict.detail
    )
    text = re.sub(r"\b(\w+\d|bool)\[[^]]*\]", "T", text.partition("\n")[0])
    return re.sub(r"\b[a-z]?-?\d+\b", "#", text)[:150]
