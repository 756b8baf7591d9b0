"""Sixteen float32s as one value inside kernels, which LLVM maps to whatever vector registers the machine has.

Loops this short lose most of their time to the checks that automatic vectorisation adds.
"""

import operator
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


register_model(_LanesType)(_LanesModel)
_LANES = _LanesType()


def _row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]], source_etype=_VECTOR)


def _as_vector(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if value_type == _LANES:
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _load(_: Any, array: Any, row: Any) -> Any:
    """Row `row` of a contiguous float32 array that is `LANES` wide."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, arguments), align=4, typ=_VECTOR)

    return _LANES(array, types.intp), generate


def _store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _as_vector(context, builder, arguments[2], value)
        builder.store(vector, _row_pointer(context, builder, signature, arguments), align=4)

    return types.none(array, types.intp, value), generate


def _generate_binary(instruction: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vectors = (_as_vector(context, builder, *pair) for pair in zip(arguments, signature.args, strict=True))
    return instruction(builder, *vectors)


def _binary(instruction: Any) -> Any:
    return intrinsic(lambda _, left, right: (_LANES(left, right), partial(_generate_binary, instruction)))


def _define_operator(symbol: Any, name: str) -> None:
    """An overload would be compiled as a function of its own, for each type on the right."""

    def instruction(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, name)(left, right, flags=["contract"])

    type_callable(symbol)(lambda _: lambda left, right: _LANES if left == _LANES else None)
    lower_builtin(symbol, _LanesType, types.Any)(lambda *call: _generate_binary(instruction, *call))


load, store = intrinsic(_load), intrinsic(_store)
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
exceeds = _binary(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), _VECTOR))
_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
