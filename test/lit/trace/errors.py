# RUN: not edgewise dump %s:pick --arg 'f32[2,0,3]' 2>&1 | FileCheck %s
# RUN: not edgewise dump %s:branch --arg f32 2>&1 | FileCheck %s --check-prefix BRANCH
import numpy as np


def pick(scores):
    return np.argmax(scores, axis=-2)


def branch(x):
    return x if x > 0 else [x]


# CHECK:      errors.py:7: argmax cannot reduce axis 1 (given as -2) of f32[2,0,3]: it is empty
# CHECK-NEXT:     return np.argmax(scores, axis=-2)
# CHECK-NEXT: hint: an empty axis has no largest element

# BRANCH:      errors.py:11: this expression is an array at {{.*}}, but a list of 1
# BRANCH-NEXT:     return x if x > 0 else [x]
# BRANCH-NEXT: hint: give both one shape and type
