"""Sparse constants, which the operator DENSIFY turns into ordinary ones."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.tensors import Array, TensorType
from convlab.formats.containers.flatbuffer.carried import Operator, Origin
from convlab.formats.containers.flatbuffer.encoding import listed, schema, text
from convlab.formats.containers.flatbuffer.tensors import stored_value
from convlab.support.errors import FormatError


def sparse_operand(origin: Origin, operator: Operator) -> Any:
    """The sparse constant that the operator expands, or None if that is not what it does."""
    inputs, outputs = listed(operator.source.inputs), listed(operator.source.outputs)
    if operator.name != "DENSIFY" or len(inputs) != 1 or len(outputs) != 1 or inputs[0] < 0:
        return None
    tensor = origin.subgraph.tensors[inputs[0]]
    return tensor if tensor.sparsity else None


def dense_value(origin: Origin, tensor: Any, held: TensorType) -> Array:
    name, shape = text(tensor.name), tuple(listed(tensor.shape))
    try:
        if held.shape != shape:
            raise ValueError(f"its dense form is {held}")
        cells = _stored_cells(tensor.sparsity, shape)
    except (ValueError, LookupError, ArithmeticError, AttributeError) as error:
        raise FormatError(f"the sparse tensor {name!r} is damaged: {error}") from None
    dense = np.zeros(math.prod(shape), held.dtype)
    dense[cells] = stored_value(origin.data(tensor.buffer), replace(held, shape=cells.shape), name)
    dense.flags.writeable = False
    return dense.reshape(shape)


def _stored_cells(sparsity: Any, shape: tuple[int, ...]) -> Array:
    """The row-major position of each stored value.

    The values are the leaves of a tree, which has a level for each axis and then one for each
    axis of a block. On a dense level a node has all children; a sparse level lists them.
    """
    order, levels = listed(sparsity.traversalOrder), listed(sparsity.dimMetadata)
    blocked = listed(sparsity.blockMap)
    if sorted(order) != [*range(len(shape) + len(blocked))] or len(levels) != len(order):
        raise ValueError(f"it has {len(levels)} levels in the order {order}")
    sizes, steps = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for axis in blocked:
        block = levels[order.index(len(sizes))].denseSize
        if block < 1 or sizes[axis] % block:
            raise ValueError(f"blocks of {block} do not fill an axis of {sizes[axis]}")
        sizes[axis] //= block
        sizes.append(block)
        steps.append(steps[axis])
        steps[axis] *= block
    cells = np.zeros(1, "int64")
    for axis, level in zip(order, levels):
        if level.format == schema.DimensionType.DENSE:
            if level.denseSize != sizes[axis]:
                raise ValueError(f"a level has {level.denseSize} entries, not {sizes[axis]}")
            cells = np.add.outer(cells, np.arange(sizes[axis]) * steps[axis]).ravel()
            continue
        starts, indices = (
            np.array(listed(vector.values), "int64")
            for vector in (level.arraySegments, level.arrayIndices)
        )
        counts = np.diff(starts)
        fits = len(counts) == len(cells) and starts[0] == 0 and starts[-1] == len(indices)
        if not fits or (counts > sizes[axis]).any() or not np.isin(indices // sizes[axis], 0).all():
            raise ValueError("its segments and indices do not fit its shape")
        cells = cells.repeat(counts) + indices * steps[axis]
    return cells
