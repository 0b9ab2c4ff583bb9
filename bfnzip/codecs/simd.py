"""Sixteen float32 numbers as one value inside numba kernels.

Every operation is element-wise IEEE arithmetic or a fixed shuffle, so the bits are the same whether LLVM
maps it to AVX-512, AVX2, SSE or NEON. `+ - * /` work on vectors, and plain numbers mix in freely. The
element-wise functions also take plain numbers alone, and then give a float32.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
Vector = Any  # for annotations: the type exists only inside kernels

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


VECTOR = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _shuffle(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(_INTEGERS, list(lanes)))


def _cast(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if source == VECTOR:
        return value
    value = context.cast(builder, value, source, types.float32)
    if target != VECTOR:
        return value
    first = builder.insert_element(ir.Constant(_FLOATS, None), value, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_cast(context, builder, *pair, signature.return_type) for pair in pairs))

    return lower


def _elementwise(emit: Callable[..., Any], *arguments: Any) -> Any:
    return (VECTOR if VECTOR in arguments else types.float32)(*arguments), _lowering(emit)


def _add_operator(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda context: lambda a, b: VECTOR if VECTOR in (a, b) else None)
    for pair in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
        lower_builtin(function, *pair)(_lowering(lambda builder, a, b: getattr(builder, instruction)(a, b)))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _add_operator(getattr(operator, _name), _instruction)
    _add_operator(getattr(operator, "i" + _name), _instruction)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        full_name = f"llvm.{name}.{'v16f32' if x.type == _FLOATS else 'f32'}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(x.type, [x.type]), full_name), [x]
        )

    return emit


def _integer(like: Any, value: int) -> Any:
    return ir.Constant(_INTEGERS, [value] * LANES) if like.type == _FLOATS else ir.IntType(32)(value)


@intrinsic
def splat(_: Any, x: Any) -> Any:
    return VECTOR(x), _lowering(lambda builder, x: x)


@intrinsic
def single(_: Any, x: Any) -> Any:
    """A number as float32, or a vector as it is."""
    return _elementwise(lambda builder, x: x, x)


@intrinsic
def floor(_: Any, x: Any) -> Any:
    return _elementwise(_llvm("floor"), x)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return _elementwise(_llvm("sqrt"), x)


@intrinsic
def absolute(_: Any, x: Any) -> Any:
    return _elementwise(_llvm("fabs"), x)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return _elementwise(
        lambda to, a, b, x, y: to.select(to.fcmp_ordered("<", a, b), x, y), a, b, then, otherwise
    )


@intrinsic
def if_equal(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return _elementwise(
        lambda to, a, b, x, y: to.select(to.fcmp_ordered("==", a, b), x, y), a, b, then, otherwise
    )


@intrinsic
def clamp(_: Any, x: Any, low: Any, high: Any) -> Any:
    """NaN becomes `low`, so the result is always safe to index with."""

    def emit(builder: Any, x: Any, low: Any, high: Any) -> Any:
        x = builder.select(builder.fcmp_ordered(">", x, low), x, low)
        return builder.select(builder.fcmp_ordered("<", x, high), x, high)

    return _elementwise(emit, x, low, high)


@intrinsic
def two_to(_: Any, whole: Any) -> Any:
    """2 to a whole power from -126 to 127."""

    def emit(builder: Any, x: Any) -> Any:
        biased = builder.add(builder.fptosi(x, _integer(x, 0).type), _integer(x, 127))
        return builder.bitcast(builder.shl(biased, _integer(x, 23)), x.type)

    return _elementwise(emit, whole)


@intrinsic
def nearest_exponent(_: Any, x: Any) -> Any:
    """The whole e that leaves a positive x / 2^e between sqrt(1/2) and sqrt(2)."""

    def emit(builder: Any, x: Any) -> Any:
        bits = builder.sub(builder.bitcast(x, _integer(x, 0).type), _integer(x, 0x3F3504F3))
        return builder.sitofp(builder.ashr(bits, _integer(x, 23)), x.type)

    return _elementwise(emit, x)


@intrinsic
def shift_in(_: Any, before: Any, x: Any) -> Any:
    """x moved up a lane, with the last lane of `before` in its first."""
    return _elementwise(
        lambda builder, a, b: _shuffle(builder, a, b, range(LANES - 1, 2 * LANES - 1)), before, x
    )


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of the lanes, by halves."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (x,) = values
        for half in (8, 4, 2, 1):
            x = builder.fadd(x, _shuffle(builder, x, x, (lane ^ half for lane in range(LANES))))
        return builder.extract_element(x, ir.IntType(32)(0))

    return types.float32(x), lower


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type, index_type = signature.args[:2]
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    array = context.make_array(array_type)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _indexes(array: Any, index: Any) -> bool:
    return array.dtype == types.float32 and len(index) == array.ndim


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The 16 numbers that lie side by side from the tuple `index` on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            builder.bitcast(_address(context, builder, signature, values), _FLOATS.as_pointer()), align=4
        )

    return (VECTOR(array, index), lower) if _indexes(array, index) else None


@intrinsic
def spread(_: Any, array: Any, index: Any) -> Any:
    """The number at the tuple `index`, in every lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _cast(
            context,
            builder,
            builder.load(_address(context, builder, signature, values)),
            types.float32,
            VECTOR,
        )

    return (VECTOR(array, index), lower) if _indexes(array, index) else None


@intrinsic
def store(_: Any, array: Any, index: Any, x: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), _FLOATS.as_pointer())
        builder.store(_cast(context, builder, values[2], signature.args[2], VECTOR), address, align=4)

    return (types.void(array, index, x), lower) if _indexes(array, index) else None


@intrinsic
def as_matrix(_: Any, flat: Any, rows: Any, columns: Any) -> Any:
    """The start of a contiguous float32 array, seen as a matrix. `reshape` would need numba's allocator."""
    matrix = types.Array(types.float32, 2, "C")

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view, size = context.make_array(matrix)(context, builder), context.get_constant(types.intp, 4)
        data, strides = (
            context.make_array(flat)(context, builder, values[0]).data,
            [builder.mul(values[2], size), size],
        )
        context.populate_array(
            view, data=data, shape=values[1:], strides=strides, itemsize=size, meminfo=None
        )
        return view._getvalue()

    return (
        (matrix(flat, types.intp, types.intp), lower) if _indexes(flat, [0]) and flat.layout == "C" else None
    )
