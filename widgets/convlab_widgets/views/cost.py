"""What a run costs, at the start and now."""

from convlab.device.cost import Cost, cost, cost_change
from convlab.draw.cards import capped
from convlab.draw.markup import Html, breakable, h, join, note, table
from convlab.draw.overview import percent_change, totals
from convlab_widgets.controls import section
from convlab_widgets.registry import view
from convlab_widgets.session import Session

_MEASURES = ("nodes", "multiply-adds", "bytes moved")


def _signed(count: int) -> str:
    return f"{count:+,}".replace("-", "−") if count else "0"


def _change(old: int, new: int) -> Html:
    share = percent_change(old, new)
    tone = "good" if new < old else "bad" if new > old else "note"
    return h(f"span.cl-{tone}", _signed(new - old), share and f" ({share})")


def _bars(old: int, new: int) -> Html:
    widths = (f"width: {100 * count / max(old, new, 1):.1f}%" for count in (old, new))
    return h("div.cl-bars", (h("div", style=width) for width in widths))


def _totals(old: Cost, new: Cost, titles: tuple[str, str]) -> Html:
    rows = (
        (measure, f"{a:,}", f"{b:,}", _change(a, b), _bars(a, b))
        for measure, a, b in totals(old, new)
    )
    return table(("", *titles, "change", ""), rows, "cl-numbers")


@view("Cost", 60)
def costs(session: Session) -> Html:
    work = session.work
    old, new = (session.cached(cost, graph) for graph in (work.start, work.graph))

    def by_step() -> Html:
        steps, rest = capped(work.trace.steps)
        rows = ((breakable(step.title), *map(_signed, cost_change(step)[:3])) for step in steps)
        return join(table(("step", *_MEASURES), rows, "cl-numbers"), rest)

    def named(name: str) -> Html:
        return join(h("code", breakable(name)), f" {new.graph.node(name).op}")

    def by_node() -> Html:
        ranked, rest = capped(sorted(new.nodes.items(), key=lambda item: item[1], reverse=True))
        rows = ((named(name), *(f"{n:,}" for n in counts[1:3])) for name, counts in ranked)
        return join(table(("node", *_MEASURES[1:]), rows, "cl-numbers"), rest)

    return join(
        _totals(old, new, ("first", "second") if work.other else ("at the start", "now")),
        note(
            "Saving can join or split nodes, so a file's ops need not be as many."
            " Bytes moved are what every op reads and writes, weights included. ",
            new.note,
        ),
        work.step and section(session, "By step", by_step, opened=True),
        section(session, "By node, the costliest first", by_node, opened=not work.step),
    )
