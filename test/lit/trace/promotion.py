# RUN: edgewise dump %s:mix --arg 'i8[2,3]' --arg 'f16[3]' --static scale=2.5 | FileCheck %s


def mix(counts, weights, scale):
    """The frontend spells out each conversion and broadcast, and Python's numbers are weak."""
    return (counts + 1) * weights * scale


# CHECK:      func @mix(%counts: i8[2,3], %weights: f16[3]) -> (f16[2,3]) {
# CHECK:        add %counts, {{%[0-9]+}} : i8[2,3]
# CHECK-DAG:    convert {{%[0-9]+}} : f16[2,3]
# CHECK-DAG:    broadcast %weights {axes = [1]} : f16[2,3]
# CHECK:        constant {value = 2.5} : f16[2,3]
