# RUN: edgewise dump %s:pick --arg 'f32[batch,4]' --arg 'f32[4,10]' | FileCheck %s
# RUN: edgewise dump %s:pick --arg 'f32[batch,4]' --arg 'f32[4,10]' --stage canonical \
# RUN:   | FileCheck %s --check-prefix CANONICAL
import numpy as np

import edgewise as ew


def pick(x, w):
    scores = ew.relu6(ew.relu(x @ w))
    return np.argmax(scores, axis=-1), scores.max(axis=1)


# CHECK:      func @pick(%x: f32[batch,4], %w: f32[4,10]) -> (i64[batch], f32[batch]) {
# CHECK-NEXT:   %0 = dot %x, %w {left = [1], right = [0]} : f32[batch,10]  loc("{{.*}}stages.py":10)
# CHECK-NEXT:   %1 = relu %0
# CHECK-NEXT:   %2 = relu6 %1
# CHECK-NEXT:   %3 = argmax %2 {axes = [-1]} : i64[batch]  loc("{{.*}}stages.py":11)
# CHECK-NEXT:   %4 = max %2 {axes = [1]}
# CHECK-NEXT:   return %3, %4

# CANONICAL:      %1 = relu6 %0
# CANONICAL-NEXT: %2, %3 = max_with_index %1 {axes = [1], merged = true} {{.*}}stages.py":11)
# CANONICAL-NEXT: return %3, %2
