"""Differentiates IR. Each op's record has one rule, from which both modes follow."""

from edgewise.passes.transforms.autodiff.activity import blocker
from edgewise.passes.transforms.autodiff.forward import push_forward
from edgewise.passes.transforms.autodiff.reverse import Rows, first_run, linearize, transposed
from edgewise.passes.transforms.autodiff.steps import or_zeros

__all__ = ["Rows", "blocker", "first_run", "linearize", "or_zeros", "push_forward", "transposed"]
