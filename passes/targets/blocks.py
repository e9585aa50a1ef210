"""What the schedules for top_k share: they search the blocks' maxima, and then k blocks."""

import math


def balanced_block(length: int, k: int) -> int:
    """A power of two near sqrt(length / k), which makes the two searches equally long."""
    return 1 << (math.isqrt(2 * length // k).bit_length() - 1)
