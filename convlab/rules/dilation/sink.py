"""Taking a pair apart op by op, where its inside branches, as in a residual block.

An op that treats all phases alike gives the phases of what it would give for the whole tensor;
recover.py shows this for a convolution. So the SpaceToBatchND can move down past the op. Once it
has passed them all, it stands next to the BatchToSpaceND, and cancel-batch-pair removes both.
"""

from convlab.core.node import Node
from convlab.rewrite import Replacement, Site, Step, attempt, rule
from convlab.rules.dilation.helpers.inner_op import LIFTABLE_OPS, InnerOp, phased_inputs
from convlab.rules.dilation.helpers.pair import (
    block_of,
    format_block,
    padded_input,
    require_same_block,
)
from convlab.rules.dilation.helpers.region import branches_join, find_region
from convlab.rules.dilation.recover import recover_dilation, require_liftable
from convlab.rules.helpers.nodes import is_used, require_none


@rule(at=LIFTABLE_OPS)
def sink_space_to_batch(site: Site) -> Replacement | None:
    """op(SpaceToBatch(x, b, p)) = SpaceToBatch(op(pad(x, p)), b), with dilation and padding times b

    Each step lifts one op out of the pair. It starts only if all of them can leave, so that every
    SpaceToBatchND ends up next to a BatchToSpaceND, and only where recover-dilation does not apply.
    """
    node = site.node
    if not any(site.producer(name).op == "SpaceToBatchND" for name in node.inputs):
        return None
    entries = [site.producer(name) for name in phased_inputs(site, node)]
    if not entries or any(entry.op != "SpaceToBatchND" for entry in entries):
        return None
    inside, exits = find_region(site, entries[0])
    if not exits or any(isinstance(attempt(recover_dilation, site.graph, e), Step) for e in exits):
        return None
    inners = _require_closed(site, entries[0], inside, exits)
    is_chain = len(exits) == 1 and not branches_join(site, inside)
    if is_chain and not all(condition.holds for condition in site.conditions):
        site.conditions.clear()  # recover-dilation has said why
        return None

    inner = inners[node]
    padded = {entry.output: padded_input(site, entry) for entry in dict.fromkeys(entries)}
    block = inner.block_after[1:]
    while len(block) > 1 and block[-1] == 1:
        block.pop()
    phases = {
        old: site.space_to_batch(new, block, name=entries[0].name)
        for old, new in inner.lift(padded, inner.margins).items()
        if is_used(site.graph, old)
    }
    why = f"{node.name} treats all phases alike, so it can run before SpaceToBatchND"
    if inner.conv:
        why += f", with dilation and padding {format_block(inner.block)} times as large"
    return site.replace(phases, f"{why}.")


def _require_closed(
    site: Site, entry: Node, inside: list[Node], exits: list[Node]
) -> dict[Node, InnerOp]:
    """The conditions under which the whole region can be taken apart."""
    region = set(inside)
    blocks: dict[str, list[int]] = {}  # of each tensor that holds phases
    inners: dict[Node, InnerOp] = {}
    problems: dict[Node, str] = {}
    for node in inside:
        sources, shape = phased_inputs(site, node), site.type(node.output).shape
        arriving = [blocks[name] for name in sources if name in blocks]
        if node.op == "SpaceToBatchND" and shape and not arriving and not node.quant:
            blocks[node.output] = block_of(site, node, len(shape))
        elif arriving and arriving == [arriving[0]] * len(sources):
            inners[node] = InnerOp(site, node, sources, arriving[0])
            blocks |= dict.fromkeys(node.outputs, inners[node].block_after)
        else:
            problems[node] = f"{node.name} does not get phases of one block shape"
        if any(site.producer(name) in region for name in set(node.inputs) - set(sources)):
            problems[node] = f"{node.name} uses phases as its weights"
        if set(node.outputs) & set(site.graph.outputs):
            problems[node] = f"{node.name} is an output of the graph"
    demand = "phases come from SpaceToBatchND only, and go to BatchToSpaceND only"
    require_none(site, demand, problems)
    require_liftable(site, inners.values())
    for exit_ in exits:
        if exit_.inputs[0] in blocks:
            require_same_block(site, blocks[exit_.inputs[0]], entry, exit_)
    return inners
