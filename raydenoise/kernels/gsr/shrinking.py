"""Shrinks the singular values of each group's residual, without decomposing it.

For a residual E with Gram matrix G = E Eᵀ, what shrinking takes away is h(G) E, where h is one
less the gain. The eigenvalues of G span many decades, but those of X = 2 s (G + s I)⁻¹ − I lie
in [−1, 1], where h is close to a polynomial of low degree. So an inverse and a few products do
it, for every singular value, with no iteration and no branch.
"""

import math
from typing import Any

from numba import types

from raydenoise.kernels.compiling import kernel, reads, writes
from raydenoise.kernels.gsr import matrices
from raydenoise.kernels.gsr.patches import gather_residuals, scatter
from raydenoise.kernels.gsr.vectors import BLOCK
from raydenoise.kernels.simd import where
from raydenoise.kernels.sizes import LANES

# Rounding moves G's eigenvalues by less than this share of its trace. Adding as much to them all
# keeps X within [−1, 1], and errs towards leaving a group as it is.
_ROUNDING = 2e-6
# Past this trace / s, the polynomial's rounding errors would be as large as what it takes away.
_UNRESOLVABLE = 1e8


def buffer_shapes(members: int, pixels: int, degree: int) -> list[tuple[int, ...]]:
    """Of the five arrays that `shrink` works in. Any degree n² or n (n + 1) will do."""
    rows, columns = -(-members // BLOCK) * BLOCK, -(-pixels // LANES) * LANES
    # An odd pitch keeps a column's entries from competing for one set of the cache.
    group = (rows, columns + BLOCK + 1, LANES)
    powers = degree // math.isqrt(degree)
    symmetric = matrices.symmetric_size(members)
    return [(LANES, columns + LANES), group, group, (powers + 2, symmetric), (rows, BLOCK, LANES)]


@kernel(
    reads(3),
    reads(2, types.int32),
    types.UniTuple(types.intp, 2),
    types.float32,
    reads(1),
    types.Tuple([writes(dimensions) for dimensions in (2, 3, 3, 2, 3)]),
    writes(3),
)
def shrink(
    tile: Any,
    groups: Any,
    patch: tuple[int, int],
    pole: float,
    coefficients: Any,
    buffers: tuple[Any, ...],
    sums: Any,
) -> None:
    """Adds what is taken from each patch to `sums`, which is shaped like `tile`.

    `pole` is s, and `coefficients` are h's in rising powers of X.
    """
    staging, residuals, removed, powers, panel = buffers
    members, pixels = groups.shape[1], tile.shape[0] * patch[0] * patch[1]
    pitch = residuals.shape[1] * LANES
    # Either Gram matrix gives the same result, so the smaller is used.
    if members <= pixels:
        rows, columns, strides = members, pixels, (pitch, LANES)
    else:
        rows, columns, strides = pixels, members, (LANES, pitch)
    side = (rows + BLOCK - 1) // BLOCK
    x = powers[0]
    for first in range(0, groups.shape[0], LANES):
        batch = groups[first : first + LANES]
        gather_residuals(tile, batch, patch, staging, residuals)
        matrices.gram(residuals, strides, side, columns, x)

        energy = matrices.trace(x, side)
        shift = energy * _ROUNDING + pole
        scale = 1 / (energy + shift)
        matrices.scale_and_shift(x, side, scale, shift * scale)
        matrices.sweep(x, side, panel)
        slope = scale * pole * 2
        matrices.scale_and_shift(x, side, 0 - slope, slope * 2 - 1)

        share = powers[matrices.polynomial(powers, side, coefficients)]
        resolvable = where(slope > 2 / _UNRESOLVABLE, 1, 0)
        matrices.apply(share, side, residuals, strides, columns, resolvable, removed)
        scatter(removed, batch, patch, staging, sums)
