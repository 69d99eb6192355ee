"""A vector type for kernels, whose operations work on several numbers at once (SIMD).

Each number of a vector is called a lane. These are generic LLVM vectors, so the same code runs on
AVX-512, AVX2 and NEON. Loads and stores take a contiguous array of any shape and a flat index,
which must not be negative. Under `NUMBA_BOUNDSCHECK=1` they check their whole range.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from dctvision.native.jit import cpu_features

LANES = 16 if "+avx512f" in cpu_features() else 8  # Floats in the widest vector that is fast.

Vector = Any
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _VectorType(types.Type):
    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def primitive(typer: Callable[..., Any]) -> Any:
    """Define an operation in LLVM IR. Constant arguments reach `typer` as literals."""
    return intrinsic(prefer_literal=True)(typer)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, to: Any, count: int) -> Any:
    """Point at `count` elements of the array `args[0]`, from the flat index `args[1]`."""
    if signature.args[0].layout != "C":
        raise TypeError(f"A flat index needs an array in C order, not {signature.args[0]}.")
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if config.BOUNDSCHECK:
        for index in (args[1], builder.add(args[1], _I64(count - 1))):
            with builder.if_then(builder.icmp_unsigned(">=", index, array.nitems), likely=False):
                context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
    return builder.bitcast(builder.gep(array.data, [args[1]], inbounds=True), to.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(order))(order))


def _llvm(builder: Any, name: str, *args: Any) -> Any:
    """Call an LLVM intrinsic on float vectors."""
    kind = args[0].type
    signature = ir.FunctionType(kind, [kind] * len(args))
    name = f"llvm.{name}.v{kind.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@primitive
def get(_: Any, array: Any, at: Any) -> Any:
    """`array.flat[at]`. Integers come back as int64."""
    result = types.int64 if isinstance(array.dtype, types.Integer) else array.dtype

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_value_type(array.dtype)
        value = builder.load(_pointer(context, builder, signature, args, element, 1))
        return context.cast(builder, value, array.dtype, result)

    return result(array, types.int64), build


@primitive
def put(_: Any, array: Any, at: Any, value: Any) -> Any:
    """`array.flat[at] = value`, for a scalar (which wraps to fit) or a vector."""
    is_vector = isinstance(value, _VectorType)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        count = value.count if is_vector else 1
        builder.store(args[2], _pointer(context, builder, signature, args, args[2].type, count), 1)

    kind = _VectorType(array.dtype, value.count) if is_vector else array.dtype
    return types.none(array, types.int64, kind), build


@primitive
def load(_: Any, array: Any, at: Any, count: Any) -> Any:
    """`array.flat[at : at + count]` as a vector."""
    result = _VectorType(array.dtype, count.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(result)
        return builder.load(
            _pointer(context, builder, signature, args, kind, result.count), align=1
        )

    return result(array, types.int64, count), build


@primitive
def load_word(_: Any, data: Any, at: Any) -> Any:
    """Eight bytes from any offset, as a little-endian uint64."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, _I64, 8), align=1)

    return types.uint64(data, types.int64), build


@primitive
def swap_bytes(_: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, _, args: builder.bswap(args[0])


@primitive
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit; 64 if there is none."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


@primitive
def rarely(_: Any, condition: Any) -> Any:
    """`condition`, with a hint that keeps its branch out of the hot path."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bit = args[0].type
        signature = ir.FunctionType(bit, [bit, bit])
        expect = cgutils.get_or_insert_function(builder.module, signature, "llvm.expect.i1")
        return builder.call(expect, [args[0], bit(0)])

    return types.boolean(types.boolean), build


@primitive
def splat(_: Any, value: Any, count: Any) -> Any:
    """A float32 vector with `value` in every lane."""
    result = _VectorType(types.float32, count.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one = builder.insert_element(context.get_value_type(result)(None), args[0], _I32(0))
        return _shuffle(builder, one, one, [0] * result.count)

    return result(types.float32, count), build


@primitive
def repeat(_: Any, vector: Any, like: Any) -> Any:
    """Repeat a vector until it is as long as `like`. Straight after a load, this is free."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        unit, times = ir.IntType(32 * vector.count), like.count // vector.count
        whole = builder.bitcast(args[0], unit)
        one = builder.insert_element(ir.VectorType(unit, times)(None), whole, _I32(0))
        return builder.bitcast(_shuffle(builder, one, one, [0] * times), args[1].type)

    return like(vector, like), build


@primitive
def eight(_: Any, vector: Any, part: Any) -> Any:
    """Lanes `8 * part` to `8 * part + 7`; lanes that do not exist wrap around."""
    lanes = [(8 * part.literal_value + lane) % vector.count for lane in range(8)]

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[0], lanes)

    return _VectorType(vector.dtype, 8)(vector, part), build


