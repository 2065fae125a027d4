"""Products of matrices, single or stacked."""

import numpy as np

from convlab.core.op import Call
from convlab.core.sizes import Size, product
from convlab.core.tensors import Array, Shape, TensorType, format_shape
from convlab.ops.base import define
from convlab.ops.elementwise import broadcast_shape
from convlab.ops.gradient import Edge

_TRANSPOSE_FLAGS = {"MatMul": ("transpose_a", "transpose_b"), "BatchMatMulV2": ("adj_x", "adj_y")}


def _transposed(call: Call, index: int) -> bool:
    return bool(call[_TRANSPOSE_FLAGS[call.node.op][index]])


def _factor(call: Call, index: int) -> Array:
    """An operand as it enters the product."""
    return call.array(index).swapaxes(-1, -2) if _transposed(call, index) else call.array(index)


def _factor_shape(call: Call, index: int) -> Shape:
    shape = call.shape(index, rank=2 if call.node.op == "MatMul" else None)
    if len(shape) < 2:
        raise call.error(f"expected matrices, found {format_shape(shape)}")
    return (*shape[:-2], shape[-1], shape[-2]) if _transposed(call, index) else shape


def _product_type(call: Call) -> TensorType:
    a, b = _factor_shape(call, 0), _factor_shape(call, 1)
    if call.differ(a[-1], b[-2]):
        raise call.error(f"cannot multiply {format_shape(a)} by {format_shape(b)}")
    if call.type(0).dtype != call.type(1).dtype and not call.type(1).quant:
        raise call.error(f"expected one element type, found {call.type(0)} and {call.type(1)}")
    return TensorType(call.type().dtype, (*broadcast_shape(call, a[:-2], b[:-2]), a[-2], b[-1]))


def _multiply_adds(call: Call, result: TensorType) -> Size:
    return product(result.shape or ()) * _factor_shape(call, 1)[-2]


def _reach(call: Call, mask: Array) -> dict[int, Array]:
    """A row of the first factor, and a column of the second."""
    lines = (np.asarray(mask.any(axis, keepdims=True)) for axis in (-1, -2))
    return {i: m.swapaxes(-1, -2) if _transposed(call, i) else m for i, m in enumerate(lines)}


def _matmul_gradient(e: Edge, dy: str) -> str:
    """For y = a · b they are dy · bᵀ and aᵀ · dy, transposed if the operand is."""
    flips = [_transposed(e.call, index) for index in (0, 1)]
    factors = [(dy, False), (e.other, not flips[1 - e.operand])]
    factors = factors[::-1] if e.operand else factors
    if flips[e.operand]:
        factors = [(name, not flip) for name, flip in reversed(factors)]
    (a, flip_a), (b, flip_b) = factors
    return e.b.op("MatMul", a, b, transpose_a=flip_a, transpose_b=flip_b)


for _name, _flags in _TRANSPOSE_FLAGS.items():
    define(
        _name,
        _product_type,
        lambda call: np.matmul(_factor(call, 0), _factor(call, 1)),
        gradient=_matmul_gradient if _name == "MatMul" else None,
        arity=(2, 2),
        attrs=dict.fromkeys(_flags, False),
        weights=1,
        reach=_reach,
        multiply_adds=_multiply_adds,
    )
