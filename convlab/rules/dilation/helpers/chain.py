"""Finding the path from a SpaceToBatchND to a BatchToSpaceND."""

from dataclasses import dataclass

from convlab.core.node import Node
from convlab.rewrite import Site
from convlab.rules.dilation.helpers.inner_op import InnerOp, block_of, phased_inputs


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
    def results(self) -> list[str]:
        """For each inner op, that of its outputs which is on the chain."""
        return [*(inner.sources[0] for inner in self.inners), self.exit.inputs[0]][1:]

    @property
    def block_after(self) -> list[int]:
        return list(self.inners[-1].block_after) if self.inners else self.block


def find_chain(site: Site) -> Chain | None:
    """The chain that ends at the site's BatchToSpaceND, whatever ops are on it."""
    path: list[tuple[Node, str]] = []
    node = site.producer(site.node.inputs[0])
    while node.op != "SpaceToBatchND":
        sources = phased_inputs(site, node)
        if node.op == "BatchToSpaceND" or not sources:
            return None
        source = max(sources, key=site.graph.position)  # the long way round a residual sum
        path.insert(0, (node, source))
        node = site.producer(source)
    rank = _entry_rank(site, node, [inner for inner, _ in path])
    if rank is None:
        raise site.refuse("the rank is known", f"nothing declares that of {node.inputs[0]}", node)
    chain = Chain(node, [], site.node, block_of(site, node, rank))
    for inner, source in path:
        block, shape = chain.block_after, site.type(source).shape
        if shape is not None:  # an op that cannot leave the pair may have changed the rank
            block = (block + [1] * len(shape))[: len(shape)]
        chain.inners.append(InnerOp(site, inner, [source], block))
    return chain


def _entry_rank(site: Site, entry: Node, path: list[Node]) -> int | None:
    """Behind an unknown op no rank is declared, but the convolution further on implies one."""
    grown = 0
    for node in (entry, *path):
        grown += (node.op == "ExpandDims") - len(node.attrs.get("squeeze_dims", ()))
        shape = site.type(node.output).shape
        if shape is not None:
            return len(shape) - grown
    return None
