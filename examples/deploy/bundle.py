"""Reads an .ewx file with the standard library, and does what its manifest asks of a caller."""

import ast
import json
import operator
import re
import sys
import zipfile

import numpy as np

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: a // b if b else 0,
    ast.Eq: operator.eq,
    ast.GtE: operator.ge,
}


def read(path):
    """The manifest and the StableHLO portable artifact."""
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("manifest.json")), archive.read("module.mlirbc")


def check_arguments(manifest, arrays):
    """Types, sizes and `constraints`. Only XLA's tools evaluate the module's own assertions."""
    pairs, sizes = list(zip(manifest["arguments"], arrays, strict=True)), {}
    for wanted, array in pairs:
        if len(wanted["shape"]) != array.ndim or array.dtype.name != wanted["dtype"]:
            raise ValueError(f"{array.dtype}{list(array.shape)} does not fit {wanted}")
        for dim, size in zip(wanted["shape"], array.shape, strict=True):
            if dim in manifest["dimensions"]:
                sizes.setdefault(dim, size)
    for wanted, array in pairs:
        if tuple(evaluate(str(dim), sizes) for dim in wanted["shape"]) != array.shape:
            raise ValueError(f"{array.dtype}{list(array.shape)} does not fit {wanted} with {sizes}")
    if any(size >= 2**31 for size in sizes.values()):
        raise ValueError(f"StableHLO reads a named size in 32 bits, so {sizes} would wrap")
    for constraint in manifest["constraints"]:
        if not evaluate(constraint["require"], sizes):
            place, message, rule = (constraint[key] for key in ("location", "message", "require"))
            raise ValueError(f"{place}: {message}; {rule} does not hold for {sizes}")


def evaluate(expression, sizes):
    """A size, or a condition on sizes. Not with `eval`, which would run code from the file."""

    def value(node):
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return OPERATORS[type(op)](value(left), value(right))
            case ast.Call(ast.Name("min" | "max" as name), [left, right]):
                return (min if name == "min" else max)(value(left), value(right))
        raise ValueError(f"{expression!r} is not about sizes")

    # A name may be one of Python's keywords, so the numbers go in before parsing.
    text = re.sub(r"\w+\b(?!\()", lambda word: str(sizes.get(word[0], word[0])), expression)
    return value(ast.parse(text, mode="eval").body)


def checked_results(manifest, results):
    """The results without the status. Raises if that names a run-time check that failed."""
    if status := manifest["status"]:
        code, a, b = np.asarray(results[status["result"]]).tolist()
        if code:
            check = status["checks"][code - 1]
            message = check["message"].replace("{0}", str(a)).replace("{1}", str(b))
            raise ValueError(f"{check['location']}: {message}")
    return results[: len(manifest["results"])]


def main(run):
    """Prints what `run(manifest, artifact, arrays)` gives for the files on the command line."""
    if len(sys.argv) < 2:
        sys.exit(f"usage: {sys.argv[0]} PROGRAM.ewx INPUT.npy...")
    manifest, artifact = read(sys.argv[1])
    results = run(manifest, artifact, [np.load(path) for path in sys.argv[2:]])
    names = [x["name"] for x in manifest["results"]]
    print(
        json.dumps({name: np.asarray(x).tolist() for name, x in zip(names, results, strict=True)})
    )
