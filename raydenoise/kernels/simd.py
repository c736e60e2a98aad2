"""Sixteen float32 lanes as one value inside kernels. LLVM lowers it to what the processor has.

Vectors take + - * / and comparisons, with each other or with numbers. A comparison gives a mask,
which takes & and |.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from raydenoise.kernels.sizes import LANES

Vector = Any

FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)
BITS = ir.VectorType(ir.IntType(1), LANES)


class _LanesType(types.Type):
    def __init__(self, name: str, llvm_type: Any) -> None:
        super().__init__(name)
        self.llvm_type = llvm_type


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        super().__init__(manager, lanes_type, lanes_type.llvm_type)


vector = _LanesType("float32x16", FLOATS)
mask = _LanesType("boolx16", BITS)


def _as_lanes(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if isinstance(value_type, _LanesType):
        return value
    return repeated(builder, context.cast(builder, value, value_type, types.float32))


def repeated(builder: Any, number: Any) -> Any:
    lanes = ir.VectorType(number.type, LANES)(ir.Undefined)
    first = builder.insert_element(lanes, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, INTEGERS([0] * LANES))


def lanewise(result: Any, emit: Callable[..., Any], *operands: Any) -> tuple[Any, Any]:
    """What an intrinsic returns when `emit(builder, *vectors)` builds it. Numbers are spread."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    return result(*operands), generate


def call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    function_type = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def address(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: Any = None
) -> Any:
    """A pointer to the lanes from a flat index on, which numba's bounds checking covers."""
    record = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        lanes = index.type(LANES)
        if count is not None:
            lanes = builder.select(builder.icmp_signed("<", count, lanes), count, lanes)
        for end in (index, builder.add(index, builder.sub(lanes, index.type(1)))):
            cgutils.do_boundscheck(context, builder, end, record.nitems)
    return builder.bitcast(builder.gep(record.data, [index]), FLOATS.as_pointer())


def _holds_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes from a flat index on, in a C-contiguous float32 array of any shape."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, array, *values), align=4)

    return (vector(array, types.intp), generate) if _holds_floats(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], address(context, builder, array, *values[:2]), align=4)

    writable = _holds_floats(array) and array.mutable
    return (types.none(array, types.intp, vector), generate) if writable else None


def _by_count(builder: Any, count: Any, whole: Callable[[], Any], part: Callable[..., Any]) -> None:
    # Masked moves are slow on some processors, so only the end of a row uses them.
    is_whole = builder.icmp_signed(">=", count, count.type(LANES))
    with builder.if_else(is_whole, likely=True) as (then, otherwise):
        with then:
            whole()
        with otherwise:
            bits = builder.sub(builder.shl(count.type(1), count), count.type(1))
            part(builder.bitcast(builder.trunc(bits, ir.IntType(LANES)), BITS))