@primitive
def interleave(_: Any, first: Any, second: Any) -> Any:
    """(a0, b0, a1, b1, ...)."""
    order = [lane // 2 + lane % 2 * first.count for lane in range(2 * first.count)]

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[1], order)

    return _VectorType(first.dtype, len(order))(first, first), build


@primitive
def transpose(_: Any, block: Any) -> Any:
    """Transpose 64 lanes as an 8x8 matrix."""
    order = [lane % 8 * 8 + lane // 8 for lane in range(64)]
    return block(block), lambda context, builder, _, args: _shuffle(
        builder, args[0], args[0], order
    )


@primitive
def sum_to_eight(_: Any, first: Any, second: Any) -> Any:
    """Shorten each of two vectors to 8 lanes by adding neighbours, and join the results."""
    group = first.count // 8

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [
            _shuffle(builder, args[0], args[1], range(k, 16 * group, group)) for k in range(group)
        ]
        return builder.fadd(*parts) if group == 2 else parts[0]

    return _VectorType(types.float32, 16)(first, first), build


@primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`."""
    return a(a, a, a), lambda context, builder, _, args: _llvm(builder, "fmuladd", *args)


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    """Give an operator its meaning on two vectors of one type."""

    @primitive
    def apply(_: Any, a: Any, b: Any) -> Any:
        name = f"f{instruction}" if a.dtype == types.float32 else instruction
        return a(a, a), lambda context, builder, _, args: getattr(builder, name)(*args)

    @overload(symbol)
    def on_vectors(a: Any, b: Any) -> Any:
        def call(a: Any, b: Any) -> Any:
            return apply(a, b)

        return call if isinstance(a, _VectorType) else None


_define(operator.mul, "mul")
_define(operator.add, "add")


@primitive
def to_float(_: Any, vector: Any) -> Any:
    """Integers as float32."""
    result = _VectorType(types.float32, vector.count)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convert = builder.sitofp if vector.dtype.signed else builder.uitofp
        return convert(args[0], context.get_value_type(result))

    return result(vector), build


def _round(builder: Any, value: Any, low: int, high: int, result: Any) -> Any:
    """Clamp floats to [low, high], and round them with ties to even."""
    kind = value.type
    for comparison, limit in ((">", low), ("<", high)):
        bound = kind([float(limit)] * kind.count)
        value = builder.select(builder.fcmp_ordered(comparison, value, bound), value, bound)
    # Adding 1.5 * 2**23 leaves the rounded integer in the low bits of the mantissa.
    rounded = builder.fadd(value, kind([1.5 * 2**23] * kind.count))
    return builder.trunc(builder.bitcast(rounded, ir.VectorType(_I32, kind.count)), result)


@primitive
def to_int16(_: Any, vector: Any, low: Any, high: Any) -> Any:
    """Clamp to [low, high], which are constants, and round."""
    result, limits = _VectorType(types.int16, vector.count), (low.literal_value, high.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _round(builder, args[0], *limits, context.get_value_type(result))

    return result(vector, low, high), build


@primitive
def to_uint8(_: Any, vector: Any) -> Any:
    """Clamp to [0, 255], and round."""
    result = _VectorType(types.uint8, vector.count)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _round(builder, args[0], 0, 255, context.get_value_type(result))

    return result(vector), build


@primitive
def find_ff(_: Any, vector: Any) -> Any:
    """A bit for each byte that is 0xFF, the first byte lowest."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        equal = builder.icmp_unsigned("==", args[0], args[0].type([255] * vector.count))
        mask = builder.bitcast(equal, ir.IntType(vector.count))
        return mask if vector.count == 64 else builder.zext(mask, _I64)

    return types.int64(vector), build
