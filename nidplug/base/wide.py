"""For kernels: many bytes in one instruction, on any little-endian processor. The caller checks the bounds."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from nidplug.base.jit import inlined, lean

COMPARED, MOVED = 64, 32
"""Bytes."""
SQUARE = 8


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, at: Any, size: int) -> Any:
    start = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(start, [at]), ir.VectorType(cgutils.int8_t, size).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def equal_bits(_: Any, data: Any, at: Any, byte: Any) -> Any:
    """A bit for each of COMPARED bytes that is this one. The first is the lowest."""

    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        found = builder.load(
            _vector_at(context, builder, data, arguments[0], arguments[1], COMPARED), align=1
        )
        wanted = builder.insert_element(found, arguments[2], cgutils.int32_t(0))
        firsts = ir.Constant(ir.VectorType(cgutils.int32_t, COMPARED), None)
        equal = builder.icmp_unsigned("==", found, builder.shuffle_vector(wanted, wanted, firsts))
        return builder.bitcast(equal, ir.IntType(COMPARED))

    return numba.int64(data, numba.int64, numba.uint8), generate


@intrinsic  # type: ignore[untyped-decorator]
def word_at(_: Any, data: Any, at: Any) -> Any:
    """Eight bytes as one number. The first is the lowest."""

    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        found = builder.load(_vector_at(context, builder, data, arguments[0], arguments[1], 8), align=1)
        return builder.bitcast(found, ir.IntType(64))

    return numba.int64(data, numba.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, bits: Any) -> Any:
    """Its place, or 64 if none is set."""
    return numba.int64(numba.int64), lambda _, builder, __, given: builder.cttz(given[0], cgutils.false_bit)


@intrinsic  # type: ignore[untyped-decorator]
def count_bits(_: Any, bits: Any) -> Any:
    return numba.int64(numba.int64), lambda _, builder, __, given: builder.ctpop(given[0])


@intrinsic  # type: ignore[untyped-decorator]
def move(_: Any, data: Any, at: Any, out: Any, to: Any) -> Any:
    """Copies MOVED bytes."""

    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> None:
        found = builder.load(_vector_at(context, builder, data, arguments[0], arguments[1], MOVED), align=1)
        builder.store(found, _vector_at(context, builder, out, arguments[2], arguments[3], MOVED), align=1)

    return numba.void(data, numba.int64, out, numba.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def turn(_: Any, values: Any, row: Any, column: Any, out: Any) -> Any:
    """Copies a SQUARE of 32-bit floats, whose corner is there, to its place in the transposed `out`."""

    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> None:
        def line(kind: Any, array: Any, row: Any, column: Any, number: int) -> Any:
            place = [builder.add(row, row.type(number)), column]
            start = cgutils.get_item_pointer(
                context, builder, kind, context.make_array(kind)(context, builder, array), place
            )
            return builder.bitcast(start, ir.VectorType(ir.FloatType(), SQUARE).as_pointer())

        given, top, left, turned = arguments
        lines = [builder.load(line(values, given, top, left, number), align=4) for number in range(SQUARE)]
        half, kind = SQUARE // 2, ir.VectorType(cgutils.int32_t, SQUARE)
        for _ in range(half.bit_length()):  # riffles, as of cards
            lines = [
                builder.shuffle_vector(
                    one, other, kind([start + at // 2 + at % 2 * SQUARE for at in range(SQUARE)])
                )
                for one, other in zip(lines[:half], lines[half:], strict=True)
                for start in (0, half)
            ]
        for number, found in enumerate(lines):
            builder.store(found, line(out, turned, left, top, number), align=4)

    return numba.void(values, numba.int64, numba.int64, out), generate


@inlined
def without_lowest(bits: int) -> int:
    return np.int64(np.uint64(bits) & np.uint64(bits) - np.uint64(1)).item()  # signed, it could overflow


@lean
def find_byte(data: NDArray[np.uint8], at: int, stop: int, byte: int) -> int:
    """Its first place from `at` on, or `stop`. This one needs no room beyond."""
    for start in range(at, stop, COMPARED):
        if start + COMPARED > len(data):
            for place in range(start, stop):
                if data[place] == byte:
                    return place
            break
        found = start + np.int64(lowest_bit(equal_bits(data, start, byte))).item()
        if found < start + COMPARED:
            return min(found, stop)
    return stop
