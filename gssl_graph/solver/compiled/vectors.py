"""numba intrinsics that hold one row of a block in SIMD registers.

A plain numba loop over a row's columns stores to memory for every edge. These intrinsics let a
kernel keep the running sum in a register, and LLVM lowers them to the available instruction set.

A kernel gets the width from its argument `lanes`, a tuple of that length, since a tuple's length is
part of its type.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

Width = tuple[int, ...]
WIDTHS = (4, 8, 16)
ONE_LANE = (0,)
"""The width for prefetching single elements."""
_CACHE_LINE = 64
_INT32 = ir.IntType(32)


def allocate_aligned(row_count: int, width: int, dtype: DTypeLike) -> NDArray[Any]:
    """A block of zeros that is aligned to a cache line."""
    byte_count = row_count * width * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + _CACHE_LINE, dtype=np.uint8)
    padding = -buffer.ctypes.data % _CACHE_LINE
    return buffer[padding : padding + byte_count].view(dtype).reshape(row_count, width)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Vector({dtype}x{count})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _define_intrinsic(get_result_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """A decorator that registers a function that builds LLVM IR as a numba intrinsic."""

    def register_intrinsic(build_ir: Callable[..., Any]) -> Any:
        def call_intrinsic(*arguments: Any) -> Any:
            raise TypeError(f"{build_ir.__name__} can be called only inside a compiled kernel")

        type_callable(call_intrinsic)(lambda context: get_result_type)
        lower_builtin(call_intrinsic, types.VarArg(types.Any))(build_ir)
        return call_intrinsic

    return register_intrinsic


def _get_row_pointer(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> Any:
    block_type, row_type = signature.args[:2]
    data = context.make_array(block_type)(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], row_type, types.intp)
    vector = context.get_value_type(_Vector(block_type.dtype, count))
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])


@_define_intrinsic(lambda block, row, lanes: _Vector(block.dtype, len(lanes)))
def load_row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`load_row(block, row, lanes)` returns one row as a vector."""
    pointer = _get_row_pointer(context, builder, signature, arguments, signature.return_type.count)
    return builder.load(pointer, align=4)


@_define_intrinsic(lambda block, row, vector: types.void)
def store_row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`store_row(block, row, vector)` converts `vector` to the precision of `block`."""
    source_type = signature.args[2]
    value = _convert_value(
        context,
        builder,
        arguments[2],
        source_type,
        _Vector(signature.args[0].dtype, source_type.count),
    )
    builder.store(
        value, _get_row_pointer(context, builder, signature, arguments, source_type.count), align=4
    )
    return context.get_dummy_value()


@_define_intrinsic(lambda block, entry, lanes: _Vector(block.dtype, len(lanes)))
def load_at_offset(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`load_at_offset(block, entry, lanes)` starts at any `entry` of the flattened block."""
    pointer_type = context.get_value_type(signature.return_type).as_pointer()
    pointer = _get_row_pointer(context, builder, signature, arguments, 1)
    return builder.load(builder.bitcast(pointer, pointer_type), align=4)


