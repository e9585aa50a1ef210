"""Checks generated programs, and shrinks each that fails: `make fuzz ARGS="--seconds 60"`."""

import argparse
import itertools
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
from fuzz.checks import CHECKS
from fuzz.generator import generate
from fuzz.moves import MOVES
from fuzz.shrink import fault, shrink
from tqdm import tqdm

from edgewise.ir.core import OPS
from edgewise.ir.printer import print_function


def options():
    parser = argparse.ArgumentParser("fuzz", description=__doc__)
    parser.add_argument("--count", type=int, help="how many programs (1000 unless timed)")
    parser.add_argument("--seconds", type=float, help="stop after this long")
    parser.add_argument(
        "--seed", type=int, default=0, help="the first program's; the others follow"
    )
    parser.add_argument(
        "--checks", nargs="+", choices=CHECKS, default=["round_trip", "passes", "xla"]
    )
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"), help="where failures go")
    return parser.parse_args()


def report(check, case, folder):
    case = shrink(check, case)
    text, stem = print_function(case.function, locations=False), folder / case.function.name
    folder.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".ewir").write_text(text)
    np.savez(stem.with_suffix(".npz"), *case.args)
    error = "".join(traceback.format_exception(fault(check, case), limit=-1, chain=False))
    with np.printoptions(threshold=24):
        shown = "".join(
            f"%{x.name} = {y.tolist() if y.size < 13 else y}\n"
            for x, y in zip(case.function.params, case.args, strict=True)
        )
    tqdm.write(f"{check.__name__} fails on {stem}.ewir\n{text}{shown}{error}")


def main():
    given = options()
    count = given.count or (None if given.seconds else 1000)
    deadline = time.monotonic() + (given.seconds or float("inf"))
    seen, seconds, failed = Counter(), Counter(), []
    for seed in tqdm(
        itertools.islice(itertools.count(given.seed), count), total=count, disable=None
    ):
        if time.monotonic() > deadline:
            break
        seconds[seed], start = 0, time.process_time()
        try:
            case = generate(seed, MOVES)
        except Exception:
            tqdm.write(f"tracing fails on seed {seed}\n{traceback.format_exc(limit=-4)}")
            failed.append(seed)
            continue
        seen.update(op.kind.name for op in case.function.walk())
        if check := next(
            (CHECKS[name] for name in given.checks if fault(CHECKS[name], case)), None
        ):
            report(check, case, given.out)
            failed.append(seed)
        seconds[seed] = time.process_time() - start
    slowest = ", ".join(f"{seed} ({taken:.1f} s)" for seed, taken in seconds.most_common(3))
    print(f"{len(seconds)} programs from seed {given.seed}, with {seen.total()} ops")
    print(f"slowest seeds: {slowest}")
    print(f"ops never made: {', '.join(sorted(OPS.keys() - seen.keys())) or 'none'}")
    print(f"failed seeds: {', '.join(map(str, failed)) or 'none'}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
