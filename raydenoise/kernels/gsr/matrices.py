"""Algebra on sixteen matrices at once, one in each lane.

A symmetric matrix keeps its BLOCK × BLOCK blocks on and below the diagonal, one after another.
Its `side` is counted in blocks. Any other matrix is described by `Strides`.
"""

from typing import Any

from raydenoise.kernels.compiling import step
from raydenoise.kernels.gsr.vectors import BLOCK, Registers, registers
from raydenoise.kernels.simd import Vector, fma, load, spread, sqrt, store
from raydenoise.kernels.sizes import LANES

Strides = tuple[int, int]
"""How many floats lie between rows, and between columns."""

_ENTRIES = BLOCK * BLOCK
_BLOCK_FLOATS = _ENTRIES * LANES
_BLOCK_ROW = BLOCK * LANES


def symmetric_size(rows: int) -> int:
    side = -(-rows // BLOCK)
    return side * (side + 1) // 2 * _BLOCK_FLOATS


@step
def _block_at(row: int, column: int) -> int:
    return ((row * (row + 1) >> 1) + column) * _BLOCK_FLOATS


@step
def _entry_at(row: int, column: int) -> int:
    row, column = max(row, column), min(row, column)
    within = row % BLOCK * _BLOCK_ROW + column % BLOCK * LANES
    return _block_at(row // BLOCK, column // BLOCK) + within


@step
def _block_of(matrix: Any, row: int, column: int) -> tuple[Any, int, int, int]:
    """A block of a symmetric matrix as an operand. Above the diagonal it is its mirror image."""
    if column <= row:
        return matrix, _block_at(row, column), _BLOCK_ROW, LANES
    return matrix, _block_at(column, row), LANES, _BLOCK_ROW


@step
def _add_product(sums: Registers, left: Any, right: Any, depth: int) -> None:
    """sums += left × rightᵀ, where each is (array, start, *strides) of BLOCK rows by `depth`."""
    factors = registers(BLOCK)
    for inner in range(depth):
        for j in range(BLOCK):
            factors[j] = load(right[0], right[1] + j * right[2] + inner * right[3])
        for i in range(BLOCK):
            factor = load(left[0], left[1] + i * left[2] + inner * left[3])
            for j in range(BLOCK):
                sums[i * BLOCK + j] = fma(factor, factors[j], sums[i * BLOCK + j])


@step
def _store_block(matrix: Any, at: int, block: Registers) -> None:
    for entry in range(_ENTRIES):
        store(matrix, at + entry * LANES, block[entry])


@step
def _add_block(sums: Registers, matrix: Any, at: int, weight: Any) -> None:
    for entry in range(_ENTRIES):
        sums[entry] = fma(load(matrix, at + entry * LANES), weight, sums[entry])


@step
def gram(data: Any, strides: Strides, side: int, depth: int, out: Any) -> None:
    """out = data × dataᵀ."""
    for i in range(side):
        for j in range(i + 1):
            sums = registers(_ENTRIES)
            left = data, i * BLOCK * strides[0], strides[0], strides[1]
            right = data, j * BLOCK * strides[0], strides[0], strides[1]
            _add_product(sums, left, right, depth)
            _store_block(out, _block_at(i, j), sums)


@step
def trace(matrix: Any, side: int) -> Vector:
    result = spread(0)
    for row in range(side * BLOCK):
        result += load(matrix, _entry_at(row, row))
    return result


@step
def scale_and_shift(matrix: Any, side: int, scale: Vector, shift: Vector) -> None:
    """matrix = scale × matrix + shift × I."""
    for at in range(0, _block_at(side, 0), LANES):
        store(matrix, at, load(matrix, at) * scale)
    for row in range(side * BLOCK):
        at = _entry_at(row, row)
        store(matrix, at, load(matrix, at) + shift)


@step
def sweep(matrix: Any, side: int, panel: Any) -> None:
    """matrix = 2 I − matrix⁻¹, for a positive definite one with no eigenvalue above 1.

    Gauss-Jordan elimination of pivot d is the rank-one update −u uᵀ / d, where u is the pivot's
    column less 1 on the diagonal. BLOCK such updates are gathered in `panel` and made together.
    """
    for pivots in range(side):
        for i in range(side):
            _, at, down, across = _block_of(matrix, i, pivots)
            for entry in range(_ENTRIES):
                value = load(matrix, at + entry // BLOCK * down + entry % BLOCK * across)
                store(panel, i * _BLOCK_FLOATS + entry * LANES, value)
        for pivot in range(BLOCK):
            _eliminate_in_panel(panel, side * BLOCK, pivots * BLOCK, pivot)
        for i in range(side):
            for j in range(i + 1):
                sums = registers(_ENTRIES)
                left = panel, i * _BLOCK_FLOATS, _BLOCK_ROW, LANES
                right = panel, j * _BLOCK_FLOATS, _BLOCK_ROW, LANES
                _add_product(sums, left, right, BLOCK)
                at = _block_at(i, j)
                for entry in range(_ENTRIES):
                    sums[entry] = load(matrix, at + entry * LANES) - sums[entry]
                _store_block(matrix, at, sums)


@step
def _eliminate_in_panel(panel: Any, rows: int, first_row: int, pivot: int) -> None:
    """Turns one column into u / √d, and makes its update to the columns after it."""
    diagonal = (first_row + pivot) * _BLOCK_ROW + pivot * LANES
    d = load(panel, diagonal)
    store(panel, diagonal, d - 1)
    scale = 1 / sqrt(d)
    factors = registers(BLOCK)
    for later in range(BLOCK):
        factors[later] = load(panel, (first_row + later) * _BLOCK_ROW + pivot * LANES) * (0 - scale)
    for at in range(0, rows * _BLOCK_ROW, _BLOCK_ROW):
        u = load(panel, at + pivot * LANES) * scale
        store(panel, at + pivot * LANES, u)
        for later in range(BLOCK):
            if later > pivot:
                place = at + later * LANES
                store(panel, place, fma(u, factors[later], load(panel, place)))


@step
def _multiply_and_add(
    left: Any, right: Any, side: int, depth: int, powers: Any, coefficients: Any, out: Any
) -> None:
    """out = left × right + c₀ I + c₁ powers[0] + …, for symmetric matrices that commute.

    `depth` is `side`, or 0 to leave the product out.
    """
    for i in range(side):
        for j in range(i + 1):
            at = _block_at(i, j)
            sums = registers(_ENTRIES)
            if i == j and coefficients.size:
                for entry in range(BLOCK):
                    sums[entry * (BLOCK + 1)] = spread(coefficients[0])
            for power in range(1, coefficients.size):
                _add_block(sums, powers, (power - 1) * powers.shape[1] + at, coefficients[power])
            if depth:
                for inner in range(j + 1):
                    a = left, _block_at(i, inner), _BLOCK_ROW, LANES
                    b = right, _block_at(j, inner), _BLOCK_ROW, LANES
                    _add_product(sums, a, b, BLOCK)
                for inner in range(j + 1, i + 1):
                    a = left, _block_at(i, inner), _BLOCK_ROW, LANES
                    b = right, _block_at(inner, j), LANES, _BLOCK_ROW
                    _add_product(sums, a, b, BLOCK)
                for inner in range(i + 1, depth):
                    a = left, _block_at(inner, i), LANES, _BLOCK_ROW
                    b = right, _block_at(inner, j), LANES, _BLOCK_ROW
                    _add_product(sums, a, b, BLOCK)
            _store_block(out, at, sums)


@step
def polynomial(matrices: Any, side: int, coefficients: Any) -> int:
    """A polynomial in matrices[0], by Paterson and Stockmeyer's scheme. Returns its index.

    With s + 2 `matrices`, it forms the powers up to the s-th and applies Horner's rule in that
    one. The degree is a multiple of s.
    """
    stride = matrices.shape[0] - 2
    chunks = (coefficients.size - 1) // stride
    out = 0
    # One loop for both phases, so that the product is compiled once.
    for turn in range(1 - stride, chunks):
        if turn < 0:
            left, right, depth, first, last = 0, out, side, 0, 0
            out += 1
        else:
            left, right, depth = stride - 1, out, side if turn else 0
            first = (chunks - 1 - turn) * stride
            last = first + stride + (turn == 0)
            out = stride + turn % 2
        terms = coefficients[first:last]
        _multiply_and_add(
            matrices[left], matrices[right], side, depth, matrices, terms, matrices[out]
        )
    return out


@step
def apply(
    matrix: Any, side: int, data: Any, strides: Strides, columns: int, scale: Vector, out: Any
) -> None:
    """out = scale × matrix × data, with the same strides as data."""
    down, across = strides
    for column in range(0, columns, BLOCK):
        for i in range(side):
            sums = registers(_ENTRIES)
            for inner in range(i + 1):
                left = matrix, _block_at(i, inner), _BLOCK_ROW, LANES
                right = data, inner * BLOCK * down + column * across, across, down
                _add_product(sums, left, right, BLOCK)
            for inner in range(i + 1, side):
                left = matrix, _block_at(inner, i), LANES, _BLOCK_ROW
                right = data, inner * BLOCK * down + column * across, across, down
                _add_product(sums, left, right, BLOCK)
            for entry in range(_ENTRIES):
                at = (i * BLOCK + entry // BLOCK) * down + (column + entry % BLOCK) * across
                store(out, at, sums[entry] * scale)
