"""Pairs whose inside is no single chain. Two small identities take them apart op by op."""

import numpy as np

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.rewrite import Refusal, Replacement, Site, Step, attempt, rule
from convlab.rewrite.site import Refused
from convlab.rules.dilation.helpers.axis_ops import ALONG_OPS
from convlab.rules.dilation.helpers.chain import find_chain
from convlab.rules.dilation.helpers.inner_op import (
    InnerOp,
    block_of,
    copy_outside,
    phased_inputs,
    require_movable,
    require_same_block,
    spelled_block,
)
from convlab.rules.dilation.recover import recover_dilation
from convlab.rules.helpers.margins import (
    block_margins,
    is_fixed,
    minus,
    padded_conv,
    spelled,
    with_margins,
)
from convlab.rules.helpers.views import VIEW_OPS

_COMPUTING = [op.name for op in OPS.values() if op.role in ("conv", "elementwise", "channelwise")]


@rule(at=[*_COMPUTING, *VIEW_OPS, *ALONG_OPS, "Pad", "ConcatV2"])
def sink_space_to_batch(site: Site) -> Replacement | None:
    """op(SpaceToBatch(x, b, p)) = SpaceToBatch(op(pad(x, p)), b), with dilation and padding times b

    Each step lifts one op out of the pair. It starts only if all of them can leave, so that every
    SpaceToBatchND ends up next to a BatchToSpaceND, and only where recover-dilation does not apply.
    """
    if not any(site.producer(name).op == "SpaceToBatchND" for name in site.node.inputs):
        return None
    entries = [site.producer(name) for name in phased_inputs(site, site.node)]
    if not entries or any(entry.op != "SpaceToBatchND" for entry in entries):
        return None
    inside, exits = _region(site, entries[0])
    if not exits or any(isinstance(attempt(recover_dilation, site.graph, e), Step) for e in exits):
        return None
    inners = _require_closed(site, entries[0], inside, exits)
    joins = _joins(site, inside)
    if len(exits) == 1 and not joins and not all(condition.holds for condition in site.conditions):
        site.conditions.clear()  # recover-dilation has said why
        return None

    inner, node = inners[site.node.name], site.node
    padded = {entry.output: _padded_input(site, entry) for entry in dict.fromkeys(entries)}
    x = padded[entries[0].output]
    if inner.conv:
        results = {node.output: padded_conv(site, inner.dilated(x), inner.margins, node.name)}
    elif inner.view:
        results = {node.output: inner.view.repeat(site, x)}
    elif node.op == "Pad":
        results = {node.output: with_margins(site, x, inner.margins, node.name)}
    else:
        results = copy_outside(site, node, [padded.get(name, name) for name in node.inputs])
    block = list(inner.block_after[1:])
    while len(block) > 1 and block[-1] == 1:
        block.pop()
    scaled = (
        f", with dilation and padding {spelled_block(inner.block)} times as large"
        if inner.conv
        else ""
    )
    why = f"{site.node.name} treats all phases alike, so it can run before SpaceToBatchND{scaled}."
    phases = {
        old: site.space_to_batch(new, block, name=entries[0].name)
        for old, new in results.items()
        if site.graph.consumers(old) or old in site.graph.outputs
    }
    return site.replace(phases, why)


def refusal_of_region(graph: Graph, exit_: Node) -> Refusal | None:
    """Why a pair stays in which branches join. There recover-dilation's reasons mislead."""
    site = Site(graph, exit_)
    try:
        chain = find_chain(site)
    except Refused:
        return None
    if not chain or not _joins(site, [inner.node for inner in chain.inners]):
        return None
    first = chain.inners[0].node
    outcome = attempt(sink_space_to_batch, graph, first)
    return outcome if isinstance(outcome, Refusal) else None


def _joins(site: Site, nodes: list[Node]) -> bool:
    return any(len(set(phased_inputs(site, node))) > 1 for node in nodes)


