"""The power by frequency of small blocks, one vector wide and high."""

import numpy as np
from numba import types

from raydenoise.core.image import Array
from raydenoise.kernels import simd
from raydenoise.kernels.compiling import kernel, reads, step, writes
from raydenoise.kernels.sizes import LANES


def block_powers(blocks: Array, basis: Array, bins: Array, count: int) -> Array:
    """For each block, the squares of basis × block × basisᵀ, summed into `count` `bins`."""
    out = np.zeros((len(blocks), count), np.float32)
    bases = np.stack([basis, basis.T])
    work = np.empty((2, LANES, LANES), np.float32)
    _add_powers(np.ascontiguousarray(blocks), bases, bins.astype(np.uintp).ravel(), work, out)
    return out


@step
def _multiply(left: Array, right: Array, offset: float, out: Array) -> None:
    """out = left × (right − offset)."""
    for row in range(LANES):
        total = simd.spread(0)
        for k in range(LANES):
            total = simd.fma(simd.load(right, k * LANES) - offset, left[row, k], total)
        simd.store(out, row * LANES, total)


@kernel(reads(3), reads(3), reads(1, types.uintp), writes(3), writes(2))
def _add_powers(blocks: Array, bases: Array, bins: Array, work: Array, out: Array) -> None:
    for index in range(len(blocks)):
        # Without its level, a block's faint detail survives float32.
        _multiply(bases[0], blocks[index], blocks[index, 0, 0], work[0])
        _multiply(work[0], bases[1], 0.0, work[1])
        for x in range(LANES):
            for y in range(LANES):
                out[index, bins[y * LANES + x]] += work[1, y, x] * work[1, y, x]
