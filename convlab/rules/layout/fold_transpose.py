"""A Transpose in front of a dense layer folds into its weights.

A channels-first network flattens its last image channel by channel, so once its convolutions have
the channels last, a Transpose stands in front of the Reshape. But the terms of a sum can come in
any order, as long as each cell still meets its own weight.
"""

from convlab.relabel.weights import flattening, without_transpose
from convlab.rewrite import Replacement, Site, rule


@rule(at=("MatMul", "_FusedMatMul"))
def fold_transpose(site: Site) -> Replacement | None:
    """flatten(transpose(x, p)) · w = flatten(x) · v, where v has the rows of w in the order of x

    The Transpose must leave the batch in front.
    """
    node = site.node
    x, weights = node.inputs[:2]
    if node.attrs["transpose_a"] or (found := flattening(site.graph, x)) is None:
        return None
    fixed = site.graph.tensor(weights).constant
    site.require(
        fixed, "the weights are constants", "" if fixed else f"{weights} depends on an input"
    )
    axis, quant = int(node.attrs["transpose_b"]), site.type(weights).quant
    if quant and quant.axis == axis:
        raise site.refuse("the weights of one unit have one scale", f"{weights} has {quant}")
    site.require_private(*found.nodes)
    y = without_transpose(site, site.graph, node, found, axis)
    order = list(found.transpose.setting)
    return site.replace(y, f"The weights of {node.name} take over the Transpose by {order}.")
