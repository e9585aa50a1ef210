import re
import runpy

import pytest
from snippets import ROOT, run_page, snippets

from edgewise.cli import SUBCOMMANDS, make_parser

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# `make test-torch` runs the page that needs PyTorch.
RUNNABLE = [page for page in PAGES if snippets(page) and page.name != "pytorch.md"]


def name(page):
    return page.name


@pytest.mark.parametrize("page", RUNNABLE, ids=name)
def test_snippets_run_in_order(page, tmp_path):
    run_page(page, tmp_path)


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