@rule(at="BatchToSpaceND")
def cancel_batch_pair(site: Site) -> Replacement | None:
    """BatchToSpace(SpaceToBatch(x, b, p), b, c) = crop(pad(x, p), c)"""
    entry, shape = site.producer(site.node.inputs[0]), site.type(site.node.output).shape
    if entry.op != "SpaceToBatchND" or shape is None:
        return None
    require_same_block(site, block_of(site, entry, len(shape)), entry, site.node)
    paddings, crops = (block_margins(site.graph, node, len(shape)) for node in (entry, site.node))
    if is_fixed(net := minus(paddings, crops)):
        why = f"The pair undoes itself; paddings minus crops leaves {spelled(net[1:])}."
        return site.replace(with_margins(site, entry.inputs[0], net), why)
    x, amounts = _padded_input(site, entry), _for_all_axes(site, site.node)
    fronts, backs = (
        site.op(
            "StridedSlice",
            amounts,
            [0, side],
            [0, side + 1],
            [1, 1],
            end_mask=1,
            shrink_axis_mask=2,
        )
        for side in (0, 1)
    )
    sizes = site.op("Shape", x, out_type=site.type(amounts).dtype)
    y = site.op(
        "Slice", x, fronts, site.op("Sub", site.op("Sub", sizes, fronts), backs), name="crop"
    )
    return site.replace(y, "The pair undoes itself, apart from padding and cropping at run time.")


def _for_all_axes(site: Site, node: Node) -> str:
    """A node's run-time paddings or crops, with rows of zeros for the axes that they leave out."""
    amounts = node.inputs[2]
    rows = len(site.shape(node.output)) - 1 - len(site.graph.call(node).ints(1))
    batch, rest = (np.zeros((count, 2), site.type(amounts).dtype) for count in (1, rows))
    return site.op("ConcatV2", batch, amounts, *([rest] if rows else []), 0, name="amounts")


def _padded_input(site: Site, entry: Node) -> str:
    paddings = block_margins(site.graph, entry, len(site.shape(entry.output)))
    if is_fixed(paddings):
        return with_margins(site, entry.inputs[0], paddings)
    return site.op("Pad", entry.inputs[0], _for_all_axes(site, entry))


def _region(site: Site, entry: Node) -> tuple[list[Node], list[Node]]:
    """All that is connected to `entry` by tensors of phases, in order; and its BatchToSpaceNDs."""
    inside: dict[str, Node] = {}
    exits: dict[str, Node] = {}
    pending = [entry]
    while pending:
        node = pending.pop()
        if node.name in inside:
            continue
        inside[node.name] = node
        if node.op not in (*sink_space_to_batch.at, "SpaceToBatchND"):
            continue  # it cannot leave the pair, so what lies beyond makes no difference
        if node.op != "SpaceToBatchND":
            pending += map(site.producer, phased_inputs(site, node))
        for reader in (reader for name in node.outputs for reader in site.graph.consumers(name)):
            if reader.op == "BatchToSpaceND":
                exits[reader.name] = reader
            else:
                pending.append(reader)
    ordered = sorted(inside.values(), key=lambda node: site.graph.position(node.output))
    return ordered, list(exits.values())


def _require_closed(
    site: Site, entry: Node, inside: list[Node], exits: list[Node]
) -> dict[str, InnerOp]:
    """Record the conditions under which the whole region can be taken apart."""
    names = {node.name for node in inside}
    blocks: dict[str, list[int]] = {}
    inners: dict[str, InnerOp] = {}
    problems: dict[Node, str] = {}
    for node in inside:
        sources, shape = phased_inputs(site, node), site.type(node.output).shape
        arriving = [blocks[name] for name in sources if name in blocks]
        if node.op == "SpaceToBatchND" and shape and not arriving and not node.quant:
            blocks[node.output] = block_of(site, node, len(shape))
        elif (
            not sources
            or len(arriving) < len(sources)
            or arriving.count(arriving[0]) < len(sources)
        ):
            problems[node] = f"{node.name} does not get phases of one block shape"
        else:
            inners[node.name] = InnerOp(site, node, sources, arriving[0])
            blocks |= {name: list(inners[node.name].block_after) for name in node.outputs}
        if any(site.producer(name).name in names for name in set(node.inputs) - set(sources)):
            problems[node] = f"{node.name} uses phases as its weights"
        if set(node.outputs) & set(site.graph.outputs):
            problems[node] = f"{node.name} is an output of the graph"
    demand = "phases come from SpaceToBatchND only, and go to BatchToSpaceND only"
    site.require(not problems, demand, "; ".join(problems.values()), *problems)
    require_movable(site, list(inners.values()))
    for exit_ in exits:
        if exit_.inputs[0] in blocks:
            require_same_block(site, blocks[exit_.inputs[0]], entry, exit_)
    return inners
