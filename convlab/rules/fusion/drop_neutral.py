"""Adding zeros and multiplying by ones changes nothing.

Exporters write such ops for a layer's scale and offset, or for an `alpha`, whatever their values.
"""

from convlab.core.tensors import format_shape
from convlab.rewrite import Replacement, Site, rule

_NEUTRAL = {"AddV2": 0, "Sub": 0, "Mul": 1, "RealDiv": 1}


@rule(at=_NEUTRAL)
def drop_neutral(site: Site) -> Replacement | None:
    """x + 0 = x − 0 = x·1 = x / 1 = x"""
    node, neutral = site.node, _NEUTRAL[site.node.op]
    for side in (1, 0) if node.op in ("AddV2", "Mul") else (1,):
        x, constant = node.inputs[1 - side], site.graph.known(node.inputs[side])
        plain = not any(site.type(name).quant for name in (*node.inputs, node.output))
        if plain and constant is not None and constant.size and (constant == neutral).all():
            old, new = site.type(x).shape, site.type(node.output).shape
            found = f"{format_shape(constant.shape)} against {format_shape(old)}"
            same = old == new and (old is not None or not constant.ndim)
            site.require(same, "the constant does not widen the result", found)
            return site.replace(x, f"Every cell of {node.inputs[side]} is {neutral}.")
    return None
