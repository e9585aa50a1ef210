"""Differentiates IR. Each op's record has one rule, from which both modes follow."""

from edgewise.passes.transforms.autodiff.activity import blocker
from edgewise.passes.transforms.autodiff.forward import push_forward
from edgewise.passes.transforms.autodiff.reverse import Rows, linearize, transposed
from edgewise.passes.transforms.autodiff.steps import replayed

__all__ = ["Rows", "blocker", "linearize", "push_forward", "replayed", "transposed"]
