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


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"lanes{width}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_FLOAT, lanes.width))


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
            def operand(arg: Any, kind: Any) -> Any:
                if isinstance(kind, Lanes):
                    return arg
                scalar = context.cast(builder, arg, kind, types.float32)
                return _spread(builder, scalar, result.width) if isinstance(result, Lanes) else scalar

            return emit(builder, *map(operand, args, signature.args))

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


@functools.cache
def loader(width: int) -> Any:
    def emit(builder: Any, pointer: Any, offset: Any) -> Any:
        return builder.load(_address(builder, pointer, offset, ir.VectorType(_FLOAT, width)), align=4)

    return intrinsic(lambda _, pointer, offset: _primitive(Lanes(width), [pointer, types.int64], emit))


@functools.cache
def spreader(width: int) -> Any:
    spread = functools.partial(_spread, width=width)
    return intrinsic(lambda _, number: _primitive(Lanes(width), [types.float32], spread))


@functools.cache
def shuffler(order: tuple[int, ...]) -> Any:
    return intrinsic(lambda _, x: _primitive(Lanes(len(order)), [x], functools.partial(_shuffle, order=order)))


@intrinsic
def store(_: Any, pointer: Any, offset: Any, x: Any) -> Any:
    def emit(builder: Any, pointer: Any, offset: Any, x: Any) -> None:
        builder.store(x, _address(builder, pointer, offset, x.type), align=4)

    return _primitive(types.none, [pointer, types.int64, x if isinstance(x, Lanes) else pointer.dtype], emit)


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

    def emit(builder: Any, x: Any, count: Any) -> Any:
        numbers = ir.Constant(ir.VectorType(_INT, x.type.count), list(range(x.type.count)))
        inside = builder.icmp_signed("<", numbers, _spread(builder, count, x.type.count))
        return builder.select(inside, x, ir.Constant(x.type, None))

    return _primitive(x, [x, types.int32], emit)


def _fold(builder: Any, x: Any, width: int) -> Any:
    pieces = [_shuffle(builder, x, range(start, start + width)) for start in range(0, x.type.count, width)]
    while len(pieces) > 1:
        pieces = [*pieces[2:], builder.fadd(pieces[0], pieces[1], flags=_FUSED)]
    return pieces[0]


@intrinsic
def fold(_: Any, x: Any) -> Any:
    """Add a wide vector down to 16 lanes."""
    return _primitive(Lanes(16), [x], lambda builder, x: _fold(builder, x, 16))


@intrinsic
def total(_: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        for width in (16, 8, 4, 2, 1):
            x = _fold(builder, x, width)
        return builder.extract_element(x, _INT(0))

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
        return rows[0]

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
