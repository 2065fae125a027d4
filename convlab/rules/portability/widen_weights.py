"""Weights that are only stored small become the floats that they stand for.

A float16 or dynamic-range model computes in float32, and unpacks its weights as it runs. Unpacking
them beforehand makes them two or four times as large, and needs no kernel for it. LiteRT also
rounds the input of a dynamic-range layer to 8 bits, which it then no longer does.
"""

from convlab.core.op import OPS
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.nodes import rewired, sets_precision
from convlab.support.text import count

_WITH_WEIGHTS = [
    name
    for name, op in OPS.items()
    if op.weights is not None or (op.role in ("elementwise", "channelwise") and op.arity[0] > 1)
]


@rule(at=_WITH_WEIGHTS)
def widen_weights(site: Site) -> Replacement | None:
    """op(x, unpack(w)) = op(x, w as a float32 constant), for float16 or quantized w"""
    node, graph = site.node, site.graph
    if graph.tensor(node.output).constant or site.type(node.output).dtype != "float32":
        return None
    wide, grown = {}, 0
    for name in dict.fromkeys(node.inputs):
        quant, stored = site.type(name).quant, site.value(name)
        if stored is None:
            continue
        packed = [one for one in graph.ancestors([name]) if sets_precision(graph, one)]
        if quant or packed:
            floats = quant.dequantize(stored) if quant else stored
            wide[name], grown = site.constant(floats, name), grown + floats.nbytes
    if not wide:
        return None
    why = f"{' and '.join(wide)} now {'take' if len(wide) > 1 else 'takes'} {count(grown, 'byte')}."
    return site.replace(rewired(site, node, wide), why)
