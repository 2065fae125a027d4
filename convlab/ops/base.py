"""Putting an op into the table, with what follows from its role."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from convlab.core.execute import run_node
from convlab.core.op import OPS, Call, Kernel, Op, ShapeRule, channel_axis
from convlab.core.reads import Place, Read, broadcast_from
from convlab.core.tensors import Tensor
from convlab.ops.along import anywhere
from convlab.ops.gradient import Edge, Gradient


def define(
    name: str, infer: ShapeRule, run: Kernel, gradient: Gradient | None = None, **facts: Any
) -> None:
    """Add an op. `facts` are further fields of `Op`."""
    op = OPS[name] = Op(name, infer, run, gradient=gradient, **facts)
    if op.role == "elementwise":
        op.reads, op.relabel = op.reads or elementwise_reads, op.relabel or anywhere
    elif op.role == "channelwise":
        op.reads = op.reads or channelwise_reads
    elif op.role == "move":
        op.gradient = op.gradient or _move_gradient


def define_move(
    name: str, infer: ShapeRule, run: Kernel, gradient: Gradient | None = None, **facts: Any
) -> None:
    """Add a move that shape arithmetic uses too."""
    define(name, infer, run, gradient, role="move", on_sizes=run, **facts)


def quantized_kernel(*names: str) -> Callable[[Kernel], Kernel]:
    """Make the decorated function the integer kernel of these ops."""

    def attach(kernel: Kernel) -> Kernel:
        for name in names:
            OPS[name].quantized = kernel
        return kernel

    return attach


def undone_by(opposite: str) -> Gradient:
    """The gradient of a move that another one, with the same settings, takes back."""
    return lambda e, dy: e.b.op(opposite, dy, *e.node.inputs[1:], **e.node.attrs)


def elementwise_reads(call: Call, at: Place) -> list[Read]:
    return [
        Read(i, broadcast_from(at.cells, at.shape, call.shape(i))) for i in range(len(call.inputs))
    ]


def channelwise_reads(call: Call, at: Place) -> list[Read]:
    axis = channel_axis(call.node, len(at.cells))
    channel = at.cells[axis:][:1], at.shape[axis:][:1]
    others = [Read(i, broadcast_from(*channel, call.shape(i))) for i in range(1, len(call.inputs))]
    return [Read(0, at.cells), *others]


def _move_gradient(e: Edge, dy: str) -> str:
    """Each cell gets the sum over its copies, which the kernel shows by moving numbered cells."""
    data, shape = range(len(e.node.inputs))[OPS[e.node.op].data], e.sizes(e.x)
    operands = [
        np.zeros(e.sizes(name), "int32") if at in data else e.setting(at)
        for at, name in enumerate(e.node.inputs)
    ]
    operands[e.operand].flat[:] = np.arange(1, math.prod(shape) + 1)
    sources = np.asarray(run_node(e.node, list(map(Tensor.of, operands)))[e.result] - 1)
    return e.reshape(e.b.op("UnsortedSegmentSum", dy, sources, math.prod(shape)), shape)
