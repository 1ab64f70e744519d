"""Fixed-width SIMD values for Numba kernels. LLVM maps them to whatever registers the CPU has.

A width is given as a tuple of that length, which Numba knows at compile time. Offsets count
elements from the start of a C-contiguous array, and are not checked. Only `multiply_add` may fuse.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

_I32 = ir.IntType(32)
intrinsic: Any = extending.intrinsic  # callers leave out the first argument, which its own types miss


class Lanes(types.Type):
    def __init__(self, dtype: types.Float, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


def _vector_type(lanes: Lanes) -> ir.VectorType:
    return ir.VectorType(ir.FloatType() if lanes.dtype.bitwidth == 32 else ir.DoubleType(), lanes.count)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _vector_type(lanes))


def _as_lanes(context: Any, builder: Any, value: Any, given: types.Type, lanes: Lanes) -> Any:
    """Broadcasts a scalar, or rounds other lanes, to the type `lanes`."""
    vector = _vector_type(lanes)
    if given == lanes:
        return value
    if isinstance(given, Lanes):
        return (builder.fpext if given.dtype.bitwidth == 32 else builder.fptrunc)(value, vector)
    first = builder.insert_element(
        vector(ir.Undefined), context.cast(builder, value, given, lanes.dtype), _I32(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, lanes.count)(None))


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code that applies `emit` once every argument has the type of the first lanes among them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = next(given for given in signature.args if isinstance(given, Lanes))
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, value, given, lanes) for value, given in pairs))

    return generate


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def infer(context: Any) -> Callable[..., Any]:
        return lambda a, b: a if isinstance(a, Lanes) else None

    for other in (Lanes, types.Number):
        lower_builtin(function, Lanes, other)(
            _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))
        )


for _functions, _instruction in (
    ((operator.add, operator.iadd), "fadd"),
    ((operator.sub, operator.isub), "fsub"),
    ((operator.mul, operator.imul), "fmul"),
    ((operator.truediv,), "fdiv"),
):
    for _function in _functions:
        _define_operator(_function, _instruction)


def _address(context: Any, builder: Any, array: Any, array_type: Any, offset: Any, lanes: Lanes) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _vector_type(lanes).as_pointer())


def _call_llvm(builder: Any, name: str, *values: Any) -> Any:
    vector = values[0].type
    suffix = f"v{vector.count}f{32 if vector.element == ir.FloatType() else 64}"
    function_type = ir.FunctionType(vector, [vector] * len(values))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, f"{name}.{suffix}"), values
    )


@intrinsic
def load(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    lanes = Lanes(array.dtype, len(width))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, values[0], array, values[1], lanes), align=4)

    return lanes(array, types.intp, width), generate


@intrinsic
def element(typing: Any, array: Any, offset: Any) -> Any:
    """array.flat[offset], without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        )

    return array.dtype(array, types.intp), generate


@intrinsic
def put(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """array.flat[offset] = value, without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        builder.store(values[2], builder.gep(data, [values[1]]))

    return types.void(array, types.intp, array.dtype), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Rounds to the array's precision."""
    lanes = Lanes(array.dtype, value.count)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rounded = _as_lanes(context, builder, values[2], value, lanes)
        builder.store(rounded, _address(context, builder, values[0], array, values[1], lanes), align=4)

    return types.void(array, types.intp, value), generate


@intrinsic
def like(typing: Any, value: Any, array: Any, width: Any) -> Any:
    """A scalar or lanes, as lanes in the precision of `array`."""
    lanes = Lanes(array.dtype, len(width))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_lanes(context, builder, values[0], value, lanes)

    return lanes(value, array, width), generate


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, b, c), _lanewise(lambda builder, *values: _call_llvm(builder, "llvm.fmuladd", *values))


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b)


def _greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _fold(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code that reduces lanes to a scalar by halves."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while (half := vector.type.count // 2) >= 1:
            picks = (ir.VectorType(_I32, half)(list(range(first, first + half))) for first in (0, half))
            vector = emit(builder, *[builder.shuffle_vector(vector, vector, pick) for pick in picks])
        return builder.extract_element(vector, _I32(0))

    return generate


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return a(a, b), _lanewise(_greater)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    return a(a, b), _lanewise(_lesser)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    return value.dtype(value), _fold(_add)


@intrinsic
def greatest(typing: Any, value: Any) -> Any:
    return value.dtype(value), _fold(_greater)


@intrinsic
def least(typing: Any, value: Any) -> Any:
    return value.dtype(value), _fold(_lesser)


@intrinsic
def bits_at_most(typing: Any, a: Any, b: Any) -> Any:
    """Bit j is set where a[j] <= b[j]."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        return builder.zext(
            builder.bitcast(builder.fcmp_ordered("<=", x, y), ir.IntType(a.count)), ir.IntType(64)
        )

    return types.int64(a, b), _lanewise(emit)


@intrinsic
def where_at_most(typing: Any, value: Any, a: Any, b: Any) -> Any:
    """`value` where a[j] <= b[j], compared in their own precision, and zero elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(
            builder.fcmp_ordered("<=", values[1], values[2]), values[0], values[0].type(None)
        )

    return value(value, a, b), generate


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def count_bits_of(typing: Any, words: Any, offset: Any, mask: Any, width: Any) -> Any:
    """As float32 lanes, how many bits of `mask` each of some consecutive 32-bit words has."""
    lanes, vector = Lanes(types.float32, len(width)), ir.VectorType(_I32, len(width))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.gep(context.make_array(words)(context, builder, values[0]).data, [values[1]])
        first = builder.insert_element(vector(ir.Undefined), values[2], _I32(0))
        masked = builder.and_(
            builder.load(builder.bitcast(address, vector.as_pointer()), align=4),
            builder.shuffle_vector(first, first, vector(None)),
        )
        name, function_type = f"llvm.ctpop.v{lanes.count}i32", ir.FunctionType(vector, [vector])
        counts = builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), [masked])
        return builder.sitofp(counts, _vector_type(lanes))

    return lanes(words, types.intp, types.uint32, width), generate


@intrinsic
def where_bits(typing: Any, value: Any, bits: Any) -> Any:
    """Lane j of `value` where bit j is set, and zero elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.bitcast(
            builder.trunc(values[1], ir.IntType(value.count)), ir.VectorType(ir.IntType(1), value.count)
        )
        return builder.select(flags, values[0], values[0].type(None))

    return value(value, types.int64), generate


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, array: Any, size: Any) -> Any:
    """An uninitialised array of `size` elements like those of `array`, valid until the kernel returns."""
    result_type = types.Array(array.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_data_type(array.dtype), size=size.literal_value)
        data.align = 64
        result, itemsize = context.make_array(result_type)(context, builder), array.dtype.bitwidth // 8
        shape, strides = (
            [context.get_constant(types.intp, value)] for value in (size.literal_value, itemsize)
        )
        context.populate_array(
            result, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None
        )
        return result._getvalue()

    return result_type(array, size), generate
