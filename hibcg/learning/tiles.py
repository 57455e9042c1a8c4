"""A matrix product for compiled loops, whose operands are small and stay in the cache.

At these sizes BLAS spends much of its time repacking, and on AMD's processors it leaves AVX-512 unused.
"""

from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

# A tile of the result takes twelve vector registers.
ROWS, COLUMNS = 6, 32 if binding.get_host_cpu_features().get("avx512f") else 16

kernel = partial(numba.njit, cache=True, fastmath={"contract"}, error_model="numpy")


@kernel()
def padded(columns: int) -> int:
    """The next whole number of tiles."""
    return -(-columns // COLUMNS) * COLUMNS


@kernel()
def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """`out += left @ right` in float32. The rows of `out` and `right` are contiguous and `padded`."""
    for column in range(0, right.shape[1], COLUMNS):
        for row in range(0, len(left), ROWS):
            # Past the end, the last row is computed again, to the same result.
            _add_tile(out, left, right, row, len(left) - 1, column, left.shape[1])


def _tile(_: Any, out: Any, left: Any, right: Any, row: Any, last: Any, column: Any, depth: Any) -> Any:
    def build(context: Any, builder: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> None:
        first, last, column, depth = args[3:]
        vector = ir.VectorType(ir.FloatType(), COLUMNS)

        def at(operand: int, *index: ir.Value, kind: ir.Type = vector) -> ir.Value:
            array_type = signature.args[operand]
            array = context.make_array(array_type)(context, builder, args[operand])
            pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
            return builder.bitcast(pointer, kind.as_pointer())

        rows = [builder.add(first, first.type(offset)) for offset in range(ROWS)]
        rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
        sums = [cgutils.alloca_once_value(builder, builder.load(at(0, row, column), align=4)) for row in rows]
        with cgutils.for_range(builder, depth) as loop:
            line = builder.load(at(2, loop.index, column), align=4)
            for row, total in zip(rows, sums, strict=True):
                factor = builder.load(at(1, row, loop.index, kind=vector.element))
                factor = builder.insert_element(vector(None), factor, first.type(0))
                factor = builder.shuffle_vector(factor, factor, ir.VectorType(ir.IntType(32), COLUMNS)(None))
                builder.store(builder.fadd(builder.load(total), builder.fmul(factor, line)), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), at(0, row, column), align=4)

    return numba.void(out, left, right, *[numba.intp] * 4), build


_add_tile: Any = intrinsic(_tile)  # numba supplies the first argument
