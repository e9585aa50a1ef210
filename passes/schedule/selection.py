"""argmax, argmin, max and min on a CPU."""

from edgewise.passes.rewriter import RuleSet

selection = RuleSet()
