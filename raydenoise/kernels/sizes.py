"""The sizes that kernels and their callers agree on."""

LANES = 16
"""Floats in a vector."""
LONGEST_WINDOW = 31

Triple = tuple[int, int, int]
"""Along z, y and x."""


def whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES
