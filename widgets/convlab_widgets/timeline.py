"""Moving through the steps: step, back, jump, run all and reset."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from convlab.core.graph import Graph
from convlab.draw.cards import verdict_sign
from convlab.draw.diagram import WHOLE_GRAPH_NODES
from convlab.draw.markup import Html, h
from convlab.rewrite import Explanation, Fault, Rule, Step, Trace, attempt, survey
from convlab.rewrite.driver import INTERRUPTED
from convlab.rewrite.optimizer import apply, optimize
from convlab.rewrite.outcomes import groups, rule_counts
from convlab.support.text import count
from convlab_widgets.controls import button, call
from convlab_widgets.job import Job
from convlab_widgets.registry import action
from convlab_widgets.session import VIEW, Notice, Session, whole_number
from convlab_widgets.settings import Lasts, Setting
from convlab_widgets.verdicts import DIFFERENT, INCONCLUSIVE, standing, tally
from convlab_widgets.work import Work

ALL_OFFERS = Setting("all-offers", False, Lasts.STEP)
FIRST_OFFERS = 5
_MOST_CHIPS, _MOST_DOUBTS = 4, 3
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
def jump_to_group(session: Session, notch: int | str) -> None:
    ends = [0, *(run.stop for run in groups(session.work.steps))]
    jump(session, ends[max(0, min(whole_number(notch), len(ends) - 1))])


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


def _is_sound(step: Step) -> bool:
    return not step.forced and standing(step) is not DIFFERENT


def _after_known_steps(
    known: Sequence[Step], rules: Sequence[Rule], graph: Graph, progress: Callable[[Step], None]
) -> Trace:
    for step in known:
        progress(step)
    rest = optimize(known[-1].after if known else graph, rules, progress=progress)
    return replace(rest, start=graph, steps=(*known, *rest.steps))


@action
def run_all(session: Session) -> None:
    """Do as Step would, to the end, but take no step again that was seen to be wrong."""
    work = session.work
    known = list(itertools.takewhile(_is_sound, work.steps[work.cursor :]))
    if not work.steps and (first := _next_step(session)) and first.rule in work.featured:
        known = [first]
    session.move(work)
    session.job = Job(work.graph, partial(_after_known_steps, known, session.rules))
    _show_steps(session)
    poll(session)


def _extended(work: Work, trace: Trace) -> Work:
    """With a run's steps. Those that wait on the timeline stay if the run took no others."""
    end = work.cursor + len(trace.steps)
    if end < len(work.steps) and trace.steps == work.steps[work.cursor : end]:
        return work.at(end)
    return work.then(trace.steps, trace.stopped, trace.faults)


@action
def poll(session: Session, seconds: float | None = _PATIENCE) -> None:
    if session.job and (trace := session.job.wait(seconds)):
        work = _extended(session.work, trace)
        words = f"{count(len(trace.steps), 'step')} taken. {trace.stopped}"
        if faulty := ", ".join(dict.fromkeys(fault.rule for fault in trace.faults)):
            words += f" Left out for a fault: {faulty}."
        if not work.at_end and not _is_sound(waiting := work.steps[work.cursor]):
            words += f" Only Step repeats {waiting.title}, which was forced or changed the result."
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
        steps = tuple(session.job.steps)
        session.move(_extended(session.work, Trace(session.work.graph, steps, INTERRUPTED)))
        session.notice = Notice("info", f"{count(len(steps), 'step')} taken. {INTERRUPTED}")


def _progress(job: Job) -> Html:
    steps = list(job.steps)
    words = f"{count(len(steps), 'step')} checked" + (f": {steps[-1].title}" if steps else "")
    bar = h("progress", aria_label="Running all rules")
    status = h("span.cl-progress", words, data_poll=call(poll))
    return h("div.cl-row", button("Stop", call(stop), "cl-primary"), bar, status)


def _chip(work: Work, at: int, numbered: bool = False) -> Html:
    """A button that goes to a point of the timeline, with the verdict of the step to it."""
    step = work.at(at).step
    label = (verdict_sign(step.check), f" {at}." * numbered, f" {step.rule}") if step else "start"
    return button(
        label,
        call(jump, at),
        "cl-undone" * (at > work.cursor),
        aria_current=at == work.cursor and "step",
        title=step and f"{step.title}: {standing(step).words}",
    )


def _group_chip(work: Work, run: range) -> Html:
    """One chip for housekeeping in a row. It goes to the end; Back and Step go through it."""
    if len(run) == 1:
        return _chip(work, run.stop)
    steps, inside = work.steps[run.start : run.stop], run.start < work.cursor < run.stop
    worst = min(steps, key=lambda step: (step.check.agrees, step.check.evidence == "proved"))
    share = f"{work.cursor - run.start} of {len(run)}" if inside else f"× {len(run)}"
    return button(
        (verdict_sign(worst.check), f" housekeeping {share}"),
        call(jump, run.stop),
        "cl-undone" * (run.start >= work.cursor),
        aria_current=run.start < work.cursor <= run.stop and "step",
        title=rule_counts(steps),
    )


def _chips(work: Work) -> Html:
    last, cursor, runs = len(work.steps), work.cursor, groups(work.steps)
    if len(runs) <= _MOST_CHIPS:
        return h(
            "div.cl-chips", bool(last) and (_chip(work, 0), *map(partial(_group_chip, work), runs))
        )
    # The slider has one notch for each group, so that housekeeping does not take up its length.
    notch = sum(run.start < cursor for run in runs)
    limits = {"min": 0, "max": len(runs), "value": notch, "aria_label": "Jump to a step"}
    slider = h("input", type="range", data_change=call(jump_to_group), **limits)
    return h("div.cl-chips", slider, h("span.cl-note", f"{cursor} of {last}"))


def _verdicts(work: Work) -> Html:
    """What a slider cannot show: how the steps so far were judged, and which are in doubt."""
    taken = work.trace.steps
    doubts = [
        at
        for kind in (DIFFERENT, INCONCLUSIVE)
        for at, step in enumerate(taken, 1)
        if standing(step) is kind
    ]
    chips = (_chip(work, at, numbered=True) for at in doubts[:_MOST_DOUBTS])
    return h("div.cl-chips.cl-verdicts", tally(taken), chips)


def timeline(session: Session) -> Html:
    work = session.work
    if session.job:
        return _progress(session.job)
    step = None if work.broken else _next_step(session)
    tip = f"{step.title} (→)" if step else "No rewrite applies"
    return h(
        "div.cl-row",
        button("Reset", call(jump, 0), disabled=not work.cursor),
        button(
            "Back", call(back), disabled=not work.cursor, title="Undo a step (←)", data_repeats=True
        ),
        button(
            "Step", call(forward), "cl-primary", disabled=not step, title=tip, data_repeats=True
        ),
        button("Run all", call(run_all), disabled=not step),
        _chips(work),
        len(groups(work.steps)) > _MOST_CHIPS and _verdicts(work),
    )
