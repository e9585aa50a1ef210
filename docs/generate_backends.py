"""Writes the results of the tests in test/table, by op, at the end of backends.md.

`make test-all` leaves them in build/table.xml. Arguments name other JUnit reports to read instead;
where two hold the same trial, the later counts.
"""

import functools
import importlib.metadata
import platform
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

import edgewise as ew
from edgewise.driver.pipeline import prepare
from edgewise.ir.core import OPS

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "test"))

from table.cases import all_cases  # noqa: E402

MARK = "<!-- docs/generate_backends.py writes what follows. -->"
BACKENDS = ("reference", "xla", "stablehlo", "iree")
DIMENSIONS = ("static", "named")
TRIAL = re.compile(r"test_values_and_types\[(\w+)-(\w+)-(.+)\]")


@functools.cache
def ops_of(case, dimensions):
    """The names of the ops that a case holds as it is traced, and as it is lowered."""
    traced = ew.trace(case.call, *case.arguments(named=dimensions == "named"))._function
    return {op.kind.name for f in (traced, prepare(traced, "portable").function) for op in f.walk()}


def read_outcomes(reports):
    """Whether each trial passed, by backend, kind of dimension and case."""
    cases = {str(case): case for case in all_cases()}
    outcomes = {}
    for report in reports:
        for test in ElementTree.parse(report).iter("testcase"):
            if trial := TRIAL.match(test.get("name", "")):
                backend, dimensions, case = trial.groups()
                passed = all(test.find(bad) is None for bad in ("failure", "error", "skipped"))
                outcomes[backend, dimensions, cases[case]] = passed
    return outcomes


def render(outcomes):
    counts = defaultdict(Counter)
    for (backend, dimensions, case), passed in outcomes.items():
        for name in ops_of(case, dimensions):
            counts[name, backend, dimensions][passed] += 1

    def shown(count):
        failures = f" (**{count[False]} failed**)" if count[False] else ""
        return f"{count[True]}{failures}" if count else "-"

    names = ("jaxlib", "iree-base-compiler")
    versions = " and ".join(f"{n} {importlib.metadata.version(n)}" for n in names)
    total = Counter(outcomes.values())
    lines = [
        f"On an {platform.machine()} CPU, with {versions},",
        f"{total[True]:,} trials passed and {total[False]:,} failed.\n",
        f"| op | {' | '.join(BACKENDS)} |",
        "|---|" + "--:|" * len(BACKENDS),
    ]
    for name in sorted(OPS):
        cells = (" / ".join(shown(counts[name, b, d]) for d in DIMENSIONS) for b in BACKENDS)
        lines.append(f"| `{name}` | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    table = render(read_outcomes(sys.argv[1:] or [ROOT / "build/table.xml"]))
    page = ROOT / "docs/backends.md"
    prose = page.read_text(encoding="utf-8").partition(MARK)[0]
    page.write_text(f"{prose}{MARK}\n\n{table}", encoding="utf-8")
