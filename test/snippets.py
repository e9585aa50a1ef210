"""Finds the Python in the manual."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
_FENCED = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def snippets(page):
    """Each ```python block, after enough empty lines that a traceback gives the page's line."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, match.start(2)) + re.sub(f"(?m)^{match[1]}", "", match[2])
        for match in _FENCED.finditer(text)
    ]


def run_page(page, folder):
    """A page gets a process of its own, as its reader would give it."""
    lines = []
    for snippet in snippets(page):
        lines += snippet.splitlines()[len(lines) :]
    script = folder / f"page_{page.stem}.py"
    script.write_text("\n".join(lines), encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, f"line numbers are those of {page.name}:\n{done.stderr}"
