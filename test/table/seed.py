"""The seed of the table's share. It follows the source, so each change meets other cases."""

import hashlib
import tomllib

import pytest


def source_seed(root):
    """A short hash of the packages' Python files, whatever their line endings."""
    project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
    folders = project["tool"]["setuptools"]["package-dir"].values()
    paths = {path for folder in folders for path in (root / folder).rglob("*.py")}
    digest = hashlib.sha256()
    # Paths sort in another order on Windows, and an editor's lock may be a link to nothing.
    for path in sorted((path for path in paths if path.is_file()), key=lambda path: path.parts):
        digest.update(b"\n".join(path.read_bytes().splitlines()) + b"\0")
    return digest.hexdigest()[:8]


class SeedReport:
    """A plugin that ends each run of the table with its seed."""

    def __init__(self, config):
        self.config, self.has_cases = config, False

    def note(self, ids):
        self.has_cases |= any("table/test_table.py::" in each for each in ids)

    def pytest_collection_finish(self, session):
        self.note(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids):
        """With xdist, the process that prints collects nothing itself."""
        self.note(ids)

    def pytest_terminal_summary(self, terminalreporter):
        if self.has_cases:
            seed = self.config.getoption("share")
            terminalreporter.write_line(f"The seed is {seed}. To repeat: --share {seed}")
