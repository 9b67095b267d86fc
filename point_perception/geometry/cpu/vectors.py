"""Sixteen floats in a vector register, with arithmetic operators, for numba kernels.

`lanes` streams rows of complex numbers. This is for formulas, which LLVM does not vectorize over loops this short.
Numbers mix with vectors as they do with NumPy's arrays. Loads and stores have no bounds checks.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__('Vector')


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_vector = _VectorType()


def _operation(formula: Callable[..., Any], result: Any = _vector) -> Any:
    """An intrinsic from formula(builder, *vectors), of one or two operands."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def widened(value: Any, kind: Any) -> Any:
            number = context.cast(builder, value, kind, types.float32)
            return _permuted(builder, builder.insert_element(_FLOATS(ir.Undefined), number, _INTS.element(0)), [0])

        pairs = zip(arguments, signature.args, strict=True)
        return formula(builder, *(value if kind == _vector else widened(value, kind) for value, kind in pairs))

    if formula.__code__.co_argcount == 2:
        return intrinsic(lambda _, a: (result(a), generate))
    return intrinsic(lambda _, a, b: (result(a, b), generate))


def _permuted(builder: Any, value: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(value, value, _INTS(lanes + lanes[-1:] * (LANES - len(lanes))))


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(values))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f'llvm.{name}.v{LANES}f32'), values)


def _total(builder: Any, value: Any) -> Any:
    for step in (8, 4, 2, 1):
        value = builder.fadd(value, _permuted(builder, value, [i ^ step for i in range(LANES)]))
    return builder.extract_element(value, _INTS.element(0))


def _bits(builder: Any, a: Any, b: Any) -> Any:
    return builder.zext(builder.bitcast(builder.fcmp_ordered('>', a, b), ir.IntType(LANES)), ir.IntType(64))


def permutation(*lanes: int) -> Any:
    """A function that picks these lanes, and repeats the last to fill the vector."""
    return _operation(lambda o, a: _permuted(o, a, list(lanes)))


def constant(*numbers: float) -> Any:
    """A function that gives these numbers, then zeros."""
    value = _FLOATS([*map(float, numbers), *[0.0] * (LANES - len(numbers))])
    return intrinsic(lambda _: (_vector(), lambda *_: value))


filled = _operation(lambda o, a: a)
sqrt = _operation(lambda o, a: _call(o, 'sqrt', a))
rint = _operation(lambda o, a: _call(o, 'rint', a))
sign = _operation(lambda o, a: _call(o, 'copysign', _FLOATS(1.0), a))
maximum = _operation(lambda o, a, b: o.select(o.fcmp_ordered('>', a, b), a, b))
above = _operation(lambda o, a, b: o.select(o.fcmp_ordered('>', a, b), _FLOATS(1.0), _FLOATS(0.0)))
bits_above = _operation(_bits, types.int64)
total = _operation(_total, types.float32)


def _define(symbol: Any, instruction: str) -> None:
    operation = _operation(lambda o, a, b: getattr(o, instruction)(a, b, flags=['contract']))
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if _vector in (a, b) else None)


for _name, _instruction in (('add', 'fadd'), ('sub', 'fsub'), ('mul', 'fmul'), ('truediv', 'fdiv')):
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f'i{_name}'), _instruction)


@intrinsic
def lane(_: Any, value: Any, index: Any) -> Any:
    return types.float32(value, index), lambda _, builder, __, arguments: builder.extract_element(*arguments)


@intrinsic
def with_lane(_: Any, value: Any, number: Any, index: Any) -> Any:
    return _vector(value, types.float32, index), lambda _, builder, __, arguments: builder.insert_element(*arguments)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, block: Any) -> Any:
    kind, index_kind = signature.args[:2]
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_kind, strict=True)
    index = [context.cast(builder, value, part, types.intp) for value, part in parts]
    array = context.make_array(kind)(context, builder, arguments[0])
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, array, index), block.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """From a C-contiguous float32 array, starting at a tuple of indices."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments, _FLOATS), align=4)

    return _vector(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """To float32, or to the int16 bits of bfloat16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        block = arguments[2]
        if array.dtype == types.int16:
            rounded = builder.lshr(builder.add(builder.bitcast(block, _INTS), _INTS(0x8000)), _INTS(16))
            block = builder.trunc(rounded, ir.VectorType(ir.IntType(16), LANES))
        builder.store(block, _pointer(context, builder, signature, arguments, block.type), align=2)

    return types.void(array, index, value), generate
