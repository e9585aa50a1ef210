"""Runs the benchmark."""

import argparse
import importlib.metadata
import json
import os
import platform
import re
from pathlib import Path

import jax
from tqdm import tqdm

import edgewise as ew
from benchmarks import report
from benchmarks.harness import ROWS, Bench, load_rows, measure, read_bandwidth


def machine(device: str) -> str:
    if device.startswith("gpu"):
        return str(jax.devices("gpu")[int(device.partition(":")[2] or 0)].device_kind)
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}"


def main() -> None:
    load_rows()
    numbered = sorted(filter(str.isdigit, ROWS), key=int)
    named = sorted(set(ROWS) - set(numbered))
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Times edgewise beside jax.jit, NumPy, optax, and the other peers installed.",
        epilog='example: make bench ARGS="1 2 sweep --device cpu"',
    )
    parser.add_argument(
        "rows", nargs="*", help=f"numbers (by default, all of them), {', '.join(named)}, or all"
    )
    parser.add_argument("--device", default="cpu", help="cpu (the default), gpu or gpu:1")
    parser.add_argument("--samples", type=int, default=15, help="timings of each contender")
    parser.add_argument(
        "--output", type=Path, default=Path("out/bench"), help="written with .json and .png"
    )
    options = parser.parse_args()
    os.environ["EDGEWISE_CACHE"] = "off"  # So that first calls compile.
    rows = [*numbered, *named] if options.rows == ["all"] else options.rows or numbered
    if unknown := set(rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}")
    try:
        bench = Bench(options.device)
    except ew.EdgewiseError as error:
        raise SystemExit(f"{error.message}\nhint: {error.hint}") from None

    packages = ["edgewise", "jaxlib", "numpy", "optax", *(["torch"] if bench.torch else [])]
    versions = {name: importlib.metadata.version(name) for name in packages}
    if bench.faiss:
        versions["faiss"] = bench.faiss.__version__  # Its distributions have several names.
    takes_part = {
        "faiss": bench.faiss,
        "numba": any(x.endswith("loops") for x in rows) and bench.numba,
        "exact": "37" in rows,
    }
    if takes_part["numba"]:
        versions["numba"] = bench.numba.__version__
    peers = [peer for peer in report.PEERS if takes_part.get(peer, True)]
    bandwidth = read_bandwidth() if options.device.startswith("cpu") else None
    results: list[dict[str, object]] = []
    run = {
        "machine": machine(options.device),
        "versions": versions,
        "read_bytes_per_second": bandwidth,
        "samples": options.samples,
        "results": results,
    }
    print(f"{run['machine']}; {versions}\n\n{report.header(peers)}")
    options.output.parent.mkdir(parents=True, exist_ok=True)
    for name in tqdm(rows, unit="row", leave=False, disable=None):
        for trial in ROWS[name](bench):
            results.append({"row": name, **measure(trial, options.samples, bandwidth)})
            tqdm.write(report.line(results[-1], peers))
            options.output.with_suffix(".json").write_text(json.dumps(run, indent=1))
    report.chart(run, options.output.with_suffix(".png"))
    for line in filter(None, [*report.means(results), *(x["remark"] for x in results)]):
        print(f"\n{line}")
    print(f"\nBold ratios miss their aim. Wrote {options.output}.json and {options.output}.png")


main()
