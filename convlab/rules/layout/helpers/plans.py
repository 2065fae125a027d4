"""Plans for relabelling, as the conditions and the sentence of a step."""

from collections import Counter
from collections.abc import Iterable

from convlab.core.node import Node
from convlab.relabel.nodes import RELABELLING_OPS
from convlab.relabel.plan import Plan
from convlab.rewrite import Replacement, Site
from convlab.rules.helpers.nodes import require_none


def tally(nodes: Iterable[Node]) -> str:
    return " + ".join(f"{n} {op}" for op, n in Counter(node.op for node in nodes).items()) or "none"


def carried_out(site: Site, plan: Plan, why: str) -> Replacement:
    site.stop_if_refused()
    new = plan.build(site)
    old, added = (
        [n for n in nodes if n.op in RELABELLING_OPS] for nodes in (plan.removed, site.added)
    )
    gain = f"leaves {tally(added)} in place of {tally(old)}"
    if plan.after.ops == plan.before.ops and plan.after.reordered < plan.before.reordered:
        gain += ", with fewer bytes to reorder"
    elif plan.after[:-1] == plan.before[:-1]:
        gain = f"takes {tally(added)} to the graph's ends"
    return site.replace(new, f"{why}. That {gain}.", discard=[*plan.removed, *plan.moved])


def require_relabelling(site: Site, *nodes: Node) -> None:
    def problem(node: Node) -> str:
        if node.quant:
            return f"{node.name} requantizes"
        fixed = node.op in ("Transpose", "ExpandDims") and site.value(node.inputs[1]) is None
        return f"{node.name} reads its order from an input" if fixed else ""

    require_none(site, "they only move cells, by a constant order", {n: problem(n) for n in nodes})
