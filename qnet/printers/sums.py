"""Sums that get loops of their own, because the plain order of loops would waste the registers or the caches."""

from collections.abc import Callable

from qnet.arrays.schedule import operands
from qnet.arrays.values import Axis, Value
from qnet.printers.elements import ElementPrinter, Point, shifted
from qnet.printers.layout import LANES, padded, tiling, widest_tile

_SHORTEST_BLOCKED = 12
_LARGEST_IN_CACHE = 1 << 16
_ROWS_STREAMED = 6


def own_loops(value: Value) -> Callable[[ElementPrinter, Value], None] | None:
    if value.op != "sum":
        return None
    axis = value.detail
    if value.args[0].axes[-1] == axis:
        return _dot_products
    if axis.size >= _SHORTEST_BLOCKED and _shared_by(value):
        return _matrix_product
    if (
        len(value.axes) == 1
        and tiling(value.axes[0].size)[0] > 1
        and axis.size * value.axes[0].size > _LARGEST_IN_CACHE
    ):
        return _streamed
    return None


def _dot_products(printer: ElementPrinter, value: Value) -> None:
    if not value.axes:
        printer.scalars[value] = printer.let(value.name, f"v.total({_lane_sums(printer, value, Point({}))})")
        return
    storage, last = printer.scratch(value.name, value.axes), value.axes[-1]
    partial = printer.scratch("partial", (last,), padded(last.size) * LANES).pointer
    with printer.loops(value.axes[:-1], tiled=False) as outer:
        with printer.loops([last], False, outer) as point:
            sums = _lane_sums(printer, value, point)
            printer.out.line(f"v.store({partial}, {point.at[last]} * {LANES}, v.fold({sums}))")
        start = printer.out.fresh("i")
        with printer.out.block(f"for {start} in range(0, {last.size}, {LANES})"):
            place = Point(outer.at | {last: start}, last, LANES)
            printer.put(storage, (), place, f"v.totals({partial}, {start} * {LANES})", value)
    printer.stored[value] = storage


def _lane_sums(printer: ElementPrinter, value: Value, outer: Point) -> str:
    axis = value.detail
    count, width = tiling(axis.size)
    sums = printer.let("sums", printer.zeros(width)) if count > 1 else ""
    with printer.loops([axis], True, outer) as point:
        code = printer.at(value.args[0], point)
        if axis.size < count * width:
            code = f"v.first({code}, {axis.size} - {point.at[axis]})"
        if sums:
            printer.out.line(f"{sums} = v.add({sums}, {code})")
    return sums or code


def _shared_by(value: Value) -> Axis | None:
    """An outer axis along which the tiles that are multiplied stay the same."""
    [body], lane = value.args, value.axes[-1]
    tiles = [factor for factor in operands(body) if lane in factor.axes] if body.op == "mul" else [body]
    return next((axis for axis in value.axes[-2::-1] if axis.size > 1 and all(axis not in x.axes for x in tiles)), None)


def _matrix_product(printer: ElementPrinter, value: Value) -> None:
    """Several rows of the result at once, so that each tile that is loaded serves them all."""
    storage, axis, shared = printer.scratch(value.name, value.axes), value.detail, _shared_by(value)
    assert shared
    # The sums take half of the registers, or they spill. Machines with the widest tiles have twice as many.
    lanes_in_registers = 2 * widest_tile() if widest_tile() > 64 else widest_tile()
    rows = max(1, min(8, shared.size, lanes_in_registers // tiling(value.axes[-1].size)[1]))
    with printer.loops([other for other in value.axes if other != shared], tiled=True) as outer:
        block, term = printer.out.fresh("i"), printer.out.fresh("j")
        with printer.out.block(f"for {block} in range(0, v.opaque({shared.size}), {rows})"):
            start = printer.let("start", f"min({block}, {shared.size - rows})")  # the last block may repeat some rows
            sums = {
                printer.let("sums", printer.zeros(outer.width)): outer.on(shared, shifted(start, k))
                for k in range(rows)
            }
            with printer.out.block(f"for {term} in range(v.opaque({axis.size}))"):
                for name, point in sums.items():
                    printer.accumulate(name, value, point.on(axis, term))
            for name, point in sums.items():
                printer.put(storage, (), point, name, value)
    printer.stored[value] = storage


def _streamed(printer: ElementPrinter, value: Value) -> None:
    """A large matrix is read a few whole rows at a time, in the order that memory is fetched ahead."""
    storage, axis = printer.scratch(value.name, value.axes), value.detail

    def add_rows(rows: list[str], adds: bool) -> None:
        with printer.loops(value.axes, tiled=True) as point:
            sums = printer.let("sums", printer.zeros(point.width))
            for row in rows:
                printer.accumulate(sums, value, point.on(axis, row))
            printer.put(storage, (), point, sums, value, adds)

    odd, start = axis.size % _ROWS_STREAMED, printer.out.fresh("j")
    add_rows([str(row) for row in range(odd)], adds=False)
    with printer.out.block(f"for {start} in range({odd}, {axis.size}, {_ROWS_STREAMED})"):
        add_rows([shifted(start, row) for row in range(_ROWS_STREAMED)], adds=True)
    printer.stored[value] = storage
