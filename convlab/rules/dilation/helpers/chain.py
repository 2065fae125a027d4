"""Finding the path from a SpaceToBatchND to a BatchToSpaceND."""

from dataclasses import dataclass

from convlab.core.node import Node
from convlab.rewrite import Site
from convlab.rules.dilation.helpers.inner_op import InnerOp, phased_inputs
from convlab.rules.dilation.helpers.pair import block_of


@dataclass(frozen=True)
class Chain:
    entry: Node
    inners: list[InnerOp]  # in execution order
    exit: Node
    block: list[int]  # for each axis of the entry's input

    @property
    def convs(self) -> list[InnerOp]:
        return [inner for inner in self.inners if inner.conv]

    @property
    def block_after(self) -> list[int]:
        """The block for each axis of the last result; views on the way add and drop axes."""
        return self.inners[-1].block_after if self.inners else self.block


def require_chain(site: Site) -> Chain:
    """The chain that ends at the site's BatchToSpaceND, whatever ops are on it."""
    path: list[tuple[Node, str]] = []
    node = site.producer(site.node.inputs[0])
    while node.op != "SpaceToBatchND":
        sources = phased_inputs(site, node)
        if node.op == "BatchToSpaceND" or not sources:
            raise site.refuse("a SpaceToBatchND opens the pair", f"none leads to {site.node.name}")
        source = max(sources, key=site.graph.position)  # the long way round a residual sum
        path.insert(0, (node, source))
        node = site.producer(source)
    rank = _entry_rank(site, node, [inner for inner, _ in path])
    chain = Chain(node, [], site.node, block_of(site, node, rank))
    for inner, source in path:
        chain.inners.append(InnerOp(site, inner, [source], chain.block_after))
    return chain


def _entry_rank(site: Site, entry: Node, path: list[Node]) -> int:
    """Behind an unknown op no rank is declared, but the convolution further on implies one."""
    grown = 0
    for node in (entry, *path):
        grown += (node.op == "ExpandDims") - len(node.attrs.get("squeeze_dims", ()))
        shape = site.type(node.output).shape
        if shape is not None:
            return len(shape) - grown
    raise site.refuse("the rank is known", f"nothing declares that of {entry.inputs[0]}", entry)
