"""Runs the tests of test/table, and writes their results by op at the end of backends.md.

Arguments go to pytest and choose the trials, as `--all` does. Run it from the repository's root.
"""

import functools
import importlib.metadata
import platform
import shlex
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import edgewise as ew
from edgewise.ir.core import OPS
from edgewise.passes.pipeline import prepare

MARK = "<!-- docs/generate_backends.py writes what follows. -->"
BACKENDS = ("reference", "xla", "stablehlo", "iree")


@functools.cache
def ops_of(case, named):
    """The names of the ops that a case holds as it is traced, and as it is lowered."""
    traced = ew.trace(case.call, *case.arguments(named))._function
    return {op.kind.name for f in (traced, prepare(traced, "portable").function) for op in f.walk()}


class Tally:
    """A pytest plugin that counts outcomes by op, backend and kind of dimension."""

    def __init__(self):
        self.outcomes = defaultdict(Counter)
        self.totals = Counter()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if call.when == "call":
            case, backend, named, _ = item.callspec.params["value_trial"]
            self.totals[report.outcome] += 1
            for name in ops_of(case, named):
                self.outcomes[name, backend, named][report.outcome] += 1
        return report

    def cell(self, name, backend):
        def count(outcomes):
            failures = f" (**{outcomes['failed']} failed**)" if outcomes["failed"] else ""
            return f"{outcomes['passed']}{failures}" if outcomes else "-"

        return " / ".join(count(self.outcomes[name, backend, named]) for named in (False, True))

    def render(self, command):
        names = ("jaxlib", "iree-base-compiler")
        versions = " and ".join(f"{n} {importlib.metadata.version(n)}" for n in names)
        lines = [
            f"`{command}` ran these on an {platform.machine()} CPU, with {versions}:",
            f"{self.totals['passed']:,} trials passed and {self.totals['failed']:,} failed.\n",
            f"| op | {' | '.join(BACKENDS)} |",
            "|---|" + "--:|" * len(BACKENDS),
        ]
        for name in sorted(OPS):
            lines.append(f"| `{name}` | {' | '.join(self.cell(name, b) for b in BACKENDS)} |")
        return "\n".join(lines) + "\n"


def main(arguments):
    tally, tests = Tally(), "test/table/test_table.py::test_values_and_types"
    status = pytest.main(["--quiet", "--tb=line", tests, *arguments], [tally])
    if status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        page = Path(__file__).with_name("backends.md")
        prose = page.read_text(encoding="utf-8").partition(MARK)[0]
        command = shlex.join(["uv", "run", "python", "docs/generate_backends.py", *arguments])
        page.write_text(f"{prose}{MARK}\n\n{tally.render(command)}", encoding="utf-8")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
