"""Where sizes are fixed, arithmetic on them gives constants.

Exporters leave the batch free, and so work out shapes at run time with Shape, StridedSlice and
Pack. Type inference follows that arithmetic. Wherever it ends in plain numbers, the ops can go.
"""

from convlab.core.graph import fixed_value
from convlab.core.node import Node
from convlab.rewrite import Replacement, Site, rule
from convlab.support.text import count


@rule()
def fold_sizes(site: Site) -> Replacement | None:
    """Shape(x) = a constant, if the sizes of x are fixed; likewise all that is worked out from it

    A size that is taken from a shape folds even if other sizes are free. The model then runs at
    its declared sizes only. Behind an unknown op nothing folds, as its sizes are only declared.
    """
    graph = site.graph
    declared: set[str] = set()
    fixed: dict[Node, None] = {}
    for node in graph.nodes:
        if node.opaque or declared.intersection(node.inputs):
            declared.update(node.outputs)
        elif not graph.tensor(node.output).constant and all(
            fixed_value(graph, x) is not None for x in node.outputs
        ):
            fixed[node] = None
    wanted = [
        name
        for node in fixed
        for name in node.outputs
        if name in graph.outputs or any(reader not in fixed for reader in graph.consumers(name))
    ]
    if not wanted:
        return None
    new = {name: site.op("Const", name=name, value=graph.known(name)) for name in wanted}
    return site.replace(new, f"{count(len(fixed), 'op')} on fixed sizes folded.")
