import re
import runpy
import subprocess
import sys

import pytest
from snippets import ROOT, snippets

from edgewise.cli import SUBCOMMANDS, make_parser

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def name(page):
    return page.name


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=name)
def test_snippets_run_in_order(page, tmp_path):
    """A page gets a process of its own, as its reader would give it."""
    lines = []
    for snippet in snippets(page):
        lines += snippet.splitlines()[len(lines) :]
    script = tmp_path / f"page_{page.stem}.py"
    script.write_text("\n".join(lines), encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, f"line numbers are those of {page.name}:\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_op_reference_is_current():
    render = runpy.run_path(str(ROOT / "docs" / "generate_ops.py"))["render"]
    written = (ROOT / "docs" / "ops.md").read_text(encoding="utf-8")
    assert written == render(), "run: uv run python docs/generate_ops.py"


@pytest.mark.parametrize("module", SUBCOMMANDS, ids=lambda module: module.__name__)
def test_each_flag_is_in_the_manual(module, capsys):
    command = module.__name__.rpartition(".")[2]
    with pytest.raises(SystemExit):
        make_parser().parse_args([command, "--help"])
    flags = set(re.findall(r"--[a-z][a-z-]+", capsys.readouterr().out)) - {"--help"}
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert f"edgewise {command}" in manual
    assert {flag for flag in flags if flag not in manual} == set()
