"""What kernels need beyond `simd`. Arrays are addressed as if flat."""

from collections.abc import Callable, Iterable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from bfnzip.codecs.simd import LANES, VECTOR

types: Any = numba.types
I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def instruction(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(builder, *arguments)` callable in kernels. An array arrives as a pointer to its start."""

    def declare(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            def plain(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Array):
                    return context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Integer):
                    return context.cast(builder, value, kind, types.int64)
                return value

            emitted = emit(builder, *map(plain, signature.args[0], cgutils.unpack_tuple(builder, packed[0])))
            if isinstance(emitted, tuple):
                return context.make_tuple(builder, result, emitted)
            return context.get_dummy_value() if result is types.void else emitted

        def typer(context: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple.from_types(arguments)), lower

        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return declare


def read(builder: Any, array: Any, index: Any, kind: Any) -> Any:
    """For emitters: a value of LLVM type `kind` that starts at element `index`."""
    return builder.load(builder.bitcast(builder.gep(array, [index]), kind.as_pointer()), align=1)


def pick(builder: Any, first: Any, second: Any, indices: Iterable[int]) -> Any:
    """For emitters: the chosen elements of two LLVM vectors laid end to end."""
    indices = list(indices)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(indices)), indices))


@instruction(types.UniTuple(VECTOR, 2))
def look_up_pairs(builder: Any, pairs: Any, indices: Any) -> tuple[Any, Any]:
    """Both columns of a (256, 2) float32 table, at 16 uint8 indices."""
    both = ir.VectorType(ir.DoubleType(), LANES)(None)
    pairs = builder.bitcast(pairs, ir.DoubleType().as_pointer())
    for i in range(LANES):
        index = builder.zext(read(builder, indices, I64(i), I8), I64)
        both = builder.insert_element(both, read(builder, pairs, index, ir.DoubleType()), I32(i))
    both = builder.bitcast(both, ir.VectorType(ir.FloatType(), 2 * LANES))
    return pick(builder, both, both, range(0, 32, 2)), pick(builder, both, both, range(1, 32, 2))


@instruction(VECTOR)
def leaf_products(builder: Any, zeros: Any, ones: Any) -> Any:
    """The chance of each nibble, given those of a 0 and of a 1 at nodes 1 to 15 of its binary tree."""
    product = zeros.type([1.0] * LANES)
    for below in range(4):
        edges = [(16 + nibble) >> below for nibble in range(16)]
        product = builder.fmul(product, pick(builder, zeros, ones, (e // 2 + LANES * (e % 2) for e in edges)))
    return product


@instruction(types.void)
def copy_16_bytes(builder: Any, target: Any, target_index: Any, source: Any, source_index: Any) -> None:
    kind = ir.VectorType(I8, 16)
    place = builder.bitcast(builder.gep(target, [target_index]), kind.as_pointer())
    builder.store(read(builder, source, source_index, kind), place, align=1)


@instruction(types.void)
def prefetch(builder: Any, array: Any, index: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), I32, I32, I32])
    place = builder.bitcast(builder.gep(array, [index]), I8.as_pointer())
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [place, I32(0), I32(3), I32(1)])
