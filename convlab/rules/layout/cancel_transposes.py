"""Two transposes in a row are one.

Axis i of transpose(y, q) is axis q[i] of y. If y = transpose(x, p), that is axis p[q[i]] of x.
"""

from convlab.core.axes import Axes
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.layout.helpers.permutations import order_of, transposed


@rule(at="Transpose")
def cancel_transposes(site: Site) -> Replacement | None:
    """transpose(transpose(x, p), q) = transpose(x, p[q]), which is x if q is the inverse of p

    Two equal transposes of one tensor become one, too.
    """
    node, x = site.node, site.node.inputs[0]
    order, earlier = order_of(site, node), site.producer(x)
    if earlier.op == "Transpose":
        first = order_of(site, earlier)
        if first is None or order is None:
            odd = node if order is None else earlier
            found = f"{odd.name} {'requantizes' if odd.quant else 'reads its order from an input'}"
            raise site.refuse("both only permute, by a constant order", found, odd)
        both = Axes.ordered(order).forward(first, 0)
        outcome = "moves nothing" if both == sorted(both) else "is one transpose"
        return site.replace(
            transposed(site, x, order), f"{first} then {order} is {both}: it {outcome}."
        )
    if order is None:
        return None
    if order == sorted(order):
        return site.replace(x, f"{order} moves nothing.")
    twins = [twin for twin in site.graph.consumers(x) if order_of(site, twin) == order]
    kept = min(twins, key=lambda twin: site.graph.position(twin.output))
    return (
        None if kept is node else site.replace(kept.output, f"{kept.name} is the same transpose.")
    )
