"""An Add that is a bias in all but name.

Broadcasting repeats a constant along each axis on which it has size 1. If those are all but the
channel axis, every cell of a channel gets the same addend, which is what BiasAdd does.
"""

from convlab.core.tensors import format_shape
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.conv_result import conv_and_constant


@rule(at=("AddV2", "Sub"))
def add_to_bias(site: Site) -> Replacement | None:
    """conv(x, w) + c = c + conv(x, w) = BiasAdd(conv(x, w), c), for a scalar or per-channel c

    Likewise conv(x, w) − c, with bias −c. As a BiasAdd it can then be fused.
    """
    if (operands := conv_and_constant(site)) is None:
        return None
    result, constant, constant_first = operands
    subtracts = site.node.op == "Sub"
    if not result.is_bare or (subtracts and constant_first):
        return None  # fold-shift deals with these
    bias, axis = result.per_channel(constant), result.channel_axis
    found = f"they are {'squeezed away' if axis is None else f'on axis {axis} of {result.rank}'}"
    fits = result.rank > 1 and axis in (1, result.rank - 1)
    site.require(fits, "the channels are on the second or the last axis", found, result.node)
    y = site.bias_add(
        result.tensor, -bias if subtracts else bias, axis != result.rank - 1, site.node.name
    )
    return site.replace(
        y,
        f"The constant ({format_shape(constant.shape)}) is the same for all cells of a channel,"
        f" so it is a bias of length {len(bias)}{', negated' if subtracts else ''}.",
    )
