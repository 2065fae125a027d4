"""Steps and refusals as tables and as JSON."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from convlab.cli.terminal import wrapped
from convlab.rewrite import Refusal, Step, Trace
from convlab.rewrite.outcomes import Suggestion
from convlab.support.text import table


def step_data(step: Step) -> dict[str, Any]:
    return {
        "rule": step.rule,
        "site": step.site,
        "why": step.why,
        "housekeeping": step.housekeeping,
    }


def refusal_data(refusal: Refusal) -> dict[str, Any]:
    return {"rule": refusal.rule, "site": refusal.site, "failed": list(map(asdict, refusal.failed))}


def steps_table(steps: Sequence[Step], checked: bool = False) -> str:
    """A row for each rule, and a last one for all housekeeping.

    With `checked`, it has how many of the steps are proved and how many tested.
    """
    rows, kinds = [["rule", "steps", *["proved", "tested"] * checked]], dict[str, list[Step]]()
    for step in sorted(steps, key=lambda step: step.housekeeping):
        kinds.setdefault("housekeeping" if step.housekeeping else step.rule, []).append(step)
    for kind, alike in kinds.items():
        rows.append([kind, str(len(alike))])
        if checked:
            evidence = Counter(step.check.evidence for step in alike if step.check.agrees)
            rows[-1] += [str(evidence["proved"]), str(evidence["tested"])]
    return table(rows, 1)


def steps_text(trace: Trace, undone: Mapping[Step, str], checked: bool = False) -> str:
    """The steps that last, and the ops that the others could not get rid of."""
    steps = [step for step in trace.steps if step not in undone]
    lines = [steps_table(steps, checked) if steps else "No rule applies."]
    if undone:
        ops = " and ".join(f"{n} {op}" for op, n in Counter(undone.values()).items())
        lines.append(
            wrapped(f"The format cannot fuse these into convolutions, so they stay: {ops}.")
        )
    return "\n".join(lines)


def suggestions_text(suggestions: Sequence[Suggestion], rules: Sequence[str] | None) -> str:
    lines = ["Opt-in rules that would help:"]
    for one in suggestions:
        lines.append(f"--rules {','.join([*(rules or ['default']), one.rule])}")
        lines += [wrapped(f"Gain: {one.gain}.", "  "), wrapped(f"Cost: {one.cost}.", "  ")]
    return "\n".join(lines)


def refusals_text(refusals: Sequence[Refusal]) -> str:
    """The first refusal of each kind in full, with the number of others like it."""
    kinds: dict[tuple[str, ...], list[Refusal]] = {}
    for refusal in refusals:
        kinds.setdefault((refusal.rule, *(c.demand for c in refusal.failed)), []).append(refusal)
    lines = []
    for first, *others in kinds.values():
        lines.append(first.title + (f", and {len(others)} more like it" if others else ""))
        lines += [wrapped(str(condition), "  ") for condition in first.failed]
    return "\n".join(lines)
