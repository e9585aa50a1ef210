"""Writes functions.md from the public names and from NumPy's functions that trace."""

import inspect
from collections import defaultdict
from pathlib import Path

import numpy as np

import edgewise as ew
from edgewise.frontend.dispatch import FUNCTIONS

HEAD = """\
# Functions

<!-- Written by docs/generate_functions.py. Edit the docstrings. -->

Every public name, then [the NumPy functions that trace](#numpy). `help(ew.name)` gives a
signature and the rest of a description.
"""


def summary(thing):
    paragraph = (inspect.getdoc(thing) or "").partition("\n\n")[0]
    return " ".join(paragraph.split()).replace("|", "\\|")


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def module_section(module):
    members = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    lines = [f"\n## {module.__name__}\n", "| name | what it is |", "|---|---|"]
    lines += [f"| `{name}` | {summary(x)} |" for name, x in members.items() if callable(x)]
    if others := [name for name, x in members.items() if not (callable(x) or inspect.ismodule(x))]:
        lines.append(f"\nConstants: {listed(others)}.")
    return lines + [y for x in members.values() if inspect.ismodule(x) for y in module_section(x)]


def in_numpy(path):
    thing = np
    for part in path.split("."):
        thing = getattr(thing, part, None)
    return thing


def numpy_section():
    by_initial, by_method = defaultdict(list), defaultdict(list)
    for path in sorted(FUNCTIONS):
        owner, _, name = path.rpartition(".")
        if in_numpy(path) is None:
            continue
        if isinstance(in_numpy(owner), np.ufunc):
            by_method[name].append(owner)
        else:
            by_initial[f"`np.{owner}`" if owner else name[0]].append(name)
    count = sum(map(len, by_initial.values()))
    lines = [
        "\n## NumPy\n",
        f"These {count} functions, aliases included, take traced arrays. Any other is a",
        "`TraceError` that names it, and so is a keyword that edgewise lacks.\n",
        "| under | functions |",
        "|---|---|",
    ]
    groups = sorted(by_initial, key=lambda group: (len(group) > 1, group))
    lines += [f"| {group} | {listed(by_initial[group])} |" for group in groups]
    if by_method:
        lines += ["\n| method | of these ufuncs |", "|---|---|"]
        lines += [f"| `{name}` | {listed(owners)} |" for name, owners in sorted(by_method.items())]
    return lines


def render():
    return "\n".join([HEAD.rstrip(), *module_section(ew), *numpy_section()]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("functions.md").write_text(render(), encoding="utf-8")
