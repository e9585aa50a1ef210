"""Writes functions.md, the list of NumPy's functions that trace: python docs/list_functions.py"""

import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np

import edgewise as ew
from edgewise.frontend.dispatch import FUNCTIONS
from edgewise.frontend.mutation import WRITERS

PAGE = Path(__file__).with_name("functions.md")
INTRODUCTION = """\
# Functions

These NumPy functions trace; [numpy.md](numpy.md) says where they differ. A name in bold is also in
`edgewise`. `python docs/list_functions.py` writes this page.
"""
NEWER_THAN_NUMPY_2_1 = {"matvec", "vecmat"}


def page() -> str:
    groups = defaultdict(list)
    for name in sorted([*FUNCTIONS, *(function.__name__ for function in WRITERS)]):
        owner, _, last = name.rpartition(".")
        theirs = vars(np).get(owner or name)
        if owner and isinstance(theirs, np.ufunc):
            if last == "outer":
                groups["Ufuncs with `reduce`, `accumulate` and `outer`"].append(f"`{owner}`")
            elif last == "reduceat":
                groups["Ufuncs with `reduceat`"].append(f"`{owner}`")
        elif owner:
            groups[f"`numpy.{owner}`"].append(f"`{last}`")
        elif theirs is not None or name in NEWER_THAN_NUMPY_2_1:
            is_ours = getattr(ew, name, None) is FUNCTIONS.get(name, ...)
            groups["`numpy`"].append(f"**`{name}`**" if is_ours else f"`{name}`")
    order = sorted(groups, key=lambda title: (title[0] != "`", title.strip("`")))
    sections = (
        f"\n## {title}\n\n{textwrap.fill(', '.join(groups[title]), 100)}\n" for title in order
    )
    return INTRODUCTION + "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
