"""The vocabulary of generated kernels: Numba intrinsics on float32 vectors of any fixed width.

LLVM splits a wide vector over as many registers as the machine needs, so a whole tile of sums stays in registers.
Every operation takes scalars too, and spreads them over the lanes of its other operands. No flag here lets LLVM
assume that NaN is absent.
"""

import functools
import math
import platform
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_POINTER = types.CPointer(types.float32)
_FUSED = ("contract",)


def _runs(width: int) -> list[range]:
    """The lanes of each piece of a vector. LLVM makes slow code for widths that are not powers of two."""
    sizes = [1 << bit for bit in reversed(range(width.bit_length())) if width >> bit & 1]
    return [range(sum(sizes[:k]), sum(sizes[: k + 1])) for k in range(len(sizes))]


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"lanes{width}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        pieces = [ir.VectorType(_FLOAT, len(run)) for run in _runs(lanes.width)]
        super().__init__(manager, lanes, ir.LiteralStructType(pieces))


def _pieces(builder: Any, x: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, x)


def _pack(builder: Any, width: int, make_piece: Callable[[int, range], Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, [make_piece(k, run) for k, run in enumerate(_runs(width))])


def _shuffle(builder: Any, a: Any, order: Sequence[int], b: Any = None) -> Any:
    return builder.shuffle_vector(a, b or a, ir.Constant(ir.VectorType(_INT, len(order)), list(order)))


def _spread(builder: Any, scalar: Any, width: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _INT(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(_INT, width), None))


def _like(builder: Any, x: Any, number: Any) -> Any:
    scalar = _INT(number) if isinstance(number, int) else _FLOAT(number)
    return _spread(builder, scalar, x.type.count) if isinstance(x.type, ir.VectorType) else scalar


def _elementwise(emit: Callable[..., Any]) -> Any:
    def typer(*kinds: Any) -> Any:
        result = next((kind for kind in kinds if isinstance(kind, Lanes)), types.float32)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = [
                _pieces(builder, arg) if isinstance(kind, Lanes) else context.cast(builder, arg, kind, types.float32)
                for arg, kind in zip(args, signature.args)
            ]

            def piece(k: int, run: range) -> Any:
                return emit(
                    builder, *(x[k] if isinstance(x, list) else _spread(builder, x, len(run)) for x in operands)
                )

            return _pack(builder, result.width, piece) if isinstance(result, Lanes) else emit(builder, *operands)

        return result(*kinds), generate

    by_arity = [lambda _, a: typer(a), lambda _, a, b: typer(a, b), lambda _, a, b, c: typer(a, b, c)]
    return intrinsic(by_arity[emit.__code__.co_argcount - 2])


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind = args[0].type
    suffix = f"v{kind.count}f32" if isinstance(kind, ir.VectorType) else "f32"
    signature = ir.FunctionType(kind, [kind] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), args)


def _library(name: str) -> Any:
    return _elementwise(lambda builder, x: _call(builder, name, x))


def _comparison(test: str) -> Any:
    return _elementwise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(test, a, b), a.type))


def _bound(builder: Any, test: str, x: Any, limit: Any) -> Any:
    """`limit` where x passes the test against it; a NaN in x stays."""
    return builder.select(builder.fcmp_ordered(test, x, limit), limit, x)


def _exp(builder: Any, x: Any, factor: float = 1.0) -> Any:
    """exp(factor · x) as 2^k · 2^r with |r| ≤ ½, to within a few units in the last place."""
    number = functools.partial(_like, builder, x)
    power = builder.fmul(x, number(factor / math.log(2)))
    power = _bound(builder, "<", _bound(builder, ">", power, number(126.0)), number(-126.0))
    # Adding 1.5 · 2^23 rounds to a whole number, and leaves it, with the exponent's bias, in the lowest bits.
    rounder = number(12582912.0 + 127)
    rounded = builder.fadd(power, rounder)
    r = builder.fsub(power, builder.fsub(rounded, rounder))
    scale = builder.bitcast(builder.shl(builder.bitcast(rounded, number(0).type), number(23)), x.type)
    fused = functools.partial(_call, builder, "fmuladd")
    # Chebyshev fit of 2^r, paired up so that the multiplications overlap.
    pairs = [(0.693147188, 1.0), (0.0555035711, 0.240221074), (0.00133908634, 0.00967603192)]
    low, middle, high = (fused(r, number(slope), number(offset)) for slope, offset in pairs)
    square = builder.fmul(r, r)
    return builder.fmul(fused(square, fused(square, high, middle), low), scale, flags=_FUSED)


