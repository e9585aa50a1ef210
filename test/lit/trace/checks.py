# RUN: edgewise dump %s:look_up --arg 'f32[10]' --arg 'i64[3]' | FileCheck %s
import numpy as np


def look_up(table, rows):
    """An index that is data is checked. One that argmax found on the same axis is not."""
    return table[np.argmax(table)], table[rows]


# CHECK:      = argmax %table
# CHECK-NOT:  {error =
# CHECK:      = gather %table
# CHECK:      = call %rows, %table {name = "index"}
# CHECK-NEXT:   body({{%[0-9]+}}: i64[3], [[TABLE:%[0-9]+]]: f32[10])
# CHECK:        check {{.*}} {error = "BoundsError"
# CHECK:        = gather [[TABLE]]
