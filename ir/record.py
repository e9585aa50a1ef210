"""The record of an op: its doc, attributes, type rule, NumPy reference and derivative."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from edgewise.ir import builder
from edgewise.ir.core import OPS, Function, Trait, Value
from edgewise.ir.types import TensorType

Rule = Callable[..., Any]
R = TypeVar("R", bound=Rule)

_REGIONS = (Function, Function | None)


class OpDef:
    """What there is to know about one kind of op. Calling it builds that op.

    The type rule's signature declares the op: positional parameters are operands, keyword-only
    ones are attributes, and attributes annotated `Function` are regions. In IR text, attributes
    called `shape` and `dtype` are read off the last result's type.
    """

    def __init__(self, type_rule: Rule, name: str, traits: Trait = Trait.NONE) -> None:
        self.name = name
        self.doc = inspect.getdoc(type_rule) or ""
        self.traits = traits
        self.elementwise, self.effect = Trait.ELEMENTWISE in traits, Trait.EFFECT in traits
        self.type_rule = type_rule
        self.reference_rule: Rule
        self.derivative_rule: Rule | None = None
        self.expansion_rule: Rule | None = None

        parameters = inspect.signature(type_rule, eval_str=True).parameters.values()
        attributes = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
        self.arity = sum(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
        self.variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        self.attribute_types = {p.name: p.annotation for p in attributes}
        self.attribute_names = list(self.attribute_types)
        self.region_names = [p.name for p in attributes if p.annotation in _REGIONS]
        self.has_open_regions = bool(self.region_names) and Trait.OPAQUE not in traits
        self.defaults = {p.name: p.default for p in attributes if p.default is not p.empty}
        if Trait.INTERNAL not in traits:
            OPS[name] = self

    def reference(self, rule: Rule) -> Rule:
        """Sets the op's meaning: `rule(*arrays, **attrs)` in NumPy."""
        self.reference_rule = rule
        return rule

    def derivative(self, rule: Rule) -> Rule:
        """Sets `rule(op, i, *cotangents)`, which builds the cotangent of operand `i`.

        A result that nothing depends on has the cotangent None. Forward mode follows from the
        same rule. An op with neither a derivative nor an expansion blocks gradients.
        """
        self.derivative_rule = rule
        return rule

    def expansion(self, rule: Rule) -> Rule:
        """Sets `rule(*values, **attrs)`, which builds the same results from simpler ops."""
        self.expansion_rule = rule
        return rule

    def expanded(self, operands: Sequence[Value], attrs: Mapping[str, Any]) -> Sequence[Value]:
        assert self.expansion_rule is not None
        built = self.expansion_rule(*operands, **attrs)
        return [built] if isinstance(built, Value) else built

    def infer(self, types: Sequence[TensorType], attrs: Mapping[str, Any]) -> list[TensorType]:
        inferred = self.type_rule(*types, **attrs)
        return [inferred] if isinstance(inferred, TensorType) else inferred

    def many(self, *operands: Value, **attrs: Any) -> tuple[Value, ...]:
        """Builds the op and returns all of its results."""
        return builder.current().emit(self, operands, self.defaults | attrs)

    def __call__(self, *operands: Any, **attrs: Any) -> Value:
        """Builds an op with one result. A Python number takes the last value's type."""
        if not all(isinstance(x, Value) for x in operands):
            like = [x for x in operands if isinstance(x, Value)][-1].type
            operands = tuple(x if isinstance(x, Value) else splat(x, like) for x in operands)
        (result,) = self.many(*operands, **attrs)
        return result

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def define(name: str, traits: Trait = Trait.NONE) -> Callable[[Rule], OpDef]:
    """Makes the record of an op from its type rule."""
    return lambda type_rule: OpDef(type_rule, name, traits)


def registrar(table: dict[OpDef, Any]) -> Callable[..., Callable[[R], R]]:
    """Gives a decorator, as in `@rule(ops.add, ops.sub)`, that enters a rule in the table."""

    def rule(*kinds: OpDef) -> Callable[[R], R]:
        def register(fn: R) -> R:
            table.update(dict.fromkeys(kinds, fn))
            return fn

        return register

    return rule


def with_trait(trait: Trait) -> list[OpDef]:
    return [kind for kind in OPS.values() if trait in kind.traits]


def splat(number: Any, type: TensorType) -> Value:
    """A constant with the same number everywhere."""
    with np.errstate(over="ignore"):
        value = np.array(number, type.dtype)
    return OPS["constant"](value=value, shape=type.shape, dtype=type.dtype)
