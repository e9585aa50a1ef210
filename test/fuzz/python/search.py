"""Checks Python programs by their seeds, and keeps count of what is refused."""

import faulthandler
import warnings
from collections import Counter, defaultdict

from fuzz.python.check import loaded, plain_outcome, python, reason
from fuzz.python.generator import Program, generate
from fuzz.python.shrink import shrink
from tqdm import tqdm

MOST_SECONDS = 300
"""Python cannot interrupt a compiled loop that never ends, so the process ends there."""


def errors_of(program):
    with loaded(program.source) as fn:
        outcomes = [plain_outcome(fn, args) for args in program.calls()]
    return {type(x) for x in outcomes if isinstance(x, Exception)}


def shrunk(program, verdict):
    """It may not turn into one that Python itself fails on in a new way."""
    errors = errors_of(program)

    def shows(candidate):
        found = python(candidate, [verdict.backend])
        is_same = found.kind == verdict.kind and (
            found.is_fault or reason(found) == reason(verdict)
        )
        return is_same and errors_of(candidate) <= errors

    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        return shrink(program, shows, keeps_types=verdict.kind == "wrong type")


def save(program, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"# seed {program.seed}\n{program.source}")


def load(path):
    heading, _, source = path.read_text().partition("\n")
    return Program(source, int(heading.removeprefix("# seed ")))


def report(verdict, path):
    tqdm.write(f"python fails on {path}\n{path.read_text()}{verdict.backend}: {verdict.detail}\n")


class Search:
    def __init__(self, folder):
        self.folder, self.kinds, self.refusals = folder, Counter(), defaultdict(list)

    def fails(self, seed):
        program, path = generate(seed), self.folder / f"seed_{seed}.py"
        save(program, path)  # It stays, if the process ends here.
        faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
        try:
            verdict = python(program)
        finally:
            faulthandler.cancel_dump_traceback_later()
        self.kinds[verdict.kind] += 1
        if verdict.is_fault:
            save(program := shrunk(program, verdict), path)
            report(python(program, [verdict.backend]), path)
            return True
        path.unlink()
        if verdict.kind == "refused":
            self.refusals[reason(verdict)].append(seed)
        return False

    def print_tally(self):
        print("in Python:", ", ".join(f"{n} {kind}" for kind, n in self.kinds.most_common()))
        for message, seeds in sorted(self.refusals.items(), key=lambda item: -len(item[1])):
            print(f"{len(seeds):6} refused, first at seed {seeds[0]}: {message}")
