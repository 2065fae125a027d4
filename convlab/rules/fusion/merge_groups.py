"""Convolutions of consecutive runs of channels, joined again, are one grouped convolution.

That is what groups mean: the filters of group g read only the g-th run of input channels, and write
the g-th run of output channels. Frameworks without groups spell them with Split and Concat.
"""

from dataclasses import replace

from convlab.core.conv import CONV_OPS, Conv
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.channel_runs import channel_run, joined_weights
from convlab.rules.helpers.nodes import require_none


@rule(at="ConcatV2")
def merge_groups(site: Site) -> Replacement | None:
    """concat(conv(x₁, w₁), …, conv(xₙ, wₙ)) = conv(x, concat(w₁, …, wₙ)), if x splits into the xᵢ

    The runs of channels may come from a Split or from slices. Depthwise parts give a depthwise
    convolution.
    """
    *parts, along = site.node.inputs
    nodes, axis = list(map(site.producer, parts)), site.value(along)
    if len(nodes) < 2 or axis is None or any(n.op not in CONV_OPS or n.opaque for n in nodes):
        return None
    convs = list(map(site.conv_parts, nodes))
    first, rank = convs[0], len(convs[0].geometry.kernel) + 2
    channels = first.geometry.channel_axis
    runs = [run for conv in convs if (run := channel_run(site, conv.x, channels))]
    if axis.item() % rank != channels or len(runs) < len(convs) or len({r.x for r in runs}) > 1:
        return None
    x, width = runs[0].x, runs[0].stop - runs[0].start
    spans = [(run.start, run.stop) for run in runs]
    even = spans == [(at * width, (at + 1) * width) for at in range(len(runs))]
    found = f"they read {', '.join(f'{a}:{z}' for a, z in spans)} of {site.shape(x)[channels]}"
    whole = site.shape(x)[channels] == width * len(runs)
    site.require(even and whole, "the parts are equal runs of all channels, in order", found)
    require_none(
        site,
        "the convolutions differ in their weights only",
        {node: _difference(site, first, conv, node.name) for node, conv in zip(nodes, convs)},
    )
    site.require(rank == 4, "they are 1-D or 2-D", "few runtimes have groups in 3-D" * (rank != 4))
    quants = {site.type(name).quant for name in (*parts, site.node.output)}
    found = f"{len(quants)} different scales" * (len(quants) > 1)
    site.require(len(quants) == 1, "joining rounds nothing anew", found)
    site.require_private(*nodes)
    weights, bias = joined_weights(site, nodes)
    y = site.add_conv(replace(first, x=x, filter=weights, bias=bias), site.node.name)
    return site.replace(y, f"{len(nodes)} convolutions of {width} channels each are groups of one.")


def _difference(site: Site, first: Conv, conv: Conv, name: str) -> str:
    ours, theirs = site.type(first.filter), site.type(conv.filter)
    facts = {
        "window": conv.geometry == first.geometry,
        "kind or number of filters": (conv.depthwise, theirs.shape)
        == (first.depthwise, ours.shape),
        "activation": conv.activation == first.activation,
        "type of filter": (theirs.dtype, bool(theirs.quant)) == (ours.dtype, bool(ours.quant)),
    }
    return next((f"{name} has another {what}" for what, same in facts.items() if not same), "")
