"""SIMD vectors for numba, so that kernels read as plain arithmetic.

`Lanes` is LANES float32 numbers, and `Points` is three of those: x, y and z. They mix with numbers, and with records'
fields of three numbers, as in numpy. `a < b` is an integer with a bit for each lane, so it is true if any lane is.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from gap_motion.layout import LANES

Lanes: TypeAlias = Any
Points: TypeAlias = Any
Pointer: TypeAlias = Any

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_FUSE = ("contract",)


class _Vectors(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vectors{count}")


_LANES, _POINTS = _Vectors(1), _Vectors(3)


@register_model(_Vectors)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vectors) -> None:
        super().__init__(manager, kind, ir.ArrayType(_VECTOR, kind.count))


def _unpack(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    """Any operand as one LLVM vector, or three."""
    if isinstance(kind, _Vectors):
        return [builder.extract_value(value, index) for index in range(kind.count)]
    if isinstance(kind, types.Array):
        data = context.make_array(kind)(context, builder, value).data
        numbers = [builder.load(builder.gep(data, [_INT(index)])) for index in range(3)]
    else:
        numbers = [context.cast(builder, value, kind, types.float32)]
    firsts = [builder.insert_element(_VECTOR(None), number, _INT(0)) for number in numbers]
    return [builder.shuffle_vector(each, each, ir.VectorType(_INT, LANES)(None)) for each in firsts]


def _call(builder: Any, name: str, *operands: Any, returns: Any = _VECTOR) -> Any:
    kind = ir.FunctionType(returns, [each.type for each in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, operands, fastmath=("reassoc", "nnan") if returns is _FLOAT else ())


def _define(function: Any, arity: int, emit: Callable[..., Any], returns: Any = None) -> None:
    """Teach numba `function` on vectors. `emit` makes one LLVM vector from one of each operand, or else `returns`."""

    class Template(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            if len(kinds) != arity or not any(isinstance(kind, _Vectors) for kind in kinds):
                return None
            wide = any(kind == _POINTS or isinstance(kind, types.Array) for kind in kinds)
            return (returns or (_POINTS if wide else _LANES))(*map(types.unliteral, kinds))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_unpack(context, builder, *each) for each in zip(signature.args, values, strict=True)]
        parts = range(max(map(len, operands)))
        results = [emit(builder, *(each[part % len(each)] for each in operands)) for part in parts]
        return results[0] if returns else cgutils.pack_array(builder, results)

    infer_global(function)(Template)
    others = (_Vectors, types.Number, types.Boolean, types.Array)
    patterns = (
        {(_Vectors, other)[::way] for other in others for way in (1, -1)} if arity == 2 else {(_Vectors,)}
    )
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)


def _bits(builder: Any, a: Any, b: Any) -> Any:
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES)), ir.IntType(64))


_define(operator.add, 2, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define(operator.sub, 2, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define(operator.mul, 2, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define(operator.truediv, 2, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.lt, 2, _bits, types.int64)
_define(operator.gt, 2, lambda builder, a, b: _bits(builder, b, a), types.int64)
_define(min, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(max, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(abs, 1, lambda builder, a: _call(builder, "fabs", a))
_define(math.sqrt, 1, lambda builder, a: _call(builder, "sqrt", a))
_define(math.floor, 1, lambda builder, a: _call(builder, "floor", a))
_define(max, 1, lambda builder, a: _call(builder, "vector.reduce.fmax", a, returns=_FLOAT), types.float32)
_define(
    sum,
    1,
    lambda builder, a: _call(builder, "vector.reduce.fadd", _FLOAT(0), a, returns=_FLOAT),
    types.float32,
)


def _on_vectors(returns: Any, emit: Callable[..., list[Any]], *kinds: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_unpack(context, builder, *each) for each in zip(signature.args, values, strict=True)]
        return cgutils.pack_array(builder, emit(builder, *operands))

    return returns(*kinds), lower


@intrinsic
def lanes(typing: Any, number: Any) -> Any:
    """A number in every lane."""
    return _on_vectors(_LANES, lambda builder, number: number, number)


@intrinsic
def points(typing: Any, x: Any, y: Any, z: Any) -> Any:
    return _on_vectors(_POINTS, lambda builder, x, y, z: x + y + z, x, y, z)


@intrinsic
def dot(typing: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
        x, y, z = (builder.fmul(*each, flags=_FUSE) for each in zip(a, b, strict=True))
        return [builder.fadd(builder.fadd(x, y, flags=_FUSE), z, flags=_FUSE)]

    return _on_vectors(_LANES, emit, a, b)


@intrinsic
def cross(typing: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
        return [
            builder.fsub(builder.fmul(a[i - 2], b[i - 1]), builder.fmul(a[i - 1], b[i - 2])) for i in range(3)
        ]

    return _on_vectors(_POINTS, emit, a, b)


@intrinsic
def is_less(typing: Any, a: Any, b: Any) -> Any:
    """1 in each lane where `a < b`, and 0 in the others."""
    return _on_vectors(
        _LANES, lambda builder, a, b: [builder.uitofp(builder.fcmp_ordered("<", *a, *b), _VECTOR)], a, b
    )


@intrinsic
def middle_lane(typing: Any, vectors: Any) -> Any:
    """The point in the middle lane, in every lane."""
    mask = ir.VectorType(_INT, LANES)([LANES // 2] * LANES)
    return _on_vectors(_POINTS, lambda builder, a: [builder.shuffle_vector(v, v, mask) for v in a], vectors)


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda *call: call[1].cttz(call[3][0], ir.IntType(1)(0))


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(builder.extract_value(values[0], 0), values[1])

    return types.float32(vector, types.intp), lower


def _row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, data = signature.args[0], values[0]
    if isinstance(kind, types.Array):
        data = context.make_array(kind)(context, builder, data).data
    return builder.gep(builder.bitcast(data, ir.ArrayType(_VECTOR, 1).as_pointer()), [values[1]])


@intrinsic
def load(typing: Any, floats: Any, row: Any) -> Any:
    """Row `row` of contiguous float32 numbers, LANES to a row."""
    return _LANES(floats, types.intp), lambda *call: call[1].load(_row(*call), align=4)


@intrinsic(prefer_literal=True)
def load_columns(typing: Any, table: Any, row: Any, count: Any, column: Any) -> Any:
    """LANES columns of a contiguous float32 table, from `row` and `column` on. Three rows are `Points`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(table)(context, builder, values[0])
        width, vectors = builder.extract_value(array.shape, 1), []
        for each in range(row.literal_value, row.literal_value + count.literal_value):
            first = builder.gep(array.data, [builder.add(builder.mul(width, width.type(each)), values[3])])
            vectors.append(builder.load(builder.bitcast(first, _VECTOR.as_pointer()), align=4))
        return cgutils.pack_array(builder, vectors)

    return (_LANES if count.literal_value == 1 else _POINTS)(table, row, count, types.intp), lower


@intrinsic
def store(typing: Any, floats: Any, row: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _row(context, builder, signature, values), align=4)

    return types.void(floats, types.intp, vector), lower


@intrinsic(prefer_literal=True)
def stack(typing: Any, example: Any, count: Any) -> Any:
    """Room for a constant number of values like `example`, until the function returns."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(example), size=count.literal_value)

    return types.CPointer(example)(example, count), lower