def _logistic(builder: Any, x: Any, slope: float = 1.0) -> Any:
    one = _like(builder, x, 1.0)
    return builder.fdiv(one, builder.fadd(one, _exp(builder, x, -slope), flags=_FUSED))


add = _elementwise(lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
sub = _elementwise(lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
mul = _elementwise(lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
div = _elementwise(lambda builder, a, b: builder.fdiv(a, b))
pow = _elementwise(lambda builder, a, b: _call(builder, "pow", a, b))
min = _elementwise(lambda builder, a, b: _bound(builder, ">", a, b))
max = _elementwise(lambda builder, a, b: _bound(builder, "<", a, b))
less, less_equal, equal = map(_comparison, ("<", "<=", "=="))
abs, sqrt, floor, log, sin, cos = map(_library, ("fabs", "sqrt", "floor", "log", "sin", "cos"))
real = _elementwise(lambda builder, x: x)
exp = _library("exp")
sigmoid = _elementwise(lambda builder, x: _logistic(builder, x))
tanh = _elementwise(
    lambda builder, x: _call(
        builder, "fmuladd", _logistic(builder, x, 2.0), _like(builder, x, 2.0), _like(builder, x, -1.0)
    )
)
where = _elementwise(
    lambda builder, test, a, b: builder.select(builder.fcmp_unordered("!=", test, ir.Constant(test.type, None)), a, b)
)


def _primitive(result: Any, kinds: Sequence[Any], emit: Callable[..., Any]) -> Any:
    return result(*kinds), lambda context, builder, signature, args: emit(builder, *args)


def _address(builder: Any, pointer: Any, offset: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset], inbounds=True), kind.as_pointer())


@intrinsic
def address(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]], inbounds=True)

    return types.CPointer(array.dtype)(array, types.int64), generate


@intrinsic(prefer_literal=True)
def stack(_: Any, size: Any) -> Any:
    def emit(builder: Any, _: Any) -> Any:
        space = cgutils.alloca_once(builder, ir.ArrayType(_FLOAT, size.literal_value))
        space.align = 64
        return builder.bitcast(space, _FLOAT.as_pointer())

    return _primitive(_POINTER, [size], emit)


@intrinsic
def item(_: Any, pointer: Any, offset: Any) -> Any:
    def emit(builder: Any, pointer: Any, offset: Any) -> Any:
        return builder.load(builder.gep(pointer, [offset], inbounds=True))

    return _primitive(pointer.dtype, [pointer, types.int64], emit)


def _piece_address(builder: Any, pointer: Any, offset: Any, run: range) -> Any:
    start = builder.add(offset, offset.type(run.start))
    return _address(builder, pointer, start, ir.VectorType(_FLOAT, len(run)))


@functools.cache
def loader(width: int) -> Any:
    def emit(builder: Any, pointer: Any, offset: Any) -> Any:
        return _pack(
            builder, width, lambda _, run: builder.load(_piece_address(builder, pointer, offset, run), align=4)
        )

    return intrinsic(lambda _, pointer, offset: _primitive(Lanes(width), [pointer, types.int64], emit))


@functools.cache
def spreader(width: int) -> Any:
    def emit(builder: Any, number: Any) -> Any:
        return _pack(builder, width, lambda _, run: _spread(builder, number, len(run)))

    return intrinsic(lambda _, number: _primitive(Lanes(width), [types.float32], emit))


@functools.cache
def shuffler(order: tuple[int, ...]) -> Any:
    """Picks from a vector whose width is a power of two."""

    def emit(builder: Any, x: Any) -> Any:
        [source] = _pieces(builder, x)
        return _pack(builder, len(order), lambda _, run: _shuffle(builder, source, order[run.start : run.stop]))

    return intrinsic(lambda _, x: _primitive(Lanes(len(order)), [x], emit))


@intrinsic
def store(_: Any, pointer: Any, offset: Any, x: Any) -> Any:
    def emit_item(builder: Any, pointer: Any, offset: Any, item: Any) -> None:
        builder.store(item, builder.gep(pointer, [offset], inbounds=True))

    def emit_lanes(builder: Any, pointer: Any, offset: Any, lanes: Any) -> None:
        for piece, run in zip(_pieces(builder, lanes), _runs(x.width)):
            builder.store(piece, _piece_address(builder, pointer, offset, run), align=4)

    if isinstance(x, Lanes):
        return _primitive(types.none, [pointer, types.int64, x], emit_lanes)
    return _primitive(types.none, [pointer, types.int64, pointer.dtype], emit_item)


