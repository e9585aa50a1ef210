"""Plants each fault in a copy of the package, and fails unless its test notices."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from xml.etree import ElementTree

from planted.plants import PLANTS

ROOT = Path(__file__).parents[2]
# Any other exception shows only that the planted code is broken, and not that its answer is wrong.
VERDICTS = ("AssertionError", "assert ", "Failed: ")


def copy_package(site):
    """Returns where each of the source folders went."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["setuptools"]["package-dir"]
    return {
        folder: shutil.copytree(ROOT / folder, site.joinpath(*name.split(".")))
        for name, folder in sorted(packages.items())
    }


def first_failure(tests, site):
    """The name and the message of the first test to fail on the copy, or None."""
    report = site / "report.xml"
    command = [sys.executable, "-m", "pytest", "-x", "-p", "no:cacheprovider", "--junitxml", report]
    run = subprocess.run(
        [*command, *(f"test/{test}" for test in tests)],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    if run.returncode == 0:
        return None
    for case in ElementTree.parse(report).iter("testcase"):
        if (failure := case.find("failure")) is not None:
            return case.get("name"), failure.get("message").strip().splitlines()[0]
    sys.exit(f"pytest could not run {', '.join(tests)}\n{run.stdout}{run.stderr}")


def try_plant(plant, site, folders):
    """Whether the fault was caught, and how."""
    folder, _, rest = plant.file.partition("/")
    path = folders[folder] / rest
    text = path.read_text() if path.exists() else ""
    if text.count(plant.right) != 1:
        return False, f"NO LONGER APPLIES to {plant.file}"
    path.write_text(text.replace(plant.right, plant.wrong))
    failure = first_failure([plant.test], site)
    path.write_text(text)
    if failure is None:
        return False, f"SURVIVES {plant.test}"
    name, message = failure
    if not message.startswith(VERDICTS):
        return False, f"ONLY CRASHES {name}: {message}"
    return True, f"caught by {name}"


def main():
    parser = argparse.ArgumentParser("planted", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PLANTS, default=list(PLANTS), metavar="NAME")
    plants = {name: PLANTS[name] for name in parser.parse_args().only}
    with tempfile.TemporaryDirectory() as temporary:
        site, caught = Path(temporary), 0
        folders = copy_package(site)
        if failure := first_failure(sorted({plant.test for plant in plants.values()}), site):
            sys.exit(f"{failure[0]} fails with no fault planted: {failure[1]}")
        for name, plant in plants.items():
            is_caught, how = try_plant(plant, site, folders)
            caught += is_caught
            print(f"{name}: {how}", flush=True)
    print(f"{caught} of {len(plants)} planted faults were caught")
    return caught < len(plants)


if __name__ == "__main__":
    sys.exit(main())
