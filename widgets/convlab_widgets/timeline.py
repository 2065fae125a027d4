"""Moving through the steps: step, back, jump, run all and reset."""

import itertools
from collections.abc import Sequence
from functools import partial

from convlab.core.graph import Graph
from convlab.draw.cards import verdict_sign
from convlab.draw.diagram import WHOLE_GRAPH_NODES
from convlab.draw.markup import Html, h
from convlab.rewrite import Explanation, Fault, Rule, Step, attempt, survey
from convlab.rewrite.optimizer import apply, optimize
from convlab.support.text import count
from convlab_widgets.controls import button, call
from convlab_widgets.job import Job
from convlab_widgets.registry import action
from convlab_widgets.session import VIEW, Notice, Session, whole_number
from convlab_widgets.settings import Lasts, Setting

ALL_OFFERS = Setting("all-offers", False, Lasts.STEP)
FIRST_OFFERS = 5
_MOST_CHIPS = 4
_PATIENCE = 0.2  # seconds, after which a run shows its progress


def _first_offers(graph: Graph, rules: Sequence[Rule]) -> Explanation:
    tried = (attempt(rule, graph, node) for rule in rules for node in rule.sites(graph))
    first = list(itertools.islice((o for o in tried if isinstance(o, Step | Fault)), FIRST_OFFERS))
    steps = tuple(outcome for outcome in first if isinstance(outcome, Step))
    return Explanation(graph, steps, (), tuple(o for o in first if isinstance(o, Fault)))


def is_menu_cut(session: Session) -> bool:
    """Whether the graph is so large that only the first rewrites are looked for."""
    return len(session.work.graph.nodes) > WHOLE_GRAPH_NODES and not session[ALL_OFFERS]


def offers(session: Session) -> Explanation:
    search = _first_offers if is_menu_cut(session) else survey
    return session.cached(search, session.work.graph, session.offered_rules)


def _next_step(session: Session) -> Step | None:
    work = session.work
    if not work.at_end:
        return work.steps[work.cursor]
    names = {rule.name for rule in session.rules} | set(() if work.steps else work.featured)
    return next((step for step in offers(session).steps if step.rule in names), None)


def _show_steps(session: Session) -> None:
    if session[VIEW] == "build":
        session[VIEW] = "rewrite"


@action
def jump(session: Session, cursor: int | str) -> None:
    session.move(session.work.at(whole_number(cursor)))
    _show_steps(session)


@action
def back(session: Session) -> None:
    jump(session, session.work.cursor - 1)


@action
def forward(session: Session) -> None:
    work = session.work
    if not work.at_end:
        jump(session, work.cursor + 1)
    elif not work.broken and (step := _next_step(session)):
        session.move(work.then([step]))
        _show_steps(session)


@action
def apply_rule(session: Session, rule: str, site: str, force: bool = False) -> None:
    session.move(session.work.then([apply(session.work.graph, rule, site, force=force)]))
    session[VIEW] = "rewrite"


@action
def run_all(session: Session) -> None:
    session.move(session.work)
    session.job = Job(session.work.graph, partial(optimize, rules=session.rules))
    _show_steps(session)
    poll(session)


@action
def poll(session: Session, seconds: float | None = _PATIENCE) -> None:
    if session.job and (trace := session.job.wait(seconds)):
        work = session.work.then(trace.steps, trace.stopped, trace.faults)
        words = f"{count(len(trace.steps), 'step')} taken. {trace.stopped}"
        if session.job.stepwise and len(trace.steps) > 1:
            work = work.at(session.work.cursor + 1)
            words = (
                f"1 of {len(trace.steps)} steps taken; Step goes on. At the end: {trace.stopped}"
            )
        session.move(work)
        session.notice = Notice("info", words)
    elif session.job and session.job.stopping:  # by a kernel interrupt
        stop(session)


@action
def stop(session: Session) -> None:
    """Keep the steps so far, without waiting for one that may never end."""
    if session.job:
        steps, reason = list(session.job.steps), "Interrupted; the steps so far are kept."
        session.move(session.work.then(steps, reason))
        session.notice = Notice("info", f"{count(len(steps), 'step')} taken. {reason}")


def _progress(job: Job) -> Html:
    steps = list(job.steps)
    words = f"{count(len(steps), 'step')} checked" + (f": {steps[-1].title}" if steps else "")
    bar = h("progress", aria_label="Running all rules")
    status = h("span.cl-progress", words, data_poll=call(poll))
    return h("div.cl-row", button("Stop", call(stop), "cl-primary"), bar, status)


def _chips(session: Session) -> Html:
    steps, cursor = session.work.steps, session.work.cursor
    if len(steps) > _MOST_CHIPS:
        limits = {"min": 0, "max": len(steps), "value": cursor, "aria_label": "Jump to a step"}
        slider = h("input", type="range", data_change=call(jump), **limits)
        return h("div.cl-chips", slider, h("span.cl-note", f"{cursor} of {len(steps)}"))
    labels = ["start", *((verdict_sign(step.check), f" {step.rule}") for step in steps)]
    chips = (
        button(
            label, call(jump, at), "cl-undone" * (at > cursor), aria_current=at == cursor and "step"
        )
        for at, label in enumerate(labels)
    )
    return h("div.cl-chips", bool(steps) and chips)


def timeline(session: Session) -> Html:
    work = session.work
    if session.job:
        return _progress(session.job)
    step = None if work.broken else _next_step(session)
    tip = f"{step.title} (→)" if step else "No rewrite applies"
    return h(
        "div.cl-row",
        button("Reset", call(jump, 0), disabled=not work.cursor),
        button("Back", call(back), disabled=not work.cursor, title="Undo a step (←)"),
        button("Step", call(forward), "cl-primary", disabled=not step, title=tip),
        button("Run all", call(run_all), disabled=not step),
        _chips(session),
    )
