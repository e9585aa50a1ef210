"""Changes that keep enough of an input's form to get past a reader's first checks."""

import json
import re

SEPARATOR = b"\xff--\xff"
"""Stands between the parts of an input, which a reader's `pack` puts into their container."""

_TOKEN = re.compile(r'"(?:\\.|[^"\\\n])*"|[%@]?[\w.]+|->|==|>=|//|\s+|.')
_NUMBERS = [0, 1, 2, 3, -1, 33, 4096, 4097, 2**31, 2**40, 2**48, 2**62, 2**63 - 1, 2**63, 2**64]
_SIZES = ["n", "(n // 2)", "min(n, 3)", "max(n, 1)", "n*n", "n - 1", "-n", "(7 // n)", "1e999"]
_WORDS = ["bool", "i8", "u64", "i64", "f16", "bf16", "f32", "f64", "c64", "true", "nan", "None"]
_STRINGS = ["", "a b", "class", "_a", "\ufb01", "fi", "\ud800", "\0", "{0}", "array", "BOOL", "F4"]


def mutate(data, rng, mutate_bytes, donors):
    """One part changed: as JSON if it is that, or as tokens, or as bytes."""
    parts = data.split(SEPARATOR)
    at = rng.randrange(len(parts))
    donor = rng.choice(donors).split(SEPARATOR)
    parts[at] = _mutate_part(parts[at], rng, mutate_bytes, donor[at % len(donor)])
    return SEPARATOR.join(parts)


def flip_a_byte(data, rng):
    at = rng.randrange(len(data) + 1)
    return data[:at] + rng.randbytes(rng.randrange(2)) + data[at + 1 :]


def _mutate_part(part, rng, mutate_bytes, donor):
    try:
        text = part.decode()
    except UnicodeDecodeError:
        return mutate_bytes(part)
    if not text or rng.random() < 0.15:
        return mutate_bytes(part)
    try:
        return json.dumps(_mutate_json(json.loads(text), rng)).encode()
    except (ValueError, RecursionError):
        change = rng.choice(_CHANGES)
        return change(text, rng, donor.decode(errors="ignore")).encode(errors="ignore")


def _mutate_json(root, rng):
    holder = [root]
    slots, pending = [], [holder]
    while pending:
        node = pending.pop()
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            slots.append((node, key))
            if isinstance(node[key], dict | list):
                pending.append(node[key])
    (node, key), (other, other_key) = rng.choices(slots, k=2)
    copy = json.loads(json.dumps(other[other_key]))
    match rng.randrange(7):
        case 0 if node is not holder:
            del node[key]
        case 1 if isinstance(node, list):
            node[key:key] = [node[key]] * rng.choice([1, 1, 40])
        case 2 if isinstance(node[key], dict | list):
            node[key] = _inside_itself(node[key], rng)
        case 3 | 4:
            node[key] = copy
        case _:
            alike = {int: _NUMBERS, str: _STRINGS}.get(type(node[key]), [])
            node[key] = rng.choice([*alike, None, True, 0.5, [], {}, 1, "a"])
    return holder[0]


def _inside_itself(node, rng):
    """The node with one of its inner values replaced by the node, many times over."""
    text = json.dumps(node)
    inner = [x for x in re.finditer(r'"array"|\["\w+", [^][]*\]', text) if x.start()]
    if not inner or len(text) > 200:
        return [node]
    hole, depth = rng.choice(inner), rng.choice([2, 30, 70, 200, 300, 450])
    return json.loads(text[: hole.start()] * depth + hole[0] + text[hole.end() :] * depth)


def _kind(token):
    return "0" if token.isdigit() else "a" if token[:1].isalpha() else token[:1]


def _another(token, rng, tokens):
    """A token that could stand in this one's place."""
    if token.isdigit() and rng.random() < 0.8:
        return rng.choice(_SIZES) if rng.random() < 0.3 else str(rng.choice(_NUMBERS))
    if token in _WORDS and rng.random() < 0.8:
        return rng.choice(_WORDS)
    if token.startswith('"') and rng.random() < 0.5:
        return json.dumps(rng.choice(_STRINGS))
    return rng.choice([x for x in tokens if _kind(x) == _kind(token)] or [""])


def _change_token(text, rng, donor):
    tokens = _TOKEN.findall(text)
    at = rng.choice([i for i, token in enumerate(tokens) if token.strip()] or [0])
    known = tokens + _TOKEN.findall(donor)
    run = "".join(tokens[at : at + rng.randint(1, 4)])
    choices = ["", rng.choice(known), run * rng.choice([1, 2, 31, 70]) + tokens[at]]
    tokens[at] = rng.choice([*choices, *[_another(tokens[at], rng, known)] * 5])
    return "".join(tokens)


def _change_all(text, rng, donor):
    """The same change everywhere, so that the types of a program still agree."""
    tokens = _TOKEN.findall(text)
    old = rng.choice([x for x in tokens if x.isdigit() or x in _WORDS] or tokens)
    new = _another(old, rng, _TOKEN.findall(donor))
    return "".join(new if token == old else token for token in tokens)


def _change_list(text, rng, donor):
    """A shape or a list of axes gains, loses or changes an item, in one place or in all."""
    lists = list(re.finditer(r"\[([^][]*)\]", text))
    if not lists:
        return _change_token(text, rng, donor)
    old = rng.choice(lists)
    items = old[1].split(",") if old[1] else []
    at = rng.randint(0, len(items))
    new = rng.choice([*items, *"0112", _another("0", rng, ["1"])])
    items[at : at + rng.randrange(2)] = [new] * rng.choice([0, 1, 1, 1, 2, 29])
    changed = f"[{','.join(items)}]"
    if rng.random() < 0.6:
        return text.replace(old[0], changed)
    return text[: old.start()] + changed + text[old.end() :]


def _change_line(text, rng, donor):
    lines = text.split("\n")
    at = rng.randrange(len(lines))
    lines[at : at + rng.randrange(2)] = rng.choice([[], [rng.choice(donor.split("\n"))]])
    return "\n".join(lines)


def _fix_params(text, rng, donor):
    """A program's parameters become constants, which gives constant folding work."""
    if not (head := re.search(r"(func @\w+)\((.*)\) ->(.*\{\n)", text)):
        return _change_token(text, rng, donor)
    params = re.findall(r"(%\w+): (\w+\[[^]]*\])", head[2])
    lines = [
        f"{name} = constant {{value = {'true' if 'bool' in type else 1}}} : {type}\n"
        for name, type in params
    ]
    start = f"{head[1]}(%sized: f32[n]) ->{head[3]}"
    return text[: head.start()] + start + "".join(lines) + text[head.end() :]


_CHANGES = [*[_change_token, _change_all, _change_list] * 3, _change_line, _fix_params]
