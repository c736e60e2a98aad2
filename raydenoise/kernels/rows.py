"""Walking along rows a vector at a time, and summing windows along and across them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from raydenoise.kernels.compiling import step
from raydenoise.kernels.simd import FLOATS, INTEGERS, address, vector
from raydenoise.kernels.sizes import LANES, LONGEST_WINDOW

_history = types.UniTuple(vector, 8)


@intrinsic
def no_history(_: Any) -> Any:
    """What `sliding_sum` starts a row with."""
    return _history(), lambda context, *_: context.get_constant_null(_history)


@intrinsic
def sliding_sum(_: Any, history: Any, values: Any, size: Any) -> Any:
    """Each lane plus the `size` − 1 before it along a row, and the history for the next vector.

    Each binary digit of `size` doubles the sums' length, and adds one if it is set. Every lane is
    summed in the same order, and unlike a running sum none keeps a residue of values that have
    left its window. Once `size` is inlined as a constant, LLVM keeps only the stages that it needs.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        history, singles, size = arguments
        sums = singles
        stages: list[Any] = []

        def extend(addend: Any, delay: int, wanted: Any, otherwise: Any) -> Any:
            previous = builder.extract_value(history, len(stages) - 1)
            picks = INTEGERS([LANES - delay + lane for lane in range(LANES)])
            longer = builder.fadd(addend, builder.shuffle_vector(previous, stages[-1], picks))
            return builder.select(wanted, longer, otherwise)

        for digit in (3, 2, 1, 0):
            length = builder.lshr(size, size.type(digit + 1))
            stages.append(sums)
            for delay in range(1, LANES >> digit):
                sums = extend(
                    stages[-1], delay, builder.icmp_signed("==", length, size.type(delay)), sums
                )
            stages.append(sums)
            is_set = builder.trunc(builder.lshr(size, size.type(digit)), ir.IntType(1))
            has_begun = builder.icmp_signed(">", length, size.type(0))
            sums = extend(singles, 1, builder.and_(is_set, has_begun), sums)
        next_history = context.make_tuple(builder, _history, stages)
        return context.make_tuple(builder, signature.return_type, [sums, next_history])

    return types.Tuple([vector, _history])(_history, vector, types.intp), generate


@step
def next_slot(slot: int, stride: int, slots: int) -> int:
    """In a ring of rows whose slots start at multiples of `stride`."""
    return slot + stride if slot + stride < slots * stride else 0


@intrinsic
def sum_ring(_: Any, array: Any, first: Any, stride: Any, newest: Any, slots: Any) -> Any:
    """A vector from each slot, summed by age so that rounding is the same in every row.

    It is written out for every size, because LLVM will not always unroll such a loop.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        memory, first, stride, slot, slots = arguments
        end = builder.mul(slots, stride)
        # Two chains of additions overlap in the processor. Adding −0 costs nothing.
        chains = [cgutils.alloca_once_value(builder, FLOATS([-0.0] * LANES)) for _ in range(2)]
        for age in range(LONGEST_WINDOW):
            slot = builder.add(slot, stride)
            slot = builder.select(builder.icmp_signed("<", slot, end), slot, slot.type(0))
            with builder.if_then(builder.icmp_signed(">", slots, slots.type(age))):
                source = address(context, builder, array, memory, builder.add(first, slot))
                chain = chains[age % 2]
                builder.store(
                    builder.fadd(builder.load(chain), builder.load(source, align=4)), chain
                )
        return builder.fadd(*map(builder.load, chains))

    return vector(array, *[types.intp] * 4), generate


class _StepsType(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("lane_steps", types.intp)


@register_model(_StepsType)
class _StepsModel(models.StructModel):
    def __init__(self, manager: Any, steps_type: _StepsType) -> None:
        members = [("next", types.EphemeralPointer(types.intp)), ("stop", types.intp)]
        super().__init__(manager, steps_type, members)


@intrinsic
def steps(_: Any, start: Any, stop: Any) -> Any:
    """range(start, stop, LANES) for short rows: LLVM will not unroll it or count its trips."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        state = context.make_helper(builder, signature.return_type)
        state.next, state.stop = cgutils.alloca_once_value(builder, values[0]), values[1]
        return state._getvalue()

    return _StepsType()(types.intp, types.intp), generate


@lower_builtin("iternext", _StepsType)
@iternext_impl(RefType.UNTRACKED)
def _next_step(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    state = context.make_helper(builder, signature.args[0], values[0])
    x = builder.load(state.next)
    # Empty assembly hides the end from the optimizer.
    hidden = builder.asm(ir.FunctionType(x.type, [x.type]), "", "=r,0", [state.stop], True)
    result.set_valid(builder.icmp_signed("<", x, hidden))
    result.yield_(x)
    builder.store(builder.add(x, x.type(LANES), flags=["nsw"]), state.next)
