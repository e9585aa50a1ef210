"""Makes a Python function from a seed, by filling the holes of forms."""

import ast
import random
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from fuzz.python import forms

HOLE = re.compile(r"\$(\+?)([A-Za-z]+)(\d?)")
MOST_STEPS = 400
"""Of a nest of loops, which may well be unrolled."""
CALLS = 3


class Program(NamedTuple):
    """The source defines `f`. The seed gives its arguments."""

    source: str
    seed: int

    def calls(self):
        """New arrays each time. All calls have the same types, and so the later ones are warm."""
        rng, size = np.random.default_rng(self.seed), length(self.seed)
        for _ in range(CALLS):
            a, b = rng.integers(-5, 10, (2, size))
            x, m = rng.integers(-20, 20, size) / 4, rng.integers(-5, 10, (size, size))
            yield a.copy(), b.copy(), x, m, int(rng.integers(size + 1))


def length(seed):
    return (5, 12, 18, 40, 40)[seed % 5]


class Scope(NamedTuple):
    names: tuple = ()
    """Pairs of a kind and a variable."""
    steps: int = 1
    in_loop: bool = False
    depth: int = 0

    def of(self, kind):
        return [name for its, name in self.names if its == kind]


class Writer:
    """Each program has only a few features, so that one refusal does not hide all the rest."""

    def __init__(self, seed):
        self.random, self.size, self.count = random.Random(seed), length(seed), 0
        every = sorted({*forms.FEATURES, *forms.MORE_EXPRESSIONS, *forms.VARIABLES} - {""})
        self.features = self.random.sample(every, self.random.randint(1, 3))
        self.special = [x for name in self.features for x in forms.FEATURES.get(name, ())]
        self.branches = forms.BRANCHES if self.random.random() < 0.6 else []
        self.expressions = defaultdict(list, {k: list(x) for k, x in forms.EXPRESSIONS.items()})
        for name in self.features:
            for kind, more in forms.MORE_EXPRESSIONS.get(name, {}).items():
                self.expressions[kind] += more
        self.variables = [x for name in ("", *self.features) for x in forms.VARIABLES.get(name, ())]
        self.result = "return " + ", ".join(name for kind, name, _ in self.variables if kind)

    def function(self):
        names = [(kind, name) for kind, name, _ in self.variables]
        if self.random.random() < 0.5:  # It writes into its arguments.
            names += [("vec", "a"), ("vec", "b"), ("fvec", "x"), ("mat", "m")]
        start = [f"{name} = {x}".replace("$N", str(self.size)) for _, name, x in self.variables]
        if self.random.random() < 0.5:
            start = [line.replace(f"np.zeros({self.size}, int)", "a * 2") for line in start]
        lines = []
        while not any(line.startswith(" ") for line in lines):
            lines = self.block(Scope(tuple(names)))
        return "\n ".join(["def f(a, b, x, m, n):", *start, *lines, self.result])

    def block(self, scope):
        lines = []
        for _ in range(self.random.choice([1, 2, 2, 3])):
            more, scope = self.statement(self.form_for(scope), scope)
            lines += more
        return lines

    def form_for(self, scope):
        has_room = scope.steps * self.size <= MOST_STEPS
        loops = forms.LOOPS if has_room else forms.SHORT_LOOPS
        groups = [forms.ASSIGNMENTS, self.special, self.branches, loops]
        weights = [4, 5, 3, 1] if scope.depth else [1, 4, 1, 6]

        def fits(form):
            if "$body" in form and scope.depth >= 3:
                return False
            is_long = re.search(r"\b(for|while) ", form) and form not in forms.SHORT_LOOPS
            return (has_room or not is_long) and (scope.in_loop or "$jump" not in form)

        while True:
            (group,) = self.random.choices(groups, weights)
            if group and fits(form := self.random.choice(group)):
                return form

    def statement(self, form, scope):
        """Its lines, and the scope after it."""
        lines, filled, scopes = [], {}, {0: scope}
        for line in form.split("\n"):
            text = line.lstrip()
            level = len(line) - len(text)
            here = scopes[level]
            if text == "$body":
                lines += [" " * level + x for x in self.block(here._replace(depth=scope.depth + 1))]
                continue
            new = []
            text = HOLE.sub(lambda x, new=new: self.declared(x, filled, new), text)
            inner = here._replace(names=(*here.names, *new))
            is_comprehension = " for " in text
            left, is_assignment, right = text.partition(" = ")
            if is_comprehension and is_assignment:
                items, _, source = right.partition(" in ")
                source, has_test, test = source.partition(" if ")
                parts = [(left + " = ", here), (items + " in ", inner), (source + has_test, here)]
                text = "".join(self.fill(*x, filled) for x in [*parts, (test, inner)])
            else:
                text = self.fill(text, here, filled)
            lines.append(" " * level + text)
            if text.startswith(("for ", "while ")):
                steps = 3 if form in forms.SHORT_LOOPS else self.size
                scopes[level + 1] = inner._replace(steps=here.steps * steps, in_loop=True)
            elif text.endswith(":"):
                scopes[level + 1] = inner
            elif not is_comprehension:
                scopes[level] = inner
        return lines, scopes[0]

    def declared(self, hole, filled, new):
        is_new, kind, digit = hole.groups()
        if not is_new:
            return hole[0]
        self.count += 1
        name = {"at": "i", "int": "k", "float": "z", "vec": "r", "sel": "s", "name": "t"}[kind]
        name += str(self.count)
        new.append((kind, name))
        if digit:
            filled[kind, digit] = name
        return name

    def fill(self, text, scope, filled, depth=0):
        def one(hole):
            _, kind, digit = hole.groups()
            if not digit:
                return self.expression(kind, scope, depth)
            if (kind, digit) not in filled:
                filled[kind, digit] = self.expression(kind, scope, depth)
            return filled[kind, digit]

        return HOLE.sub(one, text)

    def expression(self, kind, scope, depth):
        if kind in ("N", "return"):
            return str(self.size) if kind == "N" else self.result
        if kind.isupper():
            names = scope.of(kind.lower()) or {"AT": ["1", "2"], "VIEW": ["b"]}[kind]
            return self.random.choice([*names, *names[-2:]])
        choices = self.expressions[kind]
        if depth >= self.random.randint(1, 2):
            choices = [x for x in choices if not re.search(rf"\$({kind}|cond|mask)", x)] or choices
        if depth > 3:
            choices = choices[:1]
        return self.fill(self.random.choice(choices), scope, {}, depth + 1)


def generate(seed):
    function = Writer(seed).function()
    helpers = [source for name, source in forms.HELPERS.items() if f"{name}(" in function]
    return Program(ast.unparse(ast.parse("\n".join([*helpers, function]))) + "\n", seed)
