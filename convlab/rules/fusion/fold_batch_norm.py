"""Outside training, batch norm is a constant factor and addend for each channel.

(y − mean) / √(variance + ε) · scale + offset = y·m + (offset − mean·m), and fold_affine.py takes
both into the convolution that gives y.
"""

import numpy as np

from convlab.rewrite import Replacement, Site, rule
from convlab.rules.fusion.fold_affine import fold_affine, format_values
from convlab.rules.helpers.conv_result import conv_result
from convlab.rules.helpers.nodes import is_used


@rule(at="FusedBatchNormV3")
def fold_batch_norm(site: Site) -> Replacement | None:
    """BatchNorm(conv(x, w) + b) = conv(x, w·m) + (b − mean)·m + offset

    Here m = scale / √(variance + ε), for each channel.
    """
    node = site.node
    if (result := conv_result(site, node.inputs[0])) is None:
        return None
    values = [site.value(name) for name in node.inputs[1:]]
    statistics = [value.astype("float64") for value in values if value is not None]
    if len(statistics) < len(values) or node.attrs.get("is_training"):
        found = "some depend on an input"
        raise site.refuse("scale, offset, mean and variance are constants", found)
    used = [name for name in node.outputs[1:] if is_used(site.graph, name)]
    site.require(not used, "only the normalised result is used", " and ".join(used))
    result.require_same_channels()
    scale, offset, mean, variance = statistics
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + node.attrs["epsilon"])
        addend = offset - mean * factor
    why = f"Batch norm multiplies by {format_values(factor)} and adds {format_values(addend)}."
    return fold_affine(result, factor, addend, why)