@intrinsic
def copy(_: Any, destination: Any, source: Any, count: Any) -> Any:
    def emit(builder: Any, destination: Any, source: Any, count: Any) -> None:
        cgutils.raw_memcpy(builder, destination, source, count, 4)

    return _primitive(types.none, [_POINTER, _POINTER, types.int64], emit)


@intrinsic
def opaque(_: Any, count: Any) -> Any:
    """A count that LLVM cannot see, so that it does not unroll nests of short loops into pages of code."""

    def emit(builder: Any, count: Any) -> Any:
        return builder.asm(ir.FunctionType(count.type, [count.type]), "", "=r,0", [count], side_effect=False)

    return _primitive(types.int64, [types.int64], emit)


@intrinsic
def choose(_: Any, test: Any, a: Any, b: Any) -> Any:
    return _primitive(types.int64, [types.boolean, types.int64, types.int64], ir.IRBuilder.select)


@intrinsic
def first(_: Any, x: Any, count: Any) -> Any:
    """x with 0 in every lane from `count` on."""

    def emit(builder: Any, lanes: Any, count: Any) -> Any:
        def piece(k: int, run: range) -> Any:
            whole, numbers = builder.extract_value(lanes, k), ir.Constant(ir.VectorType(_INT, len(run)), list(run))
            inside = builder.icmp_signed("<", numbers, _spread(builder, count, len(run)))
            return builder.select(inside, whole, ir.Constant(whole.type, None))

        return _pack(builder, x.width, piece)

    return _primitive(x, [x, types.int32], emit)


def _fold(builder: Any, pieces: list[Any], width: int) -> Any:
    parts = [_shuffle(builder, x, range(at, at + width)) for x in pieces for at in range(0, x.type.count, width)]
    while len(parts) > 1:
        parts = [*parts[2:], builder.fadd(parts[0], parts[1], flags=_FUSED)]
    return parts[0]


@intrinsic
def fold(_: Any, x: Any) -> Any:
    """Add a wide vector down to 16 lanes."""

    def emit(builder: Any, x: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, [_fold(builder, _pieces(builder, x), 16)])

    return _primitive(Lanes(16), [x], emit)


@intrinsic
def total(_: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        pieces = _pieces(builder, x)
        for width in (16, 8, 4, 2, 1):
            pieces = [_fold(builder, pieces, width)]
        return builder.extract_element(pieces[0], _INT(0))

    return _primitive(types.float32, [x], emit)


@intrinsic
def totals(_: Any, pointer: Any, offset: Any) -> Any:
    """The sum of each of 16 consecutive rows of 16, sharing the shuffles between rows."""

    def emit(builder: Any, pointer: Any, offset: Any) -> Any:
        start = _address(builder, pointer, offset, ir.VectorType(_FLOAT, 16))
        rows = [builder.load(builder.gep(start, [_INT(row)]), align=4) for row in range(16)]
        # Each round halves the rows: the lanes with this bit clear serve the upper row, the others the lower.
        for bit in (8, 4, 2, 1):
            own = [lane + 16 * bool(lane & bit) for lane in range(16)]
            across = [lane ^ bit for lane in own]
            rows = [
                builder.fadd(_shuffle(builder, upper, own, lower), _shuffle(builder, upper, across, lower))
                for upper, lower in zip(rows[:bit], rows[bit:])
            ]
        return cgutils.make_anonymous_struct(builder, rows)

    return _primitive(Lanes(16), [pointer, types.int64], emit)


@intrinsic
def swap_float_mode(_: Any, mode: Any) -> Any:
    """Set x86's floating-point control word and return the old one. Elsewhere denormals cost nothing extra."""

    def emit(builder: Any, mode: Any) -> Any:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return mode
        old, new = cgutils.alloca_once(builder, _INT), cgutils.alloca_once_value(builder, mode)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        for name, word in (("stmxcsr", old), ("ldmxcsr", new)):
            function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.sse.{name}")
            builder.call(function, [builder.bitcast(word, cgutils.voidptr_t)])
        return builder.load(old)

    return _primitive(types.int32, [types.int32], emit)


FLUSH_DENORMALS = 0x9FC0
"""Decaying traces and moments turn denormal, which would slow the loop many times over."""
