"""The stepper: the rewrites that apply, and the last step with its diagrams."""

from collections.abc import Iterable

from convlab.draw import cards
from convlab.draw.diagram import Diagram
from convlab.draw.markup import Html, breakable, h, join, note
from convlab.draw.overview import overview_card
from convlab.rewrite import Fault, Step, survey
from convlab.rewrite.optimizer import list_rules
from convlab.support.errors import ConvlabError
from convlab_widgets.controls import button, call, section
from convlab_widgets.panes import before_and_after, diagrams, search_focus
from convlab_widgets.registry import one_model, view
from convlab_widgets.session import VIEW, Session
from convlab_widgets.settings import Lasts, Setting
from convlab_widgets.timeline import ALL_OFFERS, FIRST_OFFERS, apply_rule, is_menu_cut, offers
from convlab_widgets.work import Work

_PREVIEW = Setting[tuple[str, ...]]("preview", (), Lasts.STEP, tuple)  # a rule and a site
_MOST_LIT = 60


def _other_steps(session: Session) -> tuple[Step, ...]:
    offered = set(session.offered_rules)
    others = tuple(rule for rule in list_rules() if rule not in offered)
    return session.cached(survey, session.work.graph, others).steps


def _previewed(session: Session) -> Step | None:
    if not session[_PREVIEW]:
        return None
    rule, site = session[_PREVIEW]
    usual = any(offered.name == rule for offered in session.offered_rules)
    steps = offers(session).steps if usual else _other_steps(session)
    return next((step for step in steps if (step.rule, step.site) == (rule, site)), None)


def _entries(steps: Iterable[Step], previewed: Step | None) -> list[Html]:
    return [
        button(
            (
                h("b", step.rule),
                cards.rule_tags(step.definition),
                bool(step.definition.at) and h("span.cl-site", "at ", breakable(step.site)),
            ),
            _PREVIEW.set_to(() if step is previewed else (step.rule, step.site)),
            "cl-offer",
            aria_pressed=str(step is previewed).lower(),
            data_nodes=cards.pointing_at(step.removed[:_MOST_LIT]),
        )
        for step in steps
    ]


def _menu(session: Session, previewed: Step | None) -> Html:
    found = offers(session)
    more = is_menu_cut(session) and len(found.steps) + len(found.faults) == FIRST_OFFERS
    why_not = button("Why not?", VIEW.set_to("why_not"))

    def others() -> Html:
        entries = _entries(_other_steps(session), previewed)
        return join(note("Run all leaves these out." if entries else "None applies."), entries)

    return h(
        "div.cl-menu.cl-scroll",
        h("h5", "Rewrites that apply"),
        _entries(found.steps, previewed) or join(note("None."), h("p", why_not)),
        more and button("Find all…", ALL_OFFERS.set_to(True), "cl-offer"),
        section(session, "Opt-in rules", others),
    )


def _faults(session: Session) -> Html:
    met = session.work.trace.faults
    faults: dict[str, Fault] = {fault.rule: fault for fault in (*met, *offers(session).faults)}

    def show(fault: Fault) -> Html | None:
        possible = fault.step and fault.site in session.work.graph
        return (
            button("Apply anyway", call(apply_rule, fault.rule, fault.site)) if possible else None
        )

    return join(cards.fault_card(fault, show(fault)) for fault in faults.values())


def _text_diff(step: Step) -> Html:
    from convlab.formats.containers.mlir import text_diff  # its parser takes a while to load

    try:
        lines = text_diff(step.before, step.after)
    except ConvlabError as error:
        return note(f"This graph cannot be written as MLIR: {error}")
    alike = "MLIR's tf dialect spells both graphs alike, so their texts do not differ."
    return cards.code_diff(lines) if lines else note(alike)


def _details(session: Session, step: Step) -> Html:
    rule = step.definition
    return join(
        section(session, "Shapes", lambda: cards.shape_diff(step), opened=True),
        section(session, "Conditions", lambda: cards.checklist(step.conditions)),
        section(session, "The rule's source", lambda: h("pre", rule.source or rule.identity)),
        section(session, "As a text diff", lambda: session.cached(_text_diff, step)),
    )


def _overview(work: Work) -> Html | None:
    """At the end of a run."""
    return overview_card(work.trace) if work.cursor > 1 and work.trace.stopped else None


@view("Rewrite", 20, one_model)
def rewrite(session: Session) -> Html:
    work, focus, previewed = session.work, search_focus(session), _previewed(session)
    step = previewed or work.step
    if previewed:
        act = call(apply_rule, previewed.rule, previewed.site)
        card = cards.step_card(previewed, button("Apply", act, "cl-primary"))
        site = Diagram(work.graph, dict.fromkeys(previewed.removed, "site"), focus)
        picture = diagrams(("▸ marks what it would replace", site))
    elif step:
        card, picture = cards.step_card(step), before_and_after(session, step)
    else:
        hint = (
            "Choose a rewrite to see where it applies, or press Step. Click a node for its values."
        )
        card = cards.card(note(hint))
        sites = [offer.site for offer in offers(session).steps if offer.definition.at]
        picture = diagrams(("Graph", Diagram(work.graph, focus=focus, around=sites[:1])))
    return join(
        _faults(session),
        None if previewed else session.cached(_overview, work),
        card,
        h("div.cl-split", _menu(session, previewed), picture),
        step and _details(session, step),
    )
