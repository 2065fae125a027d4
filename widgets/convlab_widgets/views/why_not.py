"""Near misses as checklists, and what the TFLite converter would do with each chain."""

from convlab.core.graph import Graph
from convlab.draw import cards
from convlab.draw.diagram import Diagram
from convlab.draw.markup import Html, h, join, note
from convlab.rewrite import Refusal, Rule, Step, attempt, survey
from convlab.rules.tflite_converter.report import ChainReport, converter_report
from convlab_widgets.controls import button, call, section
from convlab_widgets.panes import diagrams, search_focus
from convlab_widgets.registry import one_model, view
from convlab_widgets.session import Session
from convlab_widgets.settings import Lasts, Setting
from convlab_widgets.timeline import apply_rule

_MARKED = Setting("miss", 0, Lasts.STEP)  # the near miss that the diagram shows
_MOST_CARDS = 25


def _can_be_forced(graph: Graph, rule: Rule, site: str) -> bool:
    return isinstance(attempt(rule, graph, graph.node(site), force=True), Step)


def _miss(session: Session, refusal: Refusal, index: int) -> Html:
    forcible = session.cached(_can_be_forced, session.work.graph, refusal.definition, refusal.site)
    tip = "See what the conditions protect" if forcible else "There is nothing that it could build"
    act = call(apply_rule, refusal.rule, refusal.site, True)
    return cards.refusal_card(
        refusal,
        button("Show", _MARKED.set_to(index), title="Mark its nodes in the diagram"),
        button("Apply anyway", act, disabled=not forcible, title=tip),
    )


def _prediction(report: ChainReport) -> Html:
    step = report.converter_step
    if step and report.converter == "miscompiles":
        act = call(apply_rule, step.rule, step.site)
        return cards.chain_card(report, button("Do as it does", act))
    return cards.chain_card(report)


def _converter(session: Session) -> Html:
    reports, rest = cards.capped(session.cached(converter_report, session.work.graph), _MOST_CARDS)
    return join(map(_prediction, reports), rest) or note("The graph has no chain.")


@view("Why not?", 50, one_model)
def why_not(session: Session) -> Html:
    graph = session.work.graph
    misses = session.cached(survey, graph, session.offered_rules).refusals
    shown, rest = cards.capped(misses, _MOST_CARDS)
    chosen = misses[session[_MARKED] :][:1]
    culprits = [name for miss in chosen for failed in miss.failed for name in failed.nodes]
    title = "× marks the cause" if chosen else "Graph"
    left = h(
        "div.cl-scroll",
        h("h5", "Near misses, nearest first"),
        [_miss(session, refusal, index) for index, refusal in enumerate(shown)]
        or h("div.cl-note.cl-card", "No rule is refused anywhere in this graph."),
        rest,
        section(session, "What the TFLite converter would do", lambda: _converter(session), True),
    )
    diagram = Diagram(graph, dict.fromkeys(culprits, "wrong"), search_focus(session))
    return h("div.cl-split.cl-wide", left, diagrams((title, diagram)))
