"""Finds the Python in the manual."""

import re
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
