"""Prints the kernels and the bytes of the benchmark's rows, as compiled for a card."""

import argparse
from unittest import mock

from gpu.simulated import Compiled
from gpu.traffic import traffic_of

from benchmarks.harness import ROWS, Bench, load_rows
from edgewise.driver.backends import BACKENDS
from edgewise.runtime.gpu_compiler import CARDS


def largest_compiled(run):
    """The largest function that `run` compiles, with its donated arguments."""
    xla = BACKENDS["xla"]
    build = mock.Mock(wraps=xla.build)
    with mock.patch.dict(BACKENDS, xla=xla._replace(build=build)):
        run()
    function, _, _, donated, _ = max(build.call_args_list, key=lambda x: len(x.args[0].ops)).args
    return function, donated


def line(row, trial, card):
    function, donated = largest_compiled(trial.contenders["edgewise"])
    compiled = Compiled(function, card, donated)
    found = traffic_of(compiled.hlo)
    ratio = f"{found.moved / trial.traffic:.2f}" if trial.traffic else ""
    cells = [row, trial.label, f"{found.kernels}{'+' * bool(found.open_loops)}"]
    cells += [f"{found.moved / 1e6:.1f}", ratio, found.longest_sort or "", *compiled.faults()]
    return f"| {' | '.join(map(str, cells))} |"


def main():
    load_rows()
    of_one_shape = sorted({name for name in ROWS if name.isdigit()} - {"37"}, key=int)
    parser = argparse.ArgumentParser("make gpu-traffic", description=__doc__)
    parser.add_argument("rows", nargs="*", help="by default the numbered ones that have one shape")
    parser.add_argument("--card", choices=list(CARDS), default="h100")
    options, bench = parser.parse_args(), Bench("cpu")
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}")
    print("| row | work | kernels | MB moved | over the least | longest sort |")
    print("|--:|---|--:|--:|--:|--:|")
    for row in options.rows or of_one_shape:
        for trial in ROWS[row](bench):
            print(line(row, trial, options.card), flush=True)


main()
