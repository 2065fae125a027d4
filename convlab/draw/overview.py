"""What many steps changed overall, on one card."""

import math
from collections import Counter
from functools import lru_cache
from typing import Any

from convlab.check import Comparison
from convlab.core.graph import Graph
from convlab.device import Cost, cost
from convlab.draw import cards
from convlab.draw.markup import Html, h, join, note
from convlab.rewrite import Trace
from convlab.runtimes.operators import operators_in_file
from convlab.support.text import count

_MOST_OPS = 8

_operators = lru_cache(maxsize=4)(operators_in_file)


def overview_card(trace: Trace, *controls: Any) -> Html:
    old, new = cost(trace.start), cost(trace.graph)
    chains = _chains(trace.start), _chains(trace.graph)
    figures = (
        any(chains) and _figure("chains", *chains),
        (_figure(*row) for row in totals(old, new)),
    )
    rules = Counter(step.rule for step in trace.steps).most_common()
    return h(
        "div.cl-card.cl-overview",
        h("h4", h("span", f"Overall, in {count(len(trace.steps), 'step')}"), *controls),
        h("div.cl-figures", figures),
        h("p", _checks(trace)),
        h("p", h("span.cl-note", "Rules: "), ", ".join(f"{n} {rule}" for rule, n in rules)),
        _op_changes(old, new),
        note(trace.stopped, " ", new.note),
    )


def totals(old: Cost, new: Cost) -> list[tuple[str, int, int]]:
    """Each measure with its two amounts. The ops are those of the files, where there are such."""
    rows = list(zip(("ops", "multiply-adds", "bytes moved"), old.total, new.total))
    before, after = _operators(old.graph), _operators(new.graph)
    if before is not None and after is not None:
        rows[0] = "ops in the file", before, after
    return rows


def percent_change(old: int, new: int) -> str:
    """With enough digits that neither a small change reads as none, nor a large one as all."""
    if not old or new == old:
        return ""
    share = 100 * (new - old) / old
    if new and share < -99.9:
        return "−99.9%"
    digits = 1 if abs(share) >= 1 else 1 - math.floor(math.log10(abs(share)))
    return _signed(f"{share:+,.{digits}f}".rstrip("0").rstrip(".") + "%")


def _chains(graph: Graph) -> int:
    return sum(node.op == "BatchToSpaceND" for node in graph.nodes)


def _figure(measure: str, old: int, new: int) -> Html:
    tone = "good" if new < old else "bad"
    return h(
        "div",
        h("div.cl-note", measure, " ", h(f"span.cl-{tone}", percent_change(old, new))),
        new != old and f"{old:,} → ",
        h("b", f"{new:,}"),
    )


def _signed(number: str) -> str:
    return number.replace("-", "−")


def _checks(trace: Trace) -> Html:
    """Each step's own verdict, counted. They are no verdict on the whole, so none is given."""
    alike: dict[Html, list[Comparison]] = {}
    for step in trace.steps:
        alike.setdefault(cards.verdict_badge(step.check), []).append(step.check)
    worst_first = sorted(alike.items(), key=lambda entry: entry[1][0].agrees)
    counted = (h("span.cl-tally", f"{len(checks)} ", badge) for badge, checks in worst_first)
    return join(h("span.cl-note", "Each step, checked on its own: "), counted)


def _op_changes(old: Cost, new: Cost) -> Html | None:
    before, after = (Counter(c.graph.node(name).op for name in c.nodes) for c in (old, new))
    after.subtract(before)
    changes = sorted(((n, op) for op, n in after.items() if n), key=lambda row: -abs(row[0]))
    listed = [f"{_signed(f'{n:+}')} {op}" for n, op in sorted(changes[:_MOST_OPS])]
    if changes[_MOST_OPS:]:
        listed.append(f"and {count(len(changes) - _MOST_OPS, 'other kind')}")
    return h("p", h("span.cl-note", "Nodes: "), ", ".join(listed)) if listed else None
