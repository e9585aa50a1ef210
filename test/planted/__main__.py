"""Plants each fault, and fails unless its test notices."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from planted.plants import PLANTS

ROOT = Path(__file__).parents[2]

# Any other exception shows only that the planted code is broken, and not that its answer is wrong.
VERDICTS = ("AssertionError", "assert ", "Failed: ")


def first_failure(tests, planted=""):
    """The name and the message of the first test to fail, or None."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        options = ["-x", "-p", "planted.plants", "-p", "no:cacheprovider", "--junitxml", report]
        run = subprocess.run(
            [sys.executable, "-m", "pytest", *options, *(f"test/{test}" for test in tests)],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": str(ROOT / "test"), "PLANTED": planted},
            capture_output=True,
            text=True,
        )
        if run.returncode == 0:
            return None
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            if (failure := case.find("failure")) is not None:
                return case.get("name"), failure.get("message").strip().splitlines()[0]
    sys.exit(f"pytest could not run {', '.join(tests)}\n{run.stdout}{run.stderr}")


def try_plant(name):
    """Whether the fault was caught, and how."""
    test = PLANTS[name][1]
    if (failure := first_failure([test], name)) is None:
        return False, f"SURVIVES {test}"
    case, message = failure
    if not message.startswith(VERDICTS):
        return False, f"ONLY CRASHES {case}: {message}"
    return True, f"caught by {case}"


def main():
    parser = argparse.ArgumentParser("planted", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PLANTS, default=list(PLANTS), metavar="NAME")
    names, caught = parser.parse_args().only, 0
    if failure := first_failure(sorted({PLANTS[name][1] for name in names})):
        sys.exit(f"{failure[0]} fails with no fault planted: {failure[1]}")
    for name in names:
        is_caught, how = try_plant(name)
        caught += is_caught
        print(f"{name}: {how}", flush=True)
    print(f"{caught} of {len(names)} planted faults were caught")
    return caught < len(names)


if __name__ == "__main__":
    sys.exit(main())
