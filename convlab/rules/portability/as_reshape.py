"""Adding or dropping an axis of size 1 is a Reshape.

Neither moves a cell: the row-major order stays, and only the shape changes. ExpandDims and Squeeze
name the axis, and so fit any sizes. A Reshape states the whole shape, in which one size may be left
open as −1. Delegates and accelerators often have the Reshape alone.
"""

import numpy as np

from convlab.core.tensors import format_shape
from convlab.rewrite import Replacement, Site, rule


@rule(at=("ExpandDims", "Squeeze"))
def view_as_reshape(site: Site) -> Replacement | None:
    """ExpandDims(x, axis) = Reshape(x, its shape with a 1 put in), and likewise for Squeeze"""
    node, shape = site.node, site.type(site.node.output).shape
    if shape is None:
        raise site.refuse("the rank is known", f"nothing declares that of {node.inputs[0]}")
    sizes = [size if isinstance(size, int) else -1 for size in shape]
    found = f"the result is {format_shape(shape)}"
    site.require(sizes.count(-1) <= 1, "at most one size is free", found)
    # With no cells at all, any size would do for the open one.
    site.require(not (-1 in sizes and 0 in sizes), "no size is 0 beside a free one", found)
    stated = site.constant(np.array(sizes, "int32"), f"{node.name}/shape")
    y = site.op("Reshape", node.inputs[0], stated, name=node.name, quant=node.quant)
    return site.replace(y, f"{node.name} is a Reshape to {sizes}.")
