"""A relabelling of axes moves through the ops beside it, until it meets its inverse or an end.

An elementwise op does not care what the axes are called. A pad, slice, join, pool or reduction does
the same on relabelled data if its amounts and axes are relabelled alike. So all such ops that hang
together can change to other axes at once. Where they meet other ops a relabelling is needed, unless
it cancels one that stands there. The step is taken only if that leaves less to do.
"""

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.relabel.nodes import RELABELLING_OPS, behind
from convlab.relabel.regions import options_at
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.nodes import require_none
from convlab.rules.layout.helpers.plans import carried_out, tally


@rule(at=RELABELLING_OPS)
def move_relabelling(site: Site) -> Replacement | None:
    """op(relabel(x), relabel(y)) = relabel(op(x, y)), for a whole region of ops

    So a 1-D network stays 4-D from end to end, and Transposes are left at the inputs and outputs
    only. Constants, paddings and axes are relabelled to match.
    """
    graph, node = site.graph, site.node
    plans, obstacles = options_at(graph, node)
    if not plans or (not plans[0].gains and plans[0].before.ops < 2):
        # It is a near miss only if another relabelling lies beyond.
        own = behind(graph, node.output)[1]
        near = {op: why for op, why in obstacles.items() if _meets_another(graph, op, own)}
        reasons = {op: f"{op.name} ({op.op}): {why}" for op, why in near.items()}
        require_none(site, "the ops between two relabellings can work on other axes", reasons)
        return None
    plan = plans[0]
    before, after, moved = plan.before, plan.after, tally(plan.moved)
    found = f"moving it past {moved} leaves {after.ops} in place of {before.ops}"
    site.require(after < before, "fewer ops relabel afterwards, or they reach an end", found)
    found = f"{after.reordered:,} in place of {before.reordered:,}"
    site.require(after.reordered <= before.reordered, "no more bytes are transposed", found)
    return carried_out(site, plan, f"The axes of {moved} become {plan.axes}")


def _meets_another(graph: Graph, node: Node, own: list[Node]) -> bool:
    beside = [*map(graph.node, node.inputs), *(n for x in node.outputs for n in graph.consumers(x))]
    return any(other not in own and other.op in RELABELLING_OPS for other in beside)
