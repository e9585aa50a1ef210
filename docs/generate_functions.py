"""Writes functions.md from the public names and from NumPy's functions that trace."""

import inspect
from collections import defaultdict
from pathlib import Path

import numpy as np

import edgewise as ew
from edgewise.frontend.core import numpy_protocol
from edgewise.frontend.core.table import table
from edgewise.frontend.mutation import conversions, writes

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


def traces(function):
    tables = table.functions, writes.WRITERS, numpy_protocol.METADATA, conversions.TRACED_FORMS
    return any(function in t for t in tables)


def numpy_functions():
    """Their paths below `numpy`."""
    return [
        f"{module.__name__}.{name}".removeprefix("numpy.")
        for module in (np, np.fft, np.lib.stride_tricks, np.linalg)
        for name in sorted(vars(module))
        if name[0] != "_" and callable(function := vars(module)[name]) and traces(function)
    ]


def ufunc_methods():
    methods = [x for x in table.functions if isinstance(getattr(x, "__self__", None), np.ufunc)]
    return sorted(f"{method.__self__.__name__}.{method.__name__}" for method in methods)


def numpy_section():
    by_initial, by_method = defaultdict(list), defaultdict(list)
    for path in numpy_functions():
        owner, _, name = path.rpartition(".")
        by_initial[f"`np.{owner}`" if owner else name[0]].append(name)
    for path in ufunc_methods():
        owner, _, name = path.partition(".")
        by_method[name].append(owner)
    return [
        "\n## NumPy\n",
        f"These {len(numpy_functions())} functions, aliases included, take traced arrays.",
        "Any other is a `TraceError`, and so is a keyword that edgewise lacks.\n",
        "| under | functions |",
        "|---|---|",
        *(f"| {group} | {listed(names)} |" for group, names in by_initial.items()),
        "\n| method | of these ufuncs |",
        "|---|---|",
        *(f"| `{name}` | {listed(owners)} |" for name, owners in sorted(by_method.items())),
        "| `at` | every elementwise one with one result |",
    ]


def render():
    return "\n".join([HEAD.rstrip(), *module_section(ew), *numpy_section()]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("functions.md").write_text(render(), encoding="utf-8")
