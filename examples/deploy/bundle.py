"""Reads an .ewx file with the standard library, and does what its manifest asks of a caller."""

import json
import sys
import zipfile

import numpy as np


def read(path):
    """The manifest and the StableHLO portable artifact."""
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("manifest.json")), archive.read("module.mlirbc")


def check_arguments(manifest, arrays):
    """Types, fixed sizes and names. The module itself asserts the manifest's `constraints`."""
    sizes = {}
    for wanted, array in zip(manifest["arguments"], arrays, strict=True):
        shape = [
            sizes.setdefault(dim, size) if isinstance(dim, str) else dim
            for dim, size in zip(wanted["shape"], array.shape, strict=False)
        ]
        same_rank = len(wanted["shape"]) == array.ndim
        if not same_rank or tuple(shape) != array.shape or array.dtype.name != wanted["dtype"]:
            raise ValueError(f"{array.dtype}{list(array.shape)} does not fit {wanted}")
    if any(size >= 2**31 for size in sizes.values()):
        raise ValueError(f"StableHLO reads a named size in 32 bits, so {sizes} would wrap")


def named_results(manifest, results):
    """Raises if the program has run-time checks and one of them failed."""
    if status := manifest["status"]:
        code, a, b = np.asarray(results[status["result"]]).tolist()
        if code:
            check = status["checks"][code - 1]
            message = check["message"].replace("{0}", str(a)).replace("{1}", str(b))
            raise ValueError(f"{check['location']}: {message}")
    return {x["name"]: np.asarray(y) for x, y in zip(manifest["results"], results, strict=False)}


def main(run):
    """Prints what `run(manifest, artifact, arrays)` gives for the files on the command line."""
    if len(sys.argv) < 2:
        sys.exit(f"usage: {sys.argv[0]} PROGRAM.ewx INPUT.npy...")
    manifest, artifact = read(sys.argv[1])
    arrays = [np.load(path) for path in sys.argv[2:]]
    check_arguments(manifest, arrays)
    results = named_results(manifest, run(manifest, artifact, arrays))
    print(json.dumps({name: array.tolist() for name, array in results.items()}))
