"""The default seed follows the source and nothing else, and a run says what it was."""

import re
import subprocess
import sys

import pytest
from snippets import ROOT
from table.seed import source_seed

SOURCES = {"top/a.py": "x = 1\ny = 2\n", "inner/deep/b.py": "z = 3\n"}


def seed_of(root, files):
    project = '[tool.setuptools.package-dir]\n"p" = "top"\n"p.inner" = "inner"\n'
    for name, text in {"pyproject.toml": project, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return source_seed(root)


def test_a_change_to_any_source_changes_the_seed(tmp_path):
    changes = [{}, *({name: "x = 4\n"} for name in [*SOURCES, "top/new.py"])]
    seeds = {seed_of(tmp_path / str(i), SOURCES | change) for i, change in enumerate(changes)}
    assert len(seeds) == len(changes)


def test_the_place_the_line_endings_and_other_files_do_not_count(tmp_path):
    other = {name: text.replace("\n", "\r\n") for name, text in reversed(SOURCES.items())}
    other |= {"test/c.py": "w = 5\n", "top/notes.txt": "words\n"}
    assert seed_of(tmp_path / "one", SOURCES) == seed_of(tmp_path / "other", other)


@pytest.mark.share(0)
def test_a_quiet_run_prints_its_seed():
    """The first file also shows that `python -m pytest` finds the helpers in test/api."""
    tests = ["test/api/nn/test_layers_on_backends.py", "test/table/test_table.py::test_errors"]
    command = [sys.executable, "-m", "pytest", "--quiet", "--collect-only", *tests]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert re.findall(r"--share (\w+)", run.stdout) == [source_seed(ROOT)]
