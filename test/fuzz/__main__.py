"""Checks generated programs, and shrinks each that fails: `make fuzz ARGS="--seconds 60"`."""

import argparse
import itertools
import re
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
from fuzz import chains
from fuzz.checks import CHECKS, SLOW
from fuzz.generator import Case, generate
from fuzz.moves import MOVES
from fuzz.python import search as sources
from fuzz.python.check import python
from fuzz.shrink import fault, shrink
from tqdm import tqdm

from edgewise.ir.core import OPS
from edgewise.ir.parser import parse_function
from edgewise.ir.printer import print_function
from edgewise.passes.check_shapes import check_shapes
from edgewise.passes.rewriter import RuleSet, recording

SLOW_SHARE = 50
PYTHON_SHARE = 4


def options():
    parser = argparse.ArgumentParser("fuzz", description=__doc__)
    parser.add_argument("--count", type=int, help="how many programs (1000 unless timed)")
    parser.add_argument("--seconds", type=float, help="stop after this long")
    parser.add_argument("--seed", type=int, default=0, help="the first seed; the others follow")
    names = [*CHECKS, "python"]
    parser.add_argument("--checks", nargs="+", choices=names, help="run these on every program")
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"), help="where failures go")
    parser.add_argument("--replay", type=Path, nargs="+", help="check saved programs again")
    return parser.parse_args()


def checks_for(seed, names):
    if names:
        return [CHECKS[name] for name in names if name in CHECKS]
    return [check for check in CHECKS.values() if check not in SLOW or seed % SLOW_SHARE == 0]


def chain_fault(seed, names):
    """Each seed also makes a chain of arithmetic, for the backends that the checks name."""
    for backend in {check.__name__ for check in checks_for(seed, names)} & {"xla", "iree"}:
        try:
            chains.check([seed], backend=backend)
        except AssertionError as error:
            return f"{backend}: {error}"
    return None


def save(case, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(print_function(case.function, locations=False))
    np.savez(path.with_suffix(".npz"), *case.args)


def load(path):
    function = check_shapes(parse_function(path.read_text()))
    with np.load(path.with_suffix(".npz")) as saved:  # It holds bfloat16 as plain bytes.
        pairs = zip(saved.values(), function.params, strict=True)
        return Case(function, [array.view(x.dtype) for array, x in pairs])


def report(check, case, path):
    error = "".join(traceback.format_exception(fault(check, case), limit=-1, chain=False))
    with np.printoptions(threshold=24, edgeitems=2):
        shown = "".join(
            f"%{x.name} = {y.tolist() if y.size < 13 else y.ravel()}\n"
            for x, y in zip(case.function.params, case.args, strict=True)
        )
    tqdm.write(f"{check.__name__} fails on {path}\n{path.read_text()}{shown}{error}")


def replay(paths, names):
    failed = []
    for path in paths:
        if path.suffix == ".py":
            if (verdict := python(sources.load(path))).is_fault:
                sources.report(verdict, path)
                failed.append(path)
            continue
        case = load(path)
        if check := next((c for c in checks_for(1, names) if fault(c, case)), None):
            report(check, case, path)
            failed.append(path)
    print(f"{len(paths) - len(failed)} of {len(paths)} saved programs pass")
    return bool(failed)


def rule_names():
    """Of the passes that the checks run on XLA's targets."""
    modules = [
        x
        for name, x in sys.modules.items()
        if re.match(r"edgewise\.passes\.(?!targets\.iree)", name)
    ]
    sets = [x for module in modules for x in vars(module).values() if isinstance(x, RuleSet)]
    return {rule.__name__ for x in sets for rules in x.by_root.values() for rule in rules}


def search(given):
    count = given.count or (None if given.seconds else 1000)
    deadline = time.monotonic() + (given.seconds or float("inf"))
    seeds = itertools.islice(itertools.count(given.seed), count)
    made, applied, seconds, failed = Counter(), set(), Counter(), []
    in_python = sources.Search(given.out)
    for seed in tqdm(seeds, total=count, disable=None):
        if time.monotonic() > deadline:
            break
        seconds[seed], start = 0, time.process_time()
        is_due = "python" in given.checks if given.checks else seed % PYTHON_SHARE == 0
        if is_due and in_python.fails(seed):
            failed.append(seed)
        if not checks_for(seed, given.checks):
            seconds[seed] = time.process_time() - start
            continue
        try:
            case = generate(seed, MOVES)
        except Exception:
            tqdm.write(f"tracing fails on seed {seed}\n{traceback.format_exc(limit=-4)}")
            failed.append(seed)
            continue
        with recording() as rules:
            check = next((c for c in checks_for(seed, given.checks) if fault(c, case)), None)
        made.update(op.kind.name for op in case.function.walk())
        applied.update(name for name, _ in rules)
        if check:
            case, path = shrink(check, case), given.out / f"seed_{seed}.ewir"
            save(case, path)
            report(check, case, path)
            failed.append(seed)
        elif error := chain_fault(seed, given.checks):
            tqdm.write(f"{error}")
            failed.append(seed)
        seconds[seed] = time.process_time() - start
    print(f"{len(seconds)} programs from seed {given.seed}")
    if in_python.kinds:
        in_python.print_tally()
    coverage = {
        f"ops not among the {made.total()} made": sorted(OPS.keys() - made.keys()),
        "rules never applied": sorted(rule_names() - applied),
    }
    for title, items in {
        "slowest seeds": [f"{seed} ({taken:.1f} s)" for seed, taken in seconds.most_common(3)],
        **(coverage if made else {}),
        "failed seeds": failed,
    }.items():
        print(f"{title}: {', '.join(map(str, items)) or 'none'}")
    return bool(failed)


if __name__ == "__main__":
    given = options()
    sys.exit(replay(given.replay, given.checks) if given.replay else search(given))
