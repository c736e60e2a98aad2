"""Vector operations beyond `simd` that matching and shrinking need."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from raydenoise.kernels.simd import FLOATS, INTEGERS, call_llvm, lanewise, vector
from raydenoise.kernels.sizes import LANES

Registers = Any

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
BLOCK = 4 if "+avx512f" in _FEATURES else 2
"""The side of a square of vectors that fits in this processor's registers, with its operands."""


@intrinsic(prefer_literal=True)
def registers(_: Any, length: Any) -> Any:
    """A constant number of zero vectors. LLVM unrolls loops over them and keeps them off memory.

    They last as long as the function that asked for them, which must not return them.
    """
    if not isinstance(length, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = cgutils.alloca_once(builder, FLOATS, size=length.literal_value)
        for index in range(length.literal_value):
            builder.store(FLOATS(None), cgutils.gep(builder, first, index))
        return first

    return types.CPointer(vector)(length), generate


@intrinsic
def transpose(_: Any, square: Any) -> Any:
    """Swaps the rows and lanes of sixteen `registers`, by interleaving their halves four times."""
    half = LANES // 2
    interleavings = [
        INTEGERS([start + lane // 2 + lane % 2 * LANES for lane in range(LANES)])
        for start in (0, half)
    ]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = [cgutils.gep(builder, values[0], index) for index in range(LANES)]
        rows = [builder.load(place) for place in places]
        for _ in range(4):
            rows = [
                builder.shuffle_vector(upper, lower, picks)
                for upper, lower in zip(rows[:half], rows[half:], strict=True)
                for picks in interleavings
            ]
        for row, place in zip(rows, places, strict=True):
            builder.store(row, place)

    return types.none(square), generate


@intrinsic
def compress(_: Any, condition: Any, values: Any) -> Any:
    """The lanes where the mask is set, moved to the front in order. The rest is anything."""

    def emit(builder: Any, bits: Any, lanes: Any) -> Any:
        name = "llvm.experimental.vector.compress.v16f32"
        # Any constant but undef makes LLVM abort on processors without AVX-512.
        return call_llvm(builder, name, FLOATS, lanes, bits, FLOATS(ir.Undefined))

    return lanewise(vector, emit, condition, values)


@intrinsic
def float_with_bits(_: Any, bits: Any) -> Any:
    """Positive floats are in the same order as their bits, so this lets a search bisect them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.trunc(values[0], ir.IntType(32)), ir.FloatType())

    return types.float32(types.int64), generate
