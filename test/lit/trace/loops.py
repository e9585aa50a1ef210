# RUN: edgewise dump %s:smooth --arg 'f64[10000]' | FileCheck %s
import numpy as np


def smooth(x):
    y = np.zeros(len(x))
    for i in range(1, len(x)):
        if x[i] > 0:
            y[i] = 0.5 * y[i - 1] + x[i]
    return y


# One scan does all the steps, the first too. The counter's range makes checks needless.
# CHECK-NOT: gather
# CHECK:     scan {{.*}}length = 9999
# CHECK-NOT: check
# CHECK:     cond
# CHECK-NOT: check
# CHECK:     scatter
# CHECK-NOT: {{scan|check}}
