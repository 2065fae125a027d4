"""What happens inside an int8 convolution, as ops on plain integers."""

from dataclasses import replace

from convlab.core.conv import CONV_OPS, Conv
from convlab.ops.integer.fixed_point import quantize_multiplier
from convlab.ops.integer.operands import scale
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.margins import conv_margins, with_margins
from convlab.rules.quantization.helpers.weights import require_bias, require_weights, summed_axes


@rule(at=CONV_OPS)
def open_int8_conv(site: Site) -> Replacement | None:
    """int8 conv(x, w, b) = Rescale(conv(x, w) − zx·Σw + b), with sums in int32

    Σ (x − zx)·w = Σ x·w − zx·Σw takes the zero point zx out of the loop, provided that the padding
    is zx too. Rescale multiplies by sx·sw/sy in fixed point, adds the zero point and clamps.
    """
    node, held = site.node, site.type(site.node.inputs[0])
    conv, name = site.conv_parts(node), node.name
    if held.quant is None or conv.quant is None:
        return None
    fits = held.dtype in ("int8", "uint8") and held.quant.axis is None
    site.require(fits, "the input has 8 bits and one scale", f"it is {held}")
    weights, bias = require_weights(site, node), require_bias(site, node)
    padded = _with_padding_outside(site, conv)
    levels = site.constant(weights.levels.astype("int32"), f"{name}/filter")
    x = site.op("Widen", padded.x, name=f"{name}/input")
    y = site.add_conv(Conv(x, levels, padded.geometry, conv.depthwise), f"{name}/sums")
    totals = weights.levels.sum(summed_axes(site.graph, node)).ravel()
    zero_point = held.quant.zero_points[0]
    along_channels = (-1, *[1] * len(conv.geometry.kernel) * conv.geometry.channels_first)
    y = site.add(y, (-zero_point * totals).reshape(along_channels), f"{name}/offset")
    y = y if bias is None else site.add(y, bias.reshape(along_channels), f"{name}/bias")
    real = weights.scales.ravel().astype("float64") * scale(held.quant) / scale(conv.quant)
    multipliers, shifts = (part.astype("int32") for part in quantize_multiplier(real))
    y = site.op(
        "Rescale",
        y,
        site.constant(multipliers, f"{name}/multiplier"),
        site.constant(shifts, f"{name}/shift"),
        name=name,
        quant=conv.quant,
        activation=conv.activation or "",
        data_format=node.attrs["data_format"],
    )
    return site.replace(
        y,
        f"In channel 0 the offset is −({zero_point}) × {totals[0]} = {-zero_point * totals[0]},"
        f" and the factor {real[0]:.6g} is held as {multipliers[0]} × 2^{shifts[0] - 31}.",
    )


def _with_padding_outside(site: Site, conv: Conv) -> Conv:
    """A Pad of a quantized tensor fills with the zero point, where an int32 convolution pads 0."""
    margins = conv_margins(site, conv)
    if not margins.is_fixed:
        raise site.refuse("the padding is fixed", "strided SAME padding depends on a free size")
    x = with_margins(site, conv.x, margins.added, f"{site.node.name}/pad")
    negative = -margins.cut.on(conv.geometry.axes)
    geometry = replace(conv.geometry, padding="VALID" if negative.is_zero else tuple(negative))
    return replace(conv, x=x, geometry=geometry)
