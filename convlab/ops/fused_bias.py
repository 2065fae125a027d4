"""Matrix products with a bias as a further operand. An integer one is added before rounding."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import convlab.ops.matmul  # noqa: F401
from convlab.core.op import OPS, Call
from convlab.core.tensors import Array, Tensor, TensorType
from convlab.ops.elementwise import along_channels


def unfused(call: Call) -> Call:
    """The call without its fused bias and activation."""
    op = OPS[call.node.op].unfused or call.node.op
    count = OPS[op].arity[0]
    attrs = {key: value for key, value in call.node.attrs.items() if key != "fused_ops"}
    node = replace(call.node, op=op, inputs=call.node.inputs[:count], attrs=attrs)
    return Call(node, call.inputs[:count])


def per_channel(call: Call, values: Array) -> Array:
    """A vector, shaped to broadcast along the result's channels."""
    data = call.inputs[OPS[call.node.op].first_data]
    return along_channels(Call(call.node, [data, Tensor.of(values)]), 1)


def _define_with_bias(name: str, plain: str) -> None:
    op = OPS[plain]
    bias, counted, reach = op.arity[0], op.multiply_adds, op.reach

    def infer(call: Call) -> TensorType | Sequence[TensorType]:
        call.shape(bias, rank=1)
        return op.infer(unfused(call))

    def run(call: Call) -> Array:
        return np.asarray(op.run(unfused(call)) + per_channel(call, call.array(bias)))

    OPS[name] = replace(
        op,
        name=name,
        infer=infer,
        run=run,
        gradient=None,
        arity=(bias + 1, bias + 1),
        unfused=plain,
        reach=reach and (lambda call, mask: reach(unfused(call), mask)),
        multiply_adds=counted and (lambda call, result: counted(unfused(call), result)),
        arithmetic=lambda call: 1,
    )


_define_with_bias("_FusedMatMul", "MatMul")
_define_with_bias("_FusedBatchMatMulV2", "BatchMatMulV2")
