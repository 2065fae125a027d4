"""A grouped convolution is several plain ones side by side.

With g groups, the j-th g-th of the filters reads the j-th g-th of the input's channels, and no
others. So each group is a convolution of its own. The arithmetic is the same; the Split and the
ConcatV2 copy the input and the result once more.
"""

from dataclasses import replace
from functools import partial

from convlab.core.builder import Builder
from convlab.core.conv import CONV_OPS, TRANSPOSED_OPS
from convlab.core.node import Node
from convlab.core.respelling import group_count, transposed_crops
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.portability.helpers.weights import require_fixed_filter, with_outputs_moved


@rule(at=(*CONV_OPS, *TRANSPOSED_OPS))
def split_groups(site: Site) -> Replacement | None:
    """conv(x, w, g groups) = concat(conv(x₁, w₁), …, conv(x_g, w_g)), split along the channels

    A depthwise convolution is an op of its own, and stays.
    """
    node, conv = site.node, site.conv_parts(site.node)
    groups, geometry = group_count(site.graph, node), conv.geometry
    if conv.depthwise or groups == 1:
        return None
    if groups is None:
        found = f"{site.type(conv.x)} becomes {site.type(node.output)}"
        raise site.refuse("the channel count is fixed", found)
    require_fixed_filter(site, conv)
    if conv.bias and site.type(conv.bias).static_shape is None:
        raise site.refuse("the bias has a fixed length", f"it is {site.type(conv.bias)}")
    if conv.transposed:
        if (crops := transposed_crops(site.graph, node)) is None:
            raise site.refuse("what it crops is the same for every input size", f"see {conv.sizes}")
        conv = replace(conv, geometry=replace(geometry, padding=crops))

    axis = site.constant(geometry.channel_axis, f"{node.name}/axis")
    names = tuple(f"{node.name}/split" + f":{j}" * (j > 0) for j in range(groups))
    site.copy(Node(names[0], "Split", (axis, conv.x), {"num_split": groups}, names))
    results = []
    for j, x in enumerate(site.added[-1].outputs):
        share = partial(_share, index=j, count=groups, name=f"{node.name}/weights")
        weights = with_outputs_moved(site, conv.filter, share)
        bias = conv.bias and with_outputs_moved(site, conv.bias, share)
        part, name = replace(conv, x=x, filter=weights, bias=bias), f"{node.name}/group"
        results.append(
            site.add_transposed(part, 1, name) if conv.transposed else site.add_conv(part, name)
        )
    y = site.op("ConcatV2", *results, axis, name=node.name)
    reads, writes = (site.shape(name)[geometry.channel_axis] for name in (x, results[0]))
    return site.replace(y, f"Each of the {groups} groups turns {reads} channels into {writes}.")


def _share(b: Builder, weights: str, index: int, count: int, name: str) -> str:
    """One of `count` equal parts of the last axis."""
    *others, length = b.type(weights).static_shape or ()
    each = length // count
    return b.op("Slice", weights, [0] * len(others) + [index * each], [*others, each], name=name)
