"""Reads rows that start anywhere through aligned loads.

A 512-bit load that straddles two cache lines costs two. With AVX-512, a reader loads whole lines,
keeps the last one of each row in a register, and picks its lanes from the two. Elsewhere it loads
plainly. The values are the same either way.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from raydenoise.kernels import simd
from raydenoise.kernels.simd import FLOATS, INTEGERS
from raydenoise.kernels.sizes import LANES

MOST_KEPT_ROWS = 4


class _ReaderType(types.Type):
    def __init__(self, array: Any) -> None:
        super().__init__(f"reader({array})")
        self.array = array


@register_model(_ReaderType)
class _ReaderModel(models.StructModel):
    def __init__(self, manager: Any, reader_type: _ReaderType) -> None:
        members = [
            ("array", reader_type.array),
            ("start", types.intp),
            ("stride", types.intp),
            ("kept_rows", types.intp),
            ("lines", types.EphemeralPointer(simd.vector)),
        ]
        super().__init__(manager, reader_type, members)


def _load(context: Any, builder: Any, array: Any, state: Any, start: Any, row: Any) -> Any:
    index = builder.add(start, builder.mul(row, state.stride))
    return builder.load(simd.address(context, builder, array, state.array, index), align=4)


@intrinsic
def reader(_: Any, array: Any, start: Any, stride: Any, kept_rows: Any) -> Any:
    """For rows that are `stride` floats apart. It may read a vector more than is asked for.

    `kept_rows` is their number if that is a constant up to `MOST_KEPT_ROWS`, and otherwise 0.
    """
    reader_type = _ReaderType(array)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        state = context.make_helper(builder, reader_type)
        state.array, state.start, state.stride, state.kept_rows = values
        state.lines = cgutils.alloca_once(builder, FLOATS, size=MOST_KEPT_ROWS)
        line_start = builder.and_(state.start, cgutils.intp_t(-LANES))
        for row in map(cgutils.intp_t, range(MOST_KEPT_ROWS)):
            with builder.if_then(builder.icmp_signed("<", row, state.kept_rows)):
                line = _load(context, builder, array, state, line_start, row)
                builder.store(line, builder.gep(state.lines, [row]))
        return state._getvalue()

    return reader_type(array, types.intp, types.intp, types.intp), generate


@intrinsic
def read(_: Any, reader_type: Any, row: Any, x: Any) -> Any:
    """The lanes of a row from `x` on. Each row must be read at x = 0, 16, 32 … in turn."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields, row, x = values
        state = context.make_helper(builder, reader_type, fields)
        load = partial(_load, context, builder, reader_type.array, state)
        plain = load(builder.add(state.start, x), row)
        if "+avx512f" not in context.codegen().magic_tuple()[2].split(","):
            return plain
        result = cgutils.alloca_once_value(builder, plain)
        with builder.if_then(builder.icmp_signed(">", state.kept_rows, x.type(0))):
            line_start = builder.and_(state.start, x.type(-LANES))
            next_line = builder.add(builder.add(line_start, x.type(LANES)), x)
            kept = builder.gep(state.lines, [row])
            low, high = builder.load(kept), load(next_line, row)
            builder.store(high, kept)
            skipped = builder.trunc(builder.sub(state.start, line_start), ir.IntType(32))
            picks = builder.add(simd.repeated(builder, skipped), INTEGERS(list(range(LANES))))
            permute = "llvm.x86.avx512.vpermi2var.ps.512"
            builder.store(simd.call_llvm(builder, permute, FLOATS, low, picks, high), result)
        return builder.load(result)

    return simd.vector(reader_type, types.intp, types.intp), generate