@_define_intrinsic(lambda block, entry, vector: types.void)
def store_at_offset(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`store_at_offset(block, entry, vector)` requires `vector` in the precision of `block`."""
    pointer = _get_row_pointer(context, builder, signature, arguments, 1)
    builder.store(arguments[2], builder.bitcast(pointer, arguments[2].type.as_pointer()), align=4)
    return context.get_dummy_value()


@_define_intrinsic(lambda block, row, lanes: types.void)
def prefetch_row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`prefetch_row(block, row, lanes)` starts loading a row into the cache."""
    count = len(signature.args[2])
    pointer = _get_row_pointer(context, builder, signature, arguments, count)
    pointer = builder.bitcast(pointer, cgutils.voidptr_t)
    prototype = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
    function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], prototype)
    for offset in range(0, count * signature.args[0].dtype.bitwidth // 8, _CACHE_LINE):
        line = builder.gep(pointer, [_INT32(offset)])
        builder.call(function, [line, _INT32(0), _INT32(2), _INT32(1)])  # Read data into L2.
    return context.get_dummy_value()


@_define_intrinsic(lambda block, lanes: _Vector(block.dtype, len(lanes)))
def create_zero_vector(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`create_zero_vector(block, lanes)` has the precision of `block`."""
    return ir.Constant(context.get_value_type(signature.return_type), None)


@_define_intrinsic(lambda vector: _Vector(types.float64, vector.count))
def to_float64(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`to_float64(vector)` extends each lane."""
    return _convert_value(context, builder, arguments[0], signature.args[0], signature.return_type)


@_define_intrinsic(lambda vector: vector)
def compute_abs(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`compute_abs(vector)` clears the sign bit of each lane."""
    bits = _to_integer_vector(builder, arguments[0], signature.return_type)
    sign_mask = ir.Constant(bits.type, 2 ** (signature.return_type.dtype.bitwidth - 1) - 1)
    return builder.bitcast(builder.and_(bits, sign_mask), arguments[0].type)


@_define_intrinsic(lambda first, second: first)
def compute_max(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`compute_max(a, b)` for non-negative values. It compares their bits, so NaN propagates."""
    first, second = (
        _to_integer_vector(builder, operand, signature.return_type) for operand in arguments
    )
    return builder.select(builder.icmp_unsigned(">", first, second), *arguments)


@_define_intrinsic(lambda vector, magnitudes, limit: vector)
def zero_small_lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`zero_small_lanes(vector, magnitudes, limit)` is zero wherever `magnitudes <= limit`."""
    vector, magnitudes, limit = arguments
    limit = _convert_value(context, builder, limit, signature.args[2], signature.return_type)
    is_small = builder.fcmp_ordered("<=", magnitudes, limit)
    return builder.select(is_small, ir.Constant(vector.type, None), vector)


def _to_integer_vector(builder: Any, value: Any, vector: _Vector) -> Any:
    return builder.bitcast(value, ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.count))


def _convert_value(
    context: Any, builder: Any, value: Any, source_type: Any, target_type: _Vector
) -> Any:
    """Convert a vector's precision, or broadcast a scalar to every lane."""
    target = context.get_value_type(target_type)
    if source_type == target_type:
        return value
    if isinstance(source_type, _Vector):
        return (builder.fpext if target_type.dtype == types.float64 else builder.fptrunc)(
            value, target
        )
    number = context.cast(builder, value, source_type, target_type.dtype)
    first = builder.insert_element(ir.Constant(target, None), number, _INT32(0))
    return builder.shuffle_vector(
        first, first, ir.Constant(ir.VectorType(_INT32, target_type.count), None)
    )


def _define_arithmetic(instruction: str, *operators: Any) -> None:
    """Register `operators` for vectors, in the precision of the left operand."""

    def get_result_type(left: Any, right: Any) -> Any:
        return left if isinstance(left, _Vector) else None

    def build_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        right = _convert_value(
            context, builder, arguments[1], signature.args[1], signature.return_type
        )
        return getattr(builder, instruction)(arguments[0], right, flags=["contract"])

    for python_operator in operators:
        type_callable(python_operator)(lambda context: get_result_type)
        lower_builtin(python_operator, _Vector, types.Any)(build_ir)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)


@_define_intrinsic(lambda vector: vector.dtype)
def sum_lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`sum_lanes(vector)` uses pairwise summation."""
    vector = arguments[0]
    count = signature.args[0].count
    while count := count // 2:
        masks = (ir.VectorType(_INT32, count)(list(range(k, k + count))) for k in (0, count))
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, mask) for mask in masks))
    return builder.extract_element(vector, _INT32(0))


@_define_intrinsic(lambda condition, first, second: first)
def select_integer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`select_integer(condition, first, second)` uses a mask, so LLVM emits no branch."""
    condition, first, second = arguments
    mask = builder.sext(condition, first.type)
    opaque_mask = builder.asm(ir.FunctionType(mask.type, [mask.type]), "", "=r,0", [mask], False)
    return builder.xor(second, builder.and_(builder.xor(first, second), opaque_mask))


@_define_intrinsic(lambda number: types.uint64)
def to_bits(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`to_bits(number)` reinterprets a float64 as uint64."""
    return builder.bitcast(arguments[0], ir.IntType(64))


@_define_intrinsic(lambda bits: types.float64)
def from_bits(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`from_bits(bits)` reinterprets a 64-bit integer as float64."""
    return builder.bitcast(arguments[0], ir.DoubleType())