@intrinsic
def load_first(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Like `load`, but lanes from `count` (at least 1) on are 0, and their memory is not read."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = address(context, builder, array, *values)
        result = cgutils.alloca_once(builder, FLOATS)

        def part(wanted: Any) -> None:
            operands = source, ir.IntType(32)(4), wanted, FLOATS(None)
            builder.store(
                call_llvm(builder, "llvm.masked.load.v16f32.p0", FLOATS, *operands), result
            )

        _by_count(
            builder, values[2], lambda: builder.store(builder.load(source, align=4), result), part
        )
        return builder.load(result)

    return (vector(array, types.intp, types.intp), generate) if _holds_floats(array) else None


@intrinsic
def store_first(_: Any, array: Any, index: Any, count: Any, value: Any) -> Any:
    """Like `store`, but writes no more than `count` lanes (at least 1)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = address(context, builder, array, *values[:3])

        def part(wanted: Any) -> None:
            operands = values[3], target, ir.IntType(32)(4), wanted
            call_llvm(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), *operands)

        _by_count(builder, values[2], lambda: builder.store(values[3], target, align=4), part)

    writable = _holds_floats(array) and array.mutable
    return (types.none(array, types.intp, types.intp, vector), generate) if writable else None


@intrinsic
def spread(_: Any, number: Any) -> Any:
    return lanewise(vector, lambda builder, lanes: lanes, number)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, … 15."""
    return lanewise(vector, lambda builder: FLOATS([float(lane) for lane in range(LANES)]))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, in one instruction where there is one."""
    return lanewise(
        vector, lambda builder, *v: call_llvm(builder, "llvm.fmuladd.v16f32", FLOATS, *v), a, b, c
    )


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return lanewise(vector, lambda builder, v: call_llvm(builder, "llvm.sqrt.v16f32", FLOATS, v), a)


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return lanewise(vector, lambda builder, v: call_llvm(builder, "llvm.fabs.v16f32", FLOATS, v), a)


@intrinsic
def rint(_: Any, a: Any) -> Any:
    return lanewise(vector, lambda builder, v: call_llvm(builder, "llvm.rint.v16f32", FLOATS, v), a)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return lanewise(vector, lambda ir_, x, y: ir_.select(ir_.fcmp_ordered("<", x, y), x, y), a, b)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return lanewise(vector, lambda ir_, x, y: ir_.select(ir_.fcmp_ordered(">", x, y), x, y), a, b)


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    return lanewise(vector, lambda builder, *values: builder.select(*values), condition, a, b)


@intrinsic
def count(_: Any, condition: Any) -> Any:
    """How many lanes of a mask are set."""

    def emit(builder: Any, bits: Any) -> Any:
        word = builder.zext(builder.bitcast(bits, ir.IntType(LANES)), ir.IntType(64))
        return builder.ctpop(word)

    return lanewise(types.int64, emit, condition)


@intrinsic
def total(_: Any, a: Any) -> Any:
    """The sum of the lanes, always in the same order."""

    def emit(builder: Any, lanes: Any) -> Any:
        for half in (8, 4, 2, 1):
            partners = INTEGERS([lane ^ half for lane in range(LANES)])
            lanes = builder.fadd(lanes, builder.shuffle_vector(lanes, lanes, partners))
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return lanewise(types.float32, emit, a)


@intrinsic(prefer_literal=True)
def window(_: Any, low: Any, high: Any, start: Any) -> Any:
    """Sixteen of the 32 lanes of `low` then `high`, from a constant `start` on."""
    if not isinstance(start, types.IntegerLiteral):
        return None
    picks = INTEGERS([start.literal_value + lane for lane in range(LANES)])
    return lanewise(
        vector, lambda builder, a, b, _: builder.shuffle_vector(a, b, picks), low, high, start
    )


@intrinsic
def clip_positive(_: Any, a: Any, high: Any) -> Any:
    """`a` within 0 and `high`. Comparing the bits as integers leaves the float adders free."""

    def emit(builder: Any, *lanes: Any) -> Any:
        bits, ceiling = (builder.bitcast(value, INTEGERS) for value in lanes)
        bits = call_llvm(builder, "llvm.smax.v16i32", INTEGERS, bits, INTEGERS(None))
        return builder.bitcast(
            call_llvm(builder, "llvm.smin.v16i32", INTEGERS, bits, ceiling), FLOATS
        )

    return lanewise(vector, emit, a, high)


@intrinsic
def power_parts(_: Any, a: Any) -> Any:
    """For a = 2²³ × (127 + x) from 0 up: 2^⌊x⌋, which is 0 below x = −126, and 1 + x − ⌊x⌋."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.fptosi(values[0], INTEGERS)
        exponent, fraction, one = (INTEGERS([n] * LANES) for n in (255 << 23, 2**23 - 1, 127 << 23))
        parts = builder.and_(bits, exponent), builder.or_(builder.and_(bits, fraction), one)
        floats = [builder.bitcast(part, FLOATS) for part in parts]
        return context.make_tuple(builder, signature.return_type, floats)

    return types.UniTuple(vector, 2)(vector), generate


def _define_operator(functions: list[Any], operand: Any, result: Any, emit: Any) -> None:
    # Lowered in place: an overload would compile a function for every pair of operand types.
    def infer(a: Any, b: Any) -> Any:
        known = all(x == operand or isinstance(x, types.Number) for x in (a, b))
        return result if known and operand in (a, b) else None

    _, generate = lanewise(result, emit)
    for function in functions:
        type_callable(function)(lambda context: infer)
        lower_builtin(function, _LanesType, _LanesType)(generate)
        lower_builtin(function, _LanesType, types.Number)(generate)
        lower_builtin(function, types.Number, _LanesType)(generate)


def _comparison(symbol: str) -> Any:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


_define_operator([operator.add, operator.iadd], vector, vector, ir.IRBuilder.fadd)
_define_operator([operator.sub, operator.isub], vector, vector, ir.IRBuilder.fsub)
_define_operator([operator.mul, operator.imul], vector, vector, ir.IRBuilder.fmul)
_define_operator([operator.truediv, operator.itruediv], vector, vector, ir.IRBuilder.fdiv)
_define_operator([operator.lt], vector, mask, _comparison("<"))
_define_operator([operator.le], vector, mask, _comparison("<="))
_define_operator([operator.gt], vector, mask, _comparison(">"))
_define_operator([operator.ge], vector, mask, _comparison(">="))
_define_operator([operator.eq], vector, mask, _comparison("=="))
_define_operator([operator.and_, operator.iand], mask, mask, ir.IRBuilder.and_)
_define_operator([operator.or_, operator.ior], mask, mask, ir.IRBuilder.or_)
