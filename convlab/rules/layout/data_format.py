"""Layout assignment: an op changes between channels first and channels last.

The data format only says which axis is which. Permute the axes, say so in the attributes and
permute the result back, and every output cell is computed from the same input cells.
"""

from dataclasses import replace

from convlab.core.axes import Axes
from convlab.core.conv import CONV_OPS, TRANSPOSED_OPS
from convlab.core.op import op_of
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.layout.helpers.permutations import require_one_scale

LAYOUT_OPS = (
    *CONV_OPS,
    *("BiasAdd", "FusedBatchNormV3", "MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D"),
    *("MaxPoolND", "AvgPoolND"),
)


@rule(at=(*LAYOUT_OPS, *TRANSPOSED_OPS))
def to_nhwc(site: Site) -> Replacement | None:
    """op_NCHW(x) = transpose(op_NHWC(transpose(x, [0, 2, 3, 1])), [0, 3, 1, 2])

    Strides, dilations, window sizes and the pairs of explicit paddings are permuted like the axes.
    The filter stays as it is. The default rules then clear the transposes out of the graph's
    inside; cancel-transposes, sink-transpose and raise-transpose do so one op at a time.
    """
    return _assign(site, channels_first=False)


@rule(at=(*LAYOUT_OPS, *TRANSPOSED_OPS))
def to_nchw(site: Site) -> Replacement | None:
    """op_NHWC(x) = transpose(op_NCHW(transpose(x, [0, 3, 1, 2])), [0, 2, 3, 1])"""
    return _assign(site, channels_first=True)


def _assign(site: Site, channels_first: bool) -> Replacement | None:
    node, shape = site.node, site.type(site.node.output).shape
    old = node.attrs["data_format"]
    if old.startswith("NC") == channels_first or (shape is not None and len(shape) < 3):
        return None
    if shape is None:
        raise site.refuse("the rank is known", f"nothing declares that of {node.inputs[0]}")
    require_one_scale(site, node)

    to_last = Axes.ordered([0, *range(2, len(shape)), 1])
    axes = to_last.inverse if channels_first else to_last
    letters = old[1:].replace("C", "")
    attrs = {**node.attrs, "data_format": f"NC{letters}" if channels_first else f"N{letters}C"}
    for name in attrs.keys() & {"strides", "dilations", "ksize"}:
        attrs[name] = axes.forward(attrs[name], 1)
    if flat := attrs.get("explicit_paddings"):
        attrs["explicit_paddings"] = sum(axes.forward(list(zip(flat[::2], flat[1::2])), (0, 0)), ())
    inputs, data = list(node.inputs), op_of(node).first_data
    inputs[data] = site.transpose(inputs[data], axes.kept)
    if node.op in TRANSPOSED_OPS:
        inputs[0] = _sizes_in_order(site, inputs[0], axes.kept)
    y = site.copy(replace(node, attrs=attrs), *inputs)
    changes = [
        f"{name} {list(node.attrs[name])} become {list(attrs[name])}"
        for name in ("ksize", "strides", "dilations", "explicit_paddings")
        if tuple(attrs.get(name, ())) != node.attrs.get(name, ())
    ]
    why = f"{node.name} runs in {attrs['data_format']} between transposes {axes} and back"
    return site.replace(site.transpose(y, axes.inverse.kept), "; ".join([why, *changes]) + ".")


def _sizes_in_order(site: Site, sizes: str, order: list[int]) -> str:
    """The shape that a transposed convolution states for its result."""
    if site.shape(sizes) != (len(order),):  # height and width alone
        return sizes
    if (fixed := site.value(sizes)) is not None:
        return site.constant(fixed[order], f"{site.node.name}/sizes")
    return site.op("GatherV2", sizes, order, 0, name=f"{site.node.name}/sizes")
