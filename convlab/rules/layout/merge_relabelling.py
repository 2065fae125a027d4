"""Ops that only relabel axes merge and cancel.

A Reshape, ExpandDims or Squeeze leaves every cell at its place in memory, so several in a row are
one, or none if the shape comes back. A Transpose that moves only axes of size 1 is such a Reshape.
Other Transposes compose, also across Reshapes that split or join whole axes.
"""

from convlab.relabel.nodes import RELABELLING_OPS, behind
from convlab.relabel.plan import Plan
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.layout.helpers.plans import carried_out, require_relabelling


@rule(at=RELABELLING_OPS)
def merge_relabelling(site: Site) -> Replacement | None:
    """relabel(relabel(x)) = relabel(x), or x itself

    For Reshape, ExpandDims, Squeeze and Transpose. Equal relabellings of one tensor become one, and
    a Reshape whose shape is worked out at run time gets a constant one if a −1 will do.
    """
    node, earlier = site.node, site.producer(site.node.inputs[0])
    if site.graph.tensor(node.output).constant:
        return None
    if earlier.op in RELABELLING_OPS:
        require_relabelling(site, earlier, node)
    root, nodes = behind(site.graph, node.output)
    if not nodes or not (plan := Plan(site.graph, roots=[root])).gains:
        return None
    return carried_out(site, plan, "The relabellings of one tensor are merged")
