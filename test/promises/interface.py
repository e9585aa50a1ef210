"""The public names, signatures and flags. Run it to add what is new to interface.txt."""

import argparse
import dataclasses
import inspect
import sys
from pathlib import Path

import edgewise as ew
from edgewise.cli import make_parser
from edgewise.driver.array import DeviceArray
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.indexing.updates import Updater
from edgewise.testing._report import Disagreement, Report, Row

SNAPSHOT = Path(__file__).with_name("interface.txt")
MODULES = [ew, ew.optim, ew.nn, ew.math, ew.random, ew.testing]
_PYTHONS_OWN = {*dir(tuple), *dir(Exception), "__post_init__", "__replace__"} - {*vars(ew.Array)}
_MADE_BY_US = (ew.Array, ew.Program)
"""Functions return these. Their constructors are not for users."""
_UNNAMED = {
    "an array with data": DeviceArray,
    "a traced array": Tracer,
    "edgewise.Array.at": Updater,
    "a report": Report,
    "a report's row": Row,
    "a report's disagreement": Disagreement,
}
"""Users hold objects of these classes, which have no public name."""
_INTERNAL = {"a report.note"}


def _shown(default):
    text = getattr(default, "__name__", None) or repr(default)
    return "..." if " at 0x" in text else text.replace(" ", "")


def _parameters(function):
    """As Python writes them, without the annotations, and with a `*` before the keywords."""
    try:
        given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    except (TypeError, ValueError):
        return []
    before, after = [], []
    for p in given:
        name = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "") + p.name
        name += "/" * (p.kind is p.POSITIONAL_ONLY)
        word = name if p.default is p.empty else f"{name}={_shown(p.default)}"
        (after if p.kind >= p.KEYWORD_ONLY else before).append(word)
    return before + ["*"] * bool(after) + after


def _members(name, cls):
    yield from ((f"{name} is {x.__name__}", []) for x in cls.__bases__ if issubclass(x, Exception))
    if dataclasses.is_dataclass(cls):
        yield from ((f"{name}.{field.name}", []) for field in dataclasses.fields(cls))
    for member, found in inspect.getmembers_static(cls):
        if issubclass(cls, ew.Array) and cls is not ew.Array and member not in vars(cls):
            continue
        if member in _PYTHONS_OWN:
            continue
        if not member.startswith("_"):
            yield f"{name}.{member}", _parameters(getattr(cls, member))
        elif member.startswith("__") and inspect.isfunction(found) and member != "__init__":
            yield f"{name}.{member}", []


def _names(module):
    for name in module.__all__:
        found, path = getattr(module, name), f"{module.__name__}.{name}"
        is_ours = getattr(found, "__module__", "").startswith("edgewise")
        yield (
            path,
            _parameters(found) if is_ours and not any(found is x for x in _MADE_BY_US) else [],
        )
        if is_ours and inspect.isclass(found):
            yield from _members(path, found)


def _flags(name, parser):
    positional = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command, subparser in action.choices.items():
                yield from _flags(f"{name} {command}", subparser)
            continue
        if not action.option_strings:
            positional.append(action.dest + "=..." * (action.nargs in ("?", "*")))
        for flag in action.option_strings or [action.dest]:
            takes = ["value"] * (action.nargs != 0) + ["required"] * action.required
            yield f"{name} {flag}", takes
            yield from ((f"{name} {flag} {choice}", []) for choice in action.choices or ())
    yield name, positional


def current():
    names = [entry for module in MODULES for entry in _names(module)]
    names += [entry for name, cls in _UNNAMED.items() for entry in _members(name, cls)]
    names = [entry for entry in names if entry[0] not in _INTERNAL]
    return dict(sorted([*names, *_flags("$ edgewise", make_parser())]))


def promised():
    lines = SNAPSHOT.read_text(encoding="utf-8").splitlines()
    return {name: rest.split() for name, _, rest in (line.partition(":") for line in lines)}


def keeps(old, new):
    """Whether every call that the old parameters took means the same with the new ones."""
    (old_before, old_after), (new_before, new_after) = map(_split, (old, new))
    added = new_before[len(old_before) :] + [word for word in new_after if word not in old_after]
    return (
        new_before[: len(old_before)] == old_before
        and set(old_after) <= set(new_after)
        and all("=" in word or word.startswith("*") for word in added)
    )


def _split(words):
    star = words.index("*") if "*" in words else len(words)
    return words[:star], words[star + 1 :]


def broken(old, new):
    return [name for name in old if name not in new or not keeps(old[name], new[name])]


if __name__ == "__main__":
    now = current()
    if SNAPSHOT.exists() and (names := broken(promised(), now)):
        sys.exit(f"these were promised, and are gone or changed: {', '.join(names)}")
    text = "".join(" ".join([f"{name}:", *words]) + "\n" for name, words in now.items())
    SNAPSHOT.write_text(text, encoding="utf-8")
