"""Which target runs each op, and how the partitions change along the timeline."""

from dataclasses import replace
from functools import partial

from convlab.core.graph import Graph, does_work
from convlab.core.tensors import NUMERIC_DTYPES
from convlab.device import ACCELERATOR, CPU, Target, place
from convlab.draw import cards
from convlab.draw.device import placement_diagram, placement_table
from convlab.draw.markup import Html, captioned, h, join, note, table
from convlab.rewrite.optimizer import optimize
from convlab.support.text import count
from convlab.targets import TARGETS, XNNPACK
from convlab.targets.target import demand, limit_sentences
from convlab_widgets.controls import button, call, labelled, row, section, select
from convlab_widgets.job import Job
from convlab_widgets.panes import diagrams
from convlab_widgets.registry import action
from convlab_widgets.session import Session
from convlab_widgets.settings import Lasts, Setting
from convlab_widgets.timeline import jump, poll
from convlab_widgets.views.device.common import cached_diagram, switch

# Those that can be edited. The CPU comes after them, and takes whatever is left.
_TARGETS = Setting[tuple[Target, ...]]("targets", (XNNPACK,), Lasts.ALWAYS)
_CHOICES = {**TARGETS, ACCELERATOR.name: ACCELERATOR}
_USUAL_TYPES = ("float32", "int8", "uint8")
_MOST_BARS, _MOST_TARGETS = 32, 4


@action
def toggle_support(session: Session, index: int, op: str, dtype: str) -> None:
    targets = list(session[_TARGETS])
    target = targets[index]
    ticked = {known for known in (*NUMERIC_DTYPES, dtype) if not target.lacks(op, known)}
    edited = target.with_ops(**{op: sorted(ticked ^ {dtype})})
    targets[index] = replace(edited, note="With your edits.")
    session[_TARGETS] = tuple(targets)


@action
def choose_target(session: Session, name: str) -> None:
    session[_TARGETS] = (_CHOICES[name],)


@action
def rewrite_for(session: Session, name: str) -> None:
    """For the first target with its edits, if it has this name, or else for a shipped one."""
    first = session[_TARGETS][0]
    run = partial(optimize, target=first if first.name == name else name)
    session.move(session.work)
    session.job = Job(session.work.graph, run, False)
    poll(session)


def rewrite_button(name: str) -> Html:
    tip = "Take the default steps, and those that remove what the target cannot run"
    return button(f"Rewrite for {name}", call(rewrite_for, name), title=tip)


@action
def add_target(session: Session) -> None:
    targets = session[_TARGETS]
    added = Target(f"accelerator {len(targets) + 1}", {}, "An illustration: tick what it runs.")
    session[_TARGETS] = (*targets, added)


@action
def restore_targets(session: Session) -> None:
    choose_target(session, session[_TARGETS][0].name)


def _demands(*graphs: Graph) -> list[tuple[str, str]]:
    return sorted({demand(g, node) for g in graphs for node in g.nodes if does_work(g, node)})


def _target_table(session: Session, index: int, demands: list[tuple[str, str]]) -> Html:
    target, needed = session[_TARGETS][index], dict.fromkeys(op for op, _ in demands)
    dtypes = list(dict.fromkeys([*_USUAL_TYPES, *(dtype for _, dtype in demands)]))

    def tick(op: str, dtype: str) -> Html:
        act, label = call(toggle_support, index, op, dtype), f"{target.name} runs {op} on {dtype}"
        return switch("", not target.lacks(op, dtype), act, aria_label=label)

    def rows(ops: list[str]) -> Html:
        ticks = ((op, *(tick(op, dtype) for dtype in dtypes)) for op in ops)
        return table(("op", *dtypes), ticks, "cl-ticks")

    others = sorted(op for op in target.ops if op not in needed)
    return join(
        h("h5", target.name),
        note(target.note),
        rows(list(needed)),
        bool(target.limits)
        and section(
            session, f"Limits of {target.name}", lambda: join(map(note, limit_sentences(target)))
        ),
        bool(others) and section(session, f"Other ops of {target.name}", lambda: rows(others)),
    )


def _tables(session: Session) -> Html:
    work, targets = session.work, session[_TARGETS]
    demands = session.cached(_demands, work.start, work.graph)
    return h(
        "div.cl-scroll",
        (_target_table(session, index, demands) for index in range(len(targets))),
        h("h5", CPU.name),
        note(CPU.note),
        row(
            button("Add a target", call(add_target), disabled=len(targets) >= _MOST_TARGETS),
            targets != (_CHOICES[targets[0].name],) and button("Restore", call(restore_targets)),
        ),
    )


def _partitions(graphs: tuple[Graph, ...], targets: tuple[Target, ...]) -> list[int]:
    return [len(place(graph, targets).subgraphs) for graph in graphs]


def _history(session: Session, targets: tuple[Target, ...], now: int) -> Html:
    """A bar for each point of the timeline, or for evenly spaced ones of a long timeline."""
    work = session.work
    if not work.steps:
        return note("Press Step or Run all, and the partitions after each step appear here.")
    points = sorted({round(len(work.steps) * bar / _MOST_BARS) for bar in range(_MOST_BARS + 1)})
    graphs = tuple(work.at(point).graph for point in points)
    counts = dict(zip(points, session.cached(_partitions, graphs, targets))) | {work.cursor: now}
    most = max(*counts.values(), 1)

    def bar(point: int, partitions: int) -> Html:
        step = work.at(point).step
        label = (
            f"{count(partitions, 'partition')} {f'after {step.title}' if step else 'at the start'}"
        )
        return button(
            (h("span", partitions), h("i", style=f"height: {40 * partitions / most:.0f}px")),
            call(jump, point),
            "cl-ahead" * (point > work.cursor),
            title=label,
            aria_label=label,
            aria_current=point == work.cursor and "step",
        )

    bars = h("div.cl-history", (bar(*entry) for entry in sorted(counts.items())))
    return captioned("Partitions (subgraphs) along the timeline", bars)


def placement(session: Session) -> Html:
    targets = (*session[_TARGETS], CPU)
    placed = session.cached(place, session.work.graph, targets)
    return join(
        row(
            labelled(
                "target", select("target", _CHOICES.keys(), targets[0].name, call(choose_target))
            ),
            not session.work.other and rewrite_button(targets[0].name),
        ),
        cards.card(
            h("p", placed.summary),
            not session.work.other and _history(session, targets, len(placed.subgraphs)),
        ),
        h(
            "div.cl-split.cl-wide",
            diagrams(("Subgraphs", cached_diagram(session, placement_diagram, placed))),
            _tables(session),
        ),
        section(session, "Subgraphs and transfers", lambda: placement_table(placed), opened=True),
    )
