"""Changes the brightness of a uint8 photograph, without wrapping around at black or white.

Usage: python examples/brightness.py
"""

import numpy as np

import edgewise as ew


@ew.jit
def adjust_brightness(image, delta):
    """`delta` is a share of the full range, from -1 to 1. A new one does not compile again."""
    brighter = np.clip(image.astype(np.float32) / 255 + delta, 0, 1)
    # The cast truncates; the half makes it round, so that a delta of 0 changes nothing.
    return ew.saturate_cast(brighter * 255 + 0.5, np.uint8)


def main():
    ramp = np.linspace(0, 255, 8).astype(np.uint8)
    for delta in (-0.2, 0.0, 0.2):
        print(f"{delta:+}: {adjust_brightness(ramp, delta)}")


if __name__ == "__main__":
    main()
