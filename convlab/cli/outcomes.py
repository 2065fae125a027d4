"""Steps and refusals as tables and as JSON."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from convlab.cli.terminal import wrapped
from convlab.rewrite import Refusal, Step
from convlab.support.text import table


def step_data(step: Step) -> dict[str, Any]:
    return {"rule": step.rule, "site": step.site, "why": step.why}


def refusal_data(refusal: Refusal) -> dict[str, Any]:
    return {"rule": refusal.rule, "site": refusal.site, "failed": list(map(asdict, refusal.failed))}


def steps_table(steps: Sequence[Step], checked: bool = False) -> str:
    """A row for each rule; with `checked`, how many of its steps are proved and how many tested."""
    rows = [["rule", "steps", *["proved", "tested"] * checked]]
    for rule, total in Counter(step.rule for step in steps).items():
        rows.append([rule, str(total)])
        if checked:
            checks = [step.check for step in steps if step.rule == rule and step.check.agrees]
            evidence = Counter(check.evidence for check in checks)
            rows[-1] += [str(evidence["proved"]), str(evidence["tested"])]
    return table(rows, 1)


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
